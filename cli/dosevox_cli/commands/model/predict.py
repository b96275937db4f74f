"""dosevox model predict, and the reading of a model's inputs that validate shares with it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Inputs:
    """Where the predictors come from."""

    table: Path | None
    patients: Path | list[Path] | dict[str, Path] | None
    dvh: Path | None
    structure: str | None
    columns: Words
    values: dict[str, str]
    side_column: str
    reading: dict[str, Any]
    extrapolate: bool
    jobs: int | None

    def read(self, model: Any) -> tuple["pd.DataFrame", dict[str, str]]:
        """A row per accepted patient, and why the others are refused."""
        import pandas as pd

        from dosevox.io.tables.files import read_table
        from dosevox.study.prediction.model_inputs import patient_predictors, with_values

        if self.table and self.table.is_dir():
            raise DosevoxError(
                "This is a folder, not a table.",
                file=self.table,
                fix="Give one patient's folder after --patient, or a cohort's after --patients.",
            )
        rows = shared.renamed(read_table(self.table), self.columns) if self.table else None
        if self.patients:
            return patient_predictors(
                model,
                self.patients,
                table=rows,
                values=self.values,
                side_column=self.side_column,
                options=self.reading or None,
                extrapolate=self.extrapolate,
                n_jobs=self.jobs,
            )
        if self.reading:
            raise DosevoxError("--plan and --read need patients' folders.", fix="Give --patient.")
        if self.dvh:
            if model.kind != "lkb":
                raise DosevoxError("--dvh is for an LKB model.", fix="Give a table of predictors.")
            rows = model.with_geud(shared.read_curves(self.dvh, self.structure, self.jobs), rows)
        if rows is None and not self.values:
            needed = ", ".join(predictor.label for predictor in model.predictors)
            raise DosevoxError(
                f"There is nothing to predict from. The model needs {needed}.",
                fix="Give a table, --set for each predictor, --patient or --dvh.",
            )
        return with_values(pd.DataFrame(index=[0]) if rows is None else rows, self.values), {}

    def versus(self, path: Path) -> "Inputs":
        """The same, with another source of dose."""
        if isinstance(self.patients, list):
            if len(self.patients) > 1:
                raise DosevoxError("--versus takes one --patient.", fix="For more, use --patients.")
            return replace(self, patients={self.patients[0].absolute().name: path})
        source = "patients" if self.patients else "dvh" if self.dvh else "table"
        return replace(self, **{source: path})  # type: ignore[arg-type]


def predict(
    model: shared.ModelName,
    table: Annotated[
        Path | None, typer.Argument(help="The predictors, one row per patient.")
    ] = None,
    value: Annotated[Words, words("--set", "NAME=VALUE", "A value for all patients.")] = None,
    patient: Annotated[
        list[Path] | None, words("--patient", "DIR", "For a voxel model: one patient's folder.")
    ] = None,
    patients: shared.Cohort = None,
    plan: Annotated[
        Words, words("--plan", "LABEL", "The plan to use. Give two to compare them.")
    ] = None,
    versus: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A second table, folder or DVH file, with the other plan."
        ),
    ] = None,
    dvh: shared.Dvhs = None,
    structure: shared.Structure = None,
    column: shared.Columns = None,
    side_column: shared.SideColumn = "side",
    read: shared.Reading = None,
    horizon: Annotated[float | None, typer.Option(metavar="TIME", help="For a Cox model.")] = None,
    extrapolate: shared.Extrapolate = False,
    jobs: Jobs = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="A CSV or XLSX file.")
    ] = None,
) -> None:
    """Give each patient's NTCP or, for two plans, both and the second minus the first."""
    from dosevox.io.tables.files import table_suffix, write_table
    from dosevox.ntcp.models.files import load_model

    loaded, plans = load_model(model), plan or []
    if (patient and patients) or len(plans) + bool(versus) > 2:
        raise DosevoxError(
            "It is not clear what to predict.",
            fix="Give --patient or --patients, and compare either two --plan or one --versus.",
        )
    if out:
        table_suffix(out)
        shared.spare_inputs([out], [table, versus, dvh])
    reading, values = shared.pairs(read, "--read"), shared.pairs(value, "--set")
    if horizon is not None and loaded.kind != "cox":
        raise DosevoxError("--horizon is for a Cox model, and this is not one.", fix="Remove it.")
    _require_used(loaded, [*values, *shared.pairs(column, "--column")], side_column)
    inputs = Inputs(
        table,
        patient or patients,
        dvh,
        structure,
        column,
        values,
        side_column,
        reading,
        extrapolate,
        jobs,
    )
    sources = [replace(inputs, reading={**reading, "plans": [label]}) for label in plans] or [
        inputs
    ]
    sources += [sources[0].versus(versus)] if versus else []
    options: dict[str, Any] = {"extrapolate": True} if extrapolate else {}
    options |= {"horizon": horizon} if loaded.kind == "cox" else {}
    results = [_predictions(loaded, source, options) for source in sources]
    result = results[0] if len(results) == 1 else _difference(*results)
    refused = result.loc[result.drop(columns="remark").isna().any(axis=1), "remark"].to_dict()
    if len(refused) == len(result):
        reasons = "\n".join(f"  {name}: {why}" for name, why in refused.items())
        raise DosevoxError(f"No patient can be predicted:\n{reasons or '  The table has no rows.'}")
    result = result.rename_axis("patient_id").reset_index()
    if out:
        write_table(result, out)
        typer.echo(f"Predicted {len(result) - len(refused)} of {len(result)} patients: {out}")
    else:
        typer.echo(result.to_string(index=False, float_format="{:.4f}".format, na_rep="-"))
    shared.list_patients(refused, "Patients refused", out)


def _require_used(model: Any, names: list[str], side_column: str) -> None:
    """A mistyped name would leave the table's own values in force."""
    from dosevox.core.values import column_key, quoted

    predictors = [predictor.name for predictor in model.predictors]
    others = [model.centre_column, side_column, "patient_id"]
    used = {column_key(name) for name in [*predictors, *others] if name}
    if unused := [name for name in names if column_key(name) not in used]:
        raise DosevoxError(
            f"The model has no predictor {quoted(unused)}.", fix=f"Use {quoted(predictors)}."
        )


def _predictions(model: Any, inputs: Inputs, options: dict[str, Any]) -> "pd.DataFrame":
    """By patient: the measured predictors, the prediction and any remark."""
    import pandas as pd

    from dosevox.ntcp.models.predictors import row_names

    rows, refused = inputs.read(model)
    name = {
        "linear": "predicted",
        "cox": "risk" if options.get("horizon") else "relative_hazard",
    }.get(model.kind, "ntcp")
    measured = (
        list(model.voxel["predictors"]) if inputs.patients else ["geud_gy"] * bool(inputs.dvh)
    )
    result = rows[measured].set_axis(row_names(rows))
    with shared.without_patient_warnings():
        predicted = model.predict(rows, **options) if len(rows) else []
    result = result.assign(**{name: predicted}, remark=model.remarks(rows))
    return pd.concat([result, pd.DataFrame({"remark": refused}, dtype=object)])


def _difference(first: "pd.DataFrame", second: "pd.DataFrame") -> "pd.DataFrame":
    if not (first.index.is_unique and second.index.is_unique):
        raise DosevoxError("A patient is in two rows.", fix="Give each plan one row per patient.")
    both = first.add_suffix("_1").join(second.add_suffix("_2"), how="outer")
    name = first.columns[-2]
    remarks = [both.pop(f"remark_{n}").fillna("the patient is absent") for n in (1, 2)]
    remark = [
        "; ".join(f"plan {n}: {text}" for n, text in enumerate(texts, start=1) if text)
        for texts in zip(*remarks, strict=True)
    ]
    return both.assign(difference=both[f"{name}_2"] - both[f"{name}_1"], remark=remark)

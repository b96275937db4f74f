"""dosevox model survival, and dosevox model compare"""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs

if TYPE_CHECKING:
    import pandas as pd

Competing = Annotated[Words, words("--competing", "VALUES", "Its values for a competing event.")]
CompetingColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Or a 0/1 column of the competing event.")
]
SecondContours = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The same features from other contours, for the ICC filter."),
]
Combat = Annotated[bool, typer.Option("--combat", help="Harmonise features between centres.")]
Most = Annotated[int, typer.Option(metavar="N", help="How many features the trees keep.")]
Folds = Annotated[int, typer.Option(metavar="N", help="Cross-validation folds.")]
Categorical = Annotated[Words, words("--categorical", "COLUMNS", "Their numbers are categories.")]


def register(model_app: typer.Typer) -> None:
    model_app.command()(survival)
    model_app.command()(compare)


def survival(
    table: Annotated[Path, typer.Argument(help="One row per patient, as CSV or XLSX.")],
    time: Annotated[str, typer.Option(metavar="COLUMN", help="Time to the event or to censoring.")],
    event: Annotated[str, typer.Option(metavar="COLUMN", help="The event's column.")],
    predictors: Annotated[
        Words,
        words(
            "--predictors",
            "COLUMNS",
            "As age,log(x),spline(y). A pattern, as pet_*, is selected from.",
        ),
    ] = None,
    by: Annotated[Words, words("--by", "COLUMNS", "Draw and test curves for their groups.")] = None,
    horizon: Annotated[
        float | None,
        typer.Option(metavar="TIME", help="Add the event by this time to patients.csv."),
    ] = None,
    risk_groups: Annotated[int, typer.Option(metavar="N", help="2, 3 or 4.")] = 2,
    ties: Annotated[str, typer.Option(metavar="NAME", help="efron or breslow.")] = "efron",
    impute: Annotated[bool, typer.Option("--impute", help="Fill in missing predictors.")] = False,
    categorical: Categorical = None,
    second_contours: SecondContours = None,
    centre: shared.Centre = None,
    combat: Combat = False,
    most: Most = 6,
    folds: Folds = 5,
    event_from: shared.EventFrom = None,
    events: shared.Events = None,
    non_events: shared.NonEvents = None,
    missing: shared.Missing = None,
    real_values: shared.RealValues = None,
    competing: Competing = None,
    competing_column: CompetingColumn = None,
    seed: shared.Seed = 0,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("survival"),
) -> None:
    """Kaplan-Meier curves and validated Cox models. Writes report.html, model.json and tables."""
    from dosevox.io.tables.files import read_table
    from dosevox.ntcp.survival.analysis import analyse_survival
    from dosevox.ntcp.tables.candidates import expand_candidates
    from dosevox.report.wording import fixed, number

    shared.spare_inputs(
        _tables_in(out, "patients univariable multivariable"), [table, second_contours]
    )
    rows = read_table(table)
    candidates = expand_candidates(
        rows,
        _entries(predictors or [], rows),
        reserved=[time, event, centre, competing_column],
        second_contours=second_contours,
        combat=combat,
        most=most,
    )
    if candidates.selection == "none" and (combat or second_contours):
        raise DosevoxError(
            "--combat and --second-contours act on features that are selected from.",
            fix="Give those as a pattern, such as --predictors 'pet_*'.",
        )
    options = shared.outcome_coding(event_from, events, non_events, missing, real_values)
    options |= {"competing": shared.listed(competing), "competing_column": competing_column}
    options |= {"ties": ties, "folds": folds, "risk_groups": risk_groups, "impute": impute}
    with shared.without_patient_warnings():
        found = analyse_survival(
            rows,
            time=time,
            event=event,
            predictors=candidates.columns,
            selection=candidates.selection,
            by=shared.matching_columns(rows, by),
            categorical=shared.matching_columns(rows, categorical),
            centre=centre,
            seed=seed,
            n_jobs=jobs,
            **options,
        )
    report = found.save(out, horizon=horizon)
    shared.list_patients(found.excluded, "Patients left out", out / "patients.csv")
    typer.echo(f"{len(found.cohort.rows)} patients, {found.cohort.event.sum()} events")
    typer.echo(f"Median follow-up: {number(found.median_follow_up)}")
    if found.model:
        for note in found.model.notes:
            typer.echo(f"Note: {note}", err=True)
        _show(found.multivariable[["hazard_ratio", "lower", "upper", "p"]].reset_index())
        typer.echo(f"C-index, validated: {fixed(found.c_index_validated, 3)}")
        typer.echo(f"C-index, apparent: {fixed(found.c_index_apparent, 3)}")
    typer.echo(f"Report: {report}")


def compare(
    tables: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]TABLE...", help="One table per cohort, training first."),
    ],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="The event's column.")],
    model: Annotated[
        list[str],
        words(
            "--model",
            "NAME=COLUMNS",
            "Repeat for each model. Named columns always stay, and a pattern, as pet_*, is "
            "selected from. Or NAME=FILE.json, or a published model's name.",
        ),
    ],
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="Goes with --horizon.")] = None,
    horizon: Annotated[
        float | None, typer.Option(metavar="TIME", help="Model the event by this time.")
    ] = None,
    validation_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Hold out this share of the first table.")
    ] = 0.0,
    selection: Annotated[
        str, typer.Option(metavar="NAME", help="radiomics, elastic_net or forward.")
    ] = "radiomics",
    second_contours: SecondContours = None,
    centre: shared.Centre = None,
    combat: Combat = False,
    most: Most = 6,
    smote: Annotated[bool, typer.Option(help="Balance the classes after the trees.")] = True,
    categorical: Categorical = None,
    folds: Folds = 5,
    bootstraps: shared.Bootstraps = 0,
    extrapolate: shared.Extrapolate = False,
    event_from: shared.EventFrom = None,
    events: shared.Events = None,
    non_events: shared.NonEvents = None,
    missing: shared.Missing = None,
    real_values: shared.RealValues = None,
    competing: Competing = None,
    competing_column: CompetingColumn = None,
    seed: shared.Seed = 0,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("comparison"),
) -> None:
    """Compare models across training, validation and external cohorts, with SHAP values."""
    from dosevox.io.tables.files import read_table
    from dosevox.ntcp.comparison.compare import compare_models

    paths = _unique([_named_table(text) for text in tables], "cohorts")
    outputs = _tables_in(out, "comparison delong predictions shap")
    shared.spare_inputs(outputs, [*paths.values(), second_contours])
    cohorts = {name: read_table(path) for name, path in paths.items()}
    first = next(iter(cohorts.values()))
    options = shared.outcome_coding(event_from, events, non_events, missing, real_values)
    options |= {"competing": shared.listed(competing), "competing_column": competing_column}
    options |= {"folds": folds, "bootstraps": bootstraps, "seed": seed, "n_jobs": jobs}
    with shared.without_patient_warnings():
        found = compare_models(
            cohorts,
            _unique([_named_model(text, first) for text in model], "models"),
            outcome=outcome,
            time=time,
            horizon=horizon,
            validation_share=validation_share,
            selection=selection,
            second_contours=second_contours,
            centre=centre,
            combat=combat,
            most=most,
            smote=smote,
            categorical=shared.matching_columns(first, categorical),
            extrapolate=extrapolate,
            **options,
        )
    report, left = found.save(out), found.predictions.query("excluded != ''")
    reasons = dict(zip(left.patient_id + " in " + left.cohort, left.excluded, strict=True))
    shared.list_patients(reasons, "Patients not scored", out / "predictions.csv")
    for note in found.notes:
        typer.echo(f"Note: {note}", err=True)
    shown = "cohort model patients apparent auc auc_lower auc_upper auc_validated brier"
    _show(found.table[shown.split()])
    typer.echo(f"Report: {report}")


def _entries(given: list[str], table: "pd.DataFrame") -> list[str]:
    """Split at commas, but not within spline(x, 4) or a column's own name."""
    from dosevox.io.tables.files import has_column

    lists = [[t] if has_column(table, t) else re.split(r",(?![^()]*\))", t) for t in given]
    return [entry.strip() for entries in lists for entry in entries if entry.strip()]


def _named_table(text: str) -> tuple[str, Path]:
    name, equals, path = text.partition("=")
    return (
        (name, Path(path)) if equals and not Path(text).exists() else (Path(text).stem, Path(text))
    )


def _named_model(text: str, table: "pd.DataFrame") -> tuple[str, Any]:
    from dosevox.ntcp.models.files import published_models

    name, equals, source = (part.strip() for part in text.partition("="))
    source = source if equals else name
    if source.lower().endswith(".json") or source.replace("-", "_") in published_models():
        return name if equals else Path(source).stem, source
    return name, _entries([source], table)


def _unique(pairs: list[tuple[str, Any]], kind: str) -> dict[str, Any]:
    if len({name.casefold() for name, _ in pairs}) < len(pairs):
        raise DosevoxError(f"Two {kind} have the same name.", fix="Name each, as in NAME=....")
    return dict(pairs)


def _tables_in(folder: Path, names: str) -> list[Path]:
    return [folder / f"{name}.csv" for name in names.split()]


def _show(table: "pd.DataFrame") -> None:
    typer.echo(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))

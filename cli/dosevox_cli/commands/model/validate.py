"""dosevox model validate, and dosevox model pool"""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.options import ResamplingOptions
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs, Keep, Keywords, with_options


@with_options("coding", OutcomeCoding, only=[*shared.EVENT_CODING, "competing"])
@with_options("resampling", ResamplingOptions, only=["bootstraps", "seed"])
def validate(
    model: shared.ModelName,
    table: Annotated[
        Path, typer.Argument(help="The outcomes and predictors, one row per patient.")
    ],
    outcome: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The outcome's column. [default: the model's]"),
    ] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="This site's name. [default: the table's]")
    ] = None,
    assume: Annotated[
        Words, words("--assume", "NAME=VALUE", "A constant for a lacking predictor.")
    ] = None,
    scenarios: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file with a table of assumptions per scenario."),
    ] = None,
    time: shared.Time = None,
    horizon: shared.Horizon = None,
    competing_column: shared.CompetingColumn = None,
    patients: shared.Cohort = None,
    dvh: shared.Dvhs = None,
    structure: shared.Structure = None,
    column: shared.Columns = None,
    side_column: shared.SideColumn = "side",
    read: shared.Reading = None,
    keep: Keep = None,
    centre: shared.Centre = None,
    min_cell: Annotated[
        int, typer.Option(min=3, metavar="N", help="The smallest group that is shared.")
    ] = 5,
    extrapolate: shared.Extrapolate = False,
    *,
    resampling: Keywords,
    coding: Keywords,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("validation"),
) -> None:
    """Validate a model on this site's cohort. Writes a report, and aggregates.json to send back."""
    from dosevox.io.tables.files import read_table
    from dosevox.ntcp.external.validation import validate_model, validated_form
    from dosevox.ntcp.models.files import load_model
    from dosevox.ntcp.tables.model_outcome import model_outcome
    from dosevox.report.models.performance import with_limits
    from dosevox.report.models.scores import score_texts
    from dosevox.study.prediction.predictions import Inputs

    coding = coding | {"competing_column": competing_column}
    loaded = validated_form(load_model(model), coding.get("event_from"))
    aggregates, recalibrated = out / "aggregates.json", out / "recalibrated.json"
    shared.check_out("validate", out, model, table, scenarios, dvh)
    assumed, cases = (
        shared.pairs(assume, "--assume"),
        _read_scenarios(scenarios) if scenarios else None,
    )
    if patients:  # Refuse a wrong outcome before the long registration.
        model_outcome(loaded, read_table(table), outcome, coding, time)
    rows, refused = Inputs(
        table=table,
        patients=patients,
        dvhs=dvh,
        structure=structure,
        columns=shared.pairs(column, "--column"),
        side_column=side_column,
        options=shared.pairs(read, "--read"),
        keep=keep or (),
        extrapolate=extrapolate,
        n_jobs=jobs,
    ).read(loaded)
    found = validate_model(
        loaded,
        rows,
        outcome=outcome,
        time=time,
        horizon=horizon,
        assume=assumed,
        scenarios=cases,
        centre=centre,
        refused=refused,
        extrapolate=extrapolate,
        **resampling,
        **coding,
    )
    with shared.plain_warnings():
        report = found.save(out, site=site or table.stem, min_cell=min_cell)
    shared.list_patients(found.excluded, "Patients left out", report)
    notes = rows.attrs.get("notes", {}) if patients else {}
    shared.list_patients({id: " ".join(own) for id, own in notes.items()}, "Notes", None)
    shared.list_patients(found.remarks, "Patients analysed with a remark", report)
    for name, figures in found.summary()["scenarios"].items():
        if "auc" not in figures:
            lines = (f"  {title}: {text}" for title, text in score_texts(figures).items())
            typer.echo("\n".join([f"{name}:", *lines]))
            continue
        typer.echo(
            f"{name}: {figures['patients']} patients, {figures['events']} events, "
            f"AUC {with_limits(figures, 'auc', 3)}, "
            f"calibration slope {with_limits(figures, 'calibration_slope')}, "
            f"in the large {with_limits(figures, 'calibration_in_the_large')}"
        )
    typer.echo(f"Report, for this site: {report}")
    for label, path in {
        "Recalibrated model": recalibrated,
        "Aggregates, to send back": aggregates,
    }.items():
        if path.exists():
            typer.echo(f"{label}: {path}")


def _read_scenarios(path: Path) -> dict[str, Any]:
    fix = 'Write a [name] per scenario, and under it lines such as current_smoker = "no".'
    try:
        scenarios = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise DosevoxError(f"This is not valid TOML: {error}.", file=path, fix=fix) from error
    if not scenarios or not all(isinstance(stated, dict) for stated in scenarios.values()):
        raise DosevoxError("Each assumption must stand in a scenario.", file=path, fix=fix)
    return scenarios


def pool(
    files: Annotated[list[Path], typer.Argument(help="Each site's aggregates.json.")],
    out: shared.OutFolder = Path("pooled"),
) -> None:
    """Join the sites' aggregates. Writes pooled.json and pooled.html."""
    from dosevox.ntcp.external.pooling import pool_sites
    from dosevox.report.models.external import bound_text
    from dosevox.report.wording import fixed

    shared.check_out("pool", out, *files)
    pooled = pool_sites(files)
    summary = pooled.summary()
    report = pooled.save(out)
    shown = pooled.sites.filter(["patients", "events", "auc", "c_index", "brier", "rmse"])
    typer.echo(shown.to_string(float_format="{:.3f}".format) + "\n")
    for part, how in {"exact": "exact", "weighted": "weighted mean of the sites"}.items():
        for name, value in summary.get(part, {}).items():
            if isinstance(value, int | float):
                typer.echo(
                    f"{name}: {value if isinstance(value, int) else fixed(value, 3)} ({how})"
                )
    for name, figure in summary["bounded"].items():
        typer.echo(f"{name}: {fixed(figure['value'], 3)} (bound: {bound_text(figure)})")
    typer.echo(f"Report: {report}")

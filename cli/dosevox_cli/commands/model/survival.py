"""dosevox model survival"""

from pathlib import Path
from typing import Annotated

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.ntcp.options import RadiomicsSelectionOptions, ResamplingOptions, SurvivalOptions
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs, Keywords, with_options


@with_options("coding", OutcomeCoding, only=[*shared.EVENT_CODING, "competing"])
@with_options("resampling", ResamplingOptions, only=["folds", "repeats", "seed"])
@with_options("selecting", RadiomicsSelectionOptions, only=["combat", "most"])
@with_options("analysis", SurvivalOptions)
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
    categorical: shared.Categorical = None,
    second_contours: shared.SecondContours = None,
    allow_protective: shared.AllowProtective = None,
    centre: shared.Centre = None,
    competing_column: shared.CompetingColumn = None,
    *,
    analysis: Keywords,
    selecting: Keywords,
    resampling: Keywords,
    coding: Keywords,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("survival"),
) -> None:
    """Kaplan-Meier curves and validated Cox models. Writes report.html, model.json and tables."""
    from dosevox.ntcp.survival.analysis import analyse_survival
    from dosevox.report.wording import number

    shared.check_out("survival", out, table, second_contours)
    with shared.plain_warnings():
        found = analyse_survival(
            table,
            time=time,
            event=event,
            predictors=predictors or (),
            by=by or (),
            categorical=categorical or (),
            second_contours=second_contours,
            centre=centre,
            allow_protective=allow_protective or (),
            competing_column=competing_column,
            n_jobs=jobs,
            **analysis | selecting | resampling | coding,
        )
    report = found.save(out, horizon=horizon)
    shared.list_patients(found.excluded, "Patients left out", out / "patients.csv")
    typer.echo(f"{len(found.cohort.rows)} patients, {found.cohort.event.sum()} events")
    typer.echo(f"Median follow-up: {number(found.median_follow_up)}")
    if found.model:
        for note in found.model.notes:
            typer.echo(f"Note: {note}", err=True)
        shared.show(found.multivariable[["hazard_ratio", "lower", "upper", "p"]].reset_index())
        shared.show_performance(found.model.performance or {})
    typer.echo(f"Report: {report}")

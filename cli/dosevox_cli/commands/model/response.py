"""dosevox model response"""

from pathlib import Path
from typing import Annotated

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Keywords, with_options


@with_options("coding", OutcomeCoding, only=[*shared.EVENT_CODING, "competing", "ordinal"])
def response(
    source: Annotated[
        str, typer.Argument(help="A table, a study's results folder, or a model's file or name.")
    ],
    outcome: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="For a table: the outcome's column.")
    ] = None,
    dose: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The dose's column, or a study's region: tfce, sources."),
    ] = None,
    covariates: Annotated[
        Words, words("--covariates", "COLUMNS", "For a table: adjust for these.")
    ] = None,
    at: Annotated[
        Words, words("--at", "NAME=VALUE", "A covariate's value. Others are typical.")
    ] = None,
    risk: Annotated[
        list[float] | None,
        typer.Option(metavar="SHARE", help="Give the dose for this risk, such as 0.2."),
    ] = None,
    grade: Annotated[
        float | None, typer.Option(metavar="N", help="Of grades: the risk of this one or worse.")
    ] = None,
    time: shared.Time = None,
    horizon: shared.Horizon = None,
    competing_column: shared.CompetingColumn = None,
    categorical: shared.Categorical = None,
    *,
    coding: Keywords,
    out: shared.OutFolder = Path("dose_response"),
) -> None:
    """Give the dose-response curve, D50, γ50 and the dose for a stated risk, with a report."""
    from dosevox.ntcp.response.analysis import dose_response
    from dosevox.ntcp.response.result import RISKS
    from dosevox.report.models import response as wording

    shared.check_out("response", out, source)
    with shared.plain_warnings():
        found = dose_response(
            source,
            outcome=outcome,
            dose=dose,
            covariates=covariates or (),
            at=shared.pairs(at, "--at"),
            risks=risk or RISKS,
            grade=grade,
            time=time,
            horizon=horizon,
            competing_column=competing_column,
            categorical=categorical or (),
            **coding,
        )
    report = found.save(out)
    shared.list_patients(found.excluded, "Patients left out", report)
    facts = (f"{name}: {value}" for name, value in wording.response_facts(found))
    typer.echo("\n".join([wording.subject_text(found), *facts, ""]))
    shared.show(wording.constraint_table(found))
    if len(found.ratios):
        typer.echo()
        shared.show(wording.ratio_table(found))
    typer.echo(f"\n{wording.shape_text(found)}\nReport: {report}".replace("\n\n", "\n"))

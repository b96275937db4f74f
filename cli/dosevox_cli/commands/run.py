"""dosevox run"""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dosevox_cli.options import Jobs, StudyFile

if TYPE_CHECKING:
    from dosevox.results.study_result import StudyResult


def register(app: typer.Typer) -> None:
    app.command()(run)


def run(
    study: StudyFile,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The results folder. [default: results, beside STUDY]"),
    ] = None,
    jobs: Jobs = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")
    ] = None,
    new_template: Annotated[
        bool,
        typer.Option("--new-template", help="Choose the template again after adding patients."),
    ] = False,
) -> None:
    """Run the whole study. A second run resumes."""
    from dosevox.study.run import run_study

    # Dask logs a traceback for a lost scheduler, which we report in words. It sets its own levels.
    if scheduler:
        logging.disable(logging.ERROR)
    announce(run_study(study, out=out, n_jobs=jobs, scheduler=scheduler, new_template=new_template))


def announce(result: "StudyResult") -> None:
    from dosevox.results.study_result import REPORT_FILE

    for note in result.summary["notes"]:
        typer.echo(f"Note: {note}", err=True)
    for each in (*result.outcomes.values(), result):
        typer.echo(f"\n{each!r}\n\nReport: {(each.folder or Path()) / REPORT_FILE}")

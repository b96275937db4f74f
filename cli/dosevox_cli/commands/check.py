"""dosevox check"""

from pathlib import Path
from typing import Annotated

import typer

from dosevox_cli.options import Jobs, StudyFile


def register(app: typer.Typer) -> None:
    app.command()(check)


def check(
    study: StudyFile,
    out: Annotated[
        Path | None, typer.Option(help="Also write the findings as a CSV or XLSX table.")
    ] = None,
    jobs: Jobs = None,
) -> None:
    """List every problem and likely blunder in the inputs, without registering."""
    from dosevox.study.review.check import check_study

    review = check_study(study, out=out, n_jobs=jobs)
    typer.echo(review)
    if review.problems:
        raise typer.Exit(1)

"""dosevox init"""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from dosevox_cli.options import Jobs


def register(app: typer.Typer) -> None:
    app.command()(init)


def init(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Holds the table and the patients' folders.")
    ] = Path(),
    out: Annotated[Path | None, typer.Option(help="Default: DIR/study.toml.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace that file.")] = False,
    jobs: Jobs = None,
) -> None:
    """Write a commented study.toml from what a folder holds."""
    from dosevox.study.init.proposal import init_study

    proposal = init_study(folder, out=out, overwrite=overwrite, n_jobs=jobs)
    for line in (*proposal.findings, *(f"To do: {question}" for question in proposal.questions)):
        typer.echo(line)
    step = "check" if proposal.questions else "run"
    path = shlex.quote(str(proposal.path))
    typer.echo(f"Wrote {proposal.path}. Read it through, then: dosevox {step} {path}")

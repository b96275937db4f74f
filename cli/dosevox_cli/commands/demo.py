"""dosevox demo"""

from pathlib import Path
from typing import Annotated

import typer

from dosevox_cli.commands.run import announce
from dosevox_cli.options import Jobs


def register(app: typer.Typer) -> None:
    app.command()(demo)


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path("demo"),
    site: Annotated[
        str, typer.Option(metavar="thorax|pelvis", help="A source in the lungs, or on the rectum.")
    ] = "thorax",
    patients: Annotated[int, typer.Option(metavar="N", help="The cohort's size.")] = 60,
    effect: Annotated[bool, typer.Option(help="Whether dose drives the outcome.")] = True,
    dicom: Annotated[bool, typer.Option("--dicom", help="Write DICOM, not NIfTI.")] = False,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Draws another cohort.")] = 0,
    jobs: Jobs = None,
) -> None:
    """Write a synthetic cohort, and run its study."""
    from dosevox.study.demo import run_demo

    announce(
        run_demo(
            folder, site=site, patients=patients, effect=effect, dicom=dicom, seed=seed, n_jobs=jobs
        )
    )

"""dosevox export"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.options import Jobs


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    results: Annotated[Path, typer.Argument(help="A study's results folder.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="nifti (the default), rtstruct, field (deformations), or dose (as tested).",
        ),
    ] = None,
    region: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Repeatable. [default: those of the corrected tests]"),
    ] = None,
    patient: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Repeatable. [default: everyone]")
    ] = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the study's further outcomes.")
    ] = None,
    shareable: Annotated[
        bool,
        typer.Option("--shareable", help="Write the report, maps and models without patients."),
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Carry regions to each patient, or copy results to share."""
    if shareable:
        if format or region or patient or outcome:
            raise DosevoxError(
                "--shareable copies the whole study's results, and nothing of single patients.",
                fix="Leave out --format, --region, --patient and --outcome.",
            )
        from dosevox.study.export.shareable import export_shareable

        export_shareable(results, out, n_jobs=jobs)
        typer.echo(f"Wrote a copy without patient data to {out}")
        return
    from dosevox.study.export.regions import export_regions

    kind: Any = (format or "nifti").lower()
    files = export_regions(
        results,
        out,
        format=kind,
        regions=region or (),
        patients=patient or (),
        outcome=outcome,
        n_jobs=jobs,
    )
    typer.echo(f"Wrote {len(files)} files to {out}")

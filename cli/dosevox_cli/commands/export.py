"""dosevox export"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.commands.model import options as shared
from dosevox_cli.options import Jobs, Keep


def register(app: typer.Typer) -> None:
    app.command()(export)


def export(
    results: Annotated[
        Path, typer.Argument(help="A study's results folder or, for new patients, a model file.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier export.")],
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
        list[str] | None,
        typer.Option(
            metavar="ID|DIR",
            help="Repeatable: a study's patient, or a new one's folder. [default: everyone]",
        ),
    ] = None,
    patients: shared.Cohort = None,
    side: Annotated[
        str | None, typer.Option(metavar="left|right", help="For a model of a mirrored study.")
    ] = None,
    read: shared.Reading = None,
    keep: Keep = None,
    outcome: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the study's further outcomes.")
    ] = None,
    shareable: Annotated[
        bool,
        typer.Option("--shareable", help="Write the report, maps and models without patients."),
    ] = False,
    jobs: Jobs = None,
) -> None:
    """Carry regions to a study's patients or to new ones, or copy results to share."""
    kind: Any = (format or "nifti").lower()
    if results.is_file() or results.suffix.lower() == ".json":
        if shareable or outcome or bool(patient) == bool(patients):
            raise DosevoxError(
                "A model's regions are drawn on new patients.",
                fix="Give --patient FOLDER or --patients FOLDER, and no --shareable or --outcome.",
            )
        from dosevox.study.export.new_patients import contour_patients

        files, notes = contour_patients(
            results,
            patients or patient or (),
            out,
            format=kind,
            regions=region or (),
            side=side,
            options=shared.pairs(read, "--read"),
            keep=keep or (),
            n_jobs=jobs,
        )
        shared.list_patients({id: " ".join(own) for id, own in notes.items()}, "Notes", None)
        typer.echo(f"Wrote {len(files)} files to {out}. Check each patient's regions.png.")
        return
    if patients or side or read or keep:
        raise DosevoxError(
            "--patients, --side, --read and --keep are for new patients.",
            fix=f"Leave them out, or give a model, such as {results / 'models' / 'sources.json'}.",
        )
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

"""dosevox test"""

from pathlib import Path
from typing import Annotated

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.inference.options import InferenceOptions, PermutationOptions
from dosevox_cli.options import Jobs, Keywords, with_options

Names = list[str] | None


def register(app: typer.Typer) -> None:
    app.command("test")(permute)


def _column(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="COLUMN", help=help)


def _file(help: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="FILE", help=help)


@with_options("coding", OutcomeCoding)
@with_options("inference", InferenceOptions, methods=("max_t", "tfce", "uncorrected"))
@with_options("draws", PermutationOptions)
def permute(
    maps: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="MAPS...",
            help="One 4-D NIfTI file in the table's order. Or files named by patient id, a folder "
            "of them, or a .txt list of them.",
        ),
    ] = None,
    *,
    mask: Annotated[Path, _file("The voxels to test.")],
    table: Annotated[Path, _file("CSV or XLSX, a row per patient.")],
    outcome: Annotated[str, _column("Binary, graded or continuous; with --time, the events.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path(
        "test_results"
    ),
    time: Annotated[str | None, _column("The time to the event or to censoring.")] = None,
    covariate: Annotated[Names, _column("Adjust for it. Repeat for several.")] = None,
    categorical: Annotated[Names, _column("A covariate whose numbers are categories.")] = None,
    interaction: Annotated[Names, _column("Test where the effect of dose differs with it.")] = None,
    strata: Annotated[str | None, _column("Compare only within its groups.")] = None,
    centre: Annotated[str | None, _column("Each patient's hospital.")] = None,
    id_column: Annotated[str | None, _column("[default: found by its header]")] = None,
    map_column: Annotated[str | None, _column("Each patient's file, in place of MAPS.")] = None,
    coding: Keywords,
    inference: Keywords,
    draws: Keywords,
    structure: Annotated[list[Path] | None, _file("An organ's mask, to place regions.")] = None,
    ct: Annotated[Path | None, _file("A CT of the maps' anatomy, for the report.")] = None,
    dose_unit: Annotated[str | None, typer.Option(help="Gy or cGy.")] = None,
    effects: Annotated[bool, typer.Option(help="Map the effect per Gy.")] = True,
    repeats: Annotated[
        int | None, typer.Option(help="Of the models' cross-validation. [default: as in a study]")
    ] = None,
    sources: Annotated[bool, typer.Option(help="Seek where dose acts.")] = True,
    jobs: Jobs = None,
) -> None:
    """Run a study's analysis on dose maps that already share one anatomy."""
    from dosevox.study.maps.analysis import analyse_maps

    result = analyse_maps(
        maps or (),
        mask=mask,
        table=table,
        outcome=outcome,
        time=time,
        covariates=covariate or (),
        categorical=categorical or (),
        strata=strata,
        interactions=interaction or (),
        centre=centre,
        id_column=id_column,
        map_column=map_column,
        structures=structure or (),
        ct=ct,
        dose_unit=dose_unit,
        effects=effects,
        out=out,
        n_jobs=jobs,
        sources=sources,
        **({} if repeats is None else {"repeats": repeats}),
        **coding,
        **inference,
        **draws,
    )
    typer.echo(f"{result!r}\nReport: {out / 'report.html'}\nResults: {out}")

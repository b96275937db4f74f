"""dosevox features"""

import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.io.read_options import ReadOptions
from dosevox_cli.options import Jobs, Keep, Keywords, with_options


def register(app: typer.Typer) -> None:
    app.command()(features)


@with_options("reading", ReadOptions, only=["dose_unit"])
def features(
    study: Annotated[
        Path, typer.Argument(help="A study file, or a folder with one folder per patient.")
    ],
    out: Annotated[Path, typer.Option(help="The CSV or XLSX file.")] = Path("features.csv"),
    structure: Annotated[
        list[str] | None, typer.Option(help="Repeat for several. Default: all organs and targets.")
    ] = None,
    metric: Annotated[
        list[str] | None, typer.Option(help="Such as Dmean, D2cc or V20Gy. Repeat for several.")
    ] = None,
    quantity: Annotated[str | None, typer.Option(help="physical, eqd2 or bed.")] = None,
    alpha_beta_gy: Annotated[float | None, typer.Option(help="For eqd2 and bed.")] = None,
    fractions: Annotated[float | None, typer.Option(help="Where no plan states them.")] = None,
    *,
    reading: Keywords,
    radiomics: Annotated[
        list[str] | None, typer.Option(metavar="STRUCTURE", help="Add its radiomic features.")
    ] = None,
    image: Annotated[
        list[str] | None, typer.Option(help="For radiomics: ct (default), pet or dose.")
    ] = None,
    pet_tumour: Annotated[
        str | None, typer.Option(metavar="STRUCTURE", help="Add its SUV metrics, MTV and TLG.")
    ] = None,
    keep: Keep = None,
    jobs: Jobs = None,
) -> None:
    """Write one row per patient: DVH metrics, and radiomics on request.

    Options override the study file's [features] and [dose]. A second run resumes.
    """
    from dosevox.study.features.extraction import FeatureWarning, extract_features
    from dosevox.study.features.plan import USUAL_METRICS
    from dosevox.study.settings.inputs import EVERY_STRUCTURE

    dvh = dict.fromkeys(structure or [EVERY_STRUCTURE], metric or USUAL_METRICS)
    with warnings.catch_warnings(action="ignore", category=FeatureWarning):
        table = extract_features(
            study,
            out=out,
            dvh=dvh if structure or metric else None,
            pet=_given(tumour=pet_tumour),
            radiomics=_given(structures=radiomics, images=image),
            dose=_given(
                quantity=quantity, alpha_beta_gy=alpha_beta_gy, fractions=fractions, **reading
            ),
            keep=keep or (),
            n_jobs=jobs,
        )
    for note in table.attrs["notes"]:
        typer.echo(note)
    typer.echo(f"Wrote {out}: {len(table)} patients, {table.shape[1]} columns.")


def _given(**options: Any) -> dict[str, Any] | None:
    return {key: value for key, value in options.items() if value is not None} or None

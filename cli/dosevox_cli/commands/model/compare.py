"""dosevox model compare"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.options import RadiomicsSelectionOptions, ResamplingOptions
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import words
from dosevox_cli.options import Jobs, Keywords, with_options


@with_options("coding", OutcomeCoding, only=[*shared.EVENT_CODING, "competing"])
@with_options("resampling", ResamplingOptions, bootstraps=0)
@with_options("selecting", RadiomicsSelectionOptions)
def compare(
    tables: Annotated[
        list[str],
        typer.Argument(metavar="[NAME=]TABLE...", help="One table per cohort, training first."),
    ],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="The event's column.")],
    model: Annotated[
        list[str],
        words(
            "--model",
            "NAME=COLUMNS",
            "Repeat for each model. Named columns always stay, and a pattern, as pet_*, is "
            "selected from. Or NAME=FILE.json, or a published model's name.",
        ),
    ],
    time: Annotated[str | None, typer.Option(metavar="COLUMN", help="Goes with --horizon.")] = None,
    horizon: Annotated[
        float | None, typer.Option(metavar="TIME", help="Model the event by this time.")
    ] = None,
    validation_share: Annotated[
        float, typer.Option(metavar="SHARE", help="Hold out this share of the first table.")
    ] = 0.0,
    selection: Annotated[
        str, typer.Option(metavar="NAME", help="radiomics, elastic_net or forward.")
    ] = "radiomics",
    second_contours: shared.SecondContours = None,
    allow_protective: shared.AllowProtective = None,
    centre: shared.Centre = None,
    categorical: shared.Categorical = None,
    extrapolate: shared.Extrapolate = False,
    competing_column: shared.CompetingColumn = None,
    *,
    selecting: Keywords,
    resampling: Keywords,
    coding: Keywords,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("comparison"),
) -> None:
    """Compare models across training, validation and external cohorts, with SHAP values."""
    from dosevox.ntcp.comparison.compare import compare_models

    paths = _unique([_named_table(text) for text in tables], "cohorts")
    models = _unique([_named_model(text) for text in model], "models")
    files = [source for source in models.values() if isinstance(source, str)]
    shared.check_out("compare", out, *paths.values(), *files, second_contours)
    with shared.plain_warnings():
        found = compare_models(
            paths,
            models,
            outcome=outcome,
            time=time,
            horizon=horizon,
            validation_share=validation_share,
            selection=selection,
            second_contours=second_contours,
            centre=centre,
            allow_protective=allow_protective or (),
            categorical=categorical or (),
            extrapolate=extrapolate,
            competing_column=competing_column,
            n_jobs=jobs,
            **selecting | resampling | coding,
        )
    report, left = found.save(out), found.predictions.query("excluded != ''")
    reasons = dict(zip(left.patient_id + " in " + left.cohort, left.excluded, strict=True))
    shared.list_patients(reasons, "Patients not scored", out / "predictions.csv")
    for note in found.notes:
        typer.echo(f"Note: {note}", err=True)
    shown = "cohort model patients apparent auc auc_lower auc_upper auc_validated brier"
    shared.show(found.table[shown.split()])
    typer.echo(f"Report: {report}")


def _named_table(text: str) -> tuple[str, Path]:
    name, equals, path = text.partition("=")
    return (
        (name, Path(path)) if equals and not Path(text).exists() else (Path(text).stem, Path(text))
    )


def _named_model(text: str) -> tuple[str, Any]:
    from dosevox.ntcp.models.files import published_models

    name, equals, source = (part.strip() for part in text.partition("="))
    source = source if equals else name
    if source.lower().endswith(".json") or source.replace("-", "_") in published_models():
        return name if equals else Path(source).stem, source
    return name, [source]


def _unique(pairs: list[tuple[str, Any]], kind: str) -> dict[str, Any]:
    if len({name.casefold() for name, _ in pairs}) < len(pairs):
        raise DosevoxError(f"Two {kind} have the same name.", fix="Name each, as in NAME=....")
    return dict(pairs)

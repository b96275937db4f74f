"""dosevox model: NTCP models on tables."""

from typing import Annotated

import typer

from dosevox_cli.commands.model.compare import compare
from dosevox_cli.commands.model.fit import fit
from dosevox_cli.commands.model.predict import predict
from dosevox_cli.commands.model.response import response
from dosevox_cli.commands.model.survival import survival
from dosevox_cli.commands.model.validate import pool, validate


def register(app: typer.Typer) -> None:
    model_app = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
    for command in (fit, predict, response, validate, pool, survival, compare):
        model_app.command()(command)
    model_app.command("list")(list_models)
    app.add_typer(model_app, name="model", help="Fit, apply, validate and pool NTCP models.")


def list_models(
    model: Annotated[
        str | None, typer.Argument(help="Show this model, or model file, in full.")
    ] = None,
) -> None:
    """Show the published models."""
    from dosevox.ntcp.models.files import load_model, published_content, published_models

    if not model:
        for name in published_models():
            content = published_content(name)
            predictors = ", ".join(predictor["name"] for predictor in content["predictors"])
            typer.echo(f"{name}: {content['endpoint']}\n  Source: {content['source']}")
            typer.echo(f"  Predictors: {predictors}\n")
        typer.echo("For units, ranges and coefficients: dosevox model list NAME")
        return
    shown = load_model(model)
    typer.echo(f"{model}: {shown.endpoint}\n  Source: {shown.source}")
    for predictor in shown.predictors:
        values = (
            "{:g} to {:g}".format(*predictor.range)
            if predictor.range
            else ", ".join(predictor.categories or ())
        )
        typer.echo(f"  {predictor.label}: {values}. {predictor.description}".rstrip())
        if predictor.dose:
            typer.echo(f"    {predictor.dose}")
    coefficients = shown.coefficients.dropna(axis=1, how="all")
    typer.echo("\n".join(["", coefficients.to_string(), "", *shown.notes]))
    for measure, figure in (shown.performance or {}).items():
        typer.echo(f"{measure}: {round(figure, 3) if isinstance(figure, float) else figure}")

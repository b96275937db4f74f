"""dosevox model fit"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.options import ResamplingOptions
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs, Keywords, with_options


@with_options("coding", OutcomeCoding, only=[*shared.EVENT_CODING, "ordinal"])
@with_options("resampling", ResamplingOptions)
def fit(
    table: Annotated[Path, typer.Argument(help="One row per patient, as CSV or XLSX.")],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="The outcome's column.")],
    predictors: Annotated[
        Words, words("--predictors", "COLUMNS", "Fit all of these, as a,log(b),spline(c),a*d.")
    ] = None,
    candidates: Annotated[
        Words, words("--candidates", "COLUMNS", "Select among these. Patterns such as 'V*' work.")
    ] = None,
    exclude: Annotated[Words, words("--exclude", "COLUMNS", "Leave these out of them.")] = None,
    selection: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="elastic_net (the default), elastic_net_firth, forward, radiomics, "
            "radiomics_combat or none.",
        ),
    ] = None,
    second_contours: shared.SecondContours = None,
    always: Annotated[Words, words("--always", "COLUMNS", "For radiomics: keep these.")] = None,
    allow_protective: shared.AllowProtective = None,
    dvh: shared.Dvhs = None,
    structure: shared.Structure = None,
    lkb_n: Annotated[float | None, typer.Option(metavar="N", help="Fix the LKB model's n.")] = None,
    firth: Annotated[bool, typer.Option(help="Use Firth's penalty.")] = True,
    categorical: shared.Categorical = None,
    unit: Annotated[
        Words, words("--unit", "COLUMN=UNIT", "A predictor's unit, for the model file.")
    ] = None,
    endpoint: Annotated[
        str, typer.Option(metavar="TEXT", help="The event, for the model file.")
    ] = "",
    name: Annotated[str, typer.Option(metavar="TEXT", help="The model's name.")] = "",
    centre: shared.Centre = None,
    *,
    resampling: Keywords,
    coding: Keywords,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("model"),
) -> None:
    """Fit and validate an NTCP model. Writes model.json, development.json and report.html."""
    from dosevox.io.tables.files import read_table
    from dosevox.io.tables.patterns import matching_columns
    from dosevox.ntcp.models.ordinal import OrdinalModel

    if sum(map(bool, (predictors, candidates, dvh))) != 1:
        raise DosevoxError(
            "It is not clear what to fit.", fix="Give one of --predictors, --candidates and --dvh."
        )
    radiomics = (selection or "").startswith("radiomics")
    for flags, given, needed, present in (
        ("--selection", selection, "--candidates", candidates),
        ("--lkb-n and --structure", lkb_n is not None or structure, "--dvh", dvh),
        (
            "--second-contours and --always",
            second_contours or always,
            "--selection radiomics",
            radiomics,
        ),
    ):
        if given and not present:
            raise DosevoxError(f"{flags} cannot be used in this fit.", fix=f"Give {needed} too.")
    shared.check_out("fit", out, table, second_contours, dvh)
    rows = read_table(table)
    options: Keywords = resampling | coding
    options |= {"outcome": outcome, "centre": centre, "endpoint": endpoint}
    with shared.plain_warnings():
        if dvh:
            from dosevox.ntcp.development.lkb import fit_lkb
            from dosevox.study.prediction.predictions import organ_dvhs

            dvhs = organ_dvhs(dvh, structure, jobs)
            found = fit_lkb(rows, dvhs=dvhs, n=lkb_n, n_jobs=jobs, **options)
        else:
            from dosevox.ntcp.development.develop import develop_model

            steps: Any = selection or ("elastic_net" if candidates else "none")
            if second_contours or always:
                from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

                always = matching_columns(rows, always, reserved=[outcome, centre])
                steps = radiomics_steps(
                    rows, second_contours=second_contours, combat="combat" in steps, always=always
                )
            found = develop_model(
                rows,
                candidates=[*(predictors or candidates or ()), *(always or ())],
                exclude=exclude or (),
                allow_protective=allow_protective or (),
                selection=steps,
                impute=bool(candidates),
                firth=firth,
                categorical=categorical or (),
                units=shared.pairs(unit, "--unit"),
                n_jobs=jobs,
                **options,
            )
    report = replace(found, model=found.model.replace(name=name)).save(out)
    shared.list_patients(found.excluded, "Patients left out", report)
    for note in found.notes:
        typer.echo(f"Note: {note}", err=True)
    typer.echo(found.model.coefficients.to_string(float_format="{:.4g}".format, na_rep="-"))
    if isinstance(model := found.model, OrdinalModel):
        for grade, intercept in zip(model.grades[1:], model.intercepts, strict=True):
            typer.echo(f"Intercept for grade {grade:g} or worse: {intercept:.4g}")
    events = "" if found.model.events is None else f", {found.model.events} events"
    typer.echo(f"\n{found.model.patients} patients{events}")
    shared.show_performance(found.model.performance or {})
    if found.rising:
        typer.echo(f"Could not lower the risk (see --allow-protective): {', '.join(found.rising)}")
    resamples = ResamplingOptions(**resampling).bootstraps
    typer.echo(f"Failed resamples: {found.failed_resamples} of {resamples}")
    typer.echo(f"Model: {out / 'model.json'}\nReport: {report}")

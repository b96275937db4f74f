"""dosevox model fit"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs


def fit(
    table: Annotated[Path, typer.Argument(help="One row per patient, as CSV or XLSX.")],
    outcome: Annotated[str, typer.Option(metavar="COLUMN", help="The outcome's column.")],
    predictors: Annotated[
        Words, words("--predictors", "COLUMNS", "Fit all of these, as a,b,c.")
    ] = None,
    candidates: Annotated[
        Words, words("--candidates", "COLUMNS", "Select among these. Patterns such as 'V*' work.")
    ] = None,
    exclude: Annotated[Words, words("--exclude", "COLUMNS", "Leave these out of them.")] = None,
    selection: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="elastic_net (the default), forward, radiomics, radiomics_combat or none.",
        ),
    ] = None,
    second_contours: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For radiomics: the features from other contours."),
    ] = None,
    always: Annotated[Words, words("--always", "COLUMNS", "For radiomics: keep these.")] = None,
    dvh: shared.Dvhs = None,
    structure: shared.Structure = None,
    lkb_n: Annotated[float | None, typer.Option(metavar="N", help="Fix the LKB model's n.")] = None,
    firth: Annotated[bool, typer.Option(help="Use Firth's penalty.")] = True,
    categorical: Annotated[
        Words, words("--categorical", "COLUMNS", "Their numbers are categories.")
    ] = None,
    unit: Annotated[
        Words, words("--unit", "COLUMN=UNIT", "A predictor's unit, for the model file.")
    ] = None,
    endpoint: Annotated[
        str, typer.Option(metavar="TEXT", help="The event, for the model file.")
    ] = "",
    name: Annotated[str, typer.Option(metavar="TEXT", help="The model's name.")] = "",
    centre: shared.Centre = None,
    bootstraps: shared.Bootstraps = 1000,
    folds: Annotated[int, typer.Option(metavar="N", help="Cross-validation folds.")] = 5,
    event_from: shared.EventFrom = None,
    events: shared.Events = None,
    non_events: shared.NonEvents = None,
    missing: shared.Missing = None,
    real_values: shared.RealValues = None,
    seed: shared.Seed = 0,
    jobs: Jobs = None,
    out: shared.OutFolder = Path("model"),
) -> None:
    """Fit and validate an NTCP model. Writes model.json, development.json and report.html."""
    from dosevox.io.documents import write_document
    from dosevox.io.tables.files import guess_id_column, read_table
    from dosevox.report.wording import fixed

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
    rows = read_table(table)
    options: dict[str, Any] = shared.outcome_coding(
        event_from, events, non_events, missing, real_values
    )
    options |= {"outcome": outcome, "centre": centre, "endpoint": endpoint, "seed": seed}
    options |= {"bootstraps": bootstraps, "folds": folds, "n_jobs": jobs}
    with shared.without_patient_warnings():
        if dvh:
            from dosevox.ntcp.fitting.lkb import fit_lkb

            found = fit_lkb(rows, dvhs=shared.read_curves(dvh, structure, jobs), n=lkb_n, **options)
        else:
            from dosevox.ntcp.development.develop import develop_model

            spared = [guess_id_column(rows), outcome, centre]
            names = shared.matching_columns(rows, predictors or candidates, spared)
            unwanted = shared.matching_columns(rows, exclude)
            steps: Any = selection or ("elastic_net" if candidates else "none")
            if second_contours or always:
                from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

                kept = shared.matching_columns(rows, always, spared)
                combat, names = steps.endswith("combat"), [*names, *kept]
                steps = radiomics_steps(
                    rows, second_contours=second_contours, combat=combat, always=kept
                )
            found = develop_model(
                rows,
                candidates=[column for column in names if column not in unwanted],
                selection=steps,
                impute=bool(candidates),
                firth=firth,
                categorical=shared.matching_columns(rows, categorical, spared),
                units=shared.pairs(unit, "--unit"),
                **options,
            )
    found.model.replace(name=name).save(out / "model.json")
    write_document(out / "development.json", found.summary())
    report = found.write_report(out / "report.html")
    shared.list_patients(found.excluded, "Patients left out", report)
    for note in found.notes:
        typer.echo(f"Note: {note}", err=True)
    typer.echo(found.model.coefficients.to_string(float_format="{:.4g}".format, na_rep="-"))
    typer.echo(f"\n{found.model.patients} patients, {found.model.events} events")
    for measure, auc in found.performance().items():
        typer.echo(f"AUC, {measure.removeprefix('auc_').replace('_', ' ')}: {fixed(auc, 3)}")
    typer.echo(f"Failed resamples: {found.failed_resamples} of {bootstraps}")
    typer.echo(f"Model: {out / 'model.json'}\nReport: {report}")

"""dosevox model predict"""

from pathlib import Path
from typing import Annotated, Any

import typer

from dosevox.core.errors import DosevoxError
from dosevox_cli.commands.model import options as shared
from dosevox_cli.commands.model.options import Words, words
from dosevox_cli.options import Jobs, Keep


def predict(
    model: shared.ModelName,
    table: Annotated[
        Path | None, typer.Argument(help="The predictors, one row per patient.")
    ] = None,
    value: Annotated[Words, words("--set", "NAME=VALUE", "A value for all patients.")] = None,
    patient: Annotated[
        list[Path] | None, words("--patient", "DIR", "For a voxel model: one patient's folder.")
    ] = None,
    patients: shared.Cohort = None,
    plan: Annotated[
        Words, words("--plan", "LABEL", "The plan to use. Give two to compare them.")
    ] = None,
    versus: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A second table, folder or DVH file, with the other plan."
        ),
    ] = None,
    dvh: shared.Dvhs = None,
    structure: shared.Structure = None,
    column: shared.Columns = None,
    side_column: shared.SideColumn = "side",
    read: shared.Reading = None,
    horizon: Annotated[float | None, typer.Option(metavar="TIME", help="For a Cox model.")] = None,
    keep: Keep = None,
    extrapolate: shared.Extrapolate = False,
    jobs: Jobs = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="FILE", help="A CSV or XLSX file.")
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For two plans of one --patient: an HTML page of both."),
    ] = None,
) -> None:
    """Give each patient's NTCP or, for two plans, both and the second minus the first."""
    from dosevox.io.tables.files import table_suffix, write_table
    from dosevox.study.prediction.plan_table import dose_changes
    from dosevox.study.prediction.predictions import (
        PREDICTION_TABLE,
        predict_patients,
        refused_patients,
    )

    if patient and patients:
        raise DosevoxError("It is not clear what to predict.", fix="Give --patient or --patients.")
    if out:
        table_suffix(out)
        PREDICTION_TABLE.check(out, [model, table, versus, dvh])
    given: dict[str, Any] = {
        "table": table,
        "plans": plan or (),
        "versus": versus,
        "horizon": horizon,
        "dvhs": dvh,
        "structure": structure,
        "columns": shared.pairs(column, "--column"),
        "values": shared.pairs(value, "--set"),
        "side_column": side_column,
        "options": shared.pairs(read, "--read"),
        "keep": keep or (),
        "extrapolate": extrapolate,
        "n_jobs": jobs,
    }
    with shared.plain_warnings():
        if report:
            from dosevox.study.prediction.comparison import PLAN_REPORT, compare_plans

            if not patient or len(patient) > 1:
                raise DosevoxError("--report shows one patient.", fix="Give one --patient.")
            PLAN_REPORT.check(report, [model, table])
            comparison = compare_plans(model, patient[0], **given)
            typer.echo(f"Wrote {comparison.write_report(report)}", err=True)
            result = comparison.table
        else:
            result = predict_patients(model, patients=patient or patients, **given)
    refused = refused_patients(result)
    if out:
        write_table(result, out)
        typer.echo(f"Predicted {len(result) - len(refused)} of {len(result)} patients: {out}")
        remarks = zip(result.patient_id, result.remark, strict=True)
        remarked = {id: text for id, text in remarks if text and id not in refused}
        shared.list_patients(remarked, "Patients with remarks", out)
    else:
        predictions, doses = dose_changes(result)
        typer.echo(predictions.to_string(index=False, float_format="{:z.4f}".format, na_rep="-"))
        if len(doses):
            typer.echo(
                f"\n{doses.to_string(index=False, float_format='{:z.1f}'.format, na_rep='-')}"
            )
    shared.list_patients(refused, "Patients refused", out)

"""The folder of files that each kind of result is saved as."""

import warnings
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.documents import write_document
from dosevox.io.files import file_name
from dosevox.io.tables.files import write_table
from dosevox.ntcp.comparison.result import Comparison
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.external.pooling import PooledValidation
from dosevox.ntcp.external.site_file import MIN_CELL
from dosevox.ntcp.external.validation import ExternalValidation
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.ntcp.survival.summary import RISK_GROUP_LABELS
from dosevox.ntcp.tables.horizon import outcome_by_horizon
from dosevox.report.models.pages import write_report

_COX_TABLES = ("univariable", "multivariable", "proportional_hazards")


class _Folder(NamedTuple):
    """By file name: a table, JSON values, what saves itself, or None to remove an earlier one."""

    files: dict[str, Any]
    report: str = "report.html"
    figures: str | None = None


def save_result(result: object, folder: Path, **options: Any) -> Path:
    """Write the files and the report, whose path is returned."""
    files, report, figures = _folder(result, folder, **options)
    for name, content in files.items():
        if content is None:  # An earlier run's file must not pass for this one's.
            (folder / name).unlink(missing_ok=True)
        elif isinstance(content, pd.DataFrame):
            write_table(content, folder / name)
        elif isinstance(content, dict):
            write_document(folder / name, content)
        else:
            content.save(folder / name)
    return write_report(result, folder / report, folder / figures if figures else None)


@singledispatch
def _folder(result: object, folder: Path, **options: Any) -> _Folder:
    raise TypeError(f"{type(result).__name__} is not saved as a folder")


@_folder.register
def _development(found: Development, folder: Path) -> _Folder:
    return _Folder({"model.json": found.model, "development.json": found.summary()})


@_folder.register
def _validation(
    found: ExternalValidation, folder: Path, site: str = "site", min_cell: int = MIN_CELL
) -> _Folder:
    files: dict[str, Any] = {"validation.json": found.summary(), "aggregates.json": None}
    try:
        files["aggregates.json"] = found.site_file(site, min_cell=min_cell)
    except DosevoxError as error:
        warnings.warn(f"There are no aggregates to send back. {error}", stacklevel=5)
    return _Folder(files | {"recalibrated.json": found.recalibrated}, "validation.html")


@_folder.register
def _pooled(found: PooledValidation, folder: Path) -> _Folder:
    return _Folder({"pooled.json": found.summary()}, "pooled.html")


@_folder.register
def _survival(found: SurvivalAnalysis, folder: Path, horizon: float | None = None) -> _Folder:
    ids, labels = found.cohort.ids, np.array([*RISK_GROUP_LABELS[found.options.risk_groups], ""])
    rows = pd.DataFrame({"patient_id": ids, "risk_group": labels[found.risk_groups]})
    if horizon is not None:
        by_then = outcome_by_horizon(found.cohort.outcome, horizon)
        rows[f"event_by_{horizon:g}"] = pd.Series(by_then, found.cohort.rows).astype("Int64")
    rows["excluded"] = [found.excluded.get(patient, "") for patient in ids]
    files: dict[str, Any] = {"patients.csv": rows, "summary.json": found.summary()}
    if found.model or (folder / "multivariable.csv").exists():
        files["model.json"] = found.model
        files |= {f"{t}.csv": found.model and getattr(found, t).reset_index() for t in _COX_TABLES}
    return _Folder(files, figures="figures")


@_folder.register
def _comparison(found: Comparison, folder: Path) -> _Folder:
    shap = {name: one.importance for name, one in found.shap.items()}
    files = {
        "comparison.csv": found.table,
        "delong.csv": found.delong,
        "predictions.csv": found.predictions,
        "shap.csv": pd.concat(shap, names=["model"]).reset_index() if shap else None,
    }
    models = {f"models/{file_name(name)}.json": found.models[name] for name in found.developments}
    return _Folder(files | models, figures="figures")

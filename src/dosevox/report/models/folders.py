"""The folder of files that each kind of result is saved as."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import singledispatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.documents import write_document
from dosevox.io.files import file_name
from dosevox.io.outputs import FolderOutput, Inputs, json_object
from dosevox.io.tables.files import read_written_table, write_table
from dosevox.ntcp.comparison.result import Comparison
from dosevox.ntcp.development.result import Development
from dosevox.ntcp.external.pooling import PooledValidation
from dosevox.ntcp.external.site_file import MIN_CELL
from dosevox.ntcp.external.validation import ExternalValidation
from dosevox.ntcp.response.result import DoseResponse
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.ntcp.survival.summary import RISK_GROUP_LABELS
from dosevox.ntcp.tables.horizon import outcome_by_horizon
from dosevox.report.models.pages import write_report
from dosevox.report.page import page_files

_COX_TABLES = ("univariable", "multivariable", "proportional_hazards")


@dataclass(frozen=True)
class _Layout:
    """A command's files. Its folder is known by the first, which has these keys or columns."""

    command: str
    files: tuple[str, ...]
    keys: tuple[str, ...]
    report: str = "report.html"
    figures: str = "figures"

    @property
    def output(self) -> FolderOutput:
        return FolderOutput(f"model {self.command}", self._earlier, (self.files[0], self.report))

    def _earlier(self, folder: Path) -> Iterator[str]:
        first = folder / self.files[0]
        content: Any = json_object(first)
        if first.suffix == ".csv":
            with suppress(DosevoxError):
                content = read_written_table(first, text_columns=["model"])
        if not set(self.keys) <= set(content):
            return
        yield from (name for name in self.files if name != "model.json" or self._has_model(folder))
        if first.suffix == ".csv":
            yield from (f"models/{file_name(name)}.json" for name in _developed(content))
        yield from page_files(folder, self.report, self.figures)

    def _has_model(self, folder: Path) -> bool:
        """Curves alone make no model, so one that lies beside them is someone else's."""
        return self.command != "survival" or (folder / "multivariable.csv").exists()


def _developed(comparison: pd.DataFrame) -> set[str]:
    """The models that a comparison fitted. One that it was given may lie among them."""
    return set(comparison["model"][comparison["apparent"].astype(bool)])


_VALIDATION = ("validation.json", "aggregates.json", "recalibrated.json")
_SURVIVAL = ("summary.json", "patients.csv", "model.json", *(f"{t}.csv" for t in _COX_TABLES))
_COMPARISON = ("comparison.csv", "delong.csv", "predictions.csv", "shap.csv")
_RESPONSE = ("dose_response.json", "curve.csv", "constraints.csv")
_LAYOUTS = {
    layout.command: layout
    for layout in (
        _Layout("fit", ("development.json", "model.json"), ("model",), figures="report_figures"),
        _Layout("validate", _VALIDATION, ("scenarios",), "validation.html", "validation_figures"),
        _Layout("pool", ("pooled.json",), ("sites", "exact"), "pooled.html", "pooled_figures"),
        _Layout("response", _RESPONSE, ("observed_doses", "d50")),
        _Layout("survival", _SURVIVAL, ("median_follow_up",)),
        _Layout("compare", _COMPARISON, ("cohort", "model", "apparent", "auc_validated")),
    )
}


class _Folder(NamedTuple):
    """By file name: a table, JSON values, what saves itself, or None if there is none."""

    command: str
    files: dict[str, Any]


def check_folder(command: str, folder: Path, inputs: Inputs) -> None:
    """Refuse, before any work, a folder that this model command may not write."""
    _LAYOUTS[command].output.check(folder, inputs)


def save_result(result: object, folder: Path, **options: Any) -> Path:
    """Write the files and the report, whose path is returned."""
    command, files = _folder(result, **options)
    layout = _LAYOUTS[command]
    with layout.output.replacing(folder) as staging:
        for name, content in files.items():
            if isinstance(content, pd.DataFrame):
                write_table(content, staging / name)
            elif isinstance(content, dict):
                write_document(staging / name, content)
            elif content is not None:
                content.save(staging / name)
        write_report(result, staging / layout.report, staging / layout.figures)
    return folder / layout.report


@singledispatch
def _folder(result: object, **options: Any) -> _Folder:
    raise TypeError(f"{type(result).__name__} is not saved as a folder")


@_folder.register
def _development(found: Development) -> _Folder:
    return _Folder("fit", {"model.json": found.model, "development.json": found.summary()})


@_folder.register
def _validation(found: ExternalValidation, site: str = "site", min_cell: int = MIN_CELL) -> _Folder:
    files: dict[str, Any] = {"validation.json": found.summary()}
    try:
        files["aggregates.json"] = found.site_file(site, min_cell=min_cell)
    except DosevoxError as error:
        warnings.warn(f"There are no aggregates to send back. {error}", stacklevel=5)
    return _Folder("validate", files | {"recalibrated.json": found.recalibrated})


@_folder.register
def _response(found: DoseResponse) -> _Folder:
    files = found.summary(), found.curve, found.constraints.replace([np.inf, -np.inf], np.nan)
    return _Folder("response", dict(zip(_RESPONSE, files, strict=True)))


@_folder.register
def _pooled(found: PooledValidation) -> _Folder:
    return _Folder("pool", {"pooled.json": found.summary()})


@_folder.register
def _survival(found: SurvivalAnalysis, horizon: float | None = None) -> _Folder:
    ids, labels = found.cohort.ids, np.array([*RISK_GROUP_LABELS[found.options.risk_groups], ""])
    rows = pd.DataFrame({"patient_id": ids, "risk_group": labels[found.risk_groups]})
    if horizon is not None:
        by_then = outcome_by_horizon(found.cohort.outcome, horizon)
        rows[f"event_by_{horizon:g}"] = pd.Series(by_then, found.cohort.rows).astype("Int64")
    rows["excluded"] = [found.excluded.get(patient, "") for patient in ids]
    files: dict[str, Any] = {"patients.csv": rows, "summary.json": found.summary()}
    if found.model:
        files["model.json"] = found.model
        files |= {f"{t}.csv": getattr(found, t).reset_index() for t in _COX_TABLES}
    return _Folder("survival", files)


@_folder.register
def _comparison(found: Comparison) -> _Folder:
    shap = {name: one.importance for name, one in found.shap.items()}
    files = {
        "comparison.csv": found.table,
        "delong.csv": found.delong,
        "predictions.csv": found.predictions,
        "shap.csv": pd.concat(shap, names=["model"]).reset_index() if shap else None,
    }
    models = {f"models/{file_name(name)}.json": found.models[name] for name in found.developments}
    return _Folder("compare", files | models)

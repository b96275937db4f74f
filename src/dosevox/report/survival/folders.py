"""Survival analyses and comparisons as folders of files, and as single figures."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key
from dosevox.io.documents import write_document
from dosevox.io.files import file_name
from dosevox.io.tables.files import write_table
from dosevox.ntcp.comparison.result import Comparison
from dosevox.ntcp.survival.analysis import SurvivalAnalysis
from dosevox.ntcp.survival.summary import RISK_GROUP_LABELS
from dosevox.ntcp.tables.horizon import outcome_by_horizon
from dosevox.report.blocks import Chart, walk
from dosevox.report.figures import plot
from dosevox.report.page import write_page
from dosevox.report.survival.comparison import comparison_sections
from dosevox.report.survival.sections import survival_sections


def save_survival(found: SurvivalAnalysis, folder: Path, *, horizon: float | None) -> Path:
    """report.html, summary.json, patients.csv and, with a model, model.json and its tables."""
    write_table(_patient_rows(found, horizon), folder / "patients.csv")
    write_document(folder / "summary.json", found.summary())
    tables = ("univariable", "multivariable", "proportional_hazards")
    if found.model:
        found.model.save(folder / "model.json")
        for name in tables:
            write_table(getattr(found, name).reset_index(), folder / f"{name}.csv")
    elif (folder / "multivariable.csv").exists():  # An earlier model must not pass for this one.
        for name in ("model.json", *(f"{table}.csv" for table in tables)):
            (folder / name).unlink(missing_ok=True)
    return write_page(
        folder / "report.html",
        title=f"Survival analysis of {found.cohort.outcome.name}",
        sections=survival_sections(found.summary(exact_curves=True)),
        figures=folder / "figures",
    )


def _patient_rows(found: SurvivalAnalysis, horizon: float | None) -> pd.DataFrame:
    labels = np.array([*RISK_GROUP_LABELS[found.group_count], ""])
    rows = pd.DataFrame({"patient_id": found.ids, "risk_group": labels[found.risk_groups]})
    if horizon is not None:
        by_then = outcome_by_horizon(found.cohort.outcome, horizon)
        rows[f"event_by_{horizon:g}"] = pd.Series(by_then, found.cohort.rows).astype("Int64")
    return rows.assign(excluded=[found.excluded.get(patient, "") for patient in found.ids])


def save_comparison(found: Comparison, folder: Path) -> Path:
    """report.html, the tables, and each developed model under models/."""
    shap = pd.concat({name: one.importance for name, one in found.shap.items()}, names=["model"])
    tables = {"comparison": found.table, "delong": found.delong, "predictions": found.predictions}
    for name, table in (tables | {"shap": shap.reset_index()}).items():
        write_table(table, folder / f"{name}.csv")
    for name in found.developments:
        found.models[name].save(folder / "models" / f"{file_name(name)}.json")
    return write_page(
        folder / "report.html",
        title=f"Models of {found.endpoint} compared",
        sections=comparison_sections(found),
        figures=folder / "figures",
    )


def plot_figure(found: SurvivalAnalysis | Comparison, figure: str, *, ax: Any) -> Any:
    if isinstance(found, Comparison):
        sections = comparison_sections(found)
    else:
        sections = survival_sections(found.summary(exact_curves=True))
    charts = [block for block in walk(sections) if isinstance(block, Chart)]
    for chart in charts:
        if column_key(chart.name) == column_key(figure):
            return plot(chart, ax=ax)
    names = ", ".join(chart.name.strip() for chart in charts)
    raise DosevoxError(f"There is no figure '{figure}'.", fix=f"Use one of: {names}.")

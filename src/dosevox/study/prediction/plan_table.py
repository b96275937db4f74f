"""One plan's predictions as a table, and two plans side by side."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.summary import SOURCES
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.models.predictors import row_names
from dosevox.study.prediction.limits import limited_columns, limits_of, source_draws
from dosevox.study.prediction.model_inputs import PlanRows

UNLIKE, MEAN_GY, CHANGE = "unlike_cohort", "_mean_gy", "_change"
UNLIKE_REMARK = "The dose pattern is unlike the cohort's, so the model may not hold for it."
CANNOT_RANK = (
    "This model cannot rank plans: its region also holds tissue whose dose only correlates with "
    "the cause. Compare plans with the study's models/sources.json."
)
_PLACE_UNKNOWN = (
    "The limits leave out the doubt about where the source lies: that needs the patient's folder."
)


@dataclass(frozen=True)
class Predicted:
    """One plan, by patient. ``draws`` holds a row of plausible values for each limited column."""

    table: pd.DataFrame
    draws: Mapping[str, pd.DataFrame]
    mean_doses: pd.DataFrame


def model_regions(model: RegressionModel) -> set[str]:
    sources = model.voxel["predictors"].values() if model.voxel else ()
    return {source["region"] for source in sources if "region" in source}


def can_rank(model: RegressionModel) -> bool:
    return model_regions(model) <= {SOURCES}


def predicted(
    model: RegressionModel, plan: PlanRows, *, horizon: float | None, extrapolate: bool
) -> Predicted:
    """The measured predictors, the prediction with any limits, and any remark."""
    rows, ids = plan.table, row_names(plan.table)
    measured = [plan.measured[id] for id in ids] if plan.measured else []
    options: dict[str, Any] = {"extrapolate": extrapolate}
    options |= {} if horizon is None else {"horizon": horizon}
    limited, draws = limited_columns(model, horizon), {}
    effects = np.array([own.effects for own in measured if own.effects is not None]).T
    strange = [own.strangeness > 1 for own in measured if own.strangeness is not None]
    columns: dict[str, Any] = {UNLIKE: strange} if strange else {}
    nobody = {name: np.empty(0) for name in limited}
    for name, values in (model.predictions(rows, **options) if len(rows) else nobody).items():
        columns[name] = values
        if name in limited and model.uncertainty and len(rows):
            limits, own = _spread(model, rows, values, effects, limited[name])
            columns[f"{name}_lower"], columns[f"{name}_upper"] = limits
            draws[name] = pd.DataFrame(own.T, ids)
    is_unplaced = draws and SOURCES in model_regions(model) and not measured
    remarks = [[remark, _PLACE_UNKNOWN if is_unplaced else ""] for remark in model.remarks(rows)]
    for remark, each in zip(remarks, measured, strict=False):
        remark += [UNLIKE_REMARK * ((each.strangeness or 0) > 1), *each.notes]
    table = rows.reindex(columns=plan.columns).set_axis(ids)
    table = table.assign(**columns, remark=[" ".join(filter(None, own)) for own in remarks])
    table = pd.concat([table, pd.DataFrame({"remark": plan.refused}, dtype=object)])
    doses = pd.DataFrame([own.mean_doses for own in measured], ids if measured else [], dtype=float)
    return Predicted(table, draws, doses)


def _spread(
    model: RegressionModel, rows: pd.DataFrame, values: Array, effects: Array, at: Mapping[str, Any]
) -> tuple[Array, Array]:
    if effects.size:
        draws = source_draws(model, rows, effects, at)
        return limits_of(values, draws), draws
    return model.interval(rows, extrapolate=True, **at), model.draws(rows, extrapolate=True, **at)


def compared(
    model: RegressionModel, first: Predicted, second: Predicted, horizon: float | None
) -> pd.DataFrame:
    """Both plans, the doses that changed, and the second prediction minus the first."""
    if not (first.table.index.is_unique and second.table.index.is_unique):
        raise DosevoxError("A patient is in two rows.", fix="Give each plan one row per patient.")
    both = _numbered(first.table, 1).join(_numbered(second.table, 2), how="outer")
    remarks = [both.pop(f"remark_{n}").fillna("the patient is absent") for n in (1, 2)]
    added: dict[str, Any] = {}
    doses = [plan.mean_doses.reindex(both.index) for plan in (first, second)]
    for name in doses[0].columns.union(doses[1].columns, sort=False):
        before, after = (own.get(name, pd.Series(np.nan, both.index)) for own in doses)
        changes = {"_1": before, "_2": after, CHANGE: after - before}
        added |= {f"{name}{MEAN_GY}{suffix}": values for suffix, values in changes.items()}
    *steps, main = limited_columns(model, horizon)
    for title, name in (
        {f"difference_{step}": step for step in steps} | {"difference": main}
    ).items():
        added[title] = change = both[f"{name}_2"] - both[f"{name}_1"]
        # Limits would lend weight to a difference that means nothing.
        if can_rank(model) and name in first.draws and name in second.draws:
            draws = (second.draws[name] - first.draws[name]).reindex(both.index).to_numpy().T
            added[f"{title}_lower"], added[f"{title}_upper"] = limits_of(change.to_numpy(), draws)
    caution = "" if can_rank(model) else CANNOT_RANK
    added["remark"] = [
        _remark(texts, "" if np.isnan(change) else caution)
        for *texts, change in zip(*remarks, added["difference"], strict=True)
    ]
    return pd.concat([both, pd.DataFrame(added, both.index)], axis=1)


def _numbered(table: pd.DataFrame, plan: int) -> pd.DataFrame:
    """As ``ntcp_1`` and ``ntcp_1_lower``."""

    def numbered(name: str) -> str:
        stem, _, end = name.rpartition("_")
        is_limit = end in ("lower", "upper") and stem in table
        return f"{stem}_{plan}_{end}" if is_limit else f"{name}_{plan}"

    return table.rename(columns=numbered)


def _remark(texts: list[str], caution: str) -> str:
    each = "; ".join(f"plan {n}: {text}" for n, text in enumerate(texts, start=1) if text)
    return " ".join(filter(None, [caution, each]))


def dose_changes(comparison: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A comparison without its mean doses, and those with a row per patient and structure."""
    ending = f"{MEAN_GY}{CHANGE}"
    names = [column.removesuffix(ending) for column in comparison if column.endswith(ending)]
    columns = {name: [f"{name}{MEAN_GY}{end}" for end in ("_1", "_2", CHANGE)] for name in names}
    rows = [
        [row.patient_id, name, *row[own]]
        for _, row in comparison.iterrows()
        for name, own in columns.items()
        if row[own].notna().any()
    ]
    doses = pd.DataFrame(
        rows, columns=["patient_id", "structure", "mean_gy_1", "mean_gy_2", "change_gy"]
    )
    return comparison.drop(columns=[column for own in columns.values() for column in own]), doses

"""Blur the figures of a summary or a model that are single patients' own values."""

import math
from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from dosevox.ntcp.external.site_file import MIN_CELL
from dosevox.ntcp.models.predictors import FEWEST_IN_A_CATEGORY
from dosevox.results.study_result import StudyResult

_RANGE_STEPS, _TIME_STEPS = 10, 500
_GROUPS_WITHHELD = f"Doses by outcome are withheld here, as a group has under {MIN_CELL} patients."


def without_groups(result: StudyResult) -> StudyResult:
    """The results without the doses of those with the event, and of those without it."""
    summary: Any = deepcopy(result.summary)
    for region in summary["regions"].values():
        region["mean_dose_gy"] = {g: gy for g, gy in region["mean_dose_gy"].items() if g == "all"}
    for model in summary["models"].values():
        model.get("details", {}).pop("baseline", None)
    summary["notes"].append(_GROUPS_WITHHELD)
    tables = {
        name: table[table["group"] == "all"] if "group" in table else table
        for name, table in result.tables.items()
    }
    return replace(result, summary=summary, tables=tables)


def blurred_result(result: StudyResult) -> StudyResult:
    rare = sorted({level for model in result.models.values() for level in rare_categories(model)})
    names = {level: f"withheld category {number}" for number, level in enumerate(rare, 1)}

    def blur(content: Any, parts: Collection[str]) -> Any:
        return content | _renamed(blurred({part: content[part] for part in parts}), names)

    tables = dict(result.tables)
    if "group_dvhs" in tables:  # A quartile may be one patient's own value.
        tables["group_dvhs"] = tables["group_dvhs"].round({"lower": 0, "upper": 0})
    return replace(
        result,
        summary=blur(result.summary, ["outcome", "regions", "models"]),
        tables=tables,
        models={
            name: blur(model, model.keys() - {"voxel"}) for name, model in result.models.items()
        },
    )


def blurred(value: Any, key: str = "") -> Any:
    """JSON values without exact extremes, medians and event times, and without small groups."""
    if key in ("median", "median_follow_up") and not isinstance(value, Mapping):
        return [*map(_rough, value)] if isinstance(value, list) else _rough(value)
    if key == "range" and isinstance(value, list):
        return _widened(*value)
    if isinstance(value, list):
        items = _without_small_cells(value) if key == "baseline" else value
        return [blurred(item) for item in items]
    if not isinstance(value, Mapping):
        return value
    if value.keys() == {"time", "cumulative_hazard"}:
        return _smooth_hazard(value["time"], value["cumulative_hazard"])
    if value.keys() == {"patients", "events", "expected"}:
        return _merged_groups(value)
    if {"curves", "ticks"} <= value.keys():
        value = {**value, "curves": [c for c in value["curves"] if c["patients"] >= MIN_CELL]}
    found = {name: blurred(item, name) for name, item in value.items()}
    if longest := found.get("longest_time"):
        found["longest_time"] = _multiple(longest, _round_step(longest / _RANGE_STEPS), math.floor)
    if (
        key == "youden" and "threshold" in found
    ):  # It is the risk of one patient, from which their dose follows.
        found["threshold"] = _rough(found["threshold"])
    return found | ({"min": None, "max": None} if found.keys() == {"median", "min", "max"} else {})


def _rough(value: float | None) -> float | None:
    return value and float(f"{value:.2g}")


def _round_step(most: float) -> float:
    """The greatest of 1, 2 or 5 times a power of ten that is no more than this."""
    power = 10.0 ** math.floor(math.log10(most))
    return power * max((times for times in (2, 5) if times * power <= most), default=1)


def _multiple(value: float, step: float, rounding: Any) -> float:
    return float(f"{rounding(value / step) * step:.12g}")


def _widened(low: float, high: float) -> list[float]:
    if low == high:
        return [low, high]
    step = _round_step(2 * (high - low) / _RANGE_STEPS)
    # A positive end stays positive, for a logarithm.
    first = _multiple(low, min(step, _round_step(low)) if low > 0 else step, math.floor)
    return [first, _multiple(high, step, math.ceil)]


def _smooth_hazard(times: list[float], hazards: list[float]) -> dict[str, list[float]]:
    """On even times, and rising steadily over each few events, so that no step dates one."""
    if not times or times[-1] <= 0:
        return {"time": times, "cumulative_hazard": hazards}
    step = _round_step(2 * times[-1] / _TIME_STEPS)
    even = np.arange(1, math.ceil(times[-1] / step) + 1) * step
    # Each bend lies halfway between two events, where the step function is exact.
    bends = np.arange(MIN_CELL - 1, len(times) - MIN_CELL, MIN_CELL)
    at = [0, *((times[n] + times[n + 1]) / 2 for n in bends), even[-1]]
    heights = [0, *(hazards[n] for n in bends), hazards[-1]]
    smooth = np.interp(even, at, heights)
    return {"time": even.round(10).tolist(), "cumulative_hazard": smooth.tolist()}


def _merged_groups(groups: Mapping[str, Any]) -> dict[str, Any]:
    """Neighbouring groups of risk, joined until each is large enough."""
    if not isinstance(sizes := groups["patients"], list) or not sizes:
        return dict(groups)
    starts = [0]
    for place in range(1, len(sizes)):
        if min(sum(sizes[starts[-1] : place]), sum(sizes[place:])) >= MIN_CELL:
            starts.append(place)
    return {name: np.add.reduceat(counts, starts).tolist() for name, counts in groups.items()}


def _without_small_cells(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The table of baseline characteristics, less each category table with a small count."""

    def is_small(cell: Any) -> bool:
        count = str(cell).partition(" (")[0]
        return str(cell).endswith("%)") and count.isdigit() and 0 < int(count) < MIN_CELL

    small = {row["variable"] for row in rows if any(map(is_small, row.values()))}
    return [row for row in rows if row["variable"] not in small]


def rare_categories(model: Mapping[str, Any]) -> Iterator[str]:
    """The categories that one or two patients may have, which only older files list."""
    patients = model.get("patients") or 0
    for predictor in model.get("predictors", ()):
        name, levels = predictor["name"], predictor.get("levels") or []
        if not levels or levels == ["no", "yes"] or model["format_version"] > 1:
            continue
        # A dropped category has no term to tell its size.
        counts = {
            level: _count(model["terms"].get(f"{name}[{level}]"), patients) for level in levels[1:]
        }
        counts[levels[0]] = patients - sum(counts.values())
        yield from (level for level in levels if counts[level] < FEWEST_IN_A_CATEGORY - 0.5)


def _count(term: Mapping[str, Any] | None, patients: int) -> float:
    """How many have a category, from its term's mean or, at worst, the smaller side by its SD."""
    if term is None:
        return 0
    if term.get("mean") is not None:
        return float(term["mean"] * patients)
    product = term.get("sd", 0) ** 2 * patients * (patients - 1)
    return (patients - math.sqrt(max(patients**2 - 4 * product, 0))) / 2


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    """JSON values with other names for some categories, alone and in the names of terms."""
    if isinstance(value, Mapping):
        return {_renamed(key, names): _renamed(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [_renamed(item, names) for item in value]
    if isinstance(value, str):
        for old, new in names.items():
            value = new if value == old else value.replace(f"[{old}]", f"[{new}]")
    return value

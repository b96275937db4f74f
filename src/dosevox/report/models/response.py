"""The blocks that show a dose-response curve and its constraints."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dosevox.core.values import label
from dosevox.ntcp.response.curve import Constraint
from dosevox.ntcp.response.result import DoseResponse
from dosevox.report.blocks import Block, Chart, Facts, Heading, Note, Table, Text
from dosevox.report.figures import BLUE, INK, VERMILION
from dosevox.report.wording import MISSING, interval, join_words, number, p_equals, p_value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SEARCHED = (
    "The outcome chose this region, so the curve is shrunk, and its band spans the shrunk and the "
    "plain fit. The ratios and the check of shape are the plain fit's, and flatter it."
)


def stored_response_blocks(summaries: Iterable[Mapping[str, Any]], prefix: str = "") -> list[Block]:
    return responses_blocks(map(DoseResponse.from_summary, summaries), prefix)


def responses_blocks(responses: Iterable[DoseResponse], prefix: str = "") -> list[Block]:
    blocks: list[Block] = []
    for found in (listed := list(responses)):
        blocks += [Heading(found.fitted.dose)] * (len(listed) > 1)
        blocks += response_blocks(found, f"{prefix}dose_response")
    return blocks


def response_blocks(found: DoseResponse, name: str = "dose_response") -> list[Block]:
    blocks: list[Block] = [Text(subject_text(found)), Facts(response_facts(found))]
    blocks += [Note(_SEARCHED)] * bool(found.evidence.get("searched"))
    if shape := shape_text(found):
        blocks.append(Note(shape, warning=True) if _bends(found) else Text(shape))
    blocks += [_chart(found, name), Table(constraint_table(found), _constraint_caption(found))]
    if len(found.ratios):
        caption = f"{found.model.ratio_title or 'Odds ratio'} per {_unit(found) or 'unit'}."
        blocks.append(Table(ratio_table(found), caption, {"p": p_value}))
    return blocks


def _unit(found: DoseResponse) -> str:
    return next(p.unit for p in found.model.predictors if p.name == found.fitted.dose) or ""


def _bends(found: DoseResponse) -> bool:
    return found.shape_p is not None and found.shape_p < 0.05


def risk_title(found: DoseResponse) -> str:
    level = found.fitted.level
    if "grade" in level:
        return f"Risk of grade {label(level['grade'])} or worse"
    if "horizon" in level:
        return f"Risk by {getattr(found.model, 'time', '') or 'time'} = {label(level['horizon'])}"
    return "NTCP"


def subject_text(found: DoseResponse) -> str:
    values = [
        f"{name} = {value if isinstance(value, str) else number(value)}"
        for name, value in found.at.items()
        if value != ""
    ]
    at = f", for a patient with {join_words(values)}" if values else ""
    return f"{risk_title(found)} against {found.fitted.dose}{at}."


def response_facts(found: DoseResponse) -> list[tuple[str, str]]:
    if np.isnan(found.d50.dose):
        return [("D50 and γ50", "not reached" if "lower" in found.d50.remark else "none")]
    gamma, lower, upper = (None if np.isnan(value) else value for value in found.gamma50)
    return [("D50", dose_text(found, found.d50)), ("γ50", interval(gamma, lower, upper))]


def shape_text(found: DoseResponse) -> str:
    if found.shape_p is None:
        return ""
    if _bends(found):
        return (
            f"A spline in dose fits better than this curve ({p_equals(found.shape_p)}), so its "
            f"constraints may be off. Fit spline({found.fitted.dose}) and compare."
        )
    return f"A spline in dose was not shown to fit better ({p_equals(found.shape_p)})."


def dose_text(found: DoseResponse, constraint: Constraint) -> str:
    if np.isnan(constraint.dose):
        return f"none: {constraint.remark}"
    dose = f"{number(constraint.dose)} {_unit(found)}".strip()
    if np.isnan(constraint.lower):
        return dose
    least, most = map(number, found.fitted.span)
    lower = f"under {least}" if np.isinf(constraint.lower) else number(constraint.lower)
    upper = f"over {most}" if np.isinf(constraint.upper) else number(constraint.upper)
    return f"{dose} ({lower} to {upper})"


def constraint_table(found: DoseResponse) -> pd.DataFrame:
    rows = [(f"{100 * r:g}%", dose_text(found, found.constraint(r))) for r in found.risks]
    limits = " (95% interval)" * bool(found.model.uncertainty)
    return pd.DataFrame(rows, columns=["Risk", f"Reached at{limits}"])


def _constraint_caption(found: DoseResponse) -> str:
    least, most = map(number, found.fitted.span)
    span = "observed doses" if found.evidence else "model's range"
    return (
        f"Constraints. None is given beyond the {span}, {least} to {most} {_unit(found)}".strip()
        + "."
    )


def ratio_table(found: DoseResponse) -> pd.DataFrame:
    titles = {"crude": "Crude", "adjusted": f"Adjusted for {join_words(found.at)}"}
    rows = [
        (
            titles[str(name)],
            MISSING
            if np.isnan(row.estimate)
            else interval(row.estimate, row.iloc[1], row.iloc[2], 3),
            row.p,
        )
        for name, row in found.ratios.iterrows()
    ]
    return pd.DataFrame(rows, columns=["Model", "Ratio (95% interval)", "p"])


def _chart(found: DoseResponse, name: str) -> Chart:
    fitted, seen, shape = found.fitted, found.observed, found.evidence.get("shape") or {}

    def draw(ax: "Axes") -> None:
        curve = found.curve
        ax.fill_between(curve.dose, curve.lower, curve.upper, color=BLUE, alpha=0.15, linewidth=0)
        ax.plot(curve.dose, curve.risk, color=BLUE, label="Model")
        if "shift" in shape:
            rows, shift = fitted.rows(shape["doses"]), np.array(shape["shift"], float)
            spline = found.model.shifted(rows, shift, extrapolate=True, **fitted.level)
            ax.plot(shape["doses"], spline, "--", color=VERMILION, linewidth=1, label="Spline")
        if len(seen):
            ax.vlines(seen.dose, seen.lower, seen.upper, color=INK, linewidth=0.8)
            ax.plot(seen.dose, seen.risk, "o", color=INK, markersize=4, label="Observed")
            ax.legend(loc="best")
        unit = _unit(found)
        ax.set(
            xlabel=fitted.dose + f" ({unit})" * bool(unit), ylabel=risk_title(found), ylim=(0, 1)
        )

    caption = "Dose-response" + ", with its 95% band" * bool(found.model.uncertainty) + "."
    if len(seen):
        caption += " Points are groups of rising dose, with 95% limits"
        caption += ", whatever their covariates." if found.at else "."
    return Chart(name, caption, draw)

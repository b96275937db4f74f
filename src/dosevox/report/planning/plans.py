"""One page with two plans of a patient: the predictions, the doses, and both over the CT."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.geometry.volume import Volume
from dosevox.ntcp.models.model import RegressionModel
from dosevox.report.blocks import Block, Note, Panels, Section, Table, Text
from dosevox.report.planning.regions import PatientRegions
from dosevox.report.planning.slices import add_legend
from dosevox.report.wording import fixed, interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

TITLE = "Two plans for "
_PLANES = ("axial", "coronal")
_SIZE_IN, _OPACITY, _FAINTEST = (9.6, 5.4), 0.55, 0.1
_MOST_ROWS = 4  # More go into two halves, side by side, to stay on one sheet.


class ShownPlan(NamedTuple):
    label: str
    patient: PatientRegions
    dose: Volume


@dataclass(frozen=True, eq=False)
class PlanPage:
    """``row`` is the comparison's, and ``columns`` names its predictions, the main one last."""

    model: RegressionModel
    horizon: float | None
    plans: Sequence[ShownPlan]
    row: pd.Series
    columns: Sequence[str]
    doses: pd.DataFrame
    can_rank: bool

    def with_limits(self, column: str) -> str:
        scale = 100 if self.is_risk(column) else 1
        ends = ("", "_lower", "_upper")
        value, lower, upper = (scale * self.row.get(column + end, np.nan) for end in ends)
        return interval(value, lower, upper, decimals=1 if scale > 1 else 2)

    def is_risk(self, column: str) -> bool:
        return "ntcp" in column or self.columns[-1] in ("ntcp", "risk")

    @property
    def quantity(self) -> str:
        outcome = self.model.outcome
        return {
            "ntcp": "NTCP",
            "risk": f"Risk by {self.horizon or 0:g}",
            "mean_grade": "Mean grade",
            "relative_hazard": "Relative hazard",
        }.get(self.columns[-1], f"Predicted {outcome}")


def write_plan_report(page: PlanPage, path: Path) -> Path:
    from dosevox.report.page import write_page

    model = page.model
    titles = ["Structure", "Plan 1, Gy", "Plan 2, Gy", "Change, Gy"]
    doses = page.doses.reset_index().set_axis(titles, axis=1)
    if len(doses) > _MOST_ROWS:
        half = (len(doses) + 1) // 2
        doses = pd.concat([doses[:half], doses[half:].reset_index(drop=True)], axis=1)
    unit = model.voxel["dose_quantity"] if model.voxel else ""
    blocks = [
        *_predictions(page),
        Panels("plans", "", partial(_draw, page), _SIZE_IN),
        Table(
            doses,
            f"Mean doses ({unit}). A dash marks a structure that the dose does not cover.",
            dict.fromkeys(titles[1:], partial(fixed, decimals=1)),
        ),
    ]
    with tempfile.TemporaryDirectory() as figures:  # The page holds its figure.
        return write_page(
            path,
            title=f"{TITLE}{page.row['patient_id']}",
            subtitle=f"{model.endpoint or model.outcome}, by the model '{model.name}' of "
            f"{model.patients} patients",
            sections=[Section("Comparison", blocks)],
            figures=figures,
        )


def _predictions(page: PlanPage) -> list[Block]:
    *steps, main = page.columns
    first, second = page.plans
    titles = ["", f"Plan 1: {first.label}", f"Plan 2: {second.label}", "Plan 2 minus plan 1"]
    lines = [(page.quantity, main, "difference")] + [
        (step.replace("_", " ").replace("ntcp", "NTCP of"), step, f"difference_{step}")
        for step in steps
    ]
    rows = [
        [name + ", %" * page.is_risk(own), *map(page.with_limits, (f"{own}_1", f"{own}_2", change))]
        for name, own, change in lines
    ]
    blocks: list[Block] = [Text(_verdict(page))] if page.can_rank else []
    if remark := page.row["remark"]:
        blocks.append(Note(remark[0].upper() + remark[1:], warning=True))
    return [*blocks, Table(pd.DataFrame(rows, columns=titles))]


def _verdict(page: PlanPage) -> str:
    lower, upper = (page.row.get(f"difference_{end}", np.nan) for end in ("lower", "upper"))
    if np.isnan(lower):
        return "This model gives no limits, so the difference may be chance."
    # A limit that is shown as 0 rules nothing out.
    decimals = 3 if page.is_risk("difference") else 2
    if round(upper, decimals) < 0 or round(lower, decimals) > 0:
        found = f"Plan 2's prediction is {'lower' if upper < 0 else 'higher'} than plan 1's."
    else:
        found = "The model does not tell these plans apart."
    return f"{found} The 95% limits include the doubt about where the source lies."


def _draw(page: PlanPage, figure: "Figure") -> None:
    figure.set_layout_engine("none")
    place = {"left": 0.15, "right": 0.85, "top": 0.95, "bottom": 0.17}
    axes = figure.subplots(2, 3, gridspec_kw=place | {"wspace": 0.03, "hspace": 0.03})
    scenes = [plan.patient.scene for plan in page.plans]
    cuts = np.array(
        [
            [scene.cut(plan.dose, plane, np.nan) for plane in _PLANES]
            for scene, plan in zip(scenes, page.plans, strict=True)
        ]
    )
    most = max(float(np.nan_to_num(cuts).max()), 1)
    for column, (scene, plan) in enumerate(zip(scenes, page.plans, strict=True)):
        washes = _washes(axes[-1, column], cuts[column], "viridis", (0, most), "Dose, Gy")
        for ax, plane, wash in zip(axes[:, column], _PLANES, washes, strict=True):
            scene.draw(ax, plane, plan.patient.outlines, wash)
        axes[0, column].set_title(f"Plan {column + 1}: {plan.label}"[:28])
    outlines = page.plans[0].patient.outlines
    if np.allclose(scenes[0].focus_mm, scenes[1].focus_mm):
        change = np.array([scenes[0].cut(page.plans[1].dose, p, np.nan) for p in _PLANES]) - cuts[0]
        most = max(float(abs(np.nan_to_num(change)).max()), 1)
        washes = _washes(axes[-1, 2], change, "coolwarm", (-most, most), "Change, Gy")
        for ax, plane, wash in zip(axes[:, 2], _PLANES, washes, strict=True):
            scenes[0].draw(ax, plane, outlines, wash)
        axes[0, 2].set_title("Plan 2 minus plan 1")
    else:  # The plans lie on two CTs.
        for ax in axes[:, 2]:
            ax.set_axis_off()
    add_legend(figure, outlines)


def _washes(
    above: "Axes", doses: Array, colours: str, limits: tuple[float, float], label: str
) -> Array:
    """The doses as colours, whose scale is drawn below an axis."""
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    scale = ScalarMappable(Normalize(*limits), colours)
    bar = above.figure.colorbar(
        scale, above.inset_axes((0.42, -0.07, 0.54, 0.04)), location="bottom"
    )
    bar.ax.text(-0.03, 0.5, label, transform=bar.ax.transAxes, ha="right", va="center")
    known = np.nan_to_num(doses)
    washes = np.array([scale.to_rgba(cut) for cut in known])
    washes[..., 3] = _OPACITY * np.minimum(abs(known) / (_FAINTEST * limits[1]), 1)
    return washes

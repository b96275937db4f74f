"""A Cox model's baseline, without which its coefficients give no risk."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dosevox.ntcp.models.cox import CoxModel
from dosevox.report.blocks import Block, Chart, Table
from dosevox.report.wording import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def baseline_blocks(model: CoxModel, prefix: str) -> list[Block]:
    from matplotlib.ticker import MaxNLocator

    hazards = {"H(t)": model.baseline}
    hazards |= {"G(t)": model.competing.baseline} if model.competing else {}
    label = model.time or "Time"

    def draw(ax: "Axes") -> None:
        for name, baseline in hazards.items():
            times = np.array([0, *baseline.time, model.longest_time])
            ax.step(times, baseline.at(times), where="post", label=name)
        ax.set(
            xlabel=label, ylabel="Cumulative hazard", xlim=(0, model.longest_time), ylim=(0, None)
        )
        ax.legend()

    ticks = np.array(MaxNLocator(7, steps=[1, 2, 3, 6, 10]).tick_values(0, model.longest_time))
    ticks = ticks[(ticks > 0) & (ticks <= model.longest_time)]
    frame = pd.DataFrame({name: baseline.at(ticks) for name, baseline in hazards.items()})
    formats = dict.fromkeys(frame, lambda value: number(value, 4))
    frame.insert(0, f"t ({label})", [f"{tick:g}" for tick in ticks])
    caption = "The baseline: the cumulative hazard of the average patient, for whom S is 0."
    return [Table(frame, caption, formats), Chart(f"{prefix}baseline", caption, draw)]

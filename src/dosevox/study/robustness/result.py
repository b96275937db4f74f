"""What a robustness check returns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array


@dataclass(frozen=True)
class Check:
    """The check's entry in the summary, and the maps and tables that go with it."""

    summary: Any
    maps: dict[str, Array] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


def dice(first: Array, second: Array) -> float | None:
    """None if both regions are empty."""
    voxels = np.count_nonzero(first) + np.count_nonzero(second)
    return 2 * np.count_nonzero(first & second) / voxels if voxels else None

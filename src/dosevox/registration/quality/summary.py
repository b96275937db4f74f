"""A cohort's registration scores in brief."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.registration.quality.organ_pairs import STEPS
from dosevox.registration.quality.scores import OVERLAP_SCORES

AUTO_FWHM_SCORE = "mhd_surface_mm"
"""The Hausdorff distance that sets the smoothing. It measures how far off the outlines are, while
the version over all voxels is diluted by the organ's inside, and is far below a voxel."""

_STATISTICS: dict[str, Callable[[Array], Any]] = {"median": np.median, "min": np.min, "max": np.max}


def summarise_scores(table: pd.DataFrame) -> pd.DataFrame:
    """Per structure and score: the median and range before and after, and Wilcoxon's paired test.

    ``table`` holds the `score_rows` of the patients to be summarised.
    """
    rows = []
    for (structure, guided), group in table.groupby(["structure", "guided"], sort=False):
        for score in (*OVERLAP_SCORES, "dose_overlap"):
            pairs = group.reindex(columns=[f"{score}_{step}" for step in STEPS]).dropna()
            if len(pairs):
                before, after = pairs.to_numpy(float).T
                spread = [
                    float(f(values)) for values in (before, after) for f in _STATISTICS.values()
                ]
                rows.append(
                    [structure, guided, score, len(pairs), *spread, _wilcoxon(after - before)]
                )
    spread_columns = [f"{step}_{name}" for step in STEPS for name in _STATISTICS]
    columns = ["structure", "guided", "score", "patients", *spread_columns, "wilcoxon_p"]
    return pd.DataFrame(rows, columns=columns)


def auto_fwhm_mm(table: pd.DataFrame) -> float:
    """The median over patients and structures of the surface distance after registration.

    With no rows, there is no smoothing.
    """
    distances = table.reindex(columns=[f"{AUTO_FWHM_SCORE}_after"]).dropna().to_numpy(float)
    return float(np.median(distances)) if distances.size else 0.0


def _wilcoxon(differences: Array) -> float:
    from scipy.stats import wilcoxon

    changed = differences[differences != 0]
    if not changed.size:
        return 1.0
    # With ties SciPy would enumerate permutations, which takes seconds and adds little.
    tied = np.unique(np.abs(changed)).size < changed.size
    return float(wilcoxon(changed, method="asymptotic" if tied else "auto").pvalue)

"""Where dose moves with the dose at the peak."""

from collections.abc import Iterable

import numpy as np

from dosevox.core.arrays import Array
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.search import peak_of
from dosevox.study.robustness.result import Check


def peak_correlation(finding: Finding) -> Check:
    matrix, ids, tested = finding.search.matrix, finding.search.patients.ids, finding.test.tested
    peak = peak_of(finding.test)
    only_peak = np.zeros(tested.shape, bool)
    only_peak[peak] = True
    found = np.full(tested.shape, np.nan, np.float32)
    found[matrix.mask] = correlations(
        matrix.inside(matrix.mask, ids), matrix.mean_doses(only_peak, ids)
    )
    found[~tested] = np.nan
    return Check({"peak_mm": matrix.grid.to_world(peak)}, maps={"peak_correlation": found})


def correlations(rows: Iterable[Array], reference: Array) -> Array:
    """Pearson's r of each column with a reference, over the rows where both are known."""
    sums: list[Array | float] = [0.0] * 6
    for row, y in zip(rows, reference - np.nanmean(reference), strict=True):
        if np.isnan(y):
            continue
        x = row.astype(np.float64)
        known: Array | float = 1.0
        if (unknown := np.isnan(x)).any():
            x[unknown], known = 0, ~unknown
        for place, term in enumerate((known * 1.0, known * y, known * y * y, x, x * x, x * y)):
            sums[place] += term
    n, sum_y, sum_yy, sum_x, sum_xx, sum_xy = sums
    with np.errstate(divide="ignore", invalid="ignore"):
        spread = np.sqrt((n * sum_xx - sum_x**2) * (n * sum_yy - sum_y**2))
        return np.clip((n * sum_xy - sum_x * sum_y) / spread, -1, 1)

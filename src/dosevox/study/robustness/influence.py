"""How far the finding hangs on single patients."""

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.search import peak_of, sought_region, sought_sign
from dosevox.study.robustness.result import Check

# Dose is smooth, so this many evenly spread voxels stand for a region of any size.
_MOST_VOXELS = 4000
_PIECE_VALUES = 500_000


def influence(finding: Finding, method: str) -> Check:
    """Leave out each patient: the peak's t, and how much of the region keeps the region's least."""
    search, test, t = finding.search, finding.test, finding.test.t
    region, sign = sought_region(test, method), sought_sign(test)
    voxels = np.flatnonzero(region)
    sample = np.zeros(region.shape, bool)
    sample.flat[voxels[:: len(voxels) // _MOST_VOXELS + 1]] = True
    sample[peak_of(test)] = True
    doses = np.array(list(search.matrix.inside(sample, search.patients.ids)))
    design = search.plan()[0]
    # In pieces, since the closed form holds a dozen copies of what it is given.
    pieces = np.array_split(np.arange(doses.shape[1]), doses.size // _PIECE_VALUES + 1)
    sampled, least = t[sample], abs(t[region]).min(initial=np.inf)
    peak, staying = np.argmax(sign * sampled), np.zeros(len(doses))
    for piece in pieces:
        own = doses.take(piece, axis=1).astype(float)
        without = sampled[piece] + change_in_t(own, design.residuals, design.basis)
        staying += (sign * without >= least).sum(axis=1)
        if peak in piece:
            peak_t = without[:, peak - piece[0]]

    kept = staying / len(sampled) if len(voxels) else None
    table = pd.DataFrame({"patient_id": search.patients.ids, "peak_t": peak_t, "share_kept": kept})
    summary = {
        "peak_t": sampled[peak],
        "peak_t_min": table.peak_t.min(),
        "peak_t_max": table.peak_t.max(),
        "least_share_kept": None if kept is None else kept.min(),
    }
    return Check(summary, tables={"influence": table.astype({"share_kept": float})})


def change_in_t(doses: Array, outcome: Array, basis: Array) -> Array:
    """By patient and voxel, how t changes without that patient.

    Each sum of products loses the patient's own term, inflated by their leverage. That is exact
    for a linear model, and holds the null model's residuals fixed for the others. Unknown dose
    takes the voxel's mean, and so has no pull.
    """
    doses = np.where(np.isnan(doses), np.nanmean(doses, axis=0), doses)
    x = doses - basis @ (basis.T @ doses)
    y = (outcome - basis @ (basis.T @ outcome))[:, None]
    inflation = 1 / np.maximum(1 - (basis**2).sum(axis=1, keepdims=True), 1e-9)
    products = [x * y, x * x, y * y]
    freedom = len(y) - basis.shape[1] - 1

    def t_of(xy: Array, xx: Array, yy: Array, freedom: int) -> Array:
        spread = xx * yy - xy * xy
        varies = (xx > 1e-9 * products[1].sum(axis=0)) & (spread > 0)
        return np.where(varies, xy * np.sqrt(freedom / np.where(varies, spread, 1)), 0)

    xy, xx, yy = (product.sum(axis=0) for product in products)
    less_xy, less_xx, less_yy = (p.sum(axis=0) - p * inflation for p in products)
    return t_of(less_xy, less_xx, less_yy, freedom - 1) - t_of(xy, xx, yy, freedom)

"""What a source may look like before any outcome is seen."""

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.sources.cells import Cells, Ellipsoids

TYPICAL_RADIUS_MM = 12.0
_MOST_OF_RADIUS = 0.36  # Of all that is tested: a source in a small organ is smaller.
_SHAPES = 2048
# Per family: its share of the prior, its semi-axes in typical radii, and the SDs of the logs of
# its size and of each semi-axis.
_FAMILIES = (
    (0.72, (1.0, 1.0, 1.0), 0.15, 0.28),  # Compact, of some 2 to 25 cc.
    (0.16, (0.5, 0.5, 3.0), 0.15, 0.25),  # Long and thin, as a vessel or a duct.
    (0.12, (0.9, 0.9, 0.9), 0.6, 0.4),  # Anything from a few millimetres to a lobe.
)
_BALL_SCALES = (0.3, 0.7, 1.3, 2.2)
_MOST_BALLS = 4000  # Of one size.


def typical_radius_mm(cells: Cells) -> float:
    return min(TYPICAL_RADIUS_MM, _MOST_OF_RADIUS * cells.radius_mm(cells.sizes.sum()))


def prior_forms(cells: Cells) -> Array:
    """A fixed sample of the prior: ellipsoids of all sizes, turned every way."""
    rng = np.random.default_rng(0)
    shares, axes, size, elongation = map(np.array, zip(*_FAMILIES, strict=True))
    family = rng.choice(len(shares), _SHAPES, p=shares)
    logs = np.log(axes[family]) + size[family, None] * rng.normal(size=(_SHAPES, 1))
    logs += elongation[family, None] * rng.normal(size=(_SHAPES, 3))
    turns = np.linalg.qr(rng.normal(size=(_SHAPES, 3, 3)))[0].transpose(0, 2, 1)
    return cells.forms(typical_radius_mm(cells) * np.exp(logs), turns)


def covering_balls(cells: Cells) -> tuple[Ellipsoids, Array]:
    """Balls of a few sizes that cover the cells, and (sizes, cells): the ball nearest each cell."""
    centres, forms, nearest, count = [], [], [], 0
    for scale in _BALL_SCALES:
        radius_mm = scale * typical_radius_mm(cells)
        while True:
            strides = np.maximum(np.round(0.8 * radius_mm / cells.spacing_mm), 1).astype(int)
            blocks, within = np.divmod(cells.places, strides)
            block = np.ravel_multi_index(tuple(blocks.T), cells.inside.shape)
            if np.count_nonzero(np.bincount(block)) <= _MOST_BALLS:
                break
            radius_mm *= 1.15
        off_centre = np.square(within - (strides - 1) / 2).sum(axis=1)
        order = np.lexsort((off_centre, block))
        leads = np.diff(block[order], prepend=-1) > 0
        balls = np.empty(len(cells), np.intp)
        balls[order] = count + np.cumsum(leads) - 1
        form = cells.forms(np.full((1, 3), radius_mm), np.eye(3)[None])
        centres.append(order[leads])
        forms.append(np.repeat(form, len(centres[-1]), axis=0))
        nearest.append(balls)
        count += len(centres[-1])
    return Ellipsoids(np.concatenate(centres), np.concatenate(forms)), np.array(nearest)

import numpy as np
import pytest

import dosevox as dv
from dosevox.structures.skin import Skin

GRID = dv.Grid.aligned((80, 80, 20), (3, 3, 5), (-118.5, -118.5, 0))
X, Y, Z = np.moveaxis(GRID.to_world(np.moveaxis(np.indices(GRID.shape), 0, -1)), -1, 0)
DEPTH, ANGLE = 85 - np.hypot(X, Y), np.degrees(np.arctan2(X, -Y))
BODY, COUCH = DEPTH > 0, (Y > 95) & (Y < 105)
LUNGS = (DEPTH > 15) & (abs(X) > 35)


@pytest.mark.parametrize(
    ("mask", "is_outline"),
    [
        (BODY, True),
        (DEPTH > 5, True),
        (BODY & (Z > 70), True),
        (BODY & (Y < -30), True),
        (BODY & (X > 0), True),
        (BODY & (DEPTH < 4), True),
        (~BODY & (DEPTH > -8), True),
        (DEPTH > 14, False),
        (LUNGS, False),
        ((DEPTH > 15) & ~LUNGS, False),
        (BODY & (DEPTH < 30) & (abs(ANGLE - 45) < 38), False),
    ],
    ids=[
        "body",
        "shrunk",
        "head",
        "face",
        "half",
        "shell",
        "ring",
        "brain",
        "lungs",
        "heart",
        "breast",
    ],
)
def test_outlines_are_told_from_organs_by_geometry(mask, is_outline):
    ct = dv.Volume(np.where((BODY & ~LUNGS) | COUCH, 0, -1000).astype(np.float32), GRID)
    assert Skin(ct).is_followed_by(dv.Structure.from_mask(dv.Volume(mask, GRID))) == is_outline

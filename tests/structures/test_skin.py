import numpy as np
import pytest

import dosevox as dv
from dosevox.structures.skin import Skin
from dosevox.study.anatomy.faceless import veiled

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


def test_an_outline_that_is_shrunk_far_is_told_from_a_brain_by_its_bone():
    values = np.where(BODY, np.where(abs(X) < 10, 800, 0), -1000).astype(np.float32)
    inner = dv.Structure.from_mask(dv.Volume(DEPTH > 14, GRID))
    assert Skin(dv.Volume(values, GRID)).is_followed_by(inner)


def test_a_wide_surface_under_the_skin_is_blurred_and_organs_are_not():
    ct = dv.Volume(np.where(BODY, np.where(LUNGS, -800, 0), -1000).astype(np.float32), GRID)
    plain, features = (DEPTH > 12) & (Y < 0), (DEPTH > 6) & (Y < 0) & (X // 3 % 6 == 0)
    gland = BODY & (DEPTH < 30) & (abs(ANGLE - 45) < 15) & (Z < 50)
    found = veiled({"face": plain | features, "lungs": LUNGS, "gland": gland}, ct)
    assert list(found) == ["face"]
    assert found["face"][features & (DEPTH < 9)].mean() < 0.1
    assert found["face"][plain].mean() > 0.9

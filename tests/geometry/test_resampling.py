import numpy as np
import pytest
from scipy import ndimage

import dosevox as dv
from tests.io import phantom as ph

SOURCE = dv.Grid.aligned((9, 8, 7), (2, -3, 2.5), (-8, 10, -7))
TARGETS = [
    dv.Grid.aligned((20, 21, 22), 1.3, -13.1),
    dv.Grid((9, 9, 9), [[0, 0, 3, -11.1], [2, 0, 0, -9], [0, -2, 0, 8], [0, 0, 0, 1]]),
    dv.Grid((15, 15, 15), [[1.6, -1, 0.2, -5], [1, 1.6, 0, -19], [0, 0.3, 2, -13], [0, 0, 0, 1]]),
]


@pytest.mark.parametrize("target", TARGETS)
def test_it_matches_scipy_and_ends_at_the_outer_faces(target):
    values = np.random.default_rng(0).random(SOURCE.shape)
    places = SOURCE.to_index(ph.centres(target))
    expected = ndimage.map_coordinates(values, np.moveaxis(places, -1, 0), order=1, mode="nearest")
    expected[
        ((places < -0.50001) | (places > np.subtract(SOURCE.shape, 0.49999))).any(axis=-1)
    ] = -5
    assert dv.Volume(values, SOURCE).resample(target, outside=-5).array == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)])
def test_an_unknown_voxel_does_not_spread_on_its_own_lattice(order):
    values = np.ones(SOURCE.shape)
    values[4, 4, 4] = np.nan
    target = dv.Grid(values.transpose(order).shape, SOURCE.affine[:, [*order, 3]])
    found = dv.Volume(values, SOURCE).resample(target).array
    assert np.array_equal(found, values.transpose(order), equal_nan=True)

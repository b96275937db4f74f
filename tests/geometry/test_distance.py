import numpy as np
import pytest
from scipy import ndimage

from dosevox.geometry.distance import distance_map


@pytest.mark.parametrize("share", [0.001, 0.05, 0.9])
@pytest.mark.parametrize("shape", [(19, 23, 14), (1, 30, 1)])
def test_agrees_with_scipy(shape, share):
    mask = np.random.default_rng(1).random(shape) < share
    mask[0, 3, 0] = True
    spacing = (0.977, 2.0, 3.3)
    expected = ndimage.distance_transform_edt(~mask, spacing)
    np.testing.assert_allclose(distance_map(mask, spacing), expected, atol=1e-4)


def test_nothing_is_infinitely_far():
    assert np.isinf(distance_map(np.zeros((3, 4, 5), bool), 1)).all()

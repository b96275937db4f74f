import numpy as np
import pytest
from scipy import ndimage

from dosevox import DosevoxError, Grid, Volume
from dosevox.geometry.smoothing import smooth, smooth_array


@pytest.mark.parametrize("holes", [0, 0.3])
@pytest.mark.parametrize("shape", [(17, 12, 21), (1, 3, 9)])
def test_agrees_with_scipys_normalised_convolution(shape, holes):
    rng = np.random.default_rng(0)
    array, known = rng.uniform(0, 70, shape), rng.random(shape) >= holes
    spacing = np.array([1.0, 2.5, 3.0])
    sigma = 7 / 2.354820045 / spacing
    top, bottom = (
        ndimage.gaussian_filter(a, sigma, mode="constant") for a in (array * known, known * 1.0)
    )
    result = smooth_array(np.where(known, array, np.nan), spacing, fwhm_mm=7)
    np.testing.assert_allclose(result, np.where(known, top / bottom, np.nan), rtol=1e-5)


def test_a_point_falls_to_half_at_half_the_width():
    array = np.zeros((41, 41, 41))
    array[20, 20, 20] = 1
    result = smooth(Volume(array, Grid.aligned(array.shape, [1, 2, 4])), fwhm_mm=8).array
    halves = [result[24, 20, 20], result[20, 22, 20], result[20, 20, 21]]
    np.testing.assert_allclose(halves, result.max() / 2, rtol=1e-4)


def test_no_width_copies_and_a_negative_one_is_refused():
    array = np.arange(8, dtype=np.float32).reshape(2, 2, 2)
    copy = smooth_array(array, 1, fwhm_mm=0)
    assert np.array_equal(copy, array) and not np.shares_memory(copy, array)
    with pytest.raises(DosevoxError, match="width"):
        smooth_array(array, 1, fwhm_mm=-1)

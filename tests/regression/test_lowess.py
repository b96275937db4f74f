import numpy as np
import pytest
from statsmodels.nonparametric.smoothers_lowess import lowess as peer

from dosevox.regression.lowess import lowess


@pytest.mark.parametrize("digits", [1, 2, 15])
@pytest.mark.parametrize("size", [12, 105, 3000])
def test_it_matches_statsmodels(size, digits):
    rng = np.random.default_rng(size)
    x = rng.beta(2, 3, size).round(digits)
    y = 1.0 * (rng.random(size) < x)
    places, expected = peer(y, x, it=0, delta=0.01 * np.ptp(x)).T
    np.testing.assert_allclose(lowess(x, y, places), expected, atol=1e-10)


def test_tied_points_give_their_mean():
    x, y = np.repeat([0.2, 0.8], [8, 2]), np.array([1.0, 0, 0, 0, 1, 0, 0, 0, 1, 0])
    np.testing.assert_allclose(lowess(x, y, [0.2, 0.8]), [0.25, 0.5])
    np.testing.assert_allclose(lowess(x[:8], y[:8], [0.2]), [0.25])

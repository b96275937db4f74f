import numba
import numpy as np
import pytest

from dosevox.inference.design import build_design
from dosevox.inference.kernels import coarse
from dosevox.inference.permutations import contrasts_of
from tests.inference.twins import shuffled_rows


@numba.njit
def estimate(panel, rounded, picks, packed, units, out):
    coarse.round_panel(panel, rounded, packed, units)
    coarse.multiply_coarsely(packed, rounded, picks, out)


@pytest.mark.parametrize("patients", [7, 128, 301, 2500])
@pytest.mark.parametrize("outcome", ["few events", "most events", "normal", "skewed"])
def test_the_error_stays_within_its_bound(patients, outcome):
    rng = np.random.default_rng(patients)
    noise, few = rng.normal(size=patients), np.arange(patients) < 0.4 * patients
    y = {"few events": few, "most events": ~few, "normal": noise}.get(outcome, np.exp(2 * noise))
    contrasts = contrasts_of(build_design(y), shuffled_rows(patients, 12))
    panel = rng.normal(size=(patients, 64)) ** np.resize([1, 3, 9], 64)
    panel[:, :12], panel[:, 12:24] = contrasts.weights.T, -contrasts.weights.T  # The largest sums.
    panel[:, 24] = 0
    panel = (panel - panel.mean(axis=0)).astype(np.float32)

    units, out = np.zeros((2, 64), np.float32), np.zeros((12, 64), np.float32)
    picks, packed = np.arange(12, dtype=np.uint32), coarse.room_for_panel(patients)
    estimate(panel, coarse.coarse_contrasts(contrasts), picks, packed, units, out)
    lengths = np.linalg.norm(panel.astype(float), axis=0)
    errors = abs(out * units[0] - contrasts.weights.astype(float) @ panel)
    assert (errors <= units[1] + 1e-5 * lengths).all()
    assert (units[1] <= 0.25 * lengths + 1e-12).all()

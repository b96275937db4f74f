"""A quick, seeded version of benchmarks/calibration.py, with bounds to suit its fewer cohorts."""

import pytest
from scipy import stats

from benchmarks.calibration import DESIGNS, EFFECT, rejections
from dosevox.inference.phantom import lung_cohort

pytestmark = pytest.mark.slow

COHORTS = 300
# The first eight, and one for each safeguard.
CHOSEN = (
    *DESIGNS[:8],
    "U-shaped confounder",
    "continuous, spread rises with dose",
    "Cox, longer follow-up with more dose",
    "interaction, ordinal",
)


@pytest.fixture(scope="module")
def pool():
    return lung_cohort(1000, 300)


@pytest.mark.parametrize("design", CHOSEN)
def test_the_level_is_kept_and_a_planted_region_is_found(design, pool):
    low, high = stats.binom.interval(0.998, COHORTS, 0.05)
    for share in rejections(design, *pool, cohorts=COHORTS):
        assert low <= share * COHORTS <= high
    assert rejections(design, *pool, cohorts=25, effect=2 * EFFECT).min() > 0.7


def test_these_cohorts_expose_the_free_shuffle(pool):
    share = rejections("confounder", *pool, cohorts=COHORTS, free=True)[0]
    assert share * COHORTS > stats.binom.interval(0.998, COHORTS, 0.05)[1]

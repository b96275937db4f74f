import numpy as np
import pytest
from scipy import stats

from dosevox.inference import across_outcomes
from dosevox.inference.across_outcomes import JointShuffles, corrected_across
from dosevox.inference.design import build_design
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.result import conclude

RNG = np.random.default_rng(0)
DOSES, NOISE = RNG.normal(size=(60, 8)), RNG.normal(size=(3, 60))
Y = NOISE[0] + 0.4 * DOSES[:, 0]
OPTIONS = InferenceOptions("max_t")


def corrected(**outcomes):
    """Each outcome's own and corrected p. NaN leaves a patient out."""
    tested, prepared = {}, {}

    def null_of(name, shuffles):
        return null_maxima(prepared[name], shuffles, OPTIONS, n_jobs=1)

    for name, values in outcomes.items():
        rows = np.flatnonzero(~np.isnan(values))
        design = build_design(values[rows])
        shuffles = plan_shuffles(design, 3999)
        prepared[name] = prepare(DOSES, design, mask=np.ones(8), rows=rows, n_jobs=1)
        test = conclude(prepared[name], shuffles, OPTIONS, null_of(name, shuffles))
        tested[name] = across_outcomes.Tested([f"p{row}" for row in rows], shuffles, test)
    across = corrected_across(tested, null_of)
    return [(tested[name].test["max_t"].global_p, across[name]["max_t"]) for name in outcomes]


def test_a_copy_costs_nothing():
    for own, across in corrected(a=Y, b=2 * Y):
        assert across == own


def test_a_near_copy_on_other_patients_costs_little():
    own, across = min(corrected(a=Y, b=np.r_[np.nan, Y[1:]]))
    assert 0.01 < own <= across < 1.5 * own


@pytest.mark.parametrize("lost", [0, np.nan])
def test_unrelated_outcomes_cost_what_sidak_says(lost):
    (own, across), *others = corrected(a=Y, b=np.r_[lost, NOISE[1, 1:]], c=NOISE[2])
    assert across == pytest.approx(1 - (1 - own) ** 3, rel=0.25)
    assert all(p >= max(their_own, across) for their_own, p in others)


def test_joint_shuffles_are_uniform_within_blocks():
    strata = np.array([0, 1, 0, 1, 0, 1, 1])
    design = build_design(Y[:7], strata=strata)
    rows = JointShuffles(design, 6000, places=np.array([9, 1, 2, 4, 5, 0, 8]), cohort=10).rows()
    assert (np.sort(rows, axis=1) == np.arange(7)).all()
    assert (strata[rows] == strata).all()
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(counts) == 6 * 24
    assert stats.chisquare(counts).pvalue > 0.001

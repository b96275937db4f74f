import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import dosevox as dv
from dosevox.clinical.outcome import Outcome
from dosevox.clinical.terms import spline_basis, spline_knots
from dosevox.inference.adaptation import adapt_design
from dosevox.inference.centres import cross_with_centres, lies_in_one_centre
from dosevox.inference.design import build_design
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.phantom import lung_cohort
from dosevox.inference.safeguards import Safeguards
from tests.inference.twins import plain_t, shuffled_rows

N = 200
DOSES, MASK = lung_cohort(N, 150)
OVERALL = (DOSES.mean(axis=1) - DOSES.mean()) / DOSES.mean(axis=1).std()
AGE, NOISE = np.random.default_rng(2).normal(size=(2, N))
CHANCE, TIME = np.random.default_rng(3).random((2, N))
EVENT = CHANCE < 0.2


def run(outcome, doses=DOSES, **keywords):
    keywords = {"methods": "max_t", "permutations": 199, "n_jobs": 1} | keywords
    return dv.permutation_test(doses, outcome, mask=MASK, **keywords)


@pytest.mark.parametrize(
    "design",
    [
        {"outcome": EVENT, "covariates": AGE},
        {"outcome": expit(2 * OVERALL - 2) > CHANCE},
        {"outcome": NOISE + AGE, "covariates": AGE},
        {"outcome": CHANCE < 0.5, "time": TIME},
    ],
)
def test_a_sound_design_is_left_alone(design):
    test, plain = run(**design), run(**design, safeguards=False)
    assert test.safeguards == Safeguards()
    assert np.array_equal(test["max_t"].null_max, plain["max_t"].null_max)


@pytest.mark.parametrize("bend", [AGE**2, np.sin(2 * AGE)])
def test_a_curved_confounder_gets_a_spline(bend):
    bend = np.clip((bend - bend.mean()) / bend.std(), -2, 2)
    design = {
        "doses": DOSES + 4 * bend[:, None],
    }
    design |= {"outcome": NOISE + bend + 9 * TIME, "covariates": {"a": AGE, "b": TIME}}
    assert run(**design, safeguards=False)["max_t"].global_p == 1 / 200
    test = run(**design)
    assert test.safeguards.splines == ("a",)
    assert test["max_t"].global_p > 0.05
    assert "spline" in repr(test)


def test_the_spline_enters_both_t_and_the_effect_map():
    curves = sm.add_constant(spline_basis(AGE, spline_knots(AGE)))
    bend = (curves[:, 2] - np.polyval(np.polyfit(AGE, curves[:, 2], 1), AGE)) / curves[:, 2].std()
    doses, outcome = DOSES + 9 * bend[:, None], NOISE + 2 * bend
    t = run(outcome, doses, covariates=AGE).t[MASK]
    np.testing.assert_allclose(t, plain_t(doses, outcome, curves), atol=1e-4)
    slope = dv.dose_effects(doses, outcome, mask=MASK, covariates=AGE)["slope"][MASK][0]
    expected = sm.OLS(outcome, np.column_stack([doses[:, 0], curves])).fit().params[0]
    assert slope == pytest.approx(expected, rel=1e-4)


def test_unequal_spread_brings_random_signs():
    outcome = NOISE * np.exp(OVERALL / 2)
    test = run(outcome)
    assert test.safeguards == Safeguards(unequal_spread=True, sign_flips=True)
    design = adapt_design(build_design(outcome), DOSES, mask=MASK)
    flipped = design.resampled(plan_shuffles(design, 199).rows())
    assert (abs(flipped) == abs(design.residuals)).all()
    expected = [abs(plain_t(DOSES, row, np.ones((N, 1)))).max() for row in flipped[:5]]
    np.testing.assert_allclose(test["max_t"].null_max[:5], expected, rtol=1e-5)
    assert np.array_equal(test.t, run(outcome, safeguards=False).t, equal_nan=True)


def test_given_permutations_are_kept_with_a_caution():
    test = run(NOISE * np.exp(OVERALL / 2), permutations=shuffled_rows(N, 20))
    assert test.safeguards == Safeguards(unequal_spread=True)
    assert "may find false regions" in repr(test)


def test_follow_up_and_competing_events_are_told_apart():
    onset, end = -np.log(CHANCE), (0.3 + TIME) * np.exp(-OVERALL)
    time, event = np.minimum(onset, end), onset < end
    assert run(event, time=time).safeguards == Safeguards(uneven_follow_up=True, sign_flips=True)
    outcome = Outcome("y", "survival", 1.0 * event, time, competing=~event)
    found = adapt_design(build_design(outcome), DOSES, mask=MASK).safeguards
    assert found == Safeguards(competing_events=True, sign_flips=True)


@pytest.mark.parametrize("outcome", [EVENT, ~EVENT])
def test_wider_doses_in_the_smaller_group_are_detected(outcome):
    doses = DOSES + 0.6 * EVENT[:, None] * (DOSES - DOSES.mean(axis=0))
    assert run(outcome, doses).safeguards == Safeguards(wider_doses=True)


def test_the_form_of_the_doses_changes_nothing():
    whole = np.zeros((N + 1, *MASK.shape))
    whole[1:, MASK] = DOSES
    factor = {"interaction": AGE}
    expected = run(NOISE, **factor).t
    assert np.array_equal(run(NOISE, whole, rows=range(1, N + 1), **factor).t, expected, True)


def test_tiny_centres_are_pooled_within_strata():
    centres = np.repeat([0, 1, 2, 3, 0, 1, 4], [9, 6, 2, 2, 8, 5, 1])
    strata = np.repeat([0, 1], [19, 14])
    crossed, pooled = cross_with_centres(strata, centres)
    assert pooled == 3
    assert np.array_equal(crossed, np.repeat([1, 2, 0, 3, 4], [9, 6, 4, 8, 6]))
    pairs = np.arange(32) // 2
    assert np.array_equal(cross_with_centres(pairs, centres[:32])[0], pairs)


def test_a_covariate_that_follows_from_the_centres_is_absorbed():
    centres = np.arange(N) % 2
    design = build_design(EVENT, covariates={"protons": centres, "age": AGE}, centres=centres)
    assert design.safeguards == Safeguards(centres=2, absorbed=("protons",))
    expected = build_design(EVENT, covariates=AGE, strata=centres)
    np.testing.assert_allclose(design.residuals, expected.residuals)


@pytest.mark.parametrize(
    ("sizes", "events", "expected"),
    [((50, 50), (19, 1), True), ((50, 50), (25, 10), False), ((95, 5), (20, 0), False)],
)
def test_an_outcome_in_one_centre(sizes, events, expected):
    values = np.concatenate([np.arange(n) < k for n, k in zip(sizes, events, strict=True)])
    for coded in (1.0 * values, 1.0 - values):
        outcome = Outcome("y", "binary", coded)
        assert lies_in_one_centre(outcome, np.repeat([0, 1], sizes)) == expected


def test_an_interaction_is_found_with_its_sign_and_a_main_effect_is_not():
    treated, dose = AGE > 0, DOSES[:, 40] / DOSES[:, 40].std()
    assert run(NOISE + 2 * dose + treated, interaction=treated)["max_t"].global_p > 0.05
    outcome = NOISE + 2 * dose * treated
    test = run(outcome, interaction=np.where(treated, "yes", "no"))
    assert test["max_t"].region[MASK][40]
    np.testing.assert_allclose(run(outcome, interaction=3 - 2 * treated).t, -test.t, atol=1e-4)
    np.testing.assert_allclose(
        run(outcome, interaction=treated, covariates=treated).t, test.t, atol=1e-4
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"interaction": pd.Series(np.ones(N), name="chemo")}, "with chemo .* constant"),
        ({"interaction": ["a"] * N}, "constant"),
        ({"interaction": np.where(EVENT | (AGE > 0), "yes", "no")}, "group 'no' .* no events"),
        ({"interaction": EVENT | (AGE > 0), "time": TIME}, "no events"),
        ({"interaction": EVENT & (AGE > 0)}, "only events"),
        ({"interaction": np.array(list("abcd"))[np.arange(N) % 4]}, "more than two groups"),
        ({"interaction": AGE[1:]}, "one value per patient"),
        ({"interaction": np.r_[np.nan, AGE[1:]]}, "missing"),
        ({"interaction": AGE, "permutations": shuffled_rows(N, 20)}, "random signs"),
    ],
)
def test_a_bad_interaction_names_its_cause(change, message):
    with pytest.raises(dv.DosevoxError, match=message):
        run(EVENT, **change)

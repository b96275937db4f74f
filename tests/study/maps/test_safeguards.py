"""What a whole analysis does, and says, where a plain test would mislead."""

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import dosevox as dv

N, SHAPE = 80, (6, 6, 4)
RNG = np.random.default_rng(4)
NOISE = 15 * ndimage.gaussian_filter(RNG.normal(size=(N, *SHAPE)), (0, 1, 1, 1))
FIRST = np.arange(N) < N // 2
BY_CENTRE = 30 + NOISE + 6 * FIRST[:, None, None, None]


@pytest.fixture
def analyse(tmp_path):
    def run(maps, y, **options):
        grid, ids = dv.Grid.aligned(SHAPE, 5), [f"p{n:02}" for n in range(N)]
        for id, dose in zip(ids, maps, strict=True):
            dv.Volume(dose, grid).save(tmp_path / "maps" / f"{id}.nii")
        dv.Volume(np.ones(SHAPE, bool), grid).save(tmp_path / "mask.nii")
        table = pd.DataFrame({"patient_id": ids, "y": 1 * y, "centre": np.where(FIRST, "A", "B")})
        options |= {"permutations": 99, "repeats": 1, "folds": 2, "n_jobs": 1}
        found = dv.analyse_maps(
            tmp_path / "maps", mask=tmp_path / "mask.nii", table=table, outcome="y", **options
        )
        return found, " ".join(repr(found).split())

    return run


def test_a_centre_effect_makes_no_region(analyse):
    events = np.arange(N) % (N // 2) < np.where(FIRST, 28, 8)
    plain, _ = analyse(BY_CENTRE, events, centre="centre", safeguards=False)
    assert plain.test["tfce"].region.any()
    found, words = analyse(BY_CENTRE, events, centre="centre", covariates=["centre"])
    assert not found.test["tfce"].region.any()
    assert found.summary["analysis"]["safeguards"]["centres"] == 2
    assert "told apart" not in words
    by_hand = dv.permutation_test(BY_CENTRE, events, mask=np.ones(SHAPE), strata=FIRST)
    np.testing.assert_allclose(found.test.t, by_hand.t, atol=1e-4)


@pytest.mark.parametrize("events", [FIRST, np.arange(N) < 20])
def test_an_outcome_of_one_centre_is_said_to_be_that(analyse, events):
    _, words = analyse(BY_CENTRE, events, centre="centre")
    assert "dose and centre can't be told apart" in words


def test_wider_doses_are_called_a_difference(analyse):
    events = np.arange(N) % 5 == 0
    found, words = analyse(30 + NOISE * (1 + 2 * events[:, None, None, None]), events)
    assert found.test["tfce"].global_p <= 0.05
    assert "differs with" in words
    assert "More dose" not in words


def test_grades_have_odds_ratios_and_a_report(analyse, tmp_path):
    dose = NOISE[:, 2, 2, 2] / NOISE[:, 2, 2, 2].std()
    grades = np.digitize(2 * dose + np.random.default_rng(0).logistic(size=N), [-1, 1, 2])
    found, words = analyse(30 + NOISE, grades, ordinal=True, out=tmp_path / "out")
    assert found.regions["max_t"].array[2, 2, 2]
    assert found.maps["odds_ratio"].array[2, 2, 2] > 1
    assert "a higher grade of" in words
    assert "proportional-odds" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.inference.design import build_design
from dosevox.regression.adjusted_effect import adjusted_effect
from dosevox.study.robustness.power import drawn_rows
from dosevox.study.robustness.simulated_outcomes import simulated_outcome


@pytest.mark.parametrize("kind", ["binary", "ordinal", "continuous", "survival"])
def test_simulated_outcomes_keep_the_design_and_have_the_planted_effect(kind):
    rng, size = np.random.default_rng(0), 3000
    (age, dose), centre = rng.normal(size=(2, size)), np.arange(size) % 2
    latent = 0.8 * age + centre + rng.logistic(size=size)
    wait, end = rng.exponential(np.exp(-0.8 * age - centre)), rng.exponential(size=size)
    values, keywords = {
        "binary": (1 * (latent > 1.5), {}),
        "ordinal": (np.digitize(latent, [0, 2]), {"ordinal": True}),
        "continuous": (latent, {}),
        "survival": (1 * (wait < end), {"time": np.fmin(wait, end)}),
    }[kind]
    design = build_design(values, covariates={"age": age}, strata=centre, **keywords)
    drawn = simulated_outcome(design, np.arange(size), np.log(2) * dose, rng)

    for stratum in (centre == 0, centre == 1):
        assert drawn.values[stratum].mean() == pytest.approx(values[stratum].mean(), abs=0.1)
    for other, own, expected in ((age, dose, np.log(2)), (dose, age, 0.8)):
        given = build_design(drawn, covariates={"other": other}, strata=centre)
        estimate = adjusted_effect(given, own)["estimate"]
        slope = estimate if kind == "continuous" else np.log(estimate)
        assert slope == pytest.approx(expected, abs=0.13)
    if kind == "survival":
        np.testing.assert_array_equal(np.sort(drawn.time), np.sort(keywords["time"]))


@pytest.mark.parametrize("size", [10, 20, 50])
def test_patients_are_drawn_evenly_and_strata_keep_their_shares(size):
    strata = np.repeat([0, 1], [14, 6])
    rows = drawn_rows(strata, size, np.random.default_rng(size))
    assert len(rows) == size and strata[rows].mean() == pytest.approx(0.3)
    assert np.ptp(np.bincount(rows, minlength=20)) <= 1


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Maps whose dose varies smoothly, and an adjusted time to event that ignores it."""
    from scipy.ndimage import gaussian_filter

    folder, rng = tmp_path_factory.mktemp("maps"), np.random.default_rng(0)
    grid, ids = dv.Grid.aligned((10, 10, 6), 8.0), [f"P{n:02}" for n in range(40)]
    for id in ids:
        dose = 30 + 60 * gaussian_filter(rng.normal(size=grid.shape), 2, mode="wrap")
        dv.Volume(dose.astype(np.float32), grid).save(folder / "maps" / f"{id}.nii.gz")
    gland = np.pad(np.ones((2, 2, 2), bool), ((4, 4), (4, 4), (2, 2)))
    dv.Volume(gland, grid).save(folder / "gland.nii.gz")
    dv.Volume(np.ones(grid.shape, bool), grid).save(folder / "mask.nii.gz")
    table = pd.DataFrame({"patient_id": ids, "months": rng.exponential(20, 40)})
    table = table.assign(died=rng.binomial(1, 0.6, 40), age=rng.normal(60, 9, 40))
    dv.analyse_maps(
        folder / "maps",
        mask=folder / "mask.nii.gz",
        table=table.assign(site=["north", "south"] * 20),
        outcome="died",
        time="months",
        covariates=["log(age)"],
        strata="site",
        structures=[folder / "gland.nii.gz"],
        out=folder / "results",
        n_jobs=1,
        **{"permutations": 99, "repeats": 1, "folds": 2},
    )
    return folder / "results"


def test_more_patients_give_more_power_and_a_smaller_credible_set(results):
    asked = {"structure": "gland", "simulations": 6, "n_jobs": 1}
    curve = dv.power_curve(results, [40, 200], effects=[1, 2.5], **asked)
    table = curve.table.set_index(["odds_ratio_per_sd", "patients"])
    assert table.loc[1, "power"].mean() < 0.2
    few, many = table.loc[2.5, 40], table.loc[2.5, 200]
    assert many["power"] == 1 >= few["power"]
    assert many["median_credible_cc"] < few["median_credible_cc"] / 2
    assert len(curve.plot().axes) == 2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({}, "found no source"),
        ({"structure": "heart"}, "no structure 'heart'"),
        ({"structure": "gland", "patients": [10**6]}, "power_patients"),
    ],
)
def test_what_cannot_be_simulated_is_refused(results, keywords, words):
    with pytest.raises(dv.DosevoxError, match=words):
        dv.power_curve(results, **keywords)

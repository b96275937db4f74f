import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import dosevox as dv
from dosevox.study.robustness.correlation import correlations
from dosevox.study.robustness.influence import change_in_t
from dosevox.study.robustness.simulated_outcomes import risks


@pytest.mark.parametrize("covariates", [0, 2])
def test_leaving_one_out_equals_fitting_again(covariates):
    rng = np.random.default_rng(covariates)
    base = sm.add_constant(rng.normal(size=(15, covariates + 1)))[:, :-1]
    doses, outcome = rng.gamma(2, 5, (15, 3)), rng.normal(size=15)

    def t(rows, voxel):
        return sm.OLS(outcome[rows], np.c_[base, doses[:, voxel]][rows]).fit().tvalues[-1]

    everyone = np.arange(15)
    expected = [[t(everyone != i, v) - t(everyone, v) for v in range(3)] for i in everyone]
    found = change_in_t(doses, outcome, np.linalg.qr(base)[0])
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_correlations_use_the_patients_with_both_doses():
    rng = np.random.default_rng(0)
    doses = rng.gamma(2, 5, (20, 6)).astype(np.float32)
    doses[rng.random(doses.shape) < 0.15] = np.nan
    expected = pd.DataFrame(doses).corr()[0]
    np.testing.assert_allclose(correlations(doses, doses[:, 0].astype(float)), expected, atol=1e-9)


def test_planted_risks_have_the_stated_odds_and_mean():
    risk = risks(np.log(4) * np.array([-1.0, 0, 1, 3]), 0.3)
    odds = risk / (1 - risk)
    assert risk.mean() == pytest.approx(0.3)
    assert odds[2] / odds[1] == pytest.approx(4)


def test_the_default_checks_agree_with_the_maps(finished):
    result = dv.load_results(finished.results)
    checks, t = result.summary["robustness"], result.maps["t"].array
    peak = np.unravel_index(np.nanargmax(t), t.shape)
    assert checks["influence"]["peak_t"] == pytest.approx(t[peak])
    assert checks["influence"]["peak_t_min"] < t[peak] < checks["influence"]["peak_t_max"]
    assert result.maps["peak_correlation"].array[peak] == pytest.approx(1)
    assert checks["added_value"]["base_validated"] == pytest.approx(
        result.summary["models"]["whole_region"]["auc_validated"]
    )


def test_a_real_region_stands_up_to_every_check(copy):
    result = copy.set(
        analysis={"search_permutations": 100},
        robustness={
            "resamples": 10,
            "other_fwhm_mm": [8, 16],
            "other_templates": 1,
            "power_structure": "lung_left",
            "power_effects": [1, 1000],
            "power_simulations": 20,
        },
    ).run()
    checks = result.summary["robustness"]
    assert checks["stability"]["median_frequency_in_region"] >= 0.5
    outside = result.maps["selection_frequency"].array[result.structures["lung_right"].array > 0]
    assert np.nanmean(outside) < 0.05
    assert [variant["change"] for variant in checks["variants"]] == ["fwhm", "fwhm", "template"]
    assert all(variant["dice"] > 0.6 for variant in checks["variants"])
    none, strong = checks["power"]["effects"]
    assert none["power"] <= 0.15
    assert strong["power"] >= 0.8
    assert "Power" in (copy.results / "report.html").read_text()


@pytest.mark.slow
def test_a_search_for_less_dose_is_checked_as_its_mirror_image_is(copy):
    table = copy.cohort.table
    table.assign(spared=1 - table.toxicity).to_csv(copy.root / "outcomes.csv", index=False)
    checks = {"resamples": 4, "other_fwhm_mm": [16], "power_structure": "lung_left"}
    copy.set(robustness=checks | {"power_effects": [1000], "power_simulations": 5})
    more, less = (
        copy.set(outcome={"column": column}, analysis={"alternative": side, "permutations": 199})
        .run()
        .summary["robustness"]
        for column, side in [("toxicity", "greater"), ("spared", "less")]
    )
    assert less["influence"]["peak_t"] == pytest.approx(-more["influence"]["peak_t"], rel=1e-4)
    assert less["peak_correlation"]["peak_mm"] == more["peak_correlation"]["peak_mm"]
    assert less["influence"]["least_share_kept"] == pytest.approx(
        more["influence"]["least_share_kept"], abs=0.05
    )
    assert less["stability"]["share_found"] == 1
    assert less["variants"][0]["dice"] > 0.6
    assert less["power"]["effects"][0]["power"] >= 0.8
    assert "TFCE region of less dose." in (copy.results / "report.html").read_text()


@pytest.mark.usefixtures("without_report")
def test_the_examined_method_is_run_without_being_listed(copy):
    result = copy.set(robustness={"method": "fdr"}).run()
    region, p = result.regions["fdr"].array > 0, result.maps["p_fdr"].array
    assert result.summary["regions"]["fdr"]["least_p"] == pytest.approx(p[region].min())
    assert 0.5 < result.summary["robustness"]["influence"]["least_share_kept"] < 1


@pytest.mark.slow
def test_the_other_engine_finds_the_same_region(copy):
    pytest.importorskip("itk")
    (variant,) = copy.set(robustness={"other_engine": True}).run().summary["robustness"]["variants"]
    assert variant["value"] == "elastix"
    assert variant["dice"] > 0.6


@pytest.mark.slow
@pytest.mark.usefixtures("without_report")
def test_on_shuffled_outcomes_the_validated_auc_averages_a_half(copy):
    rng, table = np.random.default_rng(0), copy.cohort.table
    shuffled = {f"shuffle{n}": rng.permutation(table.toxicity) for n in range(150)}
    table.join(pd.DataFrame(shuffled)).to_csv(copy.root / "outcomes.csv", index=False)
    result = copy.set(
        analysis={"permutations": 100, "sources": False},
        outcomes={name: {"column": name} for name in shuffled},
        robustness=dict.fromkeys(["influence", "peak_correlation", "added_value"], False),
    ).run()
    # One shuffle's AUC has an SD of 0.15, so their mean has a standard error of 0.012.
    models = [each.summary["models"]["uncorrected"] for each in result.outcomes.values()]
    assert np.mean([model["auc_validated"] for model in models]) == pytest.approx(0.5, abs=0.05)
    assert np.mean([model["auc_apparent"] for model in models if model["auc_apparent"]]) > 0.65

import numpy as np
import pandas as pd

import dosevox as dv


def test_auto_smoothing_follows_the_organs_that_did_not_guide(copy, without_report):
    result = copy.set(analysis={"fwhm_mm": "auto", "repeats": 1}).run()
    table, registration = result.tables["registration"], result.summary["registration"]
    others = table[~table.guided & (table.patient_id != registration["template"]["patient"])]
    assert registration["fwhm_mm"] == round(others.mhd_surface_mm_after.median(), 1)


def test_a_structures_volume_is_a_covariate_and_one_region_competes(copy, without_report):
    analysis = {"covariates": ["log(heart_volume)"], "repeats": 1}
    model = {"columns": ["log(age)"], "selection": "none"}
    result = copy.set(analysis=analysis, model=model, outcome={"label": "Cough"}).run()
    cohort = dv.load_doses(copy.results)
    hearts = [dv.read_patient(copy.patient(id)).structures["heart"] for id in cohort.ids]
    logs = np.log([heart.volume_cc for heart in hearts])
    keywords = {"mask": cohort.mask, "covariates": logs, "permutations": 99}
    test = dv.permutation_test(cohort.doses, cohort.table.toxicity, **keywords)
    np.testing.assert_allclose(result.maps["t"].array, test.t, atol=0.02)
    combined = dv.load_model(copy.results / "models/combined.json")
    assert {predictor.name for predictor in combined.predictors} <= {"tfce_mean_dose", "age"}
    assert combined.endpoint == "Cough"
    assert not dv.check_study(copy.study).problems
    (problem,) = dv.check_study(copy.set(analysis={"covariates": ["liver_volume"]}).study).problems
    assert "liver_volume' is no column" in problem.cause


def test_several_outcomes_get_a_p_across_them(copy, without_report):
    table = pd.read_csv(copy.root / "outcomes.csv")
    noise = np.random.default_rng(0).permutation(table.toxicity)
    table.assign(noise=noise).to_csv(copy.root / "outcomes.csv", index=False)
    result = copy.set(outcomes={"noise": {"column": "noise"}}, analysis={"repeats": 1}).run()
    for each in (result, result.outcomes["noise"]):
        test = each.summary["tests"]["tfce"]
        assert test["global_p"] <= test["p_across_outcomes"] <= 2 * test["global_p"] + 0.01
        assert "across the study's 2 outcomes" in " ".join(repr(each).split())

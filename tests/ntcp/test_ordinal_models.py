import numpy as np
import pytest
from statsmodels.miscmodels.ordinal_model import OrderedModel

import dosevox as dv
from tests.ntcp.cohorts import clinical


def graded(patients=200, seed=0):
    table, noise = (
        clinical(patients, seed),
        np.random.default_rng(seed + 99).logistic(size=patients),
    )
    severity = 0.08 * table.dose_gy + (table.chemo == "yes") + noise
    return table.assign(grade=np.digitize(severity, [2, 3.5, 5]))


@pytest.fixture(scope="module")
def model():
    return dv.fit_ordinal(graded(), outcome="grade", predictors=["dose_gy", "chemo"])


def test_the_fit_and_each_grades_risk_match_statsmodels(model):
    table = graded()
    x = np.column_stack([table.dose_gy, table.chemo == "yes"])
    peer = OrderedModel(table.grade.to_numpy(), x, distr="logit").fit(method="newton", disp=0)
    assert model.coefficients.estimate.tolist() == pytest.approx(peer.params[:2], abs=1e-5)
    assert model.standard_errors.tolist() == pytest.approx(peer.bse[:2], rel=1e-3)
    assert model.predict(table) == pytest.approx(peer.predict(x), abs=1e-5)
    assert model.predict(table, grade=2) == pytest.approx(peer.predict(x)[:, 2:].sum(1), abs=1e-5)


def test_a_saved_model_predicts_compares_plans_and_is_validated_at_a_grade(model, tmp_path):
    model.save(file := tmp_path / "model.json")
    assert dv.load_model(file) == model
    table = graded(seed=1)
    both = dv.predict_patients(file, table, versus=table.assign(dose_gy=0.8 * table.dose_gy))
    assert both.ntcp_grade_2_or_more_1.tolist() == pytest.approx(model.predict(table, grade=2))
    assert (both.difference < 0).all() and (both.difference_ntcp_grade_3_or_more < 0).all()
    validation = dv.validate_model(file, table, event_from=2, bootstraps=0)
    assert validation.evaluation.predicted == pytest.approx(model.predict(table, grade=2))
    with pytest.raises(dv.DosevoxError, match="no patient had that grade"):
        model.predict(table, grade=4)


@pytest.mark.parametrize("selection", ["elastic_net", "forward"])
def test_a_selected_model_of_grades_holds_in_new_patients(selection):
    options = {"ordinal": True, "selection": selection, "bootstraps": 3, "folds": 2}
    found = dv.develop_model(
        graded(400), outcome="grade", candidates=["dose_gy", "chemo", "noise*"], **options
    )
    new = graded(3000, seed=1)
    assert {"dose_gy", "chemo[yes]"} <= set(found.model.terms)
    shares = np.bincount(new.grade) / len(new)
    assert found.model.predict(new).mean(axis=0) == pytest.approx(shares, abs=0.05)
    lower, upper = found.model.performance["c_index_validated_ci"]
    assert 0.5 < lower < dv.concordance(found.model.linear_predictor(new), 3 - new.grade).c < upper
    assert len(found.plot("calibration").get_legend().texts) == 3


def test_separated_grades_stay_finite_and_say_so():
    table = graded().assign(marker=lambda t: t.grade)
    with pytest.warns(UserWarning, match="apart perfectly"):
        model = dv.fit_ordinal(table, outcome="grade", predictors=["marker"])
    assert 0 < model.terms["marker"].estimate < 50 and model.terms["marker"].p is None

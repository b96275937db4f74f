import numpy as np
import pytest
import statsmodels.formula.api as smf

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.ntcp.development.develop import develop_on_folds
from tests.ntcp.cohorts import clinical

TERMS = ["log(age)", "dose_gy*chemo"]
FORMULA = "np.log(age) + dose_gy * I(1 * (chemo == 'yes'))"


def test_logarithms_and_products_match_statsmodels_in_each_kind_of_model(tmp_path):
    table = clinical().assign(months=lambda t: np.exp(t.noise0), score=lambda t: t.noise1)
    cox = smf.phreg(f"months ~ {FORMULA}", table, status=table.y.to_numpy(), ties="efron")
    pairs = [
        (
            dv.fit_logistic(table, outcome="y", predictors=TERMS, firth=False),
            smf.logit(f"y ~ {FORMULA}", table).fit(disp=0),
        ),
        (
            dv.fit_linear(table, outcome="score", predictors=TERMS),
            smf.ols(f"score ~ {FORMULA}", table).fit(),
        ),
        (dv.fit_cox(table, time="months", event="y", predictors=TERMS), cox.fit()),
    ]
    for model, peer in pairs:
        assert list(model.terms)[-1] == "dose_gy:chemo[yes]"
        assert model.coefficients.estimate.tolist() == pytest.approx(list(peer.params), abs=1e-6)
        model.save(tmp_path / "model.json")
        assert dv.load_model(tmp_path / "model.json").predict(table) == pytest.approx(
            model.predict(table)
        )
    assert pairs[0][0].predict(table) == pytest.approx(pairs[0][1].predict())


def test_a_selected_model_with_curves_and_products_repeats_its_pipeline():
    table = clinical()
    candidates = ["spline(dose_gy, 4)", "log(age)", "dose_gy:stage"]
    found = dv.develop_model(table, outcome="y", candidates=candidates, bootstraps=2, folds=2)
    assert found.model.predict(table) == pytest.approx(found.apparent.predicted)
    assert "dose_gy:stage[III]" in found.selection_frequency
    assert found.plot("ntcp_dose_gy").lines


def test_a_folds_own_column_enters_its_products():
    table = clinical()
    options = {"folds": np.arange(200) % 2, "terms": ["dose_gy*chemo"], "shrink": False}
    plain = develop_on_folds(table, read_outcome(table.y), **options)
    made = [{"dose_gy": table.dose_gy}] * 2
    remade = develop_on_folds(
        table.assign(dose_gy=np.nan), read_outcome(table.y), fold_features=made, **options
    )
    assert remade.cross_validation.fold_scores == pytest.approx(plain.cross_validation.fold_scores)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("log(zeroed)", "'zeroed' is zero or less for 'P003'"),
        ("dose_gy*fixed", "'fixed' is constant"),
        ("dose_gy*group", "group 'spared' of 'group' has no events"),
    ],
)
def test_bad_terms_are_named(term, message):
    table = clinical().assign(fixed=3.0, zeroed=np.abs(np.arange(200) - 3))
    table["group"] = np.where((table.y == 0) & (table.age > 70), "spared", "usual")
    with pytest.raises(dv.DosevoxError, match=message):
        dv.fit_logistic(table, outcome="y", predictors=[term])


def test_the_commonest_category_is_the_reference_and_rare_ones_join_it():
    table = clinical()
    table.loc[table.index[table.y == 1][:3], "stage"] = "0"
    found = dv.develop_model(table, outcome="y", candidates=["stage", "dose_gy"], bootstraps=2)
    (stage,) = [predictor for predictor in found.model.predictors if predictor.name == "stage"]
    assert stage.levels[0] == table.stage.mode()[0] and "0" in stage.like_reference
    assert "'stage[0]'" in found.notes[0]
    assert np.isfinite(found.model.predict(table)).all()


@pytest.mark.parametrize("pattern", ["V?", "v*", "d[Gy]*"])
def test_patterns_work_alike_wherever_columns_are_listed(pattern):
    table = clinical().rename(columns={"noise0": "V5", "noise1": "D[Gy] heart"})
    name = "V5" if "v" in pattern.lower() else "D[Gy] heart"
    assert list(dv.fit_logistic(table, outcome="y", predictors=[pattern]).terms)[1:] == [name]
    assert dv.baseline_table(table, outcome="y", columns=[pattern]).variable.tolist() == [name]

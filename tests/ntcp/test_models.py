import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import dosevox as dv
from tests.ntcp.cohorts import clinical

PREDICTORS = ["dose_gy", "chemo", "stage"]


@pytest.fixture(scope="module")
def model():
    return dv.fit_logistic(clinical(), outcome="y", predictors=PREDICTORS)


@pytest.mark.parametrize("firth", [True, False])
def test_fit_from_a_file_matches_r(reference, firth):
    stored, path = json.loads((reference / "birthwt.json").read_text()), reference / "birthwt.csv"
    r = stored["logistf" if firth else "glm"]
    fitted = dv.fit_logistic(path, outcome="y", predictors=stored["predictors"], firth=firth)
    table = fitted.coefficients
    assert list(table.index) == ["intercept", *stored["predictors"]]
    assert table.estimate.tolist() == pytest.approx(r["coef"], abs=1e-6)
    assert table.p.tolist() == pytest.approx(r["p_plr" if firth else "p_wald"], abs=1e-6)
    assert fitted.standard_errors.tolist() == pytest.approx(r["se"], abs=1e-5)
    assert fitted.predict(path) == pytest.approx(r["fitted"], abs=1e-6)
    if firth:
        assert fitted.odds_ratios.upper.tolist() == pytest.approx(
            np.exp(r["ci_upper"][1:]), rel=1e-5
        )


def test_categories_and_least_squares_match_statsmodels():
    table = clinical()
    logistic = dv.fit_logistic(table, outcome="y", predictors=PREDICTORS[::-1], firth=False)
    assert table.stage.mode()[0] == "II"
    peer = smf.logit("y ~ C(stage, Treatment('II')) + chemo + dose_gy", table).fit(disp=0)
    assert list(logistic.terms) == ["intercept", "stage[I]", "stage[III]", "chemo[yes]", "dose_gy"]
    assert logistic.coefficients.estimate.tolist() == pytest.approx(peer.params.tolist())
    linear = dv.fit_linear(table, outcome="age", predictors=PREDICTORS[::-1])
    peer = smf.ols("age ~ C(stage, Treatment('II')) + chemo + dose_gy", table).fit()
    expected = np.column_stack([peer.params, peer.conf_int(), peer.pvalues])
    assert linear.coefficients.to_numpy() == pytest.approx(expected)
    assert linear.predict(table) == pytest.approx(peer.fittedvalues)


def test_a_saved_model_is_the_same_and_keeps_its_voxel_section(model, tmp_path):
    voxel = {"mirrored": None, "nested": [{"a": 1.5}]}
    model.replace(voxel=voxel).save(tmp_path / "model.json")
    loaded = dv.load_model(tmp_path / "model.json")
    assert loaded.voxel == voxel and loaded.replace(voxel=None) == model
    dose = json.loads((tmp_path / "model.json").read_text())["predictors"][0]
    assert dose["unit"] == "Gy"
    assert dose["range"] == pytest.approx([5, 60], abs=0.5)


def test_other_spellings_and_orders_predict_the_same(model):
    table = clinical(20, seed=3)
    typed = pd.DataFrame(
        {
            "Stage": table.stage.str.lower() + " ",
            "CHEMO": (table.chemo == "yes") * 1,
            "Dose Gy": table.dose_gy,
        }
    )
    assert model.predict(typed).tolist() == model.predict(table).tolist()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(dose_gy=t.dose_gy * 100), "patient P000.*far outside.*cGy"),
        (lambda t: t.assign(dose_gy=-1), "far outside"),
        (lambda t: t.assign(dose_gy=0.1), "far outside"),
        (lambda t: t.assign(stage="IV"), "unknown category: 'IV'"),
        (lambda t: t.assign(chemo=2), "unknown category"),
        (lambda t: t.assign(dose_gy="30 Gy"), "should hold numbers"),
        (lambda t: t.drop(columns="stage"), "needs the predictor stage"),
        (lambda t: t.assign(stage=None), "stage is missing"),
    ],
)
def test_bad_predictors_are_refused(model, change, message):
    with pytest.raises(dv.DosevoxError, match=message):
        model.predict(change(clinical(5)))


@pytest.mark.parametrize(
    ("name", "low", "high", "rows"),
    [
        ("lung_V20Gy", 5, 60, slice(None)),
        ("lung_V20Gy", 5, 60, slice(1)),
        ("lung_V20Gy", 0, 60, slice(None)),
        ("dose_cGy", 500, 6000, slice(None)),
        ("V20", 5, 60, slice(None)),
    ],
)
def test_values_in_a_unit_a_hundred_times_larger_are_refused(name, low, high, rows):
    table = clinical().assign(**{name: np.linspace(high, low, 200)})
    fitted = dv.fit_logistic(table, outcome="y", predictors=[name])
    with pytest.raises(dv.DosevoxError, match="far outside"):
        fitted.predict(table[[name]][rows] / 100)
    table.loc[0, name] = low / 10  # One spared patient is no sign of a wrong unit.
    assert np.isfinite(fitted.predict(table)).all()


def test_fev1_in_litres_is_refused_and_low_doses_are_not(model):
    patient = {"who_ps": 1, "current_smoker": 0, "age": 60, "mean_lung_dose": 15}
    published = dv.load_model("Dyspnea M1")
    assert published.predict(patient | {"fev1": 70}) == pytest.approx(expit(-1.4467))
    with pytest.raises(dv.DosevoxError, match=r"fev1 \(%\) is 2.4"):
        published.predict(patient | {"fev1": 2.4})
    assert np.isfinite(model.predict(clinical().assign(dose_gy=0.8))).all()


def test_a_row_or_a_column_of_a_table_can_be_predicted(model):
    table = clinical()
    assert model.predict(table.iloc[3]) == model.predict(table)[3]
    simple = dv.fit_logistic(table, outcome="y", predictors=["dose_gy"])
    assert simple.predict(table.dose_gy).tolist() == simple.predict(table).tolist()


def test_a_missing_value_is_never_a_number(model):
    table = clinical()
    table.loc[2, "dose_gy"] = np.nan
    with pytest.warns(UserWarning, match="P002: dose_gy is missing"):
        assert np.isnan(model.predict(table)).nonzero()[0].tolist() == [2]
    with pytest.warns(UserWarning, match="P002"):
        fitted = dv.fit_logistic(table, outcome="y", predictors=PREDICTORS)
    assert fitted.excluded == {"P002": "no value of dose_gy"} and fitted.patients == 199
    assert "P002" not in json.dumps(fitted.content())


def test_extrapolation_is_remarked_on_and_can_be_forced(model):
    table = clinical(2).assign(dose_gy=[70, 400])
    assert model.remarks(table) == ["dose_gy is outside the model's range"] * 2
    assert model.predict(table, extrapolate=True)[1] > 0.999


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"extra": 1.0}, {}, "'extra' is constant"),
        ({"extra": "a"}, {}, "'extra' is constant"),
        ({"extra": lambda t: 100 * t.dose_gy}, {}, "'extra' is a duplicate"),
        ({"extra": lambda t: t.y + t.age / 100}, {"firth": False}, "Separation"),
        ({"extra": lambda t: t.age, "y": lambda t: t.age % 4}, {}, "event_from"),
        ({"extra": lambda t: t.age, "patient_id": "P1"}, {}, "P1"),
    ],
)
def test_tables_that_cannot_be_fitted_are_refused(columns, options, message):
    with pytest.raises(dv.DosevoxError, match=message):
        dv.fit_logistic(
            clinical().assign(**columns), outcome="y", predictors=["dose_gy", "extra"], **options
        )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda c: c.update(format_version=3), "newer"),
        (lambda c: c.update(format="other"), "not a dosevox-model"),
        (lambda c: c.update(kind="forest"), "unknown kind"),
        (lambda c: c.update(extra=1), "damaged: extra"),
        (lambda c: c["terms"].pop("intercept"), "no coefficient for 'intercept'"),
        (lambda c: c["terms"].pop("dose_gy"), "no coefficient for 'dose_gy'"),
        (lambda c: c["terms"].pop("stage[I]"), r"no coefficient for 'stage\[I\]'"),
        (lambda c: c["predictors"].pop(), "no predictor gives"),
        (lambda c: c["terms"]["dose_gy"].update(estimate=float("nan")), "finite"),
        (lambda c: c.update(performance={"auc_apparent": 0.9}), "without auc_validated"),
    ],
)
def test_a_damaged_file_is_refused_by_name(model, tmp_path, damage, message):
    content = model.content()
    damage(content)
    (tmp_path / "mine.json").write_text(json.dumps(content))
    with pytest.raises(dv.DosevoxError, match=f"mine.json.*{message}"):
        dv.load_model(tmp_path / "mine.json")


@pytest.mark.parametrize("content", [b"", b'{"format": "dosevox-mo', b"\x80\x04\x95", b"[]"])
def test_what_is_no_model_is_refused_by_name(tmp_path, content):
    (tmp_path / "mine.json").write_bytes(content)
    with pytest.raises(dv.DosevoxError, match=r"mine\.json"):
        dv.load_model(tmp_path / "mine.json")


PUBLISHED = {
    "dyspnoea_m1": ([3, "yes", 70, 15, 80], -2.2767 + 0.57 - 0.45 + 1.4 + 0.75 - 1.6),
    "dyspnoea_m2": ([2, 1, 1, 1, 80], -1.512 + 1.98 + 0.826 + 0.61 - 0.29 - 0.56),
    "boomsma_2012": ([40, 15], 0.011 + 0.062 * 40 - 0.19 * 15),
    "appelt_2014": (
        [20, 1, 1, 1, 1, "former"],
        4 * 1.19 * (20 / 34.4 - 1) + np.log(2.27 * 1.87 * 1.66 * 1.6 * 0.69),
    ),
    "huang_2012": ([30, True], -3.13 + 0.0688 * 30 + 1.5),
    "wijsman_2015": ([25, 1, 1, 1], -6.418 + 0.117 * 25 + 2.645 + 1.204 + 0.994),
}


@pytest.mark.parametrize("name", dv.published_models())
def test_published_models_follow_their_formulas(name):
    published, (values, log_odds) = dv.load_model(name), PUBLISHED[name]
    row = {p.name: value for p, value in zip(published.predictors, values, strict=True)}
    assert published.predict(row) == pytest.approx([expit(log_odds)], abs=1e-12)
    assert ("transcribed" in published.notes[0]) != name.startswith("dyspnoea")

import json

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from tests.regression.follow_up import tied_cohort

COLUMNS = {"time": "time", "event": "event"}


def simulated(patients=200, seed=0, effect=1.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(patients, 2)), columns=["dose", "noise"])
    happens, ends = rng.exponential(np.exp(-effect * table.dose)), rng.uniform(0, 4, patients)
    ids = [f"P{i:03}" for i in range(patients)]
    return table.assign(patient_id=ids, time=np.minimum(happens, ends), event=1 * (happens < ends))


def test_fits_of_a_table_match_r(reference):
    for r in json.loads((reference / "lung.json").read_text())["coxph"]:
        options = {"time": r["time"], "event": "event", "ties": r["ties"]}
        found = dv.analyse_survival(reference / "lung.csv", predictors=r["terms"], **options)
        terms = found.model.coefficients
        assert terms.estimate.tolist() == pytest.approx(np.ravel(r["coef"]), abs=1e-8)
        assert terms.p.tolist() == pytest.approx(np.ravel(r["p_wald"]), abs=1e-8)
        assert found.c_index_apparent == pytest.approx(r["concordance"], abs=1e-8)


def test_log_terms_categories_tests_and_risks_match_r(tmp_path):
    table = tied_cohort()
    found = dv.analyse_survival(table, predictors=["x", "log(z)", "g"], **COLUMNS)
    terms = {"x": 0.2334572851, "log(z)": 0.0654477554, "g[b]": -0.0936761791, "g[c]": 0.0110751616}
    assert found.model.coefficients.estimate.to_dict() == pytest.approx(terms)
    drift = [1.1923199512, 1.6271455117, 0.4656546893, 4.5202467241]
    assert found.proportional_hazards.statistic.tolist() == pytest.approx(drift)
    assert found.proportional_hazards.df.tolist() == [1, 1, 2, 4]
    assert found.multivariable.p_overall["g[b]"] == pytest.approx(np.exp(-0.0980586097 / 2))
    found.model.save(tmp_path / "cox.json")
    risks = dv.load_model(tmp_path / "cox.json").predict(table[:3], horizon=20)
    assert risks == pytest.approx([0.4462648423, 0.2354076392, 0.7133937178])
    with pytest.raises(dv.DosevoxError, match="follow-up ends"):
        found.model.predict(table, horizon=600)


def test_a_spline_matches_r():
    found = dv.analyse_survival(tied_cohort(), predictors=["x", "Spline(Z)"], **COLUMNS)
    assert found.model.coefficients.estimate["x"] == pytest.approx(0.2360793113)
    drift = [1.088183171, 2.599344566, 4.372643979]
    assert found.proportional_hazards.statistic.tolist() == pytest.approx(drift)


def test_risks_with_a_competing_event_match_r():
    table = tied_cohort()
    coded = table.assign(event=table.event + 2 * table.death)
    options = {"predictors": ["x"], "ties": "breslow", **COLUMNS}
    for model in (
        dv.fit_cox(table, competing_column="death", **options),
        dv.fit_cox(coded, competing=[2], **options),
    ):
        assert model.predict(table[:3], horizon=20) == pytest.approx(
            [0.4547493637, 0.2188813306, 0.6846760074]
        )
    overall = dv.analyse_survival(coded, competing=[2], **COLUMNS).summary()["overall"]
    curve = overall["curves"][0]
    assert overall["kind"] == "incidence"
    assert curve["estimate"][curve["time"].index(20)] == pytest.approx(0.3537948131)


def test_nobody_censored_before_the_horizon_survives():
    time, event = [10, 10, 60, 60, 61, 90, 10, np.nan], [1, 0, 1, 0, 1, 0, 0, 0]
    found = dv.event_by_horizon(time, event, 60, competing=[0, 0, 0, 0, 0, 0, 1, 0])
    assert found == pytest.approx([1, np.nan, 1, 0, 0, 0, 0, np.nan], nan_ok=True)


@pytest.mark.parametrize("length", [100, 201])
def test_a_folds_column_of_another_length_is_refused(length):
    folds = [(rows, {"dose": np.arange(length)}) for rows in np.array_split(np.arange(200), 2)]
    with pytest.raises(dv.DosevoxError, match="table's 200 values"):
        dv.analyse_survival(simulated(), predictors="dose", folds=folds, **COLUMNS)


def test_given_folds_use_their_own_features():
    table = simulated()
    parts = np.array_split(np.arange(200), 4)
    own = [table.dose, -table.dose, table.noise, table.dose * np.nan]
    folds = [(rows, {"region": values}) for rows, values in zip(parts, own, strict=True)]
    found = dv.analyse_survival(
        table.assign(region=np.nan), predictors="region", folds=folds, **COLUMNS
    )
    truth = [
        dv.concordance(*table.loc[rows, ["dose", "time", "event"]].T.values).c for rows in parts
    ]
    assert found.model is found.c_index_apparent is None
    assert found.fold_scores[[0, 1, 3]] == pytest.approx([*truth[:2], 0.5])
    assert found.c_index_validated == pytest.approx(found.fold_scores.mean())
    assert (found.risk_groups[parts[3]] == -1).all()
    expected = table.dose[parts[0]] > table.dose.drop(parts[0]).median()
    assert np.mean(found.risk_groups[parts[0]] == expected) > 0.97


def test_the_plot_shows_the_curve_and_the_numbers_at_risk():
    table = tied_cohort()
    found = dv.analyse_survival(table, by="g", **COLUMNS)
    ax = found.plot()
    assert ax.lines[0].get_ydata()[1:] == pytest.approx(
        dv.kaplan_meier(table.time, table.event).estimate
    )
    at_risk = [str((table.time >= tick).sum()) for tick in ax.get_xticks()]
    assert [text.get_text() for text in ax.texts] == ["At risk", "All", *at_risk]
    with pytest.raises(dv.DosevoxError, match="survival by g"):
        found.plot("roc")


def test_a_binary_predictor_splits_into_its_own_groups():
    table = simulated().assign(high=lambda t: 1 * (t.dose > -0.6))
    assert (
        dv.analyse_survival(table, predictors="high", **COLUMNS).risk_groups == table.high
    ).all()


def test_held_out_risk_groups_keep_the_level_of_their_test():
    tables = (simulated(60, seed, effect=0) for seed in range(200))
    found = (
        dv.analyse_survival(table, predictors="dose", repeats=1, **COLUMNS) for table in tables
    )
    p = [one.summary()["validation"]["risk_groups"]["log_rank"]["p"] for one in found]
    assert np.mean(np.array(p) < 0.05) <= 0.06


def test_the_summary_holds_no_patient():
    table = simulated()
    text = json.dumps(
        dv.analyse_survival(table, predictors="dose", **COLUMNS).summary(), allow_nan=False
    )
    assert not any(patient in text for patient in table.patient_id)
    assert sum(str(time) in text for time in table.time) <= 10  # The medians and their limits.


def test_selection_finds_the_signal_and_does_not_flatter_noise():
    scores = []
    for seed in range(12):
        table = simulated(120, seed, effect=1.5 * (seed == 0))
        many = pd.DataFrame(np.random.default_rng(99 + seed).normal(size=(120, 100))).add_prefix(
            "f"
        )
        names = [*many, "dose"]
        found = dv.analyse_survival(
            table.join(many), predictors=names, selection="radiomics", **COLUMNS
        )
        scores.append(
            (found.c_index_validated, found.c_index_apparent, "dose" in found.model.terms)
        )
    assert scores[0][0] > 0.7 and scores[0][2]
    validated, apparent, _ = np.mean(scores[1:], axis=0)
    assert validated == pytest.approx(0.5, abs=0.035)
    assert apparent > 0.58


def test_patients_without_a_value_are_listed_or_imputed():
    table = simulated()
    table.loc[3, "dose"] = table.loc[5, "time"] = np.nan
    with pytest.warns(UserWarning, match="P003: no value of dose"):
        assert dv.fit_cox(table, predictors=["dose"], **COLUMNS).patients == 198
    with pytest.warns(UserWarning, match="P005"):
        found = dv.analyse_survival(table, predictors=["dose"], impute=True, **COLUMNS)
    assert list(found.excluded) == ["P005"]
    assert found.model.terms["dose"].fill == pytest.approx(table.dose.drop(5).median())


def test_a_category_without_events_has_no_ratio(tmp_path):
    table = simulated().assign(site=lambda t: np.where((t.event == 0) & (t.noise > 0), "b", "a"))
    found = dv.analyse_survival(table, predictors=["dose", "site"], **COLUMNS)
    assert found.multivariable.hazard_ratio.isna().tolist() == [False, True]
    assert "no finite" in found.save(tmp_path).read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"predictors": ["log(dose)"]}, "no logarithm"),
        ({"predictors": ["dose", "twice"]}, "'twice' is a duplicate of earlier ones, or follows"),
        ({"predictors": ["dose", "blank"]}, "'blank' is constant or empty"),
        ({"predictors": ["time"]}, "part of the outcome"),
        ({"predictors": ["dose", "spline(dose)"]}, "two forms"),
        ({"predictors": ["spline(dose, 9)"]}, "not possible"),
        ({"predictors": ["doze"]}, "dose"),
        ({"predictors": ["dose"], "selection": "elastic_net"}, "binary outcome"),
        ({"predictors": ["dose"], "ties": "exact"}, "ties"),
        ({"by": ["dose"]}, "200 different values"),
        ({"event": "status"}, "not clear which values"),
    ],
)
def test_bad_input_is_named(options, message):
    table = simulated().assign(
        blank=np.nan, twice=lambda t: 2 * t.dose, status=lambda t: t.event + 1
    )
    with pytest.raises(dv.DosevoxError, match=message):
        dv.analyse_survival(table, **COLUMNS | options)


def test_the_command(command, tmp_path):
    table = tied_cohort().rename(columns={"g": "<b>g"})
    table.assign(event=table.event.map({1: "dead", 0: "alive"})).to_csv(
        tmp_path / "t.csv", sep=";", index=False
    )
    line = ["model", "survival", tmp_path / "t.csv", "--time", "time", "--event", "event"]
    assert "events" in command(*line, ok=False).stderr
    options = [
        "--predictors",
        "x,spline(z, 3)",
        "--by",
        "<b>g",
        "--horizon",
        20,
        "--events",
        "dead",
    ]
    assert "C-index, validated" in command(*line, *options, "--out", tmp_path).stdout
    model = dv.load_model(tmp_path / "model.json")
    assert model.coefficients.estimate["x"] == pytest.approx(0.2360793113)
    expected = dv.event_by_horizon(table.time, table.event, 20)
    written = pd.read_csv(tmp_path / "patients.csv").event_by_20
    assert written.to_numpy() == pytest.approx(expected, nan_ok=True)
    page = (tmp_path / "report.html").read_text()
    assert "Log-rank test" in page and "<b>g" not in page

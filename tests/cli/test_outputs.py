"""The rule for outputs, as the commands that take tables apply it."""

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.io.outputs import files_below
from dosevox.report.models.folders import check_folder
from dosevox.study.features.output import FEATURE_TABLE
from dosevox.study.prediction.predictions import PREDICTION_TABLE


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    dose = rng.uniform(2, 40, 60)
    columns = {"dose": dose, "event": (rng.uniform(0, 50, 60) < dose) * 1}
    return pd.DataFrame(
        {"patient_id": [f"P{n}" for n in range(60)], **columns, "time": 50 - dose[::-1]}
    )


def test_curves_alone_replace_all_of_an_earlier_cox_analysis(table, tmp_path):
    options = {"time": "time", "event": "event", "n_jobs": 1}
    dv.analyse_survival(table, predictors=["dose"], repeats=1, **options).save(tmp_path / "a")
    (tmp_path / "a/figures/mine.png").write_text("mine")
    with pytest.raises(dv.DosevoxError, match="earlier dosevox model fit"):
        check_folder("fit", tmp_path / "a", [])
    with pytest.raises(dv.DosevoxError, match="replace this input"):
        check_folder("survival", tmp_path / "a", [tmp_path / "a/patients.csv"])
    curves = dv.analyse_survival(table, **options)
    for folder in "ab":
        curves.save(tmp_path / folder)
    assert set(files_below(tmp_path / "a")) == {*files_below(tmp_path / "b"), "figures/mine.png"}


@pytest.mark.parametrize("output", [FEATURE_TABLE, PREDICTION_TABLE])
@pytest.mark.parametrize("more", [{}, {"heart_Dmean": 3.5}, {"remark": "none"}])
def test_a_users_table_is_never_replaced(table, tmp_path, output, more):
    dv.write_table(table.assign(**more), path := tmp_path / "outcomes.csv")
    with pytest.raises(dv.DosevoxError, match="already exists"):
        output.check(path)


def test_a_feature_table_is_ours_until_the_user_adds_to_it(table, tmp_path):
    features = table.assign(dose_quantity="physical", heart_Dmean=3.5, ct_gtv_stat_mean=1)
    dv.write_table(features, path := tmp_path / "features.xlsx")
    FEATURE_TABLE.check(path)
    dv.write_table(features.assign(late_grade=2), path)
    with pytest.raises(dv.DosevoxError, match="already exists"):
        FEATURE_TABLE.check(path)


def test_predictions_replace_earlier_ones(tmp_path):
    values = {"oesophagus_Dmean": 30, "concurrent_chemotherapy": "yes"}
    dv.write_table(dv.predict_patients("huang_2012", values=values), path := tmp_path / "p.csv")
    PREDICTION_TABLE.check(path)
    with pytest.raises(dv.DosevoxError, match="already exists"):
        FEATURE_TABLE.check(path)

"""Slips in tables that would otherwise change a result in silence."""

import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

import dosevox as dv
from dosevox.clinical.covariates import group_codes
from dosevox.clinical.outcome import read_outcome
from dosevox.clinical.stray_values import stray_rows


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    gy = rng.uniform(2, 40, 80).round(2)
    columns = {"heart_Dmean": gy, "event": (rng.uniform(0, 50, 80) < gy) * 1}
    columns |= {"height": rng.normal(172, 9, 80).round(), "months": rng.uniform(3, 60, 80)}
    return pd.DataFrame(
        {"id": [f"P{n}" for n in range(80)], **columns, "sex": ["male", "female"] * 40}
    )


FITS = {
    "logistic": lambda t, **more: dv.fit_logistic(
        t, outcome="event", predictors=["heart_Dmean", "height"], **more
    ),
    "linear": lambda t, **more: dv.fit_linear(
        t, outcome="height", predictors=["heart_Dmean"], **more
    ),
    "cox": lambda t, **more: dv.fit_cox(
        t, time="months", event="event", predictors=["heart_Dmean", "height"], **more
    ),
}


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(("column", "value"), [("heart_Dmean", 2620), ("height", 1.75)])
def test_a_value_in_another_unit_stops_until_it_is_called_real(table, fit, column, value):
    table.loc[7, column] = value
    with pytest.raises(dv.DosevoxError, match=f"{column}.*P7: {value}.*real_values"):
        FITS[fit](table)
    assert FITS[fit](table, real_values=[value]).patients == 80


def test_a_whole_centre_in_another_unit_is_found(table):
    wrong = np.arange(80) < 20
    assert np.array_equal(stray_rows("x", table.height.to_numpy() / np.where(wrong, 100, 1)), wrong)
    assert np.array_equal(
        stray_rows("D2%", table.heart_Dmean.to_numpy() * np.where(wrong, 100, 1)), wrong
    )


@pytest.mark.parametrize("patients", [12, 60, 400])
def test_columns_that_are_skewed_by_nature_pass(patients):
    rng = np.random.default_rng(patients)
    for _ in range(30):
        some = rng.random(patients) < 0.5
        for name, values in {
            "V70Gy": rng.gamma(0.5, 6, patients) * some,
            "volume": rng.lognormal(3, 1.5, patients),
            "pack_years": (rng.gamma(1.5, 20, patients) * some).round(),
            "thyroid_Dmean": np.append(rng.uniform(0.5, 1, patients), 45),
        }.items():
            assert not stray_rows(name, values).any()


def test_two_unicode_forms_are_one_category():
    assert group_codes(["Zürich", unicodedata.normalize("NFD", "Zürich"), "Zürich\u200b"])[1] == [
        "Zürich"
    ]


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("male.", "male"),
        ("Zurich", "Zürich"),
        ("non smoker", "non-smoker"),
        ("femle", "female"),
        ("T 2", "T2"),
    ],
)
def test_a_near_duplicate_stops(slip, meant):
    with pytest.raises(dv.DosevoxError, match=f"'{slip}' .1. and '{meant}' .20."):
        group_codes([slip, *[meant] * 20])


@pytest.mark.parametrize(
    "pair",
    [
        "ER+,ER-",
        "<65,>65",
        "T1a,T1",
        "IMPT,IMRT",
        "stage III,stage II",
        "atypical,typical",
        "male,female",
        "site A,site B",
        "p1.2,p12",
    ],
)
def test_categories_that_differ_in_little_stay_apart(pair):
    rare, common = pair.split(",")
    assert len(group_codes([rare, *[common] * 20])[1]) == 2


@pytest.mark.parametrize(
    ("event", "none"),
    [
        ("+", "-"),
        ("present", "absent"),
        ("affected", "unaffected"),
        ("G2", "none"),
        ("dead", "living"),
    ],
)
def test_the_inverse_of_an_outcome_is_never_proposed(event, none):
    with pytest.raises(dv.DosevoxError, match="events = ") as caught:
        read_outcome([event, none] * 5)
    assert none not in caught.value.problems[0].fix.split('"')


def test_a_category_of_one_patient_stays_out_of_the_model_file(table, tmp_path):
    table.loc[3, "sex"] = "see Mrs Smith's letter"
    dv.fit_logistic(table, outcome="event", predictors=["sex"]).save(path := tmp_path / "m.json")
    assert "Smith" not in path.read_text()
    model = dv.load_model(path)
    assert np.isfinite(model.predict(table)).all()
    assert model.remarks(table)[3] == "sex is unlisted, and counts as 'male'"


def test_merged_cells_give_each_row_their_value(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [
        ["Our cohort"],
        ["id", "centre", "Dose"],
        [None, None, "mean", "max"],
        ["A", "Bern", 1, 2],
        ["B", None, 3, 4],
        ["C", "Genf", None, 6],
    ]:
        sheet.append(row)
    for cells in ("A1:D1", "A2:A3", "B2:B3", "C2:D2", "B4:B5", "C5:C6"):
        sheet.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    assert dv.read_table(tmp_path / "t.xlsx").to_dict("list") == {
        "id": ["A", "B", "C"],
        "centre": ["Bern", "Bern", "Genf"],
        "mean": [1, 3, 3],
        "max": [2, 4, 6],
    }


@pytest.mark.parametrize(
    ("name", "median"), [("rectum_V70Gy_percent", 3), ("pack_years", 10), ("gtv_cc", 40)]
)
def test_a_skewed_column_passes_but_not_a_value_that_nobody_reaches(name, median):
    values = median * np.exp(np.linspace(-3, 2, 14))
    assert not stray_rows(name, values).any()
    values[10] *= 100
    assert np.flatnonzero(stray_rows(name, values)).tolist() == [10]

"""A model file knows its event and its doses, and a column that the outcome chose is known."""

import json

import numpy as np
import pandas as pd
import pytest

import dosevox as dv
from dosevox.inference.methods import METHODS
from dosevox.ntcp.models.files import model_from_content
from tests.ntcp.cohorts import every_outcome

TABLE = every_outcome(120)


@pytest.mark.parametrize("name", [*METHODS, "sources", "TFCE_x", "tfce_mean_dose"])
def test_a_regions_dose_gets_no_validated_figure(name):
    table = TABLE.rename(columns={"dose_gy": name})
    with pytest.raises(dv.DosevoxError, match="chose"):
        dv.develop_model(table, outcome="y", candidates=[name, "age"], bootstraps=0)
    assert dv.fit_logistic(table, outcome="y", predictors=[name]).performance is None


def test_nor_does_its_copy_in_any_other_way():
    table = TABLE.assign(tfce=TABLE.dose_gy, hot_spot=TABLE.dose_gy.round(1))
    model = dv.fit_logistic(table, outcome="y", predictors=["hot_spot"])
    for attempt in (
        lambda: dv.analyse_survival(table, time="months", event="died", predictors=["hot_spot"]),
        lambda: dv.compare_models({"a": table}, {"m": ["log(hot_spot)"]}, outcome="y"),
        lambda: dv.validate_model(model, table),
    ):
        with pytest.raises(dv.DosevoxError, match="chose"):
            attempt()
    counted = TABLE.assign(sources=TABLE.age * 1.0, whole_region=TABLE.dose_gy)
    names = ["sources", "whole_region"]
    assert dv.develop_model(counted, outcome="y", candidates=names, bootstraps=0, repeats=1).model


def test_a_model_reads_the_outcome_as_it_was_made(tmp_path):
    dv.fit_logistic(TABLE, outcome="grade", event_from=2, predictors=["dose_gy"]).save(
        path := tmp_path / "model.json"
    )
    old = json.loads(path.read_text())
    del old["coding"], old["uncertainty"]
    severe = TABLE.grade >= 2
    table = TABLE.assign(flag=severe, word=np.where(severe, "schwer", "leicht"))
    for model in (path, model_from_content(old | {"format_version": 1})):
        for same in (
            {},
            {"event_from": 2},
            {"events": [2, 3]},
            {"outcome": "flag"},
            {"outcome": "word", "events": ["schwer"]},
        ):
            found = dv.validate_model(model, table, bootstraps=0, **same)
            assert (found.evaluation.observed == severe).all()
        for other in ({"event_from": 1}, {"events": [3]}):
            with pytest.raises(dv.DosevoxError, match="predicts 'grade of 2 or more'"):
                dv.validate_model(model, table, **other)


def test_a_dose_of_another_quantity_stops():
    table = TABLE.assign(heart_Dmean=TABLE.dose_gy, dose_quantity="EQD2 (α/β = 3 Gy)")
    model = dv.fit_logistic(table, outcome="y", predictors=["heart_Dmean", "age"])
    assert str(model.predictors[0].dose) == "Dmean of heart, EQD2 (α/β = 3 Gy)"
    assert (model.predict(table) == model.predict(table.drop(columns="dose_quantity"))).all()
    for other in ("Physical dose", "EQD2 (α/β = 10 Gy)"):
        with pytest.raises(dv.DosevoxError, match="dose_quantity"):
            model.predict(table.assign(dose_quantity=other))
    mixed = table.assign(dose_quantity=np.where(table.age > 60, "Physical dose", "BED"))
    with pytest.raises(dv.DosevoxError, match="different quantities"):
        dv.fit_logistic(mixed, outcome="y", predictors=["heart_Dmean"])


def test_published_models_refuse_other_schedules_organs_and_metrics():
    huang, appelt = dv.load_model("huang_2012"), dv.load_model("appelt_2014")
    patient = {"oesophagus_Dmean": 20, "concurrent_chemotherapy": 0}
    usual = {"fractions": 30, "dose_quantity": "Physical dose"}
    assert huang.predict(patient | usual) == huang.predict(patient)
    for known in ({"Number of fractions": 5}, {"dose_quantity": "BED (α/β = 10 Gy)"}):
        with pytest.raises(dv.DosevoxError, match="35 fractions"):
            huang.predict(patient | known)
    for column in ("Lungs-GTV_Dmean", "Lunge_Dmean", "MLD"):
        appelt.check_columns({"mean_lung_dose": column})
    for column in ("heart_Dmean", "lungs_V20Gy", "lung_left_Dmean"):
        with pytest.raises(dv.DosevoxError, match="both lungs"):
            appelt.check_columns({"mean_lung_dose": column})


def test_an_old_mirrored_model_does_not_take_the_anatomical_side():
    table = TABLE.rename(columns={"dose_gy": "LeftParotid_Dmean"})
    fitted = dv.fit_logistic(table, outcome="y", predictors=["LeftParotid_Dmean"])
    measured = {"LeftParotid_Dmean": {"structure": "LeftParotid", "metric": "Dmean"}}
    voxel = {"mirrored": "right", "dose_quantity": "Physical dose", "predictors": measured}
    old = model_from_content(fitted.content() | {"format_version": 1, "voxel": voxel})
    with pytest.raises(dv.DosevoxError, match="no fixed left or right"):
        old.predict(table)
    lateral = pd.DataFrame({"Parotid_contralateral_Dmean": TABLE.dose_gy})
    assert (old.predict(lateral) == fitted.predict(table)).all()

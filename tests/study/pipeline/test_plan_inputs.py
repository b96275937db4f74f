"""A new patient's plans, side and fractions, as a planning system and a table give them."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest

import dosevox as dv
from dosevox.synthetic.dicom import write_dicom


@pytest.fixture
def model(finished):
    return dv.load_model(finished.results / "models/sources.json")


@pytest.fixture
def folder(finished):
    return finished.patient(finished.cohort.ids[np.argmax(finished.cohort.planted_dose_gy)])


def as_if(model, mirrored=None, **rules):
    """The model of a study that read its patients by other rules."""
    reading = model.voxel["reading"] | rules | {"mirror_to": mirrored}
    return model.replace(voxel=model.voxel | {"reading": reading, "mirrored": mirrored})


def add_plan(folder, label, factor):
    plan, dose = (pydicom.dcmread(folder / name) for name in ("RP.dcm", "RD.dcm"))
    for dataset in (plan, dose):
        dataset.SOPInstanceUID = pydicom.uid.generate_uid(entropy_srcs=[label, dataset.Modality])
    plan.RTPlanLabel = label
    dose.ReferencedRTPlanSequence[0].ReferencedSOPInstanceUID = plan.SOPInstanceUID
    dose.DoseGridScaling = f"{factor * dose.DoseGridScaling:.6g}"
    plan.save_as(folder / f"RP.{label}.dcm")
    dose.save_as(folder / f"RD.{label}.dcm")


def test_two_labels_pick_two_plans_of_one_export(model, folder, tmp_path):
    export = tmp_path / "new"
    write_dicom(replace(dv.read_patient(folder), fractions=30), export)
    add_plan(export, "Protons", 0.8)
    found = dv.compare_plans(model, export, plans=["Plan", "Protons"])
    row = found.table.iloc[0]
    assert row.sources_mean_dose_2 == pytest.approx(0.8 * row.sources_mean_dose_1, rel=1e-4)
    assert found.limits[0] < found.difference < 0 and "another CT" not in row.remark
    assert "Protons" in found.write_report(tmp_path / "plans.html").read_text()
    with pytest.raises(dv.DosevoxError, match=r"plan 2: .*Carbon"):
        dv.compare_plans(model, export, plans=["Plan", "Carbon"])


def test_sides_come_from_the_studys_column_and_rules(model, folder, tmp_path):
    for name in ("own", "both"):
        shutil.copytree(folder, tmp_path / name)
    write_dicom(dv.mirror_patient(dv.read_patient(folder)), tmp_path / "mirrored")
    table = pd.DataFrame({"id": ["own", "mirrored", "both"], "Laterality": [1, 2, 3]})
    rules = {"1": "left", "2": "right", "3": "exclude"}
    sided = as_if(model, "left", side_column="laterality", side_rules=rules)
    found = dv.patient_predictors(sided, tmp_path, table=table)
    doses = found.table.set_index("patient_id").sources_mean_dose
    assert doses["mirrored"] == pytest.approx(doses["own"], rel=0.05)
    assert list(found.refused) == ["both"] and "Laterality is 3" in found.refused["both"]


def test_fractions_come_from_the_table(model, folder):
    eqd2 = as_if(model, dose={"quantity": "eqd2", "alpha_beta_gy": 3}, fractions_column="fx")

    def dose(**given):
        found = dv.predict_patients(eqd2, patients=[folder], extrapolate=True, **given)
        return found.sources_mean_dose.item()

    table = pd.DataFrame({"id": [folder.name], "FX": [20], "given": [35]})
    in_20, in_35 = (dose(options={"fractions": count}) for count in (20, 35))
    assert in_20 > in_35
    assert dose(table=table) == in_20
    assert dose(table=table, values={"Fractions": 35}) == in_35
    assert dose(table=table, columns={"fractions": "given"}) == in_35

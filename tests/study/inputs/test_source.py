import json
import pickle

import numpy as np
import pytest

import dosevox as dv
from dosevox.ntcp.models.dose_meaning import lateral_column
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.cohort.dvhs import dvh_metrics
from dosevox.study.cohort.source import patient_source, reading_rules
from dosevox.study.execution.cache import folder_digests
from dosevox.study.review.patient_summary import patient_facts

CC_PER_MM = 1.6  # of a box's length


def source_of(study, patient="p0"):
    return pickle.loads(pickle.dumps(load_cohort(study).sources[patient]))


def volumes(source, names):
    return {n: s.volume_cc for n, s in source.anatomy(names, ct=False).structures.items()}


def test_features_name_the_sides_of_a_mirrored_study_as_its_models_do(boxes):
    boxes.table["side"] = np.resize(["left", "R"], len(boxes.table))
    study = boxes.study(cohort={"side_column": "side"})
    table = dv.extract_features(study, dvh={"Lung_L": ["Dmean"], "Lung_R": ["Dmean"]}, n_jobs=1)
    assert table.Lung_L_Dmean.tolist() == pytest.approx(37 + np.arange(len(table)))
    for row, source in enumerate(load_cohort(study).sources.values()):
        mirrored = dvh_metrics(source, {"Lung_L": ["Dmean"], "Lung_R": ["Dmean"]})
        for name, dose in mirrored.items():
            assert table[lateral_column(name, "right")][row] == pytest.approx(dose)


def test_aliases_and_spellings(boxes):
    boxes.rename("p0", "Lung_L", "LT LUNG")
    study = boxes.study(structures={"left": ["lt_lung"]}, analysis={"region": ["HEART"]})
    assert list(patient_facts(source_of(study))["structures"]) == ["left", "HEART", "GTV", "Lung_R"]
    assert volumes(source_of(study), ["left", "lung r", "absent"]) == pytest.approx(
        {"left": 30 * CC_PER_MM, "lung r": 40 * CC_PER_MM}
    )


def test_any_spelling_of_a_group_stands_for_the_group(boxes):
    boxes.rename("p0", "Lung_L", "LT LUNG")
    source = source_of(boxes.study(structures={"left": ["Lung_L", "LT LUNG"]}))
    assert volumes(source, ["Lung_L"]) == pytest.approx({"Lung_L": 30 * CC_PER_MM})


def test_two_candidates_are_refused_until_one_is_chosen(boxes):
    boxes.write_mask("p0", "lung-l", (20, 30))
    with pytest.raises(dv.DosevoxError, match=r"patient p0.*More than one"):
        source_of(boxes.study()).anatomy(["lung_l"])
    study = boxes.study(patients={"p0": {"structures": {"Lung L": "lung-l"}}})
    assert volumes(source_of(study), ["lung_l"]) == pytest.approx({"lung_l": 10 * CC_PER_MM})


def test_derived_structures(boxes):
    derived = {
        "lungs": {"union": ["lung_l", "lung_r"]},
        "healthy": {"union": "lungs", "minus": "gtv", "minus_if_present": "nodes"},
        "invaded": {"intersection": ["lungs", "gtv"]},
        "near": {"union": "lung_l", "margin_mm": -5},
        "needs_nodes": {"union": "lungs", "minus": "nodes"},
    }
    found = volumes(source_of(boxes.study(derived=derived)), derived)
    lengths = {"lungs": 70, "healthy": 60, "invaded": 10, "near": 20 * 0.75**2}
    assert found == pytest.approx({name: mm * CC_PER_MM for name, mm in lengths.items()}, rel=0.05)


@pytest.mark.parametrize(
    ("aliases", "left", "right"),
    [
        ({}, "Lung_L", "Lung_R"),
        ({"lung_left": ["Lung_L"]}, "lung_left", "Lung_R"),
        ({"lung_left": ["Lung_L"], "RightLung": ["Lung_R"]}, "lung_left", "RightLung"),
        ({"contra": ["Lung_L"], "ipsi": ["Lung_R"]}, "contra", "ipsi"),
    ],
)
def test_mirroring_swaps_the_sides(boxes, aliases, left, right):
    boxes.table["side"] = "left"
    derived = {"spared_right": {"union": right, "minus": "gtv"}}
    study = boxes.study(cohort={"side_column": "side"}, structures=aliases, derived=derived)
    source = source_of(study)
    facts = patient_facts(source)["structures"]
    structures = source.anatomy(facts).structures
    centres = {name: structure.centroid_mm[0] for name, structure in structures.items()}
    expected = {right: -35, left: 30, "Heart": -5, "gtv": -47.5, "spared_right": -30}
    assert centres == pytest.approx(expected, abs=0.1)
    assert {n: own["centre_mm"][0] for n, own in facts.items()} == pytest.approx(expected, abs=0.1)
    # The dose goes with the anatomy.
    assert dvh_metrics(source, {right: ["Dmean"]}) == pytest.approx({f"{right}_Dmean": 37})
    own = dvh_metrics(load_cohort(study, outcomes=False).sources["p0"], {right: ["Dmean"]})
    assert own == pytest.approx({f"{right}_Dmean": 24})


def test_dose_is_converted_with_each_patients_fractions(boxes):
    boxes.table["fx"] = [10, 20, 20, 20, 20, 20]
    dose = {"quantity": "EQD2", "alpha_beta_gy": 3, "fractions_column": "fx"}
    study = boxes.study(dose=dose, patients={"p2": {"fractions": 5}})
    for patient, fractions in [("p0", 10), ("p1", 20), ("p2", 5)]:
        physical = dv.read_dose(boxes.folder(patient)).array
        expected = physical * (physical / fractions + 3) / 5
        np.testing.assert_allclose(source_of(study, patient).dose().array, expected, rtol=1e-5)


def test_a_patients_options_override_the_cohorts(boxes):
    boxes.write_dose("p0", 30, scale=100)
    study = boxes.study(dose={"dose_unit": "cgy"}, patients={"p1": {"dose_unit": "Gy"}})
    means = [source_of(study, patient).dose().array.mean() for patient in ("p0", "p1")]
    assert means == pytest.approx([30, 31])


def test_anatomy_and_dose_depend_on_their_own_inputs_alone(boxes):
    def keys(**sections):
        source = source_of(boxes.study(**sections))
        facts, digests = patient_facts(source), folder_digests(source.folder)
        parts = source.anatomy_inputs(["heart"], facts, digests), source.dose_inputs(facts, digests)
        return np.array([json.dumps(part) for part in parts])

    def changed(**sections):
        return (keys(**sections) != before).tolist()

    before = keys()
    boxes.table["side"] = "left"
    assert changed(outcome={"column": "age"}, structures={"x": ["GTV"]}) == [False, False]
    assert changed(structures={"heart": ["Coeur"]}) == [True, False]
    assert changed(dose={"quantity": "bed", "alpha_beta_gy": 2, "fractions": 5}) == [False, True]
    assert changed(cohort={"side_column": "side"}) == [True, True]
    boxes.write_dose("p0", 40)
    assert changed() == [False, True]
    before = keys()
    boxes.write_mask("p0", "Heart", (0, 20))
    assert changed() == [True, False]


def test_a_new_patient_is_read_by_the_studys_rules(boxes):
    boxes.table["side"] = "left"
    study = boxes.study(
        cohort={"side_column": "side"},
        structures={"ipsi": ["Lung_R"]},
        dose={"quantity": "bed", "alpha_beta_gy": 2, "fractions": 5},
    )
    rules = json.loads(json.dumps(reading_rules(dv.load_study(study))))
    new = patient_source("new", boxes.folder("p0"), rules, side="L", options={"fractions": 5})
    assert dvh_metrics(new, {"ipsi": ["Dmean"]}) == dvh_metrics(
        source_of(study), {"ipsi": ["Dmean"]}
    )
    with pytest.raises(dv.DosevoxError, match="side"):
        patient_source("new", boxes.folder("p0"), rules)

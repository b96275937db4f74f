import pytest

import dosevox as dv
from dosevox.study.cohort.cohort import load_cohort


def test_a_messy_folder_gives_a_working_study(boxes, command):
    boxes.rename("p0", "Lung_L", "LT LUNG")
    boxes.rename("p1", "Lung_L", "LeftLung")
    boxes.write_mask("p2", "Couch", (-60, 60))
    table = boxes.table.rename(columns={"patient_id": "Nummer", "rp": "Pneumonitis ≥ G2"})
    table.insert(1, "smoker", [0, 0, 1, 1, 1, 0])
    dv.write_table(table, boxes.root / "Klinik" / "list.xlsx")
    (boxes.root / "notes.txt").write_text("Ask about p2.")
    (boxes.root / "export").mkdir()
    (boxes.root / "patients").rename(boxes.root / "export" / "2024")

    assert "an event in 3 of 6 patients" in command("init", boxes.root).stdout
    study = dv.load_study(boxes.root)
    assert (study.cohort.id_column, study.outcome.column) == ("Nummer", "Pneumonitis ≥ G2")
    assert set(study.structures["Lung_L"]) == {"Lung_L", "LT LUNG", "LeftLung"}
    assert set(study.registration.structures) == {"Heart", "Lung_L", "Lung_R"}
    assert "6 of 6 patients: Lung_L 4" in study.file.read_text(encoding="utf-8")
    lenient = study.model_copy(
        update={"analysis": study.analysis.model_copy(update={"alpha": 0.5})}
    )
    found = dv.check_study(lenient)
    assert (found.problems, found.warnings) == ((), ())


def test_patients_directly_in_the_folder_and_a_table_beside_it(boxes):
    boxes.study()
    proposal = dv.init_study(boxes.root / "patients")
    assert (list(load_cohort(proposal).sources), proposal.questions) == (boxes.ids, ())


def test_grades_and_schedules_are_left_to_the_user(boxes):
    boxes.table["rp"] = [0, 1, 2, 3, 0, 1]
    boxes.table["Fractions"] = [30, 30, 30, 5, 5, 5]
    boxes.study()
    proposal = dv.init_study(boxes.root, overwrite=True)
    grades, fractions = proposal.questions
    assert "event_from" in grades
    assert "5 in 3, 30 in 3" in fractions
    assert len(dv.check_study(proposal).problems) == 2


def test_events_with_a_time(boxes):
    boxes.table = boxes.table.rename(columns={"rp": "event", "age": "months"})
    boxes.study()
    assert dv.load_study(dv.init_study(boxes.root, overwrite=True)).outcome.time_column == "months"


def test_two_structures_of_one_patient_are_never_joined(boxes):
    boxes.write_mask("p0", "Cord", (0, 5))
    for patient in boxes.ids:
        boxes.write_mask(patient, "SpinalCord", (0, 5))
    boxes.study()
    study = dv.load_study(dv.init_study(boxes.root, overwrite=True))
    assert study.structures["SpinalCord"] == ("SpinalCord",)


def test_odd_names_stay_text(boxes):
    name = "a = 'b' # [c]"
    for patient in boxes.ids:
        boxes.rename(patient, "Heart", name)
    boxes.table = boxes.table.rename(columns={"rp": 'tox "x"\\'})
    boxes.study()
    study = dv.load_study(dv.init_study(boxes.root, overwrite=True))
    assert (study.structures[name], study.outcome.column) == ((name,), 'tox "x"\\')


def test_without_a_table_and_without_patients(boxes, tmp_path):
    (question,) = dv.init_study(boxes.root).questions
    assert "No table" in question
    assert dv.load_study(boxes.root).cohort.patients == boxes.root / "patients"
    with pytest.raises(dv.DosevoxError, match="already exists"):
        dv.init_study(boxes.root)
    (tmp_path / "empty").mkdir()
    with pytest.raises(dv.DosevoxError, match="no patients"):
        dv.init_study(tmp_path / "empty")


def test_two_candidates_in_one_patient_cost_the_cohort_no_organ(boxes):
    boxes.write_mask("p3", "lung l", (20, 30))
    boxes.study()
    proposal = dv.init_study(boxes.root, overwrite=True)
    assert dv.load_study(proposal).registration.structures == ("Heart", "Lung_L", "Lung_R")
    assert "'p3'" in proposal.questions[0]
    (problem,) = dv.check_study(proposal).problems
    assert problem.patient == "p3" and "'Lung_L', 'lung l'" in problem.cause


def test_a_later_format_is_refused_before_its_keys(boxes):
    boxes.study()
    path = dv.init_study(boxes.root, overwrite=True).path
    assert dv.load_study(path).format_version == 1
    path.write_text(path.read_text().replace("format_version = 1", "format_version = 2\nnew = 1"))
    with pytest.raises(dv.DosevoxError, match="Upgrade dosevox") as caught:
        dv.load_study(path)
    assert len(caught.value.problems) == 1

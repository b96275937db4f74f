import shutil
from dataclasses import replace

import numpy as np
import pytest

import dosevox as dv
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.review.patient_summary import patient_facts
from dosevox.study.review.review import review
from tests.io import phantom as ph


def check(boxes, **sections):
    return dv.check_study(boxes.study(**sections), n_jobs=1)


def patients_with(found, words):
    return [problem.patient for problem in found if words in str(problem)]


def cut_short(path):
    path.write_bytes(path.read_bytes()[: -path.stat().st_size // 4])


def test_a_clean_cohort(boxes):
    boxes.rename("p1", "Heart", "HEART")
    found = check(boxes)
    assert (found.problems, found.warnings) == ((), ())
    assert found.registration_structures == ("Heart", "Lung_L", "Lung_R")
    assert found.volumes_cc["p1"]["Heart"] == pytest.approx(48)


def test_one_problem_hides_no_other(boxes, command):
    (boxes.folder("p0") / "dose.nii.gz").unlink()
    cut_short(boxes.mask_file("p0", "Heart"))
    cut_short(boxes.folder("p1") / "ct.nii.gz")
    shutil.rmtree(boxes.folder("p2"))
    boxes.write_dose("p3", 30, scale=100)
    boxes.write_dose("p4", 30, scale=0)
    (boxes.folder("p5") / "ct.nii.gz").unlink()
    (boxes.folder("p5") / "dose.nii.gz").write_text("not an image")
    boxes.table["rp"] = 1
    out = boxes.root / "findings.csv"
    done = command("check", boxes.study(analysis={"permutatons": 9}), "--out", out, ok=False)
    table = dv.read_table(out).fillna("").query("severity == 'problem'")
    rows = [" ".join(row) for row in table.to_numpy()]
    for patient, words in [
        ("p0", "no dose"),
        ("p0", "Heart.nii.gz"),
        ("p1", "ct.nii.gz"),
        ("p2", "no folder"),
        ("p3", "cGy"),
        ("p4", "zero"),
        ("p5", "no CT"),
        ("p5", "dose.nii.gz"),
        ("", "only one value"),
        ("", "'permutations'"),
    ]:
        assert sum(f"problem {patient} " in row and words in row for row in rows) == 1, words
        assert words in done.stdout
    assert len(table) == 10
    assert table.fix.all()


def test_the_findings_never_replace_another_table(boxes):
    study = boxes.study()
    for _ in range(2):
        dv.check_study(study, out=boxes.root / "findings.xlsx")
    with pytest.raises(dv.DosevoxError, match="exists"):
        dv.check_study(study, out=boxes.root / "outcomes.csv")


def test_what_follows_from_a_missing_structure_depends_on_its_use(boxes):
    boxes.rename("p0", "Lung_L", "LT LUNG")
    boxes.write_mask("p1", "Lung_L", (0, 0))
    boxes.mask_file("p1", "Heart").unlink()
    boxes.mask_file("p2", "GTV").unlink()
    boxes.mask_file("p3", "Lung_R").unlink()
    found = check(
        boxes,
        registration={"structures": ["lung_l", "heart"]},
        derived={"spared": {"union": "heart", "minus": "gtv"}},
        model={"dvh": {"spared": ["Dmean"]}},
    )
    assert patients_with(found.warnings, "If it is 'LT LUNG'") == ["p0"]
    assert list(found.notes) == ["p0"]
    assert patients_with(found.problems, "None of the registration structures") == ["p1"]
    assert patients_with(found.problems, "made of 'gtv'") == ["p2"]
    assert {problem.patient for problem in found.problems} == {"p1", "p2"}


def test_a_missing_region_structure(boxes):
    boxes.mask_file("p1", "Heart").unlink()
    region = {"region": ["heart"]}
    assert patients_with(check(boxes, analysis=region).problems, "'heart'") == ["p1"]
    for registration in ({"template_patient": "p0"}, {"structures": ["heart", "lung_l"]}):
        assert not check(boxes, analysis=region, registration=registration).problems
    assert check(boxes, analysis=region, registration={"template_patient": "p1"}).problems


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"registration": {"structures": ["heart", "left lung"]}}, "Did you mean 'Lung_L'"),
        ({"analysis": {"region": ["haert"]}}, "Did you mean 'Heart'"),
        ({"registration": {"template_patient": "p9"}}, "not in the cohort"),
        ({"registration": {"atlas": "nowhere"}}, "does not exist"),
        ({"model": {"dvh": {"heart": ["Dmaen"]}}}, "Dmaen"),
        ({"analysis": {"covariates": ["age", "twice"]}}, "twice"),
        ({"model": {"columns": ["age"], "selection": "lasoo"}}, "lasoo"),
        ({"analysis": {"alpha": 0.01}}, "Outcome 'rp'"),
    ],
)
def test_settings_that_do_not_fit_the_cohort(boxes, sections, words):
    boxes.table["twice"] = 2 * boxes.table.age
    (problem,) = check(boxes, **sections).problems
    assert words in str(problem)


def test_two_candidates_stop_the_run_only_where_they_are_used(boxes):
    boxes.write_mask("p0", "lung l", (20, 30))
    assert patients_with(check(boxes).problems, "More than one") == ["p0"]
    found = check(boxes, registration={"structures": ["heart"]})
    assert (found.problems, patients_with(found.warnings, "More than one")) == ((), ["p0"])


def test_differing_schedules_need_a_quantity(boxes):
    boxes.table["fx"] = [30, 30, 30, 30, 5, None]
    dose = {"fractions_column": "fx"}
    (problem,) = check(boxes, dose=dose).problems
    assert "5 for 'p4'" in problem.cause
    assert not check(boxes, dose=dose | {"quantity": "physical"}).problems
    found = check(boxes, dose=dose | {"quantity": "eqd2", "alpha_beta_gy": 3})
    assert patients_with(found.problems, "number of fractions") == ["p5"]


def test_planted_blunders_are_flagged_and_stop_nothing(boxes):
    boxes.write_mask("p0", "Lung_L", (-50, -10))
    boxes.write_mask("p0", "Lung_R", (20, 50))
    boxes.write_mask("p1", "Heart", (0, 5))
    boxes.write_dose("p2", 30, scale=2)
    boxes.write_dose("p3", 33, columns=19)
    shutil.copy(boxes.folder("p4") / "ct.nii.gz", boxes.folder("p5"))
    found = check(boxes)
    assert not found.problems
    expected = ["swapped", "8.0 cc", "maximum dose", "50% of 'Lung_L'", "same patient as 'p5'"]
    assert [warning.patient for warning in found.warnings] == boxes.ids[:5]
    for warning, words in zip(found.warnings, expected, strict=True):
        assert words in warning.cause


def test_a_lone_organ_on_the_wrong_side(boxes):
    for patient in boxes.ids:
        boxes.rename(patient, "Heart", "SpinalCord")
        boxes.mask_file(patient, "Lung_R").unlink()
    boxes.write_mask("p2", "Lung_L", (-50, -20))
    assert patients_with(check(boxes).warnings, "swapped") == ["p2"]


def test_planning_systems_and_dose_types_that_differ_by_centre(boxes):
    boxes.table["Hospital"] = list("AAABBB")
    cohort = load_cohort(boxes.study())
    facts = {patient: patient_facts(source) for patient, source in cohort.sources.items()}
    for n, own in enumerate(facts.values()):
        own |= {"planning_system": "XY"[n > 2], "dose_type": "PHYSICAL" if n else "EFFECTIVE"}
    system, kind = review(cohort, facts).warnings
    assert "by centre (A: 3 with X; B: 3 with Y)" in system.cause
    assert "5 with PHYSICAL, 1 with EFFECTIVE" in kind.cause
    assert "by centre" not in str(review(replace(cohort, table=cohort.table[["rp"]]), facts))


@pytest.mark.slow
def test_real_patients(public_data):
    root = public_data / "head_neck"
    cohort = {"patients": root / "patients", "table": root / "outcomes.csv"}
    found = dv.check_study(dv.Study(cohort=cohort, outcome={"column": "toxicity"}))
    assert (found.problems, len(found.volumes_cc)) == ((), 98)
    assert {"LeftParotid", "RightParotid", "Brainstem"} <= set(found.registration_structures)
    cut = {patient for patient, notes in found.notes.items() if "calculation grid" in notes[0]}
    assert {"pt_99", "pt_148", "pt_173"} <= cut and len(cut) < 25
    assert set(patients_with(found.warnings, "covers only")) <= cut
    assert len([warning for warning in found.warnings if "covers only" not in warning.cause]) < 10


def test_a_broken_structure_stops_only_a_study_that_uses_it(boxes):
    shutil.copy(boxes.folder("p1") / "dose.nii.gz", boxes.mask_file("p1", "z_help"))
    found = check(boxes)
    assert (found.problems, patients_with(found.warnings, "no mask")) == ((), ["p1"])
    assert dv.extract_features(boxes.study()).Heart_volume.tolist() == pytest.approx([48] * 6)
    shutil.copy(boxes.folder("p2") / "dose.nii.gz", boxes.mask_file("p2", "Heart"))
    assert patients_with(check(boxes).problems, "no mask") == ["p2"]
    assert not check(boxes, registration={"structures": ["lung_l"]}).problems


def test_a_patient_without_structures_is_named(boxes):
    shutil.rmtree(boxes.folder("p4") / "structures")
    found = check(boxes)
    assert [problem.patient for problem in found.problems] == ["p4"]
    assert found.registration_structures == ("Heart", "Lung_L", "Lung_R")


def test_check_and_features_say_how_a_patient_was_read(boxes):
    plan = ph.plan(ion=True)
    for patient in ("p0", "p1"):
        shutil.rmtree(boxes.folder(patient))
        slices = ph.ct(ph.SLICES if patient == "p0" else (-9, -6, -3, 0, 3, 9))
        drawn = ph.structures({"Heart": ph.box()})
        ph.export(boxes.folder(patient), slices, drawn, plan, ph.dose(plan, DoseType="EFFECTIVE"))
    found = check(boxes, features={"dvh": {"*": ["Dmean"]}})
    assert "not physical: 'p0', 'p1'." in str(found) and "is resampled: 'p1'." in str(found)
    assert "'*'" not in str(found)
    assert found.table.query("cause.str.contains('Ion Plan')").patient_id.tolist() == ["p0", "p1"]
    with pytest.warns(UserWarning, match="not physical: 'p0', 'p1'"):
        table = dv.extract_features(boxes.study(), dvh={"heart": ["Dmean"]})
    assert table.heart_Dmean[0] == pytest.approx(ph.BOX_MEAN_GY)


def test_of_very_many_organs_the_largest_guide(boxes):
    grid = dv.read_volume(boxes.mask_file("p0", "Heart")).grid
    labels = np.zeros(grid.shape, np.uint8)
    labels[2:22, 5, 5:8] = np.arange(1, 61).reshape(20, 3)
    for patient in boxes.ids:
        dv.Volume(labels, grid).save(boxes.folder(patient) / "auto.nii.gz")
    found = check(boxes, labels={str(n): f"part_{n}" for n in range(1, 61)})
    assert (len(found.structures), found.problems, found.warnings) == (64, (), ())
    assert len(found.registration_structures) == 8
    assert {"Heart", "Lung_L", "Lung_R"} < set(found.registration_structures)

import shutil

import numpy as np
import pytest

import dosevox as dv
from dosevox.structures.targets import target_rank
from tests.io import phantom as ph


class Chests:
    """Six synthetic chests, of which P002 is changed."""

    def __init__(self, root):
        self.root, self.folder = root, root / "patients/P002"
        self.dose = dv.read_dose(self.folder)
        points = self.dose.grid.to_world(np.moveaxis(np.indices(self.dose.grid.shape), 0, -1))
        self.offset = points - dv.read_structures(self.folder)["ptv"].centroid_mm
        self.radius = np.linalg.norm(self.offset, axis=-1)

    def write(self, values):
        dv.Volume(values.astype(np.float32), self.dose.grid).save(self.folder / "dose.nii.gz")

    def rename_targets(self, name):
        for file in self.root.glob("patients/*/structures/ptv.nii.gz"):
            file.rename(file.with_name(f"{name}.nii.gz")) if name else file.unlink()

    def study(self, dose=None, **cohort):
        cohort |= {"patients": self.root / "patients", "table": self.root / "outcomes.csv"}
        sections = {"outcome": {"column": "toxicity"}, "analysis": {"alpha": 0.5}}
        return dv.Study(cohort=cohort, dose=dose or {}, **sections)

    def stopped(self, **settings):
        found = dv.check_study(self.study(**settings), n_jobs=1)
        return {problem.patient: problem.cause for problem in found.problems}


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return dv.thorax_cohort(6, spacing_mm=8).write(tmp_path_factory.mktemp("chests")).parent


@pytest.fixture
def chests(written, tmp_path):
    return Chests(shutil.copytree(written, tmp_path / "chests"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda a: np.roll(a, 4, axis=0), "misses its target"),
        (lambda a: np.roll(a, -4, axis=2), "misses its target"),
        (lambda a: np.roll(a, 2, axis=0)[::-1, ::-1, ::-1], "misses its target"),
        (lambda a: np.roll(a, 14, 2) * (np.arange(a.shape[2]) > 19), "beyond where it was"),
        (lambda a: a / 30, "one fraction"),
        (lambda a: a / 10, "too little"),
        (lambda a: a * 3.5, "more than any course"),
    ],
)
def test_a_likely_blunder_stops_until_it_is_kept(chests, change, words):
    chests.write(change(chests.dose.array))
    ((patient, cause),) = chests.stopped().items()
    assert patient == "P002" and words in cause
    kept = dv.check_study(chests.study(keep={"P002": "looked at"}), n_jobs=1)
    assert not kept.problems and words in kept.notes["P002"][-1]


@pytest.mark.parametrize(
    "plan",
    [
        lambda c: c.dose.array * 8 / 60,
        lambda c: 20 * np.exp(-0.004 * c.offset[..., 1]) / (1 + (c.offset[..., 0] / 60) ** 8),
        lambda c: 75 * (c.dose.array / c.dose.array.max()) ** 4,
        lambda c: c.dose.array + 20 * (np.linalg.norm(c.offset - 15, axis=-1) < 20),
        lambda c: c.dose.array + 16 * np.roll(c.dose.array, 5, axis=2) / 60,
        lambda c: np.minimum(25 * (25 / np.maximum(c.radius, 1)) ** 2, 240),
    ],
    ids=["palliative", "one field", "stereotactic", "boost", "second site", "source"],
)
def test_sound_plans_pass_with_or_without_a_target(chests, plan):
    chests.write(plan(chests))
    assert not chests.stopped()
    chests.rename_targets(None)
    assert not chests.stopped()


def test_an_implant_whose_export_is_capped_passes(chests):
    edge_mm = chests.radius[dv.read_structures(chests.folder)["ptv"].mask(chests.dose.grid)].max()
    chests.write(np.minimum(100 * (edge_mm / np.maximum(chests.radius, 1)) ** 2, 240))
    assert not chests.stopped()


def test_a_cohort_in_the_wrong_unit_stops_and_stated_fractions_explain_a_low_dose(chests):
    assert len(chests.stopped(dose={"dose_unit": "cGy"})) == 6
    assert not chests.stopped(dose={"dose_scale": 0.1, "fractions": 1})


def test_a_target_in_another_language_is_known_by_the_cohorts_doses(chests):
    chests.rename_targets("靶区")
    assert not chests.stopped()
    chests.write(np.roll(chests.dose.array, 5, axis=1))
    assert "'靶区'" in chests.stopped()["P002"]


def test_an_untreated_target_stops_nothing(chests):
    structures = chests.folder / "structures"
    for name in ("PTV old", "GTV"):
        shutil.copy(structures / "lung_left.nii.gz", structures / f"{name}.nii.gz")
    assert not chests.stopped()
    (structures / "ptv.nii.gz").rename(structures / "Volumen.nii.gz")
    assert not chests.stopped()


def test_without_a_target_the_body_shows_a_stray_dose(chests):
    chests.rename_targets(None)
    grid = chests.dose.grid
    affine = grid.affine + np.outer([0, 150, 0, 0], [0, 0, 0, 1])
    for shift in (0, 1000):
        affine[2, 3] += shift
        dv.Volume(chests.dose.array, dv.Grid(grid.shape, affine)).save(
            chests.folder / "dose.nii.gz"
        )
        assert "outside the body" in chests.stopped()["P002"]


@pytest.mark.filterwarnings("ignore::dosevox.study.features.extraction.FeatureWarning")
def test_every_path_makes_the_same_review(chests, command, tmp_path):
    chests.write(np.roll(chests.dose.array, 5, axis=0))
    study, bare = chests.study(), chests.root / "patients"
    for work in (
        lambda: dv.run_study(study, out=tmp_path / "results", n_jobs=1),
        lambda: dv.extract_features(study, n_jobs=1),
        lambda: dv.extract_features(bare, n_jobs=1),
        lambda: dv.cohort_dvhs(study, "heart", n_jobs=1),
    ):
        with pytest.raises(dv.DosevoxError, match=r"P002: The dose misses its target.*keep"):
            work()
    assert len(dv.cohort_dvhs(chests.study(keep={"p002": "seen"}), "heart", n_jobs=1)) == 6
    done = command("features", bare, "--keep", "P002", "--out", tmp_path / "f.csv", "--jobs", 1)
    assert "Kept, as asked" in done.stdout


def test_features_name_duplicates_and_leave_swapped_sides_empty(boxes):
    boxes.write_mask("p0", "Lung_L", (-50, -10))
    boxes.write_mask("p0", "Lung_R", (20, 50))
    shutil.copy(boxes.folder("p4") / "ct.nii.gz", boxes.folder("p5"))
    with pytest.warns(UserWarning, match=r"(?s)p0: Left and right look swapped.*same patient"):
        table = dv.extract_features(boxes.study())
    assert table.Lung_L_Dmean.isna().tolist() == [True] + [False] * 5
    (problem,) = dv.check_study(boxes.study(model={"dvh": {"lung_l": ["Dmean"]}})).problems
    assert (problem.patient, "swapped" in problem.cause) == ("p0", True)


def test_a_cut_through_an_organ_leaves_out_only_that_patient(chests):
    chests.write(chests.dose.array * (chests.offset[..., 2] > -15))
    assert "calculation grid" in dv.check_study(chests.study(), n_jobs=1).notes["P002"][0]
    with pytest.warns(UserWarning, match="no DVH: 'P002'"):
        assert len(dv.cohort_dvhs(chests.study(), "heart", n_jobs=1)) == 5


def test_a_cut_that_takes_the_target_too_leaves_the_rest_to_be_used(chests):
    chests.write(chests.dose.array * (chests.offset[..., 2] > 32))
    assert not chests.stopped()


def test_check_sees_a_ct_that_is_not_in_hounsfield_units(chests):
    ct = dv.read_ct(chests.folder)
    dv.Volume(ct.array + 1024, ct.grid).save(chests.folder / "ct.nii.gz")
    assert "not in Hounsfield" in chests.stopped()["P002"]


def test_which_names_are_targets():
    names = ["PTV70", "ptv_54Gy", "Zielvolumen", "HR-CTV", "GTVp", "Lung-GTV", "PTV ring", "zPTV"]
    assert list(map(target_rank, names)) == [0, 0, 0, 1, 2, None, None, None]


def test_one_stereotactic_fraction_shows_against_its_plan(tmp_path):
    for name, factor in {"whole": 1.5, "one": 0.3}.items():
        plan = ph.plan(groups=[(5, {1: 5.0, 2: 5.0})])
        ph.export(tmp_path / name, plan, ph.dose(plan, factor=factor), ph.structures())
    with pytest.raises(dv.DosevoxError, match=r"^patient one: .* beams give 50 Gy"):
        dv.extract_features(tmp_path, n_jobs=1)


def test_an_implant_in_an_image_file_is_not_taken_for_centigray(chests):
    implant = 25 * (25 / np.maximum(chests.radius, 1)) ** 2
    chests.write(implant)
    assert implant.max() > 250 and not chests.stopped()
    chests.write(100 * implant)
    assert "cGy" in chests.stopped()["P002"]


def test_a_ventricle_cannot_be_mirrored(boxes):
    boxes.table["side"] = list("LRLRLR")
    for patient in boxes.ids:
        boxes.rename(patient, "Lung_L", "Ventricle_L")
        boxes.rename(patient, "Lung_R", "Ventricle_R")
    study = boxes.study(cohort={"side_column": "side"}, analysis={"region": ["Ventricle_L"]})
    (problem,) = dv.check_study(study).problems
    assert "no mirror image" in problem.cause

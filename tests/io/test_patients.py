import pickle
import shutil
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid as uids

import dosevox as dv
from dosevox.io.patient.inventory import inspect_patient
from tests.io import phantom as ph

GRID = dv.Grid.aligned((20, 20, 20), 2, -19)
MASK_GRID = dv.Grid(
    (24, 30, 40), [[0, 0, -1, 19.5], [1, 0, 0, -9.5], [0, 1.5, 0, -17.25], [0, 0, 0, 1]]
)
METRICS = ["volume", "Dmean", "Dmin", "Dmax", "D95%", "D1cc", "V30Gy", "gEUD8"]


def image_folder(folder, suffix=".nii.gz", factor=1, label=1):
    points, fine = ph.centres(GRID), ph.centres(MASK_GRID)
    dv.Volume(ph.hu_at(points), GRID).save(folder / f"CT{suffix}")
    dv.Volume(factor * ph.dose_at(points), GRID).save(folder / f"dose{suffix}")
    box = ((fine > [-8, -5, -7.5]) & (fine < [12, 7, 4.5])).all(axis=-1)
    dv.Volume(box * np.uint8(label), MASK_GRID).save(folder / "structures" / f"Lung L{suffix}")
    return folder


@pytest.mark.parametrize(
    ("suffix", "label"), [(".nii.gz", 1), (".nii", 255), (".nrrd", 3), (".mha", 1)]
)
def test_a_mask_on_another_grid(tmp_path, suffix, label):
    patient = dv.read_patient(image_folder(tmp_path / "007", suffix, label=label))
    assert (patient.id, list(patient.structures)) == ("007", ["Lung L"])
    ph.assert_field(patient.ct, ph.hu_at)
    histogram = dv.dvh(patient.dose, patient.structures["Lung L"])
    assert histogram.volume_cc == pytest.approx(ph.BOX_CC)
    assert histogram.metric("Dmean") == pytest.approx(ph.BOX_MEAN_GY, abs=1e-3)
    for path in ("", "structures", f"structures/Lung L{suffix}"):
        assert (
            dv.read_structures(tmp_path / "007" / path)["Lung L"].volume_cc == histogram.volume_cc
        )


def test_a_dose_in_cgy(tmp_path):
    folder = image_folder(tmp_path / "p", factor=100)
    with pytest.raises(dv.DosevoxError, match=r"patient p.*dose.nii.gz.*dose_unit"):
        dv.read_patient(folder)
    ph.assert_field(dv.read_patient(folder, dose_unit="cGy").dose, ph.dose_at)
    ph.assert_field(dv.read_dose(folder / "dose.nii.gz", dose_unit="Gy"), ph.dose_at, factor=100)


def test_what_is_no_dose_and_no_mask(tmp_path):
    folder = image_folder(tmp_path)
    with pytest.raises(dv.DosevoxError, match="no dose"):
        dv.read_dose(folder / "CT.nii.gz")
    with pytest.raises(dv.DosevoxError, match=r"dose.nii.gz.*no mask"):
        dv.read_structures(folder / "dose.nii.gz")
    with pytest.raises(dv.DosevoxError, match="Plans are chosen"):
        dv.read_dose(folder, plans="Boost")
    shutil.copy(folder / "dose.nii.gz", folder / "dose.nrrd")
    with pytest.raises(dv.DosevoxError, match="Several files hold 'dose'"):
        dv.read_patient(folder)


def test_what_is_lacking(tmp_path):
    with pytest.raises(dv.DosevoxError, match="no CT, structures or dose"):
        dv.read_patient(tmp_path)
    with pytest.raises(dv.DosevoxError, match="no such folder"):
        dv.read_patient(tmp_path / "absent")
    patient = dv.read_patient(ph.export(tmp_path, ph.ct()))
    assert patient.dose is None and not patient.structures and patient.structures.get("a") is None
    with pytest.raises(dv.DosevoxError, match="not an option"):
        dv.read_patient(tmp_path, plan="a")


def test_structures_are_lazy_picklable_and_shared_by_threads(tmp_path):
    folder = image_folder(tmp_path / "p")
    (folder / "structures/Bad.nii.gz").write_bytes(b"bad")
    structures = pickle.loads(pickle.dumps(dv.read_patient(folder))).structures
    with ThreadPoolExecutor(4) as pool:
        assert len({id(one) for one in pool.map(structures.get, ["Lung L"] * 8)}) == 1
    with pytest.raises(dv.DosevoxError, match=r"patient p.*Bad.nii.gz"):
        structures["Bad"]
    assert [problem.file for problem in inspect_patient(folder).problems] == [
        str(folder / "structures/Bad.nii.gz")
    ]


def test_the_anatomy_needs_no_choice_of_plan(tmp_path):
    folder = ph.export(tmp_path, ph.ct(), ph.structures(), ph.dose(), ph.dose(factor=2))
    assert dv.read_ct(folder).grid.shape == (41, 33, 9)
    assert dv.read_structures(folder)["Box"].volume_cc == pytest.approx(ph.BOX_CC)


def test_the_inventory(tmp_path, monkeypatch):
    folder = ph.whole_export(tmp_path / "a")
    ph.export(folder, ph.structures({"Box": ph.box(), "Iso": []}))
    monkeypatch.setattr(np, "fromfile", None)
    found = inspect_patient(folder)
    assert (found.problems, found.has_ct, found.has_dose) == ((), True, True)
    assert (found.structure_names, found.empty_structures) == (("Box",), ("Iso",))
    assert (found.planning_system, found.dose_type, found.fractions) == ("Maker", "PHYSICAL", 30)
    assert {path.name for path in found.dose_files} == {"RTDOSE1.dcm", "RTPLAN1.dcm"}
    assert len(found.anatomy_files) == len(ph.SLICES) + 1
    assert not any(word in repr(found).lower() for word in ("secret", "mrn4711", "19500607"))


def test_one_patient_under_two_ids(tmp_path):
    forms = {
        "first": {},
        "renamed": {"PatientID": "X"},
        "rescanned": {"SeriesInstanceUID": "1.2.8"},
        "other": {"PatientID": "Y", "SeriesInstanceUID": "1.2.9"},
    }
    first, *rest = (
        inspect_patient(ph.export(tmp_path / name, ph.ct(**form))).identity
        for name, form in forms.items()
    )
    shared = [[token.split(":")[0] for token in first & tokens] for tokens in rest]
    assert shared == [["scan"], ["person"], []]


def curved_dose(points):
    return 20 + 25 * np.exp(-((points - [3, -2, 1]) ** 2 @ [1, 2, 0.5]) / 200)


def phantom_metrics(folder, ct_turn=ph.SUPINE, dose_turn=ph.SUPINE, random=None):
    def shuffled(values):
        return random.sample(list(values), len(values)) if random else list(values)

    loops = [ph.circle(r, z, (2, 1), 40) for z in (-6, -3, 0, 3) for r in (10 + z / 2, 3)]
    if random:
        loops = [
            np.roll(loop, random.randrange(40), 0)[:: random.choice([1, -1])] for loop in loops
        ]
    swapped = -1 if dose_turn[0] == 0 else 1
    dose = ph.dose(
        field=curved_dose,
        orientation=dose_turn,
        heights=range(-16, 17, 4)[:: random.choice([1, -1]) if random else 1],
        spacing=(2.5, 4.0)[::swapped],
        shape=(17, 13)[::swapped],
    )
    files = [
        *ph.ct(shuffled(ph.SLICES), orientation=ct_turn),
        ph.structures({"a": shuffled(loops)}),
        dose,
    ]
    for index, file in enumerate(shuffled(files)):
        path = folder.joinpath(*"abc"[: random.randrange(4) if random else 0], str(index))
        path.parent.mkdir(parents=True, exist_ok=True)
        if random and random.random() < 0.5:
            file.file_meta.TransferSyntaxUID = uids.ImplicitVRLittleEndian
        pydicom.dcmwrite(path, file, enforce_file_format=True)
    patient = dv.read_patient(folder)
    return [dv.dvh(patient.dose, patient.structures["a"]).metric(name) for name in METRICS]


@pytest.fixture(scope="module")
def plain_metrics(tmp_path_factory):
    return phantom_metrics(tmp_path_factory.mktemp("plain"))


turns = st.sampled_from(list(ph.ORIENTATIONS.values()))


@given(turns, turns, st.randoms(use_true_random=False))
def test_the_dvh_is_the_same_in_any_layout(tmp_path_factory, plain_metrics, ct, dose, random):
    found = phantom_metrics(tmp_path_factory.mktemp("layout"), ct, dose, random)
    assert found == pytest.approx(plain_metrics, rel=1e-6)


@pytest.mark.slow
def test_a_clinical_export_reads_as_it_is_unpacked(public_data, tmp_path):
    with tarfile.open(public_data / "dicom/LUNG1-003.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    patient = dv.read_patient(tmp_path)
    assert patient.dose.array.max() == pytest.approx(66.9, abs=0.05)
    assert patient.fractions == 30
    lung = patient.ct.array[patient.structures["Lung L"].mask(patient.ct.grid)]
    assert np.median(lung) < -700
    assert dv.dvh(patient.dose, patient.structures["GTV-1"]).metric("D95%") > 57

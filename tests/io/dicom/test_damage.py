import numpy as np
import pytest
from pydicom import uid as uids

import dosevox as dv
from dosevox.io.patient.inventory import inspect_patient
from tests.io import phantom as ph

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FILES = ["CT1.dcm", "CT5.dcm", "RTDOSE1.dcm", "RTSTRUCT1.dcm", "RTPLAN1.dcm"]


def answers(folder):
    patient = dv.read_patient(folder)
    histogram = dv.dvh(patient.dose, patient.structures["Box"])
    return patient.ct.array.sum(), histogram.volume_cc, histogram.metric("Dmean"), patient.fractions


@pytest.mark.parametrize("name", FILES)
def test_a_truncated_file_is_named_or_changes_nothing(tmp_path, name):
    folder = ph.whole_export(tmp_path / "p7")
    expected, content = answers(folder), (folder / name).read_bytes()
    for size in np.random.default_rng(0).integers(132, min(len(content), 1500), 40):
        (folder / name).write_bytes(content[:size])
        try:
            # A plan that ends exactly between two elements is whole, and states no fractions.
            assert answers(folder) in (expected, (*expected[:3], None)), size
        except dv.DosevoxError as error:
            assert "patient p7" in str(error) and name in str(error) and "Fix:" in str(error), size
            assert "Secret" not in str(error)
            assert inspect_patient(folder).problems == error.problems


@pytest.mark.parametrize("name", FILES)
def test_garbled_bytes_raise_only_our_error(tmp_path, name):
    folder = ph.whole_export(tmp_path)
    content, rng = (folder / name).read_bytes(), np.random.default_rng(1)
    for _ in range(40):
        garbled = bytearray(content)
        for place in rng.integers(132, min(len(content), 1200), 2):
            garbled[place] = rng.integers(256)
        (folder / name).write_bytes(garbled)
        inspect_patient(folder)
        try:
            patient = dv.read_patient(folder)
            assert all(one.volume_cc >= 0 for one in patient.structures.values())
        except dv.DosevoxError as error:
            assert "Fix:" in str(error)


@pytest.mark.parametrize("size", [0, 100])
def test_a_file_cut_within_its_preamble(tmp_path, size):
    (ph.whole_export(tmp_path) / "CT5.dcm").write_bytes(bytes(size))
    with pytest.raises(dv.DosevoxError, match=r"CT5.dcm.*truncated"):
        dv.read_patient(tmp_path)


def test_a_truncated_compressed_slice(tmp_path):
    slices = ph.ct()
    slices[0].compress(uids.RLELossless)
    path = ph.export(tmp_path, slices) / "CT1.dcm"
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(dv.DosevoxError, match=r"CT1.dcm.*damaged"):
        dv.read_ct(tmp_path)


@pytest.mark.parametrize(
    "claim", [{"Rows": 65535, "Columns": 65535}, {"NumberOfFrames": 2 * 10**9}, {"Rows": 3000}]
)
def test_an_absurd_size_is_refused(tmp_path, claim):
    with pytest.raises(dv.DosevoxError, match=r"limit is|bytes of pixels"):
        dv.read_dose(ph.export(tmp_path, ph.dose(**claim)))


def test_one_damaged_part_hides_no_other(tmp_path):
    folder = ph.export(tmp_path, ph.ct((0, 3, 6, 30)), ph.dose(DoseUnits="RELATIVE"))
    with pytest.raises(dv.DosevoxError) as caught:
        dv.read_patient(folder)
    assert len(caught.value.problems) == 2
    assert inspect_patient(folder).problems == caught.value.problems


def test_a_file_of_the_wrong_kind(tmp_path):
    folder = ph.whole_export(tmp_path)
    with pytest.raises(dv.DosevoxError, match="RTPLAN file, not RTDOSE"):
        dv.read_dose(folder / "RTPLAN1.dcm")
    with pytest.raises(dv.DosevoxError, match="Cannot open"):
        dv.read_structures(folder / "absent.dcm")

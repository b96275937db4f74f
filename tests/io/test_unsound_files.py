"""Files that a library reads without complaint, and wrongly."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid as uids
from pydicom.encaps import encapsulate

import dosevox as dv
from dosevox.io.patient.inventory import inspect_patient
from dosevox.registration.field_files import read_field, write_field
from tests.io import phantom as ph

VALUES = np.arange(24, dtype="<f4")
NRRD = {
    "space": "left-posterior-superior",
    "space directions": "(2,0,0) (0,2,0) (0,0,3)",
    "space origin": "(1,2,3)",
}


def nrrd(folder, fields):
    lines = ["NRRD0004", "type: float", "dimension: 3", "sizes: 2 3 4", "endian: little"]
    lines += ["encoding: raw", *(f"{key}: {value}" for key, value in fields.items() if value)]
    (folder / "a.nrrd").write_bytes("\n".join([*lines, "", ""]).encode() + VALUES.tobytes())
    return folder / "a.nrrd"


def mha(folder, *lines):
    head = ["ObjectType = Image", "NDims = 3", *lines, "DimSize = 2 3 4", "ElementType = MET_FLOAT"]
    text = "\n".join([*head, "ElementDataFile = LOCAL", ""])
    (folder / "a.mha").write_bytes(text.encode() + VALUES.tobytes())
    return folder / "a.mha"


@pytest.mark.parametrize(("unit", "mm"), [("mm", 1), ("cm", 10), ("m", 1000), ("um", 1e-3)])
def test_lengths_are_taken_to_millimetres(tmp_path, unit, mm):
    files = [
        nrrd(tmp_path, NRRD | {"space units": f'"{unit}" "{unit}" "{unit}"'}),
        mha(tmp_path, "Offset = 1 2 3", "ElementSpacing = 2 2 3", f"DistanceUnits = {unit}"),
    ]
    for file in files:
        corner = dv.read_volume(file).grid.to_world([1, 1, 1])
        np.testing.assert_allclose(corner, np.multiply([3, 4, 6], mm))


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"spacings": "2 2 3"},
        NRRD | {"space origin": None},
        NRRD | {"space": "3D-right-handed"},
        NRRD | {"space units": '"inch" "inch" "inch"'},
    ],
)
def test_an_nrrd_that_does_not_place_its_voxels(tmp_path, fields):
    with pytest.raises(dv.DosevoxError, match=r"a\.nrrd.*(no geometry|known unit)"):
        dv.read_volume(nrrd(tmp_path, fields))


def test_a_metaimage_that_does_not_place_its_voxels(tmp_path):
    with pytest.raises(dv.DosevoxError, match="no geometry"):
        dv.read_volume(mha(tmp_path))


@pytest.mark.parametrize("name", ["Ös2.nrrd", "Müller/a.mha", "患者/食道.nrrd"])
def test_itk_sees_only_ascii_paths(tmp_path, monkeypatch, name):
    """On Windows it opens no others."""

    def guarded(function):
        def call(*arguments, **options):
            assert all(text.isascii() for text in arguments if isinstance(text, str))
            return function(*arguments, **options)

        return call

    monkeypatch.setattr(sitk, "WriteImage", guarded(sitk.WriteImage))
    monkeypatch.setattr(sitk, "ReadImage", guarded(sitk.ReadImage))
    reader = sitk.ImageFileReader
    monkeypatch.setattr(reader, "SetFileName", guarded(reader.SetFileName))
    volume = dv.Volume(VALUES.reshape(2, 3, 4), dv.Grid.aligned((2, 3, 4), 2))
    volume.save(tmp_path / name)
    np.testing.assert_array_equal(dv.read_volume(tmp_path / name).array, volume.array)
    write_field(np.ones((2, 3, 4, 3)), volume.grid, tmp_path / name)
    assert (read_field(tmp_path / name)[0] == 1).all()


@pytest.mark.parametrize("unit", ["ED", "MGML", "US"])
def test_a_ct_that_says_it_is_not_in_hounsfield_units(tmp_path, unit):
    ph.export(tmp_path, ph.ct(RescaleType=unit))
    for path in (tmp_path, tmp_path / "CT1.dcm"):
        with pytest.raises(dv.DosevoxError, match=f"RescaleType is {unit}"):
            dv.read_ct(path)
    assert "RescaleType" in inspect_patient(tmp_path).problems[0].cause
    ph.assert_field(dv.read_volume(tmp_path), ph.hu_at, atol=0.03)


def test_jpeg_xl_is_refused_by_its_name(tmp_path):
    slices = ph.ct()
    for one in slices:
        one.PixelData = encapsulate([b"\xff\x0a" * 20])
        one.file_meta.TransferSyntaxUID = uids.JPEG2000MCLossless
    for file in ph.export(tmp_path, slices).iterdir():
        # The names are padded to one length, and pydicom cannot write the new one.
        old = uids.JPEG2000MCLossless.encode()
        start = file.read_bytes().replace(b"UI\x16\0" + old, b"UI\x18\x001.2.840.10008.1.2.4.110\0")
        length = int.from_bytes(start[140:144], "little") + 2
        file.write_bytes(start[:140] + length.to_bytes(4, "little") + start[144:])
    with pytest.raises(dv.DosevoxError, match="JPEG XL") as caught:
        dv.read_ct(tmp_path)
    assert "damaged" not in str(caught.value)


def test_a_big_endian_dose_of_32_bits_is_refused(tmp_path):
    dose = ph.dose()
    dose.file_meta.TransferSyntaxUID = uids.ExplicitVRBigEndian
    pydicom.dcmwrite(tmp_path / "dose.dcm", dose, enforce_file_format=True)
    with pytest.raises(dv.DosevoxError, match="big endian"):
        dv.read_dose(tmp_path)


@pytest.mark.parametrize("fault", ["short", "letters"])
def test_a_broken_contour_spoils_only_its_structure(tmp_path, fault):
    broken = ph.contour(ph.rectangle(777.5, 3, 1, 3, 0))
    if fault == "short":
        broken.ContourData = broken.ContourData[:-1]
    ph.export(tmp_path, ph.dose(), ph.structures({"Box": ph.box(), "Gland": [broken]}))
    if fault == "letters":
        file = tmp_path / "RTSTRUCT1.dcm"
        file.write_bytes(file.read_bytes().replace(b"777.5", b"  nan"))
    patient = dv.read_patient(tmp_path)
    assert patient.structures["Box"].volume_cc == pytest.approx(ph.BOX_CC)
    assert "'Gland' cannot be read" in patient.notes[0]
    with pytest.raises(dv.DosevoxError, match="'Gland' is damaged"):
        patient.structures["Gland"]
    with pytest.warns(UserWarning, match="Gland"):
        assert dv.extract_features(tmp_path).Box_Dmean[0] == pytest.approx(ph.BOX_MEAN_GY)


@pytest.mark.parametrize("with_ct", [True, False])
def test_filled_in_slices_are_noted(tmp_path, with_ct):
    drawn = {"Full": ph.box(ph.SLICES), "Sparse": ph.box((-6, 0, 6)), "Two": ph.box((-9, -6, 6, 9))}
    patient = dv.read_patient(ph.export(tmp_path, ph.ct() * with_ct, ph.structures(drawn)))
    assert patient.structures["Sparse"].volume_cc == pytest.approx(20 * 12 * 15 / 1000)
    assert ["'Sparse' skips slices" in note for note in patient.notes] == [True]


def test_a_dvh_of_parts_from_two_frames_of_reference(tmp_path):
    ph.export(tmp_path, ph.dose(), ph.structures(frame="1.2.3.999"))
    box = dv.read_structures(tmp_path / "RTSTRUCT1.dcm")["Box"]
    for structure in (box, box.union(box)):
        with pytest.raises(dv.DosevoxError, match="frame of reference"):
            dv.dvh(dv.read_dose(tmp_path / "RTDOSE1.dcm"), structure)
    trusted = dv.read_dose(tmp_path / "RTDOSE1.dcm", ignore_frame_of_reference=True)
    assert dv.dvh(trusted, box).metric("Dmean") == pytest.approx(ph.BOX_MEAN_GY)

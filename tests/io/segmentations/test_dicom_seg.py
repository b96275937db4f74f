import numpy as np
import pydicom
import pytest

import dosevox as dv
from tests.io import phantom as ph
from tests.io.segmentations.seg_files import write_seg


def patient_with(folder, masks_of, form="BINARY", *, ct_options=None, **options):
    """The CT's grid, and masks on it. Our reader orders slices along their normal."""
    images = ph.ct(**(ct_options or {}))
    grid = dv.read_ct(ph.export(folder, images)).grid
    masks = masks_of(ph.centres(grid))
    order = [round(grid.to_index(image.ImagePositionPatient)[2]) for image in images]
    frames = {name: mask.T[order] for name, mask in masks.items()}
    write_seg(folder / "seg.dcm", images, frames, form, **options)
    return grid, masks


def apart(points):
    x, y, z = np.moveaxis(points, -1, 0)
    return {"Herz": (x > 1) & (y < 3) & (abs(z) > 4) & (z < 10), "GTV": (x < -2) & (abs(z) < 4)}


def overlapping(points):
    return apart(points) | {"ball": np.linalg.norm(points, axis=-1) < 8}


@pytest.mark.parametrize("orientation", ph.ORIENTATIONS.values(), ids=list(ph.ORIENTATIONS))
@pytest.mark.parametrize(
    ("form", "masks_of"),
    [("BINARY", overlapping), ("FRACTIONAL", overlapping), ("LABELMAP", apart)],
)
def test_each_form_gives_its_masks(tmp_path, form, masks_of, orientation):
    grid, masks = patient_with(tmp_path, masks_of, form, ct_options={"orientation": orientation})
    alone = dv.read_structures(tmp_path / "seg.dcm")
    for structures in (dv.read_patient(tmp_path).structures, alone):
        assert list(structures) == list(masks)
        for name, mask in masks.items():
            assert np.array_equal(structures[name].mask(grid), mask)
            assert structures[name].volume_cc == pytest.approx(mask.sum() * grid.voxel_cc, rel=1e-4)


@pytest.mark.parametrize(("meaning", "share"), [("OCCUPANCY", 0.2), ("PROBABILITY", 0)])
def test_only_an_occupancy_is_a_share_of_the_voxel(tmp_path, meaning, share):
    def faint(points):
        return {"GTV": np.where(apart(points)["GTV"], 1, 0.2 * apart(points)["Herz"])}

    grid, masks = patient_with(tmp_path, faint, "FRACTIONAL", fractional_type=meaning)
    voxels = (masks["GTV"] == 1).sum() + share * (masks["GTV"] == 0.2).sum()
    assert dv.read_structures(tmp_path)["GTV"].volume_cc == pytest.approx(voxels * grid.voxel_cc)


def test_compressed_frames_and_an_empty_segment(tmp_path):
    def with_empty(points):
        return apart(points) | {"none": points[..., 0] > 999}

    syntax = pydicom.uid.RLELossless
    grid, masks = patient_with(tmp_path, with_empty, "LABELMAP", transfer_syntax_uid=syntax)
    structures = dv.read_structures(tmp_path)
    assert np.array_equal(structures["Herz"].mask(grid), masks["Herz"])
    assert structures["none"].volume_cc == 0


def edit(path, change):
    dataset = pydicom.dcmread(path)
    change(dataset)
    dataset.save_as(path)


def test_another_frame_of_reference_is_refused_or_passed_over_with_a_note(tmp_path):
    folder = tmp_path / "P3"
    patient_with(folder, apart)
    edit(folder / "seg.dcm", lambda seg: setattr(seg, "FrameOfReferenceUID", "1.9"))
    with pytest.raises(dv.DosevoxError, match=r"P3.*seg\.dcm.*frame of reference"):
        dv.read_patient(folder)
    assert "GTV" in dv.read_patient(folder, ignore_frame_of_reference=True).structures
    patient = dv.read_patient(ph.export(folder, ph.structures()))
    assert "GTV" not in patient.structures
    assert any("seg.dcm" in note and "frame of reference" in note for note in patient.notes)


def test_a_label_that_no_segment_describes_is_refused(tmp_path):
    patient_with(tmp_path, apart, "LABELMAP")
    edit(tmp_path / "seg.dcm", lambda seg: seg.SegmentSequence.pop())
    with pytest.raises(dv.DosevoxError, match="Label 2 has no name"):
        dv.read_structures(tmp_path)["Herz"]

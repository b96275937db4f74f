import numpy as np
import pydicom
import pytest
from rt_utils import RTStructBuilder

import dosevox as dv
from tests.io import phantom as ph


def ball(grid, radius=9, centre=(2, -3, 1)):
    return np.linalg.norm(ph.centres(grid) - centre, axis=-1) <= radius


@pytest.mark.parametrize("orientation", ["supine", "prone", "feet first"])
def test_rt_utils_reads_the_same_mask(tmp_path, orientation):
    slices = squared(ph.ct(orientation=ph.ORIENTATIONS[orientation]))
    folder = ph.export(tmp_path / "ct", slices)
    grid = dv.read_ct(folder).grid
    shell = ball(grid) & ~ball(grid, 5)
    dv.write_rtstruct({"Région": dv.Volume(shell, grid)}, folder, tmp_path / "rs.dcm")
    back = dv.read_structures(tmp_path / "rs.dcm")["Région"]
    assert np.array_equal(back.mask(grid), shell)
    assert back.volume_cc == pytest.approx(shell.sum() * grid.voxel_cc, 0.005)
    theirs = RTStructBuilder.create_from(str(folder), str(tmp_path / "rs.dcm"))
    assert np.array_equal(theirs.get_roi_mask_by_name("Région").transpose(1, 0, 2), shell)


def squared(slices):
    """rt-utils takes all images for square."""
    for image in slices:
        image.PixelData = image.pixel_array[:, :33].tobytes()
        image.Columns, image.PixelSpacing = 33, [2, 2]
    return slices


@pytest.mark.filterwarnings("ignore:.FileDataset.is_:DeprecationWarning")  # Raised by rt-utils.
def test_we_read_what_rt_utils_writes(tmp_path):
    folder = ph.export(tmp_path, squared(ph.ct()))
    mask = np.zeros((33, 33, len(ph.SLICES)), bool)
    mask[5:16, 8:29, 2:6] = True
    theirs = RTStructBuilder.create_new(str(folder))
    theirs.add_roi(mask, name="Block")
    theirs.save(str(folder / "rs.dcm"))
    block = dv.read_patient(folder).structures["Block"]
    # Its contours run through the centres of the outermost pixels.
    assert block.bounds_mm == pytest.approx(np.array([[-4, -22, -7.5], [36, -2, 4.5]]), abs=1e-3)
    assert block.volume_cc == pytest.approx(40 * 20 * 12 / 1000, 1e-4)


@pytest.mark.parametrize(
    "slices",
    [
        lambda: ph.ct(orientation=ph.ORIENTATIONS["left decubitus"]),
        lambda: ph.ct((-12, -9, -6, -4, -2, 0, 2, 4, 7, 10, 13)),
        lambda: ph.ct(orientation=(1, 0, 0, 0, 0.96, -0.28)),
    ],
    ids=["decubitus", "uneven", "tilted"],
)
def test_a_mask_on_another_grid_lands_on_the_slices(tmp_path, slices):
    folder = ph.export(tmp_path, images := slices())
    grid = dv.Grid.aligned((50, 50, 50), (0.7, -0.6, 0.5), (-15, 12, -11))
    masks = {"Ball": dv.Volume(ball(grid), grid), "None": dv.Volume(ball(grid, 0), grid)}
    assert dv.write_rtstruct(masks, folder, folder / "rs.dcm") == ("None",)
    back = dv.read_patient(folder).structures["Ball"]
    # Six slices of 3 mm, with pixels of 2 mm, cannot render a ball more closely.
    assert back.volume_cc == pytest.approx(4 / 3 * np.pi * 0.729, 0.05)
    assert back.centroid_mm == pytest.approx([2, -3, 1], abs=0.25)
    written = pydicom.dcmread(folder / "rs.dcm")
    assert (written.PatientID, written.StudyInstanceUID) == ("MRN4711", "1.2.3.1")
    by_uid = {image.SOPInstanceUID: image for image in images}
    for contour in written.ROIContourSequence[0].ContourSequence:
        image = by_uid[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        points = np.reshape(contour.ContourData, (-1, 3)) - np.array(image.ImagePositionPatient)
        assert np.abs(points @ normal).max() < 2e-3


def test_writes_repeat_and_spare_the_inputs(tmp_path):
    folder = ph.whole_export(tmp_path / "p")
    structures = dv.read_structures(folder)
    for name in "ab":
        dv.write_rtstruct(structures, folder, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with pytest.raises(dv.DosevoxError, match="is an input"):
        dv.write_rtstruct(structures, folder, folder / "RTSTRUCT1.dcm")
    with pytest.raises(dv.DosevoxError, match="cannot store"):
        dv.write_rtstruct({"a\\b": structures["Box"]}, folder, tmp_path / "c")
    with pytest.raises(dv.DosevoxError, match="NIfTI instead"):
        dv.write_rtstruct(structures, ph.export(tmp_path / "q", ph.dose()), tmp_path / "c")

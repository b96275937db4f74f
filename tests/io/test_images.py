import gzip
import time

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import dosevox as dv
from dosevox.io.images.formats import read_grid, read_maps
from tests.io import phantom as ph

TO_RAS = np.diag([-1.0, -1, 1, 1])
TURNED = dv.Grid((9, 8, 7), [[0, 0, -3, 9], [2, 0, 0, -7], [0, -2.5, 0, 8], [0, 0, 0, 1]])
OBLIQUE = dv.Grid((9, 8, 7), [[1.6, -1.5, 0, 1], [1.2, 2, 0, -7], [0, 0, -3, 8], [0, 0, 0, 1]])
SUFFIXES = [".nii", ".nii.gz", ".nrrd", ".mha"]


def field(grid):
    return dv.Volume(ph.dose_at(ph.centres(grid)).astype(np.float32), grid)


def assert_sitk_field(image):
    index = (5, 3, 2)
    point = np.array(image.TransformIndexToPhysicalPoint(index))
    assert image[index] == pytest.approx(ph.dose_at(point), abs=1e-4)


@pytest.mark.parametrize("grid", [TURNED, OBLIQUE])
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("dtype", ["<i2", ">f4", "<f8"])
def test_nifti_in_any_order_and_scaling(tmp_path, grid, kind, dtype):
    header = kind.header_class(endianness=dtype[0])
    image = kind(field(grid).array[..., None], TO_RAS @ grid.affine, header, dtype=np.dtype(dtype))
    image.to_filename(tmp_path / "a.nii.gz")
    volume = dv.read_volume(tmp_path / "a.nii.gz")
    ph.assert_field(volume, ph.dose_at)
    assert volume.array.flags.c_contiguous and volume.array.flags.writeable


def test_the_sform_leads_and_the_qform_follows(tmp_path):
    image = nibabel.Nifti1Image(field(TURNED).array, None)
    image.to_filename(tmp_path / "none.nii")
    with pytest.raises(dv.DosevoxError, match="left and right"):
        dv.read_volume(tmp_path / "none.nii")
    image.set_qform(TO_RAS @ OBLIQUE.affine, 1)
    image.to_filename(tmp_path / "q.nii")
    assert read_grid(tmp_path / "q.nii").matches(OBLIQUE)
    image.set_sform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ TO_RAS @ TURNED.affine, 2)
    image.to_filename(tmp_path / "mirrored.nii")
    with pytest.raises(dv.DosevoxError, match="handedness"):
        dv.read_volume(tmp_path / "mirrored.nii")
    image.set_qform(TO_RAS @ np.diag([-1, 1, 1, 1]) @ OBLIQUE.affine, 1)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "s.nii")
    assert read_grid(tmp_path / "s.nii").matches(TURNED)


@pytest.mark.parametrize("grid", [TURNED, OBLIQUE])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_itk_reads_what_we_write_and_we_what_it_writes(tmp_path, grid, suffix):
    field(grid).save(ours := tmp_path / f"ours{suffix}")
    assert_sitk_field(image := sitk.ReadImage(ours))
    sitk.WriteImage(image, theirs := tmp_path / f"theirs{suffix}")
    ph.assert_field(dv.read_volume(theirs), ph.dose_at)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_writes_repeat_and_keep_nan(tmp_path, suffix, monkeypatch):
    volume = field(TURNED)
    volume.array[1, 2, 3] = np.nan
    volume.save(first := tmp_path / f"a{suffix}")
    monkeypatch.setattr(time, "time", lambda: 1e9)
    volume.save(second := tmp_path / f"b{suffix}")
    assert first.read_bytes() == second.read_bytes()
    assert np.array_equal(dv.read_volume(first).array, volume.array, equal_nan=True)


def test_conversions():
    volume = field(OBLIQUE)
    assert_sitk_field(volume.to_sitk())
    assert volume.to_nibabel().affine == pytest.approx(TO_RAS @ OBLIQUE.affine, abs=1e-6)
    ph.assert_field(dv.Volume.from_sitk(volume.to_sitk()), ph.dose_at)
    ph.assert_field(dv.Volume.from_nibabel(volume.to_nibabel()), ph.dose_at)
    mask = dv.Volume(volume.array > 30, OBLIQUE)
    assert np.array_equal(dv.Volume.from_sitk(mask.to_sitk()).array, mask.array)
    with pytest.raises(dv.DosevoxError, match="three-dimensional"):
        dv.Volume.from_sitk(sitk.Image(4, 4, sitk.sitkUInt8))


def test_four_dimensions(tmp_path):
    stack = field(TURNED).array[..., None] * np.arange(1, 4, dtype=np.float32)
    nibabel.Nifti1Image(stack, TO_RAS @ TURNED.affine).to_filename(path := tmp_path / "all.nii.gz")
    maps = read_maps(path)
    assert len(maps) == 3 and maps.grid.matches(TURNED)
    assert np.array_equal(np.stack(list(maps), axis=-1), stack)
    with pytest.raises(dv.DosevoxError, match="holds 3 images"):
        dv.read_volume(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("share", [0, 0.05, 0.6, 0.97])
def test_truncated_files(tmp_path, suffix, share):
    field(OBLIQUE).save(path := tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    for read in (dv.read_volume, read_grid):
        with pytest.raises(dv.DosevoxError, match=rf"a\{suffix}.*damaged.*Fix"):
            read(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_whole_file_gives_its_grid_without_its_voxels(tmp_path, suffix, monkeypatch):
    field(OBLIQUE).save(path := tmp_path / f"a{suffix}")
    monkeypatch.setattr("dosevox.io.images.formats._read_stored", None)
    assert read_grid(path).matches(OBLIQUE)


def test_a_wrong_checksum(tmp_path):
    content = bytearray(gzip.compress(field(TURNED).to_nibabel().to_bytes(), 0))
    content[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(content)
    with pytest.raises(dv.DosevoxError, match="damaged"):
        dv.read_volume(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("size", [900, 30000])
def test_absurd_sizes(tmp_path, size):
    header = field(TURNED).to_nibabel().header
    header.set_data_shape((size,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(999)))
    (tmp_path / "a.mha").write_text(
        f"ObjectType = Image\nNDims = 3\nDimSize = {size} {size} {size}\n"
        "ElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    )
    for name in ("a.nii.gz", "a.mha"):
        with pytest.raises(dv.DosevoxError, match=r"limit is|too short"):
            read_grid(tmp_path / name)

"""Other programs read our files as we mean them."""

import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import dosevox as dv
from dosevox.results.untested import read_map, write_map
from dosevox.structures.outlines import keyholed, outlines
from tests.io import phantom as ph

needs_plastimatch = pytest.mark.skipif(not shutil.which("plastimatch"), reason="not installed")


@pytest.mark.parametrize(
    ("name", "neutral"),
    [("p_tfce", 1), ("p_max_t_by_sex", 1), ("odds_ratio", 1), ("hazard_ratio", 1), ("t", 0)],
)
def test_untested_voxels_show_no_effect_in_itk_and_come_back_as_nan(tmp_path, name, neutral):
    values = np.array([np.nan, 0.01, 1, np.nan], np.float32).reshape(2, 2, 1).repeat(2, axis=2)
    write_map(name, dv.Volume(values, dv.Grid.aligned(values.shape, 1)), tmp_path)
    path = tmp_path / f"maps/{name}.nii.gz"
    theirs = np.nan_to_num(sitk.GetArrayFromImage(sitk.ReadImage(path)).T)
    assert np.array_equal(theirs, np.nan_to_num(values, nan=neutral))
    assert np.array_equal(read_map(path).array, values, equal_nan=True)


@pytest.mark.parametrize("seed", range(8))
def test_keyholes_keep_the_area_and_leave_no_loose_hole(seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 30)), seed % 3 / 2)
    shares = np.clip(3 * field + 0.9, 0, 1) if seed % 2 else 1.0 * (field > -0.2)
    loops = outlines(shares)
    before, after = (
        np.array(
            [np.sum(x * np.roll(y, -1) - y * np.roll(x, -1)) for x, y in map(np.transpose, each)]
        )
        for each in (loops, keyholed(loops))
    )
    assert before.min() < 0 < after.min()
    assert after.sum() == pytest.approx(before.sum())


@needs_plastimatch
def test_plastimatch_reads_holes_and_the_islands_in_them(tmp_path):
    folder = ph.export(tmp_path / "ct", ph.ct())
    ct = dv.read_ct(folder)
    mask = np.zeros(ct.grid.shape, bool)
    mask[3:30, 3:30, 2:6] = True
    mask[6:16, 6:20, 2:5] = mask[20:25, 8:12, 3:6] = False
    mask[9:12, 9:14, 2:6] = True
    dv.write_rtstruct({"ring": dv.Volume(mask, ct.grid)}, folder, tmp_path / "rs.dcm")
    ct.save(tmp_path / "ct.nii.gz")
    options = "--input rs.dcm --fixed ct.nii.gz --output-prefix out --prefix-format nii.gz"
    subprocess.run(["plastimatch", "convert", *options.split()], cwd=tmp_path, check=True)
    assert np.array_equal(dv.read_volume(tmp_path / "out/ring.nii.gz").array > 0, mask)
    assert np.array_equal(dv.read_structures(tmp_path / "rs.dcm")["ring"].mask(ct.grid), mask)

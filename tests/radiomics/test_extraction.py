import logging
import re
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import dosevox as dv
from dosevox.radiomics.mirp_engine import mirp_settings
from dosevox.radiomics.options import AGGREGATIONS, FAMILIES, RadiomicsOptions

UNFILTERED = {"log_sigmas_mm": (), "wavelet": "none"}
QUICK = {"families": ("morphology", "statistics", "glszm"), "log_sigmas_mm": 2.0}


def blob(shape=(30, 34, 26), spacing=2.0, radius=9.0):
    grid = dv.Grid.aligned(shape, spacing, (-20, 5, 100))
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2) * spacing
    inside = np.linalg.norm(offsets / [1.3, 1, 0.8], axis=-1) < radius
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), 1)
    return dv.Volume(np.float32(600 * texture).round(), grid), dv.Volume(inside, grid)


def ibsi_tag(name):
    name = re.sub(r"_d1|_a0\.0|_fbs_w1\.0", "", name)
    name = name.replace("_d_mrg", "_avg").replace("_s_mrg", "_comb").replace("_v_mrg", "_comb")
    return re.sub(r"_(2|2\.5|3)d", lambda m: f"_{m[1].replace('.', '_')}D", name)


def test_the_ibsi_phantom(public_data):
    phantom, mask = (dv.read_volume(public_data / f"ibsi/{n}.nii.gz") for n in ("phantom", "mask"))
    options = {"families": FAMILIES, "aggregations": AGGREGATIONS, **UNFILTERED}
    features = dv.radiomic_features(
        phantom, dv.Structure.from_mask(mask), bin_width_hu=1, ct_range_hu=(1, 6), **options
    )
    ours = {ibsi_tag(name): value for name, value in features.values.items()}
    expected = pd.read_csv(public_data / "ibsi/expected.csv").dropna(subset="reference value")
    assert len(expected) == 482
    for tag, value, tolerance in expected[["tag", "reference value", "tolerance"]].to_numpy():
        # The table gives three significant digits.
        rounding = 0.5001 * 10 ** (np.floor(np.log10(abs(value))) - 2) if value else 1e-9
        assert ours[tag] == pytest.approx(value, abs=max(tolerance, rounding)), tag


@pytest.mark.filterwarnings("ignore")
def test_a_crop_gives_what_mirp_gives_for_whole_files(tmp_path):
    import mirp

    ct, mask = blob((31, 33, 27), spacing=(2.7, 2.7, 3.1))
    ct.save(tmp_path / "ct.nii.gz")
    mask.save(tmp_path / "mask.nii.gz")
    ours = dv.radiomic_features(ct, dv.Structure.from_mask(mask), **QUICK).values
    (theirs,) = mirp.extract_features(
        image=str(tmp_path / "ct.nii.gz"),
        mask=str(tmp_path / "mask.nii.gz"),
        image_modality="ct",
        new_spacing=2.0,
        spline_order=1,
        anti_aliasing=False,
        no_approximation=True,
        **mirp_settings("ct", RadiomicsOptions(**QUICK)),
    )
    assert len(ours) == 25 + 10 * (18 + 16)
    # It filters files in single precision, which shows in ratios whose denominator is near 0.
    assert ours == pytest.approx(theirs.iloc[0][list(ours)].to_dict(), rel=1e-3, abs=1e-8)


def test_storage_order_changes_no_feature():
    ct, mask = blob(spacing=(1.5, 1.5, 3.0))
    turn = np.array([[0, 0, -1, 29], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
    stored = ct.array[::-1].transpose(1, 2, 0)
    twin = dv.Volume(stored, dv.Grid(stored.shape, ct.grid.affine @ turn))
    contour = dv.Structure.from_mask(mask)
    first, second = (
        dv.radiomic_features(v, contour, families="statistics", log_sigmas_mm=())
        for v in (ct, twin)
    )
    assert first.values == pytest.approx(second.values, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("image", "level"), [("pet", 22), ("dose", 6)])
def test_grey_levels_start_at_zero(image, level):
    ct, mask = blob()
    flat = dv.Volume(np.full(ct.grid.shape, 5.3, np.float32), ct.grid)
    features = dv.radiomic_features(flat, dv.Structure.from_mask(mask), image=image, **UNFILTERED)
    assert [v for name, v in features.values.items() if name.startswith("ih_mean")] == [level]
    assert "morph_moran_i" in features.missing
    assert np.isfinite(list(features.values.values())).all()


@pytest.mark.parametrize(
    ("radius", "reason"), [(0, "empty"), (2.5, "voxels, and 27"), (9, "cover")]
)
def test_a_contour_without_features_gives_its_reason(radius, reason):
    ct, mask = blob(radius=radius)
    ct.array[:12] = np.nan
    features = dv.radiomic_features(ct, dv.Structure.from_mask(mask))
    assert not features.values
    assert reason in features.missing["all features"]


def test_unknown_values_beside_the_contour_are_not_read_as_zero():
    ct, mask = blob()
    dose = dv.Volume(np.where(mask.array, 60, np.nan), ct.grid)
    options = {"image": "dose", "families": "statistics", "log_sigmas_mm": ()}
    values = dv.radiomic_features(dose, dv.Structure.from_mask(mask), **options).values
    assert values["wavelet_coif1_hll_level_1_stat_range"] == pytest.approx(0, abs=1e-6)


def test_the_callers_logging_is_left_alone(monkeypatch, capsys):
    ct, mask = blob()
    monkeypatch.setattr(logging.root, "handlers", [])
    dv.radiomic_features(ct, dv.Structure.from_mask(mask), families="statistics", **UNFILTERED)
    assert not logging.root.handlers
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [{"image": "mr"}, {"families": "shape"}, {"spacing_mm": 0}, {"wavelet": "x"}, {"bins": 3}],
)
def test_bad_options_are_refused(options):
    ct, mask = blob()
    with pytest.raises(dv.DosevoxError, match="Fix"):
        dv.radiomic_features(ct, dv.Structure.from_mask(mask), **options)


def test_without_the_extra_the_install_command_is_given(monkeypatch):
    ct, mask = blob()
    monkeypatch.setitem(sys.modules, "mirp", None)
    with pytest.raises(dv.DosevoxError, match=r"pip install .*\[radiomics\]"):
        dv.radiomic_features(ct, dv.Structure.from_mask(mask))

import json

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from dosevox import Deformation
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.quality.comparison import Comparison
from dosevox.registration.quality.overlays import outline_centre, patient_view, registered_cts
from dosevox.registration.quality.scores import (
    compare_masks,
    dose_overlaps,
    score_registration,
    score_rows,
)
from dosevox.registration.quality.summary import auto_fwhm_mm, summarise_scores
from dosevox.results.views import outline_rows
from tests.registration.phantoms import ELLIPSOIDS, GRID, pelvis, with_ct


def compared(template, patient, deformation):
    return Comparison(template, anatomy_of(patient, template.options), deformation)


def shifted(mm):
    matrix = np.eye(4)
    matrix[:3, 3] = mm
    return Deformation.from_affine(matrix, GRID, GRID)


@pytest.mark.parametrize("seed", range(3))
def test_mask_scores_match_brute_force(seed):
    noise = np.random.default_rng(seed).normal(size=(2, 14, 14, 14))
    masks = [np.pad(ndimage.gaussian_filter(part, 2) > 0.01, 1) for part in noise]
    whole = cdist(*(2.5 * np.argwhere(mask) for mask in masks))
    surface = cdist(*(2.5 * np.argwhere(m & ~ndimage.binary_erosion(m)) for m in masks))
    expected = {
        "dice": 2 * np.sum(masks[0] & masks[1]) / np.sum(masks),
        "mhd_mm": max(whole.min(axis=a).mean() for a in (0, 1)),
        "mhd_surface_mm": max(surface.min(axis=a).mean() for a in (0, 1)),
        "hd95_mm": max(np.percentile(surface.min(axis=a), 95) for a in (0, 1)),
    }
    found = compare_masks(*masks, np.ones_like(masks[0]), spacing_mm=2.5)
    assert found == pytest.approx(expected, rel=1e-5)


def test_scores_and_dose_overlap_of_a_known_shift(template, standard):
    mask = standard.structures["prostate"].mask(GRID)
    moved, dose = (np.roll(array, -3, axis=0) for array in (mask, standard.dose.array))
    scores = score_registration(compared(template, standard, shifted([9, 0, 0])))
    assert scores["structures"]["prostate"]["dice_after"] == pytest.approx(
        np.sum(mask & moved) / mask.sum()
    )
    overlap = dose_overlaps(compared(template, standard, shifted([9, 0, 0])), standard.dose)[
        "prostate"
    ]["dose_overlap_after"]
    assert overlap == pytest.approx(dose[mask & moved].sum() / dose[mask | moved].sum(), rel=1e-4)
    assert (scores["folded_share"], scores["log_jacobian_sd"]) == (0, 0)


def test_open_ends_do_not_score(template):
    scores = score_registration(compared(template, pelvis(rectum_mm=(-40, 30)), shifted(0)))
    rectum = scores["structures"]["rectum"]
    assert (rectum["dice_after"], rectum["hd95_mm_after"]) == (1, 0)


def test_registration_improves_every_score_and_guides_are_marked(template, patient, deformation):
    scores = score_registration(compared(template, patient, deformation))
    json.dumps(scores, allow_nan=False)
    table = pd.DataFrame(
        score_rows(scores, dose_overlaps(compared(template, patient, deformation), patient.dose))
    )
    assert set(table.structure[table.guided]) == {"bladder", "prostate", "rectum"}
    assert "sacrum" in set(table.structure[~table.guided])
    means = table.mean(numeric_only=True)
    assert means.dice_after > max(means.dice_before, 0.9)
    assert means.dose_overlap_after > means.dose_overlap_before
    assert means.mhd_surface_mm_after < means.mhd_surface_mm_before


def test_summary_has_the_exact_wilcoxon_p():
    before = np.linspace(0.5, 0.6, 8)
    table = pd.DataFrame(
        {"structure": "a", "guided": True, "dice_before": before, "dice_after": 1.5 * before}
    ).assign(mhd_surface_mm_before=np.arange(8.0), mhd_surface_mm_after=np.arange(8.0))
    dice, distance = summarise_scores(table).itertuples()
    assert (dice.patients, dice.wilcoxon_p, distance.wilcoxon_p) == (8, pytest.approx(2 / 2**8), 1)
    assert (dice.before_median, dice.after_max) == pytest.approx((0.55, 0.9))
    assert auto_fwhm_mm(table) == 3.5


def test_registered_cts_are_unknown_in_the_padding(template, standard):
    def pad(ct):
        ct[:, :, 50:] = -1024
        return ct

    before, after = registered_cts(
        anatomy_of(with_ct(standard, pad), template.options), shifted(0), GRID
    )
    assert np.isnan([before[:, :, 50:], after[:, :, 50:]]).all()
    np.testing.assert_allclose(before[:, :, :49], standard.ct.array[:, :, :49], atol=0.5)
    np.testing.assert_allclose(after[:, :, :50], standard.ct.array[:, :, :50], atol=0.5)


def test_outlines_lie_on_the_templates_organ(template, patient, deformation):
    found = Comparison(template, anatomy_of(patient, template.options), deformation)
    view = patient_view(
        found, np.zeros(template.grid.shape), template.grid, outline_centre(template)
    )
    rows = pd.DataFrame(outline_rows(view, outline_centre(template)))
    centre, axes, _ = ELLIPSOIDS["bladder"]
    points = rows[rows.structure == "bladder"][["x_mm", "y_mm", "z_mm"]].to_numpy()
    assert np.abs(np.linalg.norm((points - centre) / axes, axis=1) - 1).max() < 0.12
    assert set(rows.plane) == {"axial", "coronal", "sagittal"}
    assert (rows.z_mm[rows.plane == "axial"] == outline_centre(template)[2]).all()

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from dosevox import DosevoxError, Grid, Structure, Volume
from dosevox.registration.average import AVERAGE_ROUNDS, average_patient, average_share
from dosevox.registration.options import RegistrationOptions, default_structures
from dosevox.registration.prepare.scans import body_mask
from dosevox.registration.prepare.survey import rank_templates, survey_patient
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.gate import fit_gate
from tests.registration.phantoms import only, pelvis, scored, voxel_centres, with_ct


def test_default_structures_are_shared_organs():
    names = [["PTV70", "Heart", "Lung_L", "BODY", "Liver"], ["ptv70", "heart", "Lung L", "Body"]]
    assert default_structures(names) == ("Heart", "Lung_L")
    with pytest.raises(DosevoxError, match="No organ"):
        default_structures([["PTV", "Heart"], ["PTV", "Liver"]])


def test_open_ends_have_a_default_and_can_be_set():
    names = ["Rectum", "Esophagus", "SpinalCord", "Heart"]
    assert list(map(RegistrationOptions("a").has_open_ends, names)) == [True, True, True, False]
    chosen = RegistrationOptions("a", open_ended=("heart",))
    assert list(map(chosen.has_open_ends, names)) == [False, False, False, True]


def test_survey_sees_padding_and_missing_structures(standard, template):
    def pad(ct):
        ct[:, :, 54:] = -1024
        return ct

    whole = json.loads(json.dumps(survey_patient(standard, template.options), allow_nan=False))
    assert (whole["truncated"], whole["missing"]) == (False, [])
    assert whole["volumes_cc"]["bladder"] == pytest.approx(
        4 / 3 * np.pi * 36 * 27 * 25e-3, rel=0.03
    )
    cut = survey_patient(only(with_ct(standard, pad), "bladder"), template.options)
    assert (cut["truncated"], cut["missing"]) == (True, ["prostate", "rectum"])


def test_the_median_patient_is_never_truncated_or_incomplete():
    def found(cc, shortfall_mm=0, missing=()):
        return {
            "volumes_cc": {"a": cc},
            "missing": missing,
            "truncated": shortfall_mm > 0,
            "shortfall_mm": shortfall_mm,
        }

    surveys = {"a": found(10), "b": found(29), "c": found(30, 25), "d": found(40), "e": found(90)}
    assert rank_templates(surveys | {"f": found(30, missing=["x"])}) == list("bdaecf")


def test_the_field_is_the_union_dilated_by_30_mm(template):
    own = template.patient.structures
    union = np.any([own[name].mask(template.grid) for name in template.options.structures], axis=0)
    np.testing.assert_array_equal(template.field, ndimage.distance_transform_edt(~union, 3) <= 30)
    assert np.array_equal(template.grid.affine[:3, :3], 3 * np.eye(3))
    assert pickle.loads(pickle.dumps(template)).patient.dose is None


def test_the_body_holds_the_lungs_and_not_the_couch():
    grid = Grid.covering([[-150, -120, 0], [150, 120, 60]], 4)
    x, y, _ = np.moveaxis(voxel_centres(grid), -1, 0)
    body = np.hypot(x / 130, y / 90) < 1
    tissue = (body & (np.hypot(np.abs(x) - 60, y) > 40)) | (np.abs(y - 106) < 3)
    np.testing.assert_array_equal(body_mask(Volume(np.where(tissue, 0.0, -1000), grid)), body)


def test_the_average_forgets_its_start_and_works_as_a_template(standard, template, patient):
    cohort = [pelvis(lambda points, s=size: points / [s, s, 1]) for size in (0.88, 1.0, 1.12)]
    average = cohort[0]
    for _ in range(AVERAGE_ROUNDS):
        own = prepare_template(average, template.options)
        average = average_patient(own, (average_share(own, member) for member in cohort))
    expected = standard.structures["bladder"].volume_cc
    assert cohort[0].structures["bladder"].volume_cc < 0.8 * expected
    assert average.structures["bladder"].volume_cc == pytest.approx(expected, rel=0.06)
    own = prepare_template(average, template.options)
    scores = scored(own, patient)
    assert scores["structures"]["sacrum"]["dice_after"] > 0.85
    assert not fit_gate([]).failures(scores)


def test_the_margin_sets_the_field(standard):
    template = prepare_template(
        standard, RegistrationOptions("prostate", spacing_mm=6, margin_mm=60)
    )
    points = template.grid.to_world(np.argwhere(template.field))
    assert np.ptp(points[:, 0]) == pytest.approx(2 * (22 + 60), abs=9)


def test_of_very_many_organs_the_largest_and_the_measured_are_scored(standard, template):
    centre = next(iter(standard.structures.values())).centroid_mm
    boxes = {
        f"part_{n}": Structure.from_mask(Volume(np.ones((1, 1, 1)), grid))
        for n in range(30)
        for grid in [Grid.aligned((1, 1, 1), 7 + 10 * (n >= 24), centre)]
    }
    guides = {name: standard.structures[name] for name in template.options.structures}
    patient = replace(standard, structures=guides | boxes)
    organs = prepare_template(patient, template.options, ("part_3",)).scored
    assert set(organs) == {*guides, "part_3", *(f"part_{n}" for n in range(24, 30))}

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import dosevox as dv
from dosevox import DosevoxError, Volume
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.gate import Gate, fit_gate
from dosevox.registration.quality.scores import score_registration
from tests.registration.phantoms import GRID, errors_mm, flipped, misplaced, only, scored, with_ct


@pytest.fixture(scope="module")
def good(template, cohort):
    return [scored(template, patient) for patient in cohort]


@pytest.mark.parametrize("count", [0, 1, 2, 4, 6])
def test_small_cohorts_reject_nobody(good, count):
    assert not any(map(fit_gate(good[:count]).failures, good))


def test_a_perfectly_uniform_cohort_passes_ordinary_patients(template, standard, good, patient):
    gate = fit_gate([scored(template, standard)] * 30)
    assert not any(map(gate.failures, [*good, scored(template, only(patient, "rectum"))]))


def other_body_part(patient):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=GRID.shape), 3)
    tissue = np.interp(noise / noise.std(), [-1.2, -1, 1.2, 1.5], [-850, 0, 40, 600])
    return with_ct(patient, lambda ct: np.where(ct > -500, tissue, ct).astype(np.float32))


def swapped(patient):
    own = patient.structures
    return replace(
        patient, structures={**own, "bladder": own["prostate"], "prostate": own["bladder"]}
    )


@pytest.mark.parametrize(
    "spoil",
    [
        lambda patient: flipped(patient, 1),
        lambda patient: flipped(patient, 2),
        lambda patient: replace(patient, ct=Volume(patient.ct.array[:, :, ::-1], GRID)),
        other_body_part,
        swapped,
    ],
)
def test_planted_patients_fail_from_every_start(template, patient, good, spoil):
    bad = [scored(template, spoil(patient), start) for start in STARTS]
    gate = fit_gate([*good, bad[0]])
    assert all(map(gate.failures, bad))
    assert not any(map(gate.failures, good))
    assert min(map(gate.badness, bad)) > max(map(gate.badness, good))


def test_a_flip_is_named_without_any_cohort(template, patient):
    assert "flipped head to feet" in " ".join(
        fit_gate([]).failures(scored(template, flipped(patient, 2)))
    )


def test_the_gate_survives_json(good):
    gate = fit_gate(good)
    assert Gate.from_json(json.loads(json.dumps(gate.to_json(), allow_nan=False))) == gate
    with pytest.raises(DosevoxError, match="another version"):
        Gate.from_json({"format": 99})


@pytest.mark.parametrize(
    ("name", "shift_mm"),
    [("prostate", (30, 0, 0)), ("bladder", (0, 0, 40)), ("rectum", (30, 0, 0))],
)
def test_a_misplaced_guide_drags_nothing_and_is_named(
    template, patient, truth, good, name, shift_mm
):
    anatomy = anatomy_of(misplaced(patient, name, shift_mm), template.options)
    found = register_checked(template, anatomy, STARTS[0])
    assert found.misplaced == (name,)
    assert errors_mm(found.deformation, truth).mean() < 1.5
    scores, gate = score_registration(found), fit_gate(good)
    assert not gate.failures(scores)
    assert not scores["structures"][name]["guided"]
    assert scores["structures"][name]["offset_mm"] == pytest.approx(max(shift_mm), abs=5)
    (remark,) = gate.remarks(scores)
    assert name in remark


def test_a_fuller_organ_is_not_misplaced(template, patient):
    mask = patient.structures["bladder"].mask(GRID)
    taller = np.any([np.roll(mask, slices, axis=2) for slices in range(9)], axis=0)
    structures = {**patient.structures, "bladder": dv.Structure.from_mask(Volume(taller, GRID))}
    assert scored(template, replace(patient, structures=structures))["misplaced"] == []


def test_one_other_organ_does_not_hide_in_the_mean(template, patient, good):
    gate = fit_gate(good)
    assert not any(map(gate.misplaced, good))
    scores = scored(template, misplaced(patient, "sacrum", (30, 0, 0)))
    assert (gate.misplaced(scores), gate.failures(scores)) == (["sacrum"], [])
    # The same overlap where the CTs disagree too is the registration's fault.
    scores["structures"]["sacrum"]["similarity_near"] -= 0.2
    assert gate.misplaced(scores) == []
    assert "the Dice of sacrum" in " ".join(gate.failures(scores))


def test_a_flipped_chest_is_caught_from_its_ct_unless_it_is_meant():
    def with_one_mask(patient):
        grid, own = patient.ct.grid, patient.structures
        lungs = Volume(own["lung_left"].mask(grid) | own["lung_right"].mask(grid), grid)
        return replace(patient, dose=None, structures={"lungs": dv.Structure.from_mask(lungs)})

    cohort = dv.thorax_cohort(20, spacing_mm=6)
    first, other = (with_one_mask(cohort.patient(id)) for id in cohort.ids[:2])
    template = prepare_template(first, RegistrationOptions(("lungs",), spacing_mm=6))
    failures, image = fit_gate([]).failures, dv.mirror_patient(other)
    assert failures(scored(template, other)) == []
    assert "flipped left to right" in " ".join(failures(scored(template, image)))
    assert failures(scored(template, image, mirrored=True)) == []
    assert failures(scored(template, other, mirrored=True))

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from dosevox import DosevoxError, Volume
from dosevox.registration.pairwise import STARTS, register_patient
from dosevox.registration.quality.gate import Gate, fit_gate
from dosevox.registration.quality.scores import score_registration
from tests.registration.phantoms import GRID, flipped, only, with_ct


def scored(template, patient, start=STARTS[0]):
    return score_registration(template, patient, register_patient(template, patient, start=start))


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

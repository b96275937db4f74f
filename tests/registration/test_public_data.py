"""The floors that registration must hold on real patients."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import dosevox as dv
from dosevox.core.parallel import thread_map
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS
from dosevox.registration.prepare.survey import rank_templates, survey_patient
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.gate import fit_gate
from tests.registration.phantoms import flipped, misplaced, scored

pytestmark = pytest.mark.slow

HEAD = RegistrationOptions(("RightParotid", "LeftParotid", "Brainstem"), spacing_mm=2.5)


def read_all(folder):
    return {
        p.name: replace(dv.read_patient(p), dose=None)
        for p in sorted(folder.iterdir())
        if p.is_dir()
    }


def dice(scores, name):
    return scores["structures"].get(name, {}).get("dice_after", np.nan)


def flipped_along(patient, lps_axis):
    return flipped(patient, int(np.argmax(np.abs(patient.ct.grid.affine[lps_axis, :3]))))


@pytest.fixture(scope="module")
def chests(public_data):
    return list(read_all(public_data / "thorax").values())


@pytest.fixture(scope="module")
def heads(public_data):
    """The template first."""
    found = read_all(public_data / "head_neck" / "patients")
    return [
        found[name]
        for name in rank_templates({n: survey_patient(p, HEAD) for n, p in found.items()})
    ]


def test_head_and_neck_guided_and_gated(heads, chests):
    template = prepare_template(heads[0], HEAD)
    scores = list(thread_map(lambda own: scored(template, own), heads[1:], n_jobs=None))
    assert np.nanmedian([dice(own, "Mandible") for own in scores]) >= 0.76
    assert not any(own["folded_share"] for own in scores)
    gate = fit_gate(scores)
    assert sum(bool(gate.failures(own)) for own in scores) <= 3
    chest, head = chests[1].ct, heads[5]
    shift = head.structures["Brainstem"].centroid_mm - chest.grid.bounds_mm.mean(axis=0)
    grid = dv.Grid.aligned(chest.grid.shape, 2, chest.grid.affine[:3, 3] + shift)
    planted = [replace(head, ct=dv.Volume(chest.array, grid))]
    planted += [flipped_along(head, axis) for axis in range(3)]
    for patient, start in itertools.product(planted, STARTS):
        assert gate.failures(scored(template, patient, start))


def test_head_and_neck_on_intensities_alone(heads):
    template = prepare_template(heads[0], replace(HEAD, guide=False))
    scores = thread_map(lambda own: scored(template, own), heads[1:], n_jobs=None)
    means = [
        np.nanmean([dice(own, name) for name in (*HEAD.structures, "Mandible")]) for own in scores
    ]
    assert np.sum(np.array(means) < 0.5) <= 2


@pytest.mark.parametrize(("guide", "floor"), [(True, 0.97), (False, 0.945)])
def test_lungs(chests, guide, floor):
    template = prepare_template(chests[4], RegistrationOptions(("lungs",), guide))
    scores = [scored(template, patient) for patient in chests[:4]]
    assert np.median([dice(own, "lungs") for own in scores]) >= floor
    assert not any(own["folded_share"] for own in scores)
    gate = fit_gate(scores)
    assert not any(map(gate.failures, scores))
    for axis in (1, 2):
        assert gate.failures(scored(template, flipped_along(chests[1], axis)))
    assert "left to right" in " ".join(gate.failures(scored(template, flipped_along(chests[1], 0))))
    assert scored(template, misplaced(chests[1], "lungs", (0, 30, 0)))["misplaced"] == ["lungs"]


def test_a_guiding_cord_leaves_the_mandible_in_view(public_data):
    folder = public_data / "head_neck" / "patients"
    options = RegistrationOptions((*HEAD.structures, "SpinalCord"))
    template = prepare_template(dv.read_patient(folder / "pt_201"), options)
    patient = dv.read_patient(folder / "pt_88")
    assert dice(scored(template, patient), "Mandible") > 0.7
    scores = scored(template, misplaced(patient, "LeftParotid", (0, 40, 0)))
    assert scores["misplaced"] == ["LeftParotid"]
    assert dice(scores, "Mandible") > 0.7

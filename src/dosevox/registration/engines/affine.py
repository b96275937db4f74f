"""The affine map from template to patient: a start in closed form, and its refinement."""

from collections.abc import Collection

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.registration.engines.moments import is_plausible, match_moments, paired_moments
from dosevox.registration.kernels.pyramid import block_grid
from dosevox.registration.prepare.anatomy import Anatomy, carried
from dosevox.registration.prepare.contrast import correlation, local_contrast
from dosevox.registration.prepare.image_pairs import forces, image_terms, shared_organs
from dosevox.registration.prepare.template import Template

STARTS = ("masks", "centres", "slide", "masks_only")
"""The ways to start. The first is the default, and the others are for retries."""

_ITERATIONS = 25
_MOMENTUM = 0.75
_LEAST_OVERLAP = 0.4


def find_affine(
    template: Template, patient: Anatomy, start: str, ignored: Collection[str] = ()
) -> Array:
    """The 4x4 matrix from template to patient. It never mirrors, and never turns a patient over.

    Organs that are ``ignored`` give a first guess if there are no others, and no more.
    """
    trusted = patient.without(ignored)
    guess = trusted if shared_organs(template, trusted) else patient
    anchored = _anchored(template, guess)
    names = anchored or shared_organs(template, guess)
    moments = [paired_moments(template.anatomy.organs[n], guess.organs[n]) for n in names]
    matrix = match_moments(moments, stretch=bool(anchored) and start.startswith("masks"))
    if start == "slide" or not anchored:
        matrix = _slide(template, patient, matrix)
    guides = [name for name in names if name not in ignored]
    return matrix if start == "masks_only" else _refine(template, patient, matrix, guides)


def flipped_affines(template: Template, patient: Anatomy, matrix: Array) -> list[Array]:
    """Rough maps to the patient as they are, and as if they were flipped along y and along z.

    All three come from the masks alone, so the CT can judge between them fairly. If the masks say
    nothing about height, they are the registration's own ``matrix`` and its mirror images.
    """
    signs = [np.ones(3), *(1 - 2 * np.eye(3))[1:]]
    organs = template.anatomy.organs
    moments = [paired_moments(organs[n], patient.organs[n]) for n in _anchored(template, patient)]
    if not moments:
        centre = template.anatomy.bounds_mm.mean(axis=0)
        return [matrix @ Grid.aligned((1, 1, 1), own, centre * (1 - own)).affine for own in signs]
    return [
        np.diag([*own, 1]) @ match_moments([(a, b.flipped(own)) for a, b in moments], stretch=True)
        for own in signs
    ]


def _anchored(template: Template, patient: Anatomy) -> list[str]:
    """The shared organs with an end that is their own in both."""
    return [
        name
        for name in shared_organs(template, patient)
        if not (template.anatomy.organs[name].open_ends | patient.organs[name].open_ends).all()
    ]


def _slide(template: Template, patient: Anatomy, matrix: Array) -> Array:
    """Move the patient along the body's axis to where the CTs agree best."""
    level = template.levels[-1]
    step, depth = level.grid.spacing_mm[2], level.grid.shape[2]
    extent = carried(level.grid, matrix).to_index(patient.ct.grid.bounds_mm)[:, 2]
    first = int(extent.min()) - depth
    length = (int(extent.max()) + depth - first) // 2 * 2 + 2
    origin = level.grid.to_world([0, 0, first])
    tall = Grid.aligned((*level.grid.shape[:2], length), step, origin)
    moving = local_contrast(patient.ct_on(carried(tall, matrix)))
    compared = ~np.isnan(level.contrast)
    windows = [moving[..., k : k + depth] for k in range(length - depth + 1)]
    overlaps = np.array([np.sum(compared & ~np.isnan(window)) for window in windows])
    agreement = [
        correlation(level.contrast, window) * (overlap / overlaps.max()) ** 0.25
        if overlap > _LEAST_OVERLAP * overlaps.max()
        else -np.inf
        for window, overlap in zip(windows, overlaps, strict=True)
    ]
    shift = np.eye(4)
    shift[2, 3] = (first + int(np.argmax(agreement))) * step if overlaps.any() else 0
    return matrix @ shift


def _refine(template: Template, patient: Anatomy, matrix: Array, names: list[str]) -> Array:
    """Follow the affine part of the demons forces of masks and CT, at the coarsest level."""
    level = template.levels[-1]
    terms = image_terms(template, level, patient, matrix, names)
    nodes = block_grid(level.grid, 2)
    basis = np.vstack([np.indices(nodes.shape).reshape(3, -1), np.ones(nodes.size)])
    change, step = np.zeros((3, 4)), np.zeros((3, 4))
    for _ in range(_ITERATIONS):
        field = np.einsum("ab,bn->an", change, basis).astype(np.float32)
        pull = forces(terms, field.reshape(3, *nodes.shape)).reshape(4, -1)
        # einsum keeps out of BLAS, whose sums would depend on its number of threads.
        normal = np.einsum("an,bn->ab", basis * pull[3], basis) + 1e-3 * np.eye(4)
        step = _MOMENTUM * step + np.linalg.solve(normal, np.einsum("an,bn->ab", basis, pull[:3])).T
        if not is_plausible(matrix[:3, :3] @ (np.eye(3) + (change + step)[:, :3])):
            break
        change += step
    in_nodes = np.eye(4)
    in_nodes[:3] += change
    return matrix @ nodes.affine @ in_nodes @ np.linalg.inv(nodes.affine)

"""The pairs of images that a registration pulls together."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.grid import Grid
from dosevox.registration.kernels.demons import add_forces
from dosevox.registration.prepare.anatomy import Anatomy, Organ, carried, mapped_bounds
from dosevox.registration.prepare.contrast import local_contrast
from dosevox.registration.prepare.levels import Level, blank_faces, known_slabs
from dosevox.registration.prepare.template import Template

# A term's weight; the squared gradient below which it sees only noise; and its damping, which
# shortens the step where the images differ by more than their gradients can explain.
_CT_TUNING = (2.0, 0.3, 0.4)
_GUIDE_TUNING = (2.5, 0.02, 0.3)


@dataclass(frozen=True, eq=False)
class Term:
    """The template's and the patient's image on one box, as `add_forces` takes them."""

    fixed: Array
    moving: Array
    corner: Array
    tuning: Array
    slabs: Sequence[Array]


def ct_term(level: Level, patient: Anatomy, matrix: Array) -> Term:
    moving = local_contrast(patient.ct_on(carried(level.grid, matrix)))
    tuning = np.array([*_CT_TUNING, 1, np.nan], np.float32)
    return Term(level.contrast, moving, np.zeros(3, np.int64), tuning, level.slabs)


def guide_terms(
    template: Template, level: Level, patient: Anatomy, matrix: Array, names: Iterable[str]
) -> list[Term]:
    """A term for each of these organs, which both have."""
    return [
        _guide_term(template.anatomy.organs[name], patient.organs[name], level.grid, matrix)
        for name in names
    ]


def image_terms(
    template: Template, level: Level, patient: Anatomy, matrix: Array, guides: Iterable[str]
) -> list[Term]:
    return [ct_term(level, patient, matrix), *guide_terms(template, level, patient, matrix, guides)]


def shared_organs(template: Template, patient: Anatomy) -> list[str]:
    return [name for name in template.anatomy.organs if name in patient.organs]


def forces(terms: Sequence[Term], field: Array, pool: Executor | None = None) -> Array:
    """The terms' summed forces under a displacement: three components, and their weight."""
    out = np.zeros((4, *field.shape[1:]), np.float32)
    for term in terms:
        add = partial(add_forces, term.fixed, term.moving, term.corner, term.tuning, field, out=out)
        list((pool.map if pool and len(term.slabs) > 2 else map)(add, term.slabs))
    return out


def _guide_term(fixed: Organ, moving: Organ, grid: Grid, matrix: Array) -> Term:
    """The pair of masks, on a box of whole 2x2x2 blocks that holds both."""
    to_index = np.linalg.inv(grid.affine)
    other = mapped_bounds(moving.bounds_mm, to_index @ np.linalg.inv(matrix))
    blocks = np.concatenate([mapped_bounds(fixed.bounds_mm, to_index), other]) / 2
    size = np.array(grid.shape) // 2
    lower = np.clip(np.floor(blocks.min(axis=0) - 1), 0, size - 1).astype(int)
    upper = np.clip(np.ceil(blocks.max(axis=0) + 2), lower + 1, size).astype(int)
    box = grid.crop(tuple(map(slice, 2 * lower, 2 * upper)))
    # An organ with two open ends may be pushed sideways, but says nothing about height.
    along_z = not (fixed.open_ends | moving.open_ends).all()
    tuning = np.array([*_GUIDE_TUNING, along_z, 0], np.float32)
    pair = blank_faces(fixed.on(box)), moving.on(carried(box, matrix))
    return Term(*pair, lower, tuning, known_slabs(pair[0]))

"""Log-domain diffeomorphic demons, from coarse to fine.

Each stage finds a stationary velocity field, whose exponential joins the map of the stages before.
"""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.registration.kernels.demons import advance, compose, double, exponential, remaining
from dosevox.registration.kernels.jacobians import unfold
from dosevox.registration.kernels.pyramid import blur
from dosevox.registration.prepare.anatomy import Anatomy
from dosevox.registration.prepare.image_pairs import (
    Term,
    forces,
    image_terms,
)
from dosevox.registration.prepare.template import Template


@dataclass(frozen=True)
class _Stage:
    """Settings of one stage. Lengths are in node spacings, which are two voxels.

    Attributes
    ----------
    looks, steps
        How often the images are compared, which is the costly part, and the steps after each.
    fluid, diffusion
        The sigmas that smooth the forces and the velocity.
    gain, momentum
        A gain of 0.5 is a full demons step. The last stage is short, and must not overshoot.
    least_weight
        Where the images give a node less weight than this, its forces fade out.
    """

    looks: int
    steps: int
    fluid: float
    diffusion: float
    gain: float = 1.5
    momentum: float = 0.7
    least_weight: float = 12.0


_FIRST = _Stage(15, 1, 3.0, 1.15)
_COARSE = _Stage(12, 1, 1.1, 1.15)
_MIDDLE = _Stage(12, 2, 1.0, 0.7, gain=1.8, momentum=0.75, least_weight=13.5)
_FINEST = _Stage(2, 3, 0.55, 0.45, gain=1.0, momentum=0.6, least_weight=4.0)
# Where the finest level is also the coarsest, a look costs next to nothing.
_ONLY = _Stage(6, 1, 0.55, 0.45, gain=1.0, momentum=0.6, least_weight=5.0)
# How fast a force fades as its node moves. It would be 2 if no weight came from damping.
_STIFFNESS = np.float32(1.25)


def run_demons(
    template: Template,
    patient: Anatomy,
    matrix: Array,
    guides: Sequence[str],
    pool: Executor | None,
) -> Array:
    """The displacement that precedes ``matrix``, on nodes half as fine as the finest level."""
    # At full resolution a tube's steps would print on the warp, and show where it ends.
    closed = [name for name in guides if not template.options.has_open_ends(name)]
    field = coarse_field(template, patient, matrix, guides)
    if len(template.levels) == 1:
        terms = image_terms(template, template.levels[0], patient, matrix, guides)
        return _run_stage(terms, field, _ONLY, pool)
    for level in reversed(template.levels[:-1]):
        names, stage = (closed, _FINEST) if level is template.levels[0] else (guides, _MIDDLE)
        terms = image_terms(template, level, patient, matrix, names)
        field = _run_stage(terms, blur(double(field * np.float32(2)), 0.5), stage, pool)
    return field


def coarse_field(
    template: Template, patient: Anatomy, matrix: Array, guides: Sequence[str]
) -> Array:
    """The displacement that the coarsest level finds."""
    level = template.levels[-1]
    terms = image_terms(template, level, patient, matrix, guides)
    field = np.zeros((3, *(size // 2 for size in level.grid.shape)), np.float32)
    return _run_stage(terms, _run_stage(terms, field, _FIRST, None), _COARSE, None)


def _run_stage(terms: list[Term], earlier: Array, stage: _Stage, pool: Executor | None) -> Array:
    velocity, step = np.zeros_like(earlier), np.zeros_like(earlier)
    settings = np.array([stage.gain, stage.momentum, stage.least_weight], np.float32)
    field = earlier
    for _ in range(stage.looks):
        pull, start = forces(terms, field, pool), velocity.copy()
        for taken in range(stage.steps):
            left = remaining(pull, velocity, start, _STIFFNESS) if taken else pull.copy()
            # Forces and weights are smoothed apart, so edges move featureless surroundings fully.
            advance(velocity, step, blur(left, stage.fluid), settings)
            blur(velocity, stage.diffusion)
        field = compose(earlier, exponential(velocity))
    return unfold(field)

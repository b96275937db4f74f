"""Log-domain diffeomorphic demons, from coarse to fine.

Each stage finds a stationary velocity field, whose exponential joins the map of the stages before.
"""

from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.registration.kernels.demons import advance, compose, double, exponential
from dosevox.registration.kernels.jacobians import unfold
from dosevox.registration.kernels.pyramid import blur
from dosevox.registration.prepare.anatomy import Anatomy
from dosevox.registration.prepare.image_pairs import (
    Term,
    ct_term,
    forces,
    guide_terms,
    shared_organs,
)
from dosevox.registration.prepare.template import Template


@dataclass(frozen=True)
class _Stage:
    """Settings of one stage. Lengths are in node spacings, which are two voxels.

    Attributes
    ----------
    fluid, diffusion
        The sigmas that smooth the forces and the velocity.
    gain, momentum
        A gain of 0.5 is a full demons step. The last stage is short, and must not overshoot.
    least_weight
        Where the images give a node less weight than this, its forces fade out.
    """

    iterations: int
    fluid: float
    diffusion: float
    gain: float = 1.5
    momentum: float = 0.7
    least_weight: float = 12.0


_FIRST = _Stage(15, 3.0, 1.15)
_COARSE = _Stage(12, 1.1, 1.15)
_MIDDLE = _Stage(16, 1.0, 0.7)
_FINEST = _Stage(6, 0.55, 0.45, gain=1.0, momentum=0.6, least_weight=5.0)


def run_demons(template: Template, patient: Anatomy, matrix: Array, pool: Executor | None) -> Array:
    """The displacement that precedes ``matrix``, on nodes half as fine as the finest level."""
    names = shared_organs(template, patient) if template.options.guide else []
    closed = [name for name in names if not template.options.has_open_ends(name)]
    coarsest = len(template.levels) - 1
    field = np.zeros((3, *(size // 2 for size in template.levels[-1].grid.shape)), np.float32)
    for index, level in reversed(list(enumerate(template.levels))):
        terms = [ct_term(level, patient, matrix)]
        # At full resolution a tube's steps would print on the warp, and show where it ends.
        guiding = names if index or not coarsest else closed
        terms += guide_terms(template, level, patient, matrix, guiding)
        if index == coarsest:
            stages = [_FIRST, _COARSE]
        else:
            stages = [_MIDDLE] if index else []
            field = blur(double(field * np.float32(2)), 0.5)
        for stage in stages if index else [*stages, _FINEST]:
            field = unfold(_run_stage(terms, field, stage, pool))
    return field


def _run_stage(terms: list[Term], earlier: Array, stage: _Stage, pool: Executor | None) -> Array:
    velocity, step = np.zeros_like(earlier), np.zeros_like(earlier)
    settings = np.array([stage.gain, stage.momentum, stage.least_weight], np.float32)
    field = earlier
    for _ in range(stage.iterations):
        # Forces and weights are smoothed apart, so edges move their featureless surroundings fully.
        pull = blur(forces(terms, field, pool), stage.fluid)
        advance(velocity, step, pull, settings)
        field = compose(earlier, exponential(blur(velocity, stage.diffusion)))
    return field

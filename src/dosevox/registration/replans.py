"""Carry the dose of a plan on a later CT to the same patient's first CT."""

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import STARTS, register_anatomy
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.coarsening import read_scan
from dosevox.registration.prepare.scans import body_mask
from dosevox.registration.prepare.template import prepare_template
from dosevox.registration.quality.comparison import Comparison
from dosevox.structures.structure import Structure

_OUTLINE_MM = 5.0
_OUTLINE = "body"
# Two scans of one person agree far better than this.
_LEAST_SIMILARITY = 0.6


def carry_dose(
    first_ct: Volume, dose: Volume, later_ct: Volume, *, spacing_mm: float = 2.0
) -> Volume:
    """Register a later CT to the first by their intensities, and bring its dose along.

    The result lies on the first CT's lattice at ``spacing_mm``, and is NaN where the later dose
    grid does not reach. Scans that do not match are refused.
    """
    options = RegistrationOptions((_OUTLINE,), False, spacing_mm, open_ended=(_OUTLINE,))
    template = prepare_template(_with_outline(first_ct), options)
    later = anatomy_of(_with_outline(later_ct), options)
    deformation = register_anatomy(template, later, STARTS[0])
    similarity = Comparison(template, later, deformation).similarity
    if similarity < _LEAST_SIMILARITY:
        raise DosevoxError(
            "The later CT does not match the first: after registration their correlation is "
            f"{similarity:.2f}, where one person's scans exceed {_LEAST_SIMILARITY}.",
            fix="Check that both CTs show the same part of the same patient.",
        )
    grid = template.levels[0].grid
    box = grid.box_around(deformation.source_bounds(dose.grid.bounds_mm))
    carried = deformation.warp(dose, grid=grid.crop(box) if box else grid)
    if np.isnan(carried.array).all():
        raise DosevoxError(
            "The later plan's dose lies outside the first CT.",
            fix="Choose the CT that covers both treatments as the first.",
        )
    return carried


def _with_outline(ct: Volume) -> Patient:
    coarse = read_scan(Patient("", ct), _OUTLINE_MM).ct
    outline = Structure.from_mask(Volume(body_mask(coarse), coarse.grid))
    return Patient("", ct, None, {_OUTLINE: outline})

"""How well one patient was registered: overlaps, distances and the field's plausibility."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.distance import distance_map
from dosevox.registration.deformation import Deformation
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.prepare.template import Template
from dosevox.registration.quality.organ_pairs import STEPS, OrganPair, organ_pairs
from dosevox.registration.quality.plausibility import (
    field_scores,
    orientation_scores,
    texture_scores,
)

OVERLAP_SCORES = ("dice", "mhd_mm", "mhd_surface_mm", "hd95_mm")


def score_registration(
    template: Template,
    patient: Patient,
    deformation: Deformation,
    *,
    pairs: Sequence[OrganPair] | None = None,
) -> dict[str, Any]:
    """A patient's scores, as JSON. "Before" is after the affine, and before the deformable step.

    ``structures`` has every organ in the field that both have. A score that does not exist, such
    as the distance to an empty mask, is None. ``pairs`` saves `organ_pairs` being run again.
    """
    options = template.options
    anatomy = anatomy_of(patient, options)
    structures: dict[str, dict[str, Any]] = {}
    for pair in pairs or organ_pairs(template, patient, deformation):
        guided = options.guide and pair.name in options.structures
        entry = structures.setdefault(pair.name, {"guided": guided})
        scores = compare_masks(pair.fixed, pair.moving, pair.known, spacing_mm=options.spacing_mm)
        entry |= {f"{score}_{pair.step}": value for score, value in scores.items()}
    return {
        "structures": structures,
        "registered_on": [name for name in options.structures if name in structures],
        **field_scores(template, deformation),
        **texture_scores(template, anatomy.ct, deformation),
        **orientation_scores(template, anatomy, deformation.matrix),
    }


def dose_overlaps(
    template: Template,
    patient: Patient,
    deformation: Deformation,
    *,
    pairs: Sequence[OrganPair] | None = None,
) -> dict[str, dict[str, float | None]]:
    """For each organ, the dose summed over the masks' intersection, over that in their union."""
    if patient.dose is None:
        raise DosevoxError("There is no dose to score.", patient=patient.id, fix="Add the dose.")
    maps = dict(zip(STEPS, (deformation.affine_only(), deformation), strict=True))
    overlaps: dict[str, dict[str, float | None]] = {}
    for pair in pairs or organ_pairs(template, patient, deformation):
        dose = maps[pair.step].warp(patient.dose, grid=pair.grid).array
        parts = pair.fixed & pair.moving, pair.fixed | pair.moving
        shared, total = (np.nansum(dose[part], dtype=float) for part in parts)
        value = float(shared / total) if total > 0 else None
        overlaps.setdefault(pair.name, {})[f"dose_overlap_{pair.step}"] = value
    return overlaps


def score_rows(
    scores: Mapping[str, Any], overlaps: Mapping[str, Mapping[str, float | None]] | None = None
) -> list[dict[str, Any]]:
    """One table row per organ, with NaN for what is unknown."""
    columns = [f"{score}_{step}" for score in (*OVERLAP_SCORES, "dose_overlap") for step in STEPS]
    columns += ["folded_share", "log_jacobian_sd", "similarity"]
    rows = []
    for name, entry in scores["structures"].items():
        found = {**scores, **entry, **(overlaps or {}).get(name, {})}
        values = {key: np.nan if found.get(key) is None else found[key] for key in columns}
        rows.append({"structure": name, "guided": entry["guided"], **values})
    return rows


def compare_masks(
    first: Array, second: Array, known: Array, *, spacing_mm: float
) -> dict[str, float | None]:
    """Dice, both modified Hausdorff distances and HD95. A cut at ``known``'s edge is no surface.

    The modified distance is the larger of the two mean nearest distances: ``mhd_mm`` over all
    voxels, and ``mhd_surface_mm`` over surface voxels. HD95 is the larger of the two 95th
    percentiles of the surface distances.
    """
    scores: dict[str, float | None] = dict.fromkeys(OVERLAP_SCORES)
    masks = first, second
    counts = [np.count_nonzero(mask) for mask in masks]
    if any(counts):
        scores["dice"] = float(2 * np.count_nonzero(first & second) / sum(counts))
    surfaces = [_surface(mask, known) for mask in masks]
    if not all(surface.any() for surface in surfaces):
        return scores
    over_voxels, over_surface = [], []
    for own, other in ((0, 1), (1, 0)):
        distances = distance_map(surfaces[other], spacing_mm)
        over_voxels.append(distances[masks[own] & ~masks[other]].sum(dtype=float) / counts[own])
        over_surface.append(distances[surfaces[own]].astype(float))
    return scores | {
        "mhd_mm": float(max(over_voxels)),
        "mhd_surface_mm": float(max(found.mean() for found in over_surface)),
        "hd95_mm": max(map(_percentile_95, over_surface)),
    }


def _surface(mask: Array, known: Array) -> Array:
    """The voxels that share a face with a known voxel outside the mask."""
    outside = known & ~mask
    touching = np.zeros_like(mask)
    for axis in range(3):
        first, second = ((*[slice(None)] * axis, part) for part in (slice(1, None), slice(-1)))
        touching[first] |= outside[second]
        touching[second] |= outside[first]
    return mask & touching


def _percentile_95(values: Array) -> float:
    return float(np.interp(0.95 * (len(values) - 1), np.arange(len(values)), np.sort(values)))

"""How well one patient was registered: overlaps, distances and the field's plausibility."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.geometry.distance import distance_map
from dosevox.geometry.volume import Volume
from dosevox.registration.kernels import mapping
from dosevox.registration.prepare.image_pairs import shared_organs
from dosevox.registration.quality.comparison import Comparison
from dosevox.registration.quality.contours import offset_mm
from dosevox.registration.quality.handedness import mirror_gain
from dosevox.registration.quality.organ_pairs import STEPS
from dosevox.registration.quality.plausibility import (
    field_scores,
    orientation_scores,
)

OVERLAP_SCORES = ("dice", "mhd_mm", "mhd_surface_mm", "hd95_mm")


def score_registration(found: Comparison, *, mirrored: bool | None = False) -> dict[str, Any]:
    """A patient's scores, as JSON. "Before" is after the affine, and before the deformable step.

    ``structures`` has every organ in the field that both have. A score that does not exist, such
    as the distance to an empty mask, is None. ``mirrored`` says whether the patient is meant to be
    the template's mirror image, and is None if the template is a mean of both kinds.
    """
    template, anatomy, deformation = found.template, found.anatomy, found.deformation
    options = template.options
    structures: dict[str, dict[str, Any]] = {}
    for pair in found.pairs:
        if (name := pair.name) not in structures:
            offset = offset_mm(template.scored[name], found.organs[name], deformation)
            structures[name] = {
                "guided": options.guide and name in options.structures,
                "offset_mm": float(np.linalg.norm(offset)),
                "sideways_mm": abs(float(offset[0])),
                "similarity_near": found.similarity_near(template.scored[name]),
            }
        scores = compare_masks(pair.fixed, pair.moving, pair.known, spacing_mm=options.spacing_mm)
        structures[name] |= {f"{score}_{pair.step}": value for score, value in scores.items()}
    trusted = anatomy.without(found.misplaced)
    trusted = trusted if shared_organs(template, trusted) else anatomy
    for name in set(found.misplaced) & set(structures):
        structures[name]["guided"] = False
    return {
        "structures": structures,
        "registered_on": [name for name in options.structures if name in structures],
        "misplaced": list(found.misplaced),
        "similarity": found.similarity,
        "scanned_share": found.scanned_share,
        **field_scores(template, deformation),
        **orientation_scores(template, trusted, deformation.matrix),
        "flip_gain_x": 0.0 if mirrored is None else mirror_gain(found, mirrored=mirrored),
    }


def dose_overlaps(found: Comparison, dose: Volume) -> dict[str, dict[str, float | None]]:
    """For each organ, the dose summed over the masks' intersection, over that in their union."""
    maps = dict(zip(STEPS, (found.deformation.affine_only(), found.deformation), strict=True))
    image, to_image = (
        np.require(dose.array, np.float32, ["C", "W"]),
        np.linalg.inv(dose.grid.affine),
    )
    overlaps: dict[str, dict[str, float | None]] = {}
    for pair in found.pairs:
        either = np.flatnonzero(pair.fixed | pair.moving)
        points = maps[pair.step].map_grid(pair.grid, then=to_image).reshape(-1, 3)
        values = np.empty(len(either), np.float32)
        mapping.sample(image, points.take(either, axis=0), np.nan, values)
        both = (pair.fixed & pair.moving).take(either)
        shared, total = np.nansum(values[both], dtype=float), np.nansum(values, dtype=float)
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

"""The gate's limits on single organs, so that none hides in a mean."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dosevox.registration.quality.contours import MISPLACED_MM
from dosevox.structures.names import side_of

_DEVIATIONS = 4.5
# An organ fails by its Dice if that usually reaches the first, and loses the second as a share.
_RELIABLE_DICE, _LEAST_LOSS = 0.5, 0.35
# Around a wrong contour the CTs still agree about as usual. One that is far off gets more leeway.
_USUAL_WITHIN, _FAR_OFF_WITHIN = 0.03, 0.1
_OTHER_SIDE_MM = 70.0


@dataclass(frozen=True)
class OrganLimits:
    """What a cohort allows one organ, and how well the CTs usually agree around it."""

    least_dice: float
    most_offset_mm: float
    usual_similarity: float


def robust_limit(values: ArrayLike, least_gap: float) -> float:
    """Several robust standard deviations above the median, and at least ``least_gap``."""
    middle = np.median(values := np.asarray(values))
    deviation = 1.4826 * np.median(np.abs(values - middle))
    return float(middle + max(_DEVIATIONS * deviation, least_gap))


def fit_organ_limits(
    cohort: Sequence[Mapping[str, Any]], usual_dice: Mapping[str, float]
) -> dict[str, OrganLimits]:
    limits = {}
    for name, usual in usual_dice.items():
        entries = [s["structures"][name] for s in cohort if name in trusted_dice(s, s["misplaced"])]
        dice, offsets, near = (
            np.array([entry[key] for entry in entries])
            for key in ("dice_after", "offset_mm", "similarity_near")
        )
        # Where every voxel lies on the surface, a slip of one voxel halves the Dice.
        is_thin = np.median([_is_all_surface(entry) for entry in entries])
        is_reliable = usual >= _RELIABLE_DICE and not is_thin
        limits[name] = OrganLimits(
            -robust_limit(-dice, _LEAST_LOSS * usual) if is_reliable else 0.0,
            max(robust_limit(offsets, 0), MISPLACED_MM),
            float(np.median(near)),
        )
    return limits


def _is_all_surface(entry: Mapping[str, Any]) -> bool:
    whole = entry.get("mhd_mm_after")
    return bool(whole) and whole == entry.get("mhd_surface_mm_after")


def trusted_dice(scores: Mapping[str, Any], misplaced: Collection[str]) -> dict[str, float]:
    found = {name: entry.get("dice_after") for name, entry in scores["structures"].items()}
    return {name: dice for name, dice in found.items() if not (dice is None or name in misplaced)}


def contour_faults(scores: Mapping[str, Any], limits: Mapping[str, OrganLimits]) -> list[str]:
    """The guides that were dropped, and other contours that miss where the CTs match."""
    faults = list(scores["misplaced"])
    for name, dice in trusted_dice(scores, faults).items():
        entry, own = scores["structures"][name], limits.get(name)
        if own is None or entry["guided"]:
            continue
        loss = own.usual_similarity - entry["similarity_near"]
        far_off = entry["offset_mm"] >= own.most_offset_mm and loss < _FAR_OFF_WITHIN
        if far_off or (dice < own.least_dice and loss < _USUAL_WITHIN):
            faults.append(name)
    return faults


def contour_remarks(scores: Mapping[str, Any], misplaced: Sequence[str]) -> list[str]:
    remarks = []
    for name in misplaced:
        offset = scores["structures"].get(name, {}).get("offset_mm", 0)
        where = f"about {offset:.0f} mm from" if offset >= MISPLACED_MM else "away from"
        effect = "guide the registration" if name in scores["misplaced"] else "judge the match"
        remarks.append(
            f"The contour {name} lies {where} where the CT puts that organ, so it did not "
            f"{effect}. Check it: its own dose metrics may be wrong."
        )
    return remarks


def organ_failures(scores: Mapping[str, Any], limits: Mapping[str, OrganLimits]) -> Iterator[str]:
    dropped, entries = scores["misplaced"], scores["structures"]
    for name in dropped:
        if side_of(name) and entries.get(name, {}).get("sideways_mm", 0) > _OTHER_SIDE_MM:
            yield f"{name} lies on the other side, so the scan may be flipped left to right"
    if len(dropped) > max(len(scores["registered_on"]) / 2, 1):
        yield f"most registration structures miss their place in the CT ({', '.join(dropped)})"
    for name, dice in trusted_dice(scores, contour_faults(scores, limits)).items():
        if name in limits and dice < (least := limits[name].least_dice):
            yield f"the Dice of {name} is {dice:.2f} (limit {least:.2f})"

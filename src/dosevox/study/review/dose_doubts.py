"""Doses that can be read, but that are probably not this patient's whole treatment in Gy."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from dosevox.core.errors import Problem
from dosevox.structures.targets import target_rank
from dosevox.study.review.cohort_structures import Census

if TYPE_CHECKING:
    from dosevox.dose.placement import Fit
    from dosevox.study.review.patient_summary import Facts

FEWEST_TO_COMPARE = 4

# The lowest common prescription is 8 Gy in one fraction. A lower one must show its fractions.
_LOWEST_COURSE_GY, _LOWEST_EXPLAINED_GY, _LOWEST_FRACTION_GY = 7.9, 3.5, 1.5
_OF_PLANNED = 0.45
# For the hottest few cc: of beams, and of a peaked dose such as that of implanted sources.
_HIGHEST_GY, _HIGHEST_PEAKED_GY, _PEAKED = 160.0, 1500.0, 1.6
# Against the cohort. A palliative 8 Gy among radical treatments stays within the first.
_TIMES_LOWER, _TIMES_HIGHER, _RADICAL_GY = 9.5, 5.0, 120.0

# A target is missed if it gets less than this share of what the dose gives an equal volume. The
# second limit holds where the dose's edge also runs through it, and the third for a peaked dose.
_FAR_AIM, EDGE_AIM, _PEAKED_AIM = 0.55, 0.92, 0.65
_UNEVEN, _SPILLS = 0.8, 1.6
_STEEP_AIM, _STEEP = 0.95, 0.6  # The aim and evenness of a target around sources.
_STRAY_SHARE = 0.1
_USUALLY = 0.75
_NAMED_DOSE = re.compile(r"(?<![\d.,])([2-8]\d)(?:[.,]?(\d\d?))?(?!\d|\s*mm)")

_CHECK_PLACE = (
    "Check that the dose is this patient's, and that it is not flipped or shifted against the CT."
)
_CHECK_SCALE = (
    "Check that this is the dose of the whole treatment, in Gy, and counted once: see dose_unit "
    "and dose_scale."
)


def dose_doubts(facts: Mapping[str, "Facts"], census: Census) -> Iterator[Problem]:
    """At most one doubt about the scale of each patient's dose, and one about its place."""
    dosed = {patient: own for patient, own in facts.items() if own["max_dose_gy"]}
    usual = {peaked: _usual_level(dosed, peaked) for peaked in (False, True)}
    aimed_at = _usually_aimed_at(census, facts)
    fits: dict[str, dict[str, Fit]] = {patient: {} for patient in facts}
    for name, owners in census.items():
        for patient, structure in owners.items():
            if structure["fit"]:
                fits[patient][name] = structure["fit"]
    for patient, own in dosed.items():
        if cause := _odd_scale(own, usual[_is_peaked(own)]):
            yield Problem(cause, _CHECK_SCALE, patient)
        if cause := _odd_place(own, fits[patient], aimed_at):
            yield Problem(cause, _CHECK_PLACE, patient)


def _is_peaked(own: "Facts") -> bool:
    """Whether the dose rises far above its prescription, even if an export has capped it."""
    fits = [s["fit"] for n, s in (own["structures"] or {}).items() if target_rank(n) is not None]
    is_steep = any(f and f["aim"] > _STEEP_AIM and f["evenness"] < _STEEP for f in fits)
    return is_steep or (own["max_dose_gy"] or 0) > _PEAKED * own["level_gy"]


def _usual_level(facts: Mapping[str, "Facts"], peaked: bool) -> float | None:
    levels = [own["level_gy"] for own in facts.values() if _is_peaked(own) == peaked]
    return float(np.median(levels)) if len(levels) >= FEWEST_TO_COMPARE else None


def _odd_scale(own: "Facts", usual: float | None) -> str:
    peak, level, fractions = own["max_dose_gy"] or 0, own["level_gy"], own["stated_fractions"]
    found = f"The maximum dose is {peak:,.{1 if peak >= 0.5 else 3}f} Gy"
    explained = fractions and peak >= max(_LOWEST_EXPLAINED_GY, _LOWEST_FRACTION_GY * fractions)
    if peak < _LOWEST_COURSE_GY and not explained:
        return f"{found}, too little for a course: it may be one fraction, or in another unit."
    if peak < _OF_PLANNED * (planned := own["planned_gy"]):
        return f"{found}, but the plan's beams give {planned:.3g} Gy: it may be one fraction."
    if level > (_HIGHEST_PEAKED_GY if _is_peaked(own) else _HIGHEST_GY):
        return f"{found}, and several cc get {level:,.0f} Gy, which is more than any course gives."
    if usual and level < usual / _TIMES_LOWER and not explained:
        return f"{found}, and the dose is {usual / level:.0f} times lower than the cohort's."
    if usual and level > max(_TIMES_HIGHER * usual, _RADICAL_GY):
        return f"{found}, and the dose is {level / usual:.0f} times higher than the cohort's."
    return ""


def _odd_place(own: "Facts", fits: Mapping[str, "Fit"], aimed_at: set[str]) -> str:
    peaked, level = _is_peaked(own), own["level_gy"]
    ranks = {name: rank for name in fits if (rank := target_rank(name)) is not None}
    # Exports also hold targets that were never treated, so one that is hit is enough.
    foremost = [name for name, rank in ranks.items() if rank == min(ranks.values())]
    missed = [name for name in fits if _is_missed(name, fits[name], level, peaked=peaked)]
    accused = [name for name in missed if name in aimed_at]
    if not accused and foremost and set(foremost) <= set(missed):
        # The true target may go by a name that says nothing.
        is_for_another = any(_is_made_for(fits[name], own) for name in fits.keys() - missed)
        accused = [] if is_for_another else foremost
    if accused:
        return _miss(accused[0], fits[accused[0]])
    is_confirmed = foremost or any(_is_made_for(fit, own) for fit in fits.values())
    if own["stray_share"] > _STRAY_SHARE and not is_confirmed:
        return f"{own['stray_share']:.0%} of the high dose lies outside the body."
    return ""


def _miss(name: str, fit: "Fit") -> str:
    if not fit["known_share"]:
        return f"The dose misses its target: '{name}' lies beyond where it was calculated."
    return (
        f"The dose misses its target: '{name}' gets a mean of {fit['mean_gy']:.3g} Gy and a D90% "
        f"of {fit['d90_gy']:.3g} Gy, while as large a volume gets {fit['best_gy']:.3g} Gy or more."
    )


def _is_missed(name: str, fit: "Fit", level_gy: float, *, peaked: bool) -> bool:
    if not fit["known_share"]:
        return not fit["is_cut_off"]
    # A name such as PTV70 counts only where the dose itself bears that level out.
    if named_gy := _named_dose(name):
        if 0.97 < fit["mean_gy"] / named_gy < 1.1 and fit["evenness"] >= _UNEVEN:
            return False
        # A dose made for a smaller target reaches that level, although not in so large a volume.
        reached = level_gy if fit["spill"] > _SPILLS else fit["best_gy"]
        if 0.97 < reached / named_gy < 1.1 and fit["mean_gy"] < EDGE_AIM * named_gy:
            return True
    if peaked:
        return fit["aim"] < _PEAKED_AIM
    # One field gives a deep target less than the skin, but evenly. Sparing an organ leaves part of
    # a target cold, but the dose still follows its shape.
    is_at_edge = fit["evenness"] < _UNEVEN and (fit["spill"] > _SPILLS or fit["aim"] < _UNEVEN)
    return fit["aim"] < (EDGE_AIM if is_at_edge else _FAR_AIM)


def _named_dose(name: str) -> float | None:
    found = _NAMED_DOSE.search(name) if target_rank(name) is not None else None
    return float(f"{found[1]}.{found[2] or 0}") if found else None


def _is_made_for(fit: "Fit", own: "Facts") -> bool:
    """Whether the high dose has this structure's very shape."""
    is_high = fit["best_gy"] > own["level_gy"] / 2 and fit["evenness"] > 0.5
    return is_high and fit["aim"] >= 0.95 and fit["spill"] < 2.5


def _usually_aimed_at(census: Census, facts: Mapping[str, "Facts"]) -> set[str]:
    """The structures that the cohort's own doses show to be targets, in whatever language."""
    names = set()
    for name, owners in census.items():
        hits = [_is_made_for(own["fit"], facts[p]) for p, own in owners.items() if own["fit"]]
        if len(hits) >= FEWEST_TO_COMPARE and np.mean(hits) >= _USUALLY:
            names.add(name)
    return names

"""The quality gate: limits that any registration must meet, and those that a cohort sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, TypeAlias

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.registration.engines.affine import STARTS
from dosevox.registration.quality.organ_gate import (
    OrganLimits,
    contour_faults,
    contour_remarks,
    fit_organ_limits,
    organ_failures,
    robust_limit,
    trusted_dice,
)

Scores: TypeAlias = Mapping[str, Any]

_FORMAT = 1
_FEWEST_PATIENTS = 4
# A patient is an outlier several robust standard deviations below the cohort's median, and only
# if that is also at least this share of the median. So a very uniform cohort rejects nobody over a
# trifle.
_LEAST_GAPS = {"similarity": 0.25, "registered": 0.25, "independent": 0.55}
_FLOORS = {"similarity": 0.25, "registered": 0.35, "independent": 0.0}
_LABELS = {
    "similarity": "the registered CT's correlation with the template's",
    "registered": "the mean Dice of the registration structures",
    "independent": "the mean Dice of the other structures",
}
LEFT_TO_RIGHT = "left to right"
# By axis: the flip in words, and how much better it may make the CTs agree.
_FLIPS = {"x": (LEFT_TO_RIGHT, 0.03), "y": ("front to back", 0.04), "z": ("head to feet", 0.04)}
_LEAST_AFFINE_SIMILARITY = 0.25
_LEAST_SCANNED = 0.2
_MOST_FOLDED = 0.01
_MOST_VOLUME_RATIO = 5.0


@dataclass(frozen=True)
class Gate:
    """Judges one patient's scores. Once fitted, it applies unchanged to new patients.

    Attributes
    ----------
    usual_dice
        The cohort's median by structure, so that patients with different structures compare.
    medians, gaps
        By measure: the cohort's median, and how far below it a patient fails.
    organs
        By structure: the limits that it must meet on its own.
    """

    usual_dice: Mapping[str, float]
    medians: Mapping[str, float]
    gaps: Mapping[str, float]
    organs: Mapping[str, OrganLimits] = field(default_factory=dict)

    def failures(self, scores: Scores) -> list[str]:
        """Why this registration cannot be trusted, in words. Empty if it passes."""
        causes = [*_impossibilities(scores), *organ_failures(scores, self.organs)]
        for measure, (value, usual) in self._against_usual(scores).items():
            limit = max(usual - self.gaps.get(measure, np.inf), _FLOORS[measure])
            if value < limit:
                cohort = f"; the cohort's median is {usual:.2f}" if measure in self.gaps else ""
                causes.append(f"{_LABELS[measure]} is {value:.2f} (limit {limit:.2f}{cohort})")
        return causes

    def misplaced(self, scores: Scores) -> list[str]:
        """The contours that are at fault, and not the registration."""
        return contour_faults(scores, self.organs)

    def remarks(self, scores: Scores) -> list[str]:
        """A sentence on each misplaced contour."""
        return contour_remarks(scores, self.misplaced(scores))

    def best_start(self, scores_from: Callable[[str], Scores]) -> str:
        """The first start whose registration passes, or else the least bad."""
        badness = {}
        for start in STARTS:
            scores = scores_from(start)
            # The test for a mirror image is the same from every start.
            if not self.failures(scores) or LEFT_TO_RIGHT in flips(scores):
                return start
            badness[start] = self.badness(scores)
        return min(badness, key=badness.__getitem__)

    def badness(self, scores: Scores) -> float:
        """Higher for a worse registration. Any that fails is worse than any that passes."""
        shortfalls = [
            (usual - value) / self.gaps.get(measure, 1.0)
            for measure, (value, usual) in self._against_usual(scores).items()
        ]
        return float(np.mean(shortfalls)) + 10.0 * bool(self.failures(scores))

    def to_json(self) -> dict[str, Any]:
        return {"format": _FORMAT, **asdict(self)}

    @staticmethod
    def from_json(content: Mapping[str, Any]) -> "Gate":
        if content.get("format") != _FORMAT:
            raise DosevoxError(
                "The registration's quality gate was saved by another version of dosevox.",
                fix="Run its study again with this version.",
            )
        organs = {name: OrganLimits(**own) for name, own in content.get("organs", {}).items()}
        return Gate(content["usual_dice"], content["medians"], content["gaps"], organs)

    def _against_usual(self, scores: Scores) -> dict[str, tuple[float, float]]:
        """Each measure's value, and what is usual for a patient with these structures."""
        found = {"similarity": (scores["similarity"], self.medians.get("similarity", 1.0))}
        dice = trusted_dice(scores, self.misplaced(scores))
        own = [name for name in dice if name in scores["registered_on"]]
        others = [name for name in dice if name not in own and name in self.usual_dice]
        for measure, names in (("registered", own), ("independent", others)):
            if names:
                usual = np.mean([self.usual_dice.get(name, 1.0) for name in names])
                found[measure] = float(np.mean([dice[name] for name in names])), float(usual)
        return found


def fit_gate(scores: Iterable[Scores]) -> Gate:
    """Set the limits from a cohort's scores. With too few patients, only the fixed ones apply."""
    fixed = Gate({}, {}, {})
    cohort = [own for own in scores if not fixed.failures(own)]
    if len(cohort) < _FEWEST_PATIENTS:
        return fixed
    by_structure: dict[str, list[float]] = {}
    for own in cohort:
        for name, dice in trusted_dice(own, own["misplaced"]).items():
            by_structure.setdefault(name, []).append(dice)
    usual_dice = {
        name: float(np.median(values))
        for name, values in sorted(by_structure.items())
        if len(values) >= _FEWEST_PATIENTS
    }
    medians = {"similarity": float(np.median([own["similarity"] for own in cohort]))}
    organs = fit_organ_limits(cohort, usual_dice)
    measured = [Gate(usual_dice, medians, {}, organs)._against_usual(own) for own in cohort]
    gaps = {}
    for measure, least in _LEAST_GAPS.items():
        pairs = np.array([own[measure] for own in measured if measure in own])
        if len(pairs) >= _FEWEST_PATIENTS:
            shortfalls = pairs[:, 1] - pairs[:, 0]
            least_gap = max(least * np.median(pairs[:, 1]), 0.05)
            gaps[measure] = robust_limit(shortfalls, least_gap) - min(
                float(np.median(shortfalls)), 0
            )
    return Gate(usual_dice, medians, gaps, organs)


def flips(scores: Scores) -> list[str]:
    """The directions in which the CT is flipped against the template's."""
    return [words for axis, (words, most) in _FLIPS.items() if scores[f"flip_gain_{axis}"] > most]


def _impossibilities(scores: Scores) -> Iterator[str]:
    """What no right registration of a right scan shows, whatever the cohort."""
    for direction in flips(scores):
        yield f"the CT fits the template better when flipped {direction}"
    if scores["affine_similarity"] < _LEAST_AFFINE_SIMILARITY:
        yield (
            "the CT hardly resembles the template's, so it may show another part of the body or "
            f"be turned over (correlation {scores['affine_similarity']:.2f} after the affine)"
        )
    if scores["scanned_share"] < _LEAST_SCANNED:
        yield f"the scan covers only {scores['scanned_share']:.0%} of the part that is compared"
    if scores["folded_share"] > _MOST_FOLDED:
        yield f"{scores['folded_share']:.1%} of the field is folded"
    if not 1 / _MOST_VOLUME_RATIO < scores["volume_ratio"] < _MOST_VOLUME_RATIO:
        yield f"the field's volume is {scores['volume_ratio']:.2g} times the template's"

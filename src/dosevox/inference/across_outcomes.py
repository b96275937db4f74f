"""Global p-values corrected for testing several outcomes, by Westfall and Young's step-down min-p.

Outcomes that go together, such as two cuts of one grade, are permuted together. So they cost less
than Bonferroni's correction, and two copies of one outcome cost nothing.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.inference.permutations import Shuffles
from dosevox.inference.result import PermutationTest

_FEWEST_JOINT = 999


class Tested(NamedTuple):
    """One outcome's test, and the ids of its patients in the order of its design."""

    ids: Sequence[str]
    shuffles: Shuffles
    test: PermutationTest


@dataclass(frozen=True, eq=False, kw_only=True)
class JointShuffles(Shuffles):
    """One outcome's part in permutations of the whole cohort.

    The cohort is put in a random order. Each block's queue, cut before every new lowest member,
    gives the cycles of a uniform permutation (Foata). A patient more or less changes few links of
    it, so outcomes whose blocks are alike are shuffled alike.
    """

    places: Array  # Of the outcome's patients in the cohort.
    cohort: int

    def drawn(self, rng: np.random.Generator, count: int) -> Array:
        patients = self.design.patients
        if self.design.flips_signs:
            flipped = rng.integers(2, size=(count, self.cohort))[:, self.places]
            return (np.arange(patients) + patients * flipped).astype(np.int32)
        blocks = self.design.blocks
        order = np.argsort(blocks + rng.random((count, self.cohort))[:, self.places], axis=1)
        # The lowest patient so far names the cycle. Each block starts lower than all before it.
        cycle = np.minimum.accumulate((self.places - blocks * self.cohort)[order], axis=1)
        each = np.arange(patients)
        first = np.maximum.accumulate(each * (np.diff(cycle, prepend=self.cohort) != 0), axis=1)
        following = np.where(np.diff(cycle, append=self.cohort) == 0, each + 1, first)
        rows = np.empty((count, patients), np.int32)
        np.put_along_axis(rows, order, np.take_along_axis(order, following, axis=1), axis=1)
        return rows


def corrected_across(
    outcomes: Mapping[str, Tested], null_of: Callable[[str, Shuffles], Mapping[str, Array]]
) -> dict[str, dict[str, float]]:
    """By outcome and family-wise method, the global p corrected for all of the outcomes.

    ``null_of`` gives an outcome's maxima, by method, under the shuffles that it is handed. It is
    not called if the outcomes' own permutations are already the same.
    """
    first = next(iter(outcomes.values()))
    methods = first.test.options.permuted
    if all(_same_draws(first, other) for other in outcomes.values()):
        null = {
            name: {method: np.asarray(each.test[method].null_max) for method in methods}
            for name, each in outcomes.items()
        }
    else:
        null = {name: dict(null_of(name, joint)) for name, joint in _joint(outcomes).items()}
    corrected: dict[str, dict[str, float]] = {name: {} for name in outcomes}
    for method in methods:
        found = [each.test[method] for each in outcomes.values()]
        maxima = [
            np.r_[own.observed_max, null[name][method]]
            for name, own in zip(outcomes, found, strict=True)
        ]
        for name, own, p in zip(outcomes, found, _step_down(np.array(maxima)), strict=True):
            corrected[name][method] = max(float(p), own.global_p or 0)
    return corrected


def _same_draws(a: Tested, b: Tested) -> bool:
    one, other = a.shuffles, b.shuffles
    return (
        tuple(a.ids) == tuple(b.ids)
        and not (one.enumerated or other.enumerated)
        and (one.count, one.seed) == (other.count, other.seed)
        and one.design.flips_signs == other.design.flips_signs
        and np.array_equal(one.design.blocks, other.design.blocks)
    )


def _joint(outcomes: Mapping[str, Tested]) -> dict[str, Shuffles]:
    cohort = np.unique(np.concatenate([each.ids for each in outcomes.values()]))
    count = max(each.shuffles.count for each in outcomes.values())
    if all(each.shuffles.enumerated for each in outcomes.values()):
        count = max(count, _FEWEST_JOINT)
    return {
        name: JointShuffles(
            each.shuffles.design,
            count,
            each.shuffles.seed,
            places=np.searchsorted(cohort, each.ids),
            cohort=len(cohort),
        )
        for name, each in outcomes.items()
    }


def _step_down(maxima: Array) -> Array:
    """``maxima`` has a row per outcome: the observed maximum, then those of the permutations."""
    tied = maxima - 1e-5 * abs(maxima)
    at_least = np.array(
        [len(row) - np.searchsorted(np.sort(row), t) for row, t in zip(maxima, tied, strict=True)]
    )
    order = np.argsort(at_least[:, 0], kind="stable")
    # Each outcome competes with itself and the weaker ones.
    least = np.minimum.accumulate(at_least[order[::-1]], axis=0)[::-1]
    p = np.empty(len(maxima))
    p[order] = np.maximum.accumulate((least <= least[:, :1]).mean(axis=1))
    return p

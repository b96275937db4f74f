"""The permutations of a test. Any range of them can be made alone, so none need be stored."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.design import Design
from dosevox.inference.kernels.products import Contrasts, dense_contrasts
from dosevox.inference.options import MOST_PERMUTATIONS, InferenceOptions, PermutationOptions

_PER_STREAM = 250  # Permutations drawn from one random stream.


@dataclass(frozen=True, eq=False)
class Shuffles:
    """``count`` permutations: drawn at random, given by the user, or all that are distinct."""

    design: Design
    count: int
    seed: int = 0
    enumerated: bool = False
    given: Array | None = None

    def rows(self, start: int = 0, stop: int | None = None) -> Array:
        """An integer array (permutations, patients). Row b tests ``design.resampled(row)``."""
        start, stop, _ = slice(start, stop).indices(self.count)
        if self.given is not None:
            return self.given[start:stop]
        if self.enumerated:
            return self._numbered(np.arange(start, stop))
        streams = range(start // _PER_STREAM, stop // _PER_STREAM + bool(stop % _PER_STREAM))
        drawn = np.concatenate(
            [
                self.drawn(np.random.default_rng([self.seed, stream]), _PER_STREAM)
                for stream in streams
            ]
        )
        return drawn[start % _PER_STREAM :][: stop - start]

    def picked(self, numbers: Array) -> Array:
        """The rows with these numbers, which rise."""
        streams = np.split(numbers, np.flatnonzero(np.diff(numbers // _PER_STREAM)) + 1)
        return np.concatenate([self.rows(own[0], own[-1] + 1)[own - own[0]] for own in streams])

    def most_exceeding(self, alpha: float) -> int:
        """How many permutations may reach a score that is still significant."""
        own = 0 if self.enumerated else 1  # An enumeration already holds the observed outcome.
        return math.floor(alpha * (self.count + own) + 1e-9) - own

    def drawn(self, rng: np.random.Generator, count: int) -> Array:
        patients = self.design.patients
        if self.design.flips_signs:
            flipped = rng.integers(2, size=(count, patients), dtype=np.int32)
            return np.arange(patients, dtype=np.int32) + patients * flipped
        rows = np.empty((count, patients), np.int32)
        for block in _members(self.design):
            rows[:, block] = rng.permuted(np.tile(block, (count, 1)), axis=1)
        return rows

    def _numbered(self, numbers: Array) -> Array:
        """The distinct arrangements with these ranks, by counting those that start alike."""
        rows = np.empty((len(numbers), self.design.patients), np.int32)
        each = np.arange(len(numbers))
        for block in _members(self.design):
            kinds, sizes = _kinds(self.design, block)
            by_kind, ends = block[np.argsort(kinds, kind="stable")], np.cumsum(sizes)
            numbers, rank = np.divmod(numbers, _arrangements(sizes))
            left, ways = np.tile(sizes, (len(each), 1)), np.full(len(each), _arrangements(sizes))
            for filled, patient in enumerate(block):
                shares = ways[:, None] * left // (len(block) - filled)
                totals = np.cumsum(shares, axis=1)
                kind = (totals <= rank[:, None]).sum(axis=1)
                ways = shares[each, kind]
                rank = rank - totals[each, kind] + ways
                rows[:, patient] = by_kind[ends[kind] - left[each, kind]]
                left[each, kind] -= 1
        return rows


def plan_shuffles(
    design: Design,
    permutations: Any = PermutationOptions.permutations,
    *,
    seed: int = PermutationOptions.seed,
    alpha: float = InferenceOptions.alpha,
) -> Shuffles:
    """Check that the permutations can reach the level, and enumerate if there are that few."""
    if np.ndim(permutations):
        given = _checked_rows(np.asarray(permutations), design)
        return Shuffles(design, len(given), given=given)
    draws = PermutationOptions(permutations, seed)
    count, needed = draws.permutations, math.ceil(1 / alpha - 1e-9)
    distinct = math.prod(_arrangements(_kinds(design, block)[1]) for block in _members(design))
    if design.flips_signs:
        distinct = MOST_PERMUTATIONS + 1
    if distinct < needed:
        within = " within its strata or covariate groups" * bool(design.blocks.any())
        raise DosevoxError(
            f"This outcome has only {distinct} distinct permutations{within}, too few to reach "
            f"the level {alpha:g}.",
            fix="Add patients, or use fewer strata.",
        )
    if count + 1 < needed:
        raise DosevoxError(
            f"{count} permutations are too few to reach the level {alpha:g}: the smallest "
            f"possible p is {1 / (count + 1):.3g}.",
            fix=f"Use at least {needed - 1} permutations, and {50 * needed:,} for a steady result.",
        )
    return Shuffles(design, min(count, distinct), draws.seed, enumerated=distinct <= count)


def contrasts_of(design: Design, rows: Array) -> Contrasts:
    """The permuted residuals, as `products.multiply` takes them."""
    count, patients = rows.shape
    if design.splits_in_two:
        sign = 1 if 2 * design.outcome.values.sum() <= patients else -1
        smaller = design.outcome.values == (sign > 0)
        members = np.flatnonzero(smaller[rows]).astype(np.uint32).reshape(count, -1) % patients
        length = float(np.linalg.norm(design.residuals))
        # Within strata, a patient's weight depends only on the outcome that they are given.
        weights = (design.residuals / length).astype(np.float32)[rows]
        return Contrasts(np.ascontiguousarray(weights), members.astype(np.uint16), sign / length)
    weights = design.resampled(rows)
    # Not a matrix product: BLAS would round a row differently in blocks of other sizes.
    for term in design.basis.T:
        weights -= (weights * term).sum(axis=1, keepdims=True) * term
    lengths = np.sqrt((weights * weights).sum(axis=1, keepdims=True))
    weights /= np.where(lengths > 1e-8 * np.linalg.norm(design.residuals), lengths, np.inf)
    return dense_contrasts(weights)


def _members(design: Design) -> list[Array]:
    order = np.argsort(design.blocks, kind="stable")
    return np.split(order, np.cumsum(np.bincount(design.blocks))[:-1])


def _kinds(design: Design, block: Array) -> tuple[Array, Array]:
    """Number a block's distinct residuals, and count the patients with each."""
    rounded = np.round(design.residuals[block] / abs(design.residuals).max(), 9)
    return np.unique(rounded, return_inverse=True, return_counts=True)[1:]


def _arrangements(sizes: Array) -> int:
    """The number of distinct orders of these many equal items, or some number past the limit."""
    ways, placed = 1, 0
    for size in sizes.tolist():
        placed += size
        ways *= math.comb(placed, size)
        if ways > MOST_PERMUTATIONS:
            return MOST_PERMUTATIONS + 1
    return ways


def _checked_rows(rows: Array, design: Design) -> Array:
    patients = design.patients
    if design.modifier is not None:
        raise DosevoxError(
            "An interaction is tested by random signs, and not by given permutations.",
            fix="Give a number of permutations.",
        )
    if rows.dtype.kind not in "iu" or rows.shape[1:] != (patients,) or not len(rows):
        raise DosevoxError(
            f"The permutations have shape {rows.shape} ({rows.dtype}), for {patients} patients.",
            fix=f"Give a count, or an integer array of shape (permutations, {patients}).",
        )
    if (wrong := (np.sort(rows, axis=1) != np.arange(patients)).any(axis=1)).any():
        raise DosevoxError(
            f"Row {wrong.argmax()} of the permutations is not a permutation.",
            fix=f"Each row must hold every number from 0 to {patients - 1} once.",
        )
    if (wrong := (design.strata[rows] != design.strata).any(axis=1)).any():
        raise DosevoxError(
            f"Row {wrong.argmax()} of the permutations moves patients between strata.",
            fix="Shuffle within each stratum, or give a count instead.",
        )
    return rows.astype(np.int32)

"""Doses made ready for a design: which voxels are tested, and the t map of any permutation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.inference.design import Design
from dosevox.inference.kernels import panels
from dosevox.inference.kernels.lattice import Lattice, build_lattice
from dosevox.inference.kernels.layers import CHUNK
from dosevox.inference.kernels.products import PANEL, Contrasts
from dosevox.inference.kernels.simd import aligned_zeros
from dosevox.inference.matrix import Matrix, dose_matrix
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.options import PermutationOptions
from dosevox.inference.permutations import contrasts_of
from dosevox.inference.space import Space, space_of

# If unknown dose leaves less of a region that the user named, the analysis stops.
LEAST_TESTED_SHARE = 0.9
_DOSES_PER_TASK = 4_000_000
_PANELS_PER_STRIP = 16
_NO_FITS = np.empty((0, panels.FIT_ROWS, PANEL), np.float32)


@dataclass(frozen=True, eq=False)
class Prepared:
    """The result of `prepare`. It refers to the doses, and threads may share it.

    A map that the kernels write has 64 slots for each panel in ``starts``.
    """

    design: Design
    neighbourhood: Neighbourhood
    matrix: Matrix
    source: panels.Columns  # The matrix, as the kernels take it.
    whole: Space  # All voxels of the mask.
    whole_columns: Array
    counts: Array  # Per voxel of the mask: the patients who cover it.
    space: Space  # The tested voxels.
    columns: Array
    slots: Array
    freedom: Array
    starts: Array
    inside: Array  # Per slot: 1 if its voxel is tested.
    constant_voxels: int
    t_values: Array

    @cached
    def t(self) -> Array:
        """Student's t of each voxel, and NaN where nothing is tested."""
        return self.space.expand(self.t_values)

    @property
    def tested(self) -> Array:
        return self.space.mask

    @cached
    def coverage(self) -> Array:
        """The share of the patients whose dose is known, and NaN outside the mask."""
        return self.whole.expand(self.counts / np.float32(self.design.patients))

    @cached
    def partial(self) -> Array:
        """Per tested voxel: whether it lacks a patient."""
        return self.counts[self.tested[self.whole.mask]] < self.design.patients

    @property
    def tested_voxels(self) -> int:
        return self.space.voxels

    @property
    def uncovered_voxels(self) -> int:
        return self.whole.voxels - self.tested_voxels - self.constant_voxels

    @cached
    def lattice(self) -> Lattice:
        return build_lattice(self.space, self.slots, self.neighbourhood)

    def new_maps(self, count: int) -> Array:
        return aligned_zeros(count, self.inside.size + CHUNK)

    def fill_maps(self, contrasts: Contrasts, maps: Array) -> None:
        """Write each shuffle's t map into a row of ``maps``."""
        scratch = panels.new_scratch(self.source)
        _fill(self.source, self.starts, self.inside, contrasts, scratch, maps)

    def strips(self, contrasts: Contrasts) -> Iterator[tuple[slice, Array]]:
        """The shuffles' maps a few slots at a time, all in one small array, with those slots."""
        scratch = panels.new_scratch(self.source)
        maps = aligned_zeros(len(contrasts.weights), _PANELS_PER_STRIP * PANEL + CHUNK)
        for first in range(0, len(self.starts), _PANELS_PER_STRIP):
            part = slice(first, min(first + _PANELS_PER_STRIP, len(self.starts)))
            _fill(self.source, self.starts[part], self.inside[part], contrasts, scratch, maps)
            yield slice(part.start * PANEL, part.stop * PANEL), maps


def _fill(
    source: panels.Columns,
    starts: Array,
    inside: Array,
    contrasts: Contrasts,
    scratch: panels.Scratch,
    maps: Array,
    fits: Array = _NO_FITS,
) -> None:
    picks = np.arange(len(contrasts.weights), dtype=np.uint32)
    panels.t_maps(source, starts, inside, contrasts, picks, scratch, maps, fits)


def fewest_covering(patients: int, min_coverage: float) -> int:
    """How many patients' dose must be known in a voxel for it to be tested."""
    share = PermutationOptions(min_coverage=min_coverage).min_coverage
    return max(math.ceil(share * patients - 1e-9), 1)


def prepare(
    doses: Any,
    design: Design,
    *,
    mask: Any,
    rows: Any = None,
    min_coverage: float = PermutationOptions.min_coverage,
    neighbourhood: Neighbourhood | None = None,
    n_jobs: int | None = None,
) -> Prepared:
    """Find the voxels that can be tested, and their t. See `permutation_test` for the arguments."""
    whole, patients, neighbourhood = (
        space_of(mask),
        design.patients,
        neighbourhood or Neighbourhood(),
    )
    neighbourhood.check(whole.mask)
    matrix, columns = dose_matrix(doses, whole, rows, patients)
    basis = np.ascontiguousarray(design.basis.T, np.float32)
    source = panels.Columns(
        matrix.doses, matrix.rows, basis, fewest_covering(patients, min_coverage)
    )
    starts, slots = _panels(columns, matrix.doses.shape[1])
    inside = np.zeros((len(starts), PANEL), np.float32)
    inside.ravel()[slots] = 1

    t, fits = np.empty(inside.size, np.float32), np.empty((len(starts), *_NO_FITS.shape[1:]), "f4")
    observed = contrasts_of(design, np.arange(patients)[None])
    step = max(_DOSES_PER_TASK // (patients * PANEL), 1)

    def survey(first: int) -> None:
        part, scratch = slice(first, first + step), panels.new_scratch(source)
        _fill(
            source,
            starts[part],
            inside[part],
            observed,
            scratch,
            t[None, first * PANEL :],
            fits[part],
        )

    list(
        thread_map(survey, range(0, len(starts), step), n_jobs=n_jobs if len(starts) > step else 1)
    )
    counts, mean, squares, scale, freedom = (fit.ravel()[slots] for fit in fits.swapaxes(0, 1))
    _require_finite(matrix, columns, np.isinf(squares) | ((counts > 0) & ~np.isfinite(mean)))
    covered, tested = (counts >= source.fewest) & (freedom >= 1), ~np.isnan(scale)
    _require_voxels(matrix, columns, covered, tested)
    matrix.mean[columns], matrix.scale[columns] = mean, np.where(tested, scale, 0)
    inside.ravel()[slots[~tested]] = 0
    slots = slots[tested]
    return Prepared(
        design,
        neighbourhood,
        matrix,
        source,
        whole,
        columns,
        counts,
        whole.part(tested),
        columns[tested],
        slots,
        freedom[tested],
        starts,
        inside,
        int(np.count_nonzero(covered) - len(slots)),
        t[slots],
    )


def _require_finite(matrix: Matrix, columns: Array, wrong: Array) -> None:
    if wrong.any():
        column = matrix.doses[matrix.rows, columns[wrong.argmax()]]
        raise DosevoxError(
            f"The doses hold infinite or huge values, first in row {np.nanargmax(abs(column))}.",
            fix="Give dose in Gy, with NaN where it is unknown.",
        )


def _panels(columns: Array, width: int) -> tuple[Array, Array]:
    """The first column of each panel that is needed, and each column's slot in a map."""
    needed = np.zeros(-(-width // PANEL), bool)
    needed[columns // PANEL] = True
    starts = np.flatnonzero(needed) * PANEL
    shifts = np.zeros(len(needed), np.int32)
    starts = np.minimum(starts, width - PANEL)  # The last panel may overlap the one before.
    shifts[needed] = np.arange(len(starts)) * PANEL - starts
    return starts, columns + shifts[columns // PANEL]


def _require_voxels(matrix: Matrix, columns: Array, covered: Array, tested: Array) -> None:
    if not covered.any():
        sample = columns[:: len(columns) // 1000 + 1]
        unknown = np.isnan(matrix.doses[np.ix_(matrix.rows, sample)]).mean(axis=1)
        raise DosevoxError(
            "No voxel of the mask is covered by enough patients. The most dose is unknown in row "
            f"{unknown.argmax()} (counted from 0): {unknown.max():.0%} of the mask.",
            fix="Leave out patients with small dose grids, or lower min_coverage.",
        )
    if not tested.any():
        raise DosevoxError(
            "Every voxel is constant: the dose is the same in all patients, or follows from the "
            "covariates.",
            fix="Check that the doses are the patients' own, and that the mask lies in them.",
        )

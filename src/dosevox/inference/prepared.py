"""Doses made ready for a design: which voxels are tested, and the t map of any permutation."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.inference.design import Design
from dosevox.inference.kernels.lattice import Lattice, build_lattice
from dosevox.inference.kernels.max_t import tiles_of
from dosevox.inference.kernels.panels import Matrix, survey, t_maps
from dosevox.inference.kernels.partial_coverage import partial_t_maps, survey_partial
from dosevox.inference.kernels.products import PANEL
from dosevox.inference.kernels.simd import aligned_zeros
from dosevox.inference.matrix import dose_matrix
from dosevox.inference.options import PermutationOptions
from dosevox.inference.permutations import contrasts_of
from dosevox.inference.space import Space, space_of

# If unknown dose leaves less of a region that the user named, the analysis stops.
LEAST_TESTED_SHARE = 0.9
_DOSES_PER_TASK = 4_000_000


@dataclass(frozen=True, eq=False)
class Prepared:
    """The result of `prepare`. It refers to the doses, and threads may share it.

    A map that the kernels write has 64 slots for each panel in ``starts``.
    """

    design: Design
    matrix: Matrix
    whole: Space  # All voxels of the mask.
    whole_columns: Array
    counts: Array  # Per voxel of the mask: the patients who cover it.
    space: Space  # The tested voxels.
    columns: Array
    slots: Array
    freedom: Array | int
    starts: Array
    partial: Array  # Per panel: whether a tested voxel in it lacks a patient.
    constant_voxels: int
    t_values: Array
    _lattices: dict[int, Lattice] = field(default_factory=dict)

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

    @property
    def tested_voxels(self) -> int:
        return self.space.voxels

    @property
    def uncovered_voxels(self) -> int:
        return self.whole.voxels - self.tested_voxels - self.constant_voxels

    @cached
    def tiles(self) -> Array:
        return tiles_of(self.space.box, self.columns)

    def lattice(self, connectivity: int) -> Lattice:
        if connectivity not in self._lattices:
            self._lattices[connectivity] = build_lattice(self.space.box, self.slots, connectivity)
        return self._lattices[connectivity]

    def fill_maps(self, rows: Array, maps: Array, panels: slice = slice(None)) -> None:
        """Write the t map of each permutation in ``rows`` into a row of ``maps``."""
        design, matrix, starts = self.design, self.matrix, self.starts
        chosen, partial = np.arange(len(starts))[panels], self.partial[panels]
        picks = np.arange(len(rows), dtype=np.uint32)
        products = aligned_zeros(3, (len(rows) + 5) * PANEL)
        panel, contrasts = aligned_zeros(design.patients + 1, PANEL), contrasts_of(design, rows)
        freedom = float(design.freedom)
        t_maps(
            matrix, starts, chosen[~partial], contrasts, picks, freedom, panel, products[0], maps
        )
        if partial.any():
            dense = contrasts_of(design, rows, dense=True)
            squared = dense._replace(weights=dense.weights**2)
            basis, work = _partial_scratch(design)
            partial_t_maps(
                matrix, starts, chosen[partial], dense, squared, picks, basis, work, products, maps
            )


def fewest_covering(patients: int, min_coverage: float) -> int:
    """How many patients' dose must be known in a voxel for it to be tested."""
    min_coverage = PermutationOptions(min_coverage=min_coverage).min_coverage
    return max(math.ceil(min_coverage * patients - 1e-9), 1)


def prepare(
    doses: Any,
    design: Design,
    *,
    mask: Any,
    rows: Any = None,
    min_coverage: float = PermutationOptions.min_coverage,
    n_jobs: int | None = None,
) -> Prepared:
    """Find the voxels that can be tested, and their t. See `permutation_test` for the arguments."""
    whole, patients = space_of(mask), design.patients
    matrix, columns = dose_matrix(doses, whole, rows, patients)
    starts, slots = _panels(columns, matrix.doses.shape[1])

    def in_parts(work: Callable[[slice], None], panels: int) -> None:
        step = max(_DOSES_PER_TASK // (patients * PANEL), 1)
        parts = [slice(first, first + step) for first in range(0, panels, step)]
        list(thread_map(work, parts, n_jobs=n_jobs if len(parts) > 1 else 1))

    basis = np.ascontiguousarray(design.basis.T, np.float32)
    sums = np.empty((len(starts), 3, PANEL), np.float32)
    in_parts(
        lambda part: survey(
            matrix, starts[part], basis, aligned_zeros(patients + 1, PANEL), sums[part]
        ),
        len(starts),
    )
    counts = sums[:, 0].ravel()[slots]
    covered = counts >= fewest_covering(patients, min_coverage)
    partial = np.zeros(len(starts), bool)
    partial[slots[covered & (counts < patients)] // PANEL] = True
    freedom: Any = design.freedom
    if partial.any():
        chosen = starts[partial]
        found = np.empty((len(chosen), 3, PANEL), np.float32)
        in_parts(
            lambda part: survey_partial(
                matrix, chosen[part], *_partial_scratch(design), found[part]
            ),
            len(chosen),
        )
        sums[:, 0], sums[partial] = freedom, found
        freedom = sums[:, 0].ravel()[slots]
        covered &= freedom >= 1

    tested = covered & _varying(matrix, columns, counts, sums, slots)
    _require_voxels(matrix, columns, covered, tested)
    prepared = Prepared(
        design,
        matrix,
        whole,
        columns,
        counts,
        whole.part(tested),
        columns[tested],
        slots[tested],
        freedom[tested] if partial.any() else freedom,
        starts,
        partial,
        int(np.count_nonzero(covered) - np.count_nonzero(tested)),
        np.empty(np.count_nonzero(tested), np.float32),
    )
    observed, identity = aligned_zeros(1, len(starts) * PANEL), np.arange(patients)[None]
    in_parts(lambda part: prepared.fill_maps(identity, observed, part), len(starts))
    prepared.t_values[:] = observed[0][prepared.slots]
    return prepared


def _panels(columns: Array, width: int) -> tuple[Array, Array]:
    """The first column of each panel that is needed, and each column's slot in a map."""
    needed = np.zeros(-(-width // PANEL), bool)
    needed[columns // PANEL] = True
    starts = np.flatnonzero(needed) * PANEL
    shifts = np.zeros(len(needed), np.int32)
    starts = np.minimum(starts, width - PANEL)  # The last panel may overlap the one before.
    shifts[needed] = np.arange(len(starts)) * PANEL - starts
    return starts, columns + shifts[columns // PANEL]


def _partial_scratch(design: Design) -> tuple[Array, Array]:
    basis = np.ascontiguousarray(design.basis.T, np.float32)
    return basis, aligned_zeros(len(basis) + 2, design.patients + 1, PANEL)


def _varying(matrix: Matrix, columns: Array, counts: Array, sums: Array, slots: Array) -> Array:
    """Which voxels vary by more than rounding, beyond the covariates. Fills in their scale."""
    mean, before, after = matrix.mean[columns], sums[:, 1].ravel()[slots], sums[:, 2].ravel()[slots]
    if (wrong := np.isinf(before) | ((counts > 0) & ~np.isfinite(mean))).any():
        column = matrix.doses[matrix.rows, columns[wrong.argmax()]]
        raise DosevoxError(
            f"The doses hold infinite or huge values, first in row {np.nanargmax(abs(column))}.",
            fix="Give dose in Gy, with NaN where it is unknown.",
        )
    with np.errstate(all="ignore"):
        varying = after > 1e-12 * counts * mean * mean + 1e-10 * before + 1e-30
        matrix.scale[columns] = np.where(varying, 1 / np.sqrt(after), 0)
    return varying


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

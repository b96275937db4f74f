"""The search for regions among a set of patients, in pieces that are cached and spread."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from dosevox.clinical.terms import term_columns
from dosevox.core.arrays import Array, unpack_mask
from dosevox.core.errors import DosevoxError
from dosevox.inference.across_outcomes import Tested, corrected_across
from dosevox.inference.design import Design
from dosevox.inference.methods import Method
from dosevox.inference.neighbourhood import Neighbourhood
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import Shuffles
from dosevox.inference.prepared import Prepared, prepare
from dosevox.inference.result import PermutationTest, conclude
from dosevox.inference.thresholds import significant_regions
from dosevox.study.cohort.design import plan_test
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import DoseMatrix
from dosevox.study.execution.cache import Cache, Entry, content_key
from dosevox.study.execution.workers import Latest, Workers
from dosevox.study.settings.stages import AnalysisSettings

# A multiple of the engine's batches, so that threads finish a block together.
_BLOCK_PERMUTATIONS, _LEAST_BLOCK = 480, 12
# A search's own memory, for each voxel of the grid. The doses are mapped, and shared.
_SEARCH_BYTES = 400

prepared_doses: Latest[Prepared] = Latest()


@dataclass(frozen=True)
class Search:
    matrix: DoseMatrix
    patients: OutcomeRows
    settings: AnalysisSettings
    cache: Cache
    interaction: str | None = None  # The column whose interaction with dose is tested.

    @property
    def options(self) -> InferenceOptions:
        return InferenceOptions.of(self.settings)

    @property
    def neighbourhood(self) -> Neighbourhood:
        return self.matrix.neighbourhood(self.settings.connectivity)

    @property
    def data_key(self) -> str:
        p = self.patients
        factor = list(p.table[self.interaction].map(str)) if self.interaction else None
        outcome = [p.kind, p.values, p.time, p.competing]
        design = [list(p.ids), outcome, p.covariates, p.strata, p.centres, factor]
        rules = [self.settings.min_coverage, self.settings.safeguards, asdict(self.neighbourhood)]
        return content_key(self.matrix.key, design, rules)

    @property
    def key(self) -> str:
        draws = [self.settings.permutations, self.settings.seed]
        return content_key(self.data_key, asdict(self.options), draws)

    def among(self, ids: Sequence[str]) -> "Search":
        return replace(self, patients=_subset(self.patients, ids))

    def repeated(self, *, only: Method | None = None) -> "Search":
        settings = self.settings.for_repeats()
        if only is not None:
            settings = settings.model_copy(update={"methods": (only,)})
        return replace(self, settings=settings)

    @property
    def task_bytes(self) -> int:
        return _SEARCH_BYTES * self.matrix.grid.size

    def plan(self) -> tuple[Design, Shuffles]:
        return plan_test(self.patients, self.settings, self.matrix, interaction=self.interaction)

    def prepare(self, design: Design, n_jobs: int | None) -> Prepared:
        return prepare(
            self.matrix.open(),
            design,
            mask=self.matrix.mask,
            rows=self.matrix.rows_of(self.patients.ids),
            min_coverage=self.settings.min_coverage,
            neighbourhood=self.neighbourhood,
            n_jobs=n_jobs,
        )

    def prepared(self, n_jobs: int | None) -> Prepared:
        """As `prepare`, but once for all of this process's tasks."""
        return prepared_doses.get(self.data_key, lambda: self.prepare(self.plan()[0], n_jobs))


def run_test(search: Search, workers: Workers, n_jobs: int | None) -> PermutationTest:
    shuffles = search.plan()[1]
    maxima = _maxima(search, search.key, shuffles, workers)
    return conclude(search.prepared(n_jobs), shuffles, search.options, maxima, n_jobs=n_jobs)


def p_across_outcomes(
    searches: Mapping[str, Search], tests: Mapping[str, PermutationTest], workers: Workers
) -> dict[str, dict[str, float]]:
    """By outcome and method, the global p corrected for all outcomes. Empty if there is one."""
    if len(searches) < 2:
        return {}
    tested = {
        name: Tested(s.patients.ids, s.plan()[1], tests[name]) for name, s in searches.items()
    }
    together = content_key([search.key for search in searches.values()])

    def null_of(name: str, shuffles: Shuffles) -> dict[str, Array]:
        return _maxima(searches[name], content_key(together, name), shuffles, workers)

    return corrected_across(tested, null_of)


def _maxima(search: Search, key: str, shuffles: Shuffles, workers: Workers) -> dict[str, Array]:
    share = math.ceil(shuffles.count / workers.processes / _LEAST_BLOCK) * _LEAST_BLOCK
    size, numbers = min(share, _BLOCK_PERMUTATIONS), range(shuffles.count)
    task = partial(_block, search, key, shuffles)
    parts = [numbers[start : start + size] for start in numbers[::size]]
    blocks = list(workers.map_threaded(task, parts, "Permuting"))
    return {method: np.concatenate([block[method] for block in blocks]) for method in blocks[0]}


def _block(
    search: Search, key: str, shuffles: Shuffles, numbers: range, n_jobs: int
) -> dict[str, Array]:
    def compute() -> Entry:
        prepared = search.prepared(n_jobs)
        return Entry(
            arrays=null_maxima(
                prepared, shuffles, search.options, numbers.start, numbers.stop, n_jobs=n_jobs
            )
        )

    return dict(
        search.cache.fetch("permutations", f"{key}-{numbers.start}-{numbers.stop}", compute).arrays
    )


@dataclass(frozen=True)
class Found:
    """What a repeated search found. Patients who allow no test give empty regions and a reason."""

    shape: tuple[int, ...]
    entry: Entry

    @property
    def untestable(self) -> str | None:
        return self.entry.values.get("untestable")

    @property
    def peak(self) -> tuple[int, ...]:
        return tuple(self.entry.values["peak"])

    def region(self, method: str) -> Array:
        """In the sought direction."""
        if self.untestable:
            return np.zeros(self.shape, bool)
        return unpack_mask(self.entry.arrays[method], self.shape)


def find_regions(search: Search, ids: Sequence[str] | None, n_jobs: int) -> Found:
    """Run a whole search on some of its patients, or on all."""
    shape = search.matrix.grid.shape
    try:
        if ids is not None:
            search = search.among(ids)
        shuffles = search.plan()[1]
    except DosevoxError as error:
        return Found(shape, Entry({"untestable": error.problems[0].cause}))

    def compute() -> Entry:
        prepared, options = search.prepare(shuffles.design, n_jobs), search.options
        regions = significant_regions(prepared, shuffles, options, n_jobs=n_jobs)
        peak = _peak(max(options.signs) * prepared.t)
        return Entry({"peak": peak}, {name: np.packbits(mask) for name, mask in regions.items()})

    return Found(shape, search.cache.fetch("searches", search.key, compute))


def _subset(patients: OutcomeRows, ids: Sequence[str]) -> OutcomeRows:
    """A rare covariate may be the same in all who are left, and then needs no adjustment."""
    left = patients.subset(ids)
    table = left.table
    varying = (
        entry
        for entry in left.covariate_columns
        if all(table[name].nunique() > 1 for name in term_columns(entry, table.columns))
    )
    return replace(left, covariate_columns=tuple(varying))


def sought_sign(test: PermutationTest) -> float:
    """1 for more dose with the event, or -1 if only less dose was tested for."""
    return max(test.options.signs)


def sought_region(test: PermutationTest, method: str) -> Array:
    return test[method].region if sought_sign(test) > 0 else test[method].region_less


def peak_of(test: PermutationTest) -> tuple[int, ...]:
    """The voxel where dose is most strongly tied to the outcome, in the sought direction."""
    return _peak(sought_sign(test) * test.t)


def _peak(t: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.nanargmax(t), t.shape)))

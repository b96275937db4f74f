"""The search for sources among a study's patients, or among a fold's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array, unpack_mask
from dosevox.core.errors import DosevoxError
from dosevox.inference.sources.candidates import Candidates, prepare_candidates
from dosevox.inference.sources.locate import require_events
from dosevox.inference.sources.search import FULL, QUICK, Effort, SourceSearch
from dosevox.study.analysis.search import Search
from dosevox.study.execution.cache import Entry, content_key
from dosevox.study.execution.workers import Latest

prepared_candidates: Latest[Candidates] = Latest()


@dataclass(frozen=True)
class CohortSources:
    """Small enough to travel with a task. Each process makes the candidates once."""

    search: Search
    structure_bits: Mapping[str, Array]

    @classmethod
    def of(cls, search: Search, structures: Mapping[str, Array]) -> "CohortSources":
        return cls(search, {name: np.packbits(mask) for name, mask in structures.items()})

    @property
    def key(self) -> str:
        return content_key(self.search.data_key, list(self.structure_bits.items()))

    def candidates(self, n_jobs: int | None) -> Candidates:
        def build() -> Candidates:
            grid, bits = self.search.matrix.grid, self.structure_bits
            structures = {name: unpack_mask(bits[name], grid.shape) for name in bits}
            return prepare_candidates(self.search.prepared(n_jobs), grid, structures, n_jobs)

        return prepared_candidates.get(self.key, build)

    def in_cohort(self, n_jobs: int | None) -> SourceSearch:
        return self._among(self.search, FULL, n_jobs)

    def in_simulation(self, some: Search) -> SourceSearch:
        """With all of its draws, since the credible set is what is measured."""
        return self._among(some, QUICK._replace(draws=FULL.draws), 1)

    def fold_dose(self, training: Sequence[str], n_jobs: int) -> Array:
        """Every patient's dose in the sources that these find, less the mean; NaN without any."""

        def compute() -> Entry:
            try:
                found = self._among(self.search.among(training), QUICK, n_jobs).run()
            except DosevoxError:  # Too few events are left, or none can be shuffled.
                found = []
            if not found:
                return Entry(arrays={"dose": np.full(len(self.search.patients.ids), np.nan)})
            chosen = [each.posterior.for_prediction(self.candidates(n_jobs)) for each in found]
            slopes = np.array([posterior.slope for posterior in chosen])
            doses = np.array([posterior.dose for posterior in chosen])
            shares = slopes * np.sign(slopes[0]) / abs(slopes).sum()
            return Entry(arrays={"dose": (shares[:, None] * doses).sum(axis=0)})

        key = content_key(self.key, self.search.key, list(training))
        return self.search.cache.fetch("sources", key, compute).arrays["dose"]

    def _among(self, some: Search, effort: Effort, n_jobs: int | None) -> SourceSearch:
        settings, row = some.settings, {id: n for n, id in enumerate(self.search.patients.ids)}
        design = some.plan()[0]
        require_events(design)
        enough = effort.permutations_at(settings.alpha)
        effort = effort._replace(permutations=min(enough, settings.permutations))
        rows = np.array([row[id] for id in some.patients.ids])
        candidates = self.candidates(n_jobs)
        return SourceSearch(candidates, design, rows, some.options, settings.seed, effort, n_jobs)

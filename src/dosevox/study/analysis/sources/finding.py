"""The sources that a study claims, as its regions, maps, tables and summary."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.methods import MAIN_METHOD
from dosevox.inference.result import PermutationTest
from dosevox.inference.sources.draws import CarriedSources, SourceDraws, draw_sources
from dosevox.inference.sources.result import Source, Sources, describe_sources
from dosevox.inference.sources.search import SourceSearch
from dosevox.io.summary import CREDIBLE_LEVEL, SourceSummary
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.regions import Region, overlaps
from dosevox.study.analysis.search import Search
from dosevox.study.analysis.sources.search import CohortSources
from dosevox.study.analysis.sources.structures import Contenders, contenders

_COLUMNS = (
    "source p direction slope_per_gy volume_cc credible_cc places touches_edge x_mm y_mm z_mm "
    "structure probability"
)


@dataclass(frozen=True)
class SourceFinding:
    """``search`` is None if the cohort allows none, and ``refusal`` then says why."""

    cohort: CohortSources
    contenders: Contenders
    search: SourceSearch | None
    refusal: str | None
    found: Sources
    summaries: list[SourceSummary]
    draws: SourceDraws | None

    @property
    def region(self) -> Region:
        """Its weights are turned so that the strongest source's are positive, as in a mean."""
        sources = self.found.sources
        return Region(
            self._union([source.region for source in sources]),
            weights=self.found.weights * float(np.sign(sources[0].slope)) if sources else None,
            less=self._union([source.region for source in sources if source.slope < 0]),
            least_p=min((source.p for source in sources), default=None),
        )

    @property
    def credible_set(self) -> Array:
        return self._union([source.credible_set for source in self.found.sources])

    @property
    def carried(self) -> CarriedSources | None:
        """What a model file holds of them, beside the weights."""
        if self.draws is None:
            return None
        return CarriedSources(self.region.mask, self.credible_set, self.draws)

    @property
    def maps(self) -> dict[str, Array]:
        maps = {"source_probability": self.found.probability, "source_weights": self.found.weights}
        return {name: np.where(self.found.tested, values, np.nan) for name, values in maps.items()}

    def _union(self, masks: list[Array]) -> Array:
        return np.logical_or.reduce([np.zeros_like(self.found.tested), *masks])


def find_sources(job: Job, search: Search, test: PermutationTest) -> SourceFinding:
    """Sources are claimed only if the main test is significant."""
    # The quarters of a wall name places, but are no organs that could be the cause as a whole.
    competing = contenders({} if job.doses.matrix.wall else job.doses.structures, test.tested)
    cohort = CohortSources.of(search, competing.masks)
    try:
        whole = cohort.in_cohort(job.n_jobs)
    except DosevoxError as error:
        nothing = np.zeros(test.tested.shape, np.float32)
        found = Sources([], nothing, nothing, test.tested)
        return SourceFinding(cohort, competing, None, error.problems[0].cause, found, [], None)
    p = test[MAIN_METHOD].global_p
    located = whole.run() if p is not None and p <= search.settings.alpha else []
    found, carried = describe_sources(whole.candidates, located, CREDIBLE_LEVEL), None
    if located:
        posteriors = [source.posterior for source in located]
        carried = draw_sources(whole.candidates, posteriors, search.settings.seed)
    summaries = [_summary(job, source) for source in found.sources]
    return SourceFinding(cohort, competing, whole, None, found, summaries, carried)


def _summary(job: Job, source: Source) -> SourceSummary:
    ranked = source.structures.sort_values(ascending=False, kind="stable")
    return SourceSummary(
        p=source.p,
        direction="more" if source.slope > 0 else "less",
        slope_per_gy=source.slope,
        volume_cc=job.doses.matrix.size_cc(source.region),
        credible_cc=job.doses.matrix.size_cc(source.credible_set),
        places=source.places,
        touches_edge=source.touches_edge,
        centre_mm=source.centre_mm.tolist(),
        structures={str(name): float(value) for name, value in ranked.items()},
        local_probability=max(1 - float(ranked.sum()), 0.0),
        within=_offsets(job, source.region),
        region_overlaps=overlaps(job.doses, source.region),
        credible_overlaps=overlaps(job.doses, source.credible_set),
    )


def _offsets(job: Job, region: Array) -> dict[str, list[float]]:
    """Where a region lies in each structure that it meets, in SDs along the LPS axes."""
    offsets, to_world = {}, job.doses.grid.to_world
    for name, mask in job.doses.structures.items():
        if (shared := mask & region).any():
            whole, part = to_world(np.argwhere(mask)), to_world(np.argwhere(shared))
            spread = np.maximum(whole.std(axis=0), 1e-3)
            offset = (part.mean(axis=0) - whole.mean(axis=0)) / spread
            # On a wall, only z is a direction in the patient.
            offsets[name] = (offset * [not job.doses.matrix.wall, 1, 1]).round(2).tolist()
    return offsets


def source_table(summaries: list[SourceSummary]) -> pd.DataFrame:
    """A row per source, with the structure that it most probably is."""
    rows = [
        {
            "source": number,
            **source,
            **dict(zip(("x_mm", "y_mm", "z_mm"), source["centre_mm"], strict=True)),
            "structure": (first := next(iter(source["structures"]))),
            "probability": source["structures"][first],
        }
        for number, source in enumerate(summaries, start=1)
    ]
    return pd.DataFrame(rows, columns=_COLUMNS.split())

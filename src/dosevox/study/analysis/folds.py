"""Cross-validation in which each training fold searches for its own regions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np

from dosevox.core.arrays import Array, unpack_mask
from dosevox.io.summary import SOURCES
from dosevox.ntcp.resampling.folds import repeated_folds, training_rows
from dosevox.study.analysis.search import Search, find_regions
from dosevox.study.analysis.sources.search import CohortSources
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.execution.workers import Workers
from dosevox.study.settings.stages import AnalysisSettings


@dataclass(frozen=True)
class Folds:
    """Each patient's fold in each repeat and, fold after fold, everyone's doses in its regions."""

    numbers: Array  # (repeats, patients)
    features: Sequence[Mapping[str, Array]]
    untestable: Sequence[str] = ()

    def select(self, columns: Iterable[str], rows: Array) -> "Folds":
        wanted = set(columns)
        still_there = [np.isin(np.unique(repeat), repeat[rows]) for repeat in self.numbers]
        features = [
            {name: values[rows] for name, values in own.items() if name in wanted}
            for own in compress(self.features, np.concatenate(still_there))
        ]
        return Folds(self.numbers[:, rows], features)


def dose_column(region: str) -> str:
    """The name of a region's mean dose as a model's predictor."""
    return f"{region}_mean_dose"


def draw_folds(patients: OutcomeRows, settings: AnalysisSettings) -> Array:
    return repeated_folds(patients.outcome, settings.folds, settings.repeats, settings.seed)


def search_folds(
    search: Search,
    sources: CohortSources | None,
    numbers: Array,
    *,
    covered: Array,
    workers: Workers,
    description: str,
) -> Folds:
    ids = search.patients.ids
    training = [[ids[row] for row in rows] for each in numbers for rows in training_rows(each)]
    task = partial(_fold_doses, search.repeated(), sources, np.packbits(covered))
    found = workers.map_threaded(task, training, description, task_bytes=search.task_bytes)
    features, reasons = zip(*found, strict=True)
    return Folds(numbers, features, list(filter(None, reasons)))


def _fold_doses(
    search: Search,
    sources: CohortSources | None,
    covered_bits: Array,
    training: Sequence[str],
    n_jobs: int,
) -> tuple[dict[str, Array], str | None]:
    """One task: all patients' doses in the regions that these find, and any reason for none."""
    doses = {dose_column(SOURCES): sources.fold_dose(training, n_jobs)} if sources else {}
    if search.settings.alternative == "less":  # Regions are of more dose, which no fold can find.
        nothing = np.full(len(search.patients.ids), np.nan)
        return doses | {dose_column(method): nothing for method in search.settings.methods}, None
    found = find_regions(search, training, n_jobs)
    weightings = {method: found.region(method) for method in search.settings.methods}
    # Held-out patients have no known dose beyond what the whole cohort covers.
    covered = unpack_mask(covered_bits, found.shape)
    doses |= {
        dose_column(name): search.matrix.mean_doses(weighting * covered, search.patients.ids)
        for name, weighting in weightings.items()
    }
    return doses, found.untestable

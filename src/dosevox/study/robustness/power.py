"""How often, and how precisely, an effect planted on the cohort's own doses is found."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array, unpack_mask
from dosevox.core.errors import DosevoxError
from dosevox.inference.sources.maps import credible_set
from dosevox.io.summary import CREDIBLE_LEVEL
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.search import Found, Search, find_regions
from dosevox.study.analysis.sources.search import CohortSources
from dosevox.study.execution.cache import Entry, content_key
from dosevox.study.execution.workers import Workers
from dosevox.study.robustness.result import Check, dice
from dosevox.study.robustness.simulated_outcomes import simulated_outcome
from dosevox.study.settings.stages import RobustnessSettings

_STREAM = 2  # Keeps these draws apart from others made of the study's seed.
_MEDIANS = ("dice", "share_of_structure", "peak_distance_mm", "credible_cc")


@dataclass(frozen=True)
class Trial:
    """A study to repeat with planted outcomes. ``sources`` is None unless it seeks any."""

    search: Search
    sources: CohortSources | None
    method: str
    planted_bits: Array
    sign: float

    @classmethod
    def of(
        cls, search: Search, sources: CohortSources | None, method: Any, planted: Array
    ) -> "Trial":
        sign = max(search.options.signs)
        return cls(search.repeated(only=method), sources, method, np.packbits(planted), sign)

    @property
    def planted(self) -> Array:
        return unpack_mask(self.planted_bits, self.search.matrix.grid.shape)


def planted_voxels(structure: str, mask: Array, covered: Array) -> Array:
    if not (planted := mask & covered).any():
        raise DosevoxError(
            f"power_structure is '{structure}', which lies outside the tested region.",
            fix="Name a structure inside the region of [analysis].",
        )
    return planted


def power(job: Job, finding: Finding, planted: Array) -> Check:
    """``effects`` are at the cohort's own size, and ``by_patients`` at all sizes."""
    settings, search = job.study.robustness, finding.search
    sources = finding.sources.cohort if finding.sources else None
    trial = Trial.of(search, sources, settings.method, planted)
    own = len(search.patients.ids)
    sizes = sorted({own, *settings.power_patients})
    rows = power_rows(trial, sizes, settings, job.workers)
    summary = {
        "structure": settings.power_structure,
        "simulations": settings.power_simulations,
        "effects": [row for row in rows if row["patients"] == own],
        "by_patients": rows,
    }
    return Check(summary, tables={"power": power_table(rows)})


def power_rows(
    trial: Trial, sizes: Sequence[int], settings: RobustnessSettings, workers: Workers
) -> list[dict[str, Any]]:
    """A row for each number of patients and each effect."""
    rows = []
    for size in sizes:
        for ratio in settings.power_effects:
            cohorts = list(_cohorts(trial, size, ratio, settings.power_simulations))
            label = f"Planting {ratio:g} per SD in {size:,} patients"
            found = workers.map_threaded(
                partial(_attempt, trial), cohorts, label, task_bytes=trial.search.task_bytes
            )
            rows.append({"odds_ratio_per_sd": ratio, **_summarise(list(found)), "patients": size})
    return rows


def power_table(rows: Sequence[dict[str, Any]]) -> pd.DataFrame:
    lower, upper = zip(*(row["power_interval"] for row in rows), strict=True)
    table = pd.DataFrame(rows).drop(columns="power_interval")
    table = table.astype({f"median_{name}": float for name in _MEDIANS})
    return table.assign(power_lower=lower, power_upper=upper)


def drawn_rows(strata: Array, size: int, rng: np.random.Generator) -> Array:
    """Each patient as often as fits into ``size``, and the rest evenly from all strata."""
    copies, rest = divmod(size, len(strata))
    by_stratum = np.lexsort([rng.random(len(strata)), strata])
    steps = (np.arange(rest) + rng.random()) * len(strata) / max(rest, 1)
    return np.concatenate([*[np.arange(len(strata))] * copies, by_stratum[steps.astype(int)]])


def _cohorts(trial: Trial, size: int, ratio: float, count: int) -> Iterator[tuple[list[str], Any]]:
    """Copies of a patient share dose and covariates, but each has an outcome of its own."""
    search = trial.search
    design, ids = search.plan()[0], np.array(search.patients.ids)
    dose = search.matrix.mean_doses(trial.planted, search.patients.ids)
    z = np.nan_to_num((dose - np.nanmean(dose)) / max(np.nanstd(dose), 1e-9))
    for number in range(count):
        rng = np.random.default_rng([search.settings.seed, _STREAM, size, number])
        rows = drawn_rows(design.strata, size, rng)
        harm = trial.sign * np.log(ratio) * z[rows]
        yield ids[rows].tolist(), simulated_outcome(design, rows, harm, rng)


def _attempt(trial: Trial, cohort: tuple[list[str], Any], n_jobs: int) -> dict[str, Any] | None:
    """None if the region misses the planted structure, or the drawn patients allow no test."""
    ids, outcome = cohort
    try:
        some = trial.search.among(ids)
        outcome.require_variation()
    except DosevoxError:
        return None
    some = replace(some, patients=replace(some.patients, outcome=outcome))
    hit = _precision(find_regions(some, None, n_jobs), trial)
    return hit and hit | {"credible_cc": trial.sources and _credible_cc(trial.sources, some)}


def _precision(found: Found, trial: Trial) -> dict[str, Any] | None:
    region, planted, grid = found.region(trial.method), trial.planted, trial.search.matrix.grid
    if not (shared := np.count_nonzero(region & planted)):
        return None
    offsets = grid.to_world(np.argwhere(planted)) - grid.to_world(found.peak)
    return {
        "dice": dice(region, planted),
        "share_of_structure": shared / np.count_nonzero(planted),
        "peak_distance_mm": np.linalg.norm(offsets, axis=1).min(),
    }


def _credible_cc(sources: CohortSources, some: Search) -> float | None:
    """That of the strongest source, if there is one."""

    def compute() -> Entry:
        try:
            search = sources.in_simulation(some)
            located = search.run()
        except DosevoxError:  # Too few events were drawn.
            located = []
        if not located:
            return Entry({"cc": None})
        candidates = search.candidates
        inside, _ = credible_set(candidates, located[0].posterior, CREDIBLE_LEVEL)
        size = candidates.cells.voxel_sizes[inside].sum(dtype=float)
        return Entry({"cc": float(size * candidates.grid.voxel_cc)})

    return some.cache.fetch("credible", content_key(sources.key, some.key), compute).values["cc"]


def _summarise(attempts: list[dict[str, Any] | None]) -> dict[str, Any]:
    from scipy.stats import binomtest

    hits = [hit for hit in attempts if hit]
    known = {name: [hit[name] for hit in hits if hit[name] is not None] for name in _MEDIANS}
    return {
        "power": len(hits) / len(attempts),
        "power_interval": list(binomtest(len(hits), len(attempts)).proportion_ci()),
        **{f"median_{name}": np.median(each) if each else None for name, each in known.items()},
    }

"""How often, and how precisely, an effect planted on the cohort's own doses is found."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from dosevox.clinical.outcome import read_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.search import Found, Search, find_regions, sought_sign
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.robustness.result import Check, dice

_EVENT_SHARE = 0.3
_STREAM = 2  # Keeps these draws apart from others made of the study's seed.


def planted_voxels(structure: str, mask: Array, covered: Array) -> Array:
    if not (planted := mask & covered).any():
        raise DosevoxError(
            f"power_structure is '{structure}', which lies outside the tested region.",
            fix="Name a structure inside the region of [analysis].",
        )
    return planted


def power(job: Job, finding: Finding, planted: Array) -> Check:
    """The outcome is drawn as binary, with the cohort's share of events and no covariates."""
    settings, patients = job.study.robustness, finding.search.patients
    search = finding.search.repeated(only=settings.method)
    dose = search.matrix.mean_doses(planted, patients.ids)
    z = np.nan_to_num((dose - np.nanmean(dose)) / max(np.nanstd(dose), 1e-9))
    share = patients.values.mean() if patients.outcome.traits.has_events else _EVENT_SHARE
    rng = np.random.default_rng([search.settings.seed, _STREAM])
    effects = []
    for odds_ratio in settings.power_effects:
        risk = risks(sought_sign(finding.test) * np.log(odds_ratio) * z, share)
        outcomes = list(rng.random((settings.power_simulations, len(z))) < risk)
        label = f"Planting odds ratio {odds_ratio:g}"
        searches = job.workers.map_threaded(
            partial(_simulate, search), outcomes, label, task_bytes=search.task_bytes
        )
        hits = [_precision(f, settings.method, planted, search.matrix.grid) for f in searches]
        effects.append({"odds_ratio_per_sd": odds_ratio, **_summarise(hits)})
    summary = {"structure": settings.power_structure, "simulations": settings.power_simulations}
    table = pd.DataFrame(effects).drop(columns="power_interval")
    return Check({**summary, "effects": effects}, tables={"power": table})


def risks(log_odds: Array, share: float) -> Array:
    """Risks with these differences in log odds, and with ``share`` as their mean."""
    from scipy.optimize import brentq

    reach = 50 + np.abs(log_odds).max()
    return expit(log_odds + brentq(lambda a: expit(log_odds + a).mean() - share, -reach, reach))


def _simulate(search: Search, events: Array, n_jobs: int) -> Found:
    outcome = read_outcome(events.astype(int), allow_constant=True)
    patients = OutcomeRows("planted", outcome, search.patients.table[[]], {})
    return find_regions(replace(search, patients=patients), patients.ids, n_jobs)


def _precision(found: Found, method: str, planted: Array, grid: Grid) -> dict[str, Any] | None:
    """None if the region misses the planted structure."""
    region = found.region(method)
    if not (shared := np.count_nonzero(region & planted)):
        return None
    offsets = grid.to_world(np.argwhere(planted)) - grid.to_world(found.peak)
    return {
        "dice": dice(region, planted),
        "share_of_structure": shared / np.count_nonzero(planted),
        "peak_distance_mm": np.linalg.norm(offsets, axis=1).min(),
    }


def _summarise(attempts: list[dict[str, Any] | None]) -> dict[str, Any]:
    from scipy.stats import binomtest

    hits = [hit for hit in attempts if hit]
    return {
        "power": len(hits) / len(attempts),
        "power_interval": list(binomtest(len(hits), len(attempts)).proportion_ci()),
        **{
            f"median_{name}": np.median([hit[name] for hit in hits]) if hits else None
            for name in ("dice", "share_of_structure", "peak_distance_mm")
        },
    }

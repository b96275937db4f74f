"""How often each voxel is selected when the cohort is drawn again."""

from functools import partial

import numpy as np

from dosevox.ntcp.resampling.folds import outcome_strata
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.search import find_regions, sought_region
from dosevox.study.robustness.result import Check

# Drawn without replacement: copies of a patient would not be exchangeable, and would pass for
# evidence in the permutation test.
_SHARE = 0.8
_STREAM = 1  # Keeps these draws apart from others made of the study's seed.


def stability(job: Job, finding: Finding) -> Check:
    settings, search = job.study.robustness, finding.search
    ids, strata = np.array(search.patients.ids), outcome_strata(search.patients.outcome, 5)
    groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    rng = np.random.default_rng([search.settings.seed, _STREAM])
    cohorts = []
    for _ in range(settings.resamples):
        rows = [rng.choice(group, round(_SHARE * len(group)), replace=False) for group in groups]
        cohorts.append(ids[np.sort(np.concatenate(rows))].tolist())

    task = partial(find_regions, search.repeated(only=settings.method))
    selected, with_region = np.zeros(search.matrix.grid.shape, np.float32), 0
    for found in job.workers.map_threaded(
        task, cohorts, "Resampling the cohort", task_bytes=search.task_bytes
    ):
        region = found.region(settings.method)
        selected += region
        with_region += bool(region.any())
    frequency = np.where(finding.test.tested, selected / len(cohorts), np.float32(np.nan))
    inside = frequency[sought_region(finding.test, settings.method)]
    summary = {
        "resamples": len(cohorts),
        "share_of_patients": _SHARE,
        "share_found": with_region / len(cohorts),
        "median_frequency_in_region": np.median(inside) if len(inside) else None,
    }
    return Check(summary, maps={"selection_frequency": frequency})

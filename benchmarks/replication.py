"""How often does a second cohort "replicate" a study, without an effect and with one?

python benchmarks/replication.py RESULTS [SPLITS COHORTS]

RESULTS is a finished study, whose registered doses are thinned to about 12 mm. Each split makes
two cohorts of them. In the first, the outcome follows the dose in a ball, and sources are sought.
The second gets COHORTS new outcomes in each design, and tests those sources as a replication does.
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from scipy.stats import binomtest, zscore
from voxel_models import EVENT_SHARE, RADIUS_MM, coarse

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.study.analysis.search import Search
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.execution.cache import Cache
from dosevox.study.replication.hypothesis import one_sided_p
from dosevox.study.replication.verdict import hypothesis_dose
from dosevox.study.robustness.simulated_outcomes import risks
from dosevox.study.settings.stages import AnalysisSettings

SETTINGS = AnalysisSettings(permutations=499)


def events(log_odds, rng):
    return read_outcome((rng.random(len(log_odds)) < risks(log_odds, EVENT_SHARE)).astype(int))


def designs(cause, rng):
    """By name: an outcome, and what the study adjusts it for. Both of these go with the dose."""
    size, nothing = len(cause), np.zeros(len(cause))
    volume, centre = 0.7 * cause + 0.7 * rng.normal(size=size), cause + rng.normal(size=size) > 0
    wait, end = rng.exponential(size=(2, size))
    yield "No effect: binary", events(nothing, rng), {}
    yield "No effect: confounder, adjusted", events(volume, rng), {"volume": volume}
    yield "No effect: strata", events(1.5 * centre, rng), {"centre": centre.astype(int)}
    yield "No effect: time to event", read_outcome(1 * (wait < end), time=np.fmin(wait, end)), {}
    yield "No effect: skewed scale", read_outcome(rng.lognormal(size=size), continuous=True), {}
    yield "No effect: grades", read_outcome(rng.binomial(3, 0.3, size), ordinal=True), {}
    yield "Odds ratio of 3 per SD", events(np.log(3) * cause, rng), {}


def one_split(doses, mask, grid, cohorts, rng):
    """Each second cohort's design and verdict; nothing if the first finds no source."""
    places = grid.to_world(np.argwhere(mask))
    centre = places[rng.choice(np.flatnonzero(doses.std(axis=0) > 4))]
    cause = zscore(doses[:, np.linalg.norm(places - centre, axis=1) <= RADIUS_MM].mean(axis=1))
    first, second = np.array_split(rng.permutation(len(doses)), 2)
    outcome = events(2.5 * cause[first], rng).values
    found = dv.locate_sources(doses[first], outcome, mask=mask, grid=grid, n_jobs=1)
    if not found.sources:
        return
    with tempfile.TemporaryDirectory() as scratch:
        cache, ids = Cache(Path(scratch)), list(map(str, second))
        matrix, dose = write_matrix(cache, ids, doses[second], mask, grid), None
        for _ in range(cohorts):
            for name, outcome, columns in designs(cause[second], rng):
                patients = OutcomeRows(
                    name,
                    outcome,
                    pd.DataFrame(columns, index=ids),
                    {},
                    covariate_columns=tuple(columns.keys() & {"volume"}),
                    strata_column="centre" if "centre" in columns else None,
                )
                search = Search(matrix, patients, SETTINGS, cache)
                dose = hypothesis_dose(search, found.weights) if dose is None else dose
                try:
                    yield name, one_sided_p(dose, search.plan()[0], SETTINGS) <= SETTINGS.alpha
                except dv.DosevoxError:  # A study would refuse this design.
                    continue


if __name__ == "__main__":
    cohort = dv.load_doses(sys.argv[1])
    thinned = coarse(cohort.doses, cohort.mask, cohort.grid.spacing_mm[0])
    splits, cohorts = map(int, sys.argv[2:] or (20, 50))
    verdicts = defaultdict(list)
    for split in range(splits):
        for name, verdict in one_split(*thinned, cohorts, np.random.default_rng(split)):
            verdicts[name].append(verdict)
    print_table(
        [
            {
                "Second cohort": name,
                "Cohorts": len(each),
                "Replicates": f"{np.mean(each):.1%}",
                "95% interval": "{:.1%} to {:.1%}".format(
                    *binomtest(sum(each), len(each)).proportion_ci()
                ),
            }
            for name, each in verdicts.items()
        ]
    )

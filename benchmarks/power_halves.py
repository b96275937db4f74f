"""Does half of a cohort, with each patient copied, foretell the power of the whole cohort?

python benchmarks/power_halves.py RESULTS STRUCTURE [HALVES SIMULATIONS]

RESULTS is a finished study, whose registered doses are thinned to about 12 mm. An effect is planted
in STRUCTURE, in the whole cohort and in random halves that are grown to the whole cohort's size.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from voxel_models import EVENT_SHARE, SETTINGS, SPACING_MM, coarse

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.study.analysis.search import Search
from dosevox.study.analysis.sources.search import CohortSources
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers
from dosevox.study.robustness.power import Trial, power_rows
from dosevox.study.settings.stages import RobustnessSettings

ODDS_RATIOS = (2.0, 4.0)


def foretold(doses, mask, grid, planted, size, simulations, seed):
    ids = [str(row) for row in range(len(doses))]
    outcome = read_outcome((np.arange(len(ids)) < round(EVENT_SHARE * len(ids))).astype(int))
    patients = OutcomeRows("event", outcome, pd.DataFrame(index=ids), {})
    asked = RobustnessSettings(power_effects=ODDS_RATIOS, power_simulations=simulations)
    with tempfile.TemporaryDirectory() as scratch:
        cache, settings = Cache(Path(scratch)), SETTINGS.model_copy(update={"seed": seed})
        search = Search(write_matrix(cache, ids, doses, mask, grid), patients, settings, cache)
        trial = Trial.of(search, CohortSources.of(search, {}), "tfce", planted)
        return power_rows(trial, [size], asked, Workers(1))


if __name__ == "__main__":
    cohort = dv.load_doses(sys.argv[1])
    halves, simulations = map(int, sys.argv[3:] or (8, 50))
    doses, mask, grid = coarse(cohort.doses, cohort.mask, cohort.grid.spacing_mm[0])
    step = max(round(SPACING_MM / cohort.grid.spacing_mm[0]), 1)
    planted, size = cohort.structures[sys.argv[2]][::step, ::step, ::step] & mask, len(doses)
    rows = []
    for seed in range(halves):
        half = np.array_split(np.random.default_rng(seed // 2).permutation(size), 2)[seed % 2]
        for name, own in {"The whole cohort": doses, "A half, copied": doses[half]}.items():
            found = foretold(own, mask, grid, planted, size, simulations, seed)
            rows += [{"Doses": name, **row} for row in found]
    grouped = pd.DataFrame(rows).groupby(["odds_ratio_per_sd", "Doses"])
    print_table(
        [
            {
                "Odds ratio per SD": ratio,
                "Doses": name,
                "Power": f"{runs['power'].mean():.0%}",
                "Its range over runs": f"{runs['power'].min():.0%} to {runs['power'].max():.0%}",
                "Credible set (cc)": f"{runs['median_credible_cc'].astype(float).median():.0f}",
            }
            for (ratio, name), runs in grouped
        ]
    )

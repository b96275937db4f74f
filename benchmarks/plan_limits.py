"""Do limits hold the true NTCP difference? Run: python benchmarks/plan_limits.py DOSES

DOSES is as for sources.py. Each cohort is two thirds of head_neck with a simulated binary outcome
(log odds of 2 per SD). Plans are compared for patients of the other third. A cohort in which no
source is found gives no model, and is counted apart.
"""

import argparse
from itertools import chain

import numpy as np
import pandas as pd
import sources_cases as cases
from measure import print_table
from scipy.special import expit
from sources import EFFORT, Bench

from dosevox.inference.design import build_design
from dosevox.inference.options import InferenceOptions
from dosevox.inference.sources.draws import draw_sources
from dosevox.inference.sources.result import describe_sources
from dosevox.inference.sources.search import SourceSearch
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.resampling.folds import repeated_folds
from dosevox.study.prediction.limits import limits_of, source_draws

NEW_PATIENTS, SPARED, FALL_OFF_MM = 3, 0.4, 20
ROUNDING = 1e-6  # A plan that leaves the source alone changes the truth by exactly 0.


def plans(data, dose, source, rng):
    """Second plans. The targets, where the dose is over 50 Gy, keep theirs."""
    free = SPARED * (dose < 50)
    distance = np.linalg.norm(data.points - data.points[source].mean(axis=0), axis=1)
    return {
        "spares the source": dose * (1 - free * source),
        "spares around the source": dose
        * (1 - free * np.exp(-0.5 * (distance / FALL_OFF_MM) ** 2)),
        "spares all else": dose * (1 - free * ~source),
        "another patient's dose": data.filled[rng.integers(len(data.filled))],
    }


def cohort(bench, rng, cause):
    data, order = bench.data, rng.permutation(bench.patients)
    rows, new = np.sort(order[: 2 * bench.patients // 3]), order[-NEW_PATIENTS:]
    is_gland = cause == "parotid"
    source = data.structures["RightParotid"][data.mask] if is_gland else bench.plant(rng)[1]
    seen = data.filled[:, source].mean(axis=1)
    true_gy = data.own_parotid if is_gland else seen

    def risk(gy):
        return expit(-1 + 2 * (gy - true_gy.mean()) / true_gy.std())

    design = build_design(1 * (rng.random(len(rows)) < risk(true_gy[rows])))
    located = SourceSearch(bench.candidates, design, rows, InferenceOptions(), 0, EFFORT).run()
    if not located:
        return []
    weights = describe_sources(bench.candidates, located, 0.95).weights[data.mask]
    weights /= abs(weights).sum()
    draws = draw_sources(bench.candidates, [each.posterior for each in located], 0)
    searched = {"dose": data.filled[rows] @ weights}
    model = develop_on_folds(
        pd.DataFrame(searched),
        design.outcome,
        folds=repeated_folds(design.outcome, 2, 1, 0),
        fold_features=[searched] * 2,
        selection="none",
    ).model

    def predict(dose):
        table, volume = pd.DataFrame({"dose": [dose @ weights]}), np.zeros(data.mask.shape)
        volume[data.mask] = dose
        spread = source_draws(model, table, draws.effects(volume)[:, None], {})
        return model.predict(table, extrapolate=True), spread

    found = []
    for patient in new:
        dose, gy = data.filled[patient], true_gy[patient]
        first, first_draws = predict(dose)
        found.append(("one NTCP", risk(gy), *limits_of(first, first_draws)[:, 0]))
        for name, other in plans(data, dose, source, rng).items():
            second, second_draws = predict(other)
            # The patient's own gland changes by as much as the registered one.
            truth = risk(gy + other[source].mean() - seen[patient]) - risk(gy)
            found.append(
                (name, truth, *limits_of(second - first, second_draws - first_draws)[:, 0])
            )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doses")
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--causes", nargs="+", default=["parotid", "ellipsoid"])
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    bench = Bench(cases.head_neck(given.doses))
    seeds = range(given.seed, given.seed + given.cohorts)
    for cause in given.causes:
        runs = [cohort(bench, np.random.default_rng(seed), cause) for seed in seeds]
        found = pd.DataFrame(chain(*runs), columns=["plan", "truth", "lower", "upper"])
        found["held"] = found.truth.between(found.lower - ROUNDING, found.upper + ROUNDING)
        table = [
            {
                "Cause": cause,
                "Cohorts with a source": f"{sum(map(bool, runs))} of {len(runs)}",
                "Second plan": name,
                "Limits hold the truth": f"{own.held.mean():.0%}",
                "Median width": f"{(own.upper - own.lower).median():.2f}",
                "Median truth": f"{own.truth.median():.2f}",
            }
            for name, own in found.groupby("plan", sort=False)
        ]
        print_table(table)


if __name__ == "__main__":
    main()

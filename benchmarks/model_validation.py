"""Whether models hold in new patients, and whether the limits of their validation hold the truth.

Table models are of 105 patients and 32 DVH metrics. Region models need --results, a study whose
registered doses give the covariance of the simulated patients. So that thousands of searches are
quick, a region is there the voxels whose t passes a fixed limit, close to that of max-T.
"""

import argparse

import numpy as np
import pandas as pd
from measure import print_table
from scipy.special import expit

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.estimation import partial_t
from dosevox.ntcp.resampling.folds import repeated_folds, training_rows

NEW_PATIENTS = 3000
VOXELS, T_LIMIT, SOURCE_MM = 1500, 3.4, 13


def judged(found, new, events):
    """One cohort's model, scored on new patients."""
    lower, upper = found.auc_validated_ci
    true, slope, worse = 0.5, np.nan, False
    if found.model.predictors:
        scores = dv.evaluate(events, found.model.predict(new, extrapolate=True))
        true, slope = scores.auc, scores.calibration_slope
        worse = scores.brier > np.mean((found.cohort.y.mean() - events) ** 2)
    return {
        "true AUC": true,
        "validated": found.auc_validated,
        "limits hold it": lower <= true <= upper,
        "their width": upper - lower,
        "predicts": lower > 0.5,
        "worse than no model": worse,
        "median slope": slope,
    }


def summarised(rows, **about):
    table = pd.DataFrame(rows)
    return about | table.mean().to_dict() | {"median slope": table["median slope"].median()}


def dvh_table(patients, effect, rng):
    x = rng.normal(size=(patients, 32))
    for column in range(1, 32):
        x[:, column] = 0.95 * x[:, column - 1] + 0.31 * x[:, column]
    cause = x[:, [6, 20]].sum(axis=1) / 1.72
    table = pd.DataFrame(40 + 8 * x, columns=[f"V{gy}" for gy in range(2, 66, 2)])
    return table, rng.random(patients) < expit(-1.4 + effect * cause)


def develop(table, events, **options):
    return dv.develop_model(
        table.assign(y=events), outcome="y", candidates=["V*"], n_jobs=1, **options
    )


def table_models(selection, effect, cohorts, bootstraps):
    rng = np.random.default_rng(1)
    new, options = dvh_table(NEW_PATIENTS, effect, rng), {"selection": selection}
    rows = [
        judged(develop(*dvh_table(105, effect, rng), bootstraps=bootstraps, **options), *new)
        for _ in range(cohorts)
    ]
    return summarised(rows, selection=selection, **{"log odds per SD": effect})


def spread_over_seeds(bootstraps, seeds=8):
    cohort = dvh_table(105, 1.0, np.random.default_rng(2))
    aucs = [develop(*cohort, bootstraps=bootstraps, seed=s).auc_validated for s in range(seeds)]
    return {"resamples": bootstraps, "SD of the validated AUC over seeds": np.std(aucs, ddof=1)}


def region_models(doses, places_mm, effect, cohorts, patients=98):
    rng, rows = np.random.default_rng(3), []
    usable = np.isfinite(doses).all(axis=0) & (doses.std(axis=0) > 1)
    doses, places_mm = doses[:, usable] - doses[:, usable].mean(axis=0), places_mm[usable]
    searched = doses[:, rng.choice(doses.shape[1], VOXELS, replace=False)] / np.sqrt(len(doses))
    for seed in range(cohorts):
        near = np.linalg.norm(places_mm - rng.choice(places_mm), axis=1) < SOURCE_MM
        cause = doses[:, near].mean(axis=1)
        mixtures = rng.normal(size=(patients + NEW_PATIENTS, len(doses)))
        risk = expit(-0.8 + effect * mixtures @ cause / np.linalg.norm(cause))
        events, own = rng.random(risk.size) < risk, mixtures[:patients] @ searched
        outcome = read_outcome(events[:patients])
        folds = repeated_folds(outcome, 5, 5, seed)
        splits = [np.arange(patients), *(rows for each in folds for rows in training_rows(each))]
        regions = [partial_t(outcome.values[s], own[s], own[s, :0]) > T_LIMIT for s in splits]
        means = [
            mixtures @ searched[:, region].mean(axis=1) if region.any() else risk * np.nan
            for region in regions
        ]
        table, features = pd.DataFrame({"x": means[0]}), [{"x": x[:patients]} for x in means[1:]]
        found = develop_on_folds(table[:patients], outcome, folds=folds, fold_features=features)
        rows.append(judged(found, table[patients:], events[patients:]))
    return summarised(rows, **{"log odds per SD": effect})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--bootstraps", type=int, default=100)
    parser.add_argument("--results", help="a study's results folder, for the region models")
    options = parser.parse_args()
    cases = [*(("elastic_net", effect) for effect in (0, 0.6, 1, 1.5)), ("elastic_net_firth", 1)]
    print_table([table_models(*case, options.cohorts, options.bootstraps) for case in cases])
    print_table([spread_over_seeds(bootstraps) for bootstraps in (0, 1000)])
    if options.results:
        cohort = dv.load_doses(options.results)
        doses, places = np.asarray(cohort.doses), np.argwhere(cohort.mask) * cohort.grid.spacing_mm
        print_table(
            [region_models(doses, places, e, options.cohorts) for e in (0, 0.5, 0.8, 1.2, 2)]
        )


if __name__ == "__main__":
    main()

"""Do a study's region models hold in new patients, and is their validation honest?

python benchmarks/voxel_models.py RESULTS [COHORTS] [LOG_ODDS ...]

RESULTS is a finished study, whose registered doses are thinned to about 12 mm and stand for the
population. Each cohort draws 100 patients from it, with outcomes that follow the mean dose in a
ball. The true AUC and calibration slope of a model then follow exactly from the known risks.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table
from scipy.special import expit

import dosevox as dv
from dosevox.clinical.outcome import read_outcome
from dosevox.study.analysis.folds import draw_folds, search_folds
from dosevox.study.analysis.models import Modelling
from dosevox.study.analysis.search import Search, find_regions
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import write_matrix
from dosevox.study.execution.cache import Cache
from dosevox.study.execution.workers import Workers
from dosevox.study.robustness.simulated_outcomes import risks
from dosevox.study.settings.stages import AnalysisSettings

PATIENTS, EVENT_SHARE, SPACING_MM, RADIUS_MM, SEEDS = 100, 0.3, 12, 16, 4
SETTINGS = AnalysisSettings(permutations=99).model_copy(update={"methods": ("tfce",)})


def coarse(doses, mask, spacing_mm):
    """Every few voxels of those that everyone covers."""
    step = max(round(SPACING_MM / spacing_mm), 1)
    kept = np.zeros_like(mask)
    kept[::step, ::step, ::step] = True
    kept[mask] &= ~np.isnan(doses).any(axis=0)
    kept &= mask
    thinned = kept[::step, ::step, ::step]
    grid = dv.Grid.aligned(thinned.shape, step * spacing_mm)
    return np.ascontiguousarray(doses[:, kept[mask]]), thinned, grid


def true_auc(predictor, risk):
    order = (np.sign(predictor[:, None] - predictor) + 1) / 2
    return risk @ order @ (1 - risk) / (risk.sum() * (1 - risk).sum())


def true_slope(predictor, risk):
    design, fit = np.column_stack([np.ones(len(risk)), predictor]), np.zeros(2)
    for _ in range(30):
        p = expit(design @ fit)
        fit += np.linalg.solve(design.T * (p * (1 - p)) @ design, design.T @ (risk - p))
    return fit[1]


def one_cohort(doses, mask, grid, log_odds, number, seeds):
    """The figures of the TFCE region's model and the whole region's, for each seed."""
    rng = np.random.default_rng([number, round(100 * log_odds)])
    places = grid.to_world(np.argwhere(mask))
    centre = places[rng.choice(np.flatnonzero(doses.std(axis=0) > 4))]
    cause = doses[:, np.linalg.norm(places - centre, axis=1) <= RADIUS_MM].mean(axis=1, dtype=float)
    risk = risks(log_odds * (cause - cause.mean()) / cause.std(), EVENT_SHARE)
    drawn, ids = rng.integers(len(doses), size=PATIENTS), [str(n) for n in range(PATIENTS)]
    outcome = read_outcome((rng.random(PATIENTS) < risk[drawn]).astype(int), name="event")
    patients = OutcomeRows("event", outcome, pd.DataFrame(index=ids), {})
    with tempfile.TemporaryDirectory() as scratch:
        cache = Cache(Path(scratch))
        search = Search(
            write_matrix(cache, ids, doses[drawn], mask, grid), patients, SETTINGS, cache
        )
        regions = {"tfce": find_regions(search, None, 1).region("tfce"), "whole_region": mask}
        for seed in range(seeds):
            search = replace(search, settings=SETTINGS.model_copy(update={"seed": seed}))
            numbers = draw_folds(patients, search.settings)
            folds = search_folds(
                search, None, numbers, covered=mask, workers=Workers(1), description="Validating"
            )
            modelling = Modelling(patients, None, folds, None, {}, seed)
            for name, region in regions.items():
                column = f"{name}_mean_dose"
                own = pd.DataFrame({column: search.matrix.mean_doses(region, ids)})
                validated = modelling.validate(own)
                lower, upper = validated.summary["auc_validated_ci"]
                row = {"region": name, "cohort": number, "seed": seed, "true": 0.5}
                row |= {"auc": validated.summary["auc_validated"], "lower": lower, "upper": upper}
                if validated.model is not None:
                    everyone = pd.DataFrame({column: doses[:, region[mask]].mean(axis=1)})
                    p = np.asarray(validated.model.predict(everyone), float)
                    predictor = np.log(p / (1 - p))
                    row["true"] = true_auc(predictor, risk)
                    if np.ptp(predictor) > 1e-6:
                        row["slope"] = true_slope(predictor, risk)
                yield row | {"model": validated.model is not None}


def figures(doses, mask, grid, log_odds, cohorts):
    """Each tenth cohort is validated again with other seeds."""
    table = pd.DataFrame(
        row
        for number in range(cohorts)
        for row in one_cohort(doses, mask, grid, log_odds, number, 1 if number % 10 else SEEDS)
    ).reindex(
        columns=["region", "cohort", "seed", "true", "auc", "lower", "upper", "slope", "model"]
    )
    for name, rows in table.groupby("region"):
        first = rows[rows.seed == 0]
        built = first[first.model]
        held = first.true.between(first.lower, first.upper)
        yield {
            "Log odds per SD": log_odds,
            "Region": name,
            "Models": f"{len(built)} of {len(first)}",
            "Median true slope": f"{built.slope.median():.2f}",
            "Interval holds the true AUC": f"{held.mean():.0%}",
            "Of those with a model": f"{held[first.model].mean():.0%}",
            "SD across seeds": f"{np.sqrt(rows.groupby('cohort').auc.var().mean()):.3f}",
            "Said to predict": f"{((first.lower > 0.5) & first.model).mean():.1%}",
        }


if __name__ == "__main__":
    cohort = dv.load_doses(sys.argv[1])
    population = coarse(cohort.doses, cohort.mask, cohort.grid.spacing_mm[0])
    count = int(sys.argv[2]) if sys.argv[2:] else 200
    effects = [float(text) for text in sys.argv[3:]] or [0, 0.5, 0.8, 1.2, 2]
    print_table([row for effect in effects for row in figures(*population, effect, count)])

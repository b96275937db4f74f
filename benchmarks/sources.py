"""How well are planted sources found? Run: python benchmarks/sources.py DOSES [ROW ...]

DOSES is the results folder of a study of the public head_neck cohort, or an .npz (see
sources_cases.py). Each row simulates outcomes on those real doses, which are prepared only once.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import sources_cases as cases
from measure import print_table
from scipy.special import expit, logit
from scipy.stats import rankdata
from voxel_models import true_slope

from dosevox.inference.design import build_design
from dosevox.inference.options import InferenceOptions
from dosevox.inference.prepared import prepare
from dosevox.inference.sources.candidates import prepare_candidates
from dosevox.inference.sources.result import describe_sources
from dosevox.inference.sources.search import FULL, QUICK, SourceSearch
from dosevox.ntcp.development.develop import develop_on_folds
from dosevox.ntcp.resampling.folds import repeated_folds

EFFORT = FULL._replace(permutations=239)  # Enough to decide at 0.05, and quicker.


class Bench:
    def __init__(self, data, structures=True):
        self.data, self.patients = data, len(data.doses)
        design = build_design(np.arange(self.patients) % 2)
        prepared = prepare(data.doses, design, mask=data.mask, min_coverage=0.9, n_jobs=1)
        self.candidates = prepare_candidates(
            prepared, data.grid, data.structures if structures else {}
        )

    def locate(self, **given):
        rows = np.arange(self.patients)
        search = SourceSearch(
            self.candidates, build_design(**given), rows, InferenceOptions(), 0, EFFORT
        )
        return describe_sources(self.candidates, search.run(), 0.95)

    def plant(self, rng, shape=cases.ellipsoid, response=cases.mean_dose):
        centre = rng.choice(self.data.varying)
        truth = shape(self.data, centre, rng)
        return centre, truth, cases.standard(response(self.data.filled[:, truth]))

    def compare(self, source, centre, truth):
        region = source.region[self.data.mask]
        return {
            "holds the centre": source.credible_set[self.data.mask][centre],
            "median cc": source.credible_cc,
            "median Dice": 2 * (region & truth).sum() / (region.sum() + truth.sum()),
        }


def one_source(bench, rng, effect=2.0, outcome=cases.binary, **planting):
    centre, truth, dose = bench.plant(rng, **planting)
    sources = bench.locate(**outcome(effect * dose, rng)).sources
    counted = {"found": bool(sources), "counted rightly": len(sources) == 1}
    return counted | (bench.compare(sources[0], centre, truth) if sources else {})


def two_sources(bench, rng):
    points = bench.data.points
    while True:
        pair = bench.plant(rng), bench.plant(rng)
        (a, _, first), (b, _, second) = pair
        if np.linalg.norm(points[a] - points[b]) >= 50 and abs(np.mean(first * second)) < 0.5:
            break
    sources = bench.locate(**cases.continuous(first + second, rng)).sources
    if len(sources) != 2:
        return {"counted rightly": False, "both found": False}
    apart = [[np.linalg.norm(s.centre_mm - points[c]) for c in (a, b)] for s in sources]
    if apart[0][0] + apart[1][1] > apart[0][1] + apart[1][0]:
        sources = sources[::-1]
    scores = [bench.compare(s, c, truth) for s, (c, truth, _) in zip(sources, pair, strict=True)]
    both = all(score["holds the centre"] or score["median Dice"] > 0 for score in scores)
    return {"counted rightly": True, "both found": both} | scores[0]


def own_parotid(bench, rng):
    sources = bench.locate(**cases.binary(2 * cases.standard(bench.data.own_parotid), rng)).sources
    return {"names the organ": bool(sources) and sources[0].structures["RightParotid"] > 0.5}


def whole_organ(bench, rng):
    name = rng.choice(list(bench.data.structures))
    dose = bench.data.filled[:, bench.data.structures[name][bench.data.mask]].mean(axis=1)
    sources = bench.locate(**cases.binary(2 * cases.standard(dose), rng)).sources
    return {
        "names the organ": bool(sources) and sources[0].structures[name] > 0.5,
        "called a subregion": bool(sources) and sources[0].structures.sum() < 0.5,
    }


def null(bench, rng, confounded=False):
    if not confounded:
        return {"found": bool(bench.locate(**cases.binary(np.zeros(bench.patients), rng)).sources)}
    confounder = cases.standard(bench.plant(rng)[2] + rng.normal(size=bench.patients))
    found = bench.locate(**cases.binary(1.5 * confounder, rng), covariates=confounder)
    return {"found": bool(found.sources)}


def new_patients(bench, rng, effect=2.0):
    """Nine tenths of the patients find the source and fit its model, as a study does. The known
    risks of the others judge it."""
    dose = bench.plant(rng)[2]
    outcome, risk = cases.binary(effect * dose, rng)["outcome"], expit(effect * dose - 0.5)
    folds, predictor = rng.permutation(bench.patients) % 10, np.full(bench.patients, np.nan)
    for fold in range(10):
        rows, held_out = np.flatnonzero(folds != fold), folds == fold
        design = build_design(outcome[rows])
        found = SourceSearch(bench.candidates, design, rows, InferenceOptions(), 0, QUICK).run()
        if found:
            own = sum(source.posterior.slope * source.posterior.dose for source in found)
            searched = [{"dose": own[rows]}] * 2
            model = develop_on_folds(
                pd.DataFrame(searched[0]),
                design.outcome,
                folds=repeated_folds(design.outcome, 2, 1, 0),
                fold_features=searched,
                selection="none",
            ).model
            predictor[held_out] = logit(model.predict(pd.DataFrame({"dose": own[held_out]})))
    modelled = ~np.isnan(predictor)
    scores = {
        "AUC": _expected_auc(np.where(modelled, predictor, logit(outcome.mean())), risk),
        "true AUC": _expected_auc(dose, risk),
    }
    if modelled.mean() > 0.5:
        scores["median calibration slope"] = true_slope(predictor[modelled], risk[modelled])
    return scores


def _expected_auc(predictor, risk):
    ranks = rankdata(predictor)
    pairs = risk[:, None] * (1 - risk) * (1 - np.eye(len(risk)))
    return (pairs * (np.sign(ranks[:, None] - ranks) + 1) / 2).sum() / pairs.sum()


ROWS = {
    "ellipsoid": one_source,
    "two": two_sources,
    "parotid": own_parotid,
    "organ": whole_organ,
    "null": null,
    "confounded": partial(null, confounded=True),
    "new-patients": new_patients,
    "new-patients-weak": partial(new_patients, effect=1.0),
    "cox": partial(one_source, effect=1.0, outcome=cases.survival),
    "ordinal": partial(one_source, outcome=cases.ordinal),
    "weak": partial(one_source, effect=1.0),
    "strong": partial(one_source, effect=2.0, outcome=cases.continuous),
    "threshold": partial(one_source, response=cases.above_threshold),
    "hot-spot": partial(one_source, response=cases.hot_spot),
    "rod": partial(one_source, shape=cases.rod),
    "box": partial(one_source, shape=cases.box),
    "lung": one_source,
    "lung-organ": whole_organ,
}


def summarise(name, bench, cohorts, seed):
    results = [ROWS[name](bench, np.random.default_rng([seed, n])) for n in range(cohorts)]
    row = {"case": name, "cohorts": cohorts}
    for key in dict.fromkeys(key for result in results for key in result):
        values = [result[key] for result in results if key in result]
        row[key] = float(np.median(values) if key.startswith("median") else np.mean(values))
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doses")
    parser.add_argument("rows", nargs="*", default=list(ROWS), help=", ".join(ROWS))
    parser.add_argument("--cohorts", type=int, default=300)
    parser.add_argument(
        "--seed", type=int, default=2, help="The constants were chosen on seeds 1 and 3."
    )
    parser.add_argument("--no-structures", action="store_true")
    given = parser.parse_args()
    real = Bench(cases.head_neck(given.doses), not given.no_structures)
    for name in given.rows:
        bench = Bench(cases.lungs(), not given.no_structures) if name.startswith("lung") else real
        print_table([summarise(name, bench, given.cohorts, given.seed)])


if __name__ == "__main__":
    main()

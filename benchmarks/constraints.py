"""Do a constraint's limits hold the true one? Run: python benchmarks/constraints.py DOSES [ROW ...]

DOSES is as in sources.py. The outcome follows each patient's own right parotid. A table's row is
given that gland's dose; a voxel model's row searches for its sources in the same patients. The
truth is the gland's dose at the risk or, under "region", the dose of the found region at which
the true risks reach it. Limits that are open on one side count as they stand.
"""

import argparse
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import sources_cases as cases
from measure import print_table
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from sources import EFFORT, Bench

import dosevox as dv
from dosevox.inference.design import build_design
from dosevox.inference.options import InferenceOptions
from dosevox.inference.sources.draws import draw_sources
from dosevox.inference.sources.result import describe_sources
from dosevox.inference.sources.search import SourceSearch
from dosevox.ntcp.response.describe import with_doubt

RISKS = (0.2, 0.5)
# By kind: how outcomes are drawn, the keywords, and the effect at which a risk is reached.
KINDS = {
    "binary": (cases.binary, {}, lambda risk: logit(risk) + 0.5),
    "ordinal": (cases.ordinal, {"ordinal": True, "grade": 2}, lambda risk: logit(risk) + 1),
    "cox": (cases.survival, {"time": "time", "horizon": 0.5}, lambda r: np.log(-2 * np.log1p(-r))),
}
ROWS = [f"{source}-{kind}" for source in ("table", "sources") for kind in KINDS]


def region_truth(dose, risks, risk):
    z = cases.standard(dose)
    a, b = minimize(
        lambda c: -risks @ log_expit(s := c[0] + c[1] * z) - (1 - risks) @ log_expit(-s), [0, 1]
    ).x
    return dose.mean() + dose.std() * (logit(risk) - a) / b


def one_cohort(bench, row, effect, rng):
    source, kind = row.split("-")
    draw, keywords, effect_at = KINDS[kind]
    gland = bench.data.own_parotid
    drawn, name, dose = draw(effect * cases.standard(gland), rng), "parotid_Dmean", gland
    if source == "sources":
        design, rows = build_design(**drawn), np.arange(bench.patients)
        located = SourceSearch(bench.candidates, design, rows, InferenceOptions(), 0, EFFORT).run()
        if not located:
            return None
        draws = draw_sources(bench.candidates, [each.posterior for each in located], 0)
        weights = describe_sources(bench.candidates, located, 0.95).weights[bench.data.mask]
        name, dose = "sources", (bench.data.filled @ weights / abs(weights).sum()).astype(float)
    table = pd.DataFrame({name: dose, "y": drawn["outcome"], "time": drawn.get("time", 0)})
    response = dv.dose_response(table, outcome="y", dose=name, real_values=dose, **keywords)
    if source == "sources":  # As in a study.
        model = with_doubt(response.model, name, draws.doubt_gy)
        response = replace(response, fitted=replace(response.fitted, model=model))
    figures = {}
    for risk in RISKS:
        _, _, lower, upper, _ = response.constraint(risk)
        truth = gland.mean() + gland.std() * effect_at(risk) / effect
        figures[f"holds {risk:.0%}"] = lower <= truth <= upper
        if source == "sources" and kind == "binary":
            risks = expit(effect * cases.standard(gland) - 0.5)
            figures[f"region {risk:.0%}"] = lower <= region_truth(dose, risks, risk) <= upper
    return figures | {"width at 50% (Gy)": upper - lower}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("doses")
    parser.add_argument("rows", nargs="*", default=ROWS)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--effects", type=float, nargs="+", default=[1.0, 2.0], help="per SD")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    bench, rows = Bench(cases.head_neck(given.doses)), []
    for row in given.rows:
        for effect in given.effects:
            rngs = (np.random.default_rng([given.seed, n]) for n in range(given.cohorts))
            found = pd.DataFrame(filter(None, (one_cohort(bench, row, effect, r) for r in rngs)))
            figures = found.mean().round(3).to_dict()
            figures["width at 50% (Gy)"] = round(found["width at 50% (Gy)"].median(), 1)
            rows.append({"case": row, "effect": effect, "cohorts": len(found), **figures})
            print(rows[-1], file=sys.stderr, flush=True)
    print_table(pd.DataFrame(rows, dtype=object).fillna("").to_dict("records"))


if __name__ == "__main__":
    main()

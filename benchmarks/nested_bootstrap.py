"""The nested bootstrap of elastic net and Firth, beside R's glmnet with logistf.

Both get the same resamples and grouped folds. Our time is that of the whole ``develop_model``, over
the number of resamples; R's is that of its loop alone. Rscript is taken from PATH.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import print_table, timed
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.ntcp.elastic_net import ElasticNet
from dosevox.ntcp.resampling.folds import stratified_folds
from dosevox.ntcp.resampling.learner import Split
from dosevox.ntcp.steps import Impute, Standardise

# Patients, candidates, our resamples, R's resamples.
CASES = [(105, 32, 1000, 30), (5000, 32, 20, 2), (105, 1000, 100, 5)]


def dvh_like(patients, candidates, seed=0):
    """Nearly collinear neighbours, 16% events, and 1% missing values."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(patients, candidates))
    for column in range(1, candidates):
        x[:, column] = 0.95 * x[:, column - 1] + 0.31 * x[:, column]
    risk = x[:, :: candidates // 4].sum(axis=1) / 2 + rng.logistic(size=patients)
    x[rng.random(x.shape) < 0.01] = np.nan
    return pd.DataFrame(x).add_prefix("x").assign(y=(risk > np.quantile(risk, 0.84)).astype(int))


def develop(table, **options):
    return dv.develop_model(
        table, outcome="y", candidates=list(table)[:-1], **{"n_jobs": 1, **options}
    )


def draw(y, count):
    rng = np.random.default_rng(1)
    resamples = rng.integers(y.size, size=(count, y.size))
    return [Split(rows, stratified_folds(y[rows], 10, seed=rng, groups=rows)) for rows in resamples]


def run_r(table, splits, penalties):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "table.csv"), index=False)
        frames = [
            pd.DataFrame({"resample": number, "row": rows, "fold": folds})
            for number, (rows, folds) in enumerate(splits)
        ]
        pd.concat(frames).to_csv(Path(folder, "resamples.csv"), index=False)
        line = ["Rscript", Path(__file__).with_suffix(".R"), folder, str(penalties)]
        subprocess.run(
            line,
            check=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        )
        return pd.read_csv(Path(folder, "results.csv")).fillna({"kept": ""})


def compare(patients, candidates, ours, theirs):
    table = dvh_like(patients, candidates)
    splits = draw(table.y.to_numpy(), ours)
    seconds, found = timed(
        partial(develop, table, bootstraps=splits, selection="elastic_net_firth")
    )
    steps = [Impute(), Standardise(), ElasticNet(stop_early=False, refit=True)]
    whole = develop(table, bootstraps=splits[: ours // 5], selection=steps).bootstrap.selected
    row = {
        "patients × candidates": f"{patients:,} × {candidates:,}",
        "dosevox, ms": 1000 * seconds / ours,
        "early stop selects as the whole path": _share(whole, found.bootstrap.selected),
    }
    if shutil.which("Rscript"):
        for label, penalties in (("R", 100), ("R on 40 penalties", 40)):
            r = run_r(table, splits[:theirs], penalties)
            row |= {
                f"{label}, ms": 1000 * r.seconds[0],
                f"{label} / dosevox": r.seconds[0] * ours / seconds,
            }
            if penalties == 100:
                kept = [
                    [int(name[1:]) for name in names.split() if name != "failed"]
                    for names in r.kept
                ]
                auc = found.bootstrap.out_of_bag["auc"][:theirs].mean()
                row["selects as R"] = _share(kept, found.bootstrap.selected)
                row["out-of-bag AUC, ours and R's"] = f"{auc:.3f}, {r.out_of_bag.mean():.3f}"
    return row


def _share(few, many):
    return f"{sum(map(np.array_equal, few, many))} of {len(few)}"


def other_costs():
    table, rows = dvh_like(105, 32), []
    for selection in ("elastic_net", "forward"):
        row = {"selection, 105 × 32": selection}
        for label, n_jobs in (("one thread", 1), (f"{os.cpu_count()} threads", None)):
            work = partial(develop, table, selection=selection, bootstraps=500, n_jobs=n_jobs)
            row[f"ms per resample, {label}"] = 2 * timed(work, clock=time.perf_counter)[0]
        rows.append(row)
    return rows


def memory():
    table, rows = dvh_like(105, 32), []
    for resamples in (50, 500):
        tracemalloc.start()
        develop(table, bootstraps=resamples)
        rows.append({"resamples": resamples, "peak MB": tracemalloc.get_traced_memory()[1] / 2**20})
        tracemalloc.stop()
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="only 105 patients and 32 candidates")
    cases = CASES[:1] if parser.parse_args().small else CASES
    if not shutil.which("Rscript"):
        print("Rscript is not on PATH, so only dosevox is timed.\n")
    for selection in ("elastic_net", "forward"):
        develop(dvh_like(105, 32), selection=selection, bootstraps=2)
    with threadpool_limits(1):
        print_table([compare(*case) for case in cases])
    print_table(other_costs())
    print_table(memory())


if __name__ == "__main__":
    main()

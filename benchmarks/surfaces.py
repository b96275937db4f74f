"""Dose-surface maps: one map's time, a whole study's, and the false positives on a wall.

python benchmarks/surfaces.py [--patients 200] [--cohorts 2000]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import print_table, public_data, timed

import dosevox as dv


def one_map():
    folder = public_data() / "eclipse_prostate"
    dose, structures = dv.read_dose(folder), dv.read_structures(folder)
    for name in ("Rectum", "Bladder"):
        seconds, _ = timed(lambda name=name: dv.surface_map(dose, structures[name]), repeats=20)
        yield {"50 x 50 map of": name, "ms": 1000 * seconds}


def study_seconds(study):
    start = time.perf_counter()
    line = [sys.executable, "-m", "dosevox_cli", "run", study]
    subprocess.run(line, check=True, capture_output=True)
    return time.perf_counter() - start


def false_positives(results, cohorts):
    """On 80 of the study's patients and every third cell, with outcomes drawn at random."""
    cohort, rng = dv.load_doses(results), np.random.default_rng(0)
    sheets = np.full((len(cohort.ids), *cohort.mask.shape), np.nan, np.float32)
    sheets[:, cohort.mask] = cohort.doses
    sheets, mask = sheets[:, ::3, ::3, 0], cohort.mask[::3, ::3, 0]
    areas = dv.load_results(results).tables["surface"]["area_cm2"].to_numpy()
    sizes = areas.reshape(cohort.mask.shape)[::3, ::3, 0]
    rejected = []
    for seed in range(cohorts):
        chosen = sheets[rng.choice(len(sheets), 80, replace=False)]
        test = dv.permutation_test(
            chosen,
            rng.permutation(np.arange(80) < 24),
            mask=mask & (np.isnan(chosen).mean(axis=0) < 0.1),
            periodic=(False, True),
            cell_sizes=sizes,
            permutations=99,
            seed=seed,
            n_jobs=1,
        )
        rejected.append([test[method].global_p <= 0.05 for method in ("max_t", "tfce")])
    max_t, tfce = 100 * np.mean(rejected, axis=0)
    return {"Null cohorts": cohorts, "Max-T rejects (%)": max_t, "TFCE rejects (%)": tfce}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=200)
    parser.add_argument("--cohorts", type=int, default=2000)
    arguments = parser.parse_args()
    print_table(list(one_map()))
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        study_seconds(dv.pelvis_cohort(20).write(root / "compiling"))
        seconds = study_seconds(dv.pelvis_cohort(arguments.patients).write(root / "cohort"))
        print_table([{"Patients": arguments.patients, "Whole study (s)": seconds}])
        print_table([false_positives(root / "cohort/results", arguments.cohorts)])


if __name__ == "__main__":
    main()

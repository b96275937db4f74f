"""Resuming, scaling with the cohort, and Dask workers, on synthetic thorax cohorts.

python benchmarks/study_scale.py [resume] [patients] [serial] [cluster] [--sizes 100 300 1000]
python benchmarks/study_scale.py patients --coarse --sizes 500 5000
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from commands import DOSEVOX, STAGED, cost
from measure import print_table
from study_stages import read_stages

import dosevox as dv

LARGE_COHORT, MANY_CORES = 10_000, 100
# The least work that still passes through every stage.
COARSE_MM, COARSE_SETTINGS = 12, {"analysis": {"permutations": 200, "repeats": 1}}


def write(folder, patients, *, coarse=False):
    cohort = dv.thorax_cohort(patients, **({"spacing_mm": COARSE_MM} if coarse else {}))
    return cohort.write(folder / str(patients), settings=COARSE_SETTINGS if coarse else None)


def resume(study):
    out = study.parent / "results"
    first = cost(*DOSEVOX, "run", study).seconds
    unchanged = cost(*DOSEVOX, "run", study).seconds
    changed = study.with_name("changed.toml")
    changed.write_text(study.read_text().replace('"toxicity"', '"unrelated"'))
    outcome = cost(*DOSEVOX, "run", changed).seconds
    shutil.rmtree(out)
    killed = subprocess.Popen([*DOSEVOX, "run", study], stderr=subprocess.DEVNULL)
    time.sleep(0.7 * first)
    killed.kill()
    killed.wait()
    rest = cost(*DOSEVOX, "run", study).seconds
    shutil.rmtree(out)
    runs = {"First": first, "Unchanged": unchanged, "Another outcome": outcome}
    runs["After a kill at 70%"] = rest
    print_table(
        [
            {"Run": name, "s": s, "Share of the first": f"{s / first:.1%}"}
            for name, s in runs.items()
        ]
    )


def patients(folder, sizes, *, coarse):
    rows = []
    for count in sizes:
        study = write(folder, count, coarse=coarse)
        spent = cost(*DOSEVOX, "run", study)
        summary = dv.load_results(study.parent / "results").summary
        matrix_mb = 4 * count * summary["analysis"]["tested_voxels"] / 2**20
        cache = sum(path.stat().st_size for path in study.parent.glob("results/cache/*/*"))
        rows.append(
            {
                "Patients": count,
                "s": spent.seconds,
                "CPU s per patient": spent.cpu_seconds / count,
                "Dose matrix, MB": matrix_mb,
                "Peak, MB": spent.peak_mb,
                "Cache, MB": cache / 2**20,
            }
        )
        shutil.rmtree(study.parent)
    print_table(rows)


def serial(folder, sizes, *, coarse):
    """Time every task on one core, and extend each stage along a line to a large cohort."""
    times, runs, peaks = folder / "times.json", [], []
    for count in sizes:
        study = write(folder, count, coarse=coarse)
        spent = cost(*STAGED, times, "run", study, "--jobs", 1)
        runs.append(read_stages(times, spent.cpu_seconds))
        peaks.append(spent.peak_mb)
        shutil.rmtree(study.parent)

    def extended(values):
        slope = max(np.polyfit(sizes, values, 1)[0], 0)
        return float(values[-1] + slope * (LARGE_COHORT - sizes[-1]))

    rows = []
    for name in runs[-1]:
        spread = [sum(run[name]["tasks"]) for run in runs]
        alone = [run[name]["seconds"] - sum(run[name]["tasks"]) for run in runs]
        row = {f"Serial s, {count}": s for count, s in zip(sizes, alone, strict=True)}
        row |= {f"In tasks, {sizes[-1]}": float(spread[-1])}
        row |= {"Serial s, extended": extended(alone), "In tasks, extended": extended(spread)}
        rows.append({"Stage": name, **row, "Tasks": len(runs[-1][name]["tasks"])})
    whole = {column: sum(row[column] for row in rows) for column in list(rows[0])[1:]}
    print_table([*rows, {"Stage": "All", **whole}])
    alone, spread = whole["Serial s, extended"], whole["In tasks, extended"]
    memory = {f"Peak MB, {count}": peak for count, peak in zip(sizes, peaks, strict=True)}
    share = {f"Serial share of {LARGE_COHORT:,}": f"{alone / (alone + spread):.1%}"}
    gain = {f"Most gain on {MANY_CORES} cores": (alone + spread) / (alone + spread / MANY_CORES)}
    print_table([share | gain | memory | {"Peak MB, extended": extended(peaks)}])


@contextmanager
def dask(folder, workers):
    def launch(*arguments):
        line = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        line += ["--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(line, stderr=subprocess.DEVNULL)

    file = folder / f"scheduler-{workers}.json"
    processes = [launch("scheduler", "--port", "0", "--scheduler-file", file)]
    try:
        while not (file.exists() and file.read_text().endswith("}")):
            time.sleep(0.1)
        address = json.loads(file.read_text())["address"]
        processes += [launch("worker", address, "--nthreads", "1") for _ in range(workers)]
        yield address
    finally:
        for process in reversed(processes):
            process.terminate()
            process.wait()


def cluster(folder, warm_up):
    study, times, seconds = write(folder, 200), folder / "times.json", []
    for workers in (1, 2):
        with dask(folder, workers) as address:
            options = ["--jobs", workers, "--scheduler", address]
            cost(*DOSEVOX, "run", warm_up, "--out", folder / f"warm-{workers}", *options)
            spent = cost(*STAGED, times, "run", study, "--out", folder / f"on-{workers}", *options)
        stages = {name: s["seconds"] for name, s in read_stages(times, spent.seconds).items()}
        seconds.append(stages | {"All": spent.seconds})
    one, two = seconds
    print_table(
        [{"Stage": s, "1 worker, s": one[s], "2, s": two[s], "Speed": one[s] / two[s]} for s in one]
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["resume", "patients", "serial", "cluster"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 300, 1000])
    parser.add_argument("--coarse", action="store_true", help=f"Voxels of {COARSE_MM} mm.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        small = write(root / "warm-up", 30, coarse=given.coarse)
        cost(*DOSEVOX, "run", small, "--jobs", 1)  # Compiles, if nothing has yet.
        if "resume" in given.parts:
            resume(write(root / "resume", 100))
        for part in (patients, serial):
            if part.__name__ in given.parts:
                part(root, given.sizes, coarse=given.coarse)
        if "cluster" in given.parts:
            cluster(root, small)

"""What a study spends on bringing patients into one anatomy: time on 1 and 2 cores, and cache."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import print_table, public_data, timed

import dosevox as dv

GUIDES = ["RightParotid", "LeftParotid", "Brainstem"]
STUDY = """
import sys, dosevox as dv
data, out, jobs = sys.argv[1:]
study = dv.Study(
    cohort={"patients": data + "/patients", "table": data + "/outcomes.csv"},
    outcome={"column": "toxicity"},
)
dv.run_study(study, out=out, n_jobs=int(jobs))
"""


def wall_seconds(*arguments, **environment):
    line = [sys.executable, *map(str, arguments)]
    run = {"env": os.environ | environment, "check": True, "capture_output": True}
    return timed(lambda: subprocess.run(line, **run), clock=time.perf_counter)[0]


def cores(folder):
    """A default study of head_neck, in a new process each time."""
    data = public_data() / "head_neck"
    patients = len(list((data / "patients").iterdir()))
    for jobs in (1, 2):
        out = folder / f"on-{jobs}"
        seconds = wall_seconds("-c", STUDY, data, out, jobs)
        size = sum(path.stat().st_size for path in (out / "cache").rglob("*") if path.is_file())
        yield {"Cores": jobs, "Wall s": seconds, "Cache, MB per patient": size / 1e6 / patients}


def first_demo(folder):
    """With an empty cache of kernels, and then with a full one."""
    for run in ("first", "second"):
        command = "-m", "dosevox_cli", "demo", folder / run
        yield {"Demo": run, "Wall s": wall_seconds(*command, NUMBA_CACHE_DIR=str(folder / "jit"))}


def pairs(_):
    for cohort, names, guides in (
        ("head_neck/patients", ("pt_201", "pt_10"), GUIDES),
        ("thorax", ("LUNG1-003", "LIDC-0003"), ["lungs"]),
    ):
        template, patient = (dv.read_patient(public_data() / cohort / name) for name in names)
        yield {"Pair": cohort, **one_pair(template, patient, guides)}


def one_pair(template, patient, guides):
    seconds, found = timed(
        lambda: dv.register(template, patient, structures=guides, n_jobs=1), repeats=2
    )
    return {
        "register, CPU s": seconds,
        "warp": timed(lambda: found.warp(patient.ct), repeats=2)[0],
        "unwarp": timed(lambda: found.unwarp(template.ct), repeats=2)[0],
    }


def main():
    parts = {"pairs": pairs, "cores": cores, "first-demo": first_demo}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with tempfile.TemporaryDirectory() as folder:
        print_table(list(parts[parser.parse_args().part](Path(folder))))


if __name__ == "__main__":
    main()

"""Radiomics of the right parotid on real CTs: beside mirp itself, and over processes and patients.

python benchmarks/radiomics.py [--patients N] [--only peer|cohort]
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import mirp
import numpy as np
from measure import print_table, public_data, timed
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.radiomics.mirp_engine import mirp_settings
from dosevox.radiomics.options import RadiomicsOptions

ORGAN = "RightParotid"


def ours(folder):
    mask = dv.read_structures(folder / f"structures/{ORGAN}.nii.gz")[ORGAN]
    return dv.radiomic_features(dv.read_volume(folder / "ct.nii.gz"), mask).values


def direct(folder):
    """The same features. mirp crops to the contour too, which is not its default."""
    (table,) = mirp.extract_features(
        image=str(folder / "ct.nii.gz"),
        mask=str(folder / f"structures/{ORGAN}.nii.gz"),
        image_modality="ct",
        new_spacing=2.0,
        spline_order=1,
        anti_aliasing=False,
        crop_around_roi=True,
        crop_distance=18.0,
        **mirp_settings("ct", RadiomicsOptions()),
    )
    return table.iloc[0]


def beside_mirp(folders):
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    rows = []
    with threadpool_limits(1):
        for folder in folders:
            own, values = timed(lambda f=folder: ours(f))
            peer, row = timed(lambda f=folder: direct(f))
            # mirp's wavelets run along the file's axes, and ours along the patient's.
            alike = [name for name in values if row[name] and not name.startswith("wavelet")]
            gaps = [abs(values[name] / row[name] - 1) for name in alike]
            rows.append(
                {"Patient": folder.name, "Features": len(values), "dosevox CPU s": own}
                | {
                    "mirp CPU s": peer,
                    "Ratio": peer / own,
                    "Median difference %": 100 * np.median(gaps),
                }
            )
    print_table(rows[1:])  # The first pays for both sides' imports.


def command(folders, jobs):
    """The wall time of two runs, of which the second resumes, and the first's largest process."""
    with tempfile.TemporaryDirectory() as scratch:
        cohort = Path(scratch, "patients")
        cohort.mkdir()
        for folder in folders:
            (cohort / folder.name).symlink_to(folder)
        line = [sys.executable, "-m", "dosevox_cli", "features", cohort, "--radiomics", ORGAN]
        line += ["--jobs", str(jobs), "--out", Path(scratch, "features.csv")]

        def run():
            process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            assert status == 0, line
            return usage

        (first, usage), (second, _) = (timed(run, clock=time.perf_counter) for _ in range(2))
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"Patients": len(folders), "Processes": jobs, "Wall s": first} | {
        "CPU s": usage.ru_utime + usage.ru_stime,
        "Resumed s": second,
        "Largest process MB": megabytes,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--patients", type=int, default=24)
    parser.add_argument("--only", choices=["peer", "cohort"])
    arguments = parser.parse_args()
    everyone = sorted((public_data() / "head_neck/patients").iterdir())
    if arguments.only != "peer":  # First, since a child starts out with its parent's peak memory.
        some = everyone[: arguments.patients]
        rows = [command(some[:3], 1), command(some, 1), command(some, 2)]
        rows[2]["Speed-up"] = rows[1]["Wall s"] / rows[2]["Wall s"]
        print_table(rows)
    if arguments.only != "cohort":
        beside_mirp(everyone[:4])

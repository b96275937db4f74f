"""Time and memory of one search for sources, beside the TFCE test and susieR, all on one core.

Run: python benchmarks/sources_speed.py [--doses DOSES] [--rscript RSCRIPT] [--largest]
"""

import argparse
import subprocess
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import sources_cases as cases
from measure import print_table, timed

import dosevox as dv

SUSIE = """
given <- commandArgs(TRUE); y <- scan(given[2], quiet = TRUE); voxels <- as.integer(given[3])
x <- t(matrix(readBin(given[1], "double", length(y) * voxels, size = 4), voxels))
cat(system.time(suppressMessages(susieR::susie(x, y)))[["user.self"]])
"""


def susie_seconds(rscript, doses, outcome):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder) / name for name in ("susie.R", "doses", "outcome")]
        files[0].write_text(SUSIE)
        doses.astype(np.float32).tofile(files[1])
        np.savetxt(files[2], outcome)
        command = [rscript, *files, str(doses.shape[1])]
        return float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])


def measure(name, data, rscript, *, tfce=True):
    rng = np.random.default_rng(0)
    dose = data.filled[:, cases.ellipsoid(data, rng.choice(data.varying), rng)].mean(axis=1)
    outcome = cases.binary(2 * cases.standard(dose), rng)["outcome"]
    given = {"mask": data.mask, "n_jobs": 1}

    def search():
        return dv.locate_sources(
            data.doses, outcome, grid=data.grid, structures=data.structures, **given
        )

    seconds, found = timed(search, repeats=3)
    tracemalloc.start()
    search()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row = {"cohort": f"{name}, {len(outcome):,} x {data.doses.shape[1]:,}"}
    row |= {"sources": len(found.sources), "search (s)": seconds}
    row["memory beyond the matrix, in matrices"] = peak / data.doses.nbytes
    if tfce:
        row["TFCE, 1,000 permutations (s)"], _ = timed(
            lambda: dv.permutation_test(
                data.doses, outcome, methods=["tfce"], permutations=1000, **given
            ),
            repeats=2,
        )
    if rscript:
        row["susieR (s)"] = susie_seconds(rscript, data.filled, outcome)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--doses", help="Real doses, as for sources.py.")
    parser.add_argument("--rscript", help="An Rscript with susieR (r-susier on conda-forge).")
    parser.add_argument("--largest", action="store_true", help="Also 1,000 x 1,000,000 (4 GB).")
    given = parser.parse_args()
    print_table([measure("lung phantom", cases.lungs(100, 200_000), given.rscript)])
    if given.doses:
        print_table([measure("head and neck", cases.head_neck(given.doses), given.rscript)])
    if given.largest:
        print_table([measure("lung phantom", cases.lungs(1000, 1_000_000), None, tfce=False)])


if __name__ == "__main__":
    main()

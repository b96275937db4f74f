"""Permutation speed beside its peers, on real registered doses, one thread and AVX2.

python benchmarks/permutations.py RESULTS [--binary toxicity] [--continuous score] [--breadth]

RESULTS is a study's results folder with its cache, such as that of head_neck at 2 mm. Our time is
the whole `permutation_test`, set-up and p maps included. A peer's time leaves out its set-up, and
is taken on the first permutations, whose maxima are compared with ours. Peers cannot test a voxel
on some of the patients, so both sides get the voxels that all cover.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

from llvmlite.binding import get_host_cpu_features

# Read as the libraries load. The first two hold OpenBLAS to slow kernels on some machines.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
if get_host_cpu_features().get("avx512f"):
    os.environ |= {
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR AVX512F AVX512CD AVX512_SKX",
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi,+bmi2,+lzcnt,+popcnt",
        "NUMBA_CACHE_DIR": str(Path(tempfile.gettempdir()) / "dosevox-avx2"),
    }

import numpy as np
import tfce
from measure import print_table, timed
from threadpoolctl import threadpool_limits

import dosevox as dv
from dosevox.geometry.grid import bounding_box
from dosevox.inference.design import build_design
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.result import conclude
from dosevox.inference.thresholds import significant_regions

COUNTS = {"max_t": 5000, "tfce": 1000}


def unit_columns(values, basis):
    """Each column freed of the covariates and scaled to length 1, as float32."""
    out = np.empty(values.shape, np.float32)
    for first in range(0, values.shape[1], 4096):
        part = values[:, first : first + 4096].astype(float)
        part -= basis @ (basis.T @ part)
        out[:, first : first + 4096] = part / np.linalg.norm(part, axis=0)
    return out


def blas_maxima(designs, standardised):
    best = np.zeros(len(designs), np.float32)
    for first in range(0, standardised.shape[1], 256):
        r = designs @ standardised[:, first : first + 256]
        np.maximum(best, np.maximum(r.max(axis=1), -r.min(axis=1)), out=best)
    return best


def our_test(method, doses, mask, outcome, **keywords):
    """The seconds per permutation, and the test."""

    def run(count):
        keys = {"mask": mask, "methods": method, "n_jobs": 1, "permutations": count, **keywords}
        return dv.permutation_test(doses, outcome, **keys)

    run(19)  # Compiles or loads.
    repeats = 3 if method == "max_t" and len(doses) < 1000 else 1
    seconds, test = timed(lambda: run(COUNTS[method]), repeats=repeats)
    return seconds / test.permutations, test


def compare(name, method, doses, mask, outcome, *, connectivity=6, **terms):
    keywords = {"connectivity": connectivity, "safeguards": False, **terms}
    ours, test = our_test(method, doses, mask, outcome, **keywords)
    design = build_design(outcome, **terms)
    rows = plan_shuffles(design, COUNTS[method]).rows(0, 1000 if method == "max_t" else 30)
    designs = unit_columns(design.resampled(rows).T, design.basis).T.copy()
    standardised = unit_columns(doses, design.basis)

    def t_of(r):
        return r * np.sqrt(design.freedom / (1 - r * r))

    if method == "max_t":
        repeats = 3 if len(doses) < 1000 else 1
        peer, maxima = timed(lambda: t_of(blas_maxima(designs, standardised)), repeats=repeats)
    else:
        box = mask[bounding_box(mask)]
        peer, maxima, volume = 0.0, [], np.zeros(box.shape, np.float32)
        for r in designs @ standardised:
            volume[box] = t_of(r)
            seconds, scores = timed(lambda: tfce.tfce(volume, connectivity=connectivity))
            peer, maxima = peer + seconds, [*maxima, abs(scores).max()]
    return {
        "Case": name,
        "Method": method,
        "Patients x voxels": f"{len(doses):,} x {doses.shape[1]:,}",
        "Peer, ms": 1000 * peer / len(rows),
        "dosevox, ms": 1000 * ours,
        "Ratio": peer / len(rows) / ours,
        "Largest difference": f"{abs(test[method].null_max[: len(rows)] / maxima - 1).max():.0e}",
    }


def covered_by_all(doses, mask):
    kept = np.ptp(doses, axis=0) > 1e-3  # False for NaN.
    smaller = np.zeros_like(mask)
    smaller[mask] = kept
    return np.ascontiguousarray(doses[:, kept]), smaller


def many_patients(doses, mask, patients=1000):
    """Each is a real patient's dose, rescaled and moved by up to 3 voxels along each axis."""
    from scipy.ndimage import distance_transform_edt

    rng = np.random.default_rng(0)
    numbers = np.zeros(mask.shape, np.int32)
    numbers[mask] = np.arange(doses.shape[1])
    nearest = np.pad(numbers[*distance_transform_edt(~mask, None, False, True)], 3, "edge")
    made = np.empty((patients, doses.shape[1]), np.float32)
    for row in range(patients):
        corner = rng.integers(7, size=3)
        moved = nearest[tuple(map(slice, corner, corner + mask.shape))][mask]
        made[row] = doses[row % len(doses)][moved] * rng.uniform(0.9, 1.1)
    return made, mask, rng.normal(size=patients)


def coverage_rows(doses, mask, outcome):
    """The same voxels, after a twelfth of the patients lost a third of them along some axis."""
    cut, places = doses.copy(), np.argwhere(mask)
    for number, row in enumerate(range(0, len(doses), 12)):
        depth = places[:, number % 3] * (-1) ** number
        cut[row, depth > np.quantile(depth, 0.6 + 0.02 * (number % 8))] = np.nan
    for method in COUNTS:
        whole, part = (1000 * our_test(method, each, mask, outcome)[0] for each in (doses, cut))
        yield {
            "Method": method,
            "All cover, ms": whole,
            "Some cut, ms": part,
            "Ratio": part / whole,
        }


def search_row(name, doses, mask, outcome):
    """Five times five training folds with 1,000 permutations, beside five whole tests."""
    rng, options = np.random.default_rng(0), InferenceOptions()
    splits = [rng.permutation(len(outcome)) % 5 for _ in range(5)]
    folds = [np.flatnonzero(split != fold) for split in splits for fold in range(5)]

    def inputs(rows):
        design = build_design(outcome[rows])
        prepared = prepare(doses, design, mask=mask, rows=rows, n_jobs=1)
        return prepared, plan_shuffles(design, 1000), options

    def whole(*given):
        return conclude(*given, null_maxima(*given, n_jobs=1))

    quick, found = timed(lambda: [significant_regions(*inputs(rows), n_jobs=1) for rows in folds])
    slow, tests = timed(lambda: [whole(*inputs(rows)) for rows in folds[:5]])
    pairs = zip(tests, found, strict=False)
    return {
        "Outcome": name,
        "5 whole tests, s": slow,
        "25 searches, s": quick,
        "With a TFCE region": sum(regions["tfce"].any() for regions in found),
        "Same regions": all((test[m].region == own[m]).all() for test, own in pairs for m in own),
    }


def breadth_rows(doses, mask, binary, score):
    rng = np.random.default_rng(3)
    noise = rng.standard_normal(doses.shape, np.float32)
    cases = {
        "Continuous": (doses, score, {}),
        "Cox": (doses, binary, {"time": rng.exponential(size=len(doses))}),
        "3 covariates": (doses, binary, {"covariates": rng.normal(size=(len(doses), 3))}),
        "Noise of 2% of each dose": (doses * (1 + 0.02 * noise), binary, {}),
        "Pure noise": (noise, binary, {}),
    }
    for name, (values, outcome, terms) in cases.items():
        for method in COUNTS:
            yield compare(name, method, values, mask, outcome, **terms)
    yield compare("26 neighbours", "tfce", doses, mask, binary, connectivity=26)


def thread_rows(doses, mask, outcome):
    for method, count in COUNTS.items():
        keys = {"mask": mask, "methods": method, "permutations": count}
        one, two = (
            timed(
                lambda n=n, keys=keys: dv.permutation_test(doses, outcome, n_jobs=n, **keys),
                repeats=2,
                clock=time.perf_counter,
            )[0]
            for n in (1, 2)
        )
        yield {"Method": method, "1 thread, s": one, "2 threads, s": two, "Speed-up": one / two}


def measure(doses, mask, binary, score, *, breadth=False):
    covered = covered_by_all(doses, mask)
    print("Times in ms are per permutation.\n")
    rows = [compare("Real", method, *covered, binary) for method in COUNTS]
    print_table([*rows, compare("Many, continuous", "max_t", *many_patients(*covered))])
    print_table(list(coverage_rows(*covered, binary)))
    outcomes = {"Binary": binary, "Continuous": score} if breadth else {"Binary": binary}
    print_table([search_row(name, doses, mask, values) for name, values in outcomes.items()])
    if breadth:
        print_table(list(breadth_rows(*covered, binary, score)))
        print_table(list(thread_rows(*covered, binary)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="a results folder with its cache")
    parser.add_argument("--binary", default="toxicity", help="a column of 0 and 1")
    parser.add_argument("--continuous", default="score", help="a column of numbers")
    parser.add_argument("--breadth", action="store_true", help="other designs, noise and threads")
    asked = parser.parse_args()
    cohort = dv.load_doses(asked.results)
    binary, score = (
        cohort.table[name].to_numpy(float) for name in (asked.binary, asked.continuous)
    )
    with threadpool_limits(1):
        measure(cohort.doses, cohort.mask, binary, score, breadth=asked.breadth)


if __name__ == "__main__":
    main()

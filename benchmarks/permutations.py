"""Permutation speed beside its peers, on one thread and the same permutations.

python benchmarks/permutations.py [--breadth] [--large] [--nilearn]

Our time is the whole `permutation_test`, set-up and p maps included. A peer's time leaves out its
set-up, and is taken on the first few permutations, whose maxima are compared with ours.
"""

import argparse
import os
import time
import tracemalloc

# These hold OpenBLAS to older, slower kernels on some machines.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

import numpy as np  # noqa: E402
import tfce  # noqa: E402
from dose_cases import head_neck_case, lung_case  # noqa: E402
from measure import print_table, timed  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

import dosevox as dv  # noqa: E402
from dosevox.inference.design import build_design  # noqa: E402
from dosevox.inference.permutations import plan_shuffles  # noqa: E402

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


def compare(name, method, case, *, count=None, connectivity=6, **terms):
    doses, mask, outcome = case
    design, count = build_design(outcome, **terms), count or COUNTS[method]
    rows = plan_shuffles(design, count).rows()
    keywords = {"mask": mask, "methods": method, "connectivity": connectivity, "n_jobs": 1, **terms}
    dv.permutation_test(doses, outcome, permutations=rows[:1], **keywords)  # Compiles or loads.
    ours, test = timed(lambda: dv.permutation_test(doses, outcome, permutations=rows, **keywords))

    standardised = unit_columns(doses, design.basis)
    few = 1000 if method == "max_t" else max(min(8_000_000 // doses.shape[1], 100), 3)
    designs = unit_columns(design.residuals[rows[:few]].T, design.basis).T.copy()

    def t_of(r):
        return r * np.sqrt(design.freedom / (1 - r * r))

    if method == "max_t":
        peer, maxima = timed(lambda: t_of(blas_maxima(designs, standardised)))
    else:
        peer, maxima, volume = 0.0, [], np.zeros(mask.shape, np.float32)
        for r in designs @ standardised:
            volume[mask] = t_of(r)
            seconds, scores = timed(lambda: tfce.tfce(volume, connectivity=connectivity))
            peer, maxima = peer + seconds, [*maxima, abs(scores).max()]
    return {
        "Case": name,
        "Method": method,
        "Patients x voxels": f"{len(doses):,} x {doses.shape[1]:,}",
        "Peer, ms": 1000 * peer / len(maxima),
        "dosevox, ms": 1000 * ours / count,
        "Ratio": peer / len(maxima) / (ours / count),
        "Largest difference": f"{abs(test[method].null_max[: len(maxima)] / maxima - 1).max():.0e}",
    }


def with_noise(case, *, of_own=0.0, of_prescription=0.0):
    doses, mask, outcome = case
    noise = np.random.default_rng(2).standard_normal(doses.shape, np.float32)
    return doses + noise * (of_own * doses + of_prescription * 50), mask, outcome


def headline(lung):
    head_neck = head_neck_case()
    yield compare("Lung", "max_t", lung)
    yield compare("Lung", "tfce", lung)
    yield compare("head_neck", "max_t", head_neck)
    yield compare("head_neck", "tfce", head_neck)
    yield compare("Lung, noise of 2% of each dose", "tfce", with_noise(lung, of_own=0.02))
    yield compare("Lung, noise of 2% of 50 Gy", "tfce", with_noise(lung, of_prescription=0.02))


def breadth(lung, large):
    doses, mask, outcome = lung
    rng = np.random.default_rng(3)
    score, noise = rng.normal(size=100), rng.standard_normal(doses.shape, np.float32)
    joined = np.zeros_like(mask)
    joined[mask.shape[0] // 2 - 9 : mask.shape[0] // 2 + 9, 38:40, 54:56] = True
    bridged = np.empty((100, (mask | joined).sum()), np.float32)
    bridged[:] = doses[:, [doses.shape[1] // 2]]
    bridged[:, mask[mask | joined]] = doses
    cases = {
        "Balanced groups": lambda: ((doses, mask, np.arange(100) % 2), {}),
        "Continuous": lambda: ((doses, mask, score), {}),
        "Cox": lambda: (lung, {"time": rng.exponential(size=100)}),
        "3 covariates": lambda: (lung, {"covariates": rng.normal(size=(100, 3))}),
        "Lungs joined": lambda: ((bridged, mask | joined, outcome), {}),
        "26 neighbours": lambda: (lung, {"connectivity": 26}),
        "Pure noise": lambda: ((noise, mask, outcome), {}),
        "Pure noise, continuous": lambda: ((noise, mask, score), {}),
        "Pure noise, 26 neighbours": lambda: ((noise, mask, outcome), {"connectivity": 26}),
        "20 patients": lambda: (lung_case(patients=20, events=7), {}),
        "1,000 patients": lambda: (lung_case(1000, 100_000, 200), {}),
        "1,000 patients, continuous": lambda: (
            (*lung_case(1000, 100_000)[:2], rng.normal(size=1000)),
            {},
        ),
        "10,000 voxels": lambda: (lung_case(voxels=10_000), {}),
    }
    if large:
        cases["1,000 patients, whole lung"] = lambda: (lung_case(1000, events=200), {})
        cases["5,000,000 voxels"] = lambda: (lung_case(voxels=5_000_000), {})
    for name, make in cases.items():
        case, keywords = make()
        if "connectivity" not in keywords and "joined" not in name:
            yield compare(name, "max_t", case, **keywords)
        yield compare(name, "tfce", case, count=250, **keywords)


def scaling(lung):
    doses, mask, outcome = lung
    for method, count in COUNTS.items():

        def run(permutations, n_jobs, method=method):
            keywords = {"methods": method, "permutations": permutations, "n_jobs": n_jobs}
            return lambda: dv.permutation_test(doses, outcome, mask=mask, **keywords)

        repeats = 5 if method == "max_t" else 1
        one, two = (
            timed(run(count, n), repeats=repeats, clock=time.perf_counter)[0] for n in (1, 2)
        )
        row = {"Method": method, "1 thread, s": one, "2 threads, s": two, "Speed-up": one / two}
        for label, permutations in (("a tenth as many", count // 10), ("all", count)):
            tracemalloc.start()
            run(permutations, 1)()
            row[f"Peak / matrix, {label}"] = 1 + tracemalloc.get_traced_memory()[1] / doses.nbytes
            tracemalloc.stop()
        yield row


def nilearn_times(lung):
    """The cost of a further permutation, from the difference between two runs."""
    import nibabel
    from nilearn.maskers import NiftiMasker
    from nilearn.mass_univariate import permuted_ols

    doses, mask, outcome = lung
    masker = NiftiMasker(nibabel.Nifti1Image(mask.astype(np.uint8), np.eye(4))).fit()
    for method, counts in (("max_t", (10, 110)), ("tfce", (1, 3))):
        keywords = {"masker": masker, "tfce": True} if method == "tfce" else {}
        few, more = (
            timed(lambda n=n, k=keywords: permuted_ols(outcome[:, None], doses, n_perm=n, **k))[0]
            for n in counts
        )
        yield {"Method": method, "nilearn, ms": 1000 * (more - few) / (counts[1] - counts[0])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--breadth", action="store_true", help="other designs and sizes")
    parser.add_argument("--large", action="store_true", help="with --breadth: 2 GB matrices")
    parser.add_argument("--nilearn", action="store_true", help="nilearn's permuted_ols")
    asked = parser.parse_args()
    lung = lung_case()
    with threadpool_limits(1):
        print("Times are per permutation.\n")
        print_table(list(headline(lung)))
        print_table(list(scaling(lung)))
        if asked.breadth:
            print_table(list(breadth(lung, asked.large)))
        if asked.nilearn:
            print_table(list(nilearn_times(lung)))


if __name__ == "__main__":
    main()

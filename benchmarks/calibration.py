"""How often max-T and TFCE reject at the 5% level: with no effect, and with a planted one.

python benchmarks/calibration.py [--cohorts 2000] [--patients 100] [--results FOLDER] [--plain]
    [--free] [DESIGN ...]
"""

import argparse
import sys

import numpy as np
from scipy.special import expit

import dosevox as dv
from dosevox.inference.centres import cross_with_centres
from dosevox.inference.phantom import lung_cohort

DESIGNS = (
    "plain",
    "confounder",
    "Cox",
    "Cox, confounder",
    "continuous, confounder",
    "strata",
    "partial coverage",
    "partial coverage, confounder",
    "centres",
    "U-shaped confounder",
    "continuous",
    "continuous, U-shaped confounder",
    "continuous, spread rises with dose",
    "continuous, spread rises with local dose",
    "Cox, longer follow-up with more dose",
    "Cox, competing death with more dose",
    "ordinal",
    "ordinal, confounder",
    "ordinal, strata",
    "interaction",
    "interaction with a number",
    "interaction, continuous",
    "interaction, Cox",
    "interaction, ordinal",
)
# No test keeps its level here, so what counts is how often it claims "more dose" all the same.
WIDER_DOSES = "events with wider doses"
METHODS = ("max_t", "tfce")
PERMUTATIONS = 99  # The level 5/100 can be met exactly.
EFFECT = 1.0  # Log odds, log hazard or outcome SDs per SD of the planted region's mean dose.


def standardised(values):
    return (values - values.mean()) / values.std()


def draw_cohort(design, pool, mask, patients, effect, rng):
    """The arguments of one test. About a fifth of the patients have a binary event."""
    doses = pool[rng.choice(len(pool), patients, replace=False)]
    points = np.argwhere(mask)
    arguments, risk = {}, np.zeros(patients)
    if "strata" in design:
        # Centres differ both in dose and in risk.
        centre = arguments["strata"] = rng.choice(3, patients, p=[0.5, 0.3, 0.2])
        doses *= np.float32([0.7, 1, 1.5])[centre, None]
        risk += np.array([-0.8, 0.2, 1.2])[centre]
    if "centres" in design:
        # One centre gives 10% more dose, and has 50% against 20% events. A few others are tiny.
        centre = rng.choice(6, patients, p=[0.46, 0.46, 0.02, 0.02, 0.02, 0.02])
        arguments["strata"] = cross_with_centres(np.zeros(patients, int), centre)[0]
        doses *= np.where(centre == 0, np.float32(1.1), np.float32(1))[:, None]
        risk += 0.2 + 1.4 * (centre == 0)
    if "U-shaped" in design:
        covariates = arguments["covariates"] = rng.normal(size=(patients, 2))
        confounder, other = covariates.T
        bend = standardised(np.minimum(confounder**2, 5))
        doses *= (1 + 0.2 * bend).astype(np.float32)[:, None]
        risk += 0.6 * bend + 0.6 * other
    elif "confounder" in design:
        # Such as tumour volume: it raises the risk, and the dose with its spread.
        confounder = arguments["covariates"] = rng.normal(size=patients)
        doses *= np.exp(0.4 * confounder).astype(np.float32)[:, None]
        risk += 1.2 * confounder
    distance = np.linalg.norm(
        points - np.quantile(points, [0.3, 0.5, 0.6], axis=0).diagonal(), axis=1
    )
    planted = distance <= np.quantile(distance, 0.05)
    local, overall = standardised(doses[:, planted].mean(axis=1)), standardised(doses.mean(axis=1))
    if "interaction" in design:
        # Dose and the factor both raise the risk, and the factor goes with more dose.
        factor = rng.normal(size=patients) if "number" in design else rng.random(patients) < 0.4
        arguments["interaction"], factor = factor, standardised(1.0 * factor)
        doses *= np.exp(0.05 * factor).astype(np.float32)[:, None]
        local = standardised(doses[:, planted].mean(axis=1))
        risk += 0.8 + local + 0.4 * factor + effect * local * factor
    else:
        risk += effect * local
    if "partial" in design:
        # A third of the dose grids end early.
        for dose in doses[: patients // 3]:
            dose[points[:, 2] < rng.uniform(0, 0.7) * mask.shape[2]] = np.nan
        arguments["min_coverage"] = 0.6
    if "Cox" in design:
        onset, end = rng.exponential(np.exp(-risk)), rng.uniform(0, 0.8, patients)
        if "follow-up" in design:
            end = rng.uniform(0.3, 0.8, patients) * np.exp(0.7 * overall)
        if "competing" in design:
            end = np.minimum(rng.exponential(np.exp(-overall)), 1.5)
        outcome, arguments["time"] = onset < end, np.minimum(onset, end)
    elif "spread" in design:
        outcome = risk + rng.normal(0, 1.5 * np.exp((local if "local" in design else overall) / 2))
    elif "continuous" in design:
        outcome = risk + rng.exponential(1.5, patients)
    elif "ordinal" in design:
        grades = np.digitize(risk + rng.logistic(size=patients), [0, 1.4, 2.8])
        outcome, arguments["ordinal"] = np.unique(grades, return_inverse=True)[1], True
    else:
        outcome = rng.random(patients) < expit(risk - 1.6)
    if design == WIDER_DOSES:
        doses[outcome] += np.float32(0.3) * (doses[outcome] - pool.mean(axis=0))
    return {"doses": doses, "outcome": outcome, "mask": mask, **arguments}, planted


def simulate(design, pool, mask, *, cohorts, patients=100, effect=0.0, free=False, plain=False):
    """Yield each cohort's test, and the planted voxels.

    ``plain`` turns the safeguards off. ``free`` also shuffles the residuals among all patients, as
    is usual elsewhere.
    """
    rng = np.random.default_rng([(*DESIGNS, WIDER_DOSES).index(design), bool(effect)])
    done = 0
    while done < cohorts:
        arguments, planted = draw_cohort(design, pool, mask, patients, effect, rng)
        if np.count_nonzero(arguments["outcome"]) < 5:
            continue
        if plain and design == "centres":
            del arguments["strata"]
        rows = rng.permuted(np.tile(np.arange(patients), (PERMUTATIONS, 1)), axis=1)
        arguments |= {"permutations": rows if free else PERMUTATIONS, "seed": done, "n_jobs": 1}
        try:
            test = dv.permutation_test(**arguments, safeguards=not (plain or free))
        except dv.DosevoxError as refusal:
            if patients >= 90:
                raise
            print(f"Drawn again: {refusal}")
            continue
        done += 1
        yield test, planted


def rejections(design, pool, mask, *, effect=0.0, **keywords):
    """Per method, the share of cohorts with a significant voxel: anywhere, or a planted one."""
    found = [
        [
            test[m].region[mask][planted].any() if effect else test[m].global_p <= 0.05
            for m in METHODS
        ]
        for test, planted in simulate(design, pool, mask, effect=effect, **keywords)
    ]
    return np.mean(found, axis=0)


def claims(design, pool, mask, **keywords):
    """The shares of cohorts with a TFCE region, and with one that is said to be of more dose."""
    tests = [test for test, _ in simulate(design, pool, mask, **keywords)]
    found = np.array([test["tfce"].region.any() for test in tests])
    return found.mean(), np.mean(found & [not test.safeguards.wider_doses for test in tests])


def false_discoveries(pool, mask, *, cohorts, patients=100, events=10):
    """The share of null cohorts with few events in which "fdr" marks a voxel."""
    rng, outcome = np.random.default_rng(0), np.arange(patients) < events
    keywords = {"mask": mask, "methods": "fdr", "permutations": 999, "n_jobs": 1}
    draws = (pool[rng.choice(len(pool), patients, replace=False)] for _ in range(cohorts))
    tests = (dv.permutation_test(doses, outcome, **keywords) for doses in draws)
    return np.mean([test["fdr"].global_p <= 0.05 for test in tests])


def coarse(doses, mask, voxels):
    """About this many of the voxels that every patient covers, on a coarser grid."""
    whole = np.zeros_like(mask)
    whole[mask] = ~np.isnan(doses).any(axis=0) & (doses.std(axis=0) > 0)
    every = (slice(None, None, max(round((whole.sum() / voxels) ** (1 / 3)), 1)),) * 3
    kept = np.zeros_like(mask)
    kept[every] = whole[every]
    return np.ascontiguousarray(doses[:, kept[mask]]), whole[every]


def main():
    from measure import print_table

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=DESIGNS, metavar="DESIGN")
    parser.add_argument("--cohorts", type=int, default=2000, help="null cohorts per design")
    parser.add_argument("--patients", type=int, default=100)
    parser.add_argument("--voxels", type=int, default=1500)
    parser.add_argument("--results", help="draw from the registered doses of this study")
    parser.add_argument("--plain", action="store_true", help="add the test without safeguards")
    parser.add_argument("--free", action="store_true", help="add the usual, free shuffle")
    asked = parser.parse_args()
    if asked.results:
        cohort = dv.load_doses(asked.results)
        pool, mask = coarse(cohort.doses, cohort.mask, asked.voxels)
    else:
        pool, mask = lung_cohort(3000, asked.voxels)
    patients = min(asked.patients, len(pool))
    print(f"{asked.cohorts} null cohorts of {patients} patients and {mask.sum()} voxels.\n")
    null, power = {"cohorts": asked.cohorts}, {"cohorts": asked.cohorts // 10, "effect": EFFECT}
    rows = []
    for design in asked.designs:
        runs = {"False positives": null, "Power": power}
        if asked.plain and "interaction" not in design:
            runs["Plain: false positives"] = {"cohorts": asked.cohorts // 4, "plain": True}
            runs["Plain: power"] = {**power, "plain": True}
        if asked.free and design.endswith("confounder"):
            runs["Free shuffle"] = {"cohorts": asked.cohorts // 2, "free": True}
        rows.append({"Design (max-T, TFCE)": design})
        for name, keywords in runs.items():
            shares = rejections(design, pool, mask, patients=patients, **keywords)
            rows[-1][name] = ", ".join(f"{share:.1%}" for share in shares)
        print(*rows[-1].values(), sep=" | ", file=sys.stderr)  # The whole run takes half an hour.
    print_table(rows)
    rows = []
    for title, design, keywords in (
        (WIDER_DOSES, WIDER_DOSES, null),
        ("true effect", "plain", power),
    ):
        found, more = claims(design, pool, mask, patients=patients, **keywords)
        rows.append({"Design": title, "A region": f"{found:.1%}", "Said: more dose": f"{more:.1%}"})
    print_table(rows)
    share = false_discoveries(pool, mask, patients=patients, **null)
    print(f"With 10 events and no effect, fdr marks a voxel in {share:.1%} of cohorts.")


if __name__ == "__main__":
    main()

"""Elastic net, Firth and the nested bootstrap, as in the oesophagitis paper, on SYNTHETIC patients.

python sample_cases/oesophagitis/run.py [FOLDER]

The simulated risk rises with the tumour's volume, and with the length of oesophagus whose whole
circumference gets 2.6 Gy per fraction. No figure here says anything about real patients.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import dosevox as dv
from dosevox.dose.histogram import DVH

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "oesophagitis_results")
rng = np.random.default_rng(0)
SLICE_MM, PATIENTS = 5.0, 105
METRICS = ["Dmean", "Dmax", "D2%", "D50%", *(f"D{cc}cc" for cc in (1, 2, 3, 5, 10))]
METRICS += [*(f"V{gy}Gy" for gy in range(5, 65, 5)), "gEUD3", "volume"]


def simulate():
    """The metrics of a tube of 50 slices and 12 sectors, beside a tumour treated at 3 Gy a day."""
    gtv_cc, fractions = rng.lognormal(4.2, 0.6), rng.integers(15, 21)
    from_tumour_mm = np.abs(np.arange(50) * SLICE_MM - rng.uniform(80, 170))
    along = expit((12 * gtv_cc ** (1 / 3) * rng.lognormal(0, 0.2) - from_tumour_mm) / 7)
    around = 1 - rng.uniform(0, 0.25) * np.sin(np.linspace(0, np.pi, 12))
    per_fraction = 3 * rng.uniform(0.85, 1.1) * np.outer(along, around)
    dvh = DVH.from_samples(fractions * per_fraction.ravel(), rng.lognormal(3.5, 0.2) / 600)
    ring = per_fraction.min(axis=1)
    return {
        "gtv_cc": gtv_cc,
        "age": rng.integers(45, 85),
        **{name: dvh.metric(name) for name in METRICS},
        "Dcirc_fx": ring.max(),
        **{f"L{gy:.1f}Gy_fx": SLICE_MM * (ring >= gy).sum() for gy in np.arange(2, 3.1, 0.2)},
    }


table = pd.DataFrame([simulate() for _ in range(PATIENTS)])
candidates = list(table)
severe = rng.random(PATIENTS) < expit(-3.4 + 0.012 * table.gtv_cc + 0.025 * table["L2.6Gy_fx"])
table = table.mask(rng.random(table.shape) < 0.01).assign(grade=rng.integers(3, size=PATIENTS))
table.loc[severe, "grade"] = 3
dv.write_table(table, folder / "synthetic_cohort.csv")

found = dv.develop_model(
    table,
    outcome="grade",
    event_from=3,
    candidates=candidates,
    selection="elastic_net_firth",
    endpoint="SYNTHETIC oesophagitis of grade 3 or more",
)
found.model.save(folder / "model.json")
print(found.model.odds_ratios.round(3))
print(
    f"\nAUC out of bag {found.auc_out_of_bag:.2f}, optimism-corrected {found.auc_corrected:.2f}, "
    f"apparent {found.auc_apparent:.2f}"
)
print(f"\n{found.selection_frequency.nlargest(5).to_string()}")
print(f"\nReport: {found.write_report(folder / 'report.html')}")

"""From a study to a new patient's contour, two plans and a replication, on SYNTHETIC cohorts.

No real patient is in it. The outcome follows the dose to a ball in the left lung, so the study's
source, the contour and the second cohort can all be held against the truth. The voxels are coarse
and the permutations few, to be quick.

    python sample_cases/finding_to_plan/run.py [FOLDER]
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

import dosevox as dv

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "finding_to_plan_results").absolute()
quick = {"permutations": 499, "search_permutations": 99, "repeats": 1}

print("Synthetic data.\n\n1. The study")
study = dv.thorax_cohort(60, spacing_mm=8).write(folder / "first", settings={"analysis": quick})
first = dv.run_study(study)
print(first)
model = first.folder / "models" / "sources.json"

# Another hospital gets only the shareable copy. One of its patients is about to be planned.
shared = dv.export_shareable(first.folder, folder / "shared")
others = dv.thorax_cohort(24, spacing_mm=8, seed=1)
second_study = others.write(
    folder / "second", settings={"analysis": quick | {"replicate": str(shared)}}
)
new = others.ids[np.argsort(others.planted_dose_gy)[-8]]
usual = folder / "second" / "patients" / new

print(f"\n2. The source on patient {new}, whom the study never saw")
dv.contour_patients(model, [usual], folder / "contours")
contour = dv.read_volume(folder / "contours" / new / "sources.nii.gz")
drawn, planted = contour.array > 0, others.planted(new).mask(contour.grid)
dice = 2 * (drawn & planted).sum() / (drawn.sum() + planted.sum())
print(f"The contour has a Dice of {dice:.2f} with the planted ball.")

print("\n3. Two plans")
# In place of a planning system: 30% less dose in the contour, fading out over about 30 mm.
sparing = shutil.copytree(usual, folder / "sparing" / new, dirs_exist_ok=True)
dose = dv.read_volume(usual / "dose.nii.gz")
away_mm = dv.Volume(distance_transform_edt(~drawn, contour.grid.spacing_mm), contour.grid)
spared = 0.3 * np.exp(-((away_mm.resample(dose.grid, outside=1000).array / 30) ** 2))
dv.Volume(dose.array * (1 - spared), dose.grid).save(sparing / "dose.nii.gz")
plans = dv.compare_plans(model, usual, versus=sparing)
lower, upper = plans.limits
print(f"Sparing it changes the NTCP by {plans.difference:+.2f} ({lower:+.2f} to {upper:+.2f}).")
print(plans.doses.round(1))

print("\n4. The second cohort, in the first study's anatomy")
second = dv.run_study(second_study)
found = second.summary["replication"]
print(f"Replicated: {found['replicated']}, with a one-sided p of {found['p']:.3f}.")
print(f"The two t maps correlate by {found['agreement']['t_correlation']:.2f}.")

reports = [first.folder / "report.html", plans.write_report(folder / "plans.html")]
print("\nReports:", *reports, second.folder / "report.html", sep="\n")

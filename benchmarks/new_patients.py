"""Does a model serve planning? Run: python benchmarks/new_patients.py RESULTS [--most N]

RESULTS is a study of part of the public head_neck cohort, whose outcomes follow from the right
parotid. For the patients whom it left out, this draws the sources, and compares their plan with
one that spares the gland by 40% outside the targets and one that spares all else as much.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import public_data

import dosevox as dv


def spared(folder, patient, where, into):
    into.mkdir()
    for part in folder.iterdir():
        if not part.name.startswith("dose"):
            (into / part.name).symlink_to(part)
    stored = dv.read_volume(folder / "dose.nii.gz")
    targets = [s.mask(stored.grid) for name, s in patient.structures.items() if "PTV" in name]
    free = where & ~np.any(targets, axis=0)
    dv.Volume(np.where(free, 0.6 * stored.array, stored.array), stored.grid).save(
        into / "dose.nii.gz"
    )
    return into


def measure(model, folder, scratch):
    patient = dv.read_patient(folder)
    gland = patient.structures["RightParotid"].mask(patient.ct.grid)
    file = dv.contour_patients(model, [folder], scratch / "regions", n_jobs=1).files[0]
    region = dv.read_volume(file).array > 0
    found = {"Dice": 2 * (region & gland).sum() / (region.sum() + gland.sum())}
    for name, where in {"gland": gland, "all else": ~gland}.items():
        other = spared(folder, patient, where, scratch / name)
        try:
            row = dv.predict_patients(model, patients=[folder], versus=other, n_jobs=1).iloc[0]
        except dv.DosevoxError as error:
            print(f"{name}: {error}")
            continue
        found |= {f"spare {name}": row.difference, f"flagged, {name}": row.unlike_cohort_2}
        found["flagged, as planned"] = row.unlike_cohort_1
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default="models/sources.json")
    parser.add_argument("--most", type=int)
    given = parser.parse_args()
    model, studied = dv.load_model(given.results / given.model), dv.load_doses(given.results).ids
    folders = sorted((public_data() / "head_neck" / "patients").iterdir())
    rows = {}
    for folder in [each for each in folders if each.name not in studied][: given.most]:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                rows[folder.name] = measure(model, folder, Path(scratch))
            except dv.DosevoxError as error:
                print(error)
    table = pd.DataFrame.from_dict(rows, orient="index").astype(float)
    print(pd.concat([table, table.agg(["count", "median", "mean"])]).round(3).to_string())
    gland, others = table[["spare gland", "spare all else"]].dropna().mean()
    print(f"Sparing the gland lowers the prediction {gland / others:.1f} times as much.")


if __name__ == "__main__":
    main()

"""What a label map of a hundred structures for each patient adds to a study's CPU time.

python benchmarks/many_structures.py [--patients 60] [--structures 100]
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
from measure import print_table, timed
from scipy.spatial import cKDTree

import dosevox as dv

DEPTH_MM = 20


def add_label_maps(root, cohort, count):
    """Cut each patient's inside into cells, around seeds that keep their place among the lungs."""
    places = np.random.default_rng(0).uniform(0.1, 0.9, (count, 3))
    names = "".join(f"{n},part_{n}\n" for n in range(1, count + 1))
    for id in cohort.ids:
        folder = root / "patients" / id
        patient = dv.read_patient(folder)
        grid, own = patient.ct.grid, patient.structures
        lower, upper = own["lung_left"].union(own["lung_right"]).bounds_mm
        labels = np.zeros(grid.shape, np.uint8)
        box = grid.box_around([lower, upper])
        points = grid.crop(box).to_world(np.moveaxis(np.indices(labels[box].shape), 0, -1))
        apart, nearest = cKDTree(lower + places * (upper - lower)).query(points)
        labels[box] = (nearest + 1) * (apart < DEPTH_MM)
        dv.Volume(labels, grid).save(folder / "labels.nii.gz")
        (folder / "labels.csv").write_text(f"label,name\n{names}")


def study_seconds(root):
    for made in set(root.iterdir()) - {root / "patients"}:
        if made.is_dir():
            shutil.rmtree(made)
    return timed(lambda: dv.run_study(root / "study.toml", n_jobs=1))[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=60)
    parser.add_argument("--structures", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root, cohort = Path(folder), dv.thorax_cohort(options.patients)
        cohort.write(root, n_jobs=1)
        study_seconds(root)  # Imports, and loads the kernels.
        plain = study_seconds(root)
        add_label_maps(root, cohort, options.structures)
        labelled = study_seconds(root)
    row = {"patients": options.patients, "s": plain, "s with the label maps": labelled}
    print_table([row | {"added": f"{labelled / plain - 1:.0%}"}])


if __name__ == "__main__":
    main()

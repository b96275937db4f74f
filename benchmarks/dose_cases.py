"""The cohorts that the permutation benchmarks test: each is (doses, mask, binary outcome)."""

import numpy as np
from measure import public_data

import dosevox as dv
from dosevox.geometry.smoothing import smooth_array
from dosevox.inference.phantom import lung_cohort


def lung_case(patients=100, voxels=500_000, events=20):
    doses, mask = lung_cohort(patients, voxels)
    return doses, mask, (np.random.default_rng(1).permutation(patients) < events).astype(int)


def head_neck_case():
    """Real doses, shifted so that the parotids' midpoints coincide, wherever 90% have dose."""
    root = public_data() / "head_neck"
    table = dv.read_table(root / "outcomes.csv")
    shape, spacing = (96, 96, 96), 2.5
    maps = np.empty((len(table), *shape), np.float32)
    for row, name in enumerate(table["patient_id"]):
        patient = dv.read_patient(root / "patients" / name)
        parotids = [patient.structures[side + "Parotid"].bounds_mm for side in ("Left", "Right")]
        grid = dv.Grid.aligned(shape, spacing, np.mean(parotids, axis=(0, 1)) - 48 * spacing)
        maps[row] = smooth_array(patient.dose.resample(grid, outside=0).array, spacing, fwhm_mm=5)
    mask = (maps > 0.1).mean(axis=0) >= 0.5
    return np.ascontiguousarray(maps[:, mask]), mask, table["toxicity"].to_numpy()

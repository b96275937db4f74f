"""Real and phantom doses with planted sources, and outcomes that follow from them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from measure import public_data
from scipy.spatial.transform import Rotation
from scipy.special import expit

import dosevox as dv
from dosevox.inference.phantom import lung_cohort, lung_mask


@dataclass
class Doses:
    doses: np.ndarray
    mask: np.ndarray
    grid: dv.Grid
    structures: dict
    own_parotid: np.ndarray | None = None

    def __post_init__(self):
        self.points = self.grid.to_world(np.argwhere(self.mask))
        self.filled, sample = self.doses, self.doses[:100]
        if np.isnan(self.doses.sum()):
            self.filled = np.where(np.isnan(self.doses), np.nanmean(self.doses, axis=0), self.doses)
        known = np.isnan(sample).mean(axis=0) <= 0.1
        self.varying = np.flatnonzero((np.nanstd(sample, axis=0) > 4) & known)


def head_neck(path):
    """From a study's results folder, or from an .npz with the arrays that are read here."""
    if Path(path).is_dir():
        cohort = dv.load_doses(path)
        folders = (public_data() / "head_neck" / "patients" / id for id in cohort.ids)
        patients = map(dv.read_patient, folders)
        own = [
            dv.dvh(each.dose, each.structures["RightParotid"]).metric("Dmean") for each in patients
        ]
        structures = {name: s for name, s in cohort.structures.items() if s[cohort.mask].any()}
        return Doses(np.array(cohort.doses), cohort.mask, cohort.grid, structures, np.array(own))
    file = np.load(path)
    mask = file["mask"]
    structures = {
        name.removeprefix("structure_"): file[name]
        for name in file
        if name.startswith("structure_")
    }
    grid = dv.Grid.aligned(mask.shape, file["spacing_mm"], file["origin_mm"])
    return Doses(file["doses"], mask, grid, structures, file["own_RightParotid_Dmean"])


def lungs(patients=100, voxels=60_000):
    doses, mask = lung_cohort(patients, voxels)
    left = np.arange(len(mask))[:, None, None] >= len(mask) / 2
    structures = {"Lung_L": mask & left, "Lung_R": mask & ~left}
    return Doses(doses, mask, dv.Grid.aligned(mask.shape, lung_mask(voxels)[1]), structures)


def _turned(data, centre, rng):
    return (data.points - data.points[centre]) @ Rotation.random(random_state=rng).as_matrix()


def ellipsoid(data, centre, rng):
    return np.square(_turned(data, centre, rng) / rng.uniform(7, 20, 3)).sum(axis=1) <= 1


def rod(data, centre, rng):
    offsets = _turned(data, centre, rng)
    across = np.hypot(offsets[:, 0], offsets[:, 1])
    return (across <= rng.uniform(4, 7)) & (abs(offsets[:, 2]) <= rng.uniform(25, 45))


def box(data, centre, rng):
    return (abs(_turned(data, centre, rng)) <= rng.uniform(4, 20, 3)).all(axis=1)


def standard(values):
    return (values - values.mean()) / values.std()


def mean_dose(doses):
    return doses.mean(axis=1)


def above_threshold(doses):
    """The share of the source above its median dose, such as V30."""
    return (doses > np.median(doses)).mean(axis=1)


def hot_spot(doses):
    return np.quantile(doses, 0.95, axis=1)


def binary(effect, rng):
    return {"outcome": (rng.random(len(effect)) < expit(effect - 0.5)).astype(int)}


def continuous(effect, rng):
    return {"outcome": effect + rng.normal(size=len(effect))}


def survival(effect, rng):
    time, end = rng.exponential(np.exp(-effect)), rng.uniform(0.5, 2.5, len(effect))
    return {"outcome": (time <= end).astype(int), "time": np.minimum(time, end)}


def ordinal(effect, rng):
    grades = np.digitize(effect + rng.logistic(size=len(effect)), [-1, 1, 2.5])
    return {"outcome": grades, "ordinal": True}

"""An analytic pelvis, which can be drawn under any known map without interpolation."""

from dataclasses import replace

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.registration.pairwise import STARTS
from dosevox.registration.prepare.anatomy import anatomy_of
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.scores import score_registration
from dosevox.structures.structure import Structure

ORGANS = ("bladder", "prostate", "rectum")
GRID = Grid.covering([[-150, -105, -105], [150, 105, 105]], 3.0)
# Centre, half axes and HU.
ELLIPSOIDS = {
    "bladder": ((0, -30, 28), (36, 27, 25), 10),
    "prostate": ((0, -5, -18), (22, 18, 19), 45),
    "femur_left": ((85, 0, -10), (23, 23, 23), 450),
    "femur_right": ((-85, 0, -10), (23, 23, 23), 450),
    "sacrum": ((0, 64, 50), (30, 13, 45), 400),
    "pubis": ((0, -55, -30), (35, 8, 14), 500),
}


def warp_of(seed, size_mm=6.0, shift_mm=(0, 0, 0)):
    """A smooth random map from a patient's points to the standard pelvis."""
    rng = np.random.default_rng(seed)
    linear = np.eye(3) + rng.normal(0, size_mm / 200, (3, 3))
    waves, phases = rng.normal(0, 1 / 55, (3, 3)), rng.uniform(0, 2 * np.pi, 3)

    def to_standard(points):
        points = points - np.asarray(shift_mm)
        return points @ linear.T + size_mm * np.sin(points @ waves.T + phases)

    return to_standard


def dose_at(points):
    return 70 * np.exp(-(((points - [0, -5, -18]) / 60) ** 2).sum(axis=-1))


def voxel_centres(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def pelvis(to_standard=None, *, grid=GRID, name="standard", rectum_mm=(-60, 50)):
    points = voxel_centres(grid)
    points = points if to_standard is None else to_standard(points)
    x, y, z = np.moveaxis(points, -1, 0)

    def soft(radius, size_mm):
        return np.clip(0.5 + (1 - radius) * size_mm / 3, 0, 1)

    rng = np.random.default_rng(0)
    texture = np.sin(points @ rng.normal(0, 1 / 9, (3, 8)) + np.arange(8)).sum(axis=-1)
    ct = -30 + 65 * np.tanh(texture)
    tube = np.hypot(x, y - 30 - z * z / 900) / 13
    ct += (60 - ct) * soft(tube, 13)
    masks = {"rectum": (tube < 1) & (z > rectum_mm[0]) & (z < rectum_mm[1])}
    for organ, (centre, axes, hu) in ELLIPSOIDS.items():
        radius = np.linalg.norm((points - centre) / axes, axis=-1)
        ct += (hu - ct) * soft(radius, min(axes))
        masks[organ] = radius < 1
    ct = -1000 + (ct + 1000) * soft(np.hypot(x / (128 + z / 12), y / 86), 86)
    structures = {
        organ: Structure.from_mask(Volume(mask, grid), name=organ) for organ, mask in masks.items()
    }
    images = (Volume(array.astype(np.float32), grid) for array in (ct, dose_at(points)))
    return Patient(name, *images, structures)


def errors_mm(deformation, to_standard, radius_mm=55):
    """How far from home the standard pelvis's central points end, after there and back."""
    points = voxel_centres(GRID)[::2, ::2, ::2]
    points = points[np.linalg.norm(points, axis=-1) < radius_mm]
    return np.linalg.norm(to_standard(deformation.transform_points(points)) - points, axis=-1)


def with_ct(patient, change):
    return replace(patient, ct=Volume(change(patient.ct.array.copy()), patient.ct.grid))


def rearranged(patient, change):
    """The patient with ``change`` applied to the CT, the dose and every mask."""
    grid = patient.ct.grid
    structures = {
        name: Structure.from_mask(change(Volume(structure.mask(grid), grid)), name=name)
        for name, structure in patient.structures.items()
    }
    dose = patient.dose and change(patient.dose)
    return replace(patient, ct=change(patient.ct), dose=dose, structures=structures)


def flipped(patient, axis):
    """The arrays reversed along an axis, under unchanged geometry: a faulty export."""
    return rearranged(patient, lambda image: Volume(np.flip(image.array, axis), image.grid))


def only(patient, *names):
    return replace(patient, structures={name: patient.structures[name] for name in names})


def misplaced(patient, name, shift_mm):
    """The patient with one mask moved, and all else left as it is."""
    voxels = patient.structures[name].voxels
    grid = Grid(voxels.grid.shape, Grid.aligned((1, 1, 1), 1, shift_mm).affine @ voxels.grid.affine)
    moved = Structure.from_mask(Volume(voxels.array, grid), name=name)
    return replace(patient, structures={**patient.structures, name: moved})


def scored(template, patient, start=STARTS[0], **options):
    anatomy = anatomy_of(patient, template.options)
    return score_registration(register_checked(template, anatomy, start), **options)

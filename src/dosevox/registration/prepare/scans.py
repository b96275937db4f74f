"""What a CT really shows: where its scan ends, where the body is, and whether it is in HU."""

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume

TISSUE_HU = -400.0
_AIR_HU = -1000.0
# Scanners store values below this only outside their field of view.
_PADDING_HU = -1100.0
_SAMPLE_MM = 9.0
_FEWEST_SAMPLES = 20
# The top of a head loses about 500 mm² of its section per mm. Only a cut loses it faster.
_STEEPEST_TAPER_MM = 900.0
_LEAST_CUT_MM2 = 2500.0


def scan_ends_mm(patient: Patient) -> tuple[float, float]:
    """The lowest and highest z that the patient's scan shows in full."""
    return scanned_slices(checked_ct(patient))[2]


def checked_ct(patient: Patient) -> Volume:
    """The patient's CT, if there is one and its values can be Hounsfield units."""
    if patient.ct is None:
        raise DosevoxError(
            "There is no CT to register.", patient=patient.id, fix="Add the planning CT."
        )
    values = _sample(patient.ct, 2 * _SAMPLE_MM)
    values = values[np.isfinite(values)]
    dense = values[values > TISSUE_HU]
    if not dense.size or min(patient.ct.grid.shape) < 2:
        cause = f"The CT shows no body, which in Hounsfield units lies above {TISSUE_HU:g}."
    else:
        # Soft tissue is the bulk of any body. A scan with no air in it still has fat or muscle.
        low, typical, high = np.sort(dense)[
            [dense.size // 100, dense.size // 2, dense.size * 99 // 100]
        ]
        has_air = dense.size < values.size
        if -200 < typical < 250 and high < 10_000 and (has_air or (low < -20 < high - 20)):
            return patient.ct
        cause = (
            f"The CT is not in Hounsfield units: its values run from {values.min():g} to "
            f"{values.max():g} with tissue near {typical:g}, where air is -1000 and water 0."
        )
    raise DosevoxError(
        cause,
        patient=patient.id,
        fix="Export the planning CT again, with its rescale slope and intercept applied.",
    )


def body_mask(ct: Volume) -> Array:
    """The voxels inside the body's outline, lungs and airways included, and the couch left out."""
    from scipy import ndimage

    tissue = ct.array > TISSUE_HU
    pieces, count = ndimage.label(tissue)
    if count == 0:
        return tissue
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    body = (sizes >= 0.2 * sizes.max())[pieces]
    # Air is outside if it reaches the image's edge within its own slice, which airways do not.
    in_plane = ndimage.generate_binary_structure(3, 1)
    axis = long_axis(ct.grid)
    np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
    pockets, count = ndimage.label(~body, in_plane)
    enclosed = np.ones(count + 1, bool)
    for other in {0, 1, 2} - {axis}:
        enclosed[np.take(pockets, [0, -1], axis=other)] = False
    return (body | enclosed[pockets]) & ~np.isnan(ct.array)


def long_axis(grid: Grid) -> int:
    """The array axis that runs most nearly from feet to head."""
    return int(np.argmax(np.abs(grid.affine[2, :3]) / grid.spacing_mm))


def _sample(ct: Volume, step_mm: float, whole_axis: int | None = None) -> Array:
    most = np.maximum(np.array(ct.grid.shape) // _FEWEST_SAMPLES, 1)
    steps = np.clip(np.round(step_mm / ct.grid.spacing_mm), 1, most).astype(int)
    if whole_axis is not None:
        steps[whole_axis] = 1
    return ct.array[:: steps[0], :: steps[1], :: steps[2]]


def scanned_slices(ct: Volume) -> tuple[int, Array, tuple[float, float]]:
    """The long axis, the value up to which each slice is padding, and the scan's ends.

    Padding is often stored as air, so it is told by the body, whose section drops at once where
    the scan was cut. What tissue is left in such slices still counts.
    """
    axis = long_axis(ct.grid)
    slices = np.moveaxis(_sample(ct, _SAMPLE_MM, axis), axis, 0)
    spacing = ct.grid.spacing_mm[axis]
    lowest, highest = np.fmin.reduce(slices, axis=(1, 2)), np.fmax.reduce(slices, axis=(1, 2))
    blank = ~(highest > lowest)
    section_mm2 = ct.grid.voxel_cc * 1000 / spacing * ct.grid.size / ct.grid.shape[axis]
    shares = (slices > TISSUE_HU).sum(axis=(1, 2), dtype=np.int32) / slices[0].size
    areas = (np.where(blank, 0, shares) * section_mm2).tolist()
    least = max(_LEAST_CUT_MM2, _STEEPEST_TAPER_MM * spacing)
    cut = blank & ~(highest < TISSUE_HU)
    widest = int(np.argmax(areas))
    ends = []
    for step, stop in ((-1, -1), (1, len(areas))):
        end, lost = stop - step, 0.0
        for k in range(widest + step, stop, step):
            # A resampled scan spreads its cut over two slices.
            before = max(areas[k - step], areas[k - 2 * step] if k - step != widest else 0)
            if not lost and before - areas[k] > max(0.55 * before, least):
                lost, end = before, k - step
            elif lost and areas[k] > 0.7 * lost:
                lost, end = 0.0, stop - step
            if lost:
                cut[k] = True
        index = (np.array(ct.grid.shape) - 1) / 2
        index[axis] = end + step / 2
        ends.append(float(ct.grid.to_world(index)[2]))
    padding = np.where(blank, np.inf, np.maximum(lowest, _AIR_HU) + 1)
    padding = np.where(blank | (lowest < TISSUE_HU), padding, _PADDING_HU)
    return axis, np.where(cut, padding, _PADDING_HU).astype(np.float32), (min(ends), max(ends))

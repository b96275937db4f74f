"""Sums over ellipsoids, from running sums along the lines of a lattice.

An ellipsoid meets each line in one run of cells, so its sum costs two rows of the table per line,
whatever its length.
"""

import math
from typing import NamedTuple

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.jit import kernel


class Lines(NamedTuple):
    """The cells of a box, as lines along its last axis."""

    slots: Array  # (i, j, k + 1): the row of the table that sums a line's cells before k.
    wraps: Array  # Per axis: whether its ends meet.
    widths: Array  # (i, j): the length of a line's cells, as a share of the usual one.


@kernel(_nrt=False)
def add_deviations(
    dose: Array, columns: Array, means: Array, sizes: Array, cells: Array, sums: Array
) -> None:
    """Add up, per cell, one patient's known dose less the cohort's, and the size that is known."""
    for voxel in range(len(columns)):
        deviation = dose[columns[voxel]] - means[voxel]
        if not math.isnan(deviation):
            sums[cells[voxel], 0] += deviation * sizes[voxel]
            sums[cells[voxel], 1] += sizes[voxel]


@kernel(_nrt=False)
def _runs(lines: Lines, centre: Array, form: Array, runs: Array) -> int:
    """Write the first and last slot of each run of the ellipsoid, and count the runs.

    ``form`` holds the quadratic form's ii, jj, kk, ij, ik and jk, and then its reach along i and j.
    """
    slots, wraps = lines.slots, lines.wraps
    ni, nj, nk = slots.shape[0], slots.shape[1], slots.shape[2] - 1
    ci, cj, ck = centre[0], centre[1], centre[2]
    before_i, after_i = ((ni - 1) // 2, ni // 2) if wraps[0] else (ci, ni - 1 - ci)
    before_j, after_j = ((nj - 1) // 2, nj // 2) if wraps[1] else (cj, nj - 1 - cj)
    reach_i, reach_j, inverse, count = int(form[6]), int(form[7]), 1 / form[2], 0
    for di in range(-min(reach_i, before_i), min(reach_i, after_i) + 1):
        i = (ci + di) % ni
        for dj in range(-min(reach_j, before_j), min(reach_j, after_j) + 1):
            middle = -(form[4] * di + form[5] * dj) * inverse
            rest = 1 - form[0] * di * di - form[1] * dj * dj - 2 * form[3] * di * dj
            squared = middle * middle + rest * inverse
            if squared < 0:
                continue
            j = (cj + dj) % nj if wraps[1] else cj + dj
            half, per_step = math.sqrt(squared), 1 / lines.widths[i, j]
            first = ck + math.ceil((middle - half) * per_step)
            stop = ck + math.floor((middle + half) * per_step) + 1
            if wraps[2]:
                first, stop = first % nk, first % nk + min(stop - first, nk)
                if stop > nk:
                    runs[count, 0], runs[count, 1] = slots[i, j, 0], slots[i, j, stop - nk]
                    count += 1
            first, stop = max(first, 0), min(stop, nk)
            if first < stop and slots[i, j, first] < slots[i, j, stop]:
                runs[count, 0], runs[count, 1] = slots[i, j, first], slots[i, j, stop]
                count += 1
    return count


@kernel()
def sum_ellipsoids(lines: Lines, centres: Array, forms: Array, table: Array) -> Array:
    """A row per ellipsoid: the sum of the cells' values, from their running sums in ``table``."""
    sums = np.zeros((len(centres), table.shape[1]), np.float32)
    runs = np.empty((2 * lines.widths.size, 2), np.uint32)
    for each in range(len(centres)):
        for run in range(_runs(lines, centres[each], forms[each], runs)):
            first, stop = runs[run, 0], runs[run, 1]
            for column in range(table.shape[1]):
                sums[each, column] += table[stop, column] - table[first, column]
    return sums


@kernel()
def mark_ellipsoids(
    lines: Lines, centres: Array, forms: Array, values: Array, steps: Array
) -> None:
    """Add each ellipsoid's values where its runs start, and take them off where they stop."""
    runs = np.empty((2 * lines.widths.size, 2), np.uint32)
    for each in range(len(centres)):
        for run in range(_runs(lines, centres[each], forms[each], runs)):
            for column in range(values.shape[1]):
                steps[runs[run, 0], column] += values[each, column]
                steps[runs[run, 1], column] -= values[each, column]

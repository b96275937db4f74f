"""One plan's part of a treatment, and sums of doses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume


@dataclass(frozen=True, eq=False)
class Course:
    """The physical dose that one plan delivered, and in how many fractions.

    ``ct`` is set only if the plan was made on another CT than the patient's. Its dose must then be
    registered before it can join the others. ``notes`` says what only the dose's values showed.
    ``is_cut`` is set if zeros beyond the calculation grid were made unknown.
    """

    dose: Volume
    fractions: float | None = None
    label: str = ""
    ct: Volume | None = None
    notes: tuple[str, ...] = ()
    is_cut: bool = False


def total_fractions(courses: Sequence[Course]) -> float | None:
    """The fractions of all courses, or None unless each states its own."""
    counts = [course.fractions for course in courses if course.fractions]
    return sum(counts) if courses and len(counts) == len(courses) else None


def course_notes(courses: Sequence[Course]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(note for course in courses for note in course.notes))


def sum_doses(doses: Sequence[Volume]) -> Volume:
    """Add doses in patient coordinates, on the finest of their grids.

    The sum is unknown wherever one of them is.
    """
    if not doses:
        raise DosevoxError("There are no doses to sum.")
    if len(doses) == 1:
        return doses[0]
    grid = min((dose.grid for dose in doses), key=lambda grid: round(grid.voxel_cc, 9))
    total = np.zeros(grid.shape, np.float32)
    for dose in doses:
        total += dose.array if dose.grid.matches(grid) else dose.resample(grid).array
    if np.isnan(total).all():
        raise DosevoxError(
            "The doses to be summed have no voxel in common.",
            fix="Export each of them on a grid that covers the organs of the study.",
        )
    return Volume(total, grid)

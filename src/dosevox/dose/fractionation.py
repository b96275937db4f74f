"""The linear-quadratic model, voxel by voxel, and sums of courses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from dosevox.clinical.course import Course, sum_doses, total_fractions
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume

Dose = TypeVar("Dose")


@dataclass(frozen=True)
class DoseQuantity:
    """What a dose in Gy stands for: physical dose, EQD2 or BED. α/β has no default."""

    kind: Literal["physical", "eqd2", "bed"] = "physical"
    alpha_beta_gy: float | None = None

    def __post_init__(self) -> None:
        if self.kind not in ("physical", "eqd2", "bed"):
            raise DosevoxError(
                f"'{self.kind}' is no dose quantity.", fix='Give "physical", "eqd2" or "bed".'
            )
        if self.kind != "physical" and not 0 < (self.alpha_beta_gy or 0) < math.inf:
            raise DosevoxError(
                f"{self.kind.upper()} needs a positive α/β, not {self.alpha_beta_gy}.",
                fix="Give alpha_beta_gy for the tissue and endpoint, such as 3 for late effects.",
            )

    @property
    def label(self) -> str:
        if self.kind == "physical":
            return "Physical dose"
        return f"{self.kind.upper()} (α/β = {self.alpha_beta_gy:g} Gy)"

    def convert(self, dose: Dose, fractions: float | None) -> Dose:
        """Convert the physical dose of equal fractions: a Volume, an array or a number."""
        if self.kind == "physical" or self.alpha_beta_gy is None:
            return dose
        values: Any = dose.array if isinstance(dose, Volume) else np.asarray(dose)
        ratio = float(self.alpha_beta_gy)
        converted = values * (1 + values / (checked_fractions(fractions, self.label) * ratio))
        if self.kind == "eqd2":
            converted /= 1 + 2 / ratio
        result: Any = replace(dose, array=converted) if isinstance(dose, Volume) else converted
        return result


PHYSICAL = DoseQuantity()


def eqd2(dose: Dose, *, fractions: float, alpha_beta_gy: float) -> Dose:
    """The equivalent dose in 2 Gy fractions: D (D/n + α/β) / (2 + α/β).

    Parameters
    ----------
    dose
        Physical dose in Gy: a number, an array or a Volume.
    fractions
        The number n of equal fractions.
    alpha_beta_gy
        The tissue's α/β.

    Returns
    -------
    float, numpy.ndarray or Volume
        In Gy, in the form of ``dose``.

    Examples
    --------
    >>> dv.eqd2(60.0, fractions=20, alpha_beta_gy=3)
    72.0
    """
    return DoseQuantity("eqd2", alpha_beta_gy).convert(dose, fractions)


def bed(dose: Dose, *, fractions: float, alpha_beta_gy: float) -> Dose:
    """The biologically effective dose: D (1 + D / (n α/β)).

    Parameters
    ----------
    dose
        Physical dose in Gy: a number, an array or a Volume.
    fractions
        The number n of equal fractions.
    alpha_beta_gy
        The tissue's α/β.

    Returns
    -------
    float, numpy.ndarray or Volume
        In Gy, in the form of ``dose``.

    Examples
    --------
    >>> dv.bed(60.0, fractions=30, alpha_beta_gy=3)
    100.0
    """
    return DoseQuantity("bed", alpha_beta_gy).convert(dose, fractions)


def checked_fractions(fractions: float | None, purpose: str) -> float:
    if fractions is None or not 0 < fractions < math.inf:
        raise DosevoxError(
            f"{purpose} needs the number of fractions, which is "
            f"{'unknown' if fractions is None else fractions}.",
            fix="Export the RT Plan with the dose, or state the fractions.",
        )
    return float(fractions)


def sum_courses(
    courses: Sequence[Course],
    quantity: DoseQuantity = PHYSICAL,
    *,
    fractions: float | None = None,
    carry: Callable[[Volume, Volume], Volume] | None = None,
) -> Volume:
    """Convert each course with its own fractions, then add them in patient coordinates.

    Parameters
    ----------
    courses
        As `read_courses` gives them.
    quantity
        What to convert to.
    fractions
        The total from another source, such as a table. It replaces the count of a single course.
        With several, it must agree with theirs, since it cannot say how it is shared out.
    carry
        Called with the dose and the CT of a course on another CT. It returns that dose in the
        patient's own anatomy.

    Returns
    -------
    Volume
        The total, in Gy of the given quantity.

    Examples
    --------
    >>> dv.sum_courses(dv.read_courses("patients/017"), dv.DoseQuantity("eqd2", 3.0))
    """
    counts = [course.fractions for course in courses]
    if fractions is not None and len(courses) == 1:
        counts = [fractions]
    elif quantity.kind != "physical" and len(courses) > 1:
        _check_shared_out(courses, fractions, quantity)
    doses = []
    for course, count in zip(courses, counts, strict=True):
        dose = quantity.convert(course.dose, count)
        if course.ct is not None:
            if carry is None:
                raise DosevoxError(
                    f"Plan '{course.label}' was made on another CT.",
                    fix="Pass carry, a function that registers that CT and warps the dose.",
                )
            dose = carry(dose, course.ct)
        doses.append(dose)
    return sum_doses(doses)


def _check_shared_out(
    courses: Sequence[Course], fractions: float | None, quantity: DoseQuantity
) -> None:
    total = total_fractions(courses)
    if total is None or (fractions is not None and abs(total - fractions) > 1e-6):
        own = ", ".join(f"'{course.label}' {course.fractions or 'unknown'}" for course in courses)
        stated = "" if fractions is None else f", and the stated total is {fractions:g}"
        raise DosevoxError(
            f"{quantity.label} needs the fractions of each plan. They are: {own}{stated}.",
            fix="Export each RT Plan, or state delivered_fractions for each.",
        )

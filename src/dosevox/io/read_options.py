"""The user's answers to what a patient's folder leaves open."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from dosevox.core.errors import DosevoxError

_COHORT_WIDE = {"sum_plans", "dose_unit", "dose_scale", "ignore_frame_of_reference"}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a folder. Each field is also a key of study.toml and a keyword of the readers.

    Attributes
    ----------
    series
        The CT series, by number, description or UID.
    structure_set
        The structure set, by label, file name or UID.
    plans
        The plans whose doses are summed, each by label, dose file name or UID.
    sum_plans
        Sum all plans in the folder.
    delivered_fractions
        By plan, the fractions that were given. Its dose is weighted by delivered over planned.
    plan_weights
        By plan, a factor on its dose, for exports that do not state the planned fractions.
    dose_unit
        The unit of a dose in an image file. DICOM states its own.
    dose_scale
        The factor that takes a relative dose, or the dose of one delivery, to the course's in Gy.
    ignore_frame_of_reference
        Trust the coordinates although the frames of reference differ.
    """

    series: str | None = None
    structure_set: str | None = None
    plans: tuple[str, ...] = ()
    sum_plans: bool = False
    delivered_fractions: Mapping[str, float] = field(default_factory=dict)
    plan_weights: Mapping[str, float] = field(default_factory=dict)
    dose_unit: Literal["Gy", "cGy"] | None = None
    dose_scale: float | None = None
    ignore_frame_of_reference: bool = False

    def __post_init__(self) -> None:
        plans = (self.plans,) if isinstance(self.plans, str) else tuple(self.plans)
        object.__setattr__(self, "plans", plans)
        if self.dose_unit not in (None, "Gy", "cGy"):
            raise DosevoxError(f"dose_unit is {self.dose_unit!r}.", fix='Give "Gy" or "cGy".')
        if self.dose_scale is not None and not 0 < self.dose_scale < math.inf:
            raise DosevoxError(f"dose_scale is {self.dose_scale}.", fix="Give a positive number.")
        for key in ("delivered_fractions", "plan_weights"):
            for plan, value in getattr(self, key).items():
                if not 0 <= value < math.inf:
                    raise DosevoxError(f"{key} of '{plan}' is {value}.", fix="Give 0 or more.")

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "ReadOptions":
        """The options that a reader was called with."""
        known = [option.name for option in fields(cls)]
        if unknown := sorted(set(keywords) - set(known)):
            raise DosevoxError(
                f"'{unknown[0]}' is not an option.", fix=f"Use one of: {', '.join(known)}."
            )
        return cls(**keywords)


def setting(key: str, value: str) -> str:
    """Where and how to set an option, for a message's fix."""
    tables = "[dose] or [patients.<id>]" if key in _COHORT_WIDE else "[patients.<id>]"
    return f"{key} = {value} (under {tables} in study.toml, or as a keyword in Python)"

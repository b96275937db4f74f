"""The user's answers to what a patient's folder leaves open."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from dosevox.core.options import Options, option

# The options that a study may also set for all patients, under [dose].
COHORT_WIDE = ("sum_plans", "dose_unit", "dose_scale", "ignore_frame_of_reference")


@dataclass(frozen=True)
class ReadOptions(Options):
    """How to read a folder. Each field is also a key of study.toml and a keyword of the readers.

    Examples
    --------
    >>> dv.read_courses("patients/017", dv.ReadOptions(plans=("Main", "Boost")))
    """

    series: str | None = option(None, "The CT series, by number, description or UID.")
    structure_set: str | None = option(None, "The structure set, by label, file name or UID.")
    labels: Mapping[str, str] = option(
        {}, 'By value, the names in a label map whose header states none: {1 = "heart"}.'
    )
    plans: tuple[str, ...] = option(
        (), "The plans whose doses are summed, each by label, dose file name or UID."
    )
    sum_plans: bool = option(False, "Sum all plans in the folder.")
    delivered_fractions: Mapping[str, float] = option(
        {},
        "By plan, the fractions that were given. Its dose is weighted by delivered over planned.",
        least=0,
    )
    plan_weights: Mapping[str, float] = option(
        {},
        "By plan, a factor on its dose, for exports that do not state the planned fractions.",
        least=0,
    )
    dose_unit: Literal["Gy", "cGy"] | None = option(
        None, "The unit of a dose in an image file. DICOM states its own."
    )
    dose_scale: float | None = option(
        None,
        "The factor that takes a relative dose, or one delivery's, to the course's in Gy.",
        above=0,
    )
    ignore_frame_of_reference: bool = option(
        False, "Trust the coordinates although the frames of reference differ."
    )


def setting(key: str, value: str) -> str:
    """Where and how to set an option, for a message's fix."""
    tables = "[dose] or [patients.<id>]" if key in COHORT_WIDE else "[patients.<id>]"
    return f"{key} = {value} (under {tables} in study.toml, or as a keyword in Python)"

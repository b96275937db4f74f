"""The values of a PET slice's header that SUV rests on, and the user's replacements for them."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

from pydicom import Dataset
from pydicom.tag import Tag

from dosevox.core.errors import DosevoxError
from dosevox.core.values import label

_SEXES = {"M": "M", "MALE": "M", "F": "F", "FEMALE": "F", "O": "O", "OTHER": "O"}
_LIMITS = {
    "weight_kg": (2, 400),
    "height_m": (0.4, 2.5),
    "injected_mbq": (1, 10_000),
    "uptake_min": (0, 20_000),
}
_KEYWORDS = {
    "weight_kg": "PatientWeight",
    "height_m": "PatientSize",
    "sex": "PatientSex",
    "injected_mbq": "RadionuclideTotalDose",
}
# Usual doses in mCi reach 20, so a smaller number than this could be either unit.
_LEAST_CERTAIN_MBQ = 25


@dataclass(frozen=True)
class PetFacts:
    """Values that replace the tags. ``uptake_min`` runs from the injection to the scan's start."""

    weight_kg: float | None = None
    height_m: float | None = None
    sex: str | None = None
    injected_mbq: float | None = None
    uptake_min: float | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
                raise DosevoxError(
                    f"{name} is {label(value)}.",
                    fix=f"Give a number, and check its unit: {low} to {high} is possible.",
                )
        if self.sex is not None and str(self.sex).strip().upper() not in _SEXES:
            raise DosevoxError(f"sex is '{self.sex}'.", fix="Give M, F or O.")


def supply(fact: str) -> str:
    """How to supply a value, for a message's fix."""
    column = fact.removesuffix("_kg").removesuffix("_m")
    return (
        f"Name a column of the table as {column}_column under [features.pet] in study.toml, "
        f"or pass {fact} to read_suv."
    )


def require_one_value(slices: "list[PetTags]", facts: PetFacts) -> None:
    """Slices that disagree on the weight or the injected dose would give SUV a step."""
    for fact in ("weight_kg", "injected_mbq"):
        stated = sorted({value for tags in slices if (value := tags.number(_KEYWORDS[fact]))})
        if getattr(facts, fact) is None and stated and stated[-1] > 1.001 * stated[0]:
            raise slices[0].refusal(
                f"The PET's slices differ in {_KEYWORDS[fact]}: {stated[0]:g} to {stated[-1]:g}.",
                supply(fact),
            )


@dataclass(frozen=True, eq=False)
class PetTags:
    """One slice's header. ``first`` is the header of the series' first acquired slice."""

    dataset: Dataset
    path: Path
    first: "PetTags | None" = None

    def text(self, key: str | int) -> str:
        """A tag of the slice or of its radiopharmaceutical; empty if it is absent."""
        drugs = self.dataset.get("RadiopharmaceuticalInformationSequence") or []
        tag = Tag(key)
        value = next((item[tag].value for item in [*drugs[:1], self.dataset] if tag in item), None)
        if isinstance(value, bytes):  # A private tag whose type the file does not state.
            value = value.decode("ascii", "replace")
        return "" if value is None else str(value).strip(" \0")

    def number(self, key: str | int) -> float | None:
        """A tag's value if it is a positive number. Scanners write 0 for what nobody entered."""
        try:
            value = float(self.text(key))
        except ValueError:
            return None
        return value if 0 < value < math.inf else None

    def required(self, keyword: str) -> str:
        if not (text := self.text(keyword)):
            raise self.absence(keyword)
        return text

    def absence(self, keyword: str, fact: str = "") -> DosevoxError:
        fix = supply(fact) if fact else "Export the PET again, with this tag kept."
        return self.refusal(f"The PET has no usable {keyword} {Tag(keyword)}.", fix)

    def refusal(self, cause: str, fix: str) -> DosevoxError:
        return DosevoxError(cause, fix=fix, file=self.path)

    def lacking(self, facts: PetFacts) -> PetFacts:
        """Only those of the body's facts that the header does not state."""
        stated = [name for name in ("weight_kg", "height_m") if self.number(_KEYWORDS[name])]
        stated += ["sex"] * (self.text("PatientSex").upper() in _SEXES)
        return replace(facts, **dict.fromkeys(stated))

    def weight_kg(self, facts: PetFacts) -> float:
        return facts.weight_kg or self._measure("weight_kg", other_unit=1000, from_value=1000)

    def height_m(self, facts: PetFacts) -> float:
        return facts.height_m or self._measure("height_m", other_unit=100, from_value=3)

    def injected_mbq(self, facts: PetFacts) -> float:
        if facts.injected_mbq:
            return facts.injected_mbq
        if (stated := self.number("RadionuclideTotalDose")) and stated < _LEAST_CERTAIN_MBQ:
            raise self.refusal(
                f"The PET's RadionuclideTotalDose is {stated:g}, which could be MBq or mCi.",
                supply("injected_mbq"),
            )
        return self._measure("injected_mbq", other_unit=1e6, from_value=1e4)

    def sex(self, facts: PetFacts) -> str:
        if (word := (facts.sex or self.text("PatientSex")).strip().upper()) not in _SEXES:
            raise self.absence("PatientSex", "sex")
        return _SEXES[word]

    def _measure(self, fact: str, *, other_unit: float, from_value: float) -> float:
        """A tag that comes in two units, whose possible ranges lie far apart."""
        keyword, (low, high) = _KEYWORDS[fact], _LIMITS[fact]
        if (stated := self.number(keyword)) is None:
            raise self.absence(keyword, fact)
        value = stated / other_unit if stated >= from_value else stated
        if not low <= value <= high:
            raise self.refusal(f"The PET's {keyword} of {stated:g} is not possible.", supply(fact))
        return value

"""The sections of a study file that say who the patients are and how to read them."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from dosevox.clinical.outcome_coding import OutcomeCoding
from dosevox.core.values import quoted
from dosevox.io.read_options import COHORT_WIDE, ReadOptions
from dosevox.radiomics.options import PetOptions, RadiomicsOptions
from dosevox.study.settings.base import (
    Codes,
    Names,
    Numbers,
    Section,
    SelfChecking,
    StudyPath,
    as_list,
    collected,
    keys_of,
    lower_case,
)

if TYPE_CHECKING:
    from dosevox.dose.fractionation import DoseQuantity

Reason = Annotated[str, Field(pattern=r"\S")]
SideRule = Annotated[Literal["left", "right", "exclude"], BeforeValidator(lower_case)]
EVERY_STRUCTURE = "*"
MAX_FRACTIONS = 200
Fractions = Annotated[float, Field(ge=1, le=MAX_FRACTIONS)]

_CodingKeys: Any = keys_of(OutcomeCoding)
_CohortReadingKeys: Any = keys_of(ReadOptions, unset=COHORT_WIDE)
_PatientReadingKeys: Any = keys_of(ReadOptions, unset=ReadOptions.declared())


def _known_metric(name: str) -> str:
    from dosevox.dose.metrics import parse_metric

    collected(name, parse_metric)
    return name


Metrics = Annotated[
    tuple[Annotated[str, AfterValidator(_known_metric)], ...], BeforeValidator(as_list)
]


class CohortSettings(Section):
    """``[cohort]``: the patients' folders, and the table that describes them."""

    patients: StudyPath
    """The folder that holds one folder per patient, named by id."""
    table: StudyPath
    """A CSV or XLSX table with one row per patient."""
    id_column: str | None = None
    """Absent: the column whose header says that it holds ids."""
    sheet: str | None = None
    """The sheet of a workbook. Absent: the first with ids."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the table leaves open what 1,234 means."""
    categorical: Names = ()
    """Columns whose numbers are categories."""
    missing: dict[str, Codes] = Field(default_factory=dict)
    """By column, the codes that mean unknown."""
    real_values: dict[str, Numbers] = Field(default_factory=dict)
    """By column, true values that look like codes for unknown, or like another unit."""
    centre_column: str | None = None
    """Patients are compared within centres, and models are validated within and across them."""
    side_column: str | None = None
    """Patients whose side is not ``mirror_to`` are mirrored."""
    side_from: str | None = None
    """A structure, such as "GTV", whose place gives the side wherever ``side_column`` does not."""
    mirror_to: Annotated[Literal["left", "right"], BeforeValidator(lower_case)] = "right"
    """The side of the maps that is ipsilateral."""
    side_rules: dict[str, SideRule] = Field(default_factory=dict)
    """What to do with other values of the side column. "blank" stands for an empty cell."""
    exclude: dict[str, Reason] = Field(default_factory=dict)
    """Patients to leave out, each with the reason. Their files are not read."""
    keep: dict[str, Reason] = Field(default_factory=dict)
    """Patients to analyse even if their dose looks like a blunder, or their registration fails."""

    @property
    def ipsilateral(self) -> Literal["left", "right"] | None:
        """The side of the maps that is ipsilateral, if patients are mirrored at all."""
        return self.mirror_to if self.side_column or self.side_from else None

    @field_validator("exclude", "keep", mode="before")
    @classmethod
    def _with_reasons(cls, patients: Any) -> Any:
        if isinstance(patients, list | tuple | str):
            raise ValueError('give each id with its reason, as in {"P007" = "hip prosthesis"}')
        return patients

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := [i for i in self.exclude if i.casefold() in map(str.casefold, self.keep)]:
            raise ValueError(f"remove {quoted(both)} from either exclude or keep")
        if self.side_column is None and self.side_rules:
            raise ValueError("side_rules needs side_column")
        return self


class OutcomeSettings(_CodingKeys):
    """``[outcome]`` and ``[outcomes.<name>]``: an outcome, and how its values are coded."""

    column: str
    """The outcome's column."""
    label: str | None = None
    """What reports and models call it, such as "Xerostomia, grade 2 or more"."""
    time_column: str | None = None
    """The time to the event or to censoring. ``column`` then marks the events."""
    covariates: Names | None = None
    """For this outcome, in place of those under ``[analysis]``."""


class DerivedStructure(Section):
    """``[derived.<name>]``: a structure made of others. The steps apply in this order."""

    union: Names = ()
    """Start from all that lies in any of these."""
    intersection: Names = ()
    """Keep what lies in all of these."""
    margin_mm: float = Field(default=0.0, ge=-100, le=100)
    """Grow by this much, or shrink if it is negative."""
    minus: Names = ()
    """Remove these. A patient who lacks one lacks the derived structure."""
    minus_if_present: Names = ()
    """Like ``minus``, for structures that some patients rightly lack."""

    @model_validator(mode="after")
    def _starts_somewhere(self) -> Self:
        if not self.union and not self.intersection:
            raise ValueError('name what it starts from, as in union = ["oesophagus"]')
        return self

    @property
    def needs(self) -> tuple[str, ...]:
        return (*self.union, *self.intersection, *self.minus)

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.needs, *self.minus_if_present)


class _DoseReading(_CohortReadingKeys):
    """The keys that ``[dose]`` sets for everyone, and ``[patients.<id>]`` for one patient."""

    fractions: Fractions | None = None
    """The number of fractions, which never rescales the dose. Absent: from the plans."""

    @property
    def read_keywords(self) -> dict[str, Any]:
        """The fields of ReadOptions that are set here."""
        return self.model_dump(include=set(ReadOptions.declared()), exclude_none=True)


class DoseSettings(_DoseReading):
    """``[dose]``: the quantity that is analysed, and how dose is read."""

    quantity: Annotated[Literal["physical", "eqd2", "bed"] | None, BeforeValidator(lower_case)] = (
        None
    )
    """Absent: physical dose, as long as the schedules are not known to differ."""
    alpha_beta_gy: Annotated[float, Field(gt=0, le=100)] | None = None
    """α/β, which EQD2 and BED need."""
    fractions_column: str | None = None
    """The column of each patient's fractions. Where a cell is empty, the plan's number is used."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.is_converted and self.alpha_beta_gy is None:
            raise ValueError(
                f'quantity = "{self.quantity}" needs alpha_beta_gy: α/β has no default'
            )
        if not self.is_converted and self.alpha_beta_gy is not None:
            raise ValueError('alpha_beta_gy needs quantity = "eqd2" or "bed"')
        if self.fractions is not None and self.fractions_column is not None:
            raise ValueError("give either fractions or fractions_column")
        return self

    @property
    def is_converted(self) -> bool:
        return self.quantity in ("eqd2", "bed")

    @property
    def dose_quantity(self) -> "DoseQuantity":
        from dosevox.dose.fractionation import DoseQuantity

        return DoseQuantity(self.quantity or "physical", self.alpha_beta_gy)

    @property
    def label(self) -> str:
        return self.dose_quantity.label


class PatientSettings(_DoseReading, _PatientReadingKeys):
    """``[patients.<id>]``: the answers to what one patient's folder leaves open."""

    structures: dict[str, str] = Field(default_factory=dict)
    """By the study's name, the exact spelling to use for this patient."""
    side: Annotated[Literal["left", "right"] | None, BeforeValidator(lower_case)] = None
    """The treated side, in place of what ``side_column`` or ``side_from`` says."""


class FeatureSettings(Section):
    """``[features]``: what ``dosevox features`` measures in each patient's own anatomy."""

    dvh: dict[str, Metrics] = Field(default_factory=dict)
    """DVH metrics by structure, as in {heart = ["Dmean"]}. "*" stands for every structure."""
    min_covered: float = Field(default=0.99, gt=0, le=1)
    """A metric is left empty if dose is known in less than this share of the structure."""
    pet: Annotated[PetOptions, SelfChecking] | None = None
    """SUV metrics of a tumour."""
    radiomics: Annotated[RadiomicsOptions, SelfChecking] | None = None
    """Radiomic features of contours."""

    @property
    def imaging_structures(self) -> tuple[str, ...]:
        pet = (self.pet.tumour, *self.pet.lesions) if self.pet and self.pet.tumour else ()
        return tuple(dict.fromkeys((*pet, *(self.radiomics.structures if self.radiomics else ()))))


def read_options(
    dose: DoseSettings, patient: PatientSettings, labels: dict[str, str]
) -> ReadOptions:
    """The cohort's options, overridden by the patient's."""
    shared: dict[str, Any] = dose.read_keywords | {"labels": labels}
    if patient.plans:
        shared.pop("sum_plans", None)
    return ReadOptions(**(shared | patient.read_keywords))

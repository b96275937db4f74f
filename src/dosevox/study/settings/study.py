"""All settings of a study."""

from collections.abc import Callable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.values import column_key, quoted
from dosevox.structures.names import spelling_key
from dosevox.study.settings.base import Names, Section
from dosevox.study.settings.inputs import (
    EVERY_STRUCTURE,
    CohortSettings,
    DerivedStructure,
    DoseSettings,
    FeatureSettings,
    OutcomeSettings,
    PatientSettings,
)
from dosevox.study.settings.messages import problems_of
from dosevox.study.settings.stages import (
    AnalysisSettings,
    ModelSettings,
    RegistrationSettings,
    RobustnessSettings,
    SurfaceSettings,
)

FORMAT_VERSION = 1


class Study(Section):
    """What ``study.toml`` holds. Each section is a keyword, given as a dict of its keys.

    Examples
    --------
    >>> Study(cohort={"patients": "patients", "table": "outcomes.csv"}, outcome={"column": "rp"})
    """

    format_version: int = Field(default=FORMAT_VERSION, ge=1)
    """The version of this file's format. One from a later release is refused."""
    cohort: CohortSettings
    outcome: OutcomeSettings
    outcomes: dict[str, OutcomeSettings] = Field(default_factory=dict)
    structures: dict[str, Names] = Field(default_factory=dict)
    """By the study's name for a structure, its spellings in the files: lung_left = ["Lung L"]."""
    labels: dict[str, str] = Field(default_factory=dict)
    """By value, the names in label maps whose headers state none: 1 = "heart"."""
    derived: dict[str, DerivedStructure] = Field(default_factory=dict)
    dose: DoseSettings = Field(default_factory=DoseSettings)
    patients: dict[str, PatientSettings] = Field(default_factory=dict)
    features: FeatureSettings = Field(default_factory=FeatureSettings)
    registration: RegistrationSettings = Field(default_factory=RegistrationSettings.model_construct)
    surface: SurfaceSettings = Field(default_factory=SurfaceSettings.model_construct)
    analysis: AnalysisSettings = Field(default_factory=AnalysisSettings.model_construct)
    model: ModelSettings = Field(default_factory=ModelSettings)
    robustness: RobustnessSettings = Field(default_factory=RobustnessSettings.model_construct)

    _file: Path | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _in_plain_words(
        cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        file = (info.context or {}).get("file")
        where = str(file or "")
        version = data.get("format_version") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise DosevoxError(
                f"format_version is {version}, and this dosevox reads up to {FORMAT_VERSION}.",
                file=where,
                fix="Upgrade dosevox.",
            )
        try:
            study = handler(data)
        except ValidationError as error:
            raise DosevoxError.listing(problems_of(error, cls, where)) from error
        raise_problems(Problem(cause, fix, file=where) for cause, fix in study._conflicts())
        study._file = file or study._file
        return study

    @property
    def file(self) -> Path | None:
        """The study file, or None for a study that was built in Python."""
        return self._file

    @property
    def folder(self) -> Path:
        """The study file's folder, or else the working folder."""
        return self._file.parent if self._file else Path.cwd()

    @property
    def all_outcomes(self) -> dict[str, OutcomeSettings]:
        """``[outcome]`` under its column's name, and then the further outcomes."""
        return {self.outcome.column: self.outcome, **self.outcomes}

    @property
    def named_structures(self) -> tuple[str, ...]:
        """Every structure that the study defines or uses, each in its first spelling."""
        names = [
            *self.structures,
            *self.derived,
            *(self.registration.structures or ()),
            *(self.analysis.region or ()),
            *self.analysis.exclude_structures,
            *self.surface_structures,
            *filter(None, [self.cohort.side_from]),
            *self.model.dvh,
            *filter(None, [None if self.analysis.surface else self.robustness.power_structure]),
            *(name for name in self.features.dvh if name != EVERY_STRUCTURE),
            *self.features.imaging_structures,
            *(part for recipe in self.derived.values() for part in recipe.parts),
            *(name for patient in self.patients.values() for name in patient.structures),
        ]
        return tuple(dict.fromkeys(names))

    @property
    def surface_structures(self) -> tuple[str, ...]:
        """The organ that is unfolded, and its anchor."""
        organ = self.analysis.surface
        return tuple(filter(None, [organ, self.surface.anchor])) if organ else ()

    def _conflicts(self) -> Iterator[tuple[str, str]]:
        """What is wrong between sections, as causes and fixes."""
        kinds: list[tuple[str, list[str], Callable[[str], str]]] = [
            ("Outcomes", [self.outcome.column, *self.outcomes], column_key),
            ("Structures", [*self.structures, *self.derived], spelling_key),
            ("Patients", list(self.patients), str.casefold),
        ]
        for what, names, key in kinds:
            seen: dict[str, str] = {}
            for name in names:
                if key(name) in seen:
                    yield f"{what} '{seen[key(name)]}' and '{name}' share a name.", "Rename one."
                seen[key(name)] = name

        of_volumes = {
            "[analysis] region": self.analysis.region,
            "[analysis] substructures": self.analysis.substructures,
            "[registration] atlas": self.registration.atlas,
            "[registration] fields": self.registration.fields,
            "[robustness] other_fwhm_mm": self.robustness.other_fwhm_mm,
            "[robustness] other_templates": self.robustness.other_templates,
            "[robustness] other_engine": self.robustness.other_engine,
        }
        for setting in filter(of_volumes.get, of_volumes) if self.analysis.surface else ():
            yield f"{setting} is for a volume, and [analysis] surface tests a wall.", "Remove one."

        owners: dict[str, str] = {}
        for name, spellings in self.structures.items():
            for spelling in (name, *spellings):
                if (owner := owners.setdefault(spelling_key(spelling), name)) != name:
                    yield (
                        f"[structures] gives '{spelling}' to both '{owner}' and '{name}'.",
                        "Remove it from one of them. A second name can be made under [derived].",
                    )

        parts = {spelling_key(n): map(spelling_key, d.parts) for n, d in self.derived.items()}
        try:
            TopologicalSorter(parts).prepare()
        except CycleError as error:
            circle = [name for name in self.derived if spelling_key(name) in error.args[1]]
            yield (
                f"[derived] makes {quoted(circle)} out of itself.",
                "Give a derived structure a name that none of its parts has.",
            )

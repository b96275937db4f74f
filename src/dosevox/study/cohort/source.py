"""One patient's folder, read the way the study asks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dosevox.clinical.course import Course, total_fractions
from dosevox.clinical.patient import Patient
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.read_options import ReadOptions
from dosevox.study.cohort.naming import Naming
from dosevox.study.cohort.sides import read_side, side_of_structure
from dosevox.study.cohort.unfolder import Unfolder
from dosevox.study.settings.inputs import (
    DerivedStructure,
    DoseSettings,
    PatientSettings,
    read_options,
)
from dosevox.study.settings.messages import validated
from dosevox.study.settings.study import Study

if TYPE_CHECKING:
    from dosevox.io.patient.folder import PatientFolder
    from dosevox.study.review.patient_summary import Facts

_ANATOMY_OPTIONS = ("series", "structure_set", "labels", "ignore_frame_of_reference")


@dataclass(frozen=True)
class PatientSource:
    """Loads a patient's anatomy and dose, each alone. It holds no image, and pickles small.

    ``fractions`` is the number that the study states, which overrides the plan's.
    """

    id: str
    folder: Path
    naming: Naming = field(default_factory=Naming)
    options: ReadOptions = field(default_factory=ReadOptions)
    dose_settings: DoseSettings = field(default_factory=DoseSettings)
    fractions: float | None = None
    unfolder: Unfolder | None = None  # For a study of a wall, which needs no CT.

    @property
    def mirrored(self) -> bool:
        return self.naming.swapped

    def on_side(self, side: str, ipsilateral: str) -> "PatientSource":
        """The same patient, mirrored if that brings their side to the maps' ipsilateral one."""
        return replace(self, naming=replace(self.naming, swapped=side != ipsilateral))

    @property
    def unmirrored(self) -> "PatientSource":
        """The patient as they really lie, with their structures' true sides."""
        return replace(self, naming=replace(self.naming, swapped=False))

    def open(self) -> "PatientFolder":
        """The folder, which reads each part once. Pass it as ``opened`` to share that."""
        from dosevox.io.patient.folder import PatientFolder

        with self.named_in_errors():
            return PatientFolder(self.folder, self.options)

    def anatomy(
        self,
        names: Iterable[str],
        *,
        ct: bool = True,
        opened: "PatientFolder | None" = None,
    ) -> Patient:
        """The CT and the named structures. Those that are absent or empty are left out."""
        opened = opened or self.open()
        with self.named_in_errors():
            stored = opened.structures()
            found = {name: self.naming.build(name, stored) for name in names}
            structures = {name: s for name, s in found.items() if s is not None}
            image = opened.ct() if ct else None
            if self.mirrored:
                from dosevox.registration.mirroring import mirror_structure, mirror_volume

                structures = {name: mirror_structure(s) for name, s in structures.items()}
                image = image and mirror_volume(image)
            return Patient(self.id, image, None, structures, notes=opened.notes(dose=False))

    def dose(self, *, opened: "PatientFolder | None" = None) -> Volume:
        """The whole treatment's dose, in the study's quantity."""
        return self.total(self.courses(opened=opened))

    def courses(self, *, opened: "PatientFolder | None" = None) -> tuple[Course, ...]:
        """Each plan's physical dose, as it is stored."""
        with self.named_in_errors():
            if not (courses := (opened or self.open()).courses()):
                raise no_dose(self.folder)
        return courses

    def total(self, courses: Sequence[Course], *, physical: bool = False) -> Volume:
        """The sum of ``courses()`` in the study's quantity, mirrored if the patient is."""
        from dosevox.dose.fractionation import PHYSICAL, sum_courses

        quantity = PHYSICAL if physical else self.dose_settings.dose_quantity
        with self.named_in_errors():
            dose = sum_courses(courses, quantity, fractions=self.fractions, carry=self._carry)
        if not self.mirrored:
            return dose
        from dosevox.registration.mirroring import mirror_volume

        return mirror_volume(dose)

    def fractions_of(self, courses: Sequence[Course]) -> float | None:
        """The fractions of the whole treatment, if the study or all of the plans state them."""
        return self.fractions or total_fractions(courses)

    def facts_inputs(self, digests: Mapping[str, str]) -> dict[str, Any]:
        """All that ``patient_facts`` depends on, given the digests of the folder's files."""
        return {
            "files": dict(digests),
            "options": asdict(self.options),
            "structures": self._describe(self.naming.named),
            "fractions": self.fractions,
            "surface": self.unfolder and self.unfolder.to_json(),
        }

    def anatomy_inputs(
        self, names: Iterable[str], facts: "Facts", digests: Mapping[str, str]
    ) -> dict[str, Any]:
        """All that ``anatomy(names)`` depends on."""
        return {
            "files": {file: digests.get(file) for file in facts["anatomy_files"]},
            "options": {key: getattr(self.options, key) for key in _ANATOMY_OPTIONS},
            "structures": self._describe(names),
        }

    def dose_inputs(self, facts: "Facts", digests: Mapping[str, str]) -> dict[str, Any]:
        """All that ``dose()`` depends on."""
        settings = self.dose_settings
        return {
            "files": {file: digests.get(file) for file in facts["dose_files"]},
            "options": asdict(self.options),
            "quantity": [settings.quantity, settings.alpha_beta_gy, self.fractions]
            if settings.is_converted
            else None,
            "mirrored": self.mirrored,
        }

    def _carry(self, dose: Volume, later_ct: Volume) -> Volume:
        from dosevox.registration.replans import carry_dose

        if (first_ct := self.open().ct()) is None:
            raise no_ct(self.folder)
        return carry_dose(first_ct, dose, later_ct)

    def _describe(self, names: Iterable[str]) -> dict[str, Any]:
        return {
            "named": {name: self.naming.describe(name) for name in names},
            "mirrored": self.mirrored,
        }

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except DosevoxError as error:
            problems = (replace(problem, patient=self.id) for problem in error.problems)
            raise DosevoxError.listing(problems) from error


def no_ct(folder: Path) -> DosevoxError:
    return DosevoxError(
        "There is no CT.",
        file=folder,
        fix="Add the planning CT, as unpacked DICOM or as ct.nii.gz.",
    )


def no_dose(folder: Path) -> DosevoxError:
    return DosevoxError(
        "There is no dose.", file=folder, fix="Add the RTDOSE file, or dose.nii.gz."
    )


def reading_rules(study: Study) -> dict[str, Any]:
    """What it takes to read another hospital's patient as this study would, as JSON values."""
    return {
        **study.model_dump(mode="json", include={"structures", "derived", "labels"}),
        "named": list(study.named_structures),
        "dose": study.dose.model_dump(mode="json", include={"quantity", "alpha_beta_gy"}),
        "mirror_to": study.cohort.ipsilateral,
        **study.cohort.model_dump(mode="json", include={"side_from", "side_column", "side_rules"}),
        "fractions_column": study.dose.fractions_column,
    }


def patient_source(
    patient: str,
    folder: str | PathLike[str],
    rules: Mapping[str, Any],
    *,
    side: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> PatientSource:
    """A patient outside any cohort, to be read by a study's ``reading_rules``.

    ``options`` takes the keys of ``[patients.<id>]``.
    """
    own = validated(PatientSettings, options or {})
    dose = validated(DoseSettings, rules["dose"])
    naming = Naming(
        {name: tuple(spellings) for name, spellings in rules["structures"].items()},
        {name: validated(DerivedStructure, recipe) for name, recipe in rules["derived"].items()},
        own.structures,
        tuple(rules["named"]),
    )
    reading = read_options(dose, own, rules.get("labels", {}))
    unfolder = Unfolder.from_json(rules["surface"]) if rules.get("surface") else None
    source = PatientSource(patient, Path(folder), naming, reading, dose, own.fractions, unfolder)
    if not rules["mirror_to"]:
        return source
    true_side = own.side or read_side(side)
    if true_side is None and side is None and rules.get("side_from"):
        true_side = side_of_structure(source, rules["side_from"])
    if true_side is None:
        raise DosevoxError(
            f"The model was made on mirrored patients, and the side here is {side!r}.",
            patient=patient,
            fix="Give the side, left or right: --side to export, --set side=left to predict.",
        )
    return source.on_side(true_side, rules["mirror_to"])

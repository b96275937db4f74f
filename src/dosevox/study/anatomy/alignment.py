"""One patient's way into the template, with each product cached under what it depends on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.patient.folder import PatientFolder
from dosevox.registration.deformation import Deformation
from dosevox.registration.fields import load_deformation
from dosevox.registration.pairwise import FIELD_STEP
from dosevox.registration.prepare.anatomy import Anatomy, anatomy_of
from dosevox.registration.quality.comparison import Comparison
from dosevox.registration.quality.contours import register_checked
from dosevox.registration.quality.overlays import patient_view, registered_cts
from dosevox.registration.quality.scores import dose_overlaps, score_registration
from dosevox.study.anatomy.frame import Frame
from dosevox.study.anatomy.packing import pack_deformation, pack_smooth, unpack_deformation
from dosevox.study.cohort.subjects import Subject
from dosevox.study.execution.cache import Entry, content_key

DEFORMATIONS, CTS, DOSES = "deformations", "registered-cts", "registered-doses"
# Only their means over patients are used, in which the rounding cancels.
_CT_STEPS_HU = {"ct_before": 32, "ct": 16}


@dataclass(frozen=True)
class OutsideField:
    path: Path
    digest: str


@dataclass(frozen=True)
class Match:
    """A registered patient: the scores, and where the cache holds the images."""

    start: str
    scores: dict[str, Any]
    overlaps: dict[str, Any]
    deformation_key: str
    ct_key: str
    dose_key: str
    view: dict[str, Any]  # Three slices, for the report.


class Alignment:
    """Reads the patient's files at most once, and only if the cache lacks something."""

    def __init__(self, frame: Frame, subject: Subject, start: str | OutsideField) -> None:
        self._frame, self._subject, self._start = frame, subject, start
        self._key = content_key(
            frame.guiding_key,
            subject.anatomy_inputs(frame.options.structures),
            start if isinstance(start, str) else start.digest,
        )
        self._scored_key = content_key(self._key, frame.key, subject.anatomy_inputs(frame.names))
        self._found: Comparison | None = None

    def scores(self) -> dict[str, Any]:
        def compute() -> Entry:
            own, template = self._subject.source.mirrored, self._frame.mirrored
            mirrored = None if template is None else own != template
            return Entry(score_registration(self._comparison, mirrored=mirrored))

        return dict(self._fetch("scores", self._scored_key, compute).values)

    def match(self, centre_mm: Array) -> Match:
        """Make sure that the cache holds everything that later stages need of this patient."""
        grid = self._frame.grid
        place = [grid.shape, grid.affine]
        ct_key = content_key(self._key, place)
        excluded = self._subject.anatomy_inputs(self._frame.excluded_structures)
        dose_key = content_key(self._scored_key, place, self._subject.dose_inputs(), excluded)
        self._fetch(DEFORMATIONS, self._key, self._register)
        self._fetch(CTS, ct_key, self._warp_ct)
        overlaps = dict(self._fetch(DOSES, dose_key, self._warp_dose).values)
        view = dict(self._fetch("views", dose_key, partial(self._view, centre_mm)).values)
        start = self._start if isinstance(self._start, str) else "outside"
        return Match(start, self.scores(), overlaps, self._key, ct_key, dose_key, view)

    def _fetch(self, stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
        return self._subject.fetch(self._frame.cache, stage, key, compute)

    @cached
    def _opened(self) -> PatientFolder:
        return self._subject.source.open()

    @cached
    def _anatomy(self) -> Anatomy:
        names = (*self._frame.template().scored, *self._frame.excluded_structures)
        patient = self._subject.source.anatomy(names, opened=self._opened)
        return anatomy_of(patient, self._frame.options)

    @property
    def _comparison(self) -> Comparison:
        if self._found is None:
            entry = self._fetch(DEFORMATIONS, self._key, self._register)
            deformation, misplaced = unpack_deformation(entry.arrays), entry.values["misplaced"]
            template = self._frame.template()
            self._found = Comparison(template, self._anatomy, deformation, tuple(misplaced))
        return self._found

    def _register(self) -> Entry:
        template, anatomy = self._frame.template(), self._anatomy
        if isinstance(self._start, str):
            found, step = register_checked(template, anatomy, self._start), FIELD_STEP
        else:
            own = {"template": template.patient, "patient": anatomy.patient}
            found = Comparison(template, anatomy, load_deformation(self._start.path, **own))
            step = None
        self._found = found
        return Entry({"misplaced": found.misplaced}, pack_deformation(found.deformation, step))

    def _warp_ct(self) -> Entry:
        cts = registered_cts(self._anatomy, self._comparison.deformation, self._frame.grid)
        steps = zip(_CT_STEPS_HU.items(), cts, strict=True)
        return Entry(arrays={name: pack_smooth(ct, step) for (name, step), ct in steps})

    @cached
    def _doses(self) -> tuple[Volume, Array]:
        """The patient's own, and that in the template."""
        frame, found = self._frame, self._comparison
        own = self._subject.source.dose(opened=self._opened)
        patient = replace(found.anatomy.patient, dose=own)
        return own, registered_dose(
            patient, found.deformation, frame.grid, frame.excluded_structures
        )

    def _warp_dose(self) -> Entry:
        own, dose = self._doses
        packed = pack_smooth(dose, _dose_step(dose))
        return Entry(dose_overlaps(self._comparison, own), {"dose": packed})

    def _view(self, centre_mm: Array) -> Entry:
        return Entry(patient_view(self._comparison, self._doses[1], self._frame.grid, centre_mm))


def _dose_step(dose: Array) -> float:
    """A power of two: 1/256 Gy, or less for a low dose, or more where 32 bits would overflow."""
    _, exponent = math.frexp(np.fmax.reduce(np.abs(dose), axis=None, initial=0))
    return 2.0 ** max(min(exponent - 14, -8), exponent - 30)


def registered_dose(
    patient: Patient, deformation: Deformation, grid: Grid, excluded_structures: Sequence[str]
) -> Array:
    """The dose in the template, unknown inside the patient's own excluded structures."""
    assert isinstance(patient.dose, Volume)
    dose = deformation.warp(patient.dose, grid=grid).array
    for name in excluded_structures:
        share = deformation.warp_structure(patient.structures[name], grid=grid).array
        dose[share >= 0.5] = np.nan
    return dose

"""Synthetic cohorts whose outcomes follow the dose to a known region."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from dosevox.clinical.patient import Patient
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.geometry.volume import Volume
from dosevox.io.files import write_text
from dosevox.io.outputs import FileOutput, not_own
from dosevox.io.tables.files import read_table
from dosevox.structures.structure import Structure
from dosevox.synthetic.case import Case
from dosevox.synthetic.chest_case import ChestCase
from dosevox.synthetic.pelvis_case import PelvisCase

_EVENT_SHARE = 0.4
_FRACTIONS = 30
_MOST_PATIENTS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class SyntheticCohort:
    """Patients whose images are made when they are asked for. Iterating gives each in turn.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per patient. ``toxicity`` (0/1), ``score`` (continuous) and ``months`` with
        ``event`` follow the dose to the planted region; the last two outcomes also follow ``age``.
        ``side`` is the target's. ``sex``, ``centre`` and ``unrelated`` (0/1) have no effect.
    planted_dose_gy : array
        Each patient's mean dose in the planted region.
    spacing_mm : float
        The size of the voxels.
    """

    table: pd.DataFrame
    planted_dose_gy: Array
    spacing_mm: float
    _cases: Mapping[str, Case]

    @property
    def ids(self) -> tuple[str, ...]:
        return tuple(self._cases)

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Patient]:
        return map(self.patient, self._cases)

    def __repr__(self) -> str:
        return f"SyntheticCohort({len(self)} patients, {self.spacing_mm:g} mm voxels)"

    def patient(self, patient_id: str) -> Patient:
        """A patient's CT, dose and structures."""
        ct, dose, masks = self._case(patient_id).images(self.spacing_mm)
        structures = {name: Structure.from_mask(mask, name=name) for name, mask in masks.items()}
        return Patient(patient_id, ct, dose, structures, fractions=_FRACTIONS)

    def planted(self, patient_id: str) -> Structure:
        """The region that drives the outcomes, in this patient's own anatomy."""
        return self._case(patient_id).planted()

    def write(
        self,
        folder: str | PathLike[str],
        *,
        dicom: bool = False,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        n_jobs: int | None = None,
    ) -> Path:
        """Write ``patients/<id>/``, ``outcomes.csv`` and ``study.toml``, and return the last.

        Parameters
        ----------
        folder
            Where to write. An earlier synthetic cohort's files are replaced, and no other's.
        dicom
            Write DICOM exports instead of NIfTI files.
        settings
            Keys to add to the study file or change in it, by section.
        n_jobs
            The number of threads; by default, one per core.
        """
        root = Path(folder)
        if (root / "outcomes.csv").exists():
            FileOutput("synthetic cohort", self._is_like_table).check(root / "outcomes.csv")
        elif (root / "study.toml").exists():
            raise not_own(root / "study.toml", "synthetic cohort")

        def write_patient(patient_id: str) -> None:
            target = root / "patients" / patient_id
            if dicom:
                from dosevox.synthetic.dicom import write_dicom

                write_dicom(self.patient(patient_id), target)
                return
            ct, dose, masks = self._case(patient_id).images(self.spacing_mm)
            Volume(ct.array.astype(np.int16), ct.grid).save(target / "ct.nii.gz")
            dose.save(target / "dose.nii.gz")
            for name, mask in masks.items():
                mask.save(target / "structures" / f"{name}.nii.gz")

        written = thread_map(write_patient, self.ids, n_jobs=n_jobs)
        list(track(written, "Making patients", total=len(self)))
        write_text(root / "outcomes.csv", self.table.to_csv(index=False, lineterminator="\n"))
        write_text(root / "study.toml", tomlkit.dumps(self._study(settings or {})))
        return root / "study.toml"

    def _is_like_table(self, path: Path) -> bool:
        """Users edit a synthetic table to try things out, but most of its columns stay."""
        return 2 * len(set(read_table(path)) & set(self.table)) > len(self.table.columns)

    def _study(self, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        study: dict[str, dict[str, Any]] = {
            "cohort": {"patients": "patients", "table": "outcomes.csv", "id_column": "patient_id"},
            "outcome": {"column": "toxicity"},
            **self._cases[self.ids[0]].study_sections(self.spacing_mm),
        }
        return study | {name: {**study.get(name, {}), **keys} for name, keys in changes.items()}

    def _case(self, patient_id: str) -> Case:
        if patient_id not in self._cases:
            raise DosevoxError(
                f"The cohort has no patient {patient_id!r}.",
                fix=f"Give an id from {self.ids[0]} to {self.ids[-1]}.",
            )
        return self._cases[patient_id]


def thorax_cohort(
    patients: int = 60, *, spacing_mm: float = 4.0, effect: float = 5.0, seed: int = 0
) -> SyntheticCohort:
    """Draw a cohort of chests with beam-like doses, and outcomes with a known cause.

    Parameters
    ----------
    patients
        How many. A patient's anatomy and dose depend only on the seed and their place in the
        cohort, so a larger cohort begins with the images of a smaller one.
    spacing_mm
        The size of the voxels. It changes no outcome.
    effect
        The log odds ratio of ``toxicity`` per standard deviation of the planted region's mean
        dose. The other outcomes scale with it, and 0 gives no effect at all.
    seed
        Of all random draws.

    Returns
    -------
    SyntheticCohort

    Examples
    --------
    >>> dv.run_study(dv.thorax_cohort(40).write("cohort"))
    """
    return _draw_cohort(ChestCase.draw, patients, spacing_mm, effect, seed)


def pelvis_cohort(
    patients: int = 60,
    *,
    spacing_mm: float = 3.0,
    effect: float = 5.0,
    patch_degrees: float = 60.0,
    seed: int = 0,
) -> SyntheticCohort:
    """Draw a cohort of pelves, whose rectums vary in filling, contoured length and bend.

    Parameters
    ----------
    patients, spacing_mm, effect, seed
        As for `thorax_cohort`. The planted region is a patch of rectal wall behind the prostate,
        20 mm long and 70 degrees wide.
    patch_degrees
        Where the patch lies around the rectum: 0 is posterior, and 90 the patient's left.

    Returns
    -------
    SyntheticCohort

    Examples
    --------
    >>> dv.run_study(dv.pelvis_cohort(80).write("cohort"))
    """
    draw = partial(PelvisCase.draw, patch_degrees=patch_degrees)
    return _draw_cohort(draw, patients, spacing_mm, effect, seed)


def _draw_cohort(
    draw_case: Callable[[np.random.Generator], Case],
    patients: int,
    spacing_mm: float,
    effect: float,
    seed: int,
) -> SyntheticCohort:
    if not (2 <= patients <= _MOST_PATIENTS and 1 <= spacing_mm <= 16):
        raise DosevoxError(
            f"Cannot make {patients} patients with voxels of {spacing_mm} mm.",
            fix=f"Ask for 2 to {_MOST_PATIENTS:,} patients and voxels of 1 to 16 mm.",
        )
    if seed < 0 or not math.isfinite(effect):
        raise DosevoxError(
            f"The seed is {seed} and the effect {effect}.",
            fix="Give a seed of 0 or more, and a finite effect.",
        )
    cases = {
        f"P{number:03}": draw_case(np.random.default_rng([seed, number]))
        for number in range(1, patients + 1)
    }
    doses = np.array([case.planted_dose_gy() for case in cases.values()])
    table = _draw_table(cases, doses, effect, np.random.default_rng([seed, 0]))
    return SyntheticCohort(table, doses, float(spacing_mm), cases)


def _draw_table(
    cases: Mapping[str, Case], doses_gy: Array, effect: float, rng: np.random.Generator
) -> pd.DataFrame:
    size = len(cases)
    harm = effect * (doses_gy - doses_gy.mean()) / doses_gy.std()
    age = np.rint(rng.normal(64, 9, size)).astype(int)
    # The most liable patients have the event, so that a small cohort has both outcomes too.
    liability = harm + rng.logistic(size=size)
    toxicity = (liability >= np.quantile(liability, 1 - _EVENT_SHARE)).astype(int)
    months = rng.exponential(30 * np.exp(-0.4 * harm - 0.03 * (age - 64)))
    follow_up = rng.uniform(24, 72, size)
    return pd.DataFrame(
        {
            "patient_id": list(cases),
            "toxicity": toxicity,
            "score": np.round(50 + 3 * harm + 0.3 * (age - 64) + rng.normal(0, 8, size), 1),
            "months": np.round(np.minimum(months, follow_up) + 0.1, 1),
            "event": (months <= follow_up).astype(int),
            "age": age,
            "sex": rng.choice(["female", "male"], size),
            "centre": rng.permutation(np.resize(["north", "south"], size)),
            "side": [case.side for case in cases.values()],
            "unrelated": rng.permutation(toxicity),
        }
    )

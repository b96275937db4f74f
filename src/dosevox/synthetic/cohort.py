"""A synthetic thorax cohort whose outcomes follow the dose to a known region of the left lung."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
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
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.files import write_text
from dosevox.structures.structure import Structure
from dosevox.synthetic import thorax
from dosevox.synthetic.beams import Plan
from dosevox.synthetic.thorax import PLANTED_CENTRE_MM, PLANTED_RADIUS_MM, Thorax

_EVENT_SHARE = 0.4
_FRACTIONS = 30
_NOISE_HU = 8.0
_MOST_PATIENTS = 100_000


@dataclass(frozen=True, eq=False)
class _Case:
    """All that one patient's images are made from."""

    build: Thorax
    plan: Plan
    side: str
    noise_seed: int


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
    _cases: Mapping[str, _Case]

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
        ct, dose, masks = self._images(patient_id)
        structures = {name: Structure.from_mask(mask, name=name) for name, mask in masks.items()}
        return Patient(patient_id, ct, dose, structures, fractions=_FRACTIONS)

    def planted(self, patient_id: str) -> Structure:
        """The region that drives the outcomes, in this patient's own anatomy."""
        build = self._case(patient_id).build
        centre = build.from_drawn(np.array(PLANTED_CENTRE_MM))
        grid = Grid.covering([centre - 2 * PLANTED_RADIUS_MM, centre + 2 * PLANTED_RADIUS_MM], 1.0)
        drawn = build.to_drawn(thorax.grid_points(grid))
        depth = thorax.depth_in_ellipsoid(drawn, PLANTED_CENTRE_MM, (PLANTED_RADIUS_MM,) * 3)
        return Structure.from_mask(Volume(depth >= 0, grid), name="planted")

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
            Where to write. Files of the same names are replaced.
        dicom
            Write DICOM exports instead of NIfTI files.
        settings
            Keys to add to the study file or change in it, by section.
        n_jobs
            The number of threads; by default, one per core.
        """
        root = Path(folder)

        def write_patient(patient_id: str) -> None:
            target = root / "patients" / patient_id
            if dicom:
                from dosevox.synthetic.dicom import write_dicom

                write_dicom(self.patient(patient_id), target)
                return
            ct, dose, masks = self._images(patient_id)
            Volume(ct.array.astype(np.int16), ct.grid).save(target / "ct.nii.gz")
            dose.save(target / "dose.nii.gz")
            for name, mask in masks.items():
                mask.save(target / "structures" / f"{name}.nii.gz")

        written = thread_map(write_patient, self.ids, n_jobs=n_jobs)
        list(track(written, "Making patients", total=len(self)))
        write_text(root / "outcomes.csv", self.table.to_csv(index=False, lineterminator="\n"))
        write_text(root / "study.toml", tomlkit.dumps(self._study(settings or {})))
        return root / "study.toml"

    def _study(self, changes: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        lungs = ["lung_left", "lung_right"]
        study: dict[str, dict[str, Any]] = {
            "cohort": {"patients": "patients", "table": "outcomes.csv", "id_column": "patient_id"},
            "outcome": {"column": "toxicity"},
            "registration": {"structures": [*lungs, "heart"], "spacing_mm": self.spacing_mm},
            "analysis": {"region": lungs},
        }
        return study | {name: {**study.get(name, {}), **keys} for name, keys in changes.items()}

    def _case(self, patient_id: str) -> _Case:
        if patient_id not in self._cases:
            raise DosevoxError(
                f"The cohort has no patient {patient_id!r}.",
                fix=f"Give an id from {self.ids[0]} to {self.ids[-1]}.",
            )
        return self._cases[patient_id]

    def _images(self, patient_id: str) -> tuple[Volume, Volume, dict[str, Volume]]:
        case = self._case(patient_id)
        grid = case.build.scan_grid(self.spacing_mm)
        points = thorax.grid_points(grid)
        drawn = case.build.to_drawn(points)
        depths = thorax.organ_depths(drawn)
        ct = thorax.paint_ct(drawn, depths, self.spacing_mm)
        noise = np.random.default_rng(case.noise_seed).standard_normal(grid.shape, np.float32)
        ct = np.rint(ct + _NOISE_HU * noise * (ct > -999))
        plan = case.plan
        depths["ptv"] = thorax.depth_in_ellipsoid(
            points, tuple(plan.target_mm.tolist()), (plan.target_radius_mm,) * 3
        )
        # A thin organ must not slip between coarse voxels.
        masks = {
            name: Volume(depth >= min(0, depth.max() - self.spacing_mm / 2), grid)
            for name, depth in depths.items()
        }
        return Volume(ct, grid), Volume(np.round(plan.dose_gy(points), 2), grid), masks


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
    """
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
        f"P{number:03}": _draw_case(np.random.default_rng([seed, number]))
        for number in range(1, patients + 1)
    }
    doses = _planted_doses(list(cases.values()))
    table = _draw_table(cases, doses, effect, np.random.default_rng([seed, 0]))
    return SyntheticCohort(table, doses, float(spacing_mm), cases)


def _draw_case(rng: np.random.Generator) -> _Case:
    build = Thorax.draw(rng)
    left = rng.random() < 0.5
    target = np.array([(1 if left else -1) * rng.uniform(5, 30), *rng.uniform([-5, -35], [30, 15])])
    plan = Plan.draw(rng, build.from_drawn(target))
    return _Case(build, plan, "left" if left else "right", int(rng.integers(2**32)))


def _planted_doses(cases: list[_Case]) -> Array:
    lattice = np.mgrid[-1:1:9j, -1:1:9j, -1:1:9j].reshape(3, -1).T
    ball = PLANTED_CENTRE_MM + PLANTED_RADIUS_MM * lattice[np.linalg.norm(lattice, axis=1) <= 1]
    return np.array(
        [case.plan.dose_gy(thorax.split(case.build.from_drawn(ball))).mean() for case in cases]
    )


def _draw_table(
    cases: Mapping[str, _Case], doses_gy: Array, effect: float, rng: np.random.Generator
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

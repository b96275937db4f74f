"""Describe regions: their size, the structures in them, and the patients' dose there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array, unpack_mask
from dosevox.dose.histogram import DVH
from dosevox.inference.result import MethodResult
from dosevox.io.summary import Overlap, RegionSummary, Spread
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.doses.matrix import DoseMatrix, known_mean, weights_in
from dosevox.study.doses.registered import RegisteredDoses
from dosevox.study.execution.workers import Workers

_MOST_DVH_STEPS = 100
_PATIENTS_PER_TASK = 25


@dataclass(frozen=True)
class Region:
    """One row of a finding. Each gets its file, its summary, its DVHs and its model.

    The model's predictor is the mean dose in ``mask`` or, given ``weights``, their weighted mean.
    ``less`` is where less dose goes with the outcome.
    """

    mask: Array
    weights: Array | None = None
    less: Array | None = None
    least_p: float | None = None

    @classmethod
    def of_method(cls, found: MethodResult) -> "Region":
        least_p = float(found.p[found.region].min()) if found.region.any() else None
        return cls(found.region, less=found.region_less, least_p=least_p)

    @property
    def weighting(self) -> Array:
        return self.mask if self.weights is None else self.weights


@dataclass(frozen=True)
class RegionDose:
    """By patient: the mean dose in Gy, the share that is known, and the cumulative DVH in %."""

    mean_gy: Array
    known_share: Array
    volume_percent: Array


def dvh_axis(matrix: DoseMatrix) -> Array:
    """Whole steps of Gy, from 0 to past the highest dose."""
    highest = max(float(np.fmax.reduce(row, initial=0)) for row in matrix.open())
    step = max(1.0, np.ceil(highest / _MOST_DVH_STEPS))
    return np.arange(highest // step + 2) * step


def region_doses(
    matrix: DoseMatrix,
    regions: Mapping[str, Region],
    ids: tuple[str, ...],
    axis: Array,
    workers: Workers,
) -> dict[str, RegionDose]:
    """Of each region that is not empty."""
    bits = {name: np.packbits(r.mask) for name, r in regions.items() if r.mask.any()}
    batches = [ids[at : at + _PATIENTS_PER_TASK] for at in range(0, len(ids), _PATIENTS_PER_TASK)]
    measured = list(workers.map(partial(_measure, matrix, bits, axis), batches, "Region doses"))
    doses = {}
    for name in bits:
        rows, weights = np.vstack([batch[name] for batch in measured]), regions[name].weights
        mean_gy = rows[:, 0].copy() if weights is None else matrix.mean_doses(weights, ids)
        doses[name] = RegionDose(mean_gy, rows[:, 1], rows[:, 2:])
    return doses


def _measure(
    matrix: DoseMatrix, bits: Mapping[str, Array], axis: Array, ids: tuple[str, ...]
) -> dict[str, Array]:
    """One task. By region, a row per patient: the mean dose, the known share, and the DVH."""

    def rows(region: Array) -> Iterator[Array]:
        sizes = weights_in(region, region & matrix.mask, matrix.sizes)
        for doses in matrix.inside(region, ids):
            dvh = DVH.from_samples(doses, matrix.grid.voxel_cc * (1 if sizes is None else sizes))
            yield np.append([known_mean(doses, sizes), dvh.covered_share], dvh.volume_percent(axis))

    return {name: np.array([*rows(unpack_mask(bits[name], matrix.grid.shape))]) for name in bits}


def groups_of(patients: OutcomeRows) -> dict[str, Array]:
    everyone = {"all": np.ones(len(patients.ids), bool)}
    if not patients.outcome.traits.has_events:
        return everyone
    return everyone | {"event": patients.values == 1, "no_event": patients.values == 0}


def region_summary(
    cohort: RegisteredDoses,
    patients: OutcomeRows,
    region: Region,
    mean_gy: Array,
    clusters: int,
) -> RegionSummary:
    size_cc = cohort.matrix.size_cc
    known = ~np.isnan(mean_gy)
    doses = {name: mean_gy[rows & known] for name, rows in groups_of(patients).items()}
    p = None
    if patients.outcome.traits.two_groups and all(len(group) for group in doses.values()):
        from scipy.stats import mannwhitneyu

        p = float(mannwhitneyu(doses["event"], doses["no_event"]).pvalue)
    return RegionSummary(
        volume_cc=size_cc(region.mask),
        less_dose_volume_cc=0.0 if region.less is None else size_cc(region.less),
        least_p=region.least_p,
        clusters=clusters,
        structures=overlaps(cohort, region.mask),
        mean_dose_gy={
            name: Spread(median=float(np.median(gy)), min=float(gy.min()), max=float(gy.max()))
            for name, gy in doses.items()
            if len(gy)
        },
        mann_whitney_p=p,
    )


def overlaps(cohort: RegisteredDoses, region: Array) -> dict[str, Overlap]:
    """The structures that a region meets, those that hold most of it first."""
    voxels_in = cohort.matrix.voxels_in
    voxels = voxels_in(region)
    shared = {name: voxels_in(mask & region) for name, mask in cohort.structures.items()}
    return {
        name: Overlap(
            share_of_region=count / voxels, share_of_structure=count / cohort.structure_voxels[name]
        )
        for name, count in sorted(shared.items(), key=lambda item: -item[1])
        if count
    }


def region_tables(
    patients: OutcomeRows, means: Mapping[str, Array], doses: Mapping[str, RegionDose], axis: Array
) -> dict[str, pd.DataFrame]:
    outcome = patients.values.astype(int if patients.outcome.traits.has_events else float)
    time = {} if patients.time is None else {"time": patients.time}
    curves = [
        pd.DataFrame(
            {
                "patient_id": np.repeat(patients.ids, len(axis)),
                "region": name,
                "dose_gy": np.tile(axis, len(patients.ids)),
                "volume_percent": dose.volume_percent.ravel().round(3),
            }
        )
        for name, dose in doses.items()
    ]
    groups = [
        pd.DataFrame({"region": name, "group": group, "dose_gy": axis, **_band(members)})
        for name, dose in doses.items()
        for group, rows in groups_of(patients).items()
        if len(members := dose.volume_percent[rows & (dose.known_share > 0)])
    ]
    rows = {"patient_id": list(patients.ids), "outcome": outcome, **time, **means}
    return {
        "region_doses": pd.DataFrame(rows),
        "region_dvhs": pd.concat(curves, ignore_index=True),
        "group_dvhs": pd.concat(groups, ignore_index=True),
    }


def _band(curves: Array) -> dict[str, Array]:
    lower, upper = np.percentile(curves, [25, 75], axis=0)
    return {"mean": curves.mean(axis=0), "lower": lower, "upper": upper}

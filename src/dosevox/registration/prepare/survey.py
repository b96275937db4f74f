"""A quick look at each patient, from which the template is chosen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.registration.options import RegistrationOptions
from dosevox.registration.prepare.anatomy import registration_structures
from dosevox.registration.prepare.scans import scan_ends_mm

# A scan that stops this little short of the field's end is as good as whole.
_TOLERANCE_MM = 10.0


def survey(
    ends_mm: Sequence[float],
    volumes_cc: Mapping[str, float],
    heights_mm: Mapping[str, Sequence[float]],
    options: RegistrationOptions,
) -> dict[str, Any]:
    """What makes a good template, from a scan's ends and its registration structures' sizes.

    ``shortfall_mm`` is the length of the field that lies beyond the scan's ends, padding included.
    """
    bottom, top = ends_mm
    closed = [ends for name, ends in heights_mm.items() if not options.has_open_ends(name)]
    heights = np.reshape(closed, (-1, 2))
    gaps = np.array(
        [heights[:, 0].min(initial=np.inf) - bottom, top - heights[:, 1].max(initial=-np.inf)]
    )
    shortfalls = np.maximum(options.margin_mm - gaps, 0)
    return {
        "volumes_cc": dict(volumes_cc),
        "missing": [name for name in options.structures if name not in volumes_cc],
        "truncated": bool(shortfalls.max() > _TOLERANCE_MM),
        "shortfall_mm": float(shortfalls.sum()),
    }


def survey_patient(patient: Patient, options: RegistrationOptions) -> dict[str, Any]:
    """`survey` of a patient in memory."""
    found = registration_structures(patient, options)
    volumes = {name: structure.volume_cc for name, structure in found.items()}
    heights = {name: structure.bounds_mm[:, 2].tolist() for name, structure in found.items()}
    return survey(scan_ends_mm(patient), volumes, heights, options)


def rank_templates(surveys: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """The patients' ids, best template first.

    That is a patient with every structure and a whole scan, whose structures' volume is nearest
    the median. Truncated scans come after all whole ones, the least truncated first.
    """
    fewest = min((len(found["missing"]) for found in surveys.values()), default=0)
    volumes = {name: sum(found["volumes_cc"].values()) for name, found in surveys.items()}
    complete = [volumes[name] for name, found in surveys.items() if len(found["missing"]) == fewest]
    median = float(np.median(complete or [0]))

    def order(name: str) -> tuple[float, ...]:
        found = surveys[name]
        shortfall = 1 + found["shortfall_mm"] // _TOLERANCE_MM if found["truncated"] else 0
        return len(found["missing"]), shortfall, round(abs(volumes[name] - median), 3)

    return sorted(sorted(surveys), key=order)

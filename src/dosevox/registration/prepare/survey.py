"""A quick look at each patient, from which the template is chosen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dosevox.clinical.patient import Patient
from dosevox.registration.options import FIELD_MARGIN_MM, RegistrationOptions
from dosevox.registration.prepare.anatomy import registration_structures
from dosevox.registration.prepare.scans import scan_ends_mm

# A scan that stops this little short of the field's end is as good as whole.
_TOLERANCE_MM = 10.0


def survey(patient: Patient, options: RegistrationOptions) -> dict[str, Any]:
    """Check that a patient can be registered, and note what makes a good template, as JSON.

    ``shortfall_mm`` is the length of the field that lies beyond the scan's ends, padding included.
    """
    bottom, top = scan_ends_mm(patient)
    structures = registration_structures(patient, options)
    closed = [s for name, s in structures.items() if not options.has_open_ends(name)]
    heights = np.array([structure.bounds_mm[:, 2] for structure in closed]).reshape(-1, 2)
    gaps = np.array(
        [heights[:, 0].min(initial=np.inf) - bottom, top - heights[:, 1].max(initial=-np.inf)]
    )
    shortfalls = np.maximum(FIELD_MARGIN_MM - gaps, 0)
    return {
        "volumes_cc": {name: float(structure.volume_cc) for name, structure in structures.items()},
        "missing": [name for name in options.structures if name not in structures],
        "truncated": bool(shortfalls.max() > _TOLERANCE_MM),
        "shortfall_mm": float(shortfalls.sum()),
    }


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

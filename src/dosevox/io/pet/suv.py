"""The factor that takes a PET slice to body-weight SUV, in each of the vendors' conventions."""

import math
from collections.abc import Callable
from contextlib import suppress

from dosevox.core.errors import DosevoxError
from dosevox.io.pet.decay import remaining_share
from dosevox.io.pet.tags import PetFacts, PetTags

_PHILIPS_SUV_FACTOR, _PHILIPS_ACTIVITY_FACTOR = 0x70531000, 0x70531009

# By SUVType, the mass in kg of a man and of a woman, from weight in kg and height in cm.
_MASSES: dict[str, Callable[[float, float], tuple[float, float]]] = {
    "LBM": lambda w, h: (1.10 * w - 120 * (w / h) ** 2, 1.07 * w - 148 * (w / h) ** 2),
    "LBMJAMES128": lambda w, h: (1.10 * w - 128 * (w / h) ** 2, 1.07 * w - 148 * (w / h) ** 2),
    "LBMJANMA": lambda w, h: (
        9270 * w / (6680 + 216 * w / (h / 100) ** 2),
        9270 * w / (8780 + 244 * w / (h / 100) ** 2),
    ),
    "IBW": lambda _, h: (48.0 + 1.06 * (h - 152), 45.5 + 0.91 * (h - 152)),
}


def suv_factor(tags: PetTags, facts: PetFacts) -> float:
    """What a slice's rescaled values are multiplied by. ``facts`` replace the tags' values."""
    units = tags.required("Units").upper()
    if units == "BQML":
        return _from_activity(tags, facts)
    if units == "CNTS":
        return _from_counts(tags, facts)
    if units in ("GML", "CM2ML"):
        kind = "BSA" if units == "CM2ML" else tags.text("SUVType").upper() or "BW"
        return _to_body_weight(kind, tags, facts) * _correction(tags, facts)
    raise tags.refusal(
        f"The PET's Units are {units}, from which no SUV follows.",
        "Export the attenuation-corrected series in Bq/ml.",
    )


def _from_activity(tags: PetTags, facts: PetFacts) -> float:
    activity_bq = 1e6 * tags.injected_mbq(facts) * remaining_share(tags, facts)
    return 1000 * tags.weight_kg(facts) / activity_bq


def _from_counts(tags: PetTags, facts: PetFacts) -> float:
    to_suv, to_activity = tags.number(_PHILIPS_SUV_FACTOR), tags.number(_PHILIPS_ACTIVITY_FACTOR)
    # One factor to SUV cannot undo the decay between bed positions.
    if to_activity and (not to_suv or tags.text("DecayCorrection").upper() == "NONE"):
        return to_activity * _from_activity(tags, facts)
    if to_suv:
        return to_suv * _correction(tags, facts)
    raise tags.refusal(
        "The PET is in counts, without Philips' SUV scale factor (7053,1000) or activity "
        "concentration scale factor (7053,1009).",
        "Export it in Bq/ml, or anonymise it without removing these private tags.",
    )


def _to_body_weight(kind: str, tags: PetTags, facts: PetFacts) -> float:
    """Undo the scanner's choice of mass. It used the tags' values, so here those come first."""
    if kind == "BW":
        return 1.0
    if kind != "BSA" and kind not in _MASSES:
        raise tags.refusal(f"The PET's SUVType is {kind}, which is unknown.", "Export it in Bq/ml.")
    facts = tags.lacking(facts)
    weight_kg, height_cm = tags.weight_kg(facts), 100 * tags.height_m(facts)
    if kind == "BSA":
        area_cm2 = 71.84 * weight_kg**0.425 * height_cm**0.725  # Du Bois' formula.
        return 1000 * weight_kg / area_cm2
    male, female = _MASSES[kind](weight_kg, height_cm)
    mass_kg = {"M": male, "F": female, "O": (male + female) / 2}[tags.sex(facts)]
    if mass_kg <= 0:
        raise tags.refusal(
            f"The {kind} formula gives no mass for {weight_kg:g} kg and {height_cm:g} cm.",
            "Export the PET in Bq/ml.",
        )
    return weight_kg / mass_kg


def _correction(tags: PetTags, facts: PetFacts) -> float:
    """Put a stored SUV right where the user's values differ from those that the scanner had."""
    parts: list[Callable[[PetFacts], float]] = [
        tags.weight_kg,
        lambda given: 1 / tags.injected_mbq(given),
        lambda given: 1 / remaining_share(tags, given),
    ]
    ratios = []
    for part in parts if facts != PetFacts() else []:
        with suppress(DosevoxError):  # Without the tag, the stored SUV is all that is known.
            ratios.append(part(facts) / part(PetFacts()))
    return math.prod(ratios)

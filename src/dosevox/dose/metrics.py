"""The names of dose metrics."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError

_NUMBER = r"(\d{1,9}(?:[.,]\d{1,9})?|\.\d{1,9})"
_DOSE = rf"{_NUMBER}(c?gy)"
# Each kind's pattern over the name in lower case without spaces, its usual spelling and its unit.
_KINDS = {
    "volume": (r"volume(?:_cc)?", "volume", "cc"),
    "mean": (r"d_?mean", "Dmean", "Gy"),
    "min": (r"d_?min", "Dmin", "Gy"),
    "max": (r"d_?max", "Dmax", "Gy"),
    "median": (r"d_?median", "Dmedian", "Gy"),
    "dose_at_percent": (rf"d{_NUMBER}%", "D{}%", "Gy"),
    "dose_at_cc": (rf"d{_NUMBER}(?:cc|cm3|cm³|ml)", "D{}cc", "Gy"),
    "percent_above": (rf"v{_DOSE}(?:_?%)?", "V{}Gy", "%"),
    "cc_above": (rf"v{_DOSE}_?cc", "V{}Gy_cc", "cc"),
    "percent_below": (rf"vs{_DOSE}(?:_?%)?", "VS{}Gy", "%"),
    "cc_below": (rf"vs{_DOSE}_?cc", "VS{}Gy_cc", "cc"),
    "geud": (r"geud(-?\d{1,4}(?:[.,]\d{1,9})?)", "gEUD{}", "Gy"),
    "ring_dose": (r"dcirc", "Dcirc", "Gy"),
    "ring_dose_per_fraction": (r"dcirc[_/]fx", "Dcirc_fx", "Gy"),
    "ring_length": (rf"l{_DOSE}", "L{}Gy", "mm"),
    "ring_length_per_fraction": (rf"l{_DOSE}[_/]fx", "L{}Gy_fx", "mm"),
}
_EXAMPLES = (
    "volume, Dmean, Dmin, Dmax, Dmedian, D95%, D2cc, V20Gy, V30Gy_cc, VS5Gy, VS5Gy_cc, gEUD4, "
    "Dcirc, Dcirc_fx, L40Gy, L2.6Gy_fx"
)


@dataclass(frozen=True)
class Metric:
    """A metric: its usual spelling, what it measures, the number in its name, and its unit."""

    name: str
    kind: str
    level: float
    unit: str

    @property
    def per_fraction(self) -> bool:
        return self.kind.endswith("_per_fraction")


def at_least(doses_gy: ArrayLike) -> Array:
    """The lowest values that count as these doses: files store 20 Gy as 19.999999."""
    return np.asarray(doses_gy, np.float64) * (1 - 1e-6)


def parse_metric(name: str) -> Metric:
    """Read a name such as "D95%" or "V20Gy". Letter case and spaces between parts do not count."""
    text = re.sub(r"(?<![\d.,])\s+|\s+(?![\d.,])", "", str(name).lower())
    for kind, (pattern, spelling, unit) in _KINDS.items():
        if match := re.fullmatch(pattern, text, re.ASCII):
            number, dose_unit = (*match.groups(), "0", "")[:2]
            level = float(number.replace(",", ".")) / (100 if dose_unit == "cgy" else 1)
            if kind == "dose_at_percent" and level > 100:
                raise DosevoxError(f"'{name}' asks for over 100% of the volume.")
            digits = np.format_float_positional(level + 0.0, precision=11, trim="-")
            return Metric(spelling.format(digits), kind, level, unit)
    raise DosevoxError(
        f"'{name}' is not a dose metric.", fix=f"Write it with its unit, like one of: {_EXAMPLES}."
    )

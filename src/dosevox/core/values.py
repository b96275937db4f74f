"""What a single cell of a table means, and how names are compared."""

import difflib
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError

# "None" is absent on purpose: it is a grade of toxicity.
_MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n"}
    | {"#n/a", "#nv", "#null!", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}
)
# These are missing among numbers. Among words they may be a category, so they are never assumed.
UNKNOWN_WORDS = frozenset({"-", "--", "–", "—", ".", "?", "unknown", "missing", "nd", "n.d."})
_YES = {"1", "yes", "y", "true", "ja", "oui", "si", "sí", "sì", "wahr", "waar", "vrai"}
_NO = {"0", "no", "n", "false", "nein", "nee", "nej", "non", "falsch", "onwaar", "faux"}
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def is_missing(cell: Any) -> bool:
    """Whether a cell is empty, or says NA in one of the usual ways."""
    return cell is None or str(cell).strip().casefold() in _MISSING


def number(cell: Any) -> float | None:
    """The finite number in a cell, or None."""
    if isinstance(cell, str):
        cell = float(cell) if NUMBER.fullmatch(cell.strip()) else None
    is_number = isinstance(cell, int | float | np.number | np.bool_)
    return float(cell) if is_number and math.isfinite(cell) else None


def composed(text: str) -> str:
    """Text in one Unicode form, without the invisible marks that pasting leaves behind."""
    return text if text.isascii() else unicodedata.normalize("NFC", _INVISIBLE.sub("", text))


def label(cell: Any) -> str:
    """A cell as a person would write it: 2 for 2.0, and no stray spaces."""
    value = number(cell)
    if value is None:
        return " ".join(composed(str(cell)).split())
    return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)


def category(cell: Any) -> str:
    """What the spellings of one category have in common."""
    return label(cell).casefold()


def yes_no(cell: Any) -> int | None:
    """1 for yes, true or 1; 0 for no, false or 0; None for anything else."""
    word = category(cell)
    return 1 if word in _YES else 0 if word in _NO else None


def to_numbers(values: Iterable[Any], *, name: str) -> Array:
    """A column as float64, with NaN where a value is missing. Other text is refused."""
    if getattr(getattr(values, "dtype", None), "char", "O") in "?bhilqBHILQfd":
        numbers = np.array(values, dtype=np.float64)
        if not np.isinf(numbers).any():
            return numbers
    cells = list(values)
    read = [math.nan if is_missing(cell) else number(cell) for cell in cells]
    if wrong := [label(cell) for cell, value in zip(cells, read, strict=True) if value is None]:
        raise DosevoxError(
            f"Column '{name}' should hold numbers, but holds {quoted(wrong)}.",
            fix="Write plain numbers without units, and leave unknown values empty.",
        )
    return np.array(read, dtype=np.float64)


def quoted(words: Iterable[Any], *, most: int = 8) -> str:
    """Distinct words for a message, shortened if there are many."""
    distinct = list(dict.fromkeys(map(str, words)))
    text = ", ".join(f"'{word}'" for word in distinct[:most])
    return f"{text} and {len(distinct) - most} more" if len(distinct) > most else text


def column_key(name: Any) -> str:
    """What the spellings of one header have in common."""
    return re.sub(r"[\s_]+", "", composed(str(name))).casefold()


def nearest(word: str, known: Iterable[str], *, cutoff: float = 0.6) -> str | None:
    """The known word that was most likely meant."""
    by_key = {column_key(name): name for name in known}
    close = difflib.get_close_matches(column_key(word), by_key, n=1, cutoff=cutoff)
    return by_key[close[0]] if close else None

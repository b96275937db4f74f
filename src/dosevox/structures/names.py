"""The names of structures: which spellings are the same, and what kind of thing they name."""

import functools
import re
from collections.abc import Iterable
from typing import Literal

from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted

Side = Literal["left", "right"]

# Words end at separators, digits and a change of case: "LParotid_2" is L, Parotid and 2.
_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SIDE_PAIRS = (
    ("left", "right"),
    ("lt", "rt"),
    ("l", "r"),
    ("lft", "rgt"),
    ("links", "rechts"),
    ("li", "re"),
    ("sin", "dex"),
    ("sx", "dx"),
    ("gauche", "droit"),
    ("gauche", "droite"),
)
_SIDES: dict[str, Side] = {left: "left" for left, _ in _SIDE_PAIRS}
_SIDES.update({right: "right" for _, right in _SIDE_PAIRS})
_OTHER_SIDE = {a: b for pair in reversed(_SIDE_PAIRS) for a, b in (pair, pair[::-1])}
_JOINED_SIDE = re.compile(r"^(left|right)(?=[a-z]{3})|(?<=[a-z]{3})(left|right)$", re.IGNORECASE)
_SYNONYMS = {
    "esophagus": "oesophagus",
    "cord": "spinalcord",
    "myelum": "spinalcord",
    "glndparotid": "parotid",
    "parotidgland": "parotid",
    "parotis": "parotid",
    "bonemandible": "mandible",
    "external": "body",
    "lungtotal": "lungs",
    "totallung": "lungs",
    "bothlungs": "lungs",
}
_TARGET = re.compile(r"[gcpi]tv|tumou?r|target|boost|lesion")
_BODY = {"body", "external", "skin", "outline", "patient", "outercontour", "aussenkontur"}
_BODY |= {f"{word}{end}" for word in _BODY for end in ("contour", "outline")}
_AIDS = {"couch", "table", "bolus", "ring", "prv", "opt", "opti", "avoid", "avoidance", "help"}
_AIDS |= {"dose", "iso", "isocenter", "isocentre", "isodose", "marker", "wire", "clip", "clips"}
_AIDS |= {
    "contrast",
    "artifact",
    "artefact",
    "override",
    "shell",
    "temp",
    "tmp",
    "mm",
    "cm",
    "gy",
    "z",
    "zz",
}
_UNLIKE_TWINS = re.compile(r"(?<!lateral.)ventri[ck]|atri(um|al)|vorhof|coronar|liver")
_OPEN_ENDED = re.compile(r"rectum|rectal|rektum|esophag|ösophag|cord$|myel|spinal|thecal")


@functools.lru_cache(maxsize=4096)
def spelling_key(name: str) -> str:
    """What ``Lung L``, ``LUNG_L`` and ``lung-l`` have in common."""
    # Between digits a separator counts: PTV_5_4 is not PTV54.
    parted = re.sub(r"(?<=\d)[\s_.,-]+(?=\d)", "/", name.casefold())
    return re.sub(r"[\s_.,-]+", "", parted) or name


@functools.lru_cache(maxsize=4096)
def meaning_key(name: str) -> str:
    """What ``Lung L``, ``LT LUNG`` and ``LeftLung`` have in common. Good for proposals only."""
    stem = spelling_key(without_side(name))
    side = side_of(name)
    return _SYNONYMS.get(stem, stem) + (f"_{side}" if side else "")


def find_structure(
    name: str, available: Iterable[str], *, aliases: Iterable[str] = ()
) -> str | None:
    """The one available spelling of a name or of its aliases, or None. Two are refused."""
    keys = {spelling_key(spelling) for spelling in (name, *aliases)}
    found = [spelling for spelling in available if spelling_key(spelling) in keys]
    if len(found) > 1:
        raise two_candidates(name, found)
    return found[0] if found else None


def two_candidates(name: str, spellings: list[str]) -> DosevoxError:
    return DosevoxError(
        f"More than one structure could be '{name}': {quoted(spellings)}.",
        fix=f'Choose one with structures = {{"{name}" = "{spellings[0]}"}} under [patients.<id>] '
        "in study.toml, or remove the others.",
    )


def side_of(name: str) -> Side | None:
    """The side of the patient that a name mentions."""
    word = _find_side(name)
    return side_word(word[0]) if word else None


def side_word(word: str) -> Side | None:
    """The side that one word, such as L or right, stands for."""
    return _SIDES.get(word.casefold())


def without_side(name: str) -> str:
    word = _find_side(name)
    if not word:
        return name
    return (name[: word.start()].rstrip(" _-.(") + name[word.end() :].lstrip(")")).strip(" _-.")


def twin_name(name: str) -> str | None:
    """The name of the other side's structure, spelt alike; None if the name has no side."""
    word = _find_side(name)
    if not word:
        return None
    other = _OTHER_SIDE[word[0].casefold()]
    if word[0].istitle() or word[0].isupper():
        other = other.title() if word[0].istitle() else other.upper()
    return name[: word.start()] + other + name[word.end() :]


def find_twin(name: str, available: Iterable[str]) -> str | None:
    """The available name of the other side's structure, however it is spelt."""
    twin = twin_name(name)
    if twin is None:
        return None
    found = [other for other in available if meaning_key(other) == meaning_key(twin)]
    return min(found, key=lambda other: spelling_key(other) != spelling_key(twin), default=None)


def is_target(name: str) -> bool:
    """Whether it names a tumour or target volume, or something cut with one."""
    return bool(_TARGET.search(name.casefold()))


def is_body(name: str) -> bool:
    """Whether it names the outline of the whole patient."""
    return spelling_key(name).rstrip("0123456789") in _BODY


def is_organ(name: str) -> bool:
    """Whether it names anatomy: no target, body outline or planning aid."""
    return not (is_aid(name) or is_target(name) or is_body(name))


def is_aid(name: str) -> bool:
    """Whether it names a help to planning, such as a ring, a couch or an isodose."""
    words = {word.casefold() for word in _WORD.findall(name)}
    return bool(words & _AIDS) or name.startswith("_") or "%" in name


def has_unlike_twin(name: str) -> bool:
    """Whether it has a side, but is no mirror image of what has the other, as a ventricle."""
    return side_of(name) is not None and bool(_UNLIKE_TWINS.search(name.casefold()))


def is_open_ended(name: str) -> bool:
    """Whether the organ's upper and lower ends are a contouring habit."""
    key = spelling_key(without_side(name)).rstrip("0123456789")
    return bool(_OPEN_ENDED.search(key)) and "vocal" not in key


def _find_side(name: str) -> re.Match[str] | None:
    words = list(_WORD.finditer(name))
    sides = [
        word
        for word in words
        if word[0].casefold() in _SIDES
        # L4 is a vertebra.
        and not (len(word[0]) == 1 and name[word.end() :][:1].isdigit())
    ]
    if not sides:
        return _JOINED_SIDE.search(name)
    is_one_side = len({_SIDES[word[0].casefold()] for word in sides}) == 1
    return sides[-1] if is_one_side and len(words) > 1 else None

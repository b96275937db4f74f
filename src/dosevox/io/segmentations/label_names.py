"""The names of a label map's values, from its header or from a file beside it."""

import html
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.core.values import label
from dosevox.io.damage import reading

# By layer and value. Only Slicer's files, whose segments may overlap, have more than layer 0.
Names = dict[tuple[int, int], str]

_CARET_LABEL = re.compile(r"<Label\b[^>]*\bKey=\"(\d+)\"[^>]*>(.*?)</Label>", re.DOTALL)
_SLICER_FIELD = re.compile(r"^Segment(\d+)_(Name|LabelValue|Layer):=(.*?)\r?$", re.MULTILINE)
_SNAP_LINE = re.compile(r'^\s*(\d+)(?:\s+[\d.]+){6}\s+"(.*)"', re.MULTILINE)
_COLOUR_LINE = re.compile(r"^[ \t]*(\d+)[ \t]+(\S+)(?:[ \t]+\d+){4}\s*$", re.MULTILINE)
# The surest words first: an "index" or "id" beside a "value" only counts the rows.
_VALUE_WORDS = ("value", "intensity", "label", "key", "number", "id", "index")
_NAME_WORDS = ("name", "structure", "label", "organ", "roi")


def names_in_header(header: str) -> Names:
    """TotalSegmentator's table in a NIfTI extension, or Slicer's fields in an NRRD header."""
    if labels := _CARET_LABEL.findall(header):
        return numbered(
            (key, text[9:-3] if text.startswith("<![CDATA[") else html.unescape(text))
            for key, text in labels
        )
    segments: dict[int, dict[str, str]] = {}
    for number, key, value in _SLICER_FIELD.findall(header):
        segments.setdefault(int(number), {})[key] = value.strip()
    names = {}
    for number, own in segments.items():
        # Older versions of Slicer give each segment a layer of its own, and state no value.
        layer = own.get("Layer", 0 if "LabelValue" in own else number)
        if own.get("Name"):
            names[int(layer), int(own.get("LabelValue", 1))] = own["Name"]
    return names


def numbered(pairs: Iterable[tuple[Any, Any]]) -> Names:
    """Pairs of a value and a name, in either order. Pairs of any other kind are passed over."""
    names: Names = {}
    for pair in pairs:
        first, second = (label(part) for part in pair)
        value, name = (first, second) if first.isdecimal() else (second, first)
        is_named = value.isdecimal() and int(value) and name and not name.isdecimal()
        if is_named and names.setdefault((0, int(value)), name) != name:
            raise DosevoxError(
                f"Label {value} is named both '{names[0, int(value)]}' and '{name}'.",
                fix="Give each label one name.",
            )
    return names


def names_in_file(path: Path) -> Names:
    """What a file beside a label map lists, which is nothing if it is about something else."""
    with reading(path):
        return NAME_FILES[path.suffix.lower()](path)


def _text(path: Path) -> str:
    from dosevox.io.tables.cells import decode

    return "\n".join(decode(path.read_bytes(), path).splitlines())


def _from_json(path: Path) -> Names:
    """MOOSE's ``organ_indices``, nnU-Net's ``labels``, or one plain mapping."""
    content = json.loads(_text(path))
    if not isinstance(content, Mapping):
        return {}
    listed = content.get("organ_indices") or content.get("labels")
    if not isinstance(listed, Mapping):
        # A scanner's description of the image has numbers too, among other things.
        sides = (content, content.values())
        is_plain = any(all(str(part).isdecimal() for part in side) for side in sides)
        listed = content if is_plain else {}
    return numbered(
        (key, entry.get("name", "") if isinstance(entry, Mapping) else entry)
        for key, entry in listed.items()
    )


def _from_text(path: Path) -> Names:
    """ITK-SNAP's label descriptions, Slicer's colour table, or lines of a value and a name."""
    text = _text(path)
    plain = re.compile(r"^[ \t]*(\d+)[ \t,;:=]+\"?([^\"\r\n]+)", re.MULTILINE)
    return numbered(_SNAP_LINE.findall(text) or _COLOUR_LINE.findall(text) or plain.findall(text))


def _from_table(path: Path) -> Names:
    from dosevox.io.tables.cells import read_cells

    cells = read_cells(path, None)
    rows = [list(map(label, row)) for row in cells.rows]
    rows = [row for row in rows if any(map(str.isdecimal, row))]  # Not a row of units or notes.
    columns = dict(zip(map(str, cells.header), zip(*rows, strict=True), strict=False))
    whole = [key for key, column in columns.items() if all(map(str.isdecimal, column))]
    worded = [key for key in columns if key not in whole]
    if not whole or not worded:
        return {}
    values, names = _column(whole, _VALUE_WORDS), _column(worded, _NAME_WORDS)
    # A table without a header has its first label there.
    first = [(values, names)] if values.isdecimal() else []
    return numbered([*first, *zip(columns[values], columns[names], strict=True)])


def _column(headers: list[str], words: Iterable[str]) -> str:
    return next((key for word in words for key in headers if word in key.casefold()), headers[0])


NAME_FILES: dict[str, Callable[[Path], Names]] = {
    ".json": _from_json,
    **dict.fromkeys((".txt", ".label", ".ctbl"), _from_text),
    **dict.fromkeys((".csv", ".tsv", ".xlsx"), _from_table),
}

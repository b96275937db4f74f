"""What ITK passes over in the header of an NRRD or MetaImage file: absent geometry, and units."""

import re
from pathlib import Path

from dosevox.core.errors import DosevoxError

_MOST_LINES, _LONGEST_LINE = 30_000, 65_536
_MM_PER_UNIT = {"": 1.0, "?": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0}
_MM_PER_UNIT |= {"millimeter": 1.0, "millimetre": 1.0, "centimeter": 10.0, "centimetre": 10.0}
_MM_PER_UNIT |= dict.fromkeys(("um", "µm", "micron"), 0.001) | {"meter": 1000.0, "metre": 1000.0}
_ANATOMICAL_SPACE = re.compile(r"(ras|las|lps)t?$|(right|left)-(anterior|posterior)-superior")


def text_header(path: Path) -> bytes:
    """All before the voxels. Slicer writes a dozen lines there for each segment."""
    lines: list[bytes] = []
    with path.open("rb") as stream:
        while len(lines) < _MOST_LINES and (line := stream.readline(_LONGEST_LINE)):
            lines.append(line)
            if not line.strip() or line.startswith(b"ElementDataFile"):
                break
    return b"".join(lines)


def mm_per_unit(header: bytes, *, nrrd: bool) -> float:
    """The length of the header's unit. A header that does not place its voxels is refused."""
    pattern = r"^([^:#\n]+):(?!=)(.*)$" if nrrd else r"^([^=\n]+)=(.*)$"
    lines = re.findall(pattern, header.decode(errors="replace").lower(), re.MULTILINE)
    fields = {key.replace(" ", ""): value.strip() for key, value in lines}
    if nrrd:
        stated = {
            "the voxels' size and directions": "spacedirections" in fields,
            "their origin": "spaceorigin" in fields,
            "which way is left": bool(_ANATOMICAL_SPACE.match(fields.get("space", "")))
            # Only three axes can have a named space.
            or fields.get("spacedimension", "3") != "3",
        }
        units = re.findall(r'"([^"]*)"', fields.get("spaceunits", ""))[:3]
    else:
        stated = {
            "the voxels' size": not fields.keys().isdisjoint({"elementspacing", "elementsize"}),
            "their origin": not fields.keys().isdisjoint({"offset", "origin", "position"}),
        }
        units = [fields.get("distanceunits", "")]
    if absent := [what for what, is_there in stated.items() if not is_there]:
        raise DosevoxError(
            f"The file states no geometry or orientation: it lacks {', and '.join(absent)}.",
            fix="Convert the image again, with a program that keeps its geometry.",
        )
    scales = {_MM_PER_UNIT.get(unit.removesuffix("s"), 0.0) for unit in units} or {1.0}
    if len(scales) > 1 or 0 in scales:
        raise DosevoxError(
            f"The file's lengths are in {', '.join(units)}, which is not one known unit.",
            fix="Save the image with its geometry in millimetres.",
        )
    return scales.pop()

"""Label maps: images in which each value stands for one structure."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.damage import reading
from dosevox.io.images.formats import image_stem, read_header_text, read_layers
from dosevox.io.segmentations.label_names import (
    NAME_FILES,
    Names,
    names_in_file,
    names_in_header,
    numbered,
)
from dosevox.structures.structure import Structure

MOST_LABELS = 2000
_LARGEST_LABEL = 2**20
_MAP_WORD = r"(multi)?[_-]?label(s|[_-]?map)?|seg(mentations?)?|structures|organs|atlas|total"
_MAP_NAME = re.compile(_MAP_WORD, re.IGNORECASE)
_MAP_HINT = re.compile(rf"(^|[\W_])({_MAP_WORD})($|[\W_\d])", re.IGNORECASE)
_LIST_NAME = re.compile(r"label|organ_indices|names|lut$|colou?r|^dataset$", re.IGNORECASE)

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class LabelMap:
    """``files`` are the image and whatever names its values. Several values may share a name."""

    files: tuple[Path, ...]
    layers: Sequence[Array]
    grid: Grid
    parts: Mapping[str, Sequence[tuple[int, int, Box]]]

    def loaders(self) -> dict[str, Callable[[], Structure]]:
        return {name: partial(self._structure, name) for name in self.parts}

    def _structure(self, name: str) -> Structure:
        boxes = zip(*(box for _, _, box in self.parts[name]), strict=True)
        box = tuple(slice(min(s.start for s in axis), max(s.stop for s in axis)) for axis in boxes)
        inside = [self.layers[layer][box] == value for layer, value, _ in self.parts[name]]
        return Structure.from_mask(Volume(np.any(inside, axis=0), self.grid.crop(box)), name=name)


def open_label_map(
    path: Path, beside: Sequence[Path], given: Mapping[str, str], *, is_structure: bool
) -> LabelMap | None:
    """The label map in an image file, or None if that is one structure's mask or another image.

    Names come from the header and, where that has none, from ``given`` and the files ``beside`` it.
    An image that ``is_structure`` is read as a mask if it is no label map, and so cannot get lost.
    """
    stem = image_stem(path) or ""
    lists = [f for f in beside if f.suffix.lower() in NAME_FILES and f.parent == path.parent]
    stated: Names = {}
    with suppress(DosevoxError), reading(path):  # A damaged file is named when it is read.
        stated = names_in_header(read_header_text(path))
    with reading(path):
        own = {} if stated else _listed(_own_lists(stem.casefold(), lists))
        general = [file for file in lists if _LIST_NAME.search(file.stem)]
        if not (stated or own or given or general or _MAP_HINT.search(stem)):
            return None
        layers, grid = read_layers(path)
        boxes = _label_boxes(layers)
        # One structure's mask may carry the header of the map that it was cut from.
        is_surely_one = own or _MAP_NAME.fullmatch(stem) or (stated and stem.endswith(".seg"))
        if boxes is None and not is_structure and (stated or is_surely_one):
            raise DosevoxError(
                "The values of this label map are not all whole numbers from 0 up.",
                fix="Resample a label map by nearest neighbour, and give its background as 0.",
            )
        if boxes is None or (len(boxes) < 2 and not is_surely_one):
            return None
        found = {}
        if not stated.keys() >= boxes.keys():
            found = _listed(_own_lists(stem.casefold(), lists)) or _listed(general)
        names = _agreed(found) | numbered(given.items()) | stated
        if not names and len(boxes) < 2:
            return None
        if unnamed := [value for layer, value in boxes if (layer, value) not in names]:
            raise _unnamed(unnamed, path)
    parts: dict[str, list[tuple[int, int, Box]]] = {}
    for (layer, value), box in boxes.items():
        parts.setdefault(names[layer, value], []).append((layer, value, box))
    return LabelMap((path, *found), layers, grid, parts)


def _own_lists(stem: str, lists: Sequence[Path]) -> list[Path]:
    # MOOSE writes <model>_segmentation_<scan>.nii.gz beside <model>_organ_indices.json.
    model, is_moose, _ = stem.partition("segmentation")
    stems = [stem, f"{stem}_labels", *([f"{model}organ_indices"] if is_moose else [])]
    return [file for file in lists if file.stem.casefold() in stems]


def _listed(files: Sequence[Path]) -> dict[Path, Names]:
    return {file: names for file in files if (names := names_in_file(file))}


def _agreed(lists: Mapping[Path, Names]) -> Names:
    first = next(iter(lists.values()), {})
    if any(names != first for names in lists.values()):
        raise DosevoxError(
            f"Several files could name its labels: {', '.join(file.name for file in lists)}.",
            fix="Give the right one the image's own name, with its own suffix.",
        )
    return first


def _label_boxes(layers: Sequence[Array]) -> dict[tuple[int, int], Box] | None:
    """The box around each value of each layer, or None if the values are no labels."""
    from scipy import ndimage

    boxes = {}
    for number, layer in enumerate(layers):
        labels = layer if layer.dtype.kind in "iu" else np.nan_to_num(layer).astype(np.int32)
        is_whole = labels is layer or np.array_equal(labels, np.nan_to_num(layer))
        if not is_whole or labels.min() < 0 or labels.max() > _LARGEST_LABEL:
            return None
        # Transposed, so that the scan follows the file's order in memory.
        for value, box in enumerate(ndimage.find_objects(labels.T), 1):
            if box:
                boxes[number, value] = box[::-1]
    if len(boxes) > MOST_LABELS:
        raise DosevoxError(
            f"The label map has {len(boxes):,} values; the limit is {MOST_LABELS:,}.",
            fix="Check that this file is the label map, and that it was not interpolated.",
        )
    return boxes


def _unnamed(values: list[int], path: Path) -> DosevoxError:
    listed = ", ".join(map(str, values[:10])) + (" and more" if len(values) > 10 else "")
    return DosevoxError(
        f"This label map has several values, and no name for label {listed}.",
        fix=f"List each value and its name in {image_stem(path)}.csv beside it, or set labels = "
        f'{{{values[0]} = "<name>"}} (at the top of study.toml, under [patients.<id>], or as '
        "a keyword in Python).",
    )

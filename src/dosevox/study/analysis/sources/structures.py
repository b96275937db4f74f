"""The structures that compete as wholes: each one, each pair of twins, and all that was tested."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.io.summary import TWINS, WHOLE_REGION
from dosevox.structures.names import find_twin, is_organ

_ALIKE_DICE = 0.97  # No cohort tells such structures apart, and they would split one probability.


@dataclass(frozen=True)
class Contenders:
    """``stand_ins`` gives, for every tested structure, the name under which it competes."""

    masks: dict[str, Array]
    stand_ins: dict[str, str]
    parts: dict[str, tuple[str, ...]]  # The template's structures that make up each.


def contenders(structures: Mapping[str, Array], tested: Array) -> Contenders:
    """Of those that are alike, a single organ's name is kept before any other."""
    organs = [name for name in structures if is_organ(name)]
    pairs = {tuple(sorted((name, twin))) for name in organs if (twin := find_twin(name, organs))}
    parts: dict[str, tuple[str, ...]] = {name: (name,) for name in organs}
    parts |= {WHOLE_REGION: ()} | {TWINS.join(pair): pair for pair in sorted(pairs)}
    parts |= {name: (name,) for name in structures}
    voxels: dict[str, Array] = {}
    masks, stand_ins = {}, {}
    for name, members in parts.items():
        mask = np.logical_or.reduce([structures[each] for each in members] or [tested]) & tested
        if mask.any():
            inside = mask[tested]
            alike = (other for other in voxels if _dice(inside, voxels[other]) >= _ALIKE_DICE)
            stand_ins[name] = next(alike, name)
            if stand_ins[name] == name:
                voxels[name], masks[name] = inside, mask
    return Contenders(masks, stand_ins, parts)


def _dice(first: Array, second: Array) -> float:
    shared = np.count_nonzero(first & second)
    return 2 * shared / (np.count_nonzero(first) + np.count_nonzero(second))

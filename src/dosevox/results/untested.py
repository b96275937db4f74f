"""Untested voxels in files: ITK, Slicer and plastimatch read NaN as 0, the strongest p or ratio."""

from pathlib import Path

import numpy as np

from dosevox.geometry.volume import Volume
from dosevox.io.files import file_name
from dosevox.results.maps import MAPS, plain_name

UNTESTED_FOLDER = "untested"


def write_map(name: str, volume: Volume, results: Path) -> None:
    """A map in which 1 means no effect holds 1 for NaN, and a mask beside it says where."""
    kind = MAPS.get(plain_name(name))
    is_neutral_at_one = name.startswith("p_") or (kind is not None and kind.scale == "ratio")
    if is_neutral_at_one and (untested := np.isnan(volume.array)).any():
        Volume(untested, volume.grid).save(_mask_file(results, f"{file_name(name)}.nii.gz"))
        volume = Volume(np.where(untested, np.float32(1), volume.array), volume.grid)
    volume.save(results / "maps" / f"{file_name(name)}.nii.gz")


def read_map(path: Path) -> Volume:
    """The map as it was computed, with NaN where nothing was tested."""
    from dosevox.io.images.formats import read_volume

    stored, mask = read_volume(path), _mask_file(path.parent.parent, path.name)
    if not mask.exists():
        return stored
    return Volume(np.where(read_volume(mask).array, np.float32("nan"), stored.array), stored.grid)


def _mask_file(results: Path, map_file: str) -> Path:
    return results / UNTESTED_FOLDER / f"in_{map_file}"

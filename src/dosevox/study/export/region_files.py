"""Regions in one patient's own coordinates, as NIfTI masks or as a structure set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.patient.folder import PatientFolder


def write_regions(
    shares: Mapping[str, Volume],
    grid: Grid,
    patient: PatientFolder,
    folder: Path,
    format: str,
    meanings: Mapping[str, str],
) -> list[Path]:
    """``shares`` lie on boxes of ``grid``, which is the masks' grid."""
    if format == "rtstruct":
        from dosevox.io.dicom.rtstruct_writer import write_structure_set

        named = {f"dosevox_{name}": share for name, share in shares.items()}
        described = {f"dosevox_{name}": meaning for name, meaning in meanings.items()}
        write_structure_set(named, patient, folder / "regions.dcm", descriptions=described)
        return [folder / "regions.dcm"]
    files = {folder / f"{name}.nii.gz": share for name, share in shares.items()}
    for path, share in files.items():
        first = np.rint(grid.to_index(share.grid.affine[:3, 3])).astype(int)
        mask = np.zeros(grid.shape, bool)
        mask[tuple(map(slice, first, first + share.grid.shape))] = share.array >= 0.5
        Volume(mask, grid).save(path)
    return list(files)

"""Structures that are drawn once, on the template patient or on the results' mean CT."""

from pathlib import Path

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.images.formats import image_stem, read_layers
from dosevox.io.patient.reading import read_structures
from dosevox.registration.mirroring import mirror_structure
from dosevox.structures.names import is_body, spelling_key, twin_name
from dosevox.structures.skin import Skin
from dosevox.structures.structure import MaskStructure, Structure
from dosevox.study.anatomy.frame import Frame
from dosevox.study.context import Run


def substructures(run: Run, frame: Frame, mean_ct: Volume) -> dict[str, Structure]:
    """In the template's anatomy. Outlines are left out, and so are names that it has already."""
    study, patient = run.study, frame.summary["patient"]
    if (path := study.analysis.substructures) is None:
        return {}
    read = read_structures(path, labels=study.labels)
    found = {name: each for name, each in read.items() if each.volume_cc and not is_body(name)}
    source = run.subjects[patient].source if patient else None
    is_on_results = all(_lies_on(each, frame.grid) for each in found.values())
    if source and source.mirrored and is_on_results:
        # The template's own CT may have the same lattice, and then only the extent tells.
        is_on_results = not _fills(path, source.open().ct(), frame.grid)
    if not is_on_results:
        ct = source.open().ct() if source else None
        is_named = study.registration.template_patient or study.registration.atlas
        # The chosen template may be another patient than the one whom these were drawn on.
        if not (is_named or (ct and all(_lies_on(each, ct.grid) for each in found.values()))):
            raise DosevoxError(
                "The substructures lie neither on the grid of the results' mean CT, nor on that of "
                f"the template{f', {patient}' if patient else ''}.",
                file=path,
                fix="Draw them on template/ct.nii.gz of the results, or name the patient whom they "
                "were drawn on as template_patient under [registration].",
            )
        if source and source.mirrored:
            found = {twin_name(name) or name: mirror_structure(s) for name, s in found.items()}
    taken = set(map(spelling_key, frame.template().patient.structures))
    skin = Skin(mean_ct)
    inside = {
        name: each
        for name, each in found.items()
        if spelling_key(name) not in taken
        and frame.grid.box_around(each.bounds_mm)
        and not skin.is_followed_by(each, is_cropped=True)
    }
    if not inside:
        raise DosevoxError(
            "This holds no new structure that reaches the analysed field.",
            file=path,
            fix="Check that it was drawn on this study's template, or on its mean CT.",
        )
    return inside


def _lies_on(structure: Structure, grid: Grid) -> bool:
    return isinstance(structure, MaskStructure) and structure.voxels.grid.shares_lattice(grid)


def _fills(path: Path, ct: Volume | None, results: Grid) -> bool:
    """Whether an image file has the extent of this CT, and not that of the results."""
    if ct is None or image_stem(path) is None:
        return False
    bounds = read_layers(path)[1].bounds_mm
    is_like = [np.allclose(bounds, grid.bounds_mm, atol=0.1) for grid in (ct.grid, results)]
    return is_like == [True, False]

"""Which map belongs to which patient, and its doses inside the mask."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.core.values import is_missing, quoted
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.images.formats import Maps, image_stem, read_grid, read_maps, read_mask
from dosevox.io.patient.image_doses import HIGHEST_GY

File = str | PathLike[str]


@dataclass(frozen=True)
class Source:
    """A file, and the patient of each of its maps. None marks a map that is not needed."""

    maps: Maps
    patients: Sequence[str | None]


def join_maps(
    maps: list[File], listed: Any, folder: Path, ids: list[str], wanted: set[str], *, has_ids: bool
) -> tuple[list[Source], str]:
    """The wanted patients' maps in the order of the ids, and how they were joined."""
    if bool(maps) == (listed is not None):
        raise DosevoxError("Give either the maps or the column that names them (map_column).")
    if listed is not None:
        cells = {id: cell for id, cell in zip(ids, listed, strict=True) if id in wanted}
        if blank := [id for id, cell in cells.items() if is_missing(cell)]:
            raise DosevoxError(f"No map is named for {quoted(blank)}.", fix="Fill in the column.")
        return single_maps({id: folder / str(cell) for id, cell in cells.items()}), "a column"
    files = image_files([Path(path) for path in maps])
    if len(files) == 1:
        return [by_order(files[0], ids, wanted)], "the order of the table's rows"
    if not has_ids:
        raise DosevoxError(
            "No column of the table looks like ids, and files are never joined by their order.",
            fix="Name it with id_column (--id-column), or the files' column with map_column.",
        )
    return single_maps(by_name(files, ids, wanted)), "the ids in their names"


def image_files(paths: Sequence[Path]) -> list[Path]:
    """The images among files and folders, and those that text files list."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            found += sorted(file for file in path.glob("[!.]*") if image_stem(file))
        elif path.suffix.lower() == ".txt" and path.is_file():
            lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
            found += [path.parent / line.strip() for line in lines if line.strip()]
        else:
            found.append(path)
    if not found:
        raise DosevoxError(
            f"There are no maps in {quoted(paths)}.",
            fix="Give a 4-D NIfTI file, or image files, a folder of them or a .txt list of them.",
        )
    return found


def by_order(path: Path, ids: Sequence[str], wanted: set[str]) -> Source:
    """A 4-D file has no ids, so its maps follow the rows of the table."""
    maps = read_maps(path)
    if len(maps) != len(ids):
        raise DosevoxError(
            f"The file holds {len(maps)} maps, but the table has {len(ids)} rows.",
            file=path,
            fix="Give one row per map, in the same order. An empty outcome leaves a patient out.",
        )
    return Source(maps, [patient if patient in wanted else None for patient in ids])


def by_name(files: Sequence[Path], ids: Sequence[str], wanted: set[str]) -> dict[str, Path]:
    """Join files to patients by the id in the file's name, or else in its folder's."""
    known = defaultdict(list)
    for patient in ids:
        known[_words(patient)].append(patient)
    distinct = len({file.name for file in files}) == len(files)
    owned, problems = defaultdict(list), []
    for file in files:
        names = [image_stem(file) or file.name] * distinct + [file.absolute().parent.name]
        owners = next(filter(None, (_named_in(name, known) for name in names)), [])
        if len(owners) == 1:
            owned[owners[0]].append(file)
        else:
            cause = f"fits several ids: {quoted(owners)}" if owners else "holds no id of the table"
            fix = "Name each map by its patient's id, or give the files in a column (map_column)."
            problems.append(Problem(f"The name {cause}.", fix, file=str(file)))
    for patient in ids:
        if len(owned[patient]) > 1:
            cause = f"Several maps bear this id: {quoted(owned[patient])}."
            problems.append(Problem(cause, "Give only one of them.", patient))
        elif not owned[patient] and patient in wanted:
            fix = "Add it, or empty the patient's outcome to leave them out."
            problems.append(Problem("No map bears this id.", fix, patient))
    raise_problems(problems)
    return {patient: owned[patient][0] for patient in ids if patient in wanted}


def _words(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.casefold()))


def _named_in(name: str, known: dict[tuple[str, ...], list[str]]) -> list[str]:
    """The ids that stand in a name as whole words, and not inside a longer id."""
    words = _words(name)
    spans = [(a, b) for b in range(len(words) + 1) for a in range(b) if words[a:b] in known]
    outer = [s for s in spans if not any(o != s and o[0] <= s[0] and s[1] <= o[1] for o in spans)]
    found = sorted({patient for a, b in outer for patient in known[words[a:b]]})
    return [name] if name in found else found


def single_maps(files: dict[str, Path]) -> list[Source]:
    """Open each patient's file, and list all that are unreadable or on another grid."""
    sources: list[Source] = []
    problems: list[Problem] = []
    owners: dict[Path, str] = {}
    for patient, file in files.items():
        with gathering(problems):
            try:
                maps = read_maps(file)
            except DosevoxError as error:
                raise error.of_patient(patient) from error
            if (owner := owners.setdefault(file.resolve(), patient)) != patient:
                cause, fix = f"This is also the map of {owner}.", "Give each patient's own map."
            elif len(maps) > 1:
                cause, fix = f"The file holds {len(maps)} maps.", "Give a 4-D file alone."
            elif sources and not maps.grid.shares_lattice(sources[0].maps.grid):
                cause = f"Its voxels do not coincide with those of {sources[0].maps.path}."
                fix = "Warp all maps onto one template's grid, or let dosevox run register them."
            else:
                sources.append(Source(maps, [patient]))
                continue
            raise DosevoxError(cause, fix=fix, patient=patient, file=file)
    raise_problems(problems)
    return sources


def place_mask(file: Path, maps: Grid) -> tuple[Grid, Array, float, list[str]]:
    """The results' grid, the mask on it, the share of the mask that lies on it, and any remark."""
    structure, own = read_mask(file, "mask"), read_grid(file)
    grid = own if own.shares_lattice(maps) else maps
    coverage = structure.coverage(grid)
    if not (coverage >= 0.5).any():
        raise DosevoxError(
            "The mask is empty, or lies outside the maps.",
            file=file,
            fix="Give a mask in the same anatomy and coordinates as the maps.",
        )
    share = float(coverage.sum(dtype=np.float64)) * grid.voxel_cc / structure.volume_cc
    # A mask on another grid may be meant, or may be the wrong file.
    note = (
        f"The mask, of shape {own.shape}, is not on the grid of the maps, of shape {maps.shape}. "
        "It was placed by its coordinates."
    )
    return grid, coverage >= 0.5, min(round(share, 4), 1.0), [] if own.matches(maps) else [note]


def dose_rows(
    sources: Sequence[Source], grid: Grid, mask: Array, dose_unit: str | None, n_jobs: int | None
) -> Iterator[Array]:
    """Each patient's doses inside the mask, in Gy. All faults are raised together at the end."""
    voxels = np.flatnonzero(mask)

    def rows(source: Source) -> Iterator[Array]:
        for patient, array in zip(source.patients, source.maps, strict=True):
            if patient is not None:
                if not source.maps.grid.matches(grid):
                    array = Volume(array, source.maps.grid).resample(grid).array
                yield np.take(array, voxels) / np.float32(100 if dose_unit == "cGy" else 1)

    read = (
        rows(sources[0])
        if len(sources) == 1
        else thread_map(lambda source: next(rows(source)), sources, n_jobs=n_jobs)
    )
    owners = [(id, str(source.maps.path)) for source in sources for id in source.patients if id]
    problems = []
    for owner, row in zip(owners, track(read, "Reading maps", total=len(owners)), strict=True):
        if fault := _fault(row, dose_unit):
            problems.append(Problem(*fault, *owner))
        yield row
    raise_problems(problems)


def _fault(dose: Array, dose_unit: str | None) -> tuple[str, str] | None:
    highest = np.fmax.reduce(abs(dose))
    if np.isinf(highest):
        return "The map holds infinite values.", "Store NaN where the dose is unknown."
    if highest > HIGHEST_GY and dose_unit is None:
        return (
            f"The dose reaches {highest:,.0f}, which looks like cGy.",
            "Set dose_unit (--dose-unit) to cGy, or to Gy if these values are real.",
        )
    return None

"""Which map belongs to which patient, and the dose matrix that they make."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.core.gathering import gathering
from dosevox.core.memory import available_bytes
from dosevox.core.parallel import thread_map
from dosevox.core.progress import track
from dosevox.core.values import quoted
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.images.formats import Maps, image_stem, read_maps
from dosevox.io.patient.image_doses import HIGHEST_GY


@dataclass(frozen=True)
class Source:
    """A file, and the patient of each of its maps. None marks a map that is not needed."""

    maps: Maps
    patients: Sequence[str | None]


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


def read_doses(
    sources: Sequence[Source],
    ids: Sequence[str],
    grid: Grid,
    mask: Array,
    dose_unit: str | None,
    n_jobs: int | None,
) -> Array:
    """The patients' doses inside the mask, in Gy. Only a map per thread is held besides."""
    voxels = np.flatnonzero(mask)
    needed, free = 4 * len(ids) * len(voxels), available_bytes()
    if needed > free:
        raise DosevoxError(
            f"The doses need {needed / 1e9:.0f} GB, and {free / 1e9:.0f} GB are free.",
            fix="Use a smaller mask or larger voxels.",
        )
    doses, rows = np.empty((len(ids), len(voxels)), np.float32), {p: r for r, p in enumerate(ids)}
    problems: list[Problem] = []

    def fill(source: Source) -> Iterator[None]:
        for patient, array in zip(source.patients, source.maps, strict=True):
            if patient is not None:
                if not source.maps.grid.matches(grid):
                    array = Volume(array, source.maps.grid).resample(grid).array
                row = np.take(array, voxels, out=doses[rows[patient]])
                row /= 100 if dose_unit == "cGy" else 1
                if fault := _fault(row, dose_unit):
                    problems.append(Problem(*fault, patient, str(source.maps.path)))
                yield

    steps = (
        fill(sources[0])
        if len(sources) == 1
        else thread_map(lambda source: list(fill(source)), sources, n_jobs=n_jobs)
    )
    list(track(steps, "Reading maps", total=len(ids)))
    raise_problems(sorted(problems, key=lambda problem: rows[problem.patient]))
    return doses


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

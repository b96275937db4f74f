"""From image files and a table to maps, regions and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dosevox import __version__
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import is_missing, quoted
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.inference.clusters import cluster_table
from dosevox.inference.effects import effect_maps, mean_maps
from dosevox.inference.files.output import FORMAT, MapAnalysis, require_replaceable
from dosevox.inference.files.patients import Patients, read_patients
from dosevox.inference.files.sources import (
    Source,
    by_name,
    by_order,
    image_files,
    read_doses,
    single_maps,
)
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import LEAST_TESTED_SHARE, fewest_covering, prepare
from dosevox.inference.result import conclude
from dosevox.io.images.formats import image_stem, read_grid, read_mask
from dosevox.io.tables.files import find_column, guess_id_column, patient_ids, read_table

File = str | PathLike[str]
_CODING = ("event_from", "events", "non_events", "missing", "real_values", "continuous")
_COUNTS = (
    *("kind", "permutations", "enumerated"),
    *("tested_voxels", "constant_voxels", "uncovered_voxels"),
)


def analyse_maps(
    maps: File | Sequence[File] = (),
    *,
    mask: File,
    table: File | pd.DataFrame,
    outcome: str,
    time: str | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    strata: str | None = None,
    id_column: str | None = None,
    map_column: str | None = None,
    structures: Sequence[File] = (),
    dose_unit: str | None = None,
    min_coverage: float = 1.0,
    permutations: int = 5000,
    seed: int = 0,
    effects: bool = True,
    out: File | None = None,
    n_jobs: int | None = None,
    **options: Any,
) -> MapAnalysis:
    """Run the permutation test on dose maps that already share one anatomy.

    Parameters
    ----------
    maps
        One 4-D NIfTI file in the order of the table's rows. Or files named by their patients' ids,
        a folder of them, or a .txt list of them.
    mask, structures
        Image files: the voxels to test, and organs by which to describe the clusters.
    table
        A CSV or XLSX file or a DataFrame, with a row per patient.
    outcome, time, covariates, strata, id_column
        Columns of the table. Patients who lack a value are left out and listed.
    categorical
        Covariates whose numbers stand for categories.
    map_column
        In place of ``maps``: the column with each patient's file, relative to the table.
    dose_unit
        "Gy" or "cGy". Absent: Gy, and maps that look like cGy are refused.
    effects
        Whether to fit the slope, odds ratio or hazard ratio in each voxel.
    out
        A folder to save the results in.
    min_coverage, permutations, seed, n_jobs, **options
        As in `permutation_test`: methods, alternative, connectivity, alpha, tfce_e, tfce_h and
        cluster_p. And as in a study's outcome: event_from, events, non_events, missing,
        real_values and continuous.
    """
    coding = {key: options.pop(key) for key in _CODING if key in options}
    for key in options.keys() - {field.name for field in fields(InferenceOptions)}:
        raise DosevoxError(f"'{key}' is not an option of analyse_maps.")
    if dose_unit not in (None, "Gy", "cGy"):
        raise DosevoxError(f"dose_unit is {dose_unit!r}.", fix='Give "Gy" or "cGy".')
    settings = InferenceOptions(**{"methods": ("max_t", "tfce", "uncorrected"), **options})
    if isinstance(table, pd.DataFrame):
        rows, folder = table, Path()
    else:
        texts = [name for name in (id_column, map_column) if name]
        rows, folder = read_table(table, text_columns=texts), Path(table).parent
    id_column = id_column or guess_id_column(rows)
    numbers = [f"row {row + 1}" for row in range(len(rows))]
    ids = patient_ids(rows, id_column) if id_column else numbers
    columns: dict[str, Any] = {"outcome": outcome, "time": time, "strata": strata}
    columns |= {"covariates": _several(covariates), "categorical": _several(categorical)}
    patients = read_patients(rows, ids, coding=coding, **columns)
    shuffles = plan_shuffles(patients.design, permutations, seed=seed, alpha=settings.alpha)
    fewest = fewest_covering(len(patients.analysed), min_coverage)

    listed = rows[find_column(rows, map_column)] if map_column else None
    sources, joined_by = _sources(_several(maps), listed, folder, ids, patients, bool(id_column))
    if out is not None:
        named = [mask, *_several(structures), *[table] * (not isinstance(table, pd.DataFrame))]
        require_replaceable(Path(out), [*map(Path, named), *(s.maps.path for s in sources)])
    grids = read_grid(mask), sources[0].maps.grid
    grid, region, on_grid = _region(Path(mask), *grids)
    organs = {
        image_stem(file) or "": read_mask(file, "").mask(grid) for file in _several(structures)
    }
    doses = read_doses(sources, patients.analysed, grid, region, dose_unit, n_jobs)
    known_shares = _require_coverage(doses, patients.analysed, fewest, on_grid, Path(mask))

    design = patients.design
    prepared = prepare(doses, design, mask=region, min_coverage=min_coverage, n_jobs=n_jobs)
    null = null_maxima(prepared, shuffles, settings, n_jobs=n_jobs)
    test = conclude(prepared, shuffles, settings, null)
    images = {"t": test.t, "coverage": test.coverage, **mean_maps(prepared)}
    images |= effect_maps(prepared, n_jobs=n_jobs) if effects else {}
    regions: dict[str, Array] = {}
    for method, found in test.items():
        images |= {f"p_{method}": found.p} | (
            {} if found.score is test.t else {method: found.score}
        )
        regions |= {method: found.region, f"{method}_less": found.region_less}
    files = {patient: str(s.maps.path) for s in sources for patient in s.patients}
    tables = {
        "clusters": cluster_table(test, grid, structures=organs),
        "patients": pd.DataFrame(
            {
                "patient_id": patients.analysed,
                "file": [files[patient] for patient in patients.analysed],
                "outcome": design.outcome.values,
                "covered_share": known_shares,
            }
        ),
    } | ({"null_maxima": test.null_table()} if settings.permuted else {})
    shares = {name: test.tested[inside].mean() for name, inside in organs.items() if inside.any()}
    summary = FORMAT | {
        "versions": {"dosevox": __version__},
        "settings": {**columns, **coding, **asdict(settings), "seed": seed}
        | {"min_coverage": min_coverage, "dose_unit": dose_unit or "Gy"},
        "patients": {
            "analysed": design.patients,
            "excluded": patients.excluded,
            "joined_by": joined_by,
        },
        "analysis": {name: getattr(test, name) for name in _COUNTS}
        | {"tested_share": {"mask": on_grid * test.tested[region].mean()} | shares},
        "notes": _grid_notes(*grids),
        "tests": {method: found.summary() for method, found in test.items()},
        "regions": {
            method: {
                "volume_cc": float(found.region.sum() * grid.voxel_cc),
                "less_dose_volume_cc": float(found.region_less.sum() * grid.voxel_cc),
            }
            for method, found in test.items()
        },
    }
    result = MapAnalysis(test, summary, _volumes(images, grid), _volumes(regions, grid), tables)
    if out is not None:
        result.save(out)
    return result


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | PathLike) else list(given)


def _volumes(arrays: Mapping[str, Array], grid: Grid) -> dict[str, Volume]:
    return {name: Volume(array, grid) for name, array in arrays.items()}


def _sources(
    maps: list[File], listed: Any, folder: Path, ids: list[str], patients: Patients, has_ids: bool
) -> tuple[list[Source], str]:
    """Each patient's map, and how they were joined."""
    wanted = set(patients.analysed)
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


def _region(file: Path, own: Grid, maps_grid: Grid) -> tuple[Grid, Array, float]:
    """The results' grid, the mask on it, and the share of the mask that lies on it."""
    structure = read_mask(file, "mask")
    grid = own if own.shares_lattice(maps_grid) else maps_grid
    coverage = structure.coverage(grid)
    if not (coverage >= 0.5).any():
        raise DosevoxError(
            "The mask is empty, or lies outside the maps.",
            file=file,
            fix="Give a mask in the same anatomy and coordinates as the maps.",
        )
    share = float(coverage.sum(dtype=np.float64)) * grid.voxel_cc / structure.volume_cc
    return grid, coverage >= 0.5, min(round(share, 4), 1.0)


def _grid_notes(mask: Grid, maps: Grid) -> list[str]:
    """A mask on another grid may be meant, or may be the wrong file."""
    note = (
        f"The mask, of shape {mask.shape}, is not on the grid of the maps, of shape {maps.shape}. "
        "It was placed by its coordinates."
    )
    return [] if mask.matches(maps) else [note]


def _require_coverage(
    doses: Array, ids: list[str], fewest: int, on_grid: float, mask: Path
) -> list[float]:
    """Stop if unknown dose erases much of the mask. Gives the share that each patient covers."""
    counts, shares = np.zeros(doses.shape[1], np.int32), []
    for dose in doses:
        known = ~np.isnan(dose)
        counts += known
        shares.append(on_grid * int(np.count_nonzero(known)) / len(known))
    if (left := on_grid * np.mean(counts >= fewest)) < LEAST_TESTED_SHARE:
        limiting = [
            f"{id} ({int(100 * s)}%)" for s, id in sorted(zip(shares, ids, strict=True)) if s < 1
        ]
        raise DosevoxError(
            f"Only {int(100 * left)}% of the mask could be tested, since elsewhere some dose is "
            f"unknown. The limiting patients, with the share that they cover: "
            f"{quoted(limiting, most=20)}.",
            file=mask,
            fix="Leave them out by emptying their outcome, use a smaller mask, or lower "
            "min_coverage (--min-coverage) to test each voxel on the patients who cover it.",
        )
    return shares

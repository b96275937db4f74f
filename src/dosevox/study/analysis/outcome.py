"""One outcome, from the dose matrix to its finding."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.inference.clusters import cluster_table
from dosevox.inference.effects import mean_maps
from dosevox.inference.result import PermutationTest
from dosevox.io.summary import SOURCES, WHOLE_REGION, RegionSummary
from dosevox.ntcp.resampling.folds import centre_folds
from dosevox.study.analysis.effects import fit_voxels
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column, draw_folds, search_folds
from dosevox.study.analysis.interactions import Interaction, analyse_interaction
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.models import Modelling
from dosevox.study.analysis.regions import (
    Region,
    RegionDose,
    dvh_axis,
    region_doses,
    region_summary,
    region_tables,
)
from dosevox.study.analysis.search import Search
from dosevox.study.analysis.sources.finding import find_sources, source_table
from dosevox.study.analysis.sources.search import CohortSources
from dosevox.study.analysis.sources.structure_table import structure_doses, structure_table

# Leaving each centre out costs a search per centre.
_MOST_CENTRES = 30


@dataclass(frozen=True)
class Analysis:
    finding: Finding
    maps: dict[str, Array]
    tables: dict[str, pd.DataFrame]
    regions: dict[str, RegionSummary]
    doses: dict[str, RegionDose]
    interactions: dict[str, Interaction]


def analyse(job: Job, search: Search, test: PermutationTest, covered: Array) -> Analysis:
    patients, matrix = search.patients, search.matrix
    maps = {"coverage": test.coverage, "t": test.t}
    maps |= {method: found.score for method, found in test.items() if found.score is not test.t}
    maps |= {f"p_{method}": test[method].p for method in test}
    prepared = search.prepared(job.n_jobs)
    maps |= mean_maps(prepared) | (fit_voxels(search, prepared, job.workers) if job.effects else {})

    regions = {method: Region.of_method(found) for method, found in test.items()}
    regions[WHOLE_REGION] = Region(covered)
    sources = find_sources(job, search, test) if search.settings.sources else None
    if sources:
        regions[SOURCES] = sources.region
        maps |= sources.maps
    axis = dvh_axis(matrix)
    doses = region_doses(matrix, regions, patients.ids, axis, job.workers)
    nothing = np.full(len(patients.ids), np.nan)
    means = {name: doses[name].mean_gy if name in doses else nothing for name in regions}
    clusters = cluster_table(test, job.doses.grid, structures=job.doses.structures)
    parts = {name: search.neighbourhood.label(region.mask)[1] for name, region in regions.items()}
    summaries = {
        name: region_summary(job.doses, patients, region, means[name], parts[name])
        for name, region in regions.items()
    }
    tables = {"clusters": clusters, "null_maxima": test.null_table()}
    tables["structure_doses"] = structure_doses(job, patients.ids)
    tables |= region_tables(patients, means, doses, axis)
    modelling = _modelling(job, search, covered, sources.cohort if sources else None)
    if sources:
        tables["sources"] = source_table(sources.summaries)
        tables["structures"] = structure_table(job, sources, modelling)
    finding = Finding(search, test, regions, means, modelling, sources)
    factors = patients.interaction_columns
    interactions = {factor: analyse_interaction(job, search, factor) for factor in factors}
    return Analysis(finding, maps, tables, summaries, doses, interactions)


def _modelling(
    job: Job, search: Search, covered: Array, sources: CohortSources | None
) -> Modelling:
    in_folds = partial(search_folds, search, sources, covered=covered, workers=job.workers)
    patients, settings = search.patients, search.settings
    folds = in_folds(draw_folds(patients, settings), description="Validating")
    by_centre, centres = None, patients.centres
    if centres is not None and 1 < len(set(centres)) <= _MOST_CENTRES:
        numbers = centre_folds(centres)[None]
        by_centre = in_folds(numbers, description="Leaving centres out")
    units = {dose_column(name): "Gy" for name in (*settings.methods, WHOLE_REGION, SOURCES)}
    time_column = job.study.all_outcomes[patients.name].time_column
    return Modelling(patients, time_column, folds, by_centre, units, settings.seed)

"""A feature table's columns for the treated side and the other one."""

import pandas as pd

from dosevox.io.tables.files import find_column, has_column, match_ids
from dosevox.ntcp.models.dose_meaning import lateral_column, split_measure
from dosevox.structures.names import find_twin, side_of
from dosevox.study.cohort.cohort import Cohort, measured_sides
from dosevox.study.cohort.measures import metric_column
from dosevox.study.cohort.sides import read_sides


def with_lateral_columns(metrics: pd.DataFrame, cohort: Cohort | None) -> pd.DataFrame:
    """Left and right stay each patient's own. A mirrored study's models use the added columns."""
    if cohort is None or not cohort.study.cohort.ipsilateral:
        return metrics
    sides, added = pd.Series(_sides(cohort), dtype=object).reindex(metrics.index), {}
    measures = {name: parts for name in metrics if (parts := split_measure(name))}
    for name, (structure, metric) in measures.items():
        twin = find_twin(structure, {parts[0] for parts in measures.values()})
        if twin and (other := metric_column(twin, metric)) in metrics:
            own_side = sides == side_of(structure)
            for ipsilateral in ("left", "right"):
                is_own = own_side == (ipsilateral == side_of(structure))
                values = metrics[name].where(is_own, metrics[other]).where(sides.notna())
                added[lateral_column(name, ipsilateral)] = values
    return metrics.assign(**{name: added[name] for name in added if name not in metrics})


def _sides(cohort: Cohort) -> dict[str, str]:
    """Those that are clear. The others' cells stay empty, since no outcome is at stake here."""
    study, table, sides = cohort.study, cohort.table, {}
    if (column := study.cohort.side_column) and has_column(table, column):
        cells = table[find_column(table, column)]
        cells = cells.dropna() if study.cohort.side_from else cells
        sides = read_sides(cells.to_dict(), column, study.cohort.side_rules)[0]
    ids = match_ids(study.patients, cohort.sources)
    sides |= {ids[id]: own.side for id, own in study.patients.items() if own.side and id in ids}
    if structure := study.cohort.side_from:
        unknown = [source for id, source in cohort.sources.items() if id not in sides]
        sides |= measured_sides(unknown, structure, [])
    return sides

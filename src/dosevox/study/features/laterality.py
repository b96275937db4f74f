"""A feature table's columns for the treated side and the other one."""

import pandas as pd

from dosevox.io.tables.files import find_column, has_column
from dosevox.ntcp.models.dose_meaning import lateral_column, split_measure
from dosevox.structures.names import find_twin, side_of
from dosevox.study.cohort.cohort import Cohort
from dosevox.study.cohort.measures import metric_column
from dosevox.study.cohort.sides import read_sides


def with_lateral_columns(metrics: pd.DataFrame, cohort: Cohort | None) -> pd.DataFrame:
    """Left and right stay each patient's own. A mirrored study's models use the added columns."""
    column = cohort and cohort.study.cohort.side_column
    if not (cohort and column and has_column(cohort.table, column)):
        return metrics
    cells = cohort.table[find_column(cohort.table, column)].to_dict()
    sides = pd.Series(read_sides(cells, column, cohort.study.cohort.side_rules)[0], dtype=object)
    sides, added = sides.reindex(metrics.index), {}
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

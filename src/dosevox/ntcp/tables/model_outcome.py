"""A table's outcome, read as a finished model defines it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dosevox.clinical.outcome import Outcome
from dosevox.core.errors import DosevoxError
from dosevox.core.values import column_key, is_missing, yes_no
from dosevox.io.tables.files import find_column
from dosevox.ntcp.models.model import RegressionModel
from dosevox.ntcp.tables.outcomes import endpoint_text, event_outcome, table_outcome

_DEFINING = ("event_from", "events", "non_events")
_COMPETING = ("competing", "competing_column")


def model_outcome(
    model: RegressionModel,
    table: pd.DataFrame,
    column: str | None,
    coding: Mapping[str, Any],
    time: str | None = None,
) -> Outcome:
    """Read with the model's own coding. A stated one may translate it, but not change it."""
    if not (column := column or model.outcome):
        raise DosevoxError("The outcome's column is not known.", fix="Name it as outcome.")
    given = {name: value for name, value in coding.items() if np.size(value) and value is not None}
    stored = model.coding.keywords if model.coding else {}
    given["missing"] = [*stored.pop("missing", ()), *given.get("missing", ())]
    if model.kind in ("ordinal", "linear"):
        # A site may lack a grade.
        given["real_values"] = [*given.get("real_values", ()), *getattr(model, "grades", ())]
        is_graded = model.kind == "ordinal"
        return table_outcome(table, column, given, ordinal=is_graded, continuous=not is_graded)
    time = time or getattr(model, "time", None)
    own = {name: stored[name] for name in _DEFINING if name in stored}
    if not given.keys() & set(_COMPETING):
        given |= {name: stored[name] for name in _COMPETING if name in stored}
    cells = [c for c in table[find_column(table, column)].unique() if not is_missing(c)]
    # A column of no and yes under another name was coded by the site itself.
    is_recoded = column_key(column) != column_key(model.outcome) and None not in map(yes_no, cells)
    if model.coding is None or is_recoded or given.keys() & set(_DEFINING):
        read = event_outcome(table, column, given, time=time)
    else:
        return _as_stored(model, table, column, given | own, time)
    if model.coding is None or is_recoded:
        return read
    conflicts = len({own.get("event_from"), given.get("event_from")} - {None}) > 1
    with suppress(DosevoxError):  # The site's words are not the model's, so only it can read them.
        rest = {name: value for name, value in given.items() if name not in _DEFINING}
        expected = event_outcome(table, column, rest | own, time=time)
        conflicts |= (abs(expected.values - read.values) == 1).any()
    if conflicts:
        raise DosevoxError(
            f"The model predicts '{_event(model)}', but the event here is "
            f"'{endpoint_text(column, given)}'.",
            fix="Leave out event_from and events: the model file holds its coding.",
        )
    return read


def _as_stored(
    model: RegressionModel, table: pd.DataFrame, column: str, coding: Any, time: str | None
) -> Outcome:
    try:
        return event_outcome(table, column, coding, time=time)
    except DosevoxError as error:
        problem = error.problems[0]
        if not coding.keys() & set(_DEFINING):
            raise
        raise DosevoxError(
            f"The model's event is '{_event(model)}'. {problem.cause}",
            fix=f"{problem.fix} If this site writes the event otherwise, give that as events.",
            patient=problem.patient,
        ) from error


def _event(model: RegressionModel) -> str:
    coding = model.coding.keywords if model.coding else {}
    return endpoint_text(model.outcome or "grade", coding)

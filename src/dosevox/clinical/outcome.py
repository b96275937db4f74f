"""A column read as an outcome of one of the known kinds. No code is ever guessed."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dosevox.clinical.kinds import Kind, OutcomeKind, outcome_kind
from dosevox.clinical.outcome_column import MOST_GRADES, OutcomeColumn
from dosevox.clinical.unknown_codes import without_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import category, label, number, quoted, to_numbers, yes_no


@dataclass(frozen=True, eq=False)
class Outcome:
    """One value per patient, NaN where it is missing. Events are 1, and all others 0.

    A time-to-event outcome also has ``time``, and ``competing`` if other events can forestall it.
    """

    name: str
    kind: Kind
    values: Array
    time: Array | None = None
    competing: Array | None = None

    @property
    def traits(self) -> OutcomeKind:
        return outcome_kind(self.kind)

    @property
    def follow_up(self) -> Array:
        """The time of an outcome that must have one."""
        if self.time is None:
            raise DosevoxError(f"Outcome '{self.name}' has no time.", fix="Name its time column.")
        return self.time

    @property
    def known(self) -> Array:
        """Which patients have a value, and a time if one is needed."""
        missing = np.isnan(self.values)
        return ~missing if self.time is None else ~(missing | np.isnan(self.time))

    def take(self, rows: Any) -> "Outcome":
        """The outcome of some of the patients, chosen by position or by a mask."""
        time, competing = (None if x is None else x[rows] for x in (self.time, self.competing))
        return replace(self, values=self.values[rows], time=time, competing=competing)

    def require_variation(self) -> None:
        """Refuse an outcome that tells no patient from another."""
        values = self.values[self.known]
        if not values.size:
            raise DosevoxError(
                f"No patient has a value of outcome '{self.name}'.", fix="Fill in the column."
            )
        if np.ptp(values) > 0 or (self.time is not None and values[0] == 1):
            return
        state = "the event" if values[0] else "no event"
        raise DosevoxError(
            f"Outcome '{self.name}' has only one value: all {values.size} patients have "
            f"{state if self.traits.has_events else label(values[0])}.",
            fix="Check the column and its coding: the outcome must differ between patients.",
        )


def read_outcome(
    values: Iterable[Any],
    *,
    name: str = "outcome",
    time: Iterable[Any] | None = None,
    time_name: str = "time",
    event_from: float | None = None,
    events: Sequence[Any] = (),
    non_events: Sequence[Any] = (),
    competing: Sequence[Any] = (),
    missing: Sequence[Any] = (),
    real_values: Sequence[float] = (),
    continuous: bool = False,
    ordinal: bool = False,
    allow_constant: bool = False,
) -> Outcome:
    """Read a column as an outcome.

    0/1, yes/no and true/false are binary, and many distinct numbers are continuous. Anything else
    is refused, with each value's count, until the keywords say what it means.

    Parameters
    ----------
    values, time
        The column, and for a time-to-event outcome the time to the event or to censoring.
    name, time_name
        Their names, for messages.
    event_from
        The lowest grade that is an event.
    events, non_events, competing
        The values that mean an event, no event, and a competing event such as death.
    missing
        Codes for unknown. Empty cells and NA are always missing.
    real_values
        Values that look like codes for unknown, such as 9 or -1, but belong to the scale.
    continuous
        The numbers are a scale, however few of them occur.
    ordinal
        The numbers are ordered grades.
    allow_constant
        Accept an outcome that is the same in all patients.
    """
    if sum([event_from is not None, len(events) > 0, continuous, ordinal]) > 1:
        raise DosevoxError(
            f"Outcome '{name}' has more than one of event_from, events, continuous and ordinal.",
            fix="Keep one of them.",
        )
    if ((continuous or ordinal) and time is not None) or (competing and time is None):
        raise DosevoxError(
            f"Outcome '{name}' cannot be {'ordinal' if ordinal else 'continuous'} and have a time."
            if time is not None
            else f"Outcome '{name}' has competing events but no time.",
            fix="A time-to-event outcome has a time column, and a column that marks the events.",
        )
    cells = without_codes(values, missing)
    rivals = {category(value) for value in competing}
    is_rival = np.array([cell is not None and category(cell) in rivals for cell in cells], bool)
    column = OutcomeColumn(
        name, [None if r else cell for cell, r in zip(cells, is_rival, strict=True)]
    )

    kind: Kind = "binary"
    if len(events):
        coded = column.by_listing(events, non_events, real_values)
    elif event_from is not None:
        coded = column.by_threshold(event_from, real_values)
    elif ordinal:
        kind, coded = "ordinal", column.as_grades(real_values)
    elif not continuous and column.is_yes_no():
        coded = column.coded(yes_no)
    elif continuous or (time is None and column.is_scale()):
        kind, coded = "continuous", to_numbers(column.cells, name=name)
        column.refuse_codes(real_values, lambda cell: "a value of the scale")
    else:
        raise column.undecided(timed=time is not None)

    coded[is_rival] = 0
    outcome = Outcome(name, kind, coded)
    if time is not None:
        times = _read_times(time, time_name, len(cells))
        outcome = Outcome(name, "survival", coded, times, is_rival if rivals else None)
    if not allow_constant:
        outcome.require_variation()
    return outcome


def array_outcome(
    values: Iterable[Any],
    *,
    time: Iterable[Any] | None = None,
    continuous: bool = False,
    ordinal: bool = False,
) -> Outcome:
    """Read an outcome that a program passes. Its numbers are meant: none is a code for unknown."""
    cells = _ranks(values) if ordinal else list(values)
    distinct = sorted(set(cells), key=label)
    stated = continuous or ordinal
    if not stated and all(yes_no(cell) is not None for cell in distinct):
        return read_outcome(cells, time=time)
    grades = len(distinct) <= min(MOST_GRADES, 0.7 * len(cells)) and not any(
        (number(cell) or 0) % 1 for cell in distinct
    )
    if not stated and (time is not None or (grades and len(distinct) > 1)):
        raise DosevoxError(
            f"The outcome holds {quoted(map(label, distinct))}, and events are never guessed.",
            fix="Give 1 or True for an event, as in `grade >= 2`"
            + (
                "; ordinal=True for grades; or continuous=True for a scale."
                if time is None
                else "."
            ),
        )
    meant = to_numbers(distinct, name="outcome").tolist()
    return read_outcome(
        cells, time=time, real_values=meant, continuous=continuous or not stated, ordinal=ordinal
    )


def _ranks(values: Any) -> list[Any]:
    """The cells, with pandas' ordered categories replaced by their places."""
    if not getattr(getattr(values, "dtype", None), "ordered", False):
        return list(values)
    grades, cells = list(values.dtype.categories), list(values)
    if absent := [label(grade) for grade in grades if grade not in set(cells)]:
        raise DosevoxError(
            f"No patient has grade {quoted(absent)} of the outcome.",
            fix="Check the grades, and drop those that are not used: remove_unused_categories().",
        )
    return [grades.index(cell) for cell in cells]


def _read_times(values: Iterable[Any], name: str, patients: int) -> Array:
    times = to_numbers(values, name=name)
    if times.size != patients:
        raise DosevoxError(f"There are {times.size} times for {patients} patients.")
    if (times < 0).any():
        raise DosevoxError(
            f"Column '{name}' holds negative times: {quoted(map(label, times[times < 0]))}.",
            fix="Correct them, or leave unknown times empty.",
        )
    return times

"""A column read as a binary, continuous or time-to-event outcome. No code is ever guessed."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dosevox.clinical.kinds import Kind, OutcomeKind, outcome_kind
from dosevox.clinical.unknown_codes import suspected_codes, without_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import UNKNOWN_WORDS, category, label, number, quoted, to_numbers, yes_no

_MOST_GRADES = 10
_WHERE = "(a key of the outcome in study.toml, a keyword in Python, or a command's option)"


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
    allow_constant
        Accept an outcome that is the same in all patients.
    """
    if sum([event_from is not None, len(events) > 0, continuous]) > 1:
        raise DosevoxError(
            f"Outcome '{name}' has more than one of event_from, events and continuous.",
            fix="Keep one of them.",
        )
    if (continuous and time is not None) or (competing and time is None):
        raise DosevoxError(
            f"Outcome '{name}' cannot be continuous and have a time."
            if continuous
            else f"Outcome '{name}' has competing events but no time.",
            fix="A time-to-event outcome has a time column, and a column that marks the events.",
        )
    cells = without_codes(values, missing)
    rivals = {category(value) for value in competing}
    is_rival = np.array([cell is not None and category(cell) in rivals for cell in cells], bool)
    column = _Column(name, [None if r else cell for cell, r in zip(cells, is_rival, strict=True)])

    kind: Kind = "binary"
    if len(events):
        coded = column.by_listing(events, non_events, real_values)
    elif event_from is not None:
        coded = column.by_threshold(event_from, real_values)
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
    values: Iterable[Any], *, time: Iterable[Any] | None = None, continuous: bool = False
) -> Outcome:
    """Read an outcome that a program passes. Its numbers are meant: none is a code for unknown."""
    cells = list(values)
    distinct = sorted(set(cells), key=label)
    if not continuous and all(yes_no(cell) is not None for cell in distinct):
        return read_outcome(cells, time=time)
    grades = len(distinct) <= min(_MOST_GRADES, 0.7 * len(cells)) and not any(
        (number(cell) or 0) % 1 for cell in distinct
    )
    if not continuous and (time is not None or (grades and len(distinct) > 1)):
        raise DosevoxError(
            f"The outcome holds {quoted(map(label, distinct))}, and events are never guessed.",
            fix="Give 1 or True for an event, as in `grade >= 2`"
            + (", or pass continuous=True for a scale." if time is None else "."),
        )
    meant = to_numbers(distinct, name="outcome").tolist()
    return read_outcome(cells, time=time, real_values=meant, continuous=True)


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


class _Column:
    """An outcome's cells, None where missing, and the ways to read them."""

    def __init__(self, name: str, cells: list[Any]) -> None:
        self.name = name
        self.cells = cells
        counts = Counter(category(cell) for cell in cells if cell is not None)
        order = sorted(counts, key=lambda word: (number(word) is None, number(word) or 0, word))
        self.counts = {word: counts[word] for word in order}
        self.numbers = np.array([x for x in map(number, order) if x is not None])

    def coded(self, reading: Callable[[str], Any]) -> Array:
        codes = {word: reading(word) for word in self.counts}
        return np.array([np.nan if c is None else codes[category(c)] for c in self.cells], float)

    def is_yes_no(self) -> bool:
        return all(yes_no(word) is not None for word in self.counts)

    def is_scale(self) -> bool:
        if self.numbers.size > _MOST_GRADES:
            return True
        # In a small cohort a scale shows itself by values that hardly repeat and are no grades.
        plain = np.setdiff1d(self.numbers, suspected_codes(self.numbers))
        unlike_grades = (plain % 1 != 0).any() or (abs(plain) > _MOST_GRADES).any()
        return bool(plain.size >= max(5, 0.7 * sum(self.counts.values())) and unlike_grades)

    def by_threshold(self, event_from: float, real_values: Sequence[float]) -> Array:
        if words := [word for word in self.counts if number(word) is None]:
            raise DosevoxError(
                f"event_from needs numbers, but outcome '{self.name}' holds {self.tally()}.",
                fix=f'Write grades as numbers, list codes for unknown as missing = ["{words[0]}"], '
                f"or name the events as events = [...] {_WHERE}.",
            )
        self.refuse_codes(real_values, lambda x: "event" if float(x) >= event_from else "no event")
        return self.coded(lambda word: float(word) >= event_from)

    def by_listing(
        self, events: Sequence[Any], non_events: Sequence[Any], real_values: Sequence[float]
    ) -> Array:
        yes, no = ({category(value) for value in values} for values in (events, non_events))
        if yes & no:
            raise DosevoxError(
                f"{quoted(yes & no)} of outcome '{self.name}' is in both events and non_events.",
                fix="Remove it from one of them.",
            )
        others = [word for word in self.counts if word not in yes | no]
        words = {word for word in others if number(word) is None}
        if (others and no) or (words and len(others) > 1) or words & (UNKNOWN_WORDS - {"-"}):
            tally = self.tally(lambda w: "event" if w in yes else "no event" if w in no else "?")
            raise DosevoxError(
                f"Outcome '{self.name}' holds values whose meaning is not stated: {tally}.",
                fix=f"List each value under events, non_events or missing {_WHERE}.",
            )
        stated = [x for x in map(number, yes | no) if x is not None]
        self.refuse_codes([*real_values, *stated], lambda w: "event" if w in yes else "no event")
        return self.coded(lambda word: word in yes)

    def refuse_codes(self, real_values: Sequence[float], reading: Callable[[str], str]) -> None:
        codes = [label(x) for x in suspected_codes(self.numbers) if x not in real_values]
        if not codes:
            return
        few = len(self.counts) <= _MOST_GRADES + len(codes)
        tally = self.tally(
            lambda w: "unknown?" if w in codes else reading(w), None if few else codes
        )
        listed = ", ".join(codes)
        raise DosevoxError(
            f"In outcome '{self.name}', {listed} may be a code for unknown. It holds {tally}.",
            fix=f"Set missing = [{listed}] to exclude those patients, or real_values = [{listed}] "
            f"if that is a true value {_WHERE}.",
        )

    def undecided(self, *, timed: bool) -> DosevoxError:
        codes = [label(code) for code in suspected_codes(self.numbers)]
        values = [word for word in self.counts if word not in codes]
        if self.numbers.size < len(self.counts):
            fixes = [f'Name the events, as in events = ["{values[-1]}"]']
            fixes += ["list words for unknown under missing"] * (len(values) > 2)
            tally = self.tally()
        else:
            threshold = values[min(2, len(values) - 1)]
            fixes = [f"Set event_from = {threshold} (or another lowest event) or events = [...]"]
            fixes += ["set continuous = true if it is a scale"] * (not timed)
            fixes += [f"set missing = [{', '.join(codes)}] if that means unknown"] * bool(codes)
            tally = (
                f"{self.tally()}. With event_from = {threshold} they would read as "
                + ", ".join(
                    f"{word}: {'event' if float(word) >= float(threshold) else 'no event'}"
                    for word in values[: 2 * _MOST_GRADES]
                )
            )
        return DosevoxError(
            f"It is not clear which values of outcome '{self.name}' are events. It holds {tally}.",
            fix=f"{'; '.join(fixes)} {_WHERE}.",
        )

    def tally(
        self, reading: Callable[[str], str] | None = None, words: Sequence[str] | None = None
    ) -> str:
        words = words or list(self.counts)
        parts = []
        for word in words[: 2 * _MOST_GRADES]:
            count = f"{self.counts[word]} patient{'s' * (self.counts[word] > 1)}"
            shown = word if number(word) is not None else f"'{word}'"
            parts.append(f"{shown} ({count}: {reading(word)})" if reading else f"{shown} ({count})")
        return ", ".join(parts) + (" and more" if len(words) > len(parts) else "")

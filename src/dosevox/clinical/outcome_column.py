"""The ways to read an outcome's cells, and the messages where their meaning is unclear."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dosevox.clinical.unknown_codes import suspected_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.values import UNKNOWN_WORDS, category, label, number, quoted, yes_no

MOST_GRADES = 10
_MOST_ORDINAL_GRADES = 30
_HIGHEST_TOXICITY = 5
_EVENT_WORDS = frozenset(
    {"+", "pos", "positive", "present", "event", "dead", "death", "died", "deceased", "toxicity"}
    | {"severe", "relapse", "recurrence", "progression", "failure"}
)
_WHERE = "(a key of the outcome in study.toml, a keyword in Python, or a command's option)"


class OutcomeColumn:
    """An outcome's cells, with None where one is missing."""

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
        if self.numbers.size > MOST_GRADES:
            return True
        # In a small cohort a scale shows itself by values that hardly repeat and are no grades.
        plain = np.setdiff1d(self.numbers, suspected_codes(self.numbers))
        unlike_grades = (plain % 1 != 0).any() or (abs(plain) > MOST_GRADES).any()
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

    def as_grades(self, real_values: Sequence[float]) -> Array:
        if self.numbers.size < len(self.counts):
            raise DosevoxError(
                f"Grades must be numbers, but outcome '{self.name}' holds {self.tally()}.",
                fix=f"Number the grades in their order, and list codes for unknown under missing "
                f"{_WHERE}.",
            )
        if self.numbers.size > _MOST_ORDINAL_GRADES:
            raise DosevoxError(
                f"Outcome '{self.name}' has {self.numbers.size} different values, and an ordinal "
                f"one may have {_MOST_ORDINAL_GRADES}.",
                fix=f"Set continuous = true in place of ordinal {_WHERE}.",
            )
        self.refuse_codes(real_values, lambda word: "a grade")
        grades = self.numbers
        if grades.size and np.isin(grades, range(_HIGHEST_TOXICITY + 1)).all():
            absent = np.setdiff1d(np.arange(grades[0], grades[-1]), [*grades, *real_values])
            if listed := ", ".join(map(label, absent)):
                raise DosevoxError(
                    f"No patient has grade {listed} of outcome '{self.name}', so its risk cannot "
                    f"be estimated. The outcome holds {self.tally()}.",
                    fix="Check the grades. If they are right, merge or renumber them to close the "
                    f"gap, or, for a table, set real_values = [{listed}] to go on without it.",
                )
        return self.coded(float)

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
        few = len(self.counts) <= MOST_GRADES + len(codes)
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
            # The order of the alphabet says nothing, and a wrong guess would invert the outcome.
            likely = [word for word in values if word in _EVENT_WORDS or yes_no(word)] or ["..."]
            fixes = [f"Name the events, as in events = {json.dumps(likely, ensure_ascii=False)}"]
            fixes += ["list words for unknown under missing"] * (len(values) > 2)
            tally = self.tally()
        else:
            threshold = values[min(2, len(values) - 1)]
            fixes = [f"Set event_from = {threshold} (or another lowest event) or events = [...]"]
            if len(values) == 2 and "0" not in values:  # Some code yes as 1, and no as 2.
                fixes = [
                    f"Look up which value is the event, and set events = [{values[0]}] or "
                    f"events = [{values[1]}] (or event_from = {threshold}, if they are grades)"
                ]
            fixes += ["set ordinal = true for ordered grades"] * (not timed)
            fixes += ["set continuous = true if it is a scale"] * (not timed)
            fixes += [f"set missing = [{', '.join(codes)}] if that means unknown"] * bool(codes)
            tally = (
                f"{self.tally()}. With event_from = {threshold} they would read as "
                + ", ".join(
                    f"{word}: {'event' if float(word) >= float(threshold) else 'no event'}"
                    for word in values[: 2 * MOST_GRADES]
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
        for word in words[: 2 * MOST_GRADES]:
            count = f"{self.counts[word]} patient{'s' * (self.counts[word] > 1)}"
            shown = word if number(word) is not None else f"'{word}'"
            parts.append(f"{shown} ({count}: {reading(word)})" if reading else f"{shown} ({count})")
        return ", ".join(parts) + (" and more" if len(words) > len(parts) else "")

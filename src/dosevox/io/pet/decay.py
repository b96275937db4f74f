"""How much of the injected activity was left at the moment that a PET slice's values refer to."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time

from pydicom.valuerep import DA, DT, TM

from dosevox.io.pet.tags import PetFacts, PetTags, supply

_DAY_S = 86_400
_SIEMENS_START, _GE_START = 0x00711022, 0x0009100D
_MOST_HALF_LIVES = 6


@dataclass(frozen=True)
class _Moment:
    """Seconds since midnight, and the day's number where it is known."""

    seconds: float
    day: int | None = None

    def later(self, seconds: float) -> "_Moment":
        return _Moment(self.seconds + seconds, self.day)

    def since(self, other: "_Moment") -> float:
        """For moments of one scan, hours apart at most. Anonymisers change dates unevenly."""
        return (self.seconds - other.seconds + _DAY_S / 2) % _DAY_S - _DAY_S / 2


def first_acquired(slices: list[PetTags]) -> PetTags:
    """The slice whose bed position was scanned first."""
    timed = [(moment, tags) for tags in slices if (moment := _moment(tags, "Acquisition"))]
    return min(timed, key=lambda pair: pair[0].since(timed[0][0]))[1] if timed else slices[0]


def remaining_share(tags: PetTags, facts: PetFacts) -> float:
    """The share of the injected activity against which the slice's values are measured."""
    correction = tags.required("DecayCorrection").upper()
    if correction == "ADMIN":
        return 1.0
    if correction not in ("START", "NONE"):
        raise tags.refusal(
            f"The PET's DecayCorrection is {correction}, not START, ADMIN or NONE.",
            "Export the PET again.",
        )
    if (half_life_s := tags.number("RadionuclideHalfLife")) is None:
        raise tags.absence("RadionuclideHalfLife")
    rate = math.log(2) / half_life_s
    if correction == "START":
        elapsed_s = _uptake_s(tags, facts, half_life_s, _start(tags, rate))
    else:
        own, first = _moment(tags, "Acquisition"), _moment(tags.first or tags, "Acquisition")
        if own is None or first is None:
            raise tags.absence("AcquisitionTime")
        if (mean_count_s := _mean_count_s(tags, rate)) is None:
            raise tags.absence("ActualFrameDuration")
        elapsed_s = _uptake_s(tags, facts, half_life_s, first) + own.since(first) + mean_count_s
    return math.exp(-rate * elapsed_s)


def _start(tags: PetTags, rate: float) -> _Moment | None:
    """The moment to which a START series is corrected. Post-processing can overwrite SeriesTime."""
    if stated := _date_time(tags, _SIEMENS_START) or _date_time(tags, _GE_START):
        return stated
    series, own = _moment(tags, "Series"), _moment(tags, "Acquisition")
    first = _moment(tags.first or tags, "Acquisition")
    if own is None or first is None:
        return series
    if series and abs(series.since(first)) < 1:
        return first
    # GE counts FrameReferenceTime to the frame's start, and the others to its mean count rate.
    is_ge = re.match(r"GE(MS|HC)?\b", tags.text("Manufacturer").upper())
    into_frame_s = 0.0 if is_ge else _mean_count_s(tags, rate)
    offset_ms = tags.number("FrameReferenceTime")
    if into_frame_s is not None and (offset_ms or (is_ge and tags.text("FrameReferenceTime"))):
        return own.later(into_frame_s - (offset_ms or 0) / 1000)
    return series if series and series.since(first) < 0 else first


def _mean_count_s(tags: PetTags, rate: float) -> float | None:
    """When, within its frame, the decaying count rate equalled its mean over the frame."""
    if (duration_ms := tags.number("ActualFrameDuration")) is None:
        return None
    decay = rate * duration_ms / 1000
    return math.log(decay / -math.expm1(-decay)) / rate


def _uptake_s(tags: PetTags, facts: PetFacts, half_life_s: float, start: _Moment | None) -> float:
    if facts.uptake_min is not None:
        return 60 * facts.uptake_min
    if start is None:
        raise tags.refusal(
            "The PET has no usable AcquisitionTime (0008,0032) or SeriesTime (0008,0031).",
            supply("uptake_min"),
        )
    injection = _date_time(tags, "RadiopharmaceuticalStartDateTime")
    injection = injection or _moment(tags, "RadiopharmaceuticalStart")
    if injection is None:
        raise tags.absence("RadiopharmaceuticalStartTime", "uptake_min")
    longest_s = max(_MOST_HALF_LIVES * half_life_s, 1800)
    if longest_s < _DAY_S:  # The times of day decide, across midnight too.
        uptake_s = (start.seconds - injection.seconds + 1) % _DAY_S - 1
    elif start.day is None or injection.day is None:
        raise tags.absence("RadiopharmaceuticalStartDateTime", "uptake_min")
    else:
        uptake_s = (start.day - injection.day) * _DAY_S + start.seconds - injection.seconds
    if not -1 <= uptake_s <= longest_s:
        raise tags.refusal(
            "The PET's RadiopharmaceuticalStartTime lies after the scan's start, or over "
            f"{_MOST_HALF_LIVES} half-lives before it.",
            supply("uptake_min"),
        )
    return uptake_s


def _moment(tags: PetTags, event: str) -> _Moment | None:
    """The moment in a pair of tags such as SeriesTime and SeriesDate."""
    clock = date = None
    with suppress(ValueError):  # Also raised for the injection's date, which has no tag.
        clock = TM(tags.text(f"{event}Time").replace(":", ""))
        date = DA(tags.text(f"{event}Date"))
    return _Moment(_seconds(clock), date.toordinal() if date else None) if clock else None


def _date_time(tags: PetTags, key: str | int) -> _Moment | None:
    """A tag with both date and time, on the scanner's clock."""
    with suppress(ValueError):
        if re.match(r"\d{12}", text := tags.text(key)):
            stated: datetime = DT(text)
            if stated.tzinfo and (zone := tags.text("TimezoneOffsetFromUTC")):
                local = datetime.fromisoformat(stated.isoformat())
                stated = local.astimezone(datetime.strptime(zone, "%z").tzinfo)
            return _Moment(_seconds(stated), stated.toordinal())
    return None


def _seconds(clock: datetime | time) -> float:
    return 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6

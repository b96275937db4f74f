"""What the values of an outcome's column mean."""

from dataclasses import dataclass

from dosevox.core.options import Options, option

Codes = tuple[bool | float | str, ...]


@dataclass(frozen=True, kw_only=True)
class OutcomeCoding(Options):
    """The keywords of `read_outcome`, which are also keys of ``[outcome]`` and commands' flags."""

    event_from: float | None = option(None, "The lowest grade that is an event.")
    events: Codes = option((), "The values that are events.")
    non_events: Codes = option((), "The values that are not events.")
    competing: Codes = option((), "The values that mark a competing event, such as death.")
    missing: Codes = option((), "Codes for unknown. Empty cells and NA are always missing.")
    real_values: tuple[float, ...] = option(
        (), "True values that look like codes for unknown, such as 9 or -1, or like another unit."
    )
    continuous: bool = option(False, "The numbers are a scale, however few of them occur.")
    ordinal: bool = option(False, "The numbers are ordered grades, analysed by proportional odds.")

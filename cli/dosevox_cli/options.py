"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from dosevox.core.options import Option, Options

Command: TypeAlias = Callable[..., None]
# The options of a group that were given, as keywords for the function that does the work.
Keywords: TypeAlias = dict[str, Any]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")]
Keep = Annotated[
    list[str] | None,
    typer.Option(metavar="ID", help="A patient whose odd dose is right. Repeat for several."),
]
Jobs = Annotated[
    int | None,
    typer.Option("--jobs", "-j", metavar="N", help="Cores to use. [default: all available]"),
]


def listed(given: Iterable[str] | None) -> list[str]:
    """Repeated and comma-separated values as one list."""
    return [word.strip() for text in given or () for word in text.split(",") if word.strip()]


def with_options(
    parameter: str, group: type[Options], *, only: Collection[str] = (), **defaults: Any
) -> Callable[[Command], Command]:
    """Give a command a flag for each option of a group, in the place of one `Keywords` parameter.

    ``defaults`` are those of the function that does the work, where they differ from the group's.
    """
    options = [option for name, option in group.declared().items() if not only or name in only]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            given = {}
            for option in options:
                if (value := arguments.pop(option.name)) is not None:
                    given[option.name] = option.checked(listed(value) if option.is_list else value)
            command(**arguments, **{parameter: given})

        flags = [_flag(option, defaults.get(option.name, option.default)) for option in options]
        parameters = [
            each.replace(kind=each.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for each in (flags if own.name == parameter else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _flag(option: Option, default: Any) -> inspect.Parameter:
    is_plain = option.kind in (bool, int, float)
    kind = list[str] if option.is_list else option.kind if is_plain else str
    flags = option.flags
    if default is False:  # It needs no --no- twin.
        flags = flags or (f"--{option.name.replace('_', '-')}",)
    text = option.help
    if option.allowed:
        text += f" {'Any' if option.is_list else 'One'} of {', '.join(map(str, option.allowed))}."
    if option.is_list:
        text += " Repeat, or separate with commas."
        default = ", ".join(map(str, default or ()))
    if default not in (None, "") and default is not False:
        text += f" [default: {default}]"
    annotation = Annotated[kind | None, typer.Option(*flags, help=text, show_default=False)]  # type: ignore[valid-type]
    return inspect.Parameter(
        option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )

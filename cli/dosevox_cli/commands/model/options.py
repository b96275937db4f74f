"""The options that the model commands share, and how their words become arguments."""

import fnmatch
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dosevox.core.errors import DosevoxError

if TYPE_CHECKING:
    import pandas as pd

_MOST_LISTED = 20


def words(flag: str, metavar: str, text: str) -> Any:
    """An option that may be repeated."""
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Words = list[str] | None
ModelName = Annotated[str, typer.Argument(help="A model file, or the name of a published model.")]
EventFrom = Annotated[
    float | None, typer.Option(metavar="GRADE", help="The lowest grade that is an event.")
]
Events = Annotated[Words, words("--events", "VALUES", "The outcome's values that are events.")]
NonEvents = Annotated[Words, words("--non-events", "VALUES", "Its values that are not.")]
Missing = Annotated[Words, words("--missing", "VALUES", "Its codes for unknown.")]
RealValues = Annotated[
    Words, words("--real-values", "VALUES", "Its values that only look like such codes.")
]
Centre = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of centres.")]
Bootstraps = Annotated[int, typer.Option(metavar="N", help="Bootstrap resamples.")]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seeds all random draws.")]
OutFolder = Annotated[
    Path, typer.Option("--out", "-o", metavar="DIR", help="The folder to write into.")
]
Dvhs = Annotated[
    Path | None,
    typer.Option(
        "--dvh",
        metavar="FILE",
        help="For an LKB model: a table of patient_id, dose_gy and cumulative volume_percent, "
        "or a study file with --structure.",
    ),
]
Structure = Annotated[
    str | None, typer.Option(metavar="NAME", help="The organ, if --dvh is a study file.")
]
Cohort = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For a voxel model: the folder of patients' folders."),
]
SideColumn = Annotated[
    str, typer.Option(metavar="COLUMN", help="For a mirrored model: left or right.")
]
Columns = Annotated[
    Words, words("--column", "PREDICTOR=COLUMN", "Where the table has another name.")
]
Reading = Annotated[
    Words,
    words(
        "--read", "KEY=VALUE", "How to read folders: a key of [patients.<id>], as dose_unit=cGy."
    ),
]
Extrapolate = Annotated[
    bool, typer.Option("--extrapolate", help="Accept values far outside the model's range.")
]


def listed(given: Words) -> list[str]:
    """Repeated and comma-separated values as one list."""
    return [word.strip() for text in given or () for word in text.split(",") if word.strip()]


def pairs(given: Words, flag: str) -> dict[str, str]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise DosevoxError(f"{flag} got '{wrong[0]}'.", fix="Write it as NAME=VALUE.")
    return {
        name.strip(): value.strip() for name, _, value in (t.partition("=") for t in given or ())
    }


def outcome_coding(
    event_from: float | None, events: Words, non_events: Words, missing: Words, real_values: Words
) -> dict[str, Any]:
    from dosevox.core.values import to_numbers

    return {
        "event_from": event_from,
        "events": listed(events),
        "non_events": listed(non_events),
        "missing": listed(missing),
        "real_values": to_numbers(listed(real_values), name="--real-values").tolist(),
    }


def matching_columns(
    table: "pd.DataFrame", given: Words, spared: Iterable[str | None] = ()
) -> list[str]:
    """Names as they are, and for a pattern such as V* the columns that match and aren't spared."""
    from dosevox.io.tables.files import find_column, has_column

    aside = {find_column(table, name) for name in spared if name}
    names = []
    for text in given or ():
        for word in [text] if has_column(table, text) else listed([text]):
            if has_column(table, word) or not set(word) & set("*?"):
                names.append(find_column(table, word))
                continue
            found = [c for c in table if fnmatch.fnmatchcase(c.casefold(), word.casefold())]
            if not found:
                raise DosevoxError(f"No column matches '{word}'.", fix="Check the pattern.")
            names += [column for column in found if column not in aside]
    return list(dict.fromkeys(names))


def renamed(table: "pd.DataFrame", given: Words) -> "pd.DataFrame":
    """The table with a copy of each named column under its predictor's name."""
    from dosevox.io.tables.files import find_column

    named = pairs(given, "--column")
    return table.assign(
        **{name: table[find_column(table, column)] for name, column in named.items()}
    )


def read_curves(path: Path, structure: str | None, jobs: int | None) -> Any:
    if path.suffix.lower() != ".toml":
        return path
    if structure is None:
        raise DosevoxError("--dvh is a study file.", fix="Name the organ with --structure.")
    from dosevox.study.cohort.dvhs import cohort_dvhs

    return cohort_dvhs(path, structure, n_jobs=jobs)


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[Path | str | None]) -> None:
    sources = [Path(path) for path in inputs if path and Path(path).exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(source) for source in sources):
            raise DosevoxError(
                "This input would be overwritten.", file=output, fix="Give another --out."
            )


def list_patients(reasons: Mapping[str, str], state: str, where: Path | None) -> None:
    """Name the patients on standard error: all of them, unless a file does."""
    if reasons:
        shown = list(reasons.items())[: _MOST_LISTED if where else None]
        lines = [f"{state}: {len(reasons)}", *(f"  {patient}: {why}" for patient, why in shown)]
        lines += [f"  ... all are listed in {where}"] * (len(shown) < len(reasons))
        typer.echo("\n".join(lines), err=True)


@contextmanager
def without_patient_warnings() -> Iterator[None]:
    """The commands list those patients themselves, and in full."""
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"\d+ patients were left out|Some predictors have no value"
        )
        yield

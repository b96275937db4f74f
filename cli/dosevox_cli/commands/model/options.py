"""The options that the model commands share, and how their words become arguments."""

import re
import warnings
from collections.abc import Iterator, Mapping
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
Centre = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of centres.")]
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
Categorical = Annotated[Words, words("--categorical", "COLUMNS", "Their numbers are categories.")]
SecondContours = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The same features from other contours, for the ICC filter."),
]
CompetingColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A 0/1 column of the competing event.")
]
Time = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="For a time to event: the column of times.")
]
Horizon = Annotated[
    float | None,
    typer.Option(metavar="TIME", help="For a time to event: the risk is by this time."),
]
AllowProtective = Annotated[
    Words,
    words("--allow-protective", "COLUMNS", "Organ doses that may lower the risk. '*' frees all."),
]
EVENT_CODING = ("event_from", "events", "non_events", "missing", "real_values")


def pairs(given: Words, flag: str) -> dict[str, str]:
    if wrong := [text for text in given or () if "=" not in text]:
        raise DosevoxError(f"{flag} got '{wrong[0]}'.", fix="Write it as NAME=VALUE.")
    return {
        name.strip(): value.strip() for name, _, value in (t.partition("=") for t in given or ())
    }


def check_out(command: str, out: Path, *inputs: Path | str | None) -> None:
    from dosevox.report.models.folders import check_folder

    check_folder(command, out, inputs)


def list_patients(reasons: Mapping[str, str], state: str, where: Path | None) -> None:
    """Name the patients on standard error: all of them, unless a file does."""
    if reasons:
        shown = list(reasons.items())[: _MOST_LISTED if where else None]
        lines = [f"{state}: {len(reasons)}", *(f"  {patient}: {why}" for patient, why in shown)]
        lines += [f"  ... all are listed in {where}"] * (len(shown) < len(reasons))
        typer.echo("\n".join(lines), err=True)


def show(table: "pd.DataFrame") -> None:
    typer.echo(table.to_string(index=False, float_format="{:.4g}".format, na_rep="-"))


def show_performance(figures: Mapping[str, Any]) -> None:
    from dosevox.report.models.performance import score_names, verdict
    from dosevox.report.wording import fixed

    score, title = score_names(figures)
    for name, value in figures.items():
        if not name.endswith("_ci"):
            label = re.sub(r"(slope|brier)_", r"\1, ", name).replace(f"{score}_", f"{title}, ")
            typer.echo(f"{label[0].upper()}{label[1:].replace('_', ' ')}: {fixed(value, 3)}")
    typer.echo(verdict(figures))


@contextmanager
def plain_warnings() -> Iterator[None]:
    """Print warnings as notes, but for those of patients, whom the commands list in full."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", UserWarning)
        warnings.filterwarnings("ignore", r"\d+ patients were left out|Some predictors have no")
        yield
    for warning in caught:
        typer.echo(f"Note: {warning.message}", err=True)

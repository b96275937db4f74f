"""Reading a study file."""

import re
import tomllib
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dosevox.core.errors import DosevoxError, Problem, raise_problems
from dosevox.io.tables.cells import decode
from dosevox.study.settings.messages import UNKNOWN_KEY
from dosevox.study.settings.study import Study

STUDY_FILE = "study.toml"
_MAX_BYTES = 20 * 2**20
_HINTS = (
    ("\u00a0", "Replace the non-breaking spaces with plain ones."),
    (r"[“”‘’]", "Use straight quotes."),
    (r'"[^"]*\\', "Write paths with / or put them in 'single quotes'."),
    (r"=\s*(True|False|TRUE|FALSE|yes|no)\b", "Write true or false, in lower case."),
    (r"=\s*\d+,\d", "Write decimals with a point."),
)


def load_study(path: str | PathLike[str]) -> Study:
    """Read a study file, or the ``study.toml`` in a folder. All its problems are listed at once.

    Parameters
    ----------
    path
        The file or its folder.

    Returns
    -------
    Study
        Its settings, with defaults filled in and paths made absolute.

    Examples
    --------
    >>> dv.load_study("demo/study.toml").analysis.permutations
    """
    study, problems = read_study(path)
    raise_problems(problems)
    return study


def as_study(study: Study | str | PathLike[str]) -> Study:
    return study if isinstance(study, Study) else load_study(study)


def read_study(path: str | PathLike[str]) -> tuple[Study, list[Problem]]:
    """A study less its unknown keys, and their problems, so that the inputs can be checked too."""
    file = Path(path).absolute()
    file = file / STUDY_FILE if file.is_dir() else file
    data = _read_toml(file)
    context = {"file": file, "folder": file.parent}
    try:
        return Study.model_validate(data, context=context), []
    except DosevoxError as error:
        found = error.__cause__.errors() if isinstance(error.__cause__, ValidationError) else []
        if not found or any(item["type"] not in UNKNOWN_KEY for item in found):
            raise
        problems = list(error.problems)
    for *parents, key in (item["loc"] for item in found):
        section: Any = data
        for parent in parents:
            section = section[parent]
        del section[key]
    try:
        return Study.model_validate(data, context=context), problems
    except DosevoxError as error:
        raise DosevoxError.listing([*problems, *error.problems]) from error


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_BYTES + 1)
    except OSError as error:
        raise DosevoxError(
            f"Cannot read the study file: {error.strerror}.",
            file=file,
            fix="Check the path, or write a study file with: dosevox init FOLDER",
        ) from error
    if len(content) > _MAX_BYTES:
        raise DosevoxError("This is too large for a study file.", file=file, fix="Check the path.")
    text = decode(content, file).replace("\r\n", "\n").replace("\r", "\n")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip()[:120] if number else ""
        hints = [hint for pattern, hint in _HINTS if re.search(pattern, line)]
        raise DosevoxError(
            f"This is not valid TOML: {error}{f': {line}' if line else '.'}",
            file=file,
            fix=hints[0]
            if hints
            else "Write key = value, with text and keys that hold spaces in quotes, and each key "
            "and section once.",
        ) from error

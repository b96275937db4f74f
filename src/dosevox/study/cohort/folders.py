"""The patients' folders, and their join with the table's ids."""

import re
from collections.abc import Iterable
from pathlib import Path

from dosevox.core.errors import DosevoxError, Problem
from dosevox.core.values import nearest
from dosevox.results.study_result import MANIFEST_FILE, SUMMARY_FILE

MAX_PATIENTS = 100_000
CACHE_SUFFIX = ".cache"
_SYSTEM_FOLDERS = ("__MACOSX", "__pycache__", "$RECYCLE.BIN", "System Volume Information", "@eaDir")
# Suggestions cost ids times folders, and help only where few are unmatched.
_MOST_SUGGESTIONS = 10_000


def patient_folders(root: Path) -> dict[str, Path]:
    """The folders below ``root`` by name, less hidden ones and results."""
    try:
        paths = sorted(path for path in root.iterdir() if path.is_dir())
    except OSError as error:
        raise DosevoxError(
            f"Cannot open the patients' folder: {error.strerror}.",
            file=root,
            fix="Give the folder that holds one folder per patient.",
        ) from error
    if len(paths) > MAX_PATIENTS:
        raise DosevoxError(
            f"There are {len(paths):,} folders, and a study can have {MAX_PATIENTS:,} patients.",
            file=root,
            fix="Give the folder that holds one folder per patient.",
        )
    return {
        path.name: path
        for path in paths
        if not (path.name.startswith(".") or path.name in _SYSTEM_FOLDERS or _is_results(path))
    }


def missing_folders(ids: list[str], spare: list[str], root: Path) -> Iterable[Problem]:
    """A problem for each id without a folder, pointing at the spare folder that may be meant."""
    by_digits = {_without_zeros(name): name for name in spare}
    for patient in ids:
        fix = "Add the folder, correct the id, or list it under exclude in [cohort]."
        if padded := by_digits.get(_without_zeros(patient)):
            fix = (
                f"If it is folder '{padded}', spell the id so: ids are text, and spreadsheets drop "
                "leading zeros unless the column is formatted as text."
            )
        elif len(ids) * len(spare) <= _MOST_SUGGESTIONS and (
            near := nearest(patient, spare, cutoff=0.8)
        ):
            fix += f" Folder '{near}' has no row in the table."
        yield Problem("The table lists this id, but it has no folder.", fix, patient, str(root))


def _without_zeros(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", name.casefold())


def _is_results(folder: Path) -> bool:
    # Archives put a manifest.json into patients' folders too, but no cache.
    is_ours = (folder / "cache").is_dir() or (folder / SUMMARY_FILE).is_file()
    return folder.suffix == CACHE_SUFFIX or (is_ours and (folder / MANIFEST_FILE).is_file())

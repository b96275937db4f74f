"""A results folder that one run at a time owns, and that never mixes two runs."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock

from dosevox.core.errors import DosevoxError
from dosevox.inference.methods import METHODS
from dosevox.io.files import PARTIAL_PREFIX, write_text
from dosevox.io.outputs import Inputs, exchange, refuse_clashes, spare_inputs
from dosevox.results.maps import MAPS
from dosevox.results.study_result import MANIFEST_FILE, REPORT_FILE, SUMMARY_FILE
from dosevox.study.execution.cache import Cache, file_digests, folder_digests

INDEX = "index"  # The cache's stage that tells, by patient, what the last run made of them.
_FORMAT = {"format": "dosevox-manifest", "format_version": 1}
_NOTICE_FILE = "README.txt"
_NOTICE = """\
Results of a dosevox study. Open report.html.

This folder holds patient ids and one row per patient. cache/ holds each patient's registered CT
and dose, and private/ and the report show slices of them.
Keep it where you keep the patients' data. For a copy without them, run:

    dosevox export FOLDER --shareable --out COPY
"""


@dataclass(frozen=True)
class ResultsFolder:
    """The manifest marks the folder as ours, and lists the files that the last run wrote."""

    path: Path
    command: str = "run"  # A command replaces only its own results.

    @property
    def cache(self) -> Cache:
        return Cache(self.path / "cache")

    @property
    def scratch(self) -> Path:
        """Emptied before and after each run."""
        return self.cache.folder / "scratch"

    @property
    def staging(self) -> Path:
        """Where a run writes its results until all of them are there."""
        return self.scratch / "results"

    @property
    def run_key(self) -> str | None:
        """The key of the run whose results are here."""
        return (self._manifest() or {}).get("run")

    def holds(self, run_key: str) -> bool:
        """Whether the results of this very run are here, whole and unchanged."""
        if self.run_key != run_key:
            return False
        files = self._files()
        return file_digests((self.path / name for name in files), self.path) == files

    def publish(self, run_key: str) -> None:
        """Replace the last run's files by the staged ones. Files that a user added stay.

        ``summary.json`` goes first and comes last, so a folder that has one is whole.
        """
        write_text(self.staging / _NOTICE_FILE, _NOTICE)
        new = folder_digests(self.staging)
        old, old_key = self._files(), self.run_key
        refuse_clashes(self.path, old, new, self.command)
        self._record(None, {**old, **new})
        leaving, coming = (
            sorted(old, key=_completeness, reverse=True),
            sorted(new, key=_completeness),
        )
        try:
            exchange(self.path, leaving, self.staging, coming, aside=self.scratch / "replaced")
        except DosevoxError:
            self._record(old_key, old)
            raise
        self._record(run_key, new)

    def refuse_to_replace(self, inputs: Inputs) -> None:
        spare_inputs((self.path / name for name in self._files()), inputs)

    def _files(self) -> dict[str, str]:
        return dict((self._manifest() or {}).get("files", {}))

    def _record(self, run_key: str | None, files: Mapping[str, str]) -> None:
        manifest = {**_FORMAT, "command": self.command, "run": run_key, "files": files}
        write_text(self.path / MANIFEST_FILE, json.dumps(manifest, indent=1) + "\n")

    def _manifest(self) -> dict[str, Any] | None:
        try:
            manifest = json.loads((self.path / MANIFEST_FILE).read_bytes())
            return manifest if manifest["format"] == _FORMAT["format"] else None
        except (OSError, ValueError, TypeError, KeyError):
            return None

    def _mark(self) -> None:
        if manifest := self._manifest():
            if manifest.get("command", "run") != self.command:
                raise self._foreign(self.path)
            return
        if self.path.is_file():
            raise self._foreign(self.path)
        present = {entry.name for entry in self.path.glob("[!.]*")}
        earlier = _first_test_files(self.path) if self.command == "test" else []
        if self.command == "test":  # Its results may lie beside the user's own files.
            present &= {SUMMARY_FILE, MANIFEST_FILE, REPORT_FILE, _NOTICE_FILE, "cache"}
        if present - set(earlier):
            raise self._foreign(self.path)
        self._record(None, dict.fromkeys(earlier, ""))

    def _foreign(self, path: Path) -> DosevoxError:
        return DosevoxError(
            f"This already exists, and is not a results folder: it is not the result of an earlier "
            f"dosevox {self.command}, as no {MANIFEST_FILE} says so.",
            file=path,
            fix="Give a new or empty folder with --out.",
        )

    def _tidy(self) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
        for pattern in (f"{PARTIAL_PREFIX}*", f"cache/*/{PARTIAL_PREFIX}*"):
            for leftover in self.path.glob(pattern):
                with suppress(OSError):
                    leftover.unlink()


def _first_test_files(folder: Path) -> list[str]:
    """The files of a folder in the format "dosevox-test", which had no manifest."""
    summary = folder / SUMMARY_FILE
    if not summary.is_file() or b'"dosevox-test"' not in summary.read_bytes()[:100]:
        return []
    return [
        SUMMARY_FILE,
        *(f"maps/{name}.nii.gz" for name in [*MAPS, *(f"p_{method}" for method in METHODS)]),
        *(f"regions/{method}{side}.nii.gz" for method in METHODS for side in ("", "_less")),
        *(f"tables/{name}.csv" for name in ("clusters", "null_maxima", "patients")),
    ]


def _completeness(name: str) -> tuple[bool, bool, bool]:
    """Orders files by how much they promise that the others are there."""
    return name == SUMMARY_FILE, name.endswith(SUMMARY_FILE), name.endswith(REPORT_FILE)


@contextmanager
def claim(path: Path, command: str = "run") -> Iterator[ResultsFolder]:
    """Hold a results folder. The system drops the lock if the process is killed."""
    folder = ResultsFolder(path.absolute(), command)
    try:
        folder._mark()
        with filelock.FileLock(folder.cache.folder / "lock", blocking=False):
            folder._tidy()
            try:
                yield folder
            finally:
                folder._tidy()
    except filelock.Timeout as error:
        raise DosevoxError(
            "Another run is using this results folder.",
            file=path,
            fix="Wait until it ends, or give another folder with --out.",
        ) from error
    except OSError as error:
        raise DosevoxError(
            f"The study cannot go on: {error.strerror or error}.",
            file=error.filename or path,
            fix="Make room, grant access or close the file, and run again: the study resumes.",
        ) from error

"""A patient's source together with the state of its files, from which cache keys follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.study.cohort.source import PatientSource
from dosevox.study.execution.cache import (
    Cache,
    Entry,
    content_key,
    digest,
    folder_digests,
    folder_files,
)
from dosevox.study.execution.workers import Workers


@dataclass(frozen=True)
class Snapshot:
    """A folder's content at the start of a run."""

    digests: dict[str, str]
    stamp: str


@dataclass(frozen=True)
class Subject:
    source: PatientSource
    snapshot: Snapshot
    facts: Any

    @property
    def id(self) -> str:
        return self.source.id

    @property
    def anatomy_files(self) -> dict[str, str]:
        return {name: self.snapshot.digests[name] for name in self.facts["anatomy_files"]}

    def anatomy_inputs(self, names: Sequence[str]) -> Any:
        return self.source.anatomy_inputs(names, self.facts, self.snapshot.digests)

    def dose_inputs(self) -> Any:
        return self.source.dose_inputs(self.facts, self.snapshot.digests)

    def fetch(self, cache: Cache, stage: str, key: str, compute: Callable[[], Entry]) -> Entry:
        """Fetch work that reads this patient's files, which must still be what the key says."""

        def checked() -> Entry:
            try:
                entry = compute()
            except DosevoxError as error:
                raise error.of_patient(self.id) from error
            if _stamp(self.source.folder) != self.snapshot.stamp:
                raise DosevoxError(
                    "Files in this folder changed while the study was running.",
                    patient=self.id,
                    file=self.source.folder,
                    fix="Run the study again: it resumes.",
                )
            return entry

        return cache.fetch(stage, key, checked)


def take_snapshots(sources: Sequence[PatientSource], workers: Workers) -> dict[Path, Snapshot]:
    folders = [source.folder for source in sources]
    return dict(zip(folders, workers.map(_snapshot, folders, "Looking for changes"), strict=True))


def read_subjects(
    sources: Sequence[PatientSource],
    snapshots: Mapping[Path, Snapshot],
    cache: Cache,
    workers: Workers,
) -> list[Subject]:
    unread = [Subject(source, snapshots[source.folder], None) for source in sources]
    task = partial(_with_facts, cache)
    return list(workers.map(task, unread, "Checking patients", task_bytes=2**29, in_processes=True))


def _snapshot(folder: Path) -> Snapshot:
    stamp = _stamp(folder)  # Taken first, so that a change during hashing shows too.
    return Snapshot(folder_digests(folder), stamp)


def _stamp(folder: Path) -> str:
    files = filter(Path.exists, folder_files(folder))
    return digest([(str(path), (s := path.stat()).st_size, s.st_mtime_ns) for path in files])


def _with_facts(cache: Cache, subject: Subject) -> Subject:
    from dosevox.study.review.patient_summary import patient_facts

    source = subject.source
    key = content_key(source.facts_inputs(subject.snapshot.digests))
    entry = subject.fetch(cache, "facts", key, lambda: Entry(patient_facts(source)))
    return Subject(source, subject.snapshot, entry.values)

"""The one rule for outputs: a command replaces only its own earlier output, and then wholly.

An input is never replaced. If a file cannot be replaced, as when Windows locks one that is open,
the earlier output stays whole.
"""

import json
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from dosevox.core.errors import DosevoxError
from dosevox.io.files import PARTIAL_PREFIX, cannot_write

Inputs = Iterable[str | PathLike[str] | None]
# What file managers leave behind in any folder that they show.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class FileOutput:
    """A command's file. ``is_own`` tells from its content whether the command wrote it."""

    command: str
    is_own: Callable[[Path], bool]

    def check(self, out: str | PathLike[str], inputs: Inputs = ()) -> None:
        """Refuse a path that may not be written. Call it before any long work."""
        path = Path(out)
        spare_inputs([path], inputs)
        with suppress(DosevoxError, OSError, ValueError):
            if not path.exists() or (
                path.is_file() and (not path.stat().st_size or self.is_own(path))
            ):
                return
        raise not_own(path, self.command)


@dataclass(frozen=True)
class FolderOutput:
    """A command's folder.

    Attributes
    ----------
    earlier
        Finds the files that the command left in a folder, as paths below it. Some may be gone.
    names
        Files that the command always writes, so that a clash shows before any long work.
    others
        Whether files of the user's may lie in the folder: always, only if they were added to an
        earlier output, or never.
    """

    command: str
    earlier: Callable[[Path], Iterable[str]]
    names: Collection[str] = ()
    others: Literal["any", "added", "none"] = "any"

    def check(self, out: str | PathLike[str], inputs: Inputs = ()) -> list[str]:
        """Refuse a folder that may not be written, or else list the earlier output in it."""
        folder = Path(out)
        if not folder.exists():
            return []
        if not folder.is_dir():
            raise not_own(folder, self.command)
        try:
            old = sorted({name for name in self.earlier(folder) if is_file_below(folder, name)})
        except OSError as error:
            raise cannot_write(error, folder) from error
        spare_inputs((folder / name for name in {*old, *self.names}), inputs)
        refuse_clashes(folder, old, self.names, self.command)
        if self.others == "none" or (self.others == "added" and not old):
            for name in set(files_below(folder)) - set(old):
                if Path(name).name not in _CLUTTER:
                    raise not_own(folder / name if old else folder, self.command)
        return old

    @contextmanager
    def replacing(
        self, out: str | PathLike[str], inputs: Inputs = (), *, parts: Collection[str] = ()
    ) -> Iterator[Path]:
        """Yield an empty folder, whose files take the earlier output's place if the block ends.

        With ``parts``, each of these subfolders is an output of its own, and the others stay.
        """
        folder, inputs = Path(out), list(inputs)
        self.check(folder, inputs)
        is_new, is_done = not folder.exists(), False
        scratch = folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}"
        try:
            (staging := scratch / "new").mkdir(parents=True)
            yield staging
            old, new = self.check(folder, inputs), files_below(staging)
            old = [name for name in old if not parts or Path(name).parts[0] in parts]
            refuse_clashes(folder, old, new, self.command)
            exchange(folder, old, staging, new, aside=scratch / "old")
            is_done = True
        except OSError as error:
            raise cannot_write(error, folder) from error
        finally:
            if is_done or not files_below(scratch / "old"):  # Else they could not be put back.
                shutil.rmtree(scratch, ignore_errors=True)
            if is_new:
                with suppress(OSError):  # It goes only if it stayed empty.
                    folder.rmdir()


def exchange(
    folder: Path, old: Sequence[str], staging: Path, new: Sequence[str], *, aside: Path
) -> None:
    """Move the old files aside and the staged ones in, in these orders: all of them, or none."""
    moves = [(folder / name, aside / name, name) for name in old if is_file_below(folder, name)]
    moves += [(staging / name, folder / name, name) for name in new]
    done = 0
    try:
        for source, target, name in moves:
            try:
                _move(source, target)
            except OSError as error:
                raise cannot_write(error, folder / name) from error
            done += 1
    except BaseException:
        for source, target, _ in reversed(moves[:done]):
            _move(target, source)
        raise
    finally:
        parents = {parent for *_, name in moves[: done + 1] for parent in Path(name).parents[:-1]}
        for parent in sorted(parents, reverse=True):
            with suppress(OSError):  # Only empty folders go.
                (folder / parent).rmdir()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.parent.stat().st_dev == target.parent.stat().st_dev:
        source.replace(target)  # shutil would copy a locked file, and leave it in both places.
    else:
        shutil.move(source, target)


def spare_inputs(outputs: Iterable[Path], inputs: Inputs) -> None:
    """Refuse outputs of which one is an input, under any name or link."""

    def identity(path: Path) -> tuple[int, int | Path]:
        status = path.stat()
        return status.st_dev, status.st_ino or path.resolve()

    given = {identity(Path(path)) for path in inputs if path and Path(path).is_file()}
    for path in outputs if given else ():
        if path.is_file() and identity(path) in given:
            raise DosevoxError(
                "The output would replace this input. Inputs, such as the cohort's table, are "
                "never overwritten.",
                file=path,
                fix="Give another --out.",
            )


def refuse_clashes(folder: Path, old: Iterable[str], new: Iterable[str], command: str) -> None:
    own = {(folder / name).resolve() for name in old}
    for name in sorted(new):
        if (folder / name).exists() and (folder / name).resolve() not in own:
            raise not_own(folder / name, command)


def not_own(path: Path, command: str) -> DosevoxError:
    return DosevoxError(
        f"This already exists, and is not the result of an earlier dosevox {command}.",
        file=path,
        fix="Give a new file name, or a new or empty folder, with --out.",
    )


def files_below(folder: Path) -> list[str]:
    """All files as paths below the folder, apart from those of unfinished writes."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    return sorted(name for name in names if PARTIAL_PREFIX not in name)


def is_file_below(folder: Path, name: str) -> bool:
    path = Path(name)
    return not path.anchor and ".." not in path.parts and (folder / path).is_file()


def json_object(path: Path) -> dict[str, Any]:
    """What a file holds if that is a JSON object, or else an empty one."""
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError, ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    return {}

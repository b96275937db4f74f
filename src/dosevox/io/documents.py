"""Versioned JSON files that people can read: model files and sites' aggregates."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from dosevox.core.errors import DosevoxError
from dosevox.io.files import write_text

MODEL_FORMAT, MODEL_VERSION = "dosevox-model", 1
_INTACT = "Get an unchanged copy of the file, or correct it."


class Record(BaseModel):
    """A part of a file. It is frozen, and refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Checked = TypeVar("Checked", bound=Record)


def write_document(path: str | PathLike[str], content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def read_document(path: str | PathLike[str]) -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DosevoxError(
            f"Cannot read this file: {error.strerror}.", file=path, fix="Check the path."
        ) from error
    except (ValueError, RecursionError) as error:
        raise DosevoxError(
            f"The file is damaged, or is not JSON ({error}).", file=path, fix=_INTACT
        ) from error


def document_body(
    content: Any, expected: str, version: int, *, file: str | PathLike[str] = ""
) -> dict[str, Any]:
    """The content without its format and version, once those are found right."""
    if not isinstance(content, Mapping) or content.get("format") != expected:
        raise DosevoxError(
            f"This is not a {expected} file.", file=file, fix="Check which file was given."
        )
    found = content.get("format_version")
    if isinstance(found, int | float) and found > version:
        raise DosevoxError(
            f"The file has format version {found}, which is newer than this dosevox's {version}.",
            file=file,
            fix="Upgrade dosevox.",
        )
    if found != version:
        raise DosevoxError(
            f"The file is damaged: format_version is {found!r}.", file=file, fix=_INTACT
        )
    return {key: value for key, value in content.items() if key not in ("format", "format_version")}


def checked(
    record: type[Checked],
    content: Any,
    *,
    file: str | PathLike[str] = "",
    complaint: str = "The file is damaged",
    fix: str = _INTACT,
) -> Checked:
    """The content as a record, or an error that says where it is wrong."""
    try:
        return record.model_validate(content)
    except ValidationError as error:
        faults = [
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
            for fault in error.errors()[:5]
        ]
        cause = f"{complaint}: {'; '.join(faults).replace('Value error, ', '')}."
        raise DosevoxError(cause, file=file, fix=fix) from error

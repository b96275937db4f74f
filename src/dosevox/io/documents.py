"""Versioned JSON files that people can read: models, summaries and sites' aggregates."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.io.files import write_text
from dosevox.io.json_values import plain

MODEL_FORMAT, MODEL_VERSION = "dosevox-model", 2
INTACT = "Get an unchanged copy of the file, or correct it."


def write_document(path: str | PathLike[str], content: Mapping[str, Any]) -> None:
    """A number that is not finite is written as null."""
    write_text(path, json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n")


def read_document(path: str | PathLike[str], *, fix: str = "") -> Any:
    try:
        return json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DosevoxError(
            f"Cannot read this file: {error.strerror}.", file=path, fix=fix or "Check the path."
        ) from error
    except (ValueError, RecursionError) as error:
        raise DosevoxError(
            f"The file is damaged, or is not JSON ({error}).", file=path, fix=fix or INTACT
        ) from error


def document_body(
    content: Any, expected: str, version: int, *, file: str | PathLike[str] = ""
) -> dict[str, Any]:
    """The content without its format and version, once this release can read them."""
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
    if found not in range(1, version + 1):
        raise DosevoxError(
            f"The file is damaged: format_version is {found!r}.", file=file, fix=INTACT
        )
    return {key: value for key, value in content.items() if key not in ("format", "format_version")}

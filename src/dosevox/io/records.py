"""The parts of a file as frozen values, checked as they are read."""

from os import PathLike
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from dosevox.core.errors import DosevoxError
from dosevox.io.documents import INTACT


class Record(BaseModel):
    """A part of a file. It is frozen, and refuses unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


Checked = TypeVar("Checked", bound=Record)


def checked(
    record: type[Checked],
    content: Any,
    *,
    file: str | PathLike[str] = "",
    complaint: str = "The file is damaged",
    fix: str = INTACT,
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

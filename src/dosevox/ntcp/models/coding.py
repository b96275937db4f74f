"""What counted as the event when a model was made."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dosevox.io.json_values import plain
from dosevox.io.records import Record

Codes = tuple[bool | int | float | str, ...]


class StoredCoding(Record):
    """The keywords with which the outcome's column was read. None of them means no and yes."""

    event_from: float | None = None
    events: Codes = ()
    non_events: Codes = ()
    competing: Codes = ()
    competing_column: str | None = None
    missing: Codes = ()

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> "StoredCoding":
        """``real_values`` are left out: they may be one patient's."""
        given = {name: keywords.get(name) for name in cls.model_fields}
        kept = {n: v if np.isscalar(v) else list(v) for n, v in given.items() if v is not None}
        return cls(**plain(kept))

    @property
    def keywords(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

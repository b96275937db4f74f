"""Refuse a shareable copy in which a name holds a patient's id."""

import json
import re
from collections.abc import Mapping
from typing import Any

from dosevox.core.errors import DosevoxError
from dosevox.results.study_result import StudyResult
from dosevox.study.prediction.voxel_section import PACKED


def refuse_ids(shared: StudyResult, original: StudyResult) -> None:
    """Names of columns, categories and structures are kept, so make sure that none holds an id."""
    ids = set(original.summary["patients"]["excluded"])
    for name in ("registration", "region_doses"):
        ids.update(original.tables.get(name, {}).get("patient_id", ()))
    # Short ids, such as 7 or V20, are also parts of innocent names.
    telling = [re.escape(id) for id in ids if len(id) >= (6 if id.isdigit() else 4)]
    if not telling:
        return
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(telling)})(?![^\W_])", re.IGNORECASE)
    content = [shared.summary, shared.models, list(shared.structures)]
    for text in sorted(_texts(content)):
        if found := pattern.search(text):
            raise DosevoxError(
                f"The name {json.dumps(text, ensure_ascii=False)} holds this patient's id.",
                patient=found[0],
                fix="Rename that column, category or structure, and run the study again.",
            )


def _texts(value: Any) -> set[str]:
    """All keys and strings in JSON values, apart from a model's packed images."""
    if isinstance(value, Mapping):
        packed = PACKED if "anatomy" in value else ()
        return _texts([[key, item] for key, item in value.items() if key not in packed])
    if isinstance(value, list | tuple):
        return {text for item in value for text in _texts(item)}
    return {value} if isinstance(value, str) else set()

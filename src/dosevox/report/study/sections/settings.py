"""The settings and versions behind one outcome's results."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from dosevox.io.summary import Summary
from dosevox.report.blocks import Block, Table
from dosevox.report.study.words import terms


def settings_blocks(summary: Summary) -> list[Block]:
    settings = pd.DataFrame(_flatten(_in_use(summary)), columns=["Setting", "Value"])
    versions = pd.DataFrame(summary["versions"].items(), columns=["Package", "Version"])
    return [Table(settings, "The settings that apply to this outcome."), Table(versions)]


def _in_use(summary: Summary) -> dict[str, Any]:
    settings, name = dict(summary["settings"]), summary["outcome"]["name"]
    settings["outcomes"] = {name: settings.get("outcomes", {}).get(name)}
    if settings.get("outcome", {}).get("column") != name:
        settings["outcome"] = None
    if not terms.mirrored(summary):
        settings["cohort"] = settings.get("cohort", {}) | {"mirror_to": None}
    unused = ("features", "registration" if terms.surface(summary) else "surface")
    return settings | dict.fromkeys(unused)


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        elif value is not None and value != []:
            text = ", ".join(map(str, value)) if isinstance(value, list) else str(value)
            yield prefix + key, text

"""What a test on files found, and its folder."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from dosevox.clinical.kinds import KINDS
from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.inference.methods import METHODS
from dosevox.inference.result import PermutationTest
from dosevox.io.files import write_text
from dosevox.io.json_values import plain
from dosevox.io.tables.files import write_table
from dosevox.results.study_result import SUMMARY_FILE

FORMAT = {"format": "dosevox-test", "format_version": 1}
_MAPS = (
    *("t", "coverage", "score_z", "dose_difference", *(kind.effect_map for kind in KINDS.values())),
    *(f"mean_dose{group}" for group in ("", "_event", "_no_event")),
    *(prefix + method for method in METHODS for prefix in ("", "p_")),
)
_FILES = (
    SUMMARY_FILE,
    *(f"maps/{name}.nii.gz" for name in _MAPS),
    *(f"regions/{method}{side}.nii.gz" for method in METHODS for side in ("", "_less")),
    *(f"tables/{name}.csv" for name in ("clusters", "null_maxima", "patients")),
)


@dataclass(frozen=True, eq=False, repr=False)
class MapAnalysis:
    """The result of `analyse_maps`.

    Attributes
    ----------
    test : PermutationTest
    summary : dict
        The content of ``summary.json``.
    maps, regions : mapping of name to Volume
    tables : mapping of name to pandas.DataFrame
    """

    test: PermutationTest
    summary: dict[str, Any]
    maps: Mapping[str, Volume]
    regions: Mapping[str, Volume]
    tables: Mapping[str, pd.DataFrame]

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a folder, replacing an earlier test's results, with ``summary.json`` last."""
        root = Path(folder)
        require_replaceable(root, [])
        # Marks the folder as ours, and as unfinished, should writing be cut short.
        write_text(root / SUMMARY_FILE, json.dumps(FORMAT))
        for name in _FILES[1:]:
            (root / name).unlink(missing_ok=True)
        for subfolder, images in (("maps", self.maps), ("regions", self.regions)):
            for name, volume in images.items():
                volume.save(root / subfolder / f"{name}.nii.gz")
        for name, table in self.tables.items():
            write_table(table, root / "tables" / f"{name}.csv")
        text = json.dumps(plain(self.summary), indent=2, ensure_ascii=False)
        write_text(root / SUMMARY_FILE, text + "\n")

    def __repr__(self) -> str:
        patients, analysis = self.summary["patients"], self.summary["analysis"]
        lines = [f"{patients['analysed']} patients, with maps joined by {patients['joined_by']}."]
        lines += [f"Left out {id}: {reason}." for id, reason in patients["excluded"].items()]
        lines += self.summary["notes"]
        shares = (f"{name} {share:.1%}" for name, share in analysis["tested_share"].items())
        return "\n".join([*lines, f"Tested share: {', '.join(shares)}.", repr(self.test)])


def require_replaceable(folder: Path, inputs: Iterable[Path]) -> None:
    """Refuse a folder in which saving would overwrite an input, or results of another kind."""
    existing = [folder / name for name in _FILES if (folder / name).exists()]
    read = {path.resolve() for path in inputs}
    for path in existing:
        if path.resolve() in read:
            raise DosevoxError(
                "The results would replace this input.", file=path, fix="Choose another folder."
            )
    summary = folder / SUMMARY_FILE
    ours = summary.is_file() and b'"dosevox-test"' in summary.read_bytes()[:100]
    if folder.is_file() or (existing and not ours):
        raise DosevoxError(
            "This exists, and is not the result of an earlier dosevox test.",
            file=existing[0] if existing else folder,
            fix="Choose another folder.",
        )

"""A study's results, in memory and as a folder."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import unquote

from dosevox.geometry.volume import Volume
from dosevox.io.documents import document_body, read_document, write_document
from dosevox.io.files import file_name
from dosevox.io.outputs import FolderOutput, json_object
from dosevox.io.summary import RESULTS_FORMAT, RESULTS_VERSION, Summary
from dosevox.results.untested import UNTESTED_FOLDER, read_map, write_map

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from numpy.typing import ArrayLike

Part = TypeVar("Part")

SUMMARY_FILE = "summary.json"
REPORT_FILE = "report.html"
MANIFEST_FILE = "manifest.json"
_DOCUMENT_FOLDERS = ("models", "private")
_IMAGE_FOLDERS = {
    "regions": "regions",
    "template": "template",
    "structures": "template/structures",
}


@dataclass(frozen=True, eq=False, repr=False)
class StudyResult:
    """What a study found for one outcome. All of its images share one grid.

    Attributes
    ----------
    summary : dict
        The content of ``summary.json``.
    maps, regions, template, structures : mapping of name to Volume
        Statistical maps, significant regions, mean CTs, and the template's structures.
    tables : mapping of name to pandas.DataFrame
    models : mapping of name to dict
        The content of each model file. ``dosevox.load_model`` opens the files.
    private : mapping of name to dict
        What shows single patients, such as slices of their registered CTs.
    folder : Path or None
        Where the results were loaded from.
    """

    summary: Summary
    maps: Mapping[str, Volume] = field(default_factory=dict)
    regions: Mapping[str, Volume] = field(default_factory=dict)
    template: Mapping[str, Volume] = field(default_factory=dict)
    structures: Mapping[str, Volume] = field(default_factory=dict)
    tables: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    models: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    folder: Path | None = None
    private: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def outcomes(self) -> dict[str, "StudyResult"]:
        """The results of the study's further outcomes, by name."""
        if self.folder is None:
            return {}
        names = self.summary["other_outcomes"]
        return {name: load_results(outcome_folder(self.folder, name)) for name in names}

    def save(self, folder: str | PathLike[str]) -> None:
        """Write everything but the report, in place of any results that were saved there."""
        with _SAVED.replacing(folder) as staging:
            self.write_files(staging)

    def write_files(self, root: Path) -> None:
        """Fill an empty folder."""
        from dosevox.io.tables.files import write_table

        for part, subfolder in _IMAGE_FOLDERS.items():
            for name, volume in getattr(self, part).items():
                volume.save(root / subfolder / f"{file_name(name)}.nii.gz")
        for name, volume in self.maps.items():
            write_map(name, volume, root)
        for name, table in self.tables.items():
            write_table(table, root / "tables" / f"{file_name(name)}.csv")
        for part in _DOCUMENT_FOLDERS:
            for name, content in getattr(self, part).items():
                write_document(root / part / f"{file_name(name)}.json", content)
        write_document(root / SUMMARY_FILE, self.summary)

    def plot(
        self,
        name: "str | Volume | ArrayLike" = "tfce",
        *,
        ax: "Axes | None" = None,
        plane: str | None = None,
        at: "ArrayLike | None" = None,
        label: str | None = None,
        limits: tuple[float, float] | None = None,
    ) -> "Axes":
        """Draw a map or a region over the anatomy, or one of the report's figures.

        Parameters
        ----------
        name
            The name of a map, a region or a figure. Or a map of your own on the study's grid: a
            `Volume` or an array, with NaN where nothing is to be drawn, or a boolean mask.
        ax
            The matplotlib axis to draw on. By default, a new figure's.
        plane
            "axial", "coronal" (the default) or "sagittal", or "all" for the three.
        at
            The point to cut through, in LPS millimetres. By default the core of the region, or
            the peak of your own map.
        label, limits
            The title of the colour scale, and its two ends.

        Returns
        -------
        matplotlib.axes.Axes
            The axis or, for several panels, their figure.

        Examples
        --------
        >>> result = dv.load_results("demo/results")
        >>> result.plot("odds_ratio", plane="axial")
        >>> result.plot(result.maps["t"].array ** 2, plane="all", label="t²")
        """
        from dosevox.report.study.notebook import plot_result

        return plot_result(self, name, ax=ax, plane=plane, at=at, label=label, limits=limits)

    def _repr_html_(self) -> str:
        from dosevox.report.study.notebook import result_html

        return result_html(self)

    def __repr__(self) -> str:
        from dosevox.report.study.words.finding import finding_text

        return finding_text(self.summary)


def result_files(folder: Path) -> list[str]:
    """The images, tables, models and summary of the results in a folder, if it holds any."""
    if json_object(folder / SUMMARY_FILE).get("format") != RESULTS_FORMAT:
        return []
    images = "maps", UNTESTED_FOLDER, *_IMAGE_FOLDERS.values()
    patterns = [f"{subfolder}/*.nii.gz" for subfolder in images]
    patterns += ["tables/*.csv", *(f"{part}/*.json" for part in _DOCUMENT_FOLDERS), SUMMARY_FILE]
    return [path.relative_to(folder).as_posix() for each in patterns for path in folder.glob(each)]


def _saved_files(folder: Path) -> list[str]:
    """Results with a manifest are a command's, as are those of a further outcome."""
    return [] if (study_folder(folder) / MANIFEST_FILE).exists() else result_files(folder)


_SAVED = FolderOutput("save", _saved_files, [SUMMARY_FILE])


def outcome_folder(results: Path, outcome: str) -> Path:
    return results / "outcomes" / file_name(outcome)


def study_folder(results: Path) -> Path:
    """The folder of the whole study, given that of any of its outcomes."""
    nested = results.parent.name == "outcomes" and (results.parent.parent / SUMMARY_FILE).exists()
    return results.parent.parent if nested else results


def load_results(folder: str | PathLike[str]) -> StudyResult:
    """Open a results folder. Images and tables are read when they are first used.

    Parameters
    ----------
    folder
        The results folder of a finished study.

    Returns
    -------
    StudyResult
        Its summary, maps, regions, tables and models.

    Examples
    --------
    >>> dv.load_results("demo/results").tables["clusters"]
    """
    root = Path(folder)
    images: dict[str, Any] = {
        part: _Files(root / subfolder, ".nii.gz", _read_image)
        for part, subfolder in _IMAGE_FOLDERS.items()
    }
    return StudyResult(
        _read_summary(root / SUMMARY_FILE),
        maps=_Files(root / "maps", ".nii.gz", read_map),
        tables=_Files(root / "tables", ".csv", _read_table),
        models=_Files(root / "models", ".json", _read_json),
        private=_Files(root / "private", ".json", _read_json),
        folder=root,
        **images,
    )


class _Files(Mapping[str, Part]):
    def __init__(self, folder: Path, suffix: str, read: Callable[[Path], Part]) -> None:
        paths = sorted(folder.absolute().glob(f"[!.]*{suffix}"))
        self._paths = {unquote(path.name.removesuffix(suffix)): path for path in paths}
        self._read = read
        self._loaded: dict[str, Part] = {}

    def __getitem__(self, name: str) -> Part:
        if name not in self._loaded:
            self._loaded[name] = self._read(self._paths[name])
        return self._loaded[name]

    def __contains__(self, name: object) -> bool:
        return name in self._paths

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)

    def __repr__(self) -> str:
        return repr(list(self))


def _read_image(path: Path) -> Volume:
    from dosevox.io.images.formats import read_volume

    return read_volume(path)


def _read_table(path: Path) -> "pd.DataFrame":
    from dosevox.io.tables.files import read_written_table

    return read_written_table(path, text_columns=("patient_id", "structure"))


def _read_json(path: Path) -> Any:
    return read_document(
        path, fix="Give the results folder of a finished study, or run the study again."
    )


def _read_summary(path: Path) -> Summary:
    summary: Summary = _read_json(path)
    document_body(summary, RESULTS_FORMAT, RESULTS_VERSION, file=path)
    return summary

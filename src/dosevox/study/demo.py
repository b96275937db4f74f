"""A synthetic study, with the region that truly drives its outcome."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume
from dosevox.io.files import write_text
from dosevox.results.study_result import StudyResult
from dosevox.study.cohort.unfolder import Unfolder
from dosevox.study.run import run_study
from dosevox.study.settings.file import load_study
from dosevox.synthetic.cohort import SyntheticCohort, pelvis_cohort, thorax_cohort

PLANTED_FILE = "planted.nii.gz"
_SITES: dict[str, Callable[..., SyntheticCohort]] = {
    "thorax": thorax_cohort,
    "pelvis": pelvis_cohort,
}
_NOTICE_FILE = "SYNTHETIC.txt"


def run_demo(
    folder: str | PathLike[str] = "demo",
    *,
    site: str = "thorax",
    patients: int = 60,
    effect: bool = True,
    dicom: bool = False,
    seed: int = 0,
    n_jobs: int | None = None,
) -> StudyResult:
    """Write a synthetic cohort and its study file into a folder, and run the study.

    The planted region is saved beside them as ``planted.nii.gz``, on the results' grid.

    Parameters
    ----------
    folder
        A new or empty folder, or one that holds this demo.
    site
        "thorax" plants a ball in the left lung, and "pelvis" a patch of the rectal wall.
    patients
        The cohort's size.
    effect
        Whether dose drives the outcome.
    dicom
        Write DICOM, not NIfTI.
    seed
        Draws another cohort.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    StudyResult
        As from `run_study`.

    Examples
    --------
    >>> print(dv.run_demo("demo"))
    """
    root = Path(folder)
    if site not in _SITES:
        raise DosevoxError(f"site is {site!r}.", fix=f"Give {' or '.join(_SITES)}.")
    cohort = _SITES[site](patients, seed=seed, **({} if effect else {"effect": 0.0}))
    notice = (
        "All of this folder is synthetic: no real patient is in it.\n"
        f"dosevox demo wrote it, with {patients=}, {effect=}, {dicom=}, {seed=}.\n"
        + ("" if site == "thorax" else f"Its site is the {site}.\n")
    )
    marker, study = root / _NOTICE_FILE, root / "study.toml"
    ours = marker.is_file() and marker.read_bytes() == notice.encode()
    if not ours and root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise DosevoxError(
            "This already exists, and does not hold this demo.",
            file=root,
            fix="Give a new or empty folder.",
        )
    # The study file is written last, so a demo that has one is whole, and any edits to it stay.
    if not study.exists():
        write_text(marker, notice)
        cohort.write(root, dicom=dicom, n_jobs=n_jobs)
    result = run_study(study, n_jobs=n_jobs)
    registration = result.summary["registration"]
    if registration and (template := registration["template"]["patient"]):
        grid = result.template["ct"].grid
        Volume(cohort.planted(template).mask(grid), grid).save(root / PLANTED_FILE)
    elif unfolder := Unfolder.of(load_study(study)):
        cells = _planted_cells(cohort, unfolder)[..., None]
        Volume(cells, result.maps["t"].grid).save(root / PLANTED_FILE)
    return result


def _planted_cells(cohort: SyntheticCohort, unfolder: Unfolder) -> Array:
    """The cells of the map that lie in the planted patch in most of the first few patients."""
    from dosevox.geometry.resampling import values_at

    shares = []
    for id in cohort.ids[:5]:
        points, patch = unfolder.wall(cohort.patient(id)).points, cohort.planted(id)
        grid = Grid.covering(patch.bounds_mm, 1.0)
        shares.append(values_at(patch.coverage(grid), grid, points.reshape(-1, 3)) > 0)
    return np.mean(shares, axis=0).reshape(points.shape[:2]) > 0.5

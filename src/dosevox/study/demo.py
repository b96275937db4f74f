"""A synthetic thorax study, with the region that truly drives its outcome."""

from os import PathLike
from pathlib import Path

from dosevox.core.errors import DosevoxError
from dosevox.geometry.volume import Volume
from dosevox.io.files import write_text
from dosevox.results.study_result import StudyResult
from dosevox.study.run import run_study
from dosevox.synthetic.cohort import thorax_cohort

PLANTED_FILE = "planted.nii.gz"
_NOTICE_FILE = "SYNTHETIC.txt"


def run_demo(
    folder: str | PathLike[str] = "demo",
    *,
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
    cohort = thorax_cohort(patients, seed=seed, **({} if effect else {"effect": 0.0}))
    notice = (
        "All of this folder is synthetic: no real patient is in it.\n"
        f"dosevox demo wrote it, with {patients=}, {effect=}, {dicom=}, {seed=}.\n"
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
    return result

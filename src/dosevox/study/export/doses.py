"""Write the doses that a study tested as images."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from dosevox.core.errors import Problem, raise_problems
from dosevox.geometry.volume import Volume
from dosevox.io.files import file_name
from dosevox.study.doses.registered import load_doses
from dosevox.study.execution.workers import Workers


def export_doses(
    results: str | PathLike[str], out: Path, patients: Sequence[str], n_jobs: int | None
) -> list[Path]:
    """Each row of the matrix as ``<id>.nii.gz``, with NaN beyond the mask."""
    cohort = load_doses(results)
    ids, mask, doses = list(dict.fromkeys(patients or cohort.ids)), cohort.mask, cohort.doses
    fix = "Name patients who were registered, or leave out --patient."
    absent = set(ids) - set(cohort.ids)
    raise_problems(
        Problem("This patient has no registered dose.", fix, id) for id in sorted(absent)
    )

    def write(row: int) -> Path:
        image = np.full(mask.shape, np.nan, np.float32)
        image[mask] = doses[row]
        Volume(image, cohort.grid).save(file := out / f"{file_name(cohort.ids[row])}.nii.gz")
        return file

    rows = cohort.matrix.rows_of(ids).tolist()
    return list(Workers(n_jobs).map(write, rows, "Exporting", task_bytes=16 * mask.size))

"""The review of a study's inputs, on its own."""

from os import PathLike

from dosevox.core.errors import DosevoxError
from dosevox.io.outputs import FileOutput
from dosevox.io.tables.files import read_table, table_suffix, write_table
from dosevox.study.cohort.cohort import load_cohort
from dosevox.study.execution.workers import for_each_patient
from dosevox.study.review.patient_summary import patient_facts
from dosevox.study.review.review import FINDING_COLUMNS, Review, review
from dosevox.study.settings.study import Study

_OUTPUT = FileOutput("check", lambda path: tuple(read_table(path)) == FINDING_COLUMNS)


def check_study(
    study: Study | str | PathLike[str],
    *,
    out: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
) -> Review:
    """List every problem and likely blunder in a study's inputs, without registering.

    Bad input is returned, not raised: see ``.problems``, ``.warnings`` and ``.table``. That table
    is also written to ``out``, as CSV or XLSX.

    Parameters
    ----------
    study
        A `Study`, a study file, or the folder that holds ``study.toml``.
    out
        A CSV or XLSX file for the findings.
    n_jobs
        The cores to use; by default all.

    Returns
    -------
    Review
        Printing it lists all findings.

    Examples
    --------
    >>> print(dv.check_study("demo/study.toml"))
    """
    if out is not None:
        table_suffix(out)
        _OUTPUT.check(out)
    try:
        cohort = load_cohort(study, n_jobs=n_jobs)
    except DosevoxError as error:
        found = Review(error.problems, (), {}, (), (), None, {})
    else:
        facts = for_each_patient(patient_facts, cohort.sources, "Checking patients", n_jobs=n_jobs)
        found = review(cohort, facts)
    if out is not None:
        write_table(found.table, out)
    return found

"""The permutation test that an outcome asks for."""

from dataclasses import replace
from typing import TYPE_CHECKING

from dosevox.clinical.covariates import group_codes
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.adaptation import adapt_design
from dosevox.inference.centres import lies_in_one_centre
from dosevox.inference.design import Design, build_design
from dosevox.inference.permutations import Shuffles, plan_shuffles
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.settings.stages import AnalysisSettings

if TYPE_CHECKING:
    from dosevox.study.doses.matrix import DoseMatrix


def plan_test(
    patients: OutcomeRows,
    settings: AnalysisSettings,
    matrix: "DoseMatrix | None" = None,
    *,
    interaction: str | None = None,
) -> tuple[Design, Shuffles]:
    """The design and its permutations, for dose or for its interaction with a column.

    Without the doses they are only a trial, by which a bad design is refused early.
    """

    def plan(centres: Array | None) -> tuple[Design, Shuffles]:
        covariates = patients.covariate_table
        design = build_design(
            patients.outcome,
            covariates=None if covariates.empty else covariates,
            strata=patients.strata,
            centres=centres,
            interaction=None if interaction is None else patients.table[interaction],
        )
        if centres is None and confounded:
            design = replace(design, safeguards=replace(design.safeguards, one_centre=True))
        if matrix is not None:
            rows, checks = matrix.rows_of(patients.ids), settings.safeguards
            design = adapt_design(
                design, matrix.open(), mask=matrix.mask, rows=rows, safeguards=checks
            )
        draws = plan_shuffles(
            design, settings.permutations, seed=settings.seed, alpha=settings.alpha
        )
        return design, draws

    centres = patients.centres
    confounded = centres is not None and lies_in_one_centre(
        patients.outcome, group_codes(centres)[0]
    )
    try:
        return plan(centres if settings.safeguards else None)
    except DosevoxError:
        if not confounded:
            raise
        return plan(None)  # Nothing is left to compare within centres, and the finding says so.


def try_tests(patients: OutcomeRows, settings: AnalysisSettings) -> None:
    """Refuse, before any dose is read, what one of an outcome's tests would refuse."""
    plan_test(patients, settings)
    plan_test(patients, settings.for_repeats())
    for factor in patients.interaction_columns:
        plan_test(patients.knowing(factor), settings, interaction=factor)

"""The permutation test that an outcome asks for."""

from dosevox.inference.design import Design, build_design
from dosevox.inference.permutations import Shuffles, plan_shuffles
from dosevox.study.cohort.outcomes import OutcomeRows
from dosevox.study.settings.stages import AnalysisSettings


def plan_test(patients: OutcomeRows, settings: AnalysisSettings) -> tuple[Design, Shuffles]:
    """The design and its permutations. They need no dose, so a bad design is refused early."""
    design = build_design(
        patients.outcome,
        covariates=patients.covariate_table if patients.covariate_columns else None,
        strata=patients.strata,
    )
    shuffles = plan_shuffles(
        design, settings.permutations, seed=settings.seed, alpha=settings.alpha
    )
    return design, shuffles

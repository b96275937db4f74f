"""The dose-response of a region, adjusted for the study's covariates."""

from typing import Any

import pandas as pd

from dosevox.core.errors import DosevoxError
from dosevox.io.summary import SOURCES, WHOLE_REGION
from dosevox.ntcp.fitting.kinds import FITTERS
from dosevox.ntcp.response.describe import cohort_response, region_model, with_doubt
from dosevox.ntcp.tables.cohort_table import read_cohort
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column


def region_response(finding: Finding, region: str, endpoint: str) -> dict[str, Any] | None:
    """The summary of a ``DoseResponse``, if the outcome is a risk and the fit can be made."""
    patients, dose = finding.search.patients, dose_column(region)
    if not patients.outcome.traits.effect_is_ratio:
        return None
    covariates = patients.covariate_table.reset_index(drop=True)
    table = pd.concat([pd.DataFrame({dose: finding.mean_doses[region]}), covariates], axis=1)
    about: Any = {"time": finding.modelling.time_column or "", "units": {dose: "Gy"}}
    searched, fitter = region != WHOLE_REGION, FITTERS[patients.kind]()
    try:
        cohort = read_cohort(table, patients.outcome, list(table), complete=True, **about)
        model = region_model(cohort, dose * searched).replace(endpoint=endpoint)
        if dose not in model.terms:
            return None
        if region == SOURCES and finding.sources and (draws := finding.sources.draws):
            model = with_doubt(model, dose, draws.doubt_gy)
        return cohort_response(model, dose, cohort, fitter, searched=searched).summary()
    except DosevoxError:  # There are too few events for the covariates.
        return None

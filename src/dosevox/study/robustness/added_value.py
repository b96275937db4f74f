"""Whether the region's dose adds to the whole region's and the covariates."""

import numpy as np
import pandas as pd

from dosevox.io.summary import WHOLE_REGION
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.folds import dose_column
from dosevox.study.robustness.result import Check


def added_value(finding: Finding, method: str) -> Check:
    """Both models are scored on the same patients and folds."""
    modelling, patients = finding.modelling, finding.search.patients
    doses = {dose_column(name): finding.mean_doses[name] for name in (WHOLE_REGION, method)}
    full = pd.concat([patients.covariate_table.reset_index(drop=True), pd.DataFrame(doses)], axis=1)
    rows = modelling.complete_rows(full)
    base = modelling.validate(full.drop(columns=dose_column(method)), rows=rows)
    larger = modelling.validate(full, rows=rows)
    score = patients.outcome.traits.score
    summary = {
        f"{name}_{kind}": model.summary[f"{score}_{kind}"]  # type: ignore[literal-required]
        for name, model in {"base": base, "with_region": larger}.items()
        for kind in ("apparent", "validated")
    }
    return Check(
        {
            "base": ["mean dose to the whole region", *patients.covariate_columns],
            "score": score,
            **summary,
            **larger.gain_over(base),
            "fold_gains": np.subtract(larger.held_out.fold_scores, base.held_out.fold_scores),
        }
    )

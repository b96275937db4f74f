"""Joining the sites' scores of a model of times, grades or a scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dosevox.core.errors import DosevoxError
from dosevox.core.values import quoted
from dosevox.ntcp.external.site_file import ScoredSite
from dosevox.ntcp.metrics.roc import Z95, AucEstimate


def pooled_scores(files: Sequence[ScoredSite]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The figures that equal the joined rows', and those that are weighted means of the sites'."""
    sites = [file.figures.model_dump() for file in files]

    def column(name: str) -> Any:
        return np.array([site.get(name) for site in sites], dtype=float)

    def mean(values: Any) -> float:
        return float(np.average(values, weights=column("patients")))

    shares = column("pairs") / column("pairs").sum()
    within = AucEstimate(shares @ column("c_index"), shares**2 @ column("c_index_variance"))
    exact: dict[str, Any] = {
        "patients": int(column("patients").sum()),
        "c_index_within_site": within.auc,
        "c_index_within_site_ci": within.interval,
    }
    weighted = _slope(column("calibration_slope"), column("calibration_slope_variance"))
    if files[0].kind == "survival":
        if len(horizons := set(column("horizon"))) > 1:
            raise DosevoxError(
                f"The sites used different horizons: {quoted(f'{h:g}' for h in sorted(horizons))}.",
                fix="Have all of them validate at one horizon.",
            )
        seen, expected = mean(column("observed_risk")), mean(column("expected_risk"))
        exact |= {"events": int(column("events").sum()), "horizon": horizons.pop()}
        exact["expected_risk"] = expected
        weighted |= {"observed_risk": seen, "brier": mean(column("brier"))}
        weighted["observed_over_expected"] = seen / expected if expected else np.nan
    elif files[0].kind == "ordinal":
        exact["brier"], exact["grades"] = mean(column("brier")), {}
        for grade, counts in sites[0]["grades"].items():
            if all(grade in site["grades"] for site in sites):
                own = [site["grades"][grade] for site in sites]
                exact["grades"][grade] = {name: sum(part[name] for part in own) for name in counts}
    else:
        squared, means = mean(column("rmse") ** 2), column("outcome_mean")
        variance = mean(column("outcome_sd") ** 2 + (means - mean(means)) ** 2)
        exact |= {"mean_error": mean(column("mean_error")), "rmse": np.sqrt(squared)}
        exact["r2"] = 1 - squared / variance
    return exact, weighted


def _slope(slopes: Any, variances: Any) -> dict[str, Any]:
    """Weighted by precision, over the sites that have one."""
    if not (known := np.isfinite(slopes) & (variances > 0)).any():
        return {}
    slope = np.average(slopes[known], weights=1 / variances[known])
    margin = Z95 / np.sqrt((1 / variances[known]).sum())
    return {"calibration_slope": slope, "calibration_slope_ci": (slope - margin, slope + margin)}

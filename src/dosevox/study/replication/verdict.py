"""Whether the second cohort bears out the first study, and how far their maps agree."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.io.summary import SOURCES, SOURCES_CREDIBLE, WHOLE_REGION, ReplicationSummary
from dosevox.regression.adjusted_effect import adjusted_effect
from dosevox.results.maps import FIRST_REGIONS, of_first
from dosevox.study.analysis.finding import Finding
from dosevox.study.analysis.search import Search
from dosevox.study.doses.matrix import weights_in
from dosevox.study.replication.hypothesis import Hypothesis, one_sided_p
from dosevox.study.robustness.result import dice

# A patient with less of the hypothesis's weight known has no dose that could stand for it.
_LEAST_KNOWN = 0.5
LEFT_OUT = "Left out of the replication: dose is known in under half of what the first study found."


@dataclass(frozen=True)
class Replication:
    """``maps`` and ``regions`` are the first study's, so that these results stand alone."""

    summary: ReplicationSummary
    maps: dict[str, Array]
    regions: dict[str, Array]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def replicate(hypothesis: Hypothesis, finding: Finding) -> Replication:
    first, search = hypothesis.first, finding.search
    regions = {n: first.regions[n].array > 0 for n in FIRST_REGIONS if n in first.regions}
    described = first.summary
    model = described["models"].get(hypothesis.region or "")
    summary: Any = {
        "first": {
            "outcome": described["outcome"]["name"],
            "patients": described["patients"]["analysed"],
            "events": described["outcome"]["events"],
            "covariates": described["outcome"]["covariates"],
            "per_gy": model["per_gy"] if model else None,
            "centre_mm": next((each["centre_mm"] for each in described.get("sources", ())), None),
        },
        "overlap_checked": hypothesis.knows_patients,
        "hypothesis": hypothesis.region,
        "replicated": None,
        "p": None,
        "agreement": _agreement(first.maps["t"].array, regions, finding),
    }
    tables, left_out = {}, []
    if hypothesis.weights is not None:
        ids = np.array(search.patients.ids)
        dose = hypothesis_dose(search, hypothesis.weights)
        known = ~np.isnan(dose)
        tables["replication"] = pd.DataFrame({"patient_id": ids, "dose_gy": dose})
        left_out = ids[~known].tolist()
        try:
            tested = search.among(ids[known].tolist())
            summary |= _test(
                hypothesis, tested, dose[known], finding.mean_doses[WHOLE_REGION][known]
            )
        except DosevoxError as error:
            summary["untestable"] = error.problems[0].cause
    maps = {of_first("t"): first.maps["t"].array}
    return Replication(
        summary, maps, {of_first(n): r for n, r in regions.items()}, tables, left_out
    )


def hypothesis_dose(search: Search, weights: Array) -> Array:
    """Each patient's weighted mean dose, or NaN where too little of it is known."""
    matrix, ids = search.matrix, search.patients.ids
    inside = (weights != 0) & matrix.mask
    used = weights_in(weights, inside, matrix.sizes)
    sizes = None if used is None else abs(used)
    known = [np.average(~np.isnan(row), weights=sizes) for row in matrix.inside(inside, ids)]
    return np.where(np.array(known) >= _LEAST_KNOWN, matrix.mean_doses(weights, ids), np.nan)


def _test(hypothesis: Hypothesis, search: Search, dose: Array, whole: Array) -> dict[str, Any]:
    design, settings, sign = search.plan()[0], search.settings, hypothesis.sign
    p = one_sided_p(sign * dose, design, settings)
    return {
        "direction": "more" if sign > 0 else "less",
        "patients": len(dose),
        "p": p,
        "replicated": p <= settings.alpha,
        "per_gy": adjusted_effect(design, dose),
        "p_given_whole_region": one_sided_p(sign * dose, design, settings, [whole]),
        "sources": each_source(hypothesis, search),
    }


def each_source(hypothesis: Hypothesis, search: Search) -> list[dict[str, Any]]:
    """Of several, the strongest alone could carry the joint test. So each has its own too."""
    if (draws := hypothesis.draws) is None:
        return []
    matrix, rows = search.matrix, []
    mask, image = matrix.mask, np.full(matrix.grid.shape, np.nan, np.float32)
    for doses in matrix.inside(mask, search.patients.ids):
        image[mask] = doses
        # A draw in which dose is unknown counts as the first cohort's usual dose there.
        rows.append(np.nan_to_num(draws.mean_doses(image) - draws.usual_gy).mean(axis=1))
    columns, design, found = list(np.transpose(rows)), search.plan()[0], []
    for number, source in enumerate(hypothesis.first.summary["sources"]):
        own = np.sign(source["slope_per_gy"]) * columns[number]
        p = one_sided_p(own, design, search.settings, columns[:number] + columns[number + 1 :])
        found.append({"direction": source["direction"], "centre_mm": source["centre_mm"], "p": p})
    return found


def _agreement(first_t: Array, regions: dict[str, Array], finding: Finding) -> dict[str, Any]:
    t = finding.test.t
    both = np.isfinite(first_t) & np.isfinite(t)
    own = {
        name: finding.regions[name].mask for name in ("tfce", SOURCES) if name in finding.regions
    }
    own_set = finding.sources.credible_set if finding.sources else None
    credible = [regions.get(SOURCES_CREDIBLE), own_set]
    located = [mask for mask in credible if mask is not None and mask.any()]
    return {
        "t_correlation": np.corrcoef(first_t[both], t[both])[0, 1] if both.sum() > 2 else None,
        "dice": {name: dice(regions[name], own[name]) for name in own if name in regions},
        "credible_sets_meet": bool(np.all(located, axis=0).any()) if located[1:] else None,
    }

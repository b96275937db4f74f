"""Each structure as a whole: is it a source, how well does it predict, and what does it leave?"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dosevox.core.arrays import Array
from dosevox.io.summary import WHOLE_REGION
from dosevox.study.analysis.job import Job
from dosevox.study.analysis.models import Modelling
from dosevox.study.analysis.sources.finding import SourceFinding

_NEARLY_ALL = 0.95
_MOST_JUDGED, _JUDGED_OF_MANY = 36, 12


def structure_table(job: Job, finding: SourceFinding, modelling: Modelling) -> pd.DataFrame:
    """The most probable first. A structure that was not tested has no figures.

    Of very many, only the leading ones are validated and tested for what remains.
    """
    cohort, competing, tested = job.doses, finding.contenders, finding.found.tested
    search = finding.cohort.search
    doses = {
        name: search.matrix.mean_doses(mask, search.patients.ids)
        for name, mask in competing.masks.items()
    }
    judged = {name: {"probability": _probability(name, finding)} for name in doses}
    for name in _leading(doses, finding):
        judged[name] |= _judged(name, doses[name], finding, modelling)
    rows: list[dict[str, Any]] = []
    for name, parts in competing.parts.items():
        inside = sum(cohort.matrix.voxels_in(cohort.structures[part] & tested) for part in parts)
        whole = sum(cohort.structure_voxels[part] for part in parts)
        stand_in = competing.stand_ins.get(name, name)
        rows.append(
            {
                "structure": name,
                **judged.get(stand_in, {}),
                "tested_share": inside / max(whole, 1) if parts else 1.0,
                "same_as": "" if stand_in == name else stand_in,
            }
        )
    columns = ["structure", *max(judged.values(), key=len), "tested_share", "same_as"]
    table = pd.DataFrame(rows, columns=columns)
    return table.sort_values("probability", ascending=False, kind="stable", ignore_index=True)


def structure_doses(job: Job, ids: Sequence[str]) -> pd.DataFrame:
    """Each patient's mean dose in the template's structures, where nearly all of one is known."""
    cohort, columns = job.doses, {"patient_id": np.array(ids)}
    mask, matrix = cohort.mask, cohort.matrix
    for name, inside in cohort.structures.items():
        if (share := cohort.share_of(name, mask)) >= _NEARLY_ALL:
            known = np.array([np.mean(~np.isnan(doses)) for doses in matrix.inside(inside, ids)])
            means = np.where(share * known >= _NEARLY_ALL, matrix.mean_doses(inside, ids), np.nan)
            columns[f"{name}_registered_Dmean"] = means
    return pd.DataFrame(columns)


def _probability(name: str, finding: SourceFinding) -> float:
    return float(1 - np.prod([1 - source.structures[name] for source in finding.found.sources]))


def _leading(doses: Mapping[str, Array], finding: SourceFinding) -> list[str]:
    """The whole region, and the most probable or else those whose dose follows the outcome most."""
    if len(doses) <= _MOST_JUDGED:
        return list(doses)
    outcome = finding.cohort.search.patients.values

    def rank(name: str) -> tuple[bool, float, float]:
        known = ~np.isnan(doses[name])
        dose = doses[name][known] - doses[name][known].sum() / max(known.sum(), 1)
        link = abs(dose @ outcome[known]) / (np.linalg.norm(dose) + 1e-12)
        is_whole = name == finding.contenders.stand_ins.get(WHOLE_REGION)
        return is_whole, round(_probability(name, finding), 2), float(link)

    return sorted(doses, key=rank, reverse=True)[:_JUDGED_OF_MANY]


def _judged(name: str, dose: Array, finding: SourceFinding, modelling: Modelling) -> dict[str, Any]:
    search, patients = finding.cohort.search, finding.cohort.search.patients
    score = patients.outcome.traits.score
    scores: Mapping[str, Any] = modelling.validate(pd.DataFrame({"dose": dose})).summary
    remaining_p = np.nan
    if (whole := finding.search) is not None:
        row = list(whole.candidates.structures).index(name)
        remaining_p = whole.test([whole.candidates.screen[row].astype(float)], to_the_end=True)[0]
    return {
        **{key: scores[key] for key in (f"{score}_validated", f"{score}_apparent")},
        "remaining_p": remaining_p,
        "anything_remains": remaining_p <= search.settings.alpha,
    }

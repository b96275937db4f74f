"""Inputs that can be read, but that are probably not what the user thinks they are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from dosevox.clinical.rows import centre_labels
from dosevox.core.errors import Problem
from dosevox.core.values import label, quoted
from dosevox.structures.names import (
    find_twin,
    is_body,
    is_open_ended,
    is_organ,
    meaning_key,
    side_of,
    without_side,
)
from dosevox.study.cohort.outcomes import guess_centre_column
from dosevox.study.review.cohort_structures import Census, outlines_in
from dosevox.study.review.dose_doubts import FEWEST_TO_COMPARE

if TYPE_CHECKING:
    from dosevox.study.cohort.cohort import Cohort
    from dosevox.study.review.patient_summary import Facts

FULL_COVERAGE = 0.99
# An outlier is this many times the median or its reciprocal, and this many robust SDs away.
_VOLUME_RATIO, _OPEN_ENDED_RATIO, _DOSE_RATIO, _ROBUST_SDS = 2.5, 4.0, 1.5, 4.0
_MIDLINE_ORGANS = ("spinalcord", "spinalcanal", "brainstem")
_OFF_MIDLINE_MM = 15.0
_ID_KINDS = {"scan": "CT", "dose": "dose", "person": "name, birth date and record number"}


def blunders(facts: Mapping[str, "Facts"], census: Census) -> Iterator[Problem]:
    """What the patients' files alone give reason to look at."""
    yield from _odd_volumes(census)
    yield from _uncovered(census)
    yield from _same_patients(facts)


def table_blunders(cohort: "Cohort", facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    """What shows only beside the study's table."""
    yield from _centre_differences(cohort, facts)
    yield from _fractions_disagree(cohort, facts)


def swapped_sides(census: Census) -> Iterator[tuple[Problem, tuple[str, ...]]]:
    """Each finding, with the structures that it concerns."""
    fix = "Check the names of the contours, and the orientation of the images."
    midlines: dict[str, float] = {}
    for name, owners in census.items():
        if is_body(name) or meaning_key(name) in _MIDLINE_ORGANS:
            midlines = {p: own["centre_mm"][0] for p, own in owners.items()} | midlines
    sided = [name for name in census if side_of(name) and is_organ(name)]
    by_organ = defaultdict(list)
    for name in sided:
        by_organ[meaning_key(without_side(name))].append(name)
    for name in sided:
        twin = find_twin(name, by_organ[meaning_key(without_side(name))])
        twins = census[twin] if twin else {}
        # x grows towards the patient's left.
        sign = 1 if side_of(name) == "left" else -1
        offsets = {}
        for patient, own in census[name].items():
            x = own["centre_mm"][0]
            if patient in midlines:
                offsets[patient] = sign * (x - midlines[patient])
            if sign > 0 and patient in twins and x < twins[patient]["centre_mm"][0]:
                cause = f"Left and right look swapped: '{name}' lies to the right of '{twin}'."
                yield Problem(cause, fix, patient), (name, str(twin))
        # The right ventricle lies left of the midline in everyone, so the cohort sets the norm.
        if offsets and np.median(list(offsets.values())) > _OFF_MIDLINE_MM:
            for patient, offset in offsets.items():
                if offset < -_OFF_MIDLINE_MM and patient not in twins:
                    cause = f"Left and right look swapped: '{name}' lies on the other side."
                    yield Problem(cause, fix, patient), (name,)


def _outliers(values: Mapping[str, float], ratio: float) -> Iterator[tuple[str, float, float]]:
    """The patients far from the cohort, each with their value and the median."""
    if len(values) < FEWEST_TO_COMPARE:
        return
    logs = np.log(list(values.values()))
    median = np.median(logs)
    distances = abs(logs - median)
    limit = max(np.log(ratio), _ROBUST_SDS * 1.4826 * np.median(distances))
    for (patient, value), distance in zip(values.items(), distances, strict=True):
        if distance > limit:
            yield patient, value, float(np.exp(median))


def _odd_volumes(census: Census) -> Iterator[Problem]:
    outlines = outlines_in(census)
    for name in (name for name in census if is_organ(name) and name not in outlines):
        volumes = {patient: own["volume_cc"] for patient, own in census[name].items()}
        ratio = _OPEN_ENDED_RATIO if is_open_ended(name) else _VOLUME_RATIO
        for patient, volume, median in _outliers(volumes, ratio):
            yield Problem(
                f"The volume of '{name}' is {volume:,.1f} cc, far from the cohort's median of "
                f"{median:,.1f} cc.",
                "Check that the contour is complete, and is this organ.",
                patient,
            )


def odd_doses(facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    peaks = {patient: peak for patient, own in facts.items() if (peak := own["max_dose_gy"])}
    for patient, peak, median in _outliers(peaks, _DOSE_RATIO):
        yield Problem(
            f"The maximum dose is {peak:.1f} Gy, far from the cohort's median of {median:.1f} Gy.",
            "Check that this is the dose of the whole treatment, in Gy, and counted once.",
            patient,
        )


def _uncovered(census: Census) -> Iterator[Problem]:
    shares: dict[str, list[str]] = defaultdict(list)
    for name, owners in census.items():
        for patient, own in owners.items():
            share = own["covered_share"]
            if share is not None and share < FULL_COVERAGE and not own["is_outline"]:
                shares[patient].append(f"{int(100 * share)}% of '{name}'")
    for patient, parts in shares.items():
        yield Problem(
            f"The dose grid covers only {', '.join(parts)}. Dose beyond it is unknown.",
            "Export the dose on a larger grid, if the study needs that part.",
            patient,
        )


def _same_patients(facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    owners: dict[str, list[str]] = defaultdict(list)
    for patient, own in facts.items():
        for token in own["identity"]:
            owners[token].append(patient)
    shared: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for token, patients in owners.items():
        kind = token.partition(":")[0]
        # An anonymiser may give everyone the same name and number.
        if len(patients) > 1 and not (kind == "person" and len(patients) > 3):
            shared[tuple(patients)].append(_ID_KINDS.get(kind, kind))
    for (first, *others), kinds in shared.items():
        yield Problem(
            f"This may be the same patient as {quoted(others)}: they have the same "
            f"{' and '.join(dict.fromkeys(kinds))}.",
            "If so, exclude all but one of these ids.",
            first,
        )


def _centre_differences(cohort: "Cohort", facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    centres = cohort.centres
    if centres is None and (column := guess_centre_column(cohort.table)):
        centres = dict(zip(cohort.table.index, centre_labels(cohort.table[column]), strict=True))
    systems = {patient: own["planning_system"] for patient, own in facts.items()}
    types = {patient: own["dose_type"] for patient, own in facts.items()}
    for what, values in (("planning system", systems), ("dose type", types)):
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for patient, value in values.items():
            if value:
                counts[centres[patient] if centres else ""][value] += 1
        if len({count.most_common(1)[0][0] for count in counts.values()}) > 1:
            listing = "; ".join(f"{c}: {_tally(counts[c])}" for c in sorted(counts))
            yield Problem(
                f"The {what} differs by centre ({listing}).",
                "Differences in dose may then be the centres'. Set strata under [analysis] to the "
                "centre column.",
            )
        elif len(total := sum(counts.values(), Counter())) > 1:
            yield Problem(
                f"The {what} differs between patients ({_tally(total)}).",
                "Check that their doses can be compared, or add it to the table as a covariate.",
            )


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} with {value}" for value, count in counts.most_common())


def _fractions_disagree(cohort: "Cohort", facts: Mapping[str, "Facts"]) -> Iterator[Problem]:
    for patient, own in facts.items():
        stated, planned = cohort.sources[patient].fractions, own["fractions"]
        if stated and planned and stated != planned:
            yield Problem(
                f"The study gives {label(stated)} fractions, and the plan {label(planned)}.",
                "The study's number is used, with the plan's whole dose. If treatment ended early, "
                "set delivered_fractions under [patients.<id>].",
                patient,
            )

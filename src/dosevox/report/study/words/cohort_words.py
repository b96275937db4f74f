"""Who and what a study left out, in words."""

from collections.abc import Iterator

from dosevox.io.summary import Summary
from dosevox.report.study.words import terms
from dosevox.report.wording import count, join_words, number, p_equals, percent

_MOST_NAMED = 4
# A structure is treated from this mean dose on, and counts as tested from this share on.
_TREATED_GY, _TESTED_SHARE = 5.0, 0.9


def left_out(summary: Summary) -> Iterator[str]:
    patients = summary["patients"]
    if not (excluded := patients["listed"] - patients["analysed"]):
        yield "Nobody was excluded."
    else:
        verb = "was" if excluded == 1 else "were"
        # Those whom the run itself left out are news, and so come first.
        chosen = summary["settings"].get("cohort", {}).get("exclude", {})
        reasons = sorted(patients["excluded"].items(), key=lambda each: each[0] in chosen)
        named = [f"{id} ({why.rstrip('.')})" for id, why in reasons]
        lead = f"{excluded:,} of the {patients['listed']:,} listed {verb} excluded"
        yield from [f"{lead}."] if summary.get("shareable") else [f"{lead}:", f"{_few(named)}."]
    yield f"The analysis holds {terms.analysed(summary)}."
    yield _failures(summary)
    yield _misplaced(summary)


def untested_tissue(summary: Summary) -> Iterator[str]:
    """Dose may act in treated tissue where nobody looked."""
    named = [
        f"{terms.structure_title(name, summary)} ({number(gy, 2)} Gy"
        + (f", {percent(share)} tested)" if share else ")")
        for name, gy, share in untested_structures(summary)
    ]
    if named:
        yield f"Treated tissue lies outside the tested field: {_few(named)}."


def untested_structures(summary: Summary) -> list[tuple[str, float, float]]:
    """Each one's name, usual mean dose and tested share, with the highest dose first."""
    analysis = summary["analysis"]
    rows = [
        (name, gy, analysis["tested_share"].get(name, 0.0))
        for name, gy in analysis.get("structure_doses_gy", {}).items()
    ]
    untested = (row for row in rows if row[1] >= _TREATED_GY and row[2] < _TESTED_SHARE)
    return sorted(untested, key=lambda row: -row[1])


def _few(named: list[str]) -> str:
    if len(named) > _MOST_NAMED:
        rest = len(named) - _MOST_NAMED + 1
        named = [*named[: _MOST_NAMED - 1], f"{rest} more"]
    return join_words(named)


def _failures(summary: Summary) -> str:
    """Who failed registration, and whether that is tied to the outcome. Empty if nobody did."""
    registration = summary["registration"]
    if not registration or not (failed := registration["failed"]):
        return ""
    notice = (
        f"{count(failed, 'patient')} failed the check of registration quality, also from other "
        f"starts, and {'was' if failed == 1 else 'were'} excluded."
    )
    if (p := registration["failure_outcome_p"]) is None:
        return notice
    test = f"{registration['failure_outcome_test']} test, {p_equals(p)}"
    if p <= terms.alpha(summary):
        return f"{notice} Failing is tied to the outcome ({test}), which may bias the finding."
    return f"{notice} No tie between failing and the outcome was found ({test})."


def _misplaced(summary: Summary) -> str:
    found = registration.get("misplaced", {}) if (registration := summary["registration"]) else {}
    if not (named := [f"{name} of {id}" for id, names in found.items() for name in names]):
        return ""
    contours = count(len(named), "contour")
    return f"The registration ignored {contours} that the CT puts elsewhere: {_few(named)}."

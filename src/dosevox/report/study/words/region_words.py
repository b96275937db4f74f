"""The significant regions in words."""

from collections.abc import Iterator

from dosevox.io.summary import RegionSummary, Summary
from dosevox.report.study.words import terms
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.wording import join_words, p_equals, percent
from dosevox.structures.names import is_body, is_organ

_MOST_NAMED = 4
_LEAST_SHARE = 0.02


def any_found(summary: Summary) -> bool:
    regions = [summary["regions"][name] for name in _corrected(summary)]
    return any(region["volume_cc"] or region["less_dose_volume_cc"] for region in regions)


def leading_method(summary: Summary) -> str | None:
    """The main test if it found a region of more dose, and else the first that did."""
    return next((m for m in _corrected(summary) if summary["regions"][m]["volume_cc"]), None)


def _corrected(summary: Summary) -> list[str]:
    return [MAIN_METHOD, *(m for m in summary["tests"] if m not in (MAIN_METHOD, "uncorrected"))]


def main_region(summary: Summary, *, brief: bool = False) -> str:
    """The main test's verdict. A ``brief`` one follows a sentence that named the covariates."""
    region = summary["regions"][MAIN_METHOD]
    p = terms.region_p(summary, MAIN_METHOD)
    test = f"{terms.title(MAIN_METHOD)}, corrected {p_equals(p)}"
    adjusted = "" if brief else terms.adjusted(summary)
    if terms.safeguards(summary).wider_doses and (
        volume := region["volume_cc"] + region["less_dose_volume_cc"]
    ):
        return (
            f"Dose to a region of {terms.size(volume, summary)} differs with "
            f"{terms.outcome(summary)}{adjusted} ({test})."
        )
    if region["volume_cc"]:
        return (
            f"More dose to a region of {terms.size(region['volume_cc'], summary)} is associated "
            f"with {terms.harm(summary)}{adjusted} ({test})."
        )
    alternative = summary["settings"]["analysis"]["alternative"]
    if alternative == "less" and region["less_dose_volume_cc"]:
        return f"Only less dose was tested for{adjusted} ({test})."
    direction = "less " if alternative == "less" else "more "
    if alternative == "two-sided" and not region["less_dose_volume_cc"]:
        direction = ""
    elif region["less_dose_volume_cc"]:  # The global p belongs to the region of less dose.
        test = terms.title(MAIN_METHOD)
    return (
        f"No region was found in which {direction}dose is significantly associated with "
        f"{terms.harm(summary)}{adjusted} ({test})."
    )


def places(summary: Summary) -> Iterator[str]:
    """Where the main test's regions lie or, if it has none, another test's."""
    if method := leading_method(summary):
        subject = f"The {terms.region_phrase(method)}"
        yield _by_structure(summary["regions"][method], summary, subject)
        if method != MAIN_METHOD:
            yield other_tests(summary)
    yield _less_dose(summary)


def _by_structure(region: RegionSummary, summary: Summary, subject: str) -> str:
    """By organs alone: where a target lies in the template holds for one patient only."""
    named = summary["analysis"]["region"] or []
    overlaps = {
        name: overlap
        for name, overlap in region["structures"].items()
        if (is_organ(name) or name in named)
        and not is_body(name)
        and max(overlap["share_of_region"], overlap["share_of_structure"] / 5) >= _LEAST_SHARE
    }
    if not overlaps:
        return f"{subject} lies outside the contoured organs." * terms.has_structures(summary)
    names = sorted(overlaps, key=lambda name: -overlaps[name]["share_of_structure"])
    names = names[:_MOST_NAMED]
    covered = join_words(
        f"{percent(overlaps[name]['share_of_structure'])} of {terms.structure_title(name, summary)}"
        for name in names
    )
    shares = join_words(percent(overlaps[name]["share_of_region"]) for name in names)
    if shares == "100%":
        return f"{subject} covers {covered}, and lies wholly within it."
    hold = "hold" if names[1:] else "holds"
    return f"{subject} covers {covered}, which {hold} {shares} of the region."


def _less_dose(summary: Summary) -> str:
    volume = summary["regions"][MAIN_METHOD]["less_dose_volume_cc"]
    if not volume or terms.safeguards(summary).wider_doses:
        return ""
    return (
        f"In {terms.size(volume, summary)}, less dose goes with {terms.harm(summary)}; this often "
        "reflects where the beams went instead."
    )


def other_tests(summary: Summary) -> str:
    def verdict(method: str) -> str:
        volume, p = summary["regions"][method]["volume_cc"], terms.region_p(summary, method)
        found = f"{terms.size(volume, summary)}" if volume else "no region"
        if not volume and (less := summary["regions"][method]["less_dose_volume_cc"]):
            found = f"{terms.size(less, summary)} of less dose"
        return f"the {terms.in_sentence(method)} test finds {found}" + (
            "" if p is None else f" ({p_equals(p)})"
        )

    text = join_words(map(verdict, _corrected(summary)[1:]))
    return text and f"{text[0].upper()}{text[1:]}."

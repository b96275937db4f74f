"""What a study found, in plain words."""

import re
import textwrap
from collections.abc import Callable

from dosevox.io.summary import RegionSummary, Summary
from dosevox.report.study.sections.interactions import interaction_sentences
from dosevox.report.study.words import terms
from dosevox.report.study.words.source_words import ASSUMES, sources_of, sources_paragraph
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.study.words.verdicts import prediction_paragraph
from dosevox.report.wording import count, join_words, p_equals, percent
from dosevox.structures.names import is_body, is_organ

NOT_A_CAUSE = (
    "An association is not a cause. Doses to neighbouring tissues rise and fall together, and "
    "follow the tumour's place and size, so a region may only stand in for another."
)
_SPREAD = "Significance maps also mark tissue whose dose only moves with a source's."
_NO_PROOF = "This does not show that dose has no effect: the cohort may be too small to find one."
_MOST_NAMED = 4
_LEAST_SHARE = 0.02


def finding_text(summary: Summary) -> str:
    """The finding as paragraphs of plain text, for a terminal."""
    paragraphs = [*finding_paragraphs(summary), *filter(None, [gate_notice(summary)])]
    return "\n\n".join(
        textwrap.fill(text, 80, break_on_hyphens=False) for text in [*paragraphs, caveat(summary)]
    )


def finding_paragraphs(summary: Summary) -> list[str]:
    """Whether dose matters, where it acts, where it correlates, how well that predicts, and who."""

    def sentences(*parts: Callable[[Summary], str]) -> str:
        return " ".join(filter(None, (part(summary) for part in parts)))

    regions, doubts = (_where, _less_dose, _other_tests), (_across_outcomes, _cautions, _unadjusted)
    opening = [sentences(*regions, sources_paragraph, *doubts)]
    if sources_of(summary):
        opening = [sentences(_whether, *doubts), sources_paragraph(summary)]
        opening.append(f"{_SPREAD} {sentences(*regions)}")
    return [
        *opening,
        *filter(None, [" ".join(interaction_sentences(summary))]),
        prediction_paragraph(summary),
        " ".join(filter(None, [_who(summary), _misplaced(summary)])),
    ]


def caveat(summary: Summary) -> str:
    if sources_of(summary):
        return f"{NOT_A_CAUSE} {ASSUMES}"
    return (
        NOT_A_CAUSE
        if _any_found(summary)
        else f"{_NO_PROOF} Nor would an association show a cause."
    )


def gate_notice(summary: Summary) -> str:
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


def _who(summary: Summary) -> str:
    patients = summary["patients"]
    left_out = patients["listed"] - patients["analysed"]
    text = f"The analysis holds {terms.analysed(summary)}."
    if not left_out:
        return f"{text} Nobody was excluded."
    text += f" {left_out:,} of the {patients['listed']:,} listed "
    text += f"{'was' if left_out == 1 else 'were'} excluded"
    if summary.get("shareable"):
        return f"{text}."
    named = [f"{patient} ({why.rstrip('.')})" for patient, why in patients["excluded"].items()]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED - 1 :] = [f"{len(named) - _MOST_NAMED + 1} more, whom the report lists"]
    return f"{text}: {join_words(named)}."


def _whether(summary: Summary) -> str:
    p = summary["tests"][MAIN_METHOD]["global_p"]
    test = f"{terms.title(MAIN_METHOD)}, corrected {p_equals(p)}"
    return f"Dose is associated with {terms.outcome(summary)}{_adjusted(summary)} ({test})."


def _adjusted(summary: Summary) -> str:
    covariates = summary["outcome"]["covariates"]
    return f", after adjusting for {join_words(covariates)}" if covariates else ""


def _misplaced(summary: Summary) -> str:
    found = registration.get("misplaced", {}) if (registration := summary["registration"]) else {}
    if not (named := [f"{name} of {id}" for id, names in found.items() for name in names]):
        return ""
    contours = count(len(named), "contour")
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED - 1 :] = [f"{len(named) - _MOST_NAMED + 1} more, which the report lists"]
    return f"The registration ignored {contours} that the CT puts elsewhere: {join_words(named)}."


def _where(summary: Summary) -> str:
    region = summary["regions"][MAIN_METHOD]
    p = terms.region_p(summary, MAIN_METHOD)
    test = f"{terms.title(MAIN_METHOD)}, corrected {p_equals(p)}"
    adjusted = _adjusted(summary)
    if terms.safeguards(summary).wider_doses and (
        volume := region["volume_cc"] + region["less_dose_volume_cc"]
    ):
        return (
            f"Dose to a region of {terms.size(volume, summary)} differs with "
            f"{terms.outcome(summary)}{adjusted} ({test}). "
            f"{_by_structure(region, summary) if region['volume_cc'] else ''}"
        ).strip()
    if region["volume_cc"]:
        return (
            f"More dose to a region of {terms.size(region['volume_cc'], summary)} is associated "
            f"with {terms.harm(summary)}{adjusted} ({test}). {_by_structure(region, summary)}"
        ).strip()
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


def _by_structure(region: RegionSummary, summary: Summary, subject: str = "It") -> str:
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


def _other_tests(summary: Summary) -> str:
    def verdict(method: str) -> str:
        volume, p = summary["regions"][method]["volume_cc"], terms.region_p(summary, method)
        found = f"{terms.size(volume, summary)}" if volume else "no region"
        if not volume and (less := summary["regions"][method]["less_dose_volume_cc"]):
            found = f"{terms.size(less, summary)} of less dose"
        return f"the {terms.in_sentence(method)} test finds {found}" + (
            "" if p is None else f" ({p_equals(p)})"
        )

    others = [method for method in summary["tests"] if method not in (MAIN_METHOD, "uncorrected")]
    text = join_words(map(verdict, others))
    text = f"{text[0].upper()}{text[1:]}."
    found = [m for m in (MAIN_METHOD, *others) if summary["regions"][m]["volume_cc"]]
    if found and found[0] != MAIN_METHOD:
        subject = f"The {terms.region_phrase(found[0])}"
        text += f" {_by_structure(summary['regions'][found[0]], summary, subject)}"
    return text


def _across_outcomes(summary: Summary) -> str:
    if (p := summary["tests"][MAIN_METHOD].get("p_across_outcomes")) is None:
        return ""
    outcomes = count(len(summary["analysis"].get("outcomes", ())), "outcome")
    lost = p > terms.alpha(summary) >= (summary["tests"][MAIN_METHOD]["global_p"] or 1)
    return (
        f"Corrected also across the study's {outcomes}, the {terms.title(MAIN_METHOD)} test has "
        f"{p_equals(p)}{', which is no longer significant' * lost}."
    )


def _cautions(summary: Summary) -> str:
    return " ".join(terms.safeguards(summary).cautions())


def _unadjusted(summary: Summary) -> str:
    """Larger targets bring more dose nearly everywhere, and often more risk of their own."""
    if not _any_found(summary):
        return ""
    covariates = summary["outcome"]["covariates"]
    if any(re.search(r"vol|size|diameter|(?<![a-z])cc|[gcpi]tv", c.casefold()) for c in covariates):
        return ""
    lead = "This is" if covariates else "This finding is unadjusted. Above all, it is"
    return f"{lead} not adjusted for the target's volume, which may raise both dose and risk."


def _any_found(summary: Summary) -> bool:
    regions = [summary["regions"][name] for name in summary["tests"] if name != "uncorrected"]
    return any(region["volume_cc"] or region["less_dose_volume_cc"] for region in regions)

"""What a study found, as answers to the questions that a clinician asks."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping

from dosevox.io.summary import Summary
from dosevox.report.study.sections.interactions import interaction_sentences
from dosevox.report.study.sections.replication import replication_sentences
from dosevox.report.study.words import cohort_words, region_words, source_words, terms, verdicts
from dosevox.report.study.words.source_words import sources_of
from dosevox.report.study.words.terms import MAIN_METHOD
from dosevox.report.wording import count, p_equals

_NOT_A_CAUSE = (
    "An association is not a cause: doses to neighbouring tissues rise and fall together, and "
    "follow the tumour's place and size."
)
_NO_PROOF = "This does not show that dose has no effect: the cohort may be too small to find one."

_Questions = Mapping[str, list[Callable[[Summary], Iterable[str]]]]


def finding_text(summary: Summary) -> str:
    """The finding as plain text, for a terminal."""

    def wrapped(text: str, indent: str = "") -> str:
        return textwrap.fill(
            text, 80, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
        )

    asked = answers(summary) | further_answers(summary)
    parts = [f"{question}\n{wrapped(' '.join(said), '  ')}" for question, said in asked.items()]
    return "\n\n".join([*parts, wrapped(caveat(summary))])


def answers(summary: Summary) -> dict[str, list[str]]:
    """By question, the sentences of its answer. The first of them is the short answer."""
    return _answered(_FIRST, summary)


def further_answers(summary: Summary) -> dict[str, list[str]]:
    """What a second reading wants."""
    return _answered(_FURTHER, summary)


def caveat(summary: Summary) -> str:
    if sources_of(summary):
        return f"{_NOT_A_CAUSE} {source_words.ASSUMES}"
    if region_words.any_found(summary):
        return f"{_NOT_A_CAUSE} A region may only stand in for another."
    return "Even an association would not show a cause."


def _answered(questions: _Questions, summary: Summary) -> dict[str, list[str]]:
    found = {
        question: [sentence for part in parts for sentence in part(summary) if sentence]
        for question, parts in questions.items()
    }
    return {question: sentences for question, sentences in found.items() if sentences}


def _whether(summary: Summary) -> Iterator[str]:
    region, safeguards = summary["regions"][MAIN_METHOD], terms.safeguards(summary)
    if not (region["volume_cc"] or region["less_dose_volume_cc"]):
        yield "Not shown."
    elif safeguards.one_centre or safeguards.wider_doses or _is_lost_across_outcomes(summary):
        yield "Possibly."
    else:
        yield "Yes." if region["volume_cc"] else "Only less dose goes with the outcome."
    if sources_of(summary):
        p = p_equals(summary["tests"][MAIN_METHOD]["global_p"])
        yield (
            f"Dose is associated with {terms.outcome(summary)}{terms.adjusted(summary)} "
            f"({terms.title(MAIN_METHOD)}, corrected {p})."
        )
    else:
        yield region_words.main_region(summary)
    if (across := summary["tests"][MAIN_METHOD].get("p_across_outcomes")) is not None:
        outcomes = count(len(summary["analysis"].get("outcomes", ())), "outcome")
        lost = ", which is no longer significant" * _is_lost_across_outcomes(summary)
        yield f"Corrected also across the study's {outcomes}, {p_equals(across)}{lost}."


def _is_lost_across_outcomes(summary: Summary) -> bool:
    across = summary["tests"][MAIN_METHOD].get("p_across_outcomes", 0)
    return terms.main_test_is_significant(summary) and across > terms.alpha(summary)


def _where(summary: Summary) -> Iterator[str]:
    if not sources_of(summary):
        yield from region_words.places(summary)
    yield from source_words.places(summary)


def _doubts(summary: Summary) -> Iterator[str]:
    if not region_words.any_found(summary):
        yield _NO_PROOF
    elif not sources_of(summary):
        yield "The region shows where dose goes with the outcome, and not where it acts."
    yield from source_words.doubts(summary)
    yield from terms.safeguards(summary).cautions()
    yield _unadjusted(summary)


def _unadjusted(summary: Summary) -> str:
    """Larger targets bring more dose nearly everywhere, and often more risk of their own."""
    if not region_words.any_found(summary):
        return ""
    covariates = summary["outcome"]["covariates"]
    if any(re.search(r"vol|size|diameter|(?<![a-z])cc|[gcpi]tv", c.casefold()) for c in covariates):
        return ""
    lead = "The finding is" if covariates else "The finding is unadjusted. Above all, it is"
    return f"{lead} not adjusted for the target's volume, which may raise both dose and risk."


def _significance(summary: Summary) -> Iterator[str]:
    if sources_of(summary):
        yield "They also mark tissue whose dose only moves with a source's."
        yield region_words.main_region(summary, brief=True)
        yield from region_words.places(summary)
    if region_words.leading_method(summary) in (None, MAIN_METHOD):
        yield region_words.other_tests(summary)


_FIRST: _Questions = {
    "Does the first study replicate?": [replication_sentences],
    "Does dose matter?": [_whether],
    "Where?": [_where],
    "How sure?": [_doubts, cohort_words.untested_tissue],
    "How much risk per Gy?": [verdicts.risk_per_gy],
    "Is it alike in all?": [interaction_sentences],
    "Who was excluded?": [cohort_words.left_out],
}
_FURTHER: _Questions = {
    "Significance maps": [_significance],
    "Other models": [verdicts.other_models],
}

"""The sources in words: how many, where, how precisely, and what cannot be told apart."""

from collections.abc import Iterator, Mapping

from dosevox.io.summary import (
    CREDIBLE_LEVEL,
    TWINS,
    WHOLE_REGION,
    Overlap,
    SourceSummary,
    Summary,
)
from dosevox.report.study.words import terms
from dosevox.report.study.words.references import Citations
from dosevox.report.wording import count, join_words, p_equals, percent
from dosevox.structures.names import is_body, is_organ, without_side

ASSUMES = (
    "A source is the best account among the tested places. It is the cause only if the cause lies "
    "among them, and all that drives both dose and outcome is adjusted for."
)
_RIVAL = 0.1  # A structure with this probability is named as not ruled out.
_WIDE_CC, _WIDE_SHARE = 100.0, 0.25
_LEAST_SHARE, _MOSTLY, _MOST_NAMED = 0.1, 0.6, 3
_WHOLLY_TESTED = 0.9
# The words for the lower and the upper end of each LPS axis.
_ENDS = (("right", "left"), ("front", "back"), ("lower", "upper"))


def sources_of(summary: Summary) -> list[SourceSummary]:
    """Results of format 1 have none."""
    return summary.get("sources", [])


def places(summary: Summary) -> Iterator[str]:
    """Nothing if no source was sought, or if the main test leaves none to speak of."""
    sources = sources_of(summary)
    if not sources and "sources" in summary and terms.main_test_is_significant(summary):
        if refusal := summary["analysis"].get("no_sources_because"):
            yield f"No source was sought. {refusal}"
        else:
            yield "No source was found: no single place or structure is significant by itself."
    if several := len(sources) > 1:
        yield f"The data support {len(sources)} independent sources."
    for index, source in enumerate(sources, start=1):
        subject = f"Source {index} is" if several else "The data support one source:"
        p = f"{p_equals(source['p'])}{' given the others' * several}"
        less = f", where less dose goes with {terms.harm(summary)}" * (
            source["direction"] == "less"
        )
        yield f"{subject} {_what(source, summary)}{less} ({p})."


def doubts(summary: Summary) -> Iterator[str]:
    """How precisely each source is placed, and what it cannot be told apart from."""
    sources = sources_of(summary)
    for index, source in enumerate(sources, start=1):
        yield from _doubts(source, summary, f"source {index}" if sources[1:] else "the source")


def short_name(source: SourceSummary, summary: Summary) -> str:
    if name := _as_a_whole(source):
        return f"{candidate_title(name, summary)} ({_chance(source['structures'][name])})"
    return f"{terms.size(source['volume_cc'], summary)} {_place(source, summary)}"


def candidate_title(name: str, summary: Summary) -> str:
    if name == WHOLE_REGION:
        return "the whole analysis region"
    if TWINS in name and name not in summary["analysis"]["tested_share"]:
        return f"{without_side(name.partition(TWINS)[0])} of both sides"
    return terms.structure_title(name, summary)


def _as_a_whole(source: SourceSummary) -> str | None:
    return next((name for name, chance in source["structures"].items() if chance > 0.5), None)


def _chance(probability: float) -> str:
    """No model is sure."""
    return "over 99%" if probability > 0.99 else percent(probability)


def _what(source: SourceSummary, summary: Summary) -> str:
    if not (name := _as_a_whole(source)):
        size = terms.size(source["volume_cc"], summary)
        return f"a region of about {size} {_place(source, summary)}"
    chance = f"with a probability of {_chance(source['structures'][name])}"
    if name == WHOLE_REGION:
        return f"the whole analysis region ({terms.analysis_region(summary)}), {chance}"
    title = candidate_title(name, summary)
    if (tested := summary["analysis"]["tested_share"].get(name, 1)) < _WHOLLY_TESTED:
        title = f"the tested {percent(tested)} of {title}"
    return f"{title} as a whole, {chance}"


def _place(source: SourceSummary, summary: Summary) -> str:
    organs = _organs(source["region_overlaps"], summary)
    if not organs:
        return "outside the contoured organs" if terms.has_structures(summary) else "of the mask"
    first = next(iter(organs))
    if organs[first]["share_of_region"] < _MOSTLY:
        return f"that lies partly in {terms.structure_titles(list(organs), summary)}"
    title = terms.structure_title(first, summary)
    if organs[first]["share_of_structure"] > 0.5:
        return f"in {title}"
    return f"in {_part(source['within'].get(first), summary)} of {title}"


def _part(offsets: list[float] | None, summary: Summary) -> str:
    """Such as "the upper back part", from the offset in SDs of the organ along each axis."""
    ends = [*_ENDS]
    if side := terms.mirrored(summary):
        ends[0] = (
            ("contralateral", "ipsilateral") if side == "left" else ("ipsilateral", "contralateral")
        )
    words = [
        ends[axis][offsets[axis] > 0] for axis in (2, 0, 1) if offsets and abs(offsets[axis]) > 0.7
    ]
    return f"the {' '.join(words)} part" if words else "a part"


def _organs(overlaps: Mapping[str, Overlap], summary: Summary) -> dict[str, Overlap]:
    """Those that hold the most come first, and of two that hold all of it, the smaller."""
    named = summary["analysis"]["region"] or []
    organs = [
        (name, overlap)
        for name, overlap in overlaps.items()
        if (is_organ(name) or name in named)
        and not is_body(name)
        and overlap["share_of_region"] >= _LEAST_SHARE
    ]
    organs.sort(key=lambda o: (-round(o[1]["share_of_region"], 1), -o[1]["share_of_structure"]))
    return dict(organs[:_MOST_NAMED])


def _doubts(source: SourceSummary, summary: Summary, subject: str) -> Iterator[str]:
    whole, volume = _as_a_whole(source), source["credible_cc"]
    credible = f"{100 * CREDIBLE_LEVEL:g}% credible set"
    wide = volume > min(_WIDE_CC, _WIDE_SHARE * summary["analysis"]["tested_volume_cc"])
    if whole == WHOLE_REGION:
        yield f"No part of {subject} explains the outcome better than its mean dose does."
        return
    yield f"The centre of {subject} lies within {terms.size(volume, summary)}, its {credible}."
    if wide and not whole:
        yield "That is wide, so this cohort places it only roughly."
    if source["places"] > 1 and not (whole and TWINS in whole):
        organs = terms.structure_titles(
            list(_organs(source["credible_overlaps"], summary)), summary
        )
        reach = f", and reaches into {organs}" if organs else ""
        yield f"The set lies in {source['places']} places that the data cannot tell apart{reach}."
    if source["touches_edge"]:
        yield "The set touches the edge of what was tested, so the cause may lie beyond."
    rivals = [
        f"{candidate_title(name, summary)}{' as a whole' * (name != WHOLE_REGION)} "
        f"({_chance(chance)})"
        for name, chance in source["structures"].items()
        if name != whole and chance >= _RIVAL
    ]
    if whole and (local := source["local_probability"]) >= _RIVAL:
        rivals.append(f"a smaller or nearby region ({_chance(local)})")
    if rivals:
        yield f"The source cannot be told apart from {join_words(rivals)}."
    elif not whole:
        yield "No structure as a whole explains the outcome as well."


def sources_methods(summary: Summary, cite: Citations) -> Iterator[str]:
    if "sources" not in summary:
        return
    yield (
        "To tell where dose acts from where it only correlates, we sought sources by Bayesian "
        f"fine-mapping, adapted from genetics {cite('fine_mapping')}. The candidates were the mean "
        "doses in ellipsoids of any place, size and direction, in each structure, in each pair of "
        "left and right structures and in the whole analysis region."
    )
    yield (
        "Each was weighed by its Bayes factor in the outcome's own regression, with the covariates "
        f"and strata of the voxel-wise test. A source's {100 * CREDIBLE_LEVEL:g}% credible set is "
        "the smallest that holds its centre with that posterior probability, allowing for a "
        "response to the hottest part or above a threshold. Its region maximises the expected Dice "
        "index."
    )
    yield (
        f"Sources were sought only if the {terms.title(terms.MAIN_METHOD)} test was significant. "
        "One more was added while it improved the fit and each remained significant given the "
        f"others, by permutation of the largest t among the candidates. We found "
        f"{count(len(sources_of(summary)), 'source')}."
    )
    yield (
        "The sources' model weights each voxel's dose by its posterior mean effect. It was "
        "validated with the search for sources repeated in each training set."
    )

"""How well a study's models predict, in words that follow the intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dosevox.clinical.kinds import Kind
from dosevox.io.summary import SOURCES, WHOLE_REGION, Summary
from dosevox.report.study.words import terms
from dosevox.report.wording import fixed, interval, number

_CHANCE = 0.5
_EFFECTS: dict[Kind, str] = {
    "binary": "multiplies the odds by",
    "ordinal": "multiplies the odds of a higher grade by",
    "survival": "multiplies the hazard by",
    "continuous": "changes the outcome by",
}


@dataclass(frozen=True)
class Headline:
    """The validated score to quote. Results of format 1 have no interval."""

    title: str
    value: float | None
    lower: float | None
    upper: float | None

    @property
    def beats_chance(self) -> bool:
        return self.lower is not None and self.lower > _CHANCE

    def __str__(self) -> str:
        return interval(self.value, self.lower, self.upper)


def headline(summary: Summary, model: str) -> Headline:
    """With centres it is the score within them, which their differences cannot inflate."""
    entry: Mapping[str, Any] = summary["models"].get(model, {})
    key, title = f"{terms.kind(summary).score}_validated", terms.score_title(summary)
    within = f"{terms.kind(summary).score}_within_centre"
    if entry.get("centres", {}).get(within) is not None:
        entry, key, title = entry["centres"], within, f"{title} within centres"
    return Headline(title, entry.get(key), *(entry.get(f"{key}_ci") or (None, None)))


def prediction_sentence(summary: Summary, model: str, subject: str) -> str:
    score, apparent = headline(summary, model), terms.scores(summary, model)[1]
    details = [] if score.lower is None else [_limits([score.lower, score.upper])]
    pooled = " with centres pooled" * (score.title != terms.score_title(summary))
    details += [] if apparent is None else [f"apparent{pooled}: {fixed(apparent)}"]
    figure = f"a validated {score.title} of {fixed(score.value)}"
    figure += f" ({'; '.join(details)})" if details else ""
    if score.beats_chance:
        return f"{subject} predicts with {figure}."
    if score.lower is None:
        return f"{subject} has {figure}."
    return f"{subject} is not shown to do better than chance, with {figure}."


def gain_verdict(gain: float | None, limits: Sequence[float | None] | None) -> str:
    """A change of a validated score, as in "The gain is ..."."""
    if not limits or limits[0] is None or limits[1] is None:
        return fixed(gain, 3)
    verdict = "so no difference is shown"
    if limits[0] > 0 or limits[1] < 0:
        verdict = "an improvement" if limits[0] > 0 else "a loss"
    return f"{fixed(gain)} ({_limits(limits)}), {verdict}"


def leading_model(summary: Summary) -> str:
    """The sources' model, else the main region's, else that of the whole analysis region."""
    fitted = (m for m in (SOURCES, terms.MAIN_METHOD) if None not in terms.scores(summary, m))
    return next(fitted, WHOLE_REGION)


def risk_per_gy(summary: Summary) -> Iterator[str]:
    name, kind = leading_model(summary), terms.kind(summary)
    if (effect := summary["models"][name]["per_gy"]) and effect["estimate"] is not None:
        estimate, lower, upper = (
            fixed(value, 3 if abs(effect["estimate"] - 1) < 0.05 else 2)
            if kind.effect_is_ratio
            else number(value)
            for value in (effect["estimate"], effect["lower"], effect["upper"])
        )
        limits = (
            "" if None in (effect["lower"], effect["upper"]) else f" ({_between(lower, upper)})"
        )
        yield f"Each Gy {_EFFECTS[kind.name]} {estimate}{limits}."
        flattered = ", and from the patients who chose that place" * (name != WHOLE_REGION)
        yield f"That is for the {terms.mean_dose(name, summary)}, without covariates{flattered}."
    if headline(summary, name).value is None:
        yield "The cohort is too small to validate a model."
    else:
        yield prediction_sentence(summary, name, "This dose")


def other_models(summary: Summary) -> Iterator[str]:
    leading, main = leading_model(summary), terms.MAIN_METHOD
    if leading == WHOLE_REGION or headline(summary, WHOLE_REGION).value is None:
        return
    subject, model = f"The {terms.region_phrase(main)}'s", summary["models"][main]
    if fitted := None not in terms.scores(summary, main):
        if leading != main:
            yield prediction_sentence(summary, main, f"{subject} mean dose")
        if empty := len(model["fold_scores"]) - model["folds_with_region"]:
            yield f"{empty} of the {len(model['fold_scores'])} folds found no region."
    organ = f"The mean dose to the whole analysis region ({terms.analysis_region(summary)})"
    yield prediction_sentence(summary, WHOLE_REGION, organ)
    if fitted and (gain := model.get("gain_validated")) is not None:
        yield f"{subject} gain over it is {gain_verdict(gain, model.get('gain_validated_ci'))}."


def _between(lower: str, upper: str) -> str:
    return f"95% interval {lower} to {upper}"


def _limits(limits: Sequence[float | None]) -> str:
    """With more decimals where rounding would hide on which side of 0 or 0.5 a limit lies."""
    lower, upper = (
        fixed(limit, 3 if limit and 0 < min(abs(limit), abs(limit - _CHANCE)) < 0.005 else 2)
        for limit in limits
    )
    return _between(lower, upper)

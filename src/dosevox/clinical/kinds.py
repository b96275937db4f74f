"""The kinds of outcome. What differs between them is in this table and in regression/families."""

from dataclasses import dataclass
from typing import Literal

from dosevox.core.errors import DosevoxError

Kind = Literal["binary", "continuous", "survival", "ordinal"]


@dataclass(frozen=True)
class OutcomeKind:
    """How one kind of outcome is coded, measured and spoken of."""

    name: Kind
    has_events: bool  # Its values are 1 for an event and 0 for none, which makes two groups.
    timed: bool  # It comes with a time to the event or to censoring.
    effect_map: str  # The name of its map of the effect per Gy.
    effect_is_ratio: bool  # The effect is the exponential of the regression's coefficient.
    score: Literal["auc", "c_index"]  # How well a model ranks the patients.
    description: str  # "The outcome was ..."
    worse: str  # "More dose goes with {worse}outcome"
    statistic: str  # "In each voxel we computed ..."
    adjusted_statistic: str  # The same, with covariates or strata.
    regression: str  # "Each mean dose was entered in a ..."
    reference: str | None  # The key of that regression's paper.

    @property
    def two_groups(self) -> bool:
        """Whether the outcome is no more than a split of the patients in two."""
        return self.has_events and not self.timed

    @property
    def effect_title(self) -> str:
        return self.effect_map.replace("_", " ").capitalize()

    @property
    def score_title(self) -> str:
        return {"auc": "AUC", "c_index": "C-index"}[self.score]


_LINEAR = "the t statistic of the linear regression of the outcome on dose"
_COX = "a Cox score statistic, from the correlation of dose with martingale residuals"
_ORDINAL = "a t statistic, from the correlation of dose with proportional-odds score residuals"

BINARY = OutcomeKind(
    name="binary",
    has_events=True,
    timed=False,
    effect_map="odds_ratio",
    effect_is_ratio=True,
    score="auc",
    description="binary",
    worse="",
    statistic="the two-sample t statistic",
    adjusted_statistic="a t statistic, from the correlation of dose with logistic residuals",
    regression="Firth logistic regression",
    reference="firth",
)
CONTINUOUS = OutcomeKind(
    name="continuous",
    has_events=False,
    timed=False,
    effect_map="slope",
    effect_is_ratio=False,
    score="c_index",
    description="continuous",
    worse="a higher ",
    statistic=_LINEAR,
    adjusted_statistic=_LINEAR,
    regression="linear regression",
    reference=None,
)
SURVIVAL = OutcomeKind(
    name="survival",
    has_events=True,
    timed=True,
    effect_map="hazard_ratio",
    effect_is_ratio=True,
    score="c_index",
    description="a time to event",
    worse="an earlier ",
    statistic=_COX,
    adjusted_statistic=_COX,
    regression="Cox regression",
    reference="cox",
)
ORDINAL = OutcomeKind(
    name="ordinal",
    has_events=False,
    timed=False,
    effect_map="odds_ratio",
    effect_is_ratio=True,
    score="c_index",
    description="an ordered grade",
    worse="a higher grade of ",
    statistic=_ORDINAL,
    adjusted_statistic=_ORDINAL,
    regression="proportional-odds regression",
    reference="mccullagh",
)
KINDS: dict[str, OutcomeKind] = {
    kind.name: kind for kind in (BINARY, CONTINUOUS, SURVIVAL, ORDINAL)
}


def outcome_kind(name: str) -> OutcomeKind:
    """The table's row for a kind's name, as results and model files store it."""
    if name not in KINDS:
        raise DosevoxError(
            f"The kind of outcome {name!r} is unknown; this version has {', '.join(KINDS)}.",
            fix="If the file was written by a later version of dosevox, upgrade.",
        )
    return KINDS[name]

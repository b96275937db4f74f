"""The ways of selecting predictors that have a name."""

from collections.abc import Callable, Sequence

from dosevox.clinical.outcome import Outcome
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.selection.smote import Smote
from dosevox.ntcp.steps import Impute, PoolRare, SpearmanScreen, Standardise

_FOR_ODDS = ("ElasticNet", "ForwardSelection")


# Each imports its kernels late, so that a model without selection loads no Numba.


def _none() -> Sequence[Step]:
    return Impute(), Standardise()


def _elastic_net(*, refit: bool = False) -> Sequence[Step]:
    from dosevox.ntcp.elastic_net import ElasticNet

    return Impute(), PoolRare(), Standardise(), ElasticNet(refit=refit)


def _forward() -> Sequence[Step]:
    from dosevox.ntcp.selection.forward import ForwardSelection

    return Impute(), PoolRare(), Standardise(), SpearmanScreen(), ForwardSelection()


def _radiomics(*, combat: bool = False) -> Sequence[Step]:
    from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

    return radiomics_steps(combat=combat)


SELECTIONS: dict[str, Callable[[], Sequence[Step]]] = {
    "elastic_net": _elastic_net,
    "elastic_net_firth": lambda: _elastic_net(refit=True),
    "forward": _forward,
    "none": _none,
    "radiomics": _radiomics,
    "radiomics_combat": lambda: _radiomics(combat=True),
}


def steps_for(
    selection: str | Sequence[Step] | None, outcome: Outcome | None = None
) -> Sequence[Step]:
    """The steps of a named selection, or the given ones, as far as they suit the outcome."""
    if not isinstance(selection, str):
        steps = _none() if selection is None else tuple(selection)
    elif (name := selection.replace("-", "_")) in SELECTIONS:
        steps = SELECTIONS[name]()
    else:
        raise DosevoxError(
            f"There is no selection '{selection}'.", fix=f"Use one of: {', '.join(SELECTIONS)}."
        )
    if outcome is None or outcome.traits.two_groups:
        return steps
    for_odds = any(type(getattr(step, "step", step)).__name__ in _FOR_ODDS for step in steps)
    if for_odds and outcome.traits.effect_map != "odds_ratio":
        raise DosevoxError(
            "The elastic net and forward selection need a binary outcome, or grades.",
            fix='Use the selection "radiomics", or model the event by a fixed horizon.',
        )
    return [step for step in steps if not isinstance(step, Smote)]

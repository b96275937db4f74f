"""The ways of selecting predictors that have a name."""

from collections.abc import Callable, Sequence

from dosevox.core.errors import DosevoxError
from dosevox.ntcp.pipeline import Step
from dosevox.ntcp.steps import Impute, SpearmanScreen, Standardise

# Each imports its kernels late, so that a model without selection loads no Numba.


def _none() -> Sequence[Step]:
    return Impute(), Standardise()


def _elastic_net() -> Sequence[Step]:
    from dosevox.ntcp.elastic_net import ElasticNet

    return Impute(), Standardise(), ElasticNet()


def _forward() -> Sequence[Step]:
    from dosevox.ntcp.selection.forward import ForwardSelection

    return Impute(), Standardise(), SpearmanScreen(), ForwardSelection()


def _radiomics(*, combat: bool = False) -> Sequence[Step]:
    from dosevox.ntcp.selection.radiomics_steps import radiomics_steps

    return radiomics_steps(combat=combat)


SELECTIONS: dict[str, Callable[[], Sequence[Step]]] = {
    "elastic_net": _elastic_net,
    "forward": _forward,
    "none": _none,
    "radiomics": _radiomics,
    "radiomics_combat": lambda: _radiomics(combat=True),
}


def steps_for(selection: str | Sequence[Step] | None) -> Sequence[Step]:
    """The steps of a named selection, or the given ones."""
    if selection is None:
        return _none()
    if not isinstance(selection, str):
        return tuple(selection)
    if (name := selection.replace("-", "_")) not in SELECTIONS:
        raise DosevoxError(
            f"There is no selection '{selection}'.", fix=f"Use one of: {', '.join(SELECTIONS)}."
        )
    return SELECTIONS[name]()

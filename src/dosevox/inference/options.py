"""What a permutation test computes, and at which level."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from dosevox.core.errors import Problem, raise_problems
from dosevox.inference.methods import METHODS

_SIGNS = {"two-sided": (1.0, -1.0), "greater": (1.0,), "less": (-1.0,)}


@dataclass(frozen=True)
class InferenceOptions:
    """The keywords of `permutation_test` that are not about the data."""

    methods: Sequence[str] = ("max_t", "tfce")
    alternative: str = "two-sided"
    connectivity: int = 6
    alpha: float = 0.05
    tfce_e: float = 0.5
    tfce_h: float = 2.0
    cluster_p: float = 0.001

    def __post_init__(self) -> None:
        methods = (self.methods,) if isinstance(self.methods, str) else self.methods
        object.__setattr__(self, "methods", tuple(dict.fromkeys(methods)))
        choices = [("A method", method, tuple(METHODS)) for method in self.methods or [""]]
        problems = [
            Problem(f"{name} is {value!r}.", f"Use one of: {', '.join(map(str, allowed))}.")
            for name, value, allowed in [
                *choices,
                ("alternative", self.alternative, tuple(_SIGNS)),
                ("connectivity", self.connectivity, (6, 18, 26)),
            ]
            if value not in allowed
        ]
        for name, most in {"alpha": 0.5, "tfce_e": 4, "tfce_h": 4, "cluster_p": 0.5}.items():
            value, from_zero = getattr(self, name), name == "tfce_h"
            if not (isinstance(value, Real) and 0 <= float(value) <= most and (value or from_zero)):
                lowest = "from 0" if from_zero else "above 0 and up"
                problems.append(
                    Problem(f"{name} is {value!r}.", f"Give a number {lowest} to {most}.")
                )
        raise_problems(problems)

    @property
    def signs(self) -> tuple[float, ...]:
        """The directions that are tested: 1 for more dose with the event, -1 for less."""
        return _SIGNS[self.alternative]

    @property
    def permuted(self) -> list[str]:
        """The methods that need permutations."""
        return [method for method in self.methods if METHODS[method].permuted]

    def cluster_floor(self, freedom: int) -> float:
        """The t above which voxels form clusters."""
        from scipy.special import stdtrit

        return abs(float(stdtrit(freedom, self.cluster_p / len(self.signs))))

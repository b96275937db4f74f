"""The scores of the map that was not permuted."""

from dataclasses import dataclass

import numpy as np

from dosevox.core.arrays import Array
from dosevox.core.cached import cached
from dosevox.inference.kernels.enhancer import Enhancer
from dosevox.inference.options import InferenceOptions
from dosevox.inference.prepared import Prepared

# The relative rounding of a float32 correlation. Statistics this close count as tied.
_ROUNDING = 2e-6
_NEAR_T = 0.01


@dataclass(frozen=True, eq=False)
class Observed:
    """One value per tested voxel. Each score is computed when a method first needs it."""

    prepared: Prepared
    options: InferenceOptions

    @property
    def t(self) -> Array:
        return self.prepared.t_values

    @cached
    def tfce(self) -> Array:
        return self._enhancer.tfce_scores(self.t)

    @cached
    def clusters(self) -> tuple[Array, Array]:
        """The extent and the mass of each voxel's cluster."""
        floor = self.options.cluster_floor(self.prepared.design.freedom)
        return self._enhancer.cluster_scores(self.t, floor)

    @cached
    def uncorrected_p(self) -> Array:
        return self._p_of(self.oriented(self.t), self.prepared.freedom)

    @property
    def passes_uncorrected(self) -> Array:
        """Where that p reaches alpha. It is slow, and so is computed only near the critical t."""
        from scipy.special import stdtrit

        sizes, alpha = self.oriented(self.t), self.options.alpha
        freedom = np.broadcast_to(self.prepared.freedom, sizes.shape)
        high, low = -stdtrit([freedom.min(), freedom.max()], alpha / len(self.options.signs))
        passed = sizes > high + _NEAR_T
        near = (sizes >= low - _NEAR_T) & ~passed
        passed[near] = self._p_of(sizes[near], freedom[near]) <= alpha
        return passed

    def _p_of(self, sizes: Array, freedom: Array | int) -> Array:
        from scipy.special import stdtr

        return len(self.options.signs) * stdtr(freedom, -sizes.astype(float))

    def oriented(self, scores: Array) -> Array:
        """The scores' sizes in the tested directions."""
        signs = self.options.signs
        return abs(scores) if len(signs) == 2 else signs[0] * scores

    def rounding(self, t: Array) -> Array:
        return _ROUNDING * (1 + t * t / self.prepared.design.freedom)

    @cached
    def _enhancer(self) -> Enhancer:
        return Enhancer(self.prepared.lattice, self.options)

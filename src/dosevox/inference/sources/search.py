"""How many sources there are: each is added while it is significant given the others."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.core.progress import show_progress
from dosevox.inference.design import Design, fit_null_model
from dosevox.inference.null import null_maxima
from dosevox.inference.options import InferenceOptions
from dosevox.inference.permutations import plan_shuffles
from dosevox.inference.prepared import prepare
from dosevox.inference.sources.candidates import Candidates
from dosevox.inference.sources.maps import any_adjoin
from dosevox.inference.sources.posterior import Posterior, sample_posterior
from dosevox.regression.families import family_of

MOST_SOURCES = 5
_MOST_PERMUTATIONS = 100_000
_FIRST_LOOK = 125  # Permutations after which most tests that will fail have failed.
_PAIRED = 700  # Candidates of which every pair is tried.
_INTERIM_DRAWS = 2000
# Two candidates on either side of one source are each significant given the other. So a further
# source must also lower the deviance by this much: a second one, and any later one.
_SECOND_GAIN, _LATER_GAIN = 15.0, 20.0


class Effort(NamedTuple):
    permutations: int
    draws: int

    def permutations_at(self, alpha: float) -> int:
        """A stricter level needs more."""
        return min(max(self.permutations, round(10 / alpha)), _MOST_PERMUTATIONS)


FULL = Effort(1000, 12_000)
# Enough for a search whose only use is its weights, as in a fold.
QUICK = Effort(250, _INTERIM_DRAWS)


class Located(NamedTuple):
    posterior: Posterior
    p: float
    t: float  # Of the best candidate given the other sources, in the sought direction.


@dataclass(frozen=True, eq=False)
class SourceSearch:
    """One outcome among the candidates. ``rows`` are the design's patients among theirs."""

    candidates: Candidates
    design: Design
    rows: Array
    options: InferenceOptions
    seed: int = 0
    effort: Effort = FULL
    n_jobs: int | None = 1

    def run(self) -> list[Located]:
        """The sources, strongest first."""
        # One thread of BLAS: its rounding must not depend on the number of cores.
        with threadpool_limits(1):
            p, t = self.test([])
            if p > self.options.alpha:
                return []
            found = [Located(self._fit([], self.effort.draws), p, t)]
            # A design with one more source may have too many terms for its patients.
            with suppress(DosevoxError):
                while len(found) < MOST_SOURCES and (more := self._with_another(found)):
                    found = more
        return sorted(found, key=lambda source: -source.t)

    def test(self, given: list[Array], *, to_the_end: bool = False) -> tuple[float, float]:
        """The corrected p and the t of the best candidate, adjusted for some doses.

        Unless it runs to the end, a p above the level is only roughly right.
        """
        screen = np.ascontiguousarray(self.candidates.screen.T)
        try:
            design = self.adjusted(given)
            shuffles = plan_shuffles(
                design, self.effort.permutations, seed=self.seed, alpha=self.options.alpha
            )
            everywhere = np.ones(screen.shape[1], bool)
            prepared = prepare(screen, design, mask=everywhere, rows=self.rows, n_jobs=1)
        except DosevoxError:
            if not given:
                raise
            return 1.0, 0.0  # These doses leave nothing that could be tested.
        t = max(float((sign * prepared.t_values).max()) for sign in self.options.signs)
        options = InferenceOptions(("max_t",), self.options.alternative)
        own, beaten = int(not shuffles.enumerated), 0
        for start, stop in ((0, min(_FIRST_LOOK, shuffles.count)), (_FIRST_LOOK, shuffles.count)):
            with show_progress(False):  # These are many, and each is over at once.
                maxima = null_maxima(prepared, shuffles, options, start, stop, n_jobs=1)["max_t"]
            beaten += int(np.count_nonzero(maxima >= t - 1e-5 * abs(t)))
            if beaten > self.options.alpha * (shuffles.count + own) and not to_the_end:
                break
        return (beaten + own) / (stop + own), t

    def adjusted(self, given: list[Array]) -> Design:
        """The design with these doses as further covariates."""
        if not given:
            return self.design
        design, columns = self.design, np.column_stack([dose[self.rows] for dose in given])
        return fit_null_model(design.plus(columns), design.terms, None, design.safeguards)

    def _fit(self, given: list[Array], draws: int) -> Posterior:
        rng = np.random.default_rng([self.seed, len(given)])
        design, signs = self.adjusted(given), self.options.signs
        return sample_posterior(self.candidates, design, self.rows, signs, draws, rng, self.n_jobs)

    def _with_another(self, found: list[Located]) -> list[Located]:
        """One more source and all fitted again, or nothing unless each is needed."""
        doses = [source.posterior.dose for source in found]
        before, least_gain = self._deviance(doses), _LATER_GAIN if found[1:] else _SECOND_GAIN
        doses = self._split_one(doses)
        if before - self._deviance(doses) < least_gain / 3:  # Fitting would not make up the rest.
            return []
        self._refit(doses, _INTERIM_DRAWS)
        if before - self._deviance(doses) < least_gain / 2:
            return []
        fitted = self._refit(doses, _INTERIM_DRAWS)
        if before - self._deviance(doses) < least_gain or any_adjoin(self.candidates, fitted):
            return []
        fitted = self._refit(doses, self.effort.draws)
        tests = [self.test(_without(doses, index)) for index in range(len(doses))]
        if max(p for p, _ in tests) > self.options.alpha:
            return []
        return [Located(one, *test) for one, test in zip(fitted, tests, strict=True)]

    def _refit(self, doses: list[Array], draws: int) -> list[Posterior]:
        """Fit each source in turn given the others, and put its new dose in the list."""
        fitted = []
        for index in range(len(doses)):
            fitted.append(self._fit(_without(doses, index), draws))
            doses[index] = fitted[-1].dose
        return fitted

    def _deviance(self, doses: list[Array]) -> float:
        design = self.adjusted(doses)
        return -2 * family_of(design.outcome).fit(design).log_likelihood

    def _split_one(self, doses: list[Array]) -> list[Array]:
        """Replace one source by the pair of candidates that leaves the least unexplained.

        The best single candidate often lies between two sources. It then hides both, and neither
        adding another nor fitting one at a time would leave it.
        """
        options = []
        for index in range(len(doses)):
            others = _without(doses, index)
            left, pair = self._best_pair(others, doses[index])
            options.append((left, index, [*others, *pair]))
        return min(options)[2]

    def _best_pair(self, others: list[Array], present: Array) -> tuple[float, list[Array]]:
        screen, count = self.candidates.screen, len(self.candidates.structures)
        spread_out = np.linspace(count, len(screen) - 1, _PAIRED).astype(int)
        chosen = np.vstack([present, screen[np.unique(np.append(np.arange(count), spread_out))]])
        design = self.adjusted(others)
        x = chosen[:, self.rows].T
        x -= design.basis @ (design.basis.T @ x)
        x /= np.maximum(np.linalg.norm(x, axis=0), 1e-9)
        y = design.rest(self.design.residuals)
        r, overlap = y @ x, x.T @ x
        first = (r[:, None] - overlap * r) / np.maximum(1 - overlap**2, 0.01)
        explained = first * r[:, None] + first.T * r
        allowed = np.isin(np.sign(first), self.options.signs) & (abs(overlap) < 0.99)
        explained = np.where(allowed & allowed.T, explained, -np.inf)
        pair = np.unravel_index(explained.argmax(), explained.shape)
        return float(y @ y - explained.max()), [chosen[index] for index in pair]


def _without(doses: list[Array], index: int) -> list[Array]:
    return doses[:index] + doses[index + 1 :]

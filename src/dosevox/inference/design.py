"""An outcome with its covariates and strata, reduced to residuals that may be shuffled."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dosevox.clinical.covariates import group_codes
from dosevox.clinical.kinds import Kind
from dosevox.clinical.outcome import Outcome, array_outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.inference.centres import cross_with_centres, lies_in_one_centre
from dosevox.inference.design_inputs import (
    coded_covariates,
    coded_modifier,
    per_patient,
    refuse_copies,
)
from dosevox.inference.risk_sets import risk_set_shares
from dosevox.inference.safeguards import Safeguards
from dosevox.regression.adjustment import Adjustment, new_direction, strata_basis
from dosevox.regression.families import family_of

MOST_PATIENTS = 20_000
# Residuals share one distribution only among patients of like risk. Blocks of this size keep the
# level (see docs/evidence.md), and cost little power.
_BLOCK_PATIENTS = 14


@dataclass(frozen=True, eq=False)
class Design(Adjustment):
    """What a test needs to know besides the dose. Every array has a row per patient.

    Attributes
    ----------
    residuals : numpy.ndarray
        The score residuals of the null model. For an interaction, times the centred modifier.
    predictor : numpy.ndarray
        The null model's linear predictor.
    blocks : numpy.ndarray
        Residuals are shuffled only among patients with the same number.
    terms : tuple of str
        The names of the covariates' first columns. Splines come after them.
    modifier : numpy.ndarray or None
        The factor whose interaction with dose is tested.
    safeguards : Safeguards
    """

    residuals: Array
    predictor: Array
    blocks: Array
    terms: tuple[str, ...] = ()
    modifier: Array | None = None
    safeguards: Safeguards = field(default_factory=Safeguards)

    @property
    def kind(self) -> Kind:
        return self.outcome.kind

    @property
    def patients(self) -> int:
        return len(self.residuals)

    @property
    def freedom(self) -> int:
        """The degrees of freedom of t."""
        return self.patients - self.basis.shape[1] - 1

    @property
    def flips_signs(self) -> bool:
        """Whether each residual stays with its patient, and gets a random sign."""
        return self.safeguards.sign_flips

    @property
    def splits_in_two(self) -> bool:
        """Whether a shuffle only chooses which patients of each stratum have the event."""
        return self.outcome.traits.two_groups and not (self.covariates.size or self.flips_signs)

    def resampled(self, rows: Array) -> Array:
        """The residuals that rows of `Shuffles` stand for. Numbers past the last flip signs."""
        drawn = np.concatenate([self.residuals, -self.residuals])[rows]
        if self.flips_signs and self.outcome.traits.timed and self.modifier is None:
            drawn -= risk_set_shares(self, self.predictor, np.where(rows < self.patients, 1, -1))
        return drawn


def build_design(
    outcome: Any,
    *,
    covariates: Any = None,
    time: Any = None,
    strata: Any = None,
    centres: Any = None,
    interaction: Any = None,
    continuous: bool = False,
    ordinal: bool = False,
) -> Design:
    """Check a design and fit its null model. `adapt_design` then suits it to the doses.

    The arguments are those of `permutation_test`, but the outcome may also be an `Outcome`.
    ``centres`` are crossed with the strata, and tiny ones are pooled.
    """
    if not isinstance(outcome, Outcome):
        cells = per_patient(outcome, "the outcome")
        times = None if time is None else per_patient(time, "time", len(cells))
        outcome = array_outcome(cells, time=times, continuous=continuous, ordinal=ordinal)
    if (patients := len(outcome.values)) > MOST_PATIENTS:
        raise DosevoxError(f"There are {patients:,} patients; the limit is {MOST_PATIENTS:,}.")
    codes, safeguards = _groups(strata, "strata", patients), Safeguards()
    matrix, names = coded_covariates(covariates, patients)
    _require_freedom(outcome, codes, len(names))
    basis = _basis(codes, matrix, names)
    if (sites := _groups(centres, "centres", patients)).any():
        codes, pooled = cross_with_centres(codes, sites)
        kept = _beyond_strata(codes, matrix)
        safeguards = Safeguards(
            centres=int(sites.max()) + 1,
            pooled_centres=pooled,
            absorbed=tuple(name for index, name in enumerate(names) if index not in kept),
            one_centre=lies_in_one_centre(outcome, sites),
        )
        matrix, names = matrix[:, kept], [names[index] for index in kept]
        _require_freedom(outcome, codes, len(names))
        basis = _basis(codes, matrix, names)
    matrix = (matrix - matrix.mean(axis=0)) / matrix.std(axis=0)
    refuse_copies(outcome, matrix, names)
    given, modifier = Adjustment(outcome, matrix, codes, basis), None
    if interaction is not None:
        modifier, name = coded_modifier(interaction, outcome)
        given, safeguards = given.plus(modifier[:, None]), replace(safeguards, sign_flips=True)
        names = [*names, name][: given.covariates.shape[1]]
        _require_freedom(outcome, codes, len(names) + 1)
    return fit_null_model(given, tuple(names), modifier, safeguards)


def fit_null_model(
    given: Adjustment, terms: tuple[str, ...], modifier: Array | None, safeguards: Safeguards
) -> Design:
    outcome, values = given.outcome, given.outcome.values
    residuals, predictor, _ = family_of(outcome).fit(given)
    # The residuals of grades are probabilities, whatever numbers the grades have.
    scale = values - values.mean() * (outcome.time is None)
    if outcome.traits.effect_is_ratio:
        scale = np.clip(scale, -1, 1)
    if np.linalg.norm(given.rest(residuals)) < 1e-4 * np.linalg.norm(scale):
        raise DosevoxError(
            "The covariates predict the outcome perfectly, which leaves nothing to test."
            if terms
            else "All patients at risk have the event at the same time: there is nothing to test.",
            fix="Leave out any covariate that follows from the outcome, and check the outcome.",
        )
    if modifier is not None:
        residuals = residuals * (modifier - modifier.mean())
    blocks = _blocks(given.strata, predictor)
    return Design(
        outcome,
        given.covariates,
        given.strata,
        given.basis,
        residuals,
        predictor,
        blocks,
        terms,
        modifier,
        safeguards,
    )


def _groups(labels: Any, name: str, patients: int) -> Array:
    if labels is None:
        return np.zeros(patients, np.int64)
    return group_codes(per_patient(labels, name, patients))[0]


def _require_freedom(outcome: Outcome, strata: Array, covariates: int) -> None:
    """Refuse strata inside which all patients are alike, and more coefficients than patients."""
    times = np.zeros(len(strata)) if outcome.time is None else outcome.time * outcome.values
    kinds = np.unique(np.column_stack([strata, outcome.values, times]), axis=0)
    if strata.any() and len(kinds) == strata.max() + 1:
        raise DosevoxError(
            "The strata allow no shuffle: within each stratum, all patients have the same outcome.",
            fix="Use fewer, larger strata, such as centres, or none.",
        )
    if (terms := int(strata.max()) + 1 + covariates) + 2 > len(strata):
        raise DosevoxError(
            f"{len(strata)} patients are too few for a test with {terms + 1} coefficients (the "
            "dose, each stratum's mean and each covariate).",
            fix="Add patients, or use fewer covariates or strata.",
        )


def _basis(strata: Array, covariates: Array, names: list[str]) -> Array:
    basis = strata_basis(strata)
    for index, (column, name) in enumerate(zip(covariates.T, names, strict=True)):
        if (direction := new_direction(column, basis)) is None:
            others = ["the strata"] * bool(strata.any()) + [f"'{term}'" for term in names[:index]]
            raise DosevoxError(
                f"The covariates are collinear: '{name}' follows from {', '.join(others)}.",
                fix="Leave it out.",
            )
        basis = np.column_stack([basis, direction])
    return basis


def _beyond_strata(strata: Array, covariates: Array) -> list[int]:
    """The columns that follow neither from the strata nor from earlier columns."""
    basis = strata_basis(strata)
    kept: list[int] = []
    for index, column in enumerate(covariates.T):
        if (direction := new_direction(column, basis)) is not None:
            basis, kept = np.column_stack([basis, direction]), [*kept, index]
    return kept


def _blocks(strata: Array, predictor: Array) -> Array:
    """Split each stratum into blocks of like predicted risk. Equal risks stay together."""
    risk = np.round((predictor - predictor.mean()) / (predictor.std() or 1), 8)
    parts = np.zeros(len(strata), np.int64)
    for stratum in range(strata.max() + 1):
        rows = np.flatnonzero(strata == stratum)
        _, level, counts = np.unique(risk[rows], return_inverse=True, return_counts=True)
        wanted = max(round(len(rows) / _BLOCK_PATIENTS), 1)
        if len(counts) <= 2 * wanted and len(rows) >= 4 * len(counts):
            parts[rows] = level  # A few categories: shuffling within each is exact.
        else:
            parts[rows] = (np.cumsum(counts) - counts / 2)[level] * wanted // len(rows)
    return np.unique(strata * len(strata) + parts, return_inverse=True)[1]

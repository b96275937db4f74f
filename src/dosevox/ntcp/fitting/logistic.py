"""Logistic regression, for a binary outcome."""

import numpy as np
from scipy.special import expit, logit

from dosevox.clinical.outcome import Outcome
from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.metrics.calibration import intercept_and_slope
from dosevox.ntcp.models.logistic import LogisticModel
from dosevox.ntcp.models.uncertainty import Uncertainty, uncertainty_of
from dosevox.ntcp.pipeline import Training
from dosevox.regression.logistic import Likelihood, LogisticFit, logistic_regression
from dosevox.regression.logistic_profile import profile


class Logistic(Fitter):
    """Its limits are from the profile likelihood."""

    model_type, family = LogisticModel, "logistic"

    @property
    def method(self) -> str:
        return "Firth's logistic regression" if self.firth else "Logistic regression"

    def fit(self, training: Training) -> Estimates:
        fit = _finite(logistic_regression(training.x, training.y, firth=self.firth), training)
        return Estimates(fit.coefficients[0], fit.coefficients[1:])

    def level(self, outcome: Outcome, linear_predictor: Array) -> float:
        """Firth's fit draws risks towards a half. This undoes that, as in Puhr's FLIC."""
        y, offset = outcome.values, linear_predictor - linear_predictor.mean()
        likelihood = Likelihood(np.ones((y.size, 1)), y, firth=False, offset=offset)
        return likelihood.maximise(logit([y.mean()]))[0].beta[0] - linear_predictor.mean()

    def calibration(self, outcome: Outcome, linear_predictor: Array) -> tuple[float, float]:
        intercept, slope = intercept_and_slope(outcome.values, linear_predictor)
        return intercept, slope

    def squared_errors(self, outcome: Outcome, linear_predictor: Array, trained: Array) -> Array:
        return (expit(linear_predictor) - outcome.values) ** 2

    def uncertainty(self, x: Array, outcome: Outcome, slopes: Array) -> Uncertainty | None:
        fit = logistic_regression(x, outcome.values, firth=self.firth)
        shrunk_by = fit.coefficients[1:] - slopes
        return None if fit.separated else uncertainty_of(fit.covariance, shrunk_by)

    def log_likelihood(self, x: Array, outcome: Outcome) -> float:
        return logistic_regression(x, outcome.values).log_likelihood

    def inference(self, x: Array, training: Training) -> dict[str, Array]:
        found = profile(x, training.y, firth=self.firth)
        return {
            "estimate": _finite(found.fit, training).coefficients,
            "lower": found.lower,
            "upper": found.upper,
            "p": found.p,
            "se": found.fit.standard_errors,
        }


def _finite(fit: LogisticFit, training: Training) -> LogisticFit:
    if fit.separated:
        raise DosevoxError(
            f"Separation: the predictors ({', '.join(training.names)}) tell some or all patients "
            "with the event from those without perfectly, so plain logistic regression has no "
            "finite estimate.",
            fix="Use Firth's method (firth=True), which is the default.",
        )
    return fit

"""Logistic regression, for a binary outcome."""

from dosevox.core.arrays import Array
from dosevox.core.errors import DosevoxError
from dosevox.ntcp.estimation import Estimates
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.models.model import LogisticModel
from dosevox.ntcp.pipeline import Training
from dosevox.regression.logistic import LogisticFit, logistic_regression
from dosevox.regression.logistic_profile import profile


class Logistic(Fitter):
    """Its limits are from the profile likelihood."""

    model_type = LogisticModel

    @property
    def method(self) -> str:
        return "Firth's logistic regression" if self.firth else "Logistic regression"

    def fit(self, training: Training) -> Estimates:
        fit = _finite(logistic_regression(training.x, training.y, firth=self.firth), training)
        return Estimates(fit.coefficients[0] + training.intercept_correction, fit.coefficients[1:])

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

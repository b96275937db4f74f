"""The regression that makes the models of each kind of outcome."""

from dosevox.clinical.kinds import Kind
from dosevox.ntcp.fitting.cox import Cox
from dosevox.ntcp.fitting.fitter import Fitter
from dosevox.ntcp.fitting.linear import Linear
from dosevox.ntcp.fitting.logistic import Logistic
from dosevox.ntcp.fitting.ordinal import Ordinal

FITTERS: dict[Kind, type[Fitter]] = {
    "binary": Logistic,
    "continuous": Linear,
    "survival": Cox,
    "ordinal": Ordinal,
}

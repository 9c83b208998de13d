"""Models: what a policy knows about the arms."""

from torchbandit.core.model import require
from torchbandit.models.averages import Baseline, Tabular
from torchbandit.models.beta import Beta
from torchbandit.models.conjugate import Conjugate
from torchbandit.models.divergence import Divergence
from torchbandit.models.linear import Linear, Logistic
from torchbandit.models.neural import Ensemble, Neural, NeuralLinear
from torchbandit.models.normal import Normal

__all__ = [
    "Baseline",
    "Beta",
    "Conjugate",
    "Divergence",
    "Ensemble",
    "Linear",
    "Logistic",
    "Neural",
    "NeuralLinear",
    "Normal",
    "Tabular",
    "require",
]

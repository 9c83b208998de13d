"""Environments: the problems that policies face."""

from torchbandit.envs.ab_tests import Table
from torchbandit.envs.bernoulli import Bernoulli, DriftingBernoulli
from torchbandit.envs.contextual import Linear, Logistic, Nonlinear
from torchbandit.envs.dataset import Dataset
from torchbandit.envs.digits import Digits
from torchbandit.envs.gaussian import DriftingGaussian, Gaussian
from torchbandit.envs.heavy_tailed import HeavyTailed
from torchbandit.envs.heteroscedastic import Heteroscedastic
from torchbandit.envs.matrix import Matrix
from torchbandit.envs.payout import Payout
from torchbandit.envs.piecewise import Piecewise
from torchbandit.envs.sleeping import Sleeping
from torchbandit.envs.wheel import Wheel

__all__ = [
    "Bernoulli",
    "Dataset",
    "Digits",
    "DriftingBernoulli",
    "DriftingGaussian",
    "Gaussian",
    "HeavyTailed",
    "Heteroscedastic",
    "Linear",
    "Logistic",
    "Matrix",
    "Nonlinear",
    "Payout",
    "Piecewise",
    "Sleeping",
    "Table",
    "Wheel",
]

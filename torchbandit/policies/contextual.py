"""Upper confidence bounds and Thompson sampling over linear and logistic models."""

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun
from torchbandit.core.model import Model
from torchbandit.models import Linear, Logistic
from torchbandit.policies.thompson import Thompson
from torchbandit.policies.ucb import UCB


def lin_ucb(c: PerRun = 1.0, model: Model | None = None, ties: choices.Ties = "random") -> UCB:
    """LinUCB: pull the arm with the highest x·θ_a + c σ sqrt(xᵀA⁻¹x).

    Li, Chu, Langford and Schapire (2010), which is `Linear(ridge=1, intercept=False)`.

    >>> import torchbandit as tb
    >>> env = tb.envs.Linear(arms=3, features=2, noise=0.1)
    >>> result = tb.simulate(env, lin_ucb(), runs=50, steps=60, compile=False)
    >>> bool(result.optimal_rate[-20:].mean() > 0.8)
    True
    """
    return UCB(c, Linear() if model is None else model, ties)


def lin_ts(model: Model | None = None) -> Thompson:
    """Linear Thompson sampling: draw each arm's weights from N(θ_a, σ² A⁻¹).

    Agrawal and Goyal (2013).
    """
    return Thompson(Linear() if model is None else model)


def logistic_ucb(c: PerRun = 1.0, model: Model | None = None, ties: choices.Ties = "random") -> UCB:
    """Pull the arm with the highest upper bound on its chance of a reward, by `Logistic`."""
    return UCB(c, Logistic() if model is None else model, ties)


def logistic_ts(model: Model | None = None) -> Thompson:
    """Thompson sampling from a normal posterior over the weights of a logistic regression.

    Chapelle and Li (2011), section 4, but with the whole covariance matrix.
    """
    return Thompson(Logistic() if model is None else model)

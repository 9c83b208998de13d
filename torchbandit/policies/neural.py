"""Upper confidence bounds and Thompson sampling over neural networks."""

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun
from torchbandit.core.model import Model
from torchbandit.models import Ensemble, Neural, NeuralLinear
from torchbandit.policies.thompson import Thompson
from torchbandit.policies.ucb import UCB


def neural_ucb(c: PerRun = 1.0, model: Model | None = None, ties: choices.Ties = "random") -> UCB:
    """NeuralUCB: pull the arm with the highest upper bound on a network's estimate.

    Zhou, Li and Gu (2020). `Neural` gives the formula, and says where it departs from theirs.

    >>> import torchbandit as tb
    >>> env = tb.envs.Linear(arms=2, features=2, noise=0.1)
    >>> bool(tb.simulate(env, neural_ucb(), runs=8, steps=60).optimal_rate[-20:].mean() > 0.8)
    True
    """
    return UCB(c, Neural() if model is None else model, ties)


def neural_ts(model: Model | None = None) -> Thompson:
    """NeuralTS: draw each arm's score from a normal distribution around a network's estimate.

    Zhang, Zhou, Li and Gu (2021).
    """
    return Thompson(Neural() if model is None else model)


def neural_linear(model: Model | None = None) -> Thompson:
    """Linear Thompson sampling on the last hidden layer of a network.

    Riquelme, Tucker and Snoek (2018).
    """
    return Thompson(NeuralLinear() if model is None else model)


def ensemble(model: Model | None = None) -> Thompson:
    """Bootstrapped Thompson sampling: follow one of several networks, picked anew at each step.

    Osband and Van Roy (2015).
    """
    return Thompson(Ensemble() if model is None else model)

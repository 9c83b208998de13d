"""Pursuit methods, which chase the arm with the highest estimate."""

from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.arms import one_hot
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.model import Model, require
from torchbandit.core.policy import Policy
from torchbandit.core.problem import Problem
from torchbandit.models import Tabular
from torchbandit.policies.preferences import PreferencePolicy


class Pursuit(Policy):
    """Update Q, then move the probabilities towards the greedy arm.

        π += lr * (onehot(highest Q) - π)

    Sutton and Barto (1998), section 2.9.

    >>> import torchbandit as tb
    >>> result = tb.simulate(tb.envs.Bernoulli(means=[0.1, 0.9]), Pursuit(), runs=200)
    >>> round(float(result.optimal_rate[-100:].mean()), 2)
    1.0
    """

    def __init__(
        self, lr: PerRun = 0.01, model: Model | None = None, ties: choices.Ties = "random"
    ) -> None:
        super().__init__(ties)
        self.lr = hyperparameter(lr, low=0, high=1)
        self.model = require(Tabular() if model is None else model, "mean")
        self.probabilities = state(_equal_share, "runs", "arms")

    def forward(self, observation: Observation) -> choices.Choice:
        return choices.Categorical(self.probabilities)

    def update(self, feedback: Feedback) -> None:
        self.model.update(feedback)
        target = _greedy_arm(self, self.model, feedback)
        rate = (self.lr * feedback.weight).clamp(max=1)
        moved = self.probabilities + rate * (target - self.probabilities)
        # Probabilities that decay into subnormal numbers would slow many processors down.
        self.probabilities = moved.masked_fill(moved < 1e-280, 0)

    def arms_changed(self, places: Tensor) -> None:
        """Make π sum to 1 again. A removed arm may have held all of it."""
        total = self.probabilities.sum(-1, keepdim=True)
        self.probabilities = (self.probabilities / total).where(total > 0, 1 / self.problem.arms)


class PreferencePursuit(PreferencePolicy):
    """Update Q, then move softmax preferences towards the greedy arm.

        H += lr * (onehot(highest Q) - π)

    Sutton and Barto (1998), exercises to section 2.9.
    """

    def __init__(
        self, lr: PerRun = 0.1, model: Model | None = None, ties: choices.Ties = "random"
    ) -> None:
        super().__init__(lr, ties)
        self.model = require(Tabular() if model is None else model, "mean")

    def update(self, feedback: Feedback) -> None:
        self.model.update(feedback)
        target = _greedy_arm(self, self.model, feedback)
        self.preferences += self.rate(feedback) * (target - self.current(feedback).probabilities())


def _equal_share(problem: Problem) -> Tensor | float:
    # Unlike a lambda, this can be pickled with the policy.
    return 1 / problem.run_arms()


def _greedy_arm(policy: Policy, model: Model, feedback: Feedback) -> Tensor:
    """Return onehot(highest Q), `(runs, arms)`."""
    observation = feedback.observation
    choice = policy.settle(choices.Greedy(model.mean(observation)), observation)
    return one_hot(choice.sample(feedback.random), policy.problem.arms).double()

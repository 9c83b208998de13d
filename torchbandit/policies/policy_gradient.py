"""The gradient bandit with a network for its preferences."""

import torch
from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.arithmetic import TINY
from torchbandit.core.declarations import PerRun, hyperparameter
from torchbandit.core.errors import one_of
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.models import Baseline
from torchbandit.models.neural import inputs
from torchbandit.models.neural.body import Factory, chosen_factory
from torchbandit.models.neural.networks import Networks
from torchbandit.models.neural.optimizer import Maker
from torchbandit.policies.preferences import advantage, chosen_baseline, importance


class PolicyGradient(Policy):
    """Pull arms with probabilities π = softmax(H(x)), where each run trains its own network H.

    Each reward gives the optimiser one step along

        w (r - b) ∇ ln π(a) + entropy ∇ S(π)

    which is REINFORCE (Williams, 1992) with a bonus for the entropy S. The importance weight w,
    `baseline` and `max_weight` are those of `Gradient`. It keeps no buffer, so it needs less memory
    and more rewards than the policies over `Neural`, which describes the other arguments.

    >>> import torchbandit as tb
    >>> env = tb.envs.Linear(arms=2, features=2, noise=0.1)
    >>> bool(tb.simulate(env, PolicyGradient(), runs=8, steps=150).optimal_rate[-30:].mean() > 0.7)
    True

    Args:
        entropy: Keeps π from settling on an arm too early.
        standardize: Also measures r - b in the standard deviation of the rewards so far.
    """

    needs_propensities = True
    compiles = False

    def __init__(
        self,
        lr: PerRun = 0.003,
        baseline: Baseline | bool | None = True,
        max_weight: PerRun = 10.0,
        entropy: PerRun = 0.2,
        network: Factory | None = None,
        hidden: int = 100,
        layers: int = 1,
        optimizer: str | Maker = "Adam",
        standardize: bool = True,
    ) -> None:
        super().__init__()
        self.lr = hyperparameter(lr, low=0, high=1e3)
        self.baseline = chosen_baseline(baseline, default=Baseline(initial=None))
        self.max_weight = hyperparameter(max_weight, low=1, high=1e6)
        self.entropy = hyperparameter(entropy, low=0, high=1e6)
        self._networks = Networks(chosen_factory(network, hidden, layers), optimizer)
        vars(self).update(self._networks.description())
        self.standardize = bool(one_of("standardize", standardize, (False, True)))
        self._features = inputs.Moments(of_inputs=True) if standardize else None
        self._rewards = inputs.Moments(of_inputs=False) if standardize else None

    def breadth(self, arms: int) -> int:
        return self._networks.values(rows=1)

    def forward(self, observation: Observation) -> choices.Softmax:
        return choices.Softmax(self._preferences(observation))

    @torch.enable_grad()
    def update(self, feedback: Feedback) -> None:
        weight, seen = inputs.weights_of(feedback), feedback.observation
        with torch.no_grad():
            now = self.forward(seen).settle(self.problem, seen)
            gain = importance(now, feedback, self.max_weight)
            gain = gain * advantage(feedback.reward, self.baseline)
        self._networks.start(feedback.random, weight > 0)
        if self._features is not None and self._rewards is not None:
            self._features.add(inputs.of_pulled(feedback, self.problem), weight)
            self._rewards.add(feedback.reward, weight)
            spread = self._rewards.spread[:, 0]
            gain = (gain / spread).where(spread > 0, 0)

        learned = self._networks.learned()
        choice = choices.Softmax(self._preferences(seen, learned)).settle(self.problem, seen)
        chances = choice.probabilities()
        entropy = -(chances * chances.clamp(min=TINY).log()).sum(-1, keepdim=True)
        objective = gain * choice.log_probability(feedback.arm) + self.entropy * entropy
        self._networks.descend(objective, -weight, learned, self.lr, weight > 0)
        super().update(feedback)

    def _preferences(self, seen: Observation, learned: dict[str, Tensor] | None = None) -> Tensor:
        rows, leading = inputs.of_arms(seen, self.problem)
        scores = self._networks(inputs.prepared(rows, self._features), learned)
        return inputs.as_scores(scores[:, 0], leading)

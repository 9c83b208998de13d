"""What the policies that learn preferences, rather than estimates, have in common."""

from torch import Tensor

from torchbandit.core import choices
from torchbandit.core.declarations import PerRun, hyperparameter, state
from torchbandit.core.errors import InputError
from torchbandit.core.messages import Feedback, Observation
from torchbandit.core.policy import Policy
from torchbandit.models import Baseline

# A rate this high already decides a run in one step, and sums of such steps cannot overflow.
DECISIVE_RATE = 1e150


class PreferencePolicy(Policy):
    """Pulls arms with probabilities π = softmax(H). The preferences H start level."""

    def __init__(self, lr: PerRun, ties: choices.Ties = "random", parameter: bool = False) -> None:
        super().__init__(ties)
        self.lr = hyperparameter(lr, low=0)
        self.preferences = state(0.0, "runs", "arms", parameter=parameter)

    def forward(self, observation: Observation) -> choices.Softmax:
        return choices.Softmax(self.preferences)

    def current(self, feedback: Feedback) -> choices.Softmax:
        """Return today's π in the circumstances of `feedback`."""
        observation = feedback.observation
        return self.forward(observation).settle(self.problem, observation)

    def rate(self, feedback: Feedback) -> Tensor:
        """Return the learning rate for `feedback`."""
        return self.lr.clamp(max=DECISIVE_RATE) * feedback.weight


class BaselinePolicy(PreferencePolicy):
    """Changes preferences by how much a reward exceeds a baseline b."""

    def __init__(self, lr: PerRun, baseline: Baseline | None, parameter: bool = False) -> None:
        super().__init__(lr, parameter=parameter)
        self.baseline = baseline

    def advantage(self, feedback: Feedback) -> Tensor:
        """Return r - b, `(runs, 1)`."""
        return advantage(feedback.reward, self.baseline)


def advantage(reward: Tensor, baseline: Baseline | None) -> Tensor:
    """Return r - b, or r if there is no `baseline`."""
    return reward if baseline is None else reward - baseline(reward)


def importance(choice: choices.Softmax, feedback: Feedback, most: Tensor) -> Tensor:
    """Return π(a) now over the probability with which `a` was chosen, up to `most`."""
    if feedback.propensity is None:
        raise InputError("A gradient needs feedback.propensity: use sample_with_propensity.")
    return (choice.probability(feedback.arm) / feedback.propensity).fmin(most)


def chosen_baseline(baseline: Baseline | bool | None, default: Baseline) -> Baseline | None:
    """Read a `baseline` option: True is the policy's `default`; False and None switch it off."""
    if baseline is None or isinstance(baseline, bool):
        return default if baseline else None
    if not isinstance(baseline, Baseline):
        raise InputError(f"baseline must be true, false or a Baseline, not {baseline!r}.")
    return baseline

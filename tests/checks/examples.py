"""A sound policy and environment, which the tests break in one way each."""

from dataclasses import replace

import pytest
import torch

import torchbandit as tb
from torchbandit.checks.api import ENVIRONMENT_RULES, POLICY_RULES
from torchbandit.core.arms import take


class Sound(tb.Policy):
    """Softmax over the averages."""

    def __init__(self, temperature=0.2):
        super().__init__()
        self.temperature = tb.hyperparameter(temperature, above=0)
        self.total = tb.state(0.0, "runs", "arms")
        self.count = tb.state(0.0, "runs", "arms")

    def scores(self, observation):
        return self.total / (self.count + 1)

    def forward(self, observation):
        return tb.choices.Softmax(self.scores(observation), self.temperature)

    def update(self, feedback):
        pulled = feedback.pulled(self.problem.arms) * feedback.weight
        self.count += pulled
        self.total += pulled * feedback.reward


class Reading(Sound):
    """Keeps other averages for where the first feature is negative, if there is a context."""

    def __init__(self):
        super().__init__()
        self.negative = Sound()

    def is_negative(self, observation):
        context = observation.context
        return torch.tensor(False) if context is None else context[..., :1] < 0

    def scores(self, observation):
        usual, other = super().scores(observation), self.negative.scores(observation)
        return other.where(self.is_negative(observation), usual)

    def update(self, feedback):
        negative = self.is_negative(feedback.observation)
        super().update(replace(feedback, weight=feedback.weight * ~negative))
        self.negative.update(replace(feedback, weight=feedback.weight * negative))


class World(tb.Environment):
    """Means from U(0, 1), and normal noise."""

    def __init__(self, arms=4, **kind):
        super().__init__(arms, **kind)
        self.means = tb.state(0.0, "runs", "arms")

    def start(self, random):
        self.means = random.uniform(self.arms)

    def expected_rewards(self, observation):
        return self.means

    def forward(self, observation, arm, random):
        return take(self.means, arm) + random.normal()


def only(rule, module, *args, **options):
    """Check one rule, and return the verdict."""
    policy = isinstance(module, tb.Policy)
    check = tb.check_policy if policy else tb.check_environment
    skip = [one.name for one in (POLICY_RULES if policy else ENVIRONMENT_RULES) if one.name != rule]
    return check(module, *args, skip=skip, **options)[rule]


def assert_breaks(rule, module, finding, *args, **options):
    with pytest.raises(tb.CheckError) as caught:
        only(rule, module, *args, **options)
    verdict = caught.value.report[rule]
    assert caught.value.report.failed == [rule]
    assert finding in verdict.finding
    assert " ".join(verdict.fix.split()) in " ".join(str(caught.value).split())


def late(observation, step=100):
    """Return 1 after `step`, which is after the compiler's own comparison, and else 0."""
    return (observation.step > step).to(torch.float64)

"""Each rule for environments catches one that was broken on purpose, and spares odd sound ones."""

import pytest
import torch

import torchbandit as tb
from tests.checks.examples import World, assert_breaks, late, only
from torchbandit.checks.api import ENVIRONMENT_RULES
from torchbandit.core.arms import take
from torchbandit.core.host import readable

BROKEN = []


def breaks(rule, finding, **kind_of_problem):
    def register(kind):
        env = kind(**kind_of_problem)
        BROKEN.append(pytest.param(rule, env, finding, id=f"{rule}: {kind.__name__}"))
        return kind

    return register


breaks("shapes", "states 2 features, and gives no context", features=2)(World)
breaks("bounds", "which is not from 0 to 1", rewards="bounded")(World)
breaks("noise", "the stated noise is 0.95", noise=0.95)(World)


@breaks("shapes", "must return a column of rewards")
class DropsTheColumn(World):
    def forward(self, observation, arm, random):
        return super().forward(observation, arm, random)[:, 0]


@breaks("shapes", "context has shape (23, 3), not (23, 0)")
class HidesItsFeatures(World):
    def observe(self, step, random):
        return tb.Observation(step, random.normal(3))


@breaks("shapes", "the steps [0, 1, 2]")
class CountsFromZero(World):
    def observe(self, step, random):
        return tb.Observation(step - 1)


@breaks("shapes", "arm_context has shape (23, 2, 4), not (23, 4, 2)", arm_features=2)
class SwapsArmsAndFeatures(World):
    def observe(self, step, random):
        return tb.Observation(step, arm_context=random.normal(8).unflatten(-1, (2, 4)))


@breaks("features", "At step 150 the context held nan", features=2)
class LacksAValue(World):
    def observe(self, step, random):
        return tb.Observation(step, random.normal(2).where(step != 150, torch.nan))


@breaks("features", "The context has the type torch.int64", features=2)
class ShowsIntegers(World):
    def observe(self, step, random):
        return tb.Observation(step, random.normal(2).long())


@breaks("asking", "changed observation.context in place", features=4)
class AddsToTheContext(World):
    def observe(self, step, random):
        return tb.Observation(step, random.normal(4))

    def expected_rewards(self, observation):
        return observation.context.add_(self.means)


@breaks("means", "the higher or the lower means", features=4)
class PaysWithoutTheContext(AddsToTheContext):
    def expected_rewards(self, observation):
        return self.means + 0.2 * observation.context


@breaks("seeding", "two results")
class DrawsFromTorch(World):
    def forward(self, observation, arm, random):
        return torch.normal(take(self.means, arm))


@breaks("asking", "Asking for the means changed means")
class DriftsWhenAsked(World):
    def expected_rewards(self, observation):
        self.means += 0.01
        return self.means


@breaks("available arms", "a run had no arm to pull")
class SometimesHasNoArm(World):
    def observe(self, step, random):
        return tb.Observation(step, available=random.uniform(self.arms) < 0.9)


@breaks("bounds", "neither 0 nor 1", rewards="binary")
class PaysItsMean(World):
    def forward(self, observation, arm, random):
        return take(self.means, arm)


@breaks("bounds", "A reward was nan, which is not finite")
class TakesTheRootOfNoise(World):
    def forward(self, observation, arm, random):
        return (random.normal() + 3).sqrt()


@breaks("bounds", "A mean was", rewards="binary")
@breaks("means", "paid -", rewards="binary")
class ForgetsTheClipping(World):
    def expected_rewards(self, observation):
        return self.means * 1.2

    def forward(self, observation, arm, random):
        return (random.uniform() < 1.2 * take(self.means, arm)).double()


@breaks("means", "Pulls of arm")
class MisplacesABonus(World):
    def forward(self, observation, arm, random):
        return super().forward(observation, arm, random) + 0.05 * (arm == 1) - 0.05 * (arm == 2)


@breaks("means", "the higher or the lower means")
class PaysForTheNextArm(World):
    def forward(self, observation, arm, random):
        return super().forward(observation, (arm + 1) % self.arms, random)


@breaks("means", "Pulls in quarter")
class HidesATrend(World):
    def forward(self, observation, arm, random):
        return super().forward(observation, arm, random) + (observation.step - 500) / 5000


@breaks("means", "had just risen")
class PaysYesterdaysMean(World):
    def expected_rewards(self, observation):
        return self.means + 0.05 * (observation.step * torch.arange(1, 5)).sin()

    def forward(self, observation, arm, random):
        yesterday = tb.Observation(observation.step - 1)
        return take(self.expected_rewards(yesterday), arm) + 0.5 * random.normal()


@breaks("noise", "normal tails do not allow", noise=1.0)
class HasHeavyTails(World):
    def forward(self, observation, arm, random):
        return take(self.means, arm) + random.normal() * (0.5 + 10 * (random.uniform() < 1e-3))


@breaks("stationary", "The means changed at step 181")
class ChangesLate(World):
    stationary = True

    def expected_rewards(self, observation):
        return self.means + 1e-9 * late(observation, 180)


@breaks("stationary", "An arm was unavailable at step 1")
class ClosesAnArm(World):
    stationary = True

    def observe(self, step, random):
        return tb.Observation(step, available=torch.arange(self.arms) > 0)


@breaks("independence", "runs differ in means")
class CentresOverRuns(World):
    def start(self, random):
        super().start(random)
        self.means = self.means - self.means.mean()


@breaks("saving", "led to another offset")
class DrawsAPlainTensor(World):
    def start(self, random):
        self.offset = random.normal()


@breaks("reset", "led to another")
class KeepsItsAge(World):
    age = 0

    def advance(self, random):
        self.age += 1
        self.means += 1 / self.age


@breaks("autograd", "The graph behind level grew")
class DriftsThroughALayer(World):
    def __init__(self):
        super().__init__()
        self.gain, self.level = torch.nn.Parameter(torch.ones(())), torch.ones(())

    @torch.enable_grad()
    def advance(self, random):
        self.level = self.level * self.gain


@breaks("compiled", "differ in their reward", arms=2)
class TakesAWrongShortcut(World):
    def forward(self, observation, arm, random):
        reward = super().forward(observation, arm, random)
        return reward if readable(reward) else reward + 0.01 * late(observation)


@pytest.mark.parametrize(("rule", "env", "finding"), BROKEN)
def test_a_broken_environment_is_caught(rule, env, finding):
    assert_breaks(rule, env, finding, steps=1000 if rule == "means" else 200)


def test_every_rule_is_proved_so():
    assert {case.values[0] for case in BROKEN} == {rule.name for rule in ENVIRONMENT_RULES}


class Skewed(World):
    """Lognormal rewards, whose average nearly always falls short of their mean."""

    def forward(self, observation, arm, random):
        return take(self.means, arm) * (3 * random.normal() - 4.5).exp()


SOUND = {
    "rare clicks": tb.envs.Bernoulli(means=[1e-5, 3e-5, 1 - 1e-5]),
    "a rare jackpot": tb.envs.Payout([0, 1e6], [[1 - 1e-6, 1e-6]]),
    "skewed": Skewed(),
    "no noise": tb.envs.Gaussian(arms=2, center=1e9, noise=0),
}


@pytest.mark.parametrize("env", SOUND.values(), ids=SOUND)
def test_chance_raises_no_alarm(env):
    assert tb.check_environment(env, compile=False, steps=300, seed=1).skipped == ["compiled"]


def test_a_table_that_ends_early_is_checked_as_far_as_it_goes():
    assert only("means", tb.envs.Matrix([[0, 1], [0.5, 0]] * 100)).status == "passed"
    with pytest.raises(tb.InputError, match="repeat"):
        tb.check_environment(tb.envs.Matrix([[0, 1]]))

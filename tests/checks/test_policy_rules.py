"""Each rule for policies catches a policy that was broken on purpose, and spares odd sound ones."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.checks.examples import Reading, Sound, assert_breaks, late, only
from torchbandit.checks.api import POLICY_RULES
from torchbandit.core.host import readable
from torchbandit.engine.compiler import trials

BROKEN = []


def breaks(rule, finding):
    def register(kind):
        BROKEN.append(pytest.param(rule, kind, finding, id=f"{rule}: {kind.__name__}"))
        return kind

    return register


def choosing_with(choice):
    """Return a policy that is sound but for its choice."""

    def forward(self, observation):
        return choice(self.scores(observation), 0.3)

    return type(choice.__name__, (Sound,), {"forward": forward})


@breaks("shapes", "must return a choice")
class ReturnsScores(Sound):
    def forward(self, observation):
        return self.total


@breaks("shapes", "RuntimeError (test_policy_rules.py, line")
class DropsTheColumn(Sound):
    def scores(self, observation):
        return self.total / self.count.sum(-1)


@breaks("shapes", "probabilities has shape (10,), not (1, 10)")
@choosing_with
class Squeezes(tb.choices.Greedy):
    def probabilities(self, random=None):
        return super().probabilities().squeeze()


@breaks("seeding", "two results")
class DrawsFromTorch(Sound):
    def scores(self, observation):
        return self.total + torch.rand(self.total.shape)


@breaks("seeding", "two results")
class DrawsFromNumPy(Sound):
    def scores(self, observation):
        return self.total + torch.from_numpy(np.random.rand(*self.total.shape))  # noqa: NPY002


@breaks("seeding", "two results")
class DrawsFromPython(Sound):
    def scores(self, observation):
        return self.total * random.random()


@breaks("choosing", "Choosing changed count")
class CountsWhenItChooses(Sound):
    def scores(self, observation):
        self.count += 0.01
        return super().scores(observation)


@breaks("choosing", "Choosing changed self.calls")
class CountsInPython(Sound):
    calls = 0

    def scores(self, observation):
        self.calls += 1
        return super().scores(observation)


@breaks("choosing", "Choosing changed latest")
class KeepsTodaysScores(Sound):
    def scores(self, observation):
        self.latest = super().scores(observation)
        return self.latest


@breaks("probabilities", "After 0 steps a run's probabilities add up to nan")
class DividesByZero(Sound):
    def scores(self, observation):
        return self.total / self.count


@breaks("probabilities", "Within 20 steps a run had NaN scores")
class StumblesOnce(Sound):
    def scores(self, observation):
        return self.total / (observation.step - 17)


@breaks("probabilities", "the lowest is -")
class GoesNegative(Sound):
    def forward(self, observation):
        return tb.choices.Categorical(1 - 3 * (self.count == 1) * (self.total > 0))


@breaks("frequencies", "came up in")
@choosing_with
class NeverExploresTheLastArm(tb.choices.Greedy):
    def sample(self, random):
        return super().sample(random).clamp(max=self.problem.arms - 2)


@breaks("frequencies", "came up in")
@choosing_with
class ExploresALittleTooMuch(tb.choices.Greedy):
    def sample(self, random):
        other = tb.choices.Greedy(self.scores, self.epsilon * 1.15)
        vars(other).update({key: item for key, item in vars(self).items() if key != "epsilon"})
        return other.sample(random)


@breaks("frequencies", "came up in")
class DrawsOtherwiseInBulk(Sound):
    def forward(self, observation):
        def draw(random):
            noise = random.normal(self.problem.arms)
            return self.total + noise * (10 if random.keys.ndim > 2 else 0.1)

        return tb.choices.Posterior(draw)


@breaks("frequencies", "came up in")
class EstimatesOtherwise(Sound):
    class Estimated(tb.choices.Posterior):
        def sample(self, random):
            return super().sample(random).clamp(min=3)

    def forward(self, observation):
        return self.Estimated(lambda random: random.normal(self.problem.arms), draws=2)


@breaks("propensities", "was drawn with propensity")
@choosing_with
class CoversOneBranch(tb.choices.Greedy):
    def probability(self, arm):
        return super().probability(arm).clamp(max=0.7)


@breaks("unavailable arms", "An unavailable arm could be pulled")
class HidesTheMask(Sound):
    def settle(self, choice, observation):
        return super().settle(choice, tb.Observation(observation.step))


@breaks("unavailable arms", "NaN scores")
class MasksByMultiplying(Sound):
    def scores(self, observation):
        absent = 0 if observation.available is None else ~observation.available
        return self.total - absent * torch.inf if torch.is_tensor(absent) else self.total


@breaks("extremes", "With one arm")
class NeedsARival(Sound):
    def scores(self, observation):
        return self.total / (self.problem.arms - 1)


@breaks("extremes", "With rewards that are all low")
class NeedsAReward(Sound):
    def scores(self, observation):
        top = self.total.amax(-1, keepdim=True)
        return (self.total / top).where((observation.step > 18) & (self.problem.arms > 1), 0)


@breaks("weight 0", "An update of weight 0 changed count")
class IgnoresTheWeight(Sound):
    def update(self, feedback):
        self.count += feedback.pulled(self.problem.arms)


@breaks("weight 0", "total changed in runs of weight 0")
class ForgetsIfAnyRunLearns(Sound):
    def update(self, feedback):
        self.total *= 1 - 0.1 * feedback.weight.max()
        super().update(feedback)


@breaks("weight 0", "changed what the others learned")
class AveragesTheWeights(Sound):
    def update(self, feedback):
        self.count += feedback.weight / feedback.weight.mean().clamp(min=0.01)


@breaks("several decisions", "at once get other")
class CountsAxesFromTheFront(Sound):
    def scores(self, observation):
        scores = self.total + 1 / observation.step
        return scores / scores.sum(1, keepdim=True)


@breaks("several decisions", "count differs between update_many")
class CountsRepeatsOnce(Sound):
    def update_many(self, feedback):
        pulled = feedback.pulled(self.problem.arms) * feedback.weight
        self.count += pulled.amax(0)
        self.total += (pulled * feedback.reward).sum(0)


@breaks("late feedback", "NaN scores")
class TrustsTheStep(Sound):
    def scores(self, observation):
        return (self.total / self.count.sum(-1, keepdim=True)).where(observation.step > 1, 0)


@breaks("independence", "runs differ in")
class SharesABaseline(Sound):
    def update(self, feedback):
        super().update(feedback)
        self.total -= feedback.pulled(self.problem.arms) * feedback.reward.mean()


@breaks("independence", "when they are among 10 runs")
class GuessesTheAxis(Sound):
    def scores(self, observation):
        return self.total.T if len(self.total) == self.problem.arms else self.total


@breaks("independence", "it combines them, with mean")
class SharesOnlyLater(Sound):
    def scores(self, observation):
        return self.total - late(observation) * self.total.mean(0)


@breaks("sweeps", "beside runs with another temperature")
class ReadsTheFirstValue(Sound):
    def forward(self, observation):
        return tb.choices.Softmax(self.scores(observation), self.temperature[:1])


@breaks("saving", "Saving and loading after step 50")
class KeepsAPlainTensor(Sound):
    def reset(self, problem):
        super().reset(problem)
        self.luck = torch.zeros(problem.runs, 1)

    def update(self, feedback):
        super().update(feedback)
        self.luck = self.luck + feedback.reward * feedback.weight


@breaks("saving", "weights_only")
class SavesAnObject(Sound):
    def get_extra_state(self):
        return np.zeros(3)


@breaks("reset", "another temperature")
class CoolsItsHyperparameter(Sound):
    def update(self, feedback):
        super().update(feedback)
        self.temperature *= 0.99


class Differentiable(Sound):
    def __init__(self):
        super().__init__()
        self.bias = tb.state(0.0, "runs", parameter=True)
        self.loss, self.losses = 0, []


@breaks("autograd", "The graph behind loss grew")
class AddsUpItsLosses(Differentiable):
    def update(self, feedback):
        self.loss = self.loss + (self.bias - feedback.reward).square()


@breaks("autograd", "The graph behind losses grew")
class ListsItsLosses(Differentiable):
    def update(self, feedback):
        self.losses.append((self.bias - feedback.reward).square())


@breaks("learning", "Chance gives 10%")
class NeverLearns(Sound):
    def update(self, feedback):
        pass


@breaks("learning", "arm 9 was pulled 0% of the time")
class OverlooksTheLastArm(Sound):
    def scores(self, observation):
        return super().scores(observation) - 9 * (torch.arange(self.problem.arms) == 9)


@breaks("shapes", "RuntimeError (test_policy_rules.py, line")
class NeedsAContextAndMisreadsIt(Sound):
    def scores(self, observation):
        return self.total * observation.context


@breaks("shapes", "RuntimeError (test_policy_rules.py, line")
class MisreadsAnOptionalContext(Sound):
    def scores(self, observation):
        return self.total * (1 if observation.context is None else observation.context)


@breaks("choosing", "Choosing changed observation.context in place")
class ScalesInPlace(Reading):
    def is_negative(self, observation):
        return observation.context.div_(2)[..., :1] < 0


@breaks("late feedback", "An update changed observation.context in place")
class CentresInPlace(Reading):
    def update(self, feedback):
        feedback.observation.context.sub_(1)


@breaks("extremes", "With features that are all 0")
class DividesByTheLength(Sound):
    def scores(self, observation):
        return self.total / observation.context.norm(dim=-1, keepdim=True)


@breaks("extremes", "With one feature: IndexError (test_policy_rules.py, line")
class NeedsASecondFeature(Sound):
    def scores(self, observation):
        return self.total * observation.context[..., 1, None]


@breaks("several decisions", "at once get other")
class StandardisesOverTheBatch(Sound):
    def scores(self, observation):
        first = observation.context[..., :1]
        return self.total * (first - first.mean(0) if first.ndim == 3 else first)


@breaks("independence", "when they are among 3 runs")
class GuessesTheAxisOfFeatures(Sound):
    def scores(self, observation):
        context = observation.context
        return self.total * (context.T if len(context) == context.shape[1] else context)[:, :1]


@breaks("learning", "Where the context shows which of two arms")
class LearnsFromAnotherRunsContext(Reading):
    def update(self, feedback):
        seen = feedback.observation
        super().update(replace(feedback, observation=replace(seen, context=seen.context.flip(0))))


@breaks("learning", "Where the arm_context shows which of two arms")
class ReadsOnlyTheSizeOfArmFeatures(Sound):
    def scores(self, observation):
        return super().scores(observation) + 0.1 * (observation.arm_context[..., 0] + 0.01).abs()


@breaks("compiled", "After 200 steps")
class TakesAWrongShortcut(Sound):
    def scores(self, observation):
        scores = super().scores(observation)
        return scores if readable(scores) else scores * (1 + late(observation))


@breaks("compiled", "differs between eager and compiled")
class TakesItAtOnce(Sound):
    def scores(self, observation):
        return super().scores(observation) * (1 if readable(self.total) else 3)


@pytest.mark.parametrize(("rule", "kind", "finding"), BROKEN)
def test_a_broken_policy_is_caught(rule, kind, finding):
    # With two arms the compiler has the least to do.
    assert_breaks(rule, kind(), finding, *[tb.envs.Bernoulli(2)] * (rule == "compiled"), steps=200)


def test_every_rule_is_proved_so():
    assert {case.values[0] for case in BROKEN} == {rule.name for rule in POLICY_RULES}


class Optimised(tb.Policy):
    """Keeps its latest loss, and reads tensors in Python."""

    def __init__(self):
        super().__init__()
        self.value = tb.state(1.0, "runs", "arms", parameter=True)

    def reset(self, problem):
        super().reset(problem)
        self.rows = torch.arange(problem.runs)[:, None]
        self.optimiser = torch.optim.SGD([self.value], lr=0.1)

    def forward(self, observation):
        return tb.choices.Greedy(self.value, 0.1)

    def update(self, feedback):
        errors = self.value[self.rows, feedback.arm] - feedback.reward
        if feedback.weight.any():
            self.optimiser.zero_grad()
            (feedback.weight * errors.square()).sum().backward()
            self.optimiser.step()


def test_a_policy_that_runs_only_eagerly_passes_and_is_told_why():
    report = tb.check_policy(Optimised(), steps=200)
    assert report.skipped == ["compiled"]
    assert "It runs only eagerly: " in report["compiled"].finding
    with pytest.raises(tb.CheckError, match="It runs only eagerly"):
        only("compiled", Optimised(), compile=True)


def test_a_policy_that_says_that_it_is_eager_is_never_traced(monkeypatch):
    class Eager(Reading):
        compiles = False

    monkeypatch.setattr(trials, "record", lambda *_, **__: pytest.fail("It was traced."))
    report = tb.check_policy(Eager(), steps=200)
    assert report.skipped == ["compiled"]
    assert "Eager runs only eagerly" in report["compiled"].finding


def test_keeping_the_latest_graph_is_no_growth():
    class KeepsItsLatestLoss(Differentiable):
        def update(self, feedback):
            self.loss = (self.bias - feedback.reward).square()

    assert only("autograd", KeepsItsLatestLoss()).status == "passed"


def test_an_unusable_cache_is_a_reason_to_skip(monkeypatch):
    monkeypatch.setenv("TORCHBANDIT_CACHE", __file__)
    verdict = only("compiled", Sound())
    assert verdict.status == "skipped"
    assert "is not usable" in verdict.finding


def test_a_step_that_cannot_be_unrolled_is_checked_too():
    assert only("compiled", Sound(), tb.envs.Bernoulli(arms=130)).status == "passed"


@pytest.mark.parametrize("seed", [1, 2])
def test_chance_raises_no_alarm(seed):
    for policy in (Sound(), tb.policies.EpsilonGreedy(1e-4), tb.policies.Thompson()):
        assert only("frequencies", policy, seed=seed).status == "passed"

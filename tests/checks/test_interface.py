"""What the checks take, return, raise and leave behind."""

import pickle
import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.checks.examples import Reading, Sound, World, only
from torchbandit.checks.api import ENVIRONMENT_RULES, POLICY_RULES
from torchbandit.checks.comparing import frequency_errors
from torchbandit.checks.report import Report, Verdict

QUICK = {"skip": ["learning"], "compile": False}


def test_a_report_prints_failures_last_with_their_fix():
    verdicts = (
        Verdict("saving", "failed", "Lost.", "Declare it."),
        Verdict("shapes", "passed"),
        Verdict("compiled", "skipped", "No compiler."),
    )
    assert str(Report("Mine", verdicts)).splitlines() == [
        "Mine: 1 failed, 1 passed, 1 skipped",
        "  passed   shapes",
        "  skipped  compiled           No compiler.",
        "  failed   saving             Lost.",
        "                              Fix: Declare it.",
    ]


def test_the_error_names_every_broken_rule_and_can_leave_a_worker_process():
    class Careless(Sound):
        def update(self, feedback):
            self.total += feedback.pulled(self.problem.arms) * feedback.reward.mean()

    with pytest.raises(AssertionError, match=r"(?s)failed +weight 0.*failed +independence") as info:
        tb.check_policy(Careless(), **QUICK)
    report = pickle.loads(pickle.dumps(info.value)).report
    assert report.failed == ["weight 0", "independence"]
    assert report["sweeps"].finding == 'Until "independence" passes.'


def test_a_crash_is_reported_once_and_keeps_its_traceback():
    with pytest.raises(tb.CheckError, match="must define forward") as info:
        tb.check_policy(tb.Policy())
    assert info.value.report.failed == ["shapes"]
    assert len(info.value.report.skipped) == len(POLICY_RULES) - 1
    assert isinstance(info.value.__cause__, tb.InputError)


def test_a_check_leaves_no_trace():
    class Untidy(Sound):
        seen = []  # noqa: RUF012

        def update(self, feedback):
            self.seen.append((torch.rand(()), np.random.rand(), random.random()))  # noqa: NPY002
            super().update(feedback)

    def generators():
        numpy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), numpy[1].tolist(), numpy[2:], random.getstate()

    policy, env, before = Untidy(), World(), generators()
    policy.reset(tb.Problem(2, 3))
    policy.count += 7
    with pytest.raises(tb.CheckError):
        tb.check_policy(policy, env, **QUICK)
    assert generators() == before
    assert policy.count.tolist() == [[7] * 3] * 2
    assert Untidy.seen == []
    assert "problem" not in vars(env)


class NeedsRealRewards(Sound):
    def reset(self, problem):
        if problem.rewards != "real" or problem.noise is None or not problem.stationary:
            raise tb.InputError("It needs a fixed normal distribution.")
        super().reset(problem)


class NeedsAContext(Sound):
    def scores(self, observation):
        return super().scores(observation) * observation.context[..., :1]


class NeedsArmFeatures(Sound):
    def reset(self, problem):
        if problem.features or not problem.arm_features:
            raise tb.InputError("It needs features of each arm, and no others.")
        super().reset(problem)


class NeedsTwoArms(Sound):
    def reset(self, problem):
        if problem.arms != 2:
            raise tb.InputError("It compares two arms.")
        super().reset(problem)


class NeedsTime(Sound):
    def reset(self, problem):
        if problem.horizon < 5000:
            raise tb.InputError("It needs 5000 steps.")
        super().reset(problem)


@pytest.mark.parametrize("kind", [NeedsRealRewards, NeedsArmFeatures, NeedsTwoArms, NeedsTime])
def test_it_finds_a_problem_that_the_policy_accepts(kind):
    assert only("learning", kind(), steps=200).status == "passed"


def test_features_are_given_to_a_policy_that_reads_them():
    assert only("probabilities", NeedsAContext()).status == "passed"
    found = only("learning", Reading(), steps=200).finding
    assert "follows the context" in found
    assert "arm_context" not in found
    assert "context" not in only("learning", Sound(), steps=200).finding
    env = tb.envs.Logistic(arms=2, features=2)
    assert "It ignores the context." in only("learning", Sound(), env, steps=200).finding


def test_a_refusal_is_no_failure():
    verdict = only("unavailable arms", NeedsRealRewards())
    assert verdict.status == "skipped"
    assert "needs a fixed normal" in verdict.finding
    with pytest.raises(tb.InputError, match="It compares two arms"):
        tb.check_policy(NeedsTwoArms(), World(arms=3))


@pytest.mark.parametrize("env", [World(arms=1), World(arms=23), tb.envs.Payout()], ids=repr)
def test_the_environment_may_have_any_size_and_bounds(env):
    with torch.inference_mode():
        assert tb.check_policy(Sound(), env, **QUICK).skipped == ["learning", "compiled"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": Sound}, r"add \(\) to create one"),
        ({"policy": World()}, "policy must be an instance of tb.Policy"),
        ({"env": "bernoulli"}, "env must be an instance of tb.Environment"),
        ({"policy": Sound([0.1, 0.2])}, "temperature has a value per run"),
        ({"skip": ["lerning"]}, "skip must be one of shapes, .* not 'lerning'"),
        ({"skip": "noise"}, "not 'noise'"),
        ({"compile": "yes"}, "compile must be one of"),
        ({"steps": 10}, "steps must be a whole number from 100"),
        ({"seed": -1}, "seed must be a whole number"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(tb.InputError, match=message):
        tb.check_policy(**{"policy": Sound()} | arguments)


def test_frequencies_are_measured_in_standard_errors():
    frequency, probability = torch.tensor([0.51, 0.0]), torch.tensor([0.5, 1e-4])
    # 0.01 / sqrt(0.25 / 10,000), and no hit where one was due: sqrt(-2 ln(1 / e)).
    errors = frequency_errors(frequency.double(), 10_000, probability.double())
    assert errors.tolist() == pytest.approx([2, 2**0.5], 1e-3)
    errors = frequency_errors(frequency.double(), 10_000, probability.double(), 10_000)
    assert errors[0] == pytest.approx(2 / 2**0.5, 1e-3)


def test_the_manual_lists_every_rule():
    page = (Path(__file__).parents[2] / "docs" / "own-policy.md").read_text(encoding="utf-8")
    listed = set(re.findall(r'^\| `"([\w ]+)"` \|', page, re.M))
    assert listed == {rule.name for rule in (*POLICY_RULES, *ENVIRONMENT_RULES)}

"""Everything in conf/ passes the checks. This is where each of them is compiled."""

import re

import pytest

import torchbandit as tb
from tests.checks.shipped import (
    CONTEXTUAL,
    EAGER_PAIRS,
    ENVS,
    EVERY_POLICY,
    NEED_CONTEXT,
    POLICIES,
    SEARCHES,
)
from tests.engine.test_devices import LATE, steps_on_meta
from torchbandit.checks.easy import Easy

# A quarter of the default, which would take twice as long.
STEPS = 250
MODELS = "torchbandit.models"
TEN_ARMS = {"epsilon_greedy", "exp3", "gradient", "ucb"}
SMALL = {name: {"model": {"hidden": 8}} for name in NEED_CONTEXT} | {
    "ensemble": {"model": {"hidden": 8, "members": 2}},
    "policy_gradient": {"hidden": 8},
    "ids": {"draws": 20},
    "restarts": {"detector": {"slots": 3}},
}
WITH_ARM_FEATURES = {"lin_ts", "logistic_ucb", "neural_ucb"}


def assert_agreement(report):
    """The check allows for chance. With a fixed seed, the bare 99% can be asked for."""
    verdict = report["compiled"]
    assert verdict.status == "passed", verdict
    same, runs = map(int, re.match(r"(\d+) of (\d+) runs", verdict.finding).groups())
    assert same >= 0.99 * runs


@pytest.mark.parametrize("name", [name for name in POLICIES if name not in CONTEXTUAL])
def test_policy(name):
    skip = ["learning"] * (name == "uniform")
    options = SMALL.get(name, {})
    # The time to compile grows with the arms.
    env = None if name in TEN_ARMS else Easy(tb.Problem(1, 4, rewards="binary"))
    report = tb.check_policy(POLICIES[name](**options), env, skip=skip, steps=STEPS)
    assert_agreement(report)
    assert report.skipped == skip + ["unavailable arms"] * (name in SEARCHES)


@pytest.mark.parametrize("name", [name for name in EVERY_POLICY if name in CONTEXTUAL])
def test_contextual_policy(name):
    arm_features = 2 * (name in WITH_ARM_FEATURES)
    env = Easy(tb.Problem(1, 4, features=3, rewards="binary", arm_features=arm_features))
    report = tb.check_policy(
        EVERY_POLICY[name](**SMALL.get(name, {})), env, compile=False, steps=100
    )
    assert report.skipped == ["compiled"]
    assert report["learning"].finding.count("It follows the") == 1 + bool(arm_features)


@pytest.mark.parametrize("name", EAGER_PAIRS)
def test_a_policy_that_is_never_compiled_stays_on_its_device(name):
    env, policy = EAGER_PAIRS[name]
    assert all(tensor.is_meta for tensor in steps_on_meta(env(), policy(), **LATE))


@pytest.mark.parametrize("name", ENVS)
def test_environment(name):
    report = tb.check_environment(ENVS[name](), steps=STEPS)
    assert_agreement(report)
    assert report.skipped == []


VARIANTS = {
    "discounted ucb": ("ucb", {"model": {"discount": 0.99}}, "drifting_gaussian"),
    "kl_ucb with a window": ("kl_ucb", {"model": {"window": 40}}, "piecewise"),
    "ucb_v with a window": ("ucb_v", {"model": {"window": 40}}, "payout"),
    "discounted Student thompson": ("thompson", {"model": {"discount": 0.99}}, "heavy_tailed"),
    "epsilon_greedy with a step size": ("epsilon_greedy", {"model": {"step_size": 0.2}}, "matrix"),
    "bayes_ucb with a known noise": (
        "bayes_ucb",
        {"model": {"_target_": f"{MODELS}.Normal", "noise": 1}},
        "sleeping",
    ),
    "gradient from the first reward": (
        "gradient",
        {"baseline": {"initial": None, "step_size": 0.2}},
        "gaussian",
    ),
}


@pytest.mark.parametrize(("name", "options", "env"), VARIANTS.values(), ids=VARIANTS)
def test_other_models_and_problems(name, options, env):
    env, skip = ENVS[env](), ["learning"]
    report = tb.check_policy(POLICIES[name](**options), env, skip=skip, compile=False, steps=100)
    assert report.skipped == [*skip, "compiled"]


def test_every_exported_policy_and_environment_has_a_config():
    for package, configs in ((tb.policies, EVERY_POLICY), (tb.envs, ENVS)):
        built = {kind for make in configs.values() for kind in type(make()).__mro__}
        classes = {
            item for name in package.__all__ if isinstance(item := vars(package)[name], type)
        }
        assert classes <= built

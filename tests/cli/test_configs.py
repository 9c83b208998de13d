"""The shipped configs, and users' own files and classes."""

from pathlib import Path

import hydra
import pytest

import torchbandit as tb
from tests.checks.shipped import NEED_CONTEXT, OPTIONS
from tests.cli.running import SMALL, assert_same, run
from tests.experiments.test_classic import CLASSIC
from torchbandit.cli import configs, overrides
from torchbandit.cli.launching import job_experiment
from torchbandit.report.styles import styles

STUDY = """defaults:
  - override /env: bernoulli
title: My study
env: {arms: 3}
compare:
  - {label: bold, policy: ucb, c: 3}
  - greedy
"""


def shipped(group):
    return sorted(path.stem for path in (configs.SHIPPED / group).glob("*.yaml"))


def env_for(name):
    return "env=logistic" if name in (*NEED_CONTEXT, "neural") else "env=bernoulli"


def built(*words):
    """Return the experiment of a command, without running it."""
    configs.use_folders(None)
    with hydra.initialize(None, version_base="1.3"):
        config = configs.compose(next(overrides.jobs(overrides.read(words, False))))
        return job_experiment(config, config.hydra, [])


@pytest.mark.parametrize("name", shipped("policy"))
def test_a_shipped_policy_is_the_one_of_its_name(name):
    (contender,) = built(f"policy={name}", env_for(name)).contenders
    maker = next(
        maker
        for key, maker in vars(tb.policies).items()
        if key.lower().replace("_", "") == name.replace("_", "") and callable(maker)
    )
    assert contender.label == name
    assert repr(contender.policy) == repr(maker())


@pytest.mark.parametrize("name", shipped("env"))
def test_a_shipped_environment_is_the_one_of_its_name(name):
    words = (f"env.{key}={value}" for key, value in OPTIONS.get(f"env/{name}", {}).items())
    assert type(built(f"env={name}", *words).setup.env).__name__.lower() == name.replace("_", "")


@pytest.mark.parametrize("name", shipped("model"))
def test_a_shipped_model_is_the_one_of_its_name(name):
    (contender,) = built(f"model={name}", env_for(name)).contenders
    assert type(contender.policy.model).__name__.lower() == name.replace("_", "")


@pytest.mark.parametrize("name", shipped("schedule"))
def test_a_shipped_schedule_is_the_one_of_its_name(name):
    (contender,) = built(f"schedule={name}").contenders
    assert type(contender.policy.schedule).__name__.lower() == name


@pytest.mark.parametrize("name", shipped("experiment"))
def test_a_shipped_experiment_has_a_main_figure_and_no_clash_of_colours(name):
    experiment = built(f"+experiment={name}")
    assert experiment.about["figures"]
    labels = [contender.family for contender in experiment.contenders]
    assert len({style["color"] for style in styles(labels).values()}) == len(set(labels))
    if name in CLASSIC:  # These share policies, which keep their colours from figure to figure.
        assert styles(labels) == {label: styles([label])[label] for label in labels}


@pytest.mark.parametrize("header", ["", "# @package _global_\n"])
@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("conf/experiment/study.yaml", "+experiment=study"),
        ("other/experiment/study.yaml", "--config-dir other experiment=study"),
        ("my files/study.v2.yaml", "'experiment=my files/study.v2.yaml'"),
        ("ucb.yaml", "experiment=ucb.yaml"),  # not the shipped experiment of that name
    ],
)
def test_a_users_experiment(path, command, header, write):
    write(path, header + STUDY)
    result = run(command)
    policies = {"bold": tb.policies.UCB(c=3), "greedy": tb.policies.greedy()}
    assert (result.labels, result.about["title"]) == (list(policies), "My study")
    assert_same(result, tb.compare(tb.envs.Bernoulli(arms=3), policies, **SMALL))


@pytest.mark.parametrize("command", ["policy=ucb", "compare=[ucb]", "policy=ucb.yaml"])
def test_a_users_policy_config_wins(command, write):
    path = "ucb.yaml" if command.endswith(".yaml") else "conf/policy/ucb.yaml"
    write(path, "_target_: torchbandit.policies.UCB\nc: 7")
    result = run(command)
    assert result.labels == ["ucb"]
    assert_same(result, tb.simulate(tb.envs.Gaussian(), tb.policies.UCB(c=7), **SMALL))


def test_another_programs_config_is_harmless(write):
    write("conf/config.yaml", "defaults: [{db: mysql}]\nseed: 9")
    assert_same(run(""), tb.simulate(tb.envs.Gaussian(), tb.policies.EpsilonGreedy(), **SMALL))


def test_a_users_own_classes():
    result = run("policy=my_module.MyPolicy sweep.arm=[0,1] env=my_module.MyEnv")
    assert result.labels == ["my_policy arm=0", "my_policy arm=1"]
    assert result.regret[:, -1].tolist() == [SMALL["steps"], 0]


@pytest.mark.parametrize(
    "command",
    [
        "policy=ucb policy.c=2 env=bernoulli env.means=[0.2,0.4] delay=2 seed=7 'label=${x}'",
        "compare=[{policy:softmax,temperature:1e-5},softmax] 'title=${y}'",
        "policy=optimistic sweep.model.initial=log:1:4:3 label=1e3",
        "policy=restarts wrapped=softmax wrapped.schedule=linear sweep.detector.delta=[0.1,1]",
    ],
)
def test_a_jobs_config_is_an_experiment(command):
    first = run(f"{command} folder=first")
    again = run("experiment=first/config.yaml folder=again")
    assert again.labels == first.labels
    assert_same(again, first)
    assert Path("again/config.yaml").read_text() == Path("first/config.yaml").read_text()

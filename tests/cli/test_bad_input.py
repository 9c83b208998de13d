"""Bad input stops the command before any work, with one message that says what to do."""

from pathlib import Path

import pytest
import torch

from tests.cli.running import finish, refusal, small
from torchbandit.cli.main import main
from torchbandit.experiments.folder import claim

COMMANDS = {
    "+polcy=ucb": "Did you mean policy?",
    "+step=5": "Did you mean steps?",
    "Policy=ucb": "Did you mean policy?",
    "policy=UCB": "Did you mean ucb?",
    "epsilon=0.2": "Did you mean policy.epsilon?",
    "arms=5": "Did you mean env.arms?",
    "policy.model.stepsize=0.1": "Did you mean step_size?",
    "policy.schedule=invrse": "Did you mean inverse?",
    "policy.schedule.hold=3": "has no schedule",
    "hold=3": "Did you mean policy.schedule.hold?",
    "policy=ucb policy.schedule=linear": "UCB has no option schedule",
    "policy=restarts policy.wrapped.c=2": "Thompson has no option c",
    "policy.c=2": "EpsilonGreedy has no option c",
    "policy=neural_ts policy.hidden=8": "policy.model.hidden",
    "env.path=counts.csv": "env=dataset or",
    "env=table": "env.path=FILE",
    "policy=neural_ts": "needs a context",
    "env=linear policy=logistic_ts": "between known bounds",
    "env=linear policy=kl_ucb model=linear": "a count of pulls",
    "env=linear policy=neural_ts model.network=os.mkdir": "subclass of torch.nn.Module",
    "figure=gain": "is for A/B tests",
    "policy=": "There is no policy ''",
    "policy = ucb": "no spaces",
    "--policy ucb": "key=value",
    "env.means=[0.1, 0.9]": "no spaces",
    "policy=[a,b]": "compare=[a,b]",
    "policy=ucb,gradient": "compare=[ucb,gradient]",
    "policy=ucb policy=gradient": "given twice",
    "policy.epsilon=0,2": "Write numbers as 0.5",
    "policy.epsilon=1.5": "at most 1, not 1.5",
    "policy.epsilon=-0.1": "at least 0",
    "policy.epsilon=nan": "not nan",
    "policy.epsilon=[0.1,0.2]": "Give one number",
    "policy=softmax policy.temperature=0": "temperature must be above 0",
    "runs=0": "runs must be a whole number",
    "runs=[1,2]": "runs must be a whole number",
    "steps=2.5": "steps must be a whole number",
    "env=payout env.probabilities=[[0.5,0.1,0.1,0.1]]": "sums to 0.8",
    "device=gpu": "device must be auto, cpu",
    "runs=1e9 env.arms=1e5": "memory",
    "compare=ucb": "must be a list",
    "compare=[{policy:ucb,d:2}]": "UCB has no option d",
    "experiment=ucb policy.c=2": "would have no effect",
    "policy=ucb sweep.c=1,2": "Write sweep.c=[1,2]",
    "policy=ucb sweep.c=lin:0:1:3": "a range like log:",
    "policy=ucb sweep.c=log:0:1:3": "above 0",
    "sweep.env.arms=[2,3]": "use -m env.arms=",
    "label=": "A label must be",
    "figure=sweep": "needs a sweep",
    "figure=estimates": "needs runs=1",
    "policy=my_module.py": "policy=my_module.MyClass",
    "policy=my_module.Other": "my_module has no Other",
    "policy=no_module.Other": "Is its file in this folder",
    "env=my_module.MyPolicy": "subclass of tb.Environment",
    "-m policy.epsilon=0.1,2": "at most 1, not 2",
    "-m folder=a,b": "folder takes one value",
    "-m hydra.run.dir=a": "no effect with -m",
    "-m seed=0,1 --cfg job": "shows one job",
    "hydra/launcher=joblib": "no effect without -m",
    "folder=a hydra.run.dir=b": "Give only one",
    "folder=": "needs the name of a folder",
    "folder=.": "is not empty",
    "folder=my_module.py": "is a file",
    "resume=nowhere": "nothing to resume",
    "--config-dir nowhere": "not a folder",
}
FILES = {
    "compare: [ucb\nruns: 3\n": "is not valid YAML: expected ',' or ']', but got ':', on line 2",
    "- ucb": "key: value",
    "5": "key: value",
    "": "key: value",
    b"\xff": "UTF-8",
    "step: 5": "Did you mean steps?",
    "env: bernoulli": "- override /env: NAME",
    "defaults: [/env: bernoulli]": "use 'override /env: bernoulli'",
    "defaults: [override /env: bernuli]": "Could not find 'env/bernuli'",
}


@pytest.mark.parametrize("command", COMMANDS)
def test_a_bad_command(command, capsys):
    message = refusal(small(command), capsys)
    assert COMMANDS[command] in message
    assert message.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["my_module.py"]


@pytest.mark.parametrize("text", FILES)
def test_a_bad_experiment_file(text, write, capsys):
    write("study.yaml", text)
    message = refusal(small("experiment=study.yaml"), capsys)
    assert FILES[text] in message
    assert "provider=" not in message
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("path", "text", "command", "expected"),
    [
        ("study.yaml", "runs: 3", "experiment=study", "the file study.yaml"),
        ("conf/policy/a.yaml", "c: 2", "policy=a", "names its class"),
        ("conf/experiment/a.yaml", "runs: [", "experiment=a", "a.yaml is not valid YAML"),
        ("unfinished.py", "\ndef f(:", "policy=unfinished.A", "unfinished.py, line 2"),
    ],
)
def test_a_users_bad_file(path, text, command, expected, write, capsys):
    write(path, text)
    assert expected in refusal(small(command), capsys)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_cuda_without_one(capsys):
    assert "Use device=cpu" in refusal(small("device=cuda"), capsys)


@pytest.mark.parametrize(
    "node",
    [
        "policy: {_target_: os.system, command: touch called}",
        "policy: {model: {_target_: os.system, command: touch called}}",
        "env: {_target_: os.system, command: touch called}",
        "compare: [{_target_: os.mkdir, path: called}]",
    ],
)
def test_a_target_that_is_no_module_of_ours_is_not_called(node, write, capsys):
    write("study.yaml", node)
    assert "must be a subclass of tb." in refusal(small("experiment=study.yaml"), capsys)
    assert not Path("called").exists()


def test_a_folder_in_use(capsys):
    with claim(Path("job")):
        assert "Another job is still writing" in refusal(small("folder=job"), capsys)


def test_a_bug_in_a_users_policy_is_placed_without_a_traceback():
    status, output = finish("-m", "torchbandit", *small("policy=my_module.Buggy compile=auto"))
    lines = Path("my_module.py").read_text().splitlines()
    assert status == 1
    assert f"my_module.py, line {lines.index('        return 1 / 0') + 1}: return 1 / 0" in output
    assert output.count("Error: ZeroDivisionError") == 1
    for noise in ("Traceback", "Error executing job", "pulls/s"):
        assert noise not in output
    assert not Path("outputs").exists()


def test_the_traceback_can_be_had(monkeypatch):
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")
    with pytest.raises(ZeroDivisionError):
        main(small("policy=my_module.Buggy"))


def test_a_missing_import_in_a_users_module_is_placed(write, capsys):
    write("needy.py", "import not_installed")
    assert main(small("policy=needy.A")) == 1
    assert "needy.py, line 1: import not_installed" in capsys.readouterr().err


def test_a_job_that_fails_midway_does_not_stop_a_multirun(capsys):
    assert main(small("-m policy=my_module.Buggy,ucb folder=all")) == 1
    out, err = capsys.readouterr()
    assert err.startswith("Error: Job 0_policy=my_module.Buggy failed. ZeroDivisionError")
    assert out.startswith("[1_policy=ucb]")
    assert [path.name for path in Path("all").glob("*/")] == ["1_policy=ucb"]

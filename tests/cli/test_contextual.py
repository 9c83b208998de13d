"""Policies with features go through the same comparisons, sweeps, reports and resuming."""

from pathlib import Path

import numpy as np
import pytest

import torchbandit as tb
from tests.cli.running import refusal, run, small
from tests.experiments.interrupting import Rounds
from torchbandit import data
from torchbandit.cli.main import main
from torchbandit.models import Neural
from torchbandit.policies import lin_ucb, neural_ts

LINEAR = "env=linear env.arms=3 env.features=2 runs=4 steps=20"


def test_a_comparison_gives_what_python_gives():
    found = run(f"{LINEAR} compare=[lin_ucb,neural_ts] folder=job")
    expected = tb.compare(tb.envs.Linear(3, 2), [lin_ucb(), neural_ts()], 4, 20, compile=False)
    assert str(found) == str(expected)
    assert str(found).startswith("Linear, 3 arms, 2 features, 4 runs")
    assert Path("job/mean_reward.png").exists()


def test_networks_of_ones_own_are_named_and_swept():
    import my_module

    networks = "sweep.model.network=[my_module.Narrow,my_module.wide]"
    swept = run(f"{LINEAR} policy=neural_ts {networks} sweep.model.lr=[0.001,0.1]")
    assert len({tuple(regrets) for regrets in swept.totals["regret"]}) == 4
    alone = tb.simulate(tb.envs.Linear(3, 2), neural_ts(Neural(my_module.wide, lr=0.1)), 4, 20)
    np.testing.assert_allclose(swept.totals["regret"][-1], alone.totals["regret"])


JOBS = {
    "linear": f"{LINEAR} policy=lin_ts env.arm_features=2 delay=2",
    "neural": f"{LINEAR} policy=neural_linear model.network=my_module.Narrow update_every=3",
    "dataset": "env=dataset env.path=rows.csv env.label=arm policy=ensemble runs=2 steps=20",
    "table": "env=table env.path=rows.csv policy=moss runs=5 steps=null",
}
ROWS = "test,arm,impressions,clicks\nx,a,9,1\nx,b,9,7\nx,c,9,4\ny,a,5,1\ny,b,5,4\n"


@pytest.mark.parametrize("command", JOBS.values(), ids=JOBS)
def test_a_resumed_job_ends_as_an_unbroken_one(command, monkeypatch, write):
    write("rows.csv", ROWS)
    whole, rounds = run(command), Rounds(monkeypatch)
    rounds.limit = 2
    assert main(small(f"{command} folder=job")) == 130
    rounds.starts, rounds.limit = [], np.inf
    assert main(["resume=job"]) == 0
    assert rounds.starts[0] == 14
    resumed = tb.Result.load("job")
    for name in ("reward", "reward_se", "regret", "mean_reward"):
        np.testing.assert_allclose(getattr(resumed, name), getattr(whole, name), atol=1e-7)


@pytest.mark.parametrize(
    ("job", "file", "old", "new"),
    [("table", "rows.csv", "9,7", "9,6"), ("neural", "my_module.py", "inputs, 3", "inputs,  4")],
)
def test_other_data_or_another_network_is_not_resumed(job, file, old, new, write, capsys):
    write("rows.csv", ROWS)
    run(f"{JOBS[job]} folder=job")
    write(file, Path(file).read_text(encoding="utf-8").replace(old, new))
    assert "the experiment has changed" in refusal(["resume=job"], capsys)


def test_a_file_is_read_once(monkeypatch, write):
    write("rows.csv", ROWS)
    reads, read = [], data.read
    monkeypatch.setattr(data, "read", lambda path, *_: reads.append(path) or read(path))
    assert main(small("-m env=table env.path=rows.csv policy=ucb,moss steps=9")) == 0
    assert reads == ["rows.csv"]


def test_a_report_holds_none_of_the_data():
    env = tb.envs.Dataset({"income": [123456, 7, 9]}, ["secret", "b", "b"])
    command = tb.simulate(env, lin_ucb(), 2, 2, compile=False).about["command"]
    assert "tb.envs.Dataset(path=..., label=...)" in command

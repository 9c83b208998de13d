"""`python -m torchbandit.offline`, and the files that it writes."""

import shlex
from pathlib import Path

import pandas as pd
import pytest
import yaml

import torchbandit as tb
from benchmarks import offline_logs as logs
from tests.cli.running import finish, rows
from torchbandit.cli.offline import main
from torchbandit.offline import evaluate, figures

NAMES = "columns.arm=item_id columns.reward=click columns.propensity=propensity_score"


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HYDRA_FULL_ERROR", raising=False)
    monkeypatch.setattr(figures, "write", lambda *_: None)
    log = logs.contextual(0, rows=120).log
    frame = pd.DataFrame(log.pop("context"), columns=["x", "user age"]).assign(**log, new=1 / 3)
    frame.to_csv("log.csv", index=False)
    return frame


def run(command):
    assert main(["log=log.csv", "folder=out", *shlex.split(command)]) == 0
    return [tuple(row) for row in pd.read_csv("out/estimates.csv").itertuples(index=False)]


def assert_same(found, evaluation):
    for row, estimate in zip(found, evaluation.estimates, strict=True):
        assert row == pytest.approx(tuple(estimate))


def test_the_command_prints_draws_and_writes(frame):
    names = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}
    frame.rename(columns=names).to_csv("my log (1), ä.csv")
    status, output = finish(
        "-m", "torchbandit.offline", "log=my log (1), ä.csv", *NAMES.split(), "+policy=uniform"
    )
    assert status == 0, output
    [folder] = Path("outputs").glob("*/*")
    table = rows(folder / "estimates.csv")
    assert list(table[0]) == ["policy", "estimator", "value", "low", "high", "effective_rows"]
    assert [row["estimator"] for row in table] == [
        "ips",
        "snips",
        "dm",
        "dr",
        "switch_dr",
        "replay",
    ]
    ips = (frame.reward / frame.propensity / 3).mean()
    assert float(table[0]["value"]) == pytest.approx(ips)
    assert f"uniform  ips        {ips:.3f}" in output
    assert all((folder / f"{name}.png").stat().st_size > 10_000 for name in ("estimates", "replay"))


def test_compare_with_a_context_and_a_reward_model(frame):
    found = run(
        "'compare=[uniform,{policy:lin_ucb,c:2,label:bold}]' 'columns.context=[x,user age]' "
        "reward_model.ridge=9 reward_model=linear train=0.25 seed=3"
    )
    expected = evaluate(
        frame,
        {"uniform": tb.policies.Uniform(), "bold": tb.policies.lin_ucb(2)},
        columns={"context": ["x", "user age"]},
        reward_model=tb.models.Linear(ridge=9),
        train=0.25,
        seed=3,
    )
    assert_same(found, expected)
    assert {row["policy"] for row in rows("out/comparison.csv")} == {"uniform", "bold", "logged"}
    assert rows("out/replay.csv")[0]["step"] == "1"
    assert yaml.safe_load(Path("out/config.yaml").read_text())["compare"][1]["c"] == 2


def test_a_target_is_scored_in_place_of_a_policy(frame):
    assert_same(run("columns.target=new"), evaluate(frame, columns={"target": "new"}))


def test_options_and_sweeps():
    found = run("+policy=ucb policy.model.initial=1 +sweep.c=[1,2] estimators=[ips]")
    assert [row[:2] for row in found] == [("ucb c=1", "ips"), ("ucb c=2", "ips")]


def test_a_multirun_has_a_folder_for_each_job():
    assert main(shlex.split("-m log=log.csv folder=out policy=ucb,greedy estimators=[ips]")) == 0
    assert rows("out/1_policy=greedy/estimates.csv")[0]["policy"] == "greedy"


def test_a_label_stays_text(frame):
    evaluation = evaluate(frame, {"=$x_<b>$": tb.policies.Uniform()})
    evaluation.save("out")
    assert rows("out/estimates.csv")[0]["policy"] == "'=$x_<b>$"
    assert "<b>" not in evaluation._repr_html_()
    evaluation.plot().draw_without_rendering()


def test_the_figure_shows_each_interval(frame):
    evaluation = evaluate(
        frame, [tb.policies.Uniform(), tb.policies.UCB()], estimators=["ips", "dr"]
    )
    [axes] = evaluation.plot().axes
    bars = [tuple(ends[:, 0]) for lines in axes.collections for ends in lines.get_segments()]
    assert bars == [(each.low, each.high) for each in evaluation.estimates]


def test_a_long_table_keeps_the_best(frame):
    evaluation = evaluate(frame, [tb.policies.Softmax(t) for t in range(1, 9)], steps=2)
    assert len(evaluation.estimates) == 48
    assert str(evaluation).count(" dr   ") == 8
    assert "estimates.csv has all" in str(evaluation)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("", "Name the log"),
        ("log.csv", "write key=value"),
        ("log=absent.csv", "absent.csv"),
        ("log=log.csv columns.propensity=x", "must be in (0, 1]"),
        ("log=log.csv columns.context=x,new", "columns.context=[x,new]"),
        ("log=log.csv columns.contex=[x]", "context"),
        ("log=log.csv reward=click", "columns.reward"),
        ("log=log.csv epsilon=0.2", "policy.epsilon"),
        ("log=log.csv +polcy=ucb", "policy"),
        ("log=log.csv env=gaussian", "no setting env"),
        ("log=log.csv policy=ucb compare=[greedy]", "would have no effect"),
        ("log=log.csv estimators=[ipw]", "ips, snips"),
        ("log=log.csv reward_model.ridge=1", "Name the reward model"),
        ("log=log.csv folder=.", "not empty"),
        ("log=log.csv --fast", "no flag --fast"),
    ],
)
def test_refusals(command, message, capsys):
    assert main(shlex.split(command)) == 1
    out, err = capsys.readouterr()
    assert message in err
    assert "HYDRA_FULL_ERROR" not in err
    assert out == ""
    assert not Path("outputs").exists()


def test_the_commands_defaults_are_those_of_the_function(capsys):
    assert main(["--help"]) == 0
    settings = yaml.safe_load(capsys.readouterr().out.partition("defaults:\n")[2])
    defaults = evaluate.__kwdefaults__ | {"estimators": list(tb.offline.ESTIMATORS)}
    del defaults["columns"]
    assert {key: settings[key] for key in defaults} == defaults

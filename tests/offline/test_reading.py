"""Logs as users have them, and as agents write them."""

import numpy as np
import pandas as pd
import pytest
import torch

import torchbandit as tb
from benchmarks import offline_logs as logs
from torchbandit.offline import evaluate

UNIFORM = tb.policies.Uniform()
LOG = {"arm": ["red", "blue", "red"], "reward": [1, 0, 0], "propensity": [0.8, 0.2, 0.8]}


def ips(log, policy=UNIFORM, **options):
    return evaluate(log, policy, estimators=["ips"], **options)["ips"].value


@pytest.mark.parametrize(
    "text",
    [
        "arm,reward,propensity\nred,1,0.8\nblue,0,0.2\nred,0,0.8\n",
        "\ufeffExport\r\n\r\nArm;Reward;Propensity\r\nred;1;0,8\r\n;;\r\nblue;0;0,2\r\nRed ;0;0,8",
        "propensity\tarm\treward\n80%\t2\tTRUE\n20%\t1\tFALSE\n80%\t2.0\tFALSE\n",
    ],
)
def test_files(text, tmp_path):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert ips(tmp_path / "log.csv") == pytest.approx(0.5 / 0.8 / 3)


def test_frames_and_tensors():
    frame = pd.DataFrame(LOG).rename(columns={"reward": "click"}).astype({"arm": "category"})
    assert ips(frame, columns={"reward": "click"}) == pytest.approx(0.5 / 0.8 / 3)
    assert ips(LOG | {"arm": torch.tensor([5, 3, 5])}) == pytest.approx(0.5 / 0.8 / 3)


@pytest.mark.parametrize("value", ["0", "-0.1", "1.0001", "80", "nan", "", "1e-300"])
def test_a_bad_propensity_names_its_row(value, tmp_path):
    (tmp_path / "log.csv").write_text(f"arm,reward,propensity\na,1,1\n\nb,0,{value}\n")
    with pytest.raises(tb.InputError, match='row 4, column "propensity"'):
        ips(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"propensity": [0.5, 0, 2]}, {}, r"row 2 .* in \(0, 1\], not 0. 1 more"),
        ({"reward": [1, np.nan, 0]}, {}, 'row 2 .*"reward"'),
        ({"reward": [1, 0, 7]}, {"bounds": [0, 5]}, "row 3 .* from 0 to 5, not 7"),
        ({"context": [[1, 2], [3, np.inf], [1, 1]]}, {}, "row 2 .* not a finite"),
        ({"target": [0.5, 1.5, 0]}, {}, "row 2 .* from 0 to 1"),
        ({"target": [[0.5, 0.4]] * 3}, {"arms": ["red", "blue"]}, "must sum to 1, not 0.9"),
        ({"target": [[0.5, 0.5]] * 3}, {}, "which value of columns.target belongs to which arm"),
        ({"arm": [1, 2, 1], "target": [[0.25] * 4] * 3}, {}, "which value of columns.target"),
        ({"available": [[1, 0]] * 3}, {"arms": ["red", "blue"]}, "row 2 .* blue, is unavailable"),
        ({"city": ["", "", ""]}, {"columns": {"context": ["city"]}}, "empty in every row"),
        ({}, {"arms": ["red", "green"]}, "row 2 .* blue is not among"),
        ({}, {"arms": ["red", "red"]}, "each arm once"),
        ({}, {"arms": 1}, "has 2 arms"),
        ({}, {"bounds": [1, 0]}, "lowest and highest"),
        ({}, {"columns": {"context": ["Reward"]}}, "cannot be a feature"),
        ({}, {"columns": {"reward": "propensity"}}, "must differ"),
        ({}, {"columns": {"rewards": "x"}}, "no columns.rewards.*reward"),
        ({}, {"columns": {"arm": "item"}}, r'no column "item" \(columns.arm\)'),
        ({}, {"train": 1}, "below 1"),
        ({}, {"propensities": "guess"}, "logged, uniform, estimate"),
    ],
)
def test_bad_input(changes, options, message):
    with pytest.raises(tb.InputError, match=message):
        ips(LOG | changes, **options)


def test_a_policy_that_needs_bounds_says_how_to_give_them():
    log = LOG | {"reward": [3, 1, 5]}
    with pytest.raises(tb.InputError, match=r"bounds=\[LOW,HIGH\]"):
        ips(log, tb.policies.KLUCB())
    assert evaluate(log, tb.policies.KLUCB(), bounds=[1, 5])["dr"].high == 5


def test_columns_for_each_arm_are_matched_by_name_or_by_the_given_order():
    log = LOG | {"p_red": [0.9] * 3, "p_blue": [0.1] * 3, "x": [0.9] * 3, "y": [0.1] * 3}
    for names in (["p_red", "p_blue"], ["p_blue", "p_red"]):
        assert ips(log, None, columns={"target": names}) == pytest.approx(0.9 / 0.8 / 3)
    given = ips(log, None, columns={"target": ["x", "y"]}, arms=["Red", "blue"])
    assert given == pytest.approx(0.9 / 0.8 / 3)


def test_arms_that_the_log_never_shows_count():
    assert ips(LOG, arms=4) == pytest.approx(0.25 / 0.8 / 3)
    assert evaluate(LOG | {"arm": [1, 3, 1]}, UNIFORM, arms=3).arms == [1, 2, 3]


def test_missing_propensities_are_refused_stated_or_estimated():
    log = logs.fixed(0, rows=2000).log
    del log["propensity"]
    with pytest.raises(tb.InputError, match=r"propensities=uniform.*propensities=estimate"):
        ips(log)
    with pytest.raises(tb.InputError, match="is not uniform: the arm 0"):
        ips(log, propensities="uniform")
    by_arm = np.mean([log["reward"][log["arm"] == arm].mean() for arm in range(5)])
    result = evaluate(log, UNIFORM, propensities="estimate")
    assert result["ips"].value == pytest.approx(by_arm)
    assert "Propensities are estimated" in str(result)
    even = log | {"arm": np.arange(2000) % 5}
    assert ips(even, propensities="uniform") == pytest.approx(log["reward"].mean())


def test_estimated_propensities_follow_the_context():
    rng = np.random.default_rng(0)
    context = rng.normal(size=5000)
    arm = rng.random(5000) < 1 / (1 + np.exp(-context))
    log = {"arm": arm * 1, "reward": arm == (context > 0), "context": context}
    assert log["reward"].mean() > 0.65
    assert ips(log, propensities="estimate") == pytest.approx(0.5, abs=0.02)


def test_a_log_sorted_by_arm_is_shuffled():
    log = pd.DataFrame(logs.fixed(0, rows=4000).log).sort_values("arm", kind="stable")
    result = evaluate(log, tb.policies.greedy(), estimators=["dr"])
    assert "sorted by arm" in str(result)
    assert result["dr"].low < 0.7 < result["dr"].high < 0.8


def test_an_agents_log_is_read_as_it_is(tmp_path):
    path, rng, terms = tmp_path / "decisions.jsonl", np.random.default_rng(0), []
    with tb.Agent(tb.policies.lin_ts(), ["b", "a"], "binary", 0, features=1, log=path) as agent:
        for step in range(60):
            if step == 20:
                agent.add_arm("c")
            available = ["a", "c"] if step > 50 else agent.arms
            decision = agent.choose([rng.normal()], available)
            if reward := step % 3 > 0:
                agent.update(decision.id, reward)
            terms.append(reward / len(available) / decision.propensity)
        result = evaluate(path, [UNIFORM, tb.policies.lin_ucb()])
    assert result["uniform", "ips"].value == pytest.approx(np.mean(terms))
    assert "60 rows, 3 arms, 1 feature" in result.title
    assert "20 are still open" in result.notes[0]
    with pytest.raises(tb.InputError, match="drop propensities"):
        ips(path, propensities="uniform")

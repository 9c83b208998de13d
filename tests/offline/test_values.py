"""Estimates against published values, formulas and scalar loops."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from benchmarks import offline_logs as logs
from torchbandit.offline import evaluate
from torchbandit.offline.estimators import Sample

DATA = Path(__file__).parents[3] / "shared" / "data"
OPEN_BANDIT = {"arm": "item_id", "reward": "click", "propensity": "propensity_score"}


class Fixed(tb.Policy):
    def __init__(self, *shares):
        super().__init__()
        self.shares = torch.tensor(shares, dtype=torch.float64)

    def forward(self, observation):
        return tb.choices.Categorical(self.shares)


class Constant(tb.Model):
    """Predicts 0.2 for arm 0, 0.3 for arm 1, and so on."""

    def mean(self, observation):
        return 0.2 + 0.1 * torch.arange(self.problem.arms, dtype=torch.float64)[None]


@pytest.mark.parametrize(
    ("name", "arms", "ips", "snips", "rows"),
    [
        ("obd_bts_all", 80, 0.00235964, 0.00233371, 340.4),
        ("obd_bts_men", 34, 0.00300863, 0.00318942, 655.7),
    ],
)
def test_open_bandit_values(name, arms, ips, snips, rows):
    if not (path := DATA / f"{name}.csv.gz").exists():
        pytest.skip(f"The Open Bandit Dataset is not in {DATA}.")
    result = evaluate(path, tb.policies.Uniform(), columns=OPEN_BANDIT)
    assert len(result.arms) == arms
    assert round(result["ips"].value, 8) == ips
    assert round(result["snips"].value, 8) == snips
    assert round(result["ips"].effective_rows, 1) == rows
    assert any("Few rewards" in note for note in result.notes)


@pytest.mark.parametrize("arms", [[0, 1], [1, 2], ["a", "b"]])
@pytest.mark.parametrize("place", [0, 1])
def test_arms_may_be_numbered_from_0_or_1_or_named(arms, place):
    row = {"arm": [arms[place]], "reward": [1], "propensity": [0.5]}
    shares = [0.975, 0.025] if place == 0 else [0.025, 0.975]
    assert evaluate(row | {"target": [0.975]})["ips"].value == 1.95
    assert evaluate(row | {"target": [shares]}, arms=arms)["ips"].value == 1.95
    assert evaluate(row, Fixed(*shares), arms=arms)["ips"].value == 1.95


def test_one_matching_row_is_said_plainly():
    target = np.arange(1000) == 500
    log = {"arm": target * 1, "reward": np.arange(1000) % 3 == 2, "target": target}
    result = evaluate(log | {"propensity": np.where(target, 0.001, 0.999)})
    assert "Poor overlap: the estimates rest on 1 effective row of 1,000" in str(result)
    for estimate in result.estimates:
        assert estimate.effective_rows == 1
        assert estimate.high - estimate.low > 0.9


def test_no_matching_row_leaves_everything_open():
    log = {"arm": [0] * 50, "reward": [0, 1] * 25, "propensity": [1] * 50}
    result = evaluate(log, Fixed(0, 1), arms=2)
    assert "No overlap" in str(result)
    assert [each.estimator for each in result.estimates] == ["ips", "dm", "dr", "switch_dr"]
    assert {(each.low, each.high) for each in result.estimates} == {(0, 1)}


def test_each_estimator_is_its_formula():
    log, shares = logs.fixed(0, rows=64).log, [0.1, 0.1, 0.2, 0.2, 0.4]
    result = evaluate(log, Fixed(*shares), reward_model=Constant(), switch=3)
    weights, rewards, expected, residuals = [], log["reward"].tolist(), [], []
    for row, (arm, reward, propensity) in enumerate(zip(*log.values(), strict=True)):
        known = 2 ** int(math.log2(row)) if row else 0
        usual = sum(rewards[:known]) / max(known, 1)
        tried = set(log["arm"][:known]) if known >= 5 else set()
        predicted = [0.2 + 0.1 * a if a in tried else usual for a in range(5)]
        weights.append(shares[arm] / propensity)
        expected.append(sum(s * q for s, q in zip(shares, predicted, strict=True)))
        residuals.append(reward - predicted[arm])
    total = sum(w * r for w, r in zip(weights, rewards, strict=True))
    corrections = [(w, w * d) for w, d in zip(weights, residuals, strict=True)]
    values = {
        "ips": total / 64,
        "snips": total / sum(weights),
        "dm": sum(expected) / 64,
        "dr": (sum(expected) + sum(c for _, c in corrections)) / 64,
        "switch_dr": (sum(expected) + sum(c for w, c in corrections if w <= 3)) / 64,
    }
    assert len(set(values.values())) == 5
    for name, value in values.items():
        assert result[name].value == pytest.approx(value)
    assert result["dr"].effective_rows == pytest.approx(
        sum(weights) ** 2 / np.dot(weights, weights)
    )


def test_given_probabilities_score_as_the_policy_that_has_them():
    log, shares = logs.contextual(0, rows=300).log, [0.2, 0.3, 0.5]
    result = evaluate(log | {"target": [shares] * 300}, {"own": Fixed(*shares)})
    for name in tb.offline.ESTIMATORS:
        assert result["target", name][2:] == pytest.approx(result["own", name][2:])
    logged_only = evaluate(log | {"target": np.array(shares)[log["arm"]]})
    assert logged_only["ips"][2:] == pytest.approx(result["own", "ips"][2:])
    assert logged_only["dr"].value == pytest.approx(result["own", "snips"].value, abs=0.03)


def test_a_good_reward_model_narrows_dr():
    log = logs.contextual(0, rows=4000).log
    log["reward"] = log["reward"] + 5 * log["context"][:, 1] * (log["arm"] - 1)
    result = evaluate(log, tb.policies.Uniform(), estimators=["ips", "dr"])
    assert result["dr"].high - result["dr"].low < 0.5 * (result["ips"].high - result["ips"].low)


def test_unweighted_clicks_get_about_wilsons_upper_end():
    rows, clicks, z = 1000, 5, 1.96
    wilson = (clicks + z * z / 2 + z * math.sqrt(clicks * 0.995 + z * z / 4)) / (rows + z * z)
    found = Sample(np.ones(rows), (np.arange(rows) < clicks) * 1.0, (0, 1)).ips()
    assert found.interval.high == pytest.approx(wilson, rel=0.01)


def test_the_gap_between_policies_is_paired():
    result = evaluate(
        logs.fixed(0, rows=20_000).log,
        {"a": Fixed(0.2, 0.2, 0.2, 0.2, 0.2), "b": Fixed(0.19, 0.2, 0.2, 0.2, 0.21)},
    )
    first, second, logged = result.standings
    assert [first.policy, second.policy, logged.policy] == ["b", "a", "logged"]
    assert second.high > first.low
    assert 0 < second.behind_low < 0.01 * (0.7 - 0.3) < second.behind_high
    assert logged.behind_low < 0.504 - logs.SHARES @ logs.MEANS < logged.behind_high


ROW = st.tuples(
    st.integers(0, 2),
    st.sampled_from([0, 1]) | st.floats(-1e9, 1e9),
    st.floats(1e-12, 1),
    st.floats(0, 1),
)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.lists(ROW, min_size=1, max_size=30))
@pytest.mark.filterwarnings("error")
def test_any_log_gives_values_within_their_intervals(rows):
    log = dict(zip(("arm", "reward", "propensity", "target"), zip(*rows, strict=True), strict=True))
    result = evaluate(log, [tb.policies.Uniform(), tb.policies.UCB()], steps=3)
    assert "nan" not in str(result)
    for each in result.estimates:
        assert math.isfinite(each.value)
        assert each.low <= each.value <= each.high
        assert 0 <= each.effective_rows <= len(rows) + 1e-9

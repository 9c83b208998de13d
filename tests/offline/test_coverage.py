"""Intervals on logs with a known answer. `benchmarks/offline.py` has the full study."""

from functools import partial

import pytest

import torchbandit as tb
from benchmarks import offline_logs as logs


@pytest.mark.parametrize(
    "make",
    [logs.fixed, partial(logs.fixed, rows=10_000, means=logs.MEANS / 100)],
    ids=["fixed", "rare"],
)
def test_fixed_logging_gives_unbiased_estimates_and_tight_intervals(make):
    for record in logs.study(make, 120).values():
        assert abs(record.bias) < 3
        assert record.covered >= 0.93
        assert 0.85 < record.width < 1.5
        assert record.poor < 0.03


def test_intervals_hold_on_an_agents_logs():
    for record in logs.study(partial(logs.agent, batch=200), 100).values():
        assert abs(record.bias) < 3
        assert record.covered >= 0.93


def test_intervals_hold_without_a_floor_where_ordinary_ones_fail():
    records = logs.study(partial(logs.agent, batch=200, floor=0), 60)
    for estimator in ("ips", "dr"):
        record = records["uniform", estimator]
        assert record.ordinary < 0.7
        assert record.covered >= 0.93
        assert record.poor > 0.9


def test_a_log_without_a_click_does_not_claim_a_rate_of_zero():
    result = tb.offline.evaluate(logs.fixed(0, 200, 0 * logs.MEANS).log, tb.policies.Uniform())
    assert "Few rewards: the estimates rest on 0 rows" in str(result)
    # At a rate of 1.5%, one log of 200 rows in 20 has no click.
    assert all(each.high > 0.015 for each in result.estimates)


def test_wrong_propensities_are_pointed_out():
    log = {"arm": [0, 1] * 100, "reward": [0, 0, 1, 1] * 50}
    halved = tb.offline.evaluate(log | {"propensity": [0.25] * 200}, tb.policies.Uniform())
    assert "The mean weight is 2," in str(halved)
    assert tb.offline.evaluate(log | {"propensity": [0.5] * 200}, tb.policies.Uniform()).notes == []

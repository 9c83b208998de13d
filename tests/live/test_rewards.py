"""Rewards that come late, out of order, from several threads, or never."""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import torchbandit as tb
from tests.live.playing import ARMS, Spy, counts, make
from torchbandit import models, policies


def test_late_feedback_is_that_of_its_own_decision():
    agent = make(Spy([0.5, 0.3, 0.2]), rewards="real", features=1, floor=0)
    context, made = np.zeros(1), []
    for step in range(1, 6):
        context[0] = step  # An application may use its array again.
        made.append(agent.choose(context, ["b", "c"] if step == 3 else None))
    order = [3, 0, 4, 2, 1]
    agent.update(made[3].id, 30)
    agent.update_many([made[i].id for i in order[1:]], [10 * i for i in order[1:]])
    assert agent.policy.seen == [
        {
            "arm": ARMS.index(made[i].arm),
            "reward": 10 * i,
            "propensity": made[i].propensity,
            "context": [i + 1],
            "available": [i != 2, True, True],
            "step": i + 1,
        }
        for i in order
    ]


def test_exp3_weighs_a_late_reward_by_its_old_probability():
    agent = make(policies.Exp3(gamma=0.5), ["a", "b"], floor=0)
    late = agent.choose()
    other = "a" if late.arm == "b" else "b"
    agent.fit([other] * 5, [1] * 5, propensities=[0.5] * 5)
    assert late.propensity == 0.5
    assert agent.probabilities()[late.arm] < 0.35
    agent.update(late.id, 1)
    assert agent.policy.gains()[0, agent.arms.index(late.arm)] == 2


def test_forgetting_ages_every_arm():
    agent = make(policies.UCB(model=models.Tabular(discount=0.5)), 2)
    agent.fit([0, 1, 1], [1, 1, 1])
    assert counts(agent) == {0: (0.25, 1), 1: (1.5, 1)}


def test_a_warm_start_adds_to_what_is_known():
    agent = make(policies.greedy(), rewards="real")
    agent.fit(np.array(["a", "a", "b"]), np.array([1, 2, 5]))
    agent.fit(["a"], [6])
    agent.fit([], [])
    assert counts(agent) == {"a": (3, 3), "b": (1, 5), "c": (0, 0)}


def test_the_oldest_decisions_are_closed_with_the_default_reward(tmp_path):
    agent = make(Spy(), rewards="real", max_open=3, default_reward=-1, log=tmp_path / "log")
    ids = agent.choose_many(3).ids
    agent.update(ids[1], 5)
    agent.choose()
    assert len(agent.policy.seen) == 1
    agent.choose_many(2)
    assert agent.open == 3
    assert [(s["step"], s["reward"]) for s in agent.policy.seen] == [(2, 5), (1, -1), (3, -1)]
    with pytest.raises(tb.InputError, match="closed with the default reward"):
        agent.update(ids[0], 5)
    logged = tb.live.read_decisions(tmp_path / "log")
    assert logged["reward"].tolist() == [-1, 5, -1, -1, -1, -1]
    assert logged["default"].tolist() == [True, False, True, False, False, False]
    assert logged["open"].tolist() == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("options", "default"), [({}, 0), ({"rewards": "bounded", "bounds": (1, 5)}, 1)]
)
def test_the_default_reward_is_zero_or_the_lowest(options, default):
    agent = make(Spy(), max_open=1, **options)
    agent.choose(), agent.choose()
    assert agent.policy.seen[0]["reward"] == default


def test_a_straggler_outlasts_many_decisions():
    agent = make(policies.greedy(), max_open=701)
    first = agent.choose()
    for _ in range(10):
        agent.update_many(agent.choose_many(700).ids, [0] * 700)
    agent.update(first.id, 1)
    pulls, mean = counts(agent)[first.arm]
    assert pulls * mean == pytest.approx(1)


def test_threads_lose_no_reward(tmp_path):
    agent = make(policies.EpsilonGreedy(), log=tmp_path / "log")

    def serve(thread):
        made = []
        for turn in range(15):
            made += [agent.choose(), *agent.choose_many(2)]
            agent.update_many([d.id for d in made[-2:]], [d.id % 2 for d in made[-2:]])
            agent.update(made[-3].id, made[-3].id % 2)
            if turn == thread:
                agent.add_arm(thread), agent.save(tmp_path / "agent")
        return made

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            made = [d for some in pool.map(serve, range(6)) for d in some]
    finally:
        sys.setswitchinterval(interval)
    assert sorted(d.id for d in made) == list(range(1, 271))
    assert tb.live.read_decisions(tmp_path / "log")["reward"].tolist() == [1, 0] * 135
    for each in (agent, tb.Agent.load(tmp_path / "agent")):
        for arm, (pulls, mean) in counts(each).items():
            rewards = [d.id % 2 for d in made if d.arm == arm]
            assert (pulls, pulls * mean) == pytest.approx((len(rewards), sum(rewards)))


ACTIONS = ["choose", "choose", "choose", "reward", "reward", "add", "remove", "save", "crash"]


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(0, 99)), min_size=15, max_size=30))
def test_any_history_agrees_with_plain_bookkeeping(history):
    with tempfile.TemporaryDirectory() as folder:
        log, saved = Path(folder, "log"), Path(folder, "agent")
        agent = make(policies.EpsilonGreedy(0.5), rewards="real", max_open=5, log=log)
        agent.save(saved)
        # A decision holds its arm's list, so that an arm that comes back starts a new one.
        seen, waiting, rows = {arm: [] for arm in ARMS}, {}, {}

        def close(id_, reward):
            waiting.pop(id_).append(reward)
            rows[id_][1] = reward

        for action, number in history:
            rng, arm = np.random.default_rng(number), "abcde"[number % 5]
            if action == "choose":
                some = [a for a in seen if rng.random() < 0.7] or None
                for d in agent.choose_many(1 + number % 3, available=some):
                    assert d.id not in rows
                    assert d.arm in (some or seen)
                    waiting[d.id], rows[d.id] = seen[d.arm], [d.arm, 0]
                for id_ in sorted(waiting)[:-5]:
                    close(id_, 0)
            elif action == "reward":
                ids = rng.permutation(list(waiting))[: 1 + number % 3].tolist()
                agent.update_many(ids, rewards := rng.normal(size=len(ids)))
                list(map(close, ids, rewards, strict=True))
            elif action == "add" and arm not in seen:
                agent.add_arm(arm)
                seen[arm] = []
            elif action == "remove" and arm in seen and len(seen) > 1:
                agent.remove_arm(arm)
                del seen[arm]
            elif action == "save":
                agent.save(saved)
            elif action == "crash":
                agent = tb.Agent.load(saved)
            assert (agent.arms, agent.open) == (list(seen), len(waiting))
            for arm, (pulls, mean) in counts(agent).items():
                assert (pulls, pulls * mean) == pytest.approx((len(seen[arm]), sum(seen[arm])))
        agent.close()
        logged = tb.live.read_decisions(log)
    arms = [logged["labels"][arm] for arm in logged["arm"]]
    assert logged["id"].tolist() == list(rows)
    assert [[*row] for row in zip(arms, logged["reward"], strict=True)] == list(rows.values())
    assert logged["id"][logged["open"]].tolist() == sorted(waiting)

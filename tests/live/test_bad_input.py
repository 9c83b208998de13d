"""A call that raises says why, and has changed nothing."""

import copy
import math

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.live.playing import Declared, Pythonic, Trained, make, play, state
from torchbandit import policies
from torchbandit.live import undo

X, NAN = [0.5, 1.0], math.nan
# Decision 1 has had its reward. 2, 3 and 4 are open.
CALLS = [
    ("update", (2, NAN), "reward must be a number from 0 to 1, not nan"),
    ("update", (2, 7), "from 0 to 1, not 7"),
    ("update", (2, 0.5), "0 or 1"),
    ("update", (2, "1"), "must be a number"),
    ("update", (2, None), "must be a number"),
    ("update", (2, [1]), "one number"),
    ("update", (1, 1), "No open decision has the id 1"),
    ("update", (99, 1), "No open decision has the id 99"),
    ("update", (2.5, 1), "whole number"),
    ("update", (True, 1), "whole number"),
    ("update", ("2", 1), "whole number"),
    ("update", (2**70, 1), "whole number"),
    ("update_many", ([2, 3, 4], [1, NAN, 1]), r"rewards\[1\]"),
    ("update_many", ([2, 3, 4], [1, -1, 1]), r"rewards\[1\]"),
    ("update_many", ([2, 3, 4], np.ma.array([1, 1, 1], mask=[0, 1, 0])), "must be numbers"),
    ("update_many", ([2, 1, 4], [1, 1, 1]), "the id 1"),
    ("update_many", ([1, 2, 3], [1, 1, 1]), "the id 1"),
    ("update_many", ([3, 4, 5], [1, 1, 1]), "the id 5"),
    ("update_many", ([2, 3, 2], [1, 1, 1]), "2 is given twice"),
    ("update_many", ([2, 3], [1]), "shape"),
    ("choose", (), "needs context="),
    ("choose", ([1, NAN],), r"context\[1\]"),
    ("choose", ([math.inf, 1],), r"context\[0\]"),
    ("choose", ([1e300, 1],), r"context\[0\]"),
    ("choose", ([1, 2, 3],), r"shape \(2,\)"),
    ("choose", ([1, None],), "must be numbers"),
    ("choose", ({"age": 1, "sex": 0},), "must be numbers"),
    ("choose", (X, ["a", "z"]), "no arm 'z'"),
    ("choose", (X, []), "at least one arm"),
    ("choose", (X, "a"), "must be a list"),
    ("choose", (X, [True, False, True]), "labels of arms"),
    ("choose", (X, None, [[1], [1], [1]]), "built with arm_features="),
    ("choose_many", (None, [X, [NAN, 1], X]), r"contexts\[1\]\[0\]"),
    ("choose_many", (None, [X, [1]]), "must be numbers"),
    ("choose_many", (3, [X, X]), "shape"),
    ("choose_many", (None, [X, X], [["a"], ["z"]]), "no arm 'z'"),
    ("choose_many", (None, [X, X], [["a"]] * 3), "3 lists for 2 decisions"),
    ("choose_many", (None, [X] * 11), "more than max_open"),
    ("choose_many", (), "count"),
    ("fit", (["a", "z", "b"], [1, 1, 1], [X] * 3), "no arm 'z'"),
    ("fit", (["a", "a", "b"], [1, 7, 1], [X] * 3), r"rewards\[1\]"),
    ("fit", (["a", "b"], [1, 1], [X, [1, NAN]]), r"contexts\[1\]\[1\]"),
    ("fit", (["a", "b"], [1, 1], [X, X], [0.5, 0]), r"propensities\[1\] must be above 0"),
    ("fit", (["a", "b"], [1, 1], [X, X], [0.5, 1.5]), r"propensities\[1\]"),
    ("probabilities", ([NAN, 1],), r"context\[0\]"),
    ("add_arm", ("a",), "already an arm 'a'"),
    ("add_arm", (NAN,), "plain text or a number"),
    ("remove_arm", ("z",), "no arm 'z'"),
]


def started(**options):
    agent = make(policies.lin_ts(), features=2, max_open=10, **options)
    agent.choose_many(contexts=[X] * 4)
    agent.update(1, 1)
    return agent


def test_bad_calls_change_nothing(tmp_path):
    agent, untouched = started(log=tmp_path / "log"), started()
    before = state(agent), (tmp_path / "log").read_bytes()
    for method, arguments, message in CALLS:
        with pytest.raises(tb.InputError, match=message):
            getattr(agent, method)(*arguments)
        assert (state(agent), (tmp_path / "log").read_bytes()) == before, message
    for each in (agent, untouched):
        each.update_many([2, 3, 4], [1, 0, 1])
    assert play(agent, 2) == play(untouched, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": []}, "from 1 to"),
        ({"arms": "abc"}, "must be a list"),
        ({"arms": [1, "1"]}, "already an arm"),
        ({"arms": [None]}, "plain text or a number"),
        ({"arms": 10**9}, "arms must be"),
        ({"policy": policies.Thompson}, "policy must be one such as"),
        ({"policy": policies.MOSS()}, "horizon"),
        ({"policy": policies.Exp3(), "rewards": "real"}, "known bounds"),
        ({"policy": policies.UCB(c=[1, 2])}, "2 values"),
        ({"rewards": "clicks"}, "rewards must be one of"),
        ({"bounds": (0, 5)}, 'go with rewards="bounded"'),
        ({"floor": 1.5}, "floor must be"),
        ({"floor": NAN}, "floor must be"),
        ({"max_open": 0}, "max_open must be"),
        ({"default_reward": 2}, "default_reward must be"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_bad_settings_start_no_log(options, message, tmp_path):
    with pytest.raises(tb.InputError, match=message):
        make(**options, log=tmp_path / "log")
    assert not list(tmp_path.iterdir())


def test_other_refusals():
    with pytest.raises(tb.InputError, match="from 1 to"):
        make(arms=["a"]).remove_arm("a")
    with pytest.raises(tb.InputError, match="Give propensities="):
        make(policies.Exp3()).fit(["a"], [1])
    with pytest.raises(tb.InputError, match="from 1 to 5, not 0"):
        make(rewards="bounded", bounds=(1, 5)).fit(["a"], [0])
    with pytest.raises(tb.InputError, match="not inf"):
        make(rewards="real").fit(["a"], [math.inf])
    with pytest.raises(tb.InputError, match="not pickled"):
        copy.deepcopy(make())


@pytest.mark.parametrize("base", [Declared, Pythonic, Trained])
@pytest.mark.parametrize("copied", [undo.COPIED, 1], ids=["small", "large"])
def test_a_policy_that_fails_in_the_middle_of_a_batch_is_put_back(base, copied, monkeypatch):
    class Fussy(base):
        def update(self, feedback):
            super().update(feedback)
            if feedback.reward == 13:
                raise KeyError("unlucky")

    monkeypatch.setattr(undo, "COPIED", copied)
    agent, untouched = make(Fussy(), rewards="real"), make(Fussy(), rewards="real")
    for each in (agent, untouched):
        play(each, 2)
        ids = each.choose_many(3).ids
    with pytest.raises(KeyError, match="unlucky"):
        agent.update_many(ids, [1, 13, 1])
    for each in (agent, untouched):
        each.update_many(ids, [1, 0, 1])
    assert play(agent, 3) == play(untouched, 3)


class Rooted(Declared):
    def update(self, feedback):
        self.total += feedback.reward.sqrt()


def test_a_reward_that_would_spoil_the_policy_is_not_taken():
    agent = make(Rooted(), rewards="real", max_open=1, default_reward=-1)
    decision, before = agent.choose(), state(agent)
    with pytest.raises(tb.InputError, match="would leave a NaN"):
        agent.update(decision.id, -1)
    assert state(agent) == before
    with pytest.warns(UserWarning, match="without learning"):
        agent.update(agent.choose().id, 4)
    assert agent.policy.total.tolist() == [[2, 2, 2]]


def test_a_policy_without_probabilities_makes_no_decision():
    class Broken(tb.Policy):
        def forward(self, observation):
            return tb.choices.Greedy(torch.full((1, 3), NAN))

    agent = make(Broken())
    with pytest.raises(tb.BanditError, match="no valid probabilities"):
        agent.choose()
    assert agent.open == 0

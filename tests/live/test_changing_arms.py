"""Adding and removing arms."""

import pytest

import torchbandit as tb
from tests.live.playing import Pythonic, Spy, Trained, counts, make, play, state
from torchbandit import models, policies


@pytest.mark.parametrize("options", [{}, {"window": 4}, {"discount": 1.0}])
def test_other_arms_stay_and_a_new_one_is_at_its_prior(options):
    agent = make(policies.greedy(models.Tabular(initial=9, **options)), rewards="real")
    agent.fit(["a", "b", "c", "c"], [1, 2, 3, 5])
    agent.remove_arm("b")
    agent.add_arm("d")
    assert counts(agent) == {"a": (1, 1), "c": (2, 4), "d": (0, 9)}


def test_a_window_forgets_the_right_arms_after_a_change():
    agent = make(policies.greedy(models.Tabular(window=3)), rewards="real")
    agent.fit(["a", "b", "c"], [1, 2, 3])
    agent.remove_arm("a")
    agent.add_arm("d")
    agent.fit(["d", "d"], [4, 6])
    assert counts(agent) == {"b": (0, 0), "c": (1, 3), "d": (2, 5)}


def test_linear_models_follow_their_arms():
    policy = policies.lin_ucb(model=models.Linear(ridge=1))
    changed, direct = make(policy, features=1), make(policy, ["a", "c", "d"], features=1)
    changed.fit(["a", "b", "c"], [1, 1, 0], [[1], [2], [3]])
    direct.fit(["a", "c"], [1, 0], [[1], [3]])
    changed.remove_arm("b")
    changed.add_arm("d")
    for name, values in direct.policy.state_dict().items():
        assert changed.policy.state_dict()[name].allclose(values), name


def test_late_rewards_find_their_arms():
    agent = make(Spy(), arm_features=1)
    made = [agent.choose(available=[arm], arm_context=[[1], [2], [3]]) for arm in "abc"]
    made.append(agent.choose(available=["c", "a"], arm_context=[[1], [2], [3]]))
    agent.remove_arm("a")
    agent.add_arm("a")  # It has the old one's label, and not its decisions.
    agent.update_many([d.id for d in made[2::-1]], [1, 0, 1])
    assert [(s["arm"], s["reward"], s["available"]) for s in agent.policy.seen] == [
        (1, 1, [False, True, False]),
        (0, 0, [True, False, False]),
    ]
    assert agent.policy.seen[0]["arm_context"] == [[2], [3], [0]]
    assert agent.open == 1


def test_a_new_arm_was_not_available_to_an_open_decision():
    agent = make(Spy())
    before = agent.choose()
    agent.add_arm("d")
    agent.update_many([agent.choose().id, before.id], [0, 0])
    assert [s["available"] for s in agent.policy.seen] == [[True] * 4, [True] * 3 + [False]]


def test_an_optimiser_follows_the_arms():
    agent = make(Trained())
    play(agent, 3)
    before = agent.policy.optimiser.state[agent.policy.preferences]["exp_avg"][0].tolist()
    agent.remove_arm("a")
    agent.add_arm("d"), agent.add_arm("e")
    after = agent.policy.optimiser.state[agent.policy.preferences]["exp_avg"][0].tolist()
    assert after == [*before[1:], 0, 0]
    play(agent, 10)
    assert agent.probabilities()["b"] > 0.6


def test_state_that_is_not_declared_is_refused():
    agent = make(Pythonic())
    before = state(agent)
    with pytest.raises(tb.InputError, match="noise depends on their number"):
        agent.add_arm("d")
    assert state(agent) == before

"""An agent draws from the very probabilities that it states."""

import enum
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate, stats

import torchbandit as tb
from tests.live.playing import ARMS, Declared, Spy, counts, make, play, state
from torchbandit import models, policies
from torchbandit.live import draws, driver


def assert_drawn_from(decisions, chances):
    assert [d.propensity for d in decisions] == pytest.approx([chances[d.arm] for d in decisions])
    arms, rows = [d.arm for d in decisions], len(decisions)
    for arm, p in chances.items():
        assert abs(arms.count(arm) - rows * p) <= 4.5 * math.sqrt(rows * p * (1 - p)) + 1e-6


def test_a_tie_is_shared():
    agent = make(policies.greedy(), ["a", "b"], floor=0)
    assert agent.probabilities() == {"a": 0.5, "b": 0.5}
    assert_drawn_from(list(agent.choose_many(4000)), {"a": 0.5, "b": 0.5})


def test_every_arm_is_explored():
    agent = make(policies.EpsilonGreedy(1.0), 10, floor=0)
    agent.fit([0], [1])
    assert_drawn_from(list(agent.choose_many(10_000)), dict.fromkeys(range(10), 0.1))


@pytest.mark.parametrize(("floor", "best", "other"), [(0, 0.91, 0.01), (0.1, 0.829, 0.019)])
def test_a_propensity_covers_all_ways_to_draw_an_arm(floor, best, other):
    agent = make(policies.EpsilonGreedy(0.1), 10, floor=floor)
    agent.fit([3], [1])
    chances = dict.fromkeys(range(10), other) | {3: best}
    assert agent.probabilities() == pytest.approx(chances)
    assert_drawn_from(list(agent.choose_many(20_000)), chances)
    assert_drawn_from([agent.choose() for _ in range(500)], chances)


def test_the_default_floor_reaches_every_available_arm():
    agent = make(policies.greedy())
    agent.fit(["a"], [1])
    assert agent.floor == 0.1
    assert agent.probabilities(available=["c", "a"]) == pytest.approx(
        {"a": 0.95, "b": 0, "c": 0.05}
    )
    decisions = list(agent.choose_many(4000, available=[["a", "c"], ["b", "c"]] * 2000))
    assert_drawn_from(decisions[::2], {"a": 0.95, "b": 0, "c": 0.05})
    assert_drawn_from(decisions[1::2], {"a": 0, "b": 0.5, "c": 0.5})


@pytest.mark.parametrize("floor", [0, 0.1])
def test_thompson_draws_from_what_it_states_and_logs(floor, tmp_path):
    agent = make(arms=["a", "b"], floor=floor, log=tmp_path / "log")
    agent.fit(["a"] * 10 + ["b"] * 10, [1] * 6 + [0] * 8 + [1] * 6)
    agent.fit(["a"], [1])
    made = []
    for _ in range(100):
        chances = agent.probabilities()
        made.append(agent.choose())
        assert made[-1].propensity == chances[made[-1].arm]
    chances, batch = agent.probabilities(), list(agent.choose_many(50_000))
    assert_drawn_from(batch, chances)
    logged = tb.live.read_decisions(tmp_path / "log")
    assert logged["propensity"].tolist() == [d.propensity for d in made + batch]

    a, b = stats.beta(8, 5), stats.beta(7, 5)
    exact = integrate.quad(lambda x: a.pdf(x) * b.cdf(x), 0, 1)[0] * (1 - floor) + floor / 2
    stated = [d.propensity if d.arm == "a" else 1 - d.propensity for d in made]
    assert len(set(stated)) > 10  # The estimate's draws are renewed.
    assert abs(np.mean(stated) - exact) < 4.5 * 0.5 / math.sqrt(250 * 50)


@pytest.mark.parametrize("shapes", [(0.3, 2), (1, 1), (5, 1000), (1e9, 3e9)])
def test_kept_draws_are_beta_and_start_again(shapes):
    kept, (a, b) = draws.Draws(0), torch.tensor(shapes, dtype=torch.float64).reshape(2, 1, 1)
    first, again = (kept.for_estimate(5, False).repeated(20_000).beta(a, b) for _ in range(2))
    assert first.equal(again)
    assert stats.kstest(first.ravel(), stats.beta(*shapes).cdf).pvalue > 1e-3


def test_contextual_thompson_draws_from_what_it_states():
    # With a given ridge, the posterior does not depend on the step.
    agent = make(policies.lin_ts(models.Linear(ridge=1)), features=1)
    rng = np.random.default_rng(0)
    agent.fit(ARMS * 3, [1, 0, 0, 0, 1, 0, 1, 1, 0], rng.normal(size=(9, 1)))
    chances = [agent.probabilities([x]) for x in (-2, 2)]
    assert chances[0] != chances[1]
    decisions = list(agent.choose_many(contexts=[[-2], [2]] * 1500))
    assert_drawn_from(decisions[::2], chances[0])
    assert_drawn_from(decisions[1::2], chances[1])


def test_asking_changes_nothing():
    asked, other = make(), make()
    play(asked, 3), play(other, 3)
    before = state(asked)
    assert asked.probabilities() == asked.probabilities()
    asked.probabilities(available=["a", "c"])
    assert state(asked) == before
    assert play(asked, 3) == play(other, 3)


def test_the_seed_decides_everything_and_no_global_generator_is_used():
    before = torch.get_rng_state()
    assert play(make(), 5) == play(make(), 5) != play(make(seed=1), 5)
    assert make(seed=None).choose_many(60).arms != make(seed=None).choose_many(60).arms
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("policy", [policies.lin_ucb(), policies.SquareCB(), Declared()])
@pytest.mark.parametrize("piece", [driver.PIECE, 100])
def test_a_decision_does_not_depend_on_its_batch(policy, piece, monkeypatch):
    monkeypatch.setattr(driver, "PIECE", piece)
    together, alone = make(policy, features=3), make(policy, features=3)
    play(together, 3), play(alone, 3)
    contexts = np.random.default_rng(1).normal(size=(100, 3))
    for rows in (contexts[:3], contexts):  # As many as there are arms and features, too.
        batch, singles = together.choose_many(contexts=rows), [alone.choose(x) for x in rows]
        assert (batch.ids, batch.arms) == ([d.id for d in singles], [d.arm for d in singles])
        assert batch.propensities == pytest.approx([d.propensity for d in singles], rel=1e-6)


def test_linucb_scores_an_arm_with_one_row():
    agent = make(policies.lin_ucb(model=models.Linear(1, False)), ["a", "b"], features=1, floor=0)
    agent.fit(["a"], [1], [[1.0]])
    seen = tb.Observation(torch.tensor(2), torch.ones(1, 1, dtype=torch.float64))
    assert agent.policy(seen).scores[0].tolist() == pytest.approx([0.5 + math.sqrt(0.5), 1])
    assert agent.probabilities([1.0]) == {"a": 1, "b": 0}


def test_a_linear_posterior_narrows():
    model = models.Linear(ridge=1, intercept=False, noise=1)
    agent = make(policies.lin_ts(model), ["a", "b"], "real", features=1, floor=0)
    agent.fit(["a"] * 99 + ["b"] * 99, [1] * 99 + [0.9] * 99, [[1.0]] * 198)
    exact = stats.norm.cdf((0.99 - 0.891) / (0.1 * math.sqrt(2)))
    stated = []
    for _ in range(20):
        stated.append(agent.probabilities([1.0])["a"])
        agent.choose_many(contexts=np.ones((30, 1)))
    assert abs(np.mean(stated) - exact) < 4.5 * math.sqrt(exact * (1 - exact) / (250 * 20))


@pytest.mark.parametrize("policy", [policies.lin_ucb(), policies.lin_ts()])
def test_a_context_of_zeros_still_learns(policy):
    agent = make(policy, features=2)
    for _ in range(12):
        decisions = agent.choose_many(contexts=np.zeros((10, 2)))
        agent.update_many(decisions.ids, [arm == "c" for arm in decisions.arms])
    assert agent.probabilities([0, 0])["c"] > 0.9


def test_arms_can_have_features_of_their_own():
    agent, rng = make(policies.lin_ucb(), rewards="real", arm_features=1), np.random.default_rng(0)
    for _ in range(4):
        prices = rng.normal(size=(20, 3, 1))
        decisions = agent.choose_many(arm_contexts=prices)
        agent.update_many(decisions.ids, -prices[np.arange(20), decisions.indices, 0])
    assert agent.probabilities(arm_context=[[1], [2], [-1]])["c"] > 0.9


def test_decisions_are_plain_values():
    colour = enum.StrEnum("Colour", ["red"])
    agent = make(Spy([1, 1, 1, 1]), [np.str_("a"), np.int64(7), 2.5, colour.red])
    assert [type(arm) for arm in agent.arms] == [str, int, float, str]
    one, many = agent.choose(), agent.choose_many(40)
    assert (type(one.id), type(one.propensity)) == (int, float)
    assert [many[i] for i in range(len(many))] == list(many)
    assert many.ids == list(range(2, 42))
    assert set(many.arms) == {"a", 7, 2.5, colour.red}
    assert list(agent.choose_many(0)) == []


def test_columns_of_a_data_frame_are_taken():
    frame = pd.DataFrame({"arm": ["a", "b"], "age": [30, 40], "member": [True, False]})
    agent = make(Spy(), frame["arm"], features=2)
    agent.fit(frame["arm"], frame["member"], frame[["age", "member"]], [0.5, 0.5])
    agent.update(np.int64(agent.choose(frame[["age", "member"]].iloc[0]).id), np.float32(1))
    seen = [(each["context"], each["reward"]) for each in agent.policy.seen]
    assert seen == [([30, 1], 1), ([40, 0], 0), ([30, 1], 1)]


def test_one_arm_is_certain():
    assert make(arms=["only"]).choose() == tb.live.Decision(1, "only", 1.0)


def test_the_given_policy_stays_as_it_is():
    policy = policies.greedy()
    first, second = make(policy), make(policy)
    first.fit(["a"], [1])
    assert counts(second)["a"] == (0, 0)
    assert not hasattr(policy, "problem")


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_learns_inside_an_applications_inference(mode):
    with mode():
        agent = make(policies.Gradient())
        made = play(agent, 3)
    outside = make(policies.Gradient())
    assert made + play(agent, 2) == play(outside, 3) + play(outside, 2)


def test_a_search_stops_and_names_its_arm():
    agent = make(policies.SuccessiveElimination())
    assert not agent.stopped()
    agent.fit(ARMS * 60, [0, 1, 0] * 60)
    assert agent.stopped()
    assert agent.recommend() == "b"
    with pytest.raises(tb.InputError, match="fixed set of arms"):
        agent.add_arm("d")
    assert not make().stopped()
    with pytest.raises(tb.InputError, match="names no best arm"):
        make().recommend()

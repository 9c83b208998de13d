"""Each search against the formulas of its paper."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq

import torchbandit as tb
from tests.best_arm.by_hand import (
    CONFIDENT,
    SEARCHES,
    Driver,
    bernoulli,
    evidence,
    gaussian,
    level,
    optimal_weights,
)
from torchbandit.envs import Bernoulli, DriftingBernoulli, Gaussian, HeavyTailed
from torchbandit.models import Divergence
from torchbandit.policies import (
    LUCB,
    EvenSplit,
    SequentialHalving,
    SuccessiveElimination,
    TopTwoThompson,
    TrackAndStop,
)
from torchbandit.policies.best_arm import halving
from torchbandit.policies.best_arm.weights import improved

ARMS = range(4)


def solved(means, times, x=1.0, **problem):
    mean, divergence = torch.tensor([means], dtype=torch.float64), Divergence()
    divergence.reset(tb.Problem(1, len(means), **{"rewards": "binary"} | problem))
    best = tb.arms.one_hot(mean.argmax(-1, keepdim=True), len(means))
    x = torch.full_like(mean, x)
    for _ in range(times):
        x = improved(x, mean, best, divergence)
    return (x / x.sum())[0].tolist()


def test_the_published_weights():
    assert solved([0.5, 0.45, 0.43, 0.4], 3) == pytest.approx(
        [0.417, 0.390, 0.136, 0.057], abs=6e-4
    )


@pytest.mark.parametrize("start", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    "means",
    [
        [1, 0],
        [0.9, 1, 0, 0.5],
        [2e-4, 1e-4, 0],
        [0.6, *[0.5] * 50],
        *np.random.default_rng(0).random((4, 10)).tolist(),
    ],
)
def test_the_weights_settle_from_any_start(means, start):
    assert solved(means, 12, start) == pytest.approx(optimal_weights(bernoulli, means), abs=1e-4)


def test_normal_rewards_need_one_improvement():
    means = np.random.default_rng(1).normal(size=10).tolist()
    found = solved(means, 1, rewards="real", noise=3)
    assert found == pytest.approx(optimal_weights(gaussian, means), abs=1e-5)


def test_arms_that_tie_with_the_best_share_the_draws():
    assert solved([0.3, 0.1 + 0.2, 0.1], 5) == pytest.approx([0.5, 0.5, 0], abs=1e-3)


def history(policy, rewards, steps=150, runs=6):
    """Yield each run's averages, pulls, next step, arm, and whether it had stopped before that."""
    driver = Driver(policy, runs, 4, rewards=rewards, noise=1)
    means = np.array([0.1, 0.9, 0.5, 0.3]) * (2.5 if rewards == "real" else 1)
    random, (total, pulls) = np.random.default_rng(0), np.zeros((2, runs, 4))
    active, each = set(range(runs)), np.arange(runs)
    for step in range(1, steps):
        arm = driver.sample()[:, 0].numpy()
        for run in sorted(active) if step > 1 else ():
            stopped = bool(policy.stopped()[run])
            yield run, total[run] / np.maximum(pulls[run], 1), pulls[run], step, arm[run], stopped
            active -= {run} if stopped else set()
        noisy = means[arm] + random.normal(size=runs)
        reward = noisy if rewards == "real" else 1.0 * (random.random(runs) < means[arm])
        driver.feed(arm[:, None], reward[:, None])
        total[each, arm] += reward
        pulls[each, arm] += 1
    assert len(active) < runs


@pytest.mark.parametrize("search", [TrackAndStop, TopTwoThompson, EvenSplit])
@pytest.mark.parametrize(
    ("threshold", "rewards", "d"),
    [
        ("safe", "real", gaussian),
        ("heuristic", "binary", bernoulli),
        ("proven", "binary", bernoulli),
    ],
)
def test_chernoffs_rule(search, threshold, rewards, d):
    policy = search(0.2, threshold)
    for run, mean, pulls, step, _, stopped in history(policy, rewards):
        best = mean.argmax()
        least = min(evidence(d, mean, pulls, best, arm) for arm in ARMS if arm != best)
        assert stopped == (least > level(threshold, step - 1, 4, 0.2))
        assert not stopped or policy.recommend()[run] == best


def test_track_and_stop_pulls_the_arm_that_lags():
    for _, mean, pulls, step, arm, stopped in history(TrackAndStop(0.01), "real", 90):
        t = step - 1
        if pulls.min() < max(math.sqrt(t) - 2, 1):
            assert stopped or pulls[arm] == pulls.min()
        elif not stopped:
            assert arm == np.argmax(t * np.array(optimal_weights(gaussian, mean.tolist())) - pulls)


def test_lucb_pulls_leader_and_rival_until_their_bounds_part():
    def upper(p, bound):
        return 1 if p > 1 - 1e-9 else brentq(lambda q: bernoulli(p, q) - bound, p, 1 - 1e-15)

    policy = LUCB(0.2, "heuristic")
    for run, mean, pulls, step, arm, stopped in history(policy, "binary"):
        if step <= 4:
            assert pulls[arm] == 0
            continue
        bounds, best = level("heuristic", step - 1, 4, 0.2) / pulls, int(policy.recommend()[run])
        assert mean[best] == mean.max()
        rivals = {a: upper(mean[a], bounds[a]) for a in ARMS if a != best}
        assert stopped == (max(rivals.values()) < 1 - upper(1 - mean[best], bounds[best]))
        assert arm == best if stopped or step % 2 else rivals[arm] > max(rivals.values()) - 1e-6


def test_elimination_drops_an_arm_for_good_once_it_is_beaten():
    remaining = {}
    for run, mean, pulls, step, arm, stopped in history(SuccessiveElimination(0.2), "real"):
        arms = remaining.get(run, ARMS)
        best, bar = (
            max(arms, key=lambda a: (pulls[a] > 0, mean[a])),
            level("safe", step - 1, 4, 0.2),
        )
        remaining[run] = arms = [a for a in arms if evidence(gaussian, mean, pulls, best, a) <= bar]
        assert stopped == (len(arms) == 1)
        assert arm == arms[(step - 1) % len(arms)]


def test_top_two_thompson_pulls_the_draws_winner_or_its_challenger():
    runs, mean, pulls = 20_000, [0.7, 0.6, 0.25], np.array([10, 20, 8])
    driver = Driver(TopTwoThompson(beta=0.3), runs, 3)
    for arm in range(3):
        driver.feed(arm, mean[arm], pulls[arm])
    wins = np.multiply(mean, pulls)
    draws = np.random.default_rng(0).beta(1 + wins, 1 + pulls - wins, (10**6, 3))
    first = np.bincount(draws.argmax(1)) / 10**6
    # Nothing speaks against an arm with a higher average, so the third has two challengers.
    challenger = first @ np.array([[0, 1, 0], [1, 0, 0], [0.5, 0.5, 0]])
    expected = 0.3 * first + 0.7 * challenger
    found = np.bincount(driver.sample()[:, 0]) / runs
    assert (abs(found - expected) < 4 * np.sqrt(expected * (1 - expected) / runs)).all()


@pytest.mark.parametrize("arms", [2, 5, 8, 40])
def test_halving_keeps_the_better_half_of_each_round(arms):
    rounds, means = math.ceil(math.log2(arms)), np.random.default_rng(arms).permutation(arms)
    sizes = [math.ceil(arms / 2**done) for done in range(rounds)]
    length = math.lcm(*sizes)
    driver = Driver(SequentialHalving(length * rounds), 1, arms, rewards="real")
    for size in sizes:
        assert not driver.policy.stopped()
        pulled = []
        for _ in range(length):
            pulled.append(means[arm := int(driver.sample())])
            driver.feed(arm, float(means[arm]))
        assert sorted(pulled) == sorted([*range(arms - size, arms)] * (length // size))
    assert driver.policy.stopped()
    assert driver.policy.recommend() == means.argmax()


@pytest.mark.parametrize(("reuse", "winner"), [(False, 1), (True, 0)])
def test_halving_forgets_earlier_rounds_unless_told_to_reuse_them(reuse, winner):
    driver = Driver(SequentialHalving(8, reuse), 1, 4, rewards="real")
    for arm, reward in zip([0, 1, 2, 3, 0, 1, 0, 1], [9, 2, 1, 0, 3, 4, 3, 4], strict=True):
        driver.feed(arm, reward)
    assert driver.policy.recommend() == winner


def test_sorting_and_comparing_rank_arms_alike(monkeypatch):
    scores, luck = torch.rand(2, 50, 9, generator=torch.Generator().manual_seed(0))
    scores = (3 * scores).floor().where(scores > 0.1, -torch.inf)
    compared = halving._places(scores, luck)
    monkeypatch.setattr(halving, "MAX_COMPARED", 0)
    assert torch.equal(halving._places(scores, luck), compared)


def test_an_even_split_errs_as_the_normal_distribution_says():
    runs, expected = 20_000, stats.norm.cdf(-0.4 / math.sqrt(2 / 10))
    result = tb.simulate(Gaussian(means=[0, 0.4]), EvenSplit(budget=20), runs, 30, compile=False)
    error = math.sqrt(expected * (1 - expected) / runs)
    assert result.totals["wrong"].mean() == pytest.approx(expected, abs=3 * error)
    assert (result.totals["draws"] == 20).all()


@pytest.mark.parametrize("search", SEARCHES)
def test_no_arm_gains_from_a_tie(search):
    totals = tb.simulate(Bernoulli(means=[1, 1, 1]), search(), 900, 12, compile=False).totals
    assert abs(np.bincount(totals["arm"]) - 300).max() < 4 * math.sqrt(200)
    assert not totals["wrong"].any()
    assert totals["finished"].any() == (search is SequentialHalving)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_run_that_has_stopped_stays_with_its_arm(search):
    driver = Driver(search(), 3, 2, horizon=40)
    for _ in range(40):
        driver.feed(arm := driver.sample(), arm)
    for _ in range(40):
        driver.feed(driver.step % 2, 1 - driver.step % 2, 100)
        assert driver.policy.stopped().all()
        assert (driver.policy.recommend() == 1).all()
        assert (driver.sample() == 1).all()


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(
    ("means", "options"),
    [([5], {}), ([-2, -1, -3], {}), ([-2, -1, -3], {"delay": 4, "update_every": 3})],
)
def test_rewards_without_noise_are_told_apart_once_each_arm_has_one(search, means, options):
    result = tb.simulate(Gaussian(means=means, noise=0), search(), 8, 60, compile=False, **options)
    assert result.totals["finished"].all()
    assert not result.totals["wrong"].any()
    assert result.totals["draws"].min() >= len(means) + options.get("delay", 0)


@pytest.mark.parametrize("search", SEARCHES)
def test_arms_that_change_are_refused(search):
    with pytest.raises(tb.InputError, match="stationary = True"):
        tb.simulate(DriftingBernoulli(), search())


@pytest.mark.parametrize("search", CONFIDENT)
def test_no_promise_is_made_about_heavy_tails(search):
    with pytest.raises(tb.InputError, match="noise is normal or lighter"):
        tb.simulate(HeavyTailed(), search())


def test_a_budget_serves_heavy_tails():
    result = tb.simulate(HeavyTailed(arms=2), SequentialHalving(), 2, 4)
    assert result.reference.totals["draws"].tolist() == [4, 4]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: LUCB(delta=0.95), "delta must be above 0 and at most 0.5"),
        (lambda: LUCB(threshold="tight"), "one of safe, heuristic, proven"),
        (lambda: tb.simulate(Gaussian(), LUCB(threshold="proven")), "binary rewards"),
        (lambda: EvenSplit(delta=0.1, budget=10), "no effect"),
        (lambda: SequentialHalving("all"), "one of steps"),
        (lambda: SequentialHalving(0), "budget must be at least 1"),
        (lambda: tb.simulate(Gaussian(), SequentialHalving(), steps=39), "least 40 .* Raise steps"),
        (lambda: tb.simulate(Gaussian(), EvenSplit(budget=1001)), "does not fit"),
        (lambda: SequentialHalving().reset(tb.Problem(1, 2)), "Give budget as a number"),
        (lambda: Driver(LUCB(), 1, 2).feed(0, 7), "from 0 to 1"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(tb.InputError, match=message):
        action()


@pytest.mark.parametrize("delay", [3, 47, 48, 49, 50, 90])
def test_halving_names_the_best_arm_wherever_a_delay_cuts_it_off(delay):
    env = tb.envs.Gaussian(means=[1, 2, 3, 4], noise=0)
    result = tb.simulate(env, SequentialHalving(), 4, 100, compile=False, delay=delay)
    assert (result.totals["arm"] == 3).all()


@settings(derandomize=True, deadline=None, database=None)
@given(p=st.floats(0, 1), q=st.floats(0, 1))
def test_the_bound_that_spares_logarithms_is_never_below_the_divergence(p, q):
    divergence = tb.models.Divergence()
    divergence.reset(tb.Problem(1, 2, rewards="binary"))
    means = torch.tensor([[p, q, p + (q - p) / 1000]], dtype=torch.float64)
    assert (
        divergence.at_most(means[:, :1], means) >= divergence(means[:, :1], means) - 1e-15
    ).all()

"""A/B tests from a table of counts: reading, the posterior, and what a job makes of them."""

import csv
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

import torchbandit as tb
from tests.checks.shipped import ADVERSARIAL, POLICIES
from tests.envs.test_envs import started
from torchbandit.envs import Table
from torchbandit.envs.shrinking import SPREADS, spread_chances
from torchbandit.report import figures

UPWORTHY = Path(__file__).parents[3] / "shared" / "data" / "upworthy_exploratory.csv.gz"
CLEAN = "test,arm,impressions,clicks\nx,a,30,12\nx,b,30,3\nx,c,20,5\n=y,a,12,9\n=y,b,8,2\n"
TESTS = {"x": ([0.1, 0.25, 0.4], 80), "=y": ([0.25, 0.75], 20)}


def table(clicks, impressions, **options):
    """Return the environment for `(tests, arms)` clicks."""
    test, arm = np.indices(np.shape(clicks)).reshape(2, -1)
    counts = {"clicks": np.ravel(clicks), "impressions": np.full(len(arm), impressions)}
    return Table({"test": test, "arm": arm} | counts, **options)


@pytest.fixture
def written(tmp_path):
    def make(text=CLEAN, **options):
        (tmp_path / "counts.csv").write_text(text, encoding="utf-8")
        return Table(tmp_path / "counts.csv", **options)

    return make


def lead(rates):
    """By how much the best arm leads the average. Arms that a test lacks are NaN."""
    return np.nanmax(rates, 1).mean() / np.nanmean(rates, 1).mean() - 1


def test_runs_take_the_tests_in_turn_with_their_arms_shuffled(written):
    env = started(written(shrink=False), 600)
    for place, name in enumerate(env.tests):
        (rates, length), own = TESTS[name], slice(place, None, 2)
        means = env.means[own, : len(rates)]
        assert env.offered[own].sum(1).unique().tolist() == [len(rates)]
        assert means.sort().values.unique(dim=0).tolist() == [rates]
        assert env.lengths()[own].unique().tolist() == [length]
        assert stats.chisquare(means.argmax(1).bincount()).pvalue > 1e-3


def test_rates_follow_the_mixture_of_beta_posteriors():
    env = table([[30, 10]], 100)
    chances = spread_chances(env._tests.counts)[0]
    total = started(env, 20_000).means.sum(1).numpy()
    # Each spread gives both arms a prior of strength κ around the pooled rate, 0.2.
    strength = 1 / (SPREADS[1:] ** 2 * 0.2 * 0.8)
    arms = [stats.beta(0.2 * strength + k, 0.8 * strength + 100 - k) for k in (30, 10)]
    variance = chances[1:] @ sum(arm.var() for arm in arms)
    assert total.mean() == pytest.approx(0.4, abs=4 * math.sqrt(variance / 20_000))
    assert total.var() == pytest.approx(variance, rel=0.04)
    squared_gap = (arms[0].mean() - arms[1].mean()) ** 2 + arms[0].var() + arms[1].var()
    assert env.means.diff().square().mean() == pytest.approx(chances[1:] @ squared_gap, rel=0.02)


@pytest.mark.parametrize(("arms", "spread"), [(4, 0.0), (2, 0.3), (4, 0.3), (4, 1.0)])
def test_the_drawn_lead_is_the_true_one_and_not_the_observed_one(arms, spread):
    generator = np.random.default_rng(0)
    true = 1 / (1 + np.exp(3.5 - spread * generator.normal(size=(2000, arms))))
    clicks = generator.binomial(500, true)
    drawn = started(table(clicks, 500), 2000).means.numpy()
    assert lead(drawn) == pytest.approx(lead(true), abs=0.03, rel=0.05)
    assert lead(clicks) > lead(true) + 0.035 * (spread < 1)


@pytest.mark.parametrize("clicks", [0, 50])
def test_arms_that_never_or_always_pay_are_alike(clicks):
    result = tb.simulate(table([[clicks] * 2], 50), tb.policies.UCB(), runs=3, compile=False)
    assert (result.mean_reward[-1], result.regret[-1]) == (clicks / 50, 0)
    assert "nan" not in str(result)
    assert ("gain" in figures.possible_kinds(result._all)) == bool(clicks)


@pytest.mark.skipif(not UPWORTHY.exists(), reason="The Upworthy counts are not at hand.")
def test_upworthy_played_again_looks_as_it_did():
    """The best arm's observed rate leads by 27% there. Identical arms would show 14%."""
    env = started(Table(UPWORTHY), 4873)
    offered = env.offered.numpy()
    each = env.lengths().numpy() // offered.sum(1, keepdims=True)
    again = np.random.default_rng(0).binomial(each, env.means.numpy()) / each
    assert lead(np.where(offered, again, np.nan)) == pytest.approx(0.27, abs=0.01)
    assert (env.natural_runs(), int(env.lengths().sum())) == (4873, 81_024_151)


def test_a_job_needs_no_sizes_and_reports_the_gain_over_an_even_split(written, tmp_path):
    result = tb.simulate(written(shrink=False), tb.policies.UCB(), compile=False)
    assert (result.outcomes[0].runs, result.step[-1]) == (2000, 80)
    own, even = result.summary
    # (80 * 0.25 + 20 * 0.5) / 2 clicks. What a policy does not lose to regret, it earns.
    assert even["clicks"] == pytest.approx(15, abs=4 * even["clicks_se"])
    assert own["gain"] == pytest.approx(even["regret"] - own["regret"], abs=4 * own["gain_se"])
    assert own["lift"] == pytest.approx(own["clicks"] / even["clicks"] - 1)
    assert "2 tests of 2 to 3 arms, 2,000 runs of up to 80 impressions" in str(result)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tb.Result, "_kinds", ["gain"])
        result.save(tmp_path / "job")
    with (tmp_path / "job" / "tests.csv").open(encoding="utf-8") as file:
        rows = {(row["policy"], row["test"]): row for row in csv.DictReader(file)}
    assert [rows["ucb", name]["impressions"] for name in ("x", "'=y")] == ["80", "20"]
    of_x = slice(result.about["tests"].index("x"), None, 2)
    gains = 80 * (result.totals["mean_reward"] - result.reference.totals["mean_reward"])[of_x]
    found = [float(rows["ucb", "x"][name]) for name in ("gain", "gain_se")]
    assert found == pytest.approx([gains.mean(), stats.sem(gains)])


TUNED = {
    name: POLICIES[name]
    for name in (*sorted(ADVERSARIAL), "explore_then_commit", "moss", "pursuit")
} | {
    "schedule": lambda: tb.policies.EpsilonGreedy(1, schedule=tb.schedules.Linear()),
    "restarts": lambda: tb.policies.Restarts(tb.policies.greedy()),
}


@pytest.mark.parametrize("make", TUNED.values(), ids=TUNED)
def test_a_policy_is_tuned_for_each_runs_own_test(make, written):
    """After the same rewards, it chooses as it does where the short test is the only one."""
    env = written()
    short, chances = env.tests.index("=y"), []
    for world, run in ((env, short), (written(only="=y"), 0)):
        policy, random = make(), tb.Stream(0, "test", torch.zeros(2, dtype=torch.int64))
        policy.reset(world.describe(2, world.natural_steps(2)))
        started(world, 2)
        one, seen = torch.ones(2, 1, dtype=torch.float64), []
        for step in torch.arange(1, 16):
            observation = world.observe(step, random(step))
            seen.append(policy(observation).probabilities(random(0))[run, :2])
            arm = (one * (step % 3 == 0)).long()
            reward = one * (step % 4 != 0) * (1 - arm)
            policy.update(tb.Feedback(observation, arm, reward, random(step), one / 2))
        chances.append(torch.stack(seen))
    torch.testing.assert_close(*chances, atol=1e-6, rtol=0)


def test_what_needs_one_kind_of_test_says_how_to_get_it(written):
    class Plans(tb.policies.Uniform):
        def reset(self, problem):
            problem.require_horizon("Plans")
            super().reset(problem)

    for policy in (Plans(), tb.policies.SequentialHalving()):
        with pytest.raises(tb.InputError, match=r"env\.only="):
            tb.simulate(written(), policy)
        assert tb.simulate(written(only="x"), policy, runs=2, compile=False).step[-1] == 80
    with pytest.raises(tb.InputError, match="longest test has 80 impressions"):
        tb.simulate(written(), tb.policies.UCB(), steps=81)


@pytest.mark.parametrize(
    "text",
    [
        "Spring tests\n\n" + CLEAN.replace(",", ";").replace("\n=y", "\n\n=y", 1),
        CLEAN.replace("test,arm,impressions,clicks", "Experiment, Variant ,VISITORS,Conversions"),
        CLEAN + "x,d,0,0\n",
        "\n".join(CLEAN.splitlines()[:1] + CLEAN.splitlines()[:0:-1]),
    ],
)
def test_a_table_as_users_save_it_gives_the_same_tests(text, written):
    assert written(text).settings() == written().settings()


def test_grouped_digits_and_padded_ids_can_be_given(written):
    text = 'test,arm,impressions,clicks\n07,a,"1,200",9\n07,b,800,9\n08,a,9,1\n08,b,9,2\n'
    with pytest.raises(tb.InputError, match="set decimal"):
        written(text)
    assert written(text, decimal="point", only="07").natural_steps(1) == 2000


def test_rows_are_one_test_only_if_nothing_says_otherwise(written):
    text = "story,arm,impressions,clicks\nx,a,9,1\nx,b,9,2\ny,c,9,3\ny,d,9,4\n"
    with pytest.raises(tb.InputError, match=r'"story" .* may tell tests apart'):
        written(text)
    assert (written(text, test="story").arms, written(text, test="none").arms) == (2, 4)
    assert written(text.replace("y,", "x,")).arms == 4


@pytest.mark.parametrize(
    ("old", "new", "options", "words"),
    [
        ("30,3", "30,31", {}, "3 has 31 clicks for 30 impressions"),
        ("30,3", "30,0.1", {}, 'column "clicks" must be a count'),
        ("30,3", "-30,3", {}, 'column "impressions" must be a count'),
        ("30,3", "30,", {}, '3, column "clicks"'),
        ("=y,a", "x,Total,80,20\n=y,a", {}, "5 is a row of totals"),
        ("x,b", "x,a", {}, "repeats the arm 'a'"),
        ("clicks", "sales", {}, r'no column "clicks" \(env.clicks\)'),
        ("", "", {"clicks": "impressions"}, "both impressions and clicks"),
        ("", "", {"only": "z"}, "only must name a test"),
        (CLEAN[CLEAN.index("x,b") :], "", {}, "no test in which two arms"),
    ],
)
def test_a_bad_table_is_refused_with_the_place(old, new, options, words, written):
    with pytest.raises(tb.InputError, match=words):
        written(CLEAN.replace(old, new), **options)

"""What the engine notes of a search, and how that is ranked, reported and stored."""

import csv
import functools
import math

import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from scipy import stats

import torchbandit as tb
from tests.best_arm.by_hand import bernoulli
from tests.engine.examples import assert_same
from tests.experiments.interrupting import Rounds, board, without_figures
from torchbandit.engine import layouts
from torchbandit.envs import Bernoulli, DriftingBernoulli, Gaussian, HeavyTailed
from torchbandit.policies import LUCB, UCB, EvenSplit, SequentialHalving, TopTwoThompson
from torchbandit.report.intervals import share_interval

REFERENCE = "even_split (reference)"
EASY = Gaussian(means=[0, 3, 1, 2])
compare = functools.partial(tb.compare, runs=12, steps=60, compile=False)


class Guessing(tb.Policy):
    """Names the arm with the number of the rewards that it has had."""

    def __init__(self):
        super().__init__()
        self.seen = tb.state(0, "runs", dtype=torch.int64)

    def forward(self, observation):
        return tb.choices.Uniform()

    def update(self, feedback):
        self.seen += 1

    def recommend(self):
        return self.seen % self.problem.arms


class Fickle(Guessing):
    """Says only once that it has stopped, and goes on changing its mind."""

    def __init__(self, at=3):
        super().__init__()
        self.at = tb.hyperparameter(at)

    def stopped(self):
        return self.seen == self.at


def fickle(**options):
    """Five runs that stop after 0, 1, 3 and 10 rewards, and never, in 10 steps."""
    env = Gaussian(means=[1, 4, 0, 4])
    return tb.simulate(env, Fickle([0, 1, 3, 10, 11]), 5, 10, **{"compile": False} | options)


def drawn(result, kind):
    return result.plot(kind, Figure().add_subplot())


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("options", "draws", "finished", "arm"),
    [
        ({}, [0, 1, 3, 10, 10], [1, 1, 1, 1, 0], [0, 1, 3, 2, 2]),
        ({"delay": 2}, [0, 3, 5, 10, 10], [1, 1, 1, 0, 0], [0, 1, 3, 0, 0]),
        ({"update_every": 3}, [0, 10, 3, 10, 10], [1, 0, 1, 0, 0], [0, 1, 3, 1, 1]),
        (
            {"update_every": 3, "compile": True},
            [0, 10, 3, 10, 10],
            [1, 0, 1, 0, 0],
            [0, 1, 3, 1, 1],
        ),
    ],
)
def test_a_run_is_held_to_what_it_said_when_it_stopped(options, draws, finished, arm, monkeypatch):
    monkeypatch.setattr("torchbandit.experiments.experiment.references", lambda *_: [])
    totals = {name: values.tolist() for name, values in fickle(**options).totals.items()}
    assert (totals["draws"], totals["finished"], totals["arm"]) == (draws, finished, arm)
    assert totals["simple_regret"] == [[3, 0, 4, 0][each] for each in arm]
    assert totals["wrong"] == [each in (0, 2) for each in arm]


def test_the_summary_and_the_table():
    result = fickle()
    expected = {"draws": 4.8, "draws_median": 3, "draws_se": stats.sem([0, 1, 3, 10, 10])}
    expected |= {"unfinished": 0.2, "error_rate": 0.6, "stopped_error_rate": 0.4}
    expected |= {"simple_regret": 2.2, "error_rate_high": stats.beta.ppf(0.975, 4, 2)}
    assert {name: result.summary[0][name] for name in expected} == pytest.approx(expected)
    for words in ("≥ 4.8 ±", "60.0 (14.7–94.7)", "try steps=100", REFERENCE, "extra draws"):
        assert words in str(result)
    assert "nan" not in str(tb.simulate(EASY, Fickle(), 1, 10))


def test_a_median_is_not_given_when_most_runs_are_unfinished():
    assert math.isnan(tb.simulate(EASY, Fickle([1, 11, 11]), 3, 10).summary[0]["draws_median"])


@pytest.mark.parametrize(("count", "runs"), [(0, 2000), (3, 50), (7, 7), (0, 1)])
def test_shares_have_exact_intervals(count, runs):
    expected = stats.binomtest(count, runs).proportion_ci()
    assert share_interval(count, runs) == pytest.approx(tuple(expected))


def test_a_policy_that_never_stops_has_all_steps_as_its_budget():
    result = compare(EASY, [Guessing()])
    assert result.totals["finished"].all()
    assert (result.reference.totals["draws"] == 60).all()
    assert (result.measure, result.labels) == ("simple_regret", ["guessing"])


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"recommend": lambda self: self.seen[:, 0]}, "recommend must return a column"),
        ({"recommend": lambda self: self.seen + 9}, "arms from 0 to 3, not 12"),
        ({"stopped": lambda self: False}, "stopped must return a column"),
        ({"recommend": tb.Policy.recommend}, "must define recommend"),
    ],
)
def test_a_faulty_search_is_told_what_is_wrong(methods, message):
    with pytest.raises(tb.InputError, match=message):
        compare(EASY, [type("Faulty", (Fickle,), methods)()])


def test_a_users_search_needs_fixed_arms_but_not_light_tails(caplog):
    with pytest.raises(tb.InputError, match="stationary = True"):
        compare(DriftingBernoulli(), [Fickle()])
    assert compare(HeavyTailed(), [Fickle()]).reference is None
    assert "even split is left out" in caplog.text


def test_the_reference_stands_beside_one_policy_on_the_same_terms():
    terms = {"delta": [0.01, 0.3] * 6, "threshold": "heuristic", "noise": 0.7}
    result, alone = compare(EASY, [LUCB(**terms)]), compare(EASY, [EvenSplit(**terms)])
    assert (result.labels, result.ranking, result.reward.shape) == (["lucb"], ["lucb"], (60,))
    assert alone.reference is None
    np.testing.assert_equal(result.reference.totals, alone.totals)
    gap = result.totals["draws"] - alone.totals["draws"]
    assert result.difference("lucb", REFERENCE).mean == pytest.approx(gap.mean())


def test_each_of_several_terms_gets_its_own_reference():
    policies = {"a": LUCB(0.1), "b": TopTwoThompson(0.1), "c": LUCB(0.2)}
    result = compare(EASY, policies | {"d": SequentialHalving(20), "e": UCB()}, steps=20)
    labels = [
        f"even_split {terms} (reference)" for terms in ("delta=0.1", "delta=0.2", "budget=20")
    ]
    assert result.reference.labels == labels
    assert [result[label].reference.labels for label in "acd"] == [[label] for label in labels]
    assert result["e"].reference is None


@pytest.mark.parametrize(
    ("policies", "measure", "ranking"),
    [
        ({"late": Fickle(5), "early": Fickle(4)}, "draws", ["early", "late"]),
        ({"wrong": Fickle(4), "right": EvenSplit(budget=8)}, "simple_regret", ["right", "wrong"]),
        ({"all": EvenSplit(budget=9), "few": EvenSplit(budget=4)}, "simple_regret", ["few", "all"]),
        ({"wrong": Fickle(99), "right": LUCB(noise=99)}, "simple_regret", ["right", "wrong"]),
        ({"search": Fickle(0), "ucb": UCB()}, "regret", ["ucb", "search"]),
    ],
)
def test_what_ranks(policies, measure, ranking, monkeypatch):
    monkeypatch.setattr("torchbandit.experiments.experiment.references", lambda *_: [])
    result = compare(Gaussian(means=[0, 3, 1, 2], noise=0), policies)
    assert (result.measure, result.ranking, result.best.labels) == (measure, ranking, ranking[:1])


def test_a_swept_search_wins_by_its_draws_even_among_other_policies():
    sweep = tb.Sweep(Fickle(), {"at": [9, 2, 5]})
    result = compare(EASY, [sweep])
    assert result.best.labels == ["fickle at=2"]
    assert result.reference.labels == result.best.reference.labels == [REFERENCE]
    assert drawn(result, "sweep").lines[0].get_ydata().tolist() == [2, 5, 9]
    mixed = compare(EASY, {"search": sweep, "worst": tb.policies.Gradient(lr=0)})
    assert mixed.fresh.labels == ["search at=2", "worst"]
    assert mixed.best.labels[0] in mixed.fresh.labels


def test_a_sweep_over_delta_gets_a_reference_for_its_winner():
    result = compare(EASY, [tb.Sweep(TopTwoThompson(), {"delta": [1e-3, 0.2]})])
    assert result.reference is None
    assert result.best.reference.outcomes[0].settings["policy.delta"] == 0.2


def test_blocks_and_batches_change_nothing(monkeypatch):
    deltas = [0.01, 0.1, 0.3]
    whole = compare(EASY, [TopTwoThompson(0.1)])
    monkeypatch.setattr(layouts, "CPU_CELLS", 4 * 7)
    split = compare(EASY, dict(zip("abc", map(TopTwoThompson, deltas), strict=True)))
    np.testing.assert_equal(split["b"].totals, whole.totals)
    np.testing.assert_equal(split["b"].reference.totals, whole.reference.totals)


def test_a_search_is_resumed_stored_and_logged(tmp_path, monkeypatch):
    job = functools.partial(compare, EASY, [UCB(), TopTwoThompson(0.3)], delay=1)
    whole = job()
    without_figures(monkeypatch)
    rounds = Rounds(monkeypatch)
    rounds.interrupt(15, functools.partial(job, folder=tmp_path))
    job(resume=tmp_path)
    assert rounds.starts[0] == 42
    loaded = tb.Result.load(tmp_path)
    assert_same(loaded, whole)
    assert str(loaded) == str(whole)
    assert "Those that look for the best arm" in str(loaded)

    totals = whole["top_two_thompson"].totals
    assert 0 < totals["draws"].min() < 42
    runs, summary = rows(tmp_path / "runs.csv"), rows(tmp_path / "summary.csv")
    assert [row["draws"] for row in runs[:24]] == [""] * 12 + list(map(str, totals["draws"]))
    assert [(row["policy"], row["reference"]) for row in summary][2] == (REFERENCE, "True")
    curves = board(tmp_path)
    share = [np.mean(totals["finished"] * (totals["draws"] <= t)) for t in range(1, 61)]
    assert [y for _, y in curves["top_two_thompson", "best_arm/stopped"]] == pytest.approx(share)
    assert curves[REFERENCE, "summary/draws"] == [(60, pytest.approx(float(summary[2]["draws"])))]


def test_the_figures_of_a_search():
    result = fickle()
    x, y = drawn(result, None).lines[0].get_data()
    assert (x.tolist(), y.tolist()) == (list(range(11)), [0.2, 0.4, 0.4, *[0.6] * 7, 0.8])
    assert drawn(result, "answers").lines[0].get_xydata().tolist() == [[4.8, 0.6]]


def legend(axes):
    return " ".join(" ".join(text.get_text().split()) for text in axes.get_legend().get_texts())


def test_regret_is_drawn_beside_the_lai_robbins_rate():
    c = 0.4 / bernoulli(0.5, 0.9) + 0.8 / bernoulli(0.1, 0.9)
    axes = drawn(compare(Bernoulli(means=[0.5, 0.9, 0.1]), [UCB()]), "regret")
    assert axes.lines[-1].get_ydata() == pytest.approx(c * np.log(np.arange(1, 61)))
    assert f"asymptotic rate, {c:.3g} ln t" in legend(axes)


def test_a_rate_far_above_the_curves_leaves_the_axis_alone():
    axes = drawn(compare(Gaussian(means=[0, 0.01]), [UCB()]), "regret")
    assert axes.get_ylim()[1] < 1
    assert "200 ln t: far above" in legend(axes)


@pytest.mark.parametrize(
    "env", [Bernoulli(), DriftingBernoulli(means=[0.1, 0.9]), Gaussian(means=[1, 1])]
)
def test_no_rate_is_drawn_where_there_is_not_one_for_all_runs(env):
    assert "ln t" not in legend(drawn(compare(env, [UCB()], steps=5), "regret"))

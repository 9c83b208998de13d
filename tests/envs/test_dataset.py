"""Labelled data as a bandit."""

import copy
import csv
import gzip
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler, normalize

import torchbandit as tb
from tests.core.by_hand import assert_mean, decisions, draws, observe
from torchbandit.cli.main import main
from torchbandit.core.random import Stream
from torchbandit.engine.job import Job
from torchbandit.engine.outcome import Entry
from torchbandit.engine.progress import Progress, restored
from torchbandit.engine.setup import Layout, Setup
from torchbandit.envs import Dataset, Digits
from torchbandit.experiments import archive

SHARED = Path(__file__).parents[3] / "shared" / "data"
TABLE = {"size": [1.0, 2.0, 6.0], "cap": ["flat", "bell", "flat"], "class": ["p", "e", "p"]}
MUSHROOM = {"e": {"eat": 5, "pass": 0}, "p": {"eat": [5, -35], "pass": 0}}


def started(env, runs=2, seed=0):
    env.reset(env.describe(len(runs) if isinstance(runs, torch.Tensor) else runs))
    env.start(Stream(seed, "environment", runs)(0))
    return env


def numbered(rows):
    return Dataset(np.arange(rows), np.arange(rows) % 2, "none")


def orders(rows, runs, steps, seed=0):
    """Return the rows that each run is shown, `(steps, runs)`."""
    env = started(numbered(rows), runs, seed)
    return env.observe(decisions(steps), None).context[..., 0].long().numpy()


def test_the_arm_of_the_rows_label_pays():
    env = started(Dataset(TABLE, "Class", "none"), runs=5)
    assert (env.arm_names, env.feature_names) == (["e", "p"], ["size", "cap=bell", "cap=flat"])
    right = {(1, 0, 1): [0, 1], (2, 1, 0): [1, 0], (6, 0, 1): [0, 1]}
    for step in range(1, 8):
        shown = env.observe(torch.tensor(step), None)
        means = [right[tuple(row)] for row in shown.context.tolist()]
        for observation in (shown, observe(step)):
            assert env.expected_rewards(observation).tolist() == means
            paid = [env(observation, torch.full((5, 1), arm), None) for arm in (0, 1)]
            assert torch.cat(paid, 1).tolist() == means


@pytest.mark.parametrize("rows", [2, 7, 100, 20_011])
def test_every_pass_shows_each_row_once(rows):
    passes = orders(rows, 3, 2 * rows).reshape(2, rows, 3)
    assert (np.sort(passes, 1) == np.arange(rows)[:, None]).all()


def test_all_orders_are_as_likely_and_passes_are_independent():
    pairs = Counter(map(tuple, orders(3, 7200, 6).T))
    single = Counter(map(tuple, orders(5, 12_000, 5).T))
    assert (len(pairs), len(single)) == (36, 120)
    assert min(stats.chisquare(list(x.values())).pvalue for x in (pairs, single)) > 1e-3


def test_a_long_table_has_no_rows_that_keep_together():
    rows = 20_000
    seen = orders(rows, 200, 500)
    cells = np.bincount((seen[:-1] * 20 // rows * 20 + seen[1:] * 20 // rows).flatten())
    assert stats.chisquare(cells).pvalue > 1e-3
    # Of n pairs of neighbours, about n² / (2 rows²) = 12.4 come twice by chance.
    neighbours = (seen[:-1] * rows + seen[1:]).flatten()
    assert len(neighbours) - len(np.unique(neighbours)) < 30


def test_a_runs_order_depends_on_its_number_and_the_seed_alone():
    together = orders(50, 20, 60)
    np.testing.assert_array_equal(orders(50, torch.tensor([17, 3]), 60), together[:, [17, 3]])
    assert (orders(50, 20, 60, seed=1) == together).mean() < 0.05


def test_scaling_is_scikit_learns():
    x = np.random.default_rng(0).normal(size=(30, 3)) * [1, 1e4, 1e3] + [0, 5e4, 1.8e9]
    x = np.c_[x, x[:, 0], np.zeros(30)]
    standard = StandardScaler().fit_transform(x)
    for scaling, expected in (("standard", standard), ("unit_norm", normalize(x)), ("none", x)):
        found = started(Dataset(x.copy(), np.arange(30) % 3, scaling)).contexts
        np.testing.assert_allclose(found, expected, atol=1e-8)


def test_constants_zeros_gaps_and_extremes_scale_to_finite_numbers():
    x = np.array(
        [[0.1, 1e300, 1e-320, np.nan], [0.1, -1e300, -1e-320, np.nan]] * 3 + [[np.nan] * 4]
    )
    found = started(Dataset(x, [0, 1] * 3 + [0], fill_missing=True)).contexts
    size = (7 / 6) ** 0.5
    np.testing.assert_allclose(found[-2:], [[0, -size, -size, 0], [0] * 4], atol=1e-3)
    found = started(Dataset([[0, 0], [3e200, 4e200]], [0, 1], "unit_norm")).contexts
    np.testing.assert_allclose(found, [[0, 0], [0.6, 0.8]])


def test_images_are_flattened_and_left_as_they_are():
    images = torch.arange(24, dtype=torch.float64).reshape(2, 3, 2, 2)
    env = started(Dataset(images, torch.tensor([4, 1]), "none"))
    Dataset(images, torch.tensor([4, 1]))
    assert torch.equal(env.contexts.unflatten(1, (3, 2, 2)), images)
    assert (env.labels, images.sum()) == ([1, 4], 276)


def test_choosing_columns(tmp_path):
    pd.DataFrame(TABLE).to_csv(path := tmp_path / "table.csv")
    assert Dataset(path, "class").settings() == Dataset(TABLE, "class").settings()
    frame = pd.DataFrame(TABLE)
    assert Dataset(frame, frame["class"]).settings() == Dataset(TABLE, "class").settings()
    assert Dataset(path, "class", ignore="CAP").feature_names == ["size"]
    assert len(Dataset(path, "class", columns=["size"], categories=["size"]).feature_names) == 3


def test_categories_keep_spellings_apart():
    table = {"gene": ["AA", "Aa", "aa"], "kind": ["x", "X", "x"]}
    with pytest.raises(tb.InputError, match="list the column under categories"):
        Dataset(table, "kind", categories="kind")
    env = Dataset(table, "kind", categories=["gene", "kind"])
    assert (env.labels, len(env.feature_names)) == (["X", "x"], 3)


def test_every_way_to_give_rewards(tmp_path):
    texts = [
        "class,eat,pass\nP,5,0\ne,5,0\np,-35,0\nother,1,1\n",
        "Label;eat;pass;probability\ne;5;0;1\np;5;0;0,5\np;-35;0;0,5\n",
        "arm,class,reward\neat,e,5\npass,e,0\neat,p,5\neat,p,-35\npass,p,0\n",
    ]
    paths = [tmp_path / f"{n}.csv" for n in range(3)]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    tensor = torch.tensor([[[5, 5], [0, 0]], [[5, -35], [0, 0]]])
    for rewards in (MUSHROOM, [[5, 0], [[5, -35], 0]], tensor, pd.read_csv(paths[2]), *paths):
        env = started(Dataset(TABLE, "class", rewards=rewards))
        assert env.means.tolist() == [[5, 0], [-15, 0]]
        assert (env.problem.rewards, env.problem.bounds) == ("bounded", (-35, 5))


def test_random_rewards_come_with_their_probabilities():
    rewards = pd.DataFrame(
        {"class": list("pppe"), "eat": [1, 99, -3, 2], "probability": [0.2, 0, 0.8, 1]}
    )
    runs = 30_000
    env = started(Dataset(TABLE, "class", rewards=rewards), runs)
    shown = env.observe(torch.tensor(1), None)
    paid = env(shown, torch.zeros(runs, 1, dtype=torch.int64), draws(runs, 1))[:, 0]
    edible = shown.context[:, 1] > 0
    assert (set(paid[edible].tolist()), set(paid[~edible].tolist())) == ({2}, {1, -3})
    assert_mean(paid[~edible], -2.2, 1.6)
    assert env.problem.bounds == (-3, 2)


def paying(**columns):
    return {"rewards": pd.DataFrame({"class": ["e", "p"]} | columns)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": None}, "env.path=FILE"),
        ({"label": None}, "env.label=class"),
        ({"label": "kind"}, r'no column "kind" \(label\)'),
        ({"label": [0, 1]}, "2 labels for 3 rows"),
        ({"label": [1, 1, 1]}, "Two are needed"),
        ({"path": np.eye(3)}, "a label for each row"),
        ({"path": np.ones(2000), "label": np.arange(2000) / 7}, "over 1,000 different"),
        ({"path": [1, np.nan, 2], "label": [0, 1, 0]}, "row 2 .* fill_missing"),
        ({"path": [1, 1e200, 2], "label": [0, 1, 0], "scaling": "none"}, "row 2 .* up to 1e"),
        ({"label": ["e", "p", "Total"]}, "row 3 .* row of totals"),
        ({"path": TABLE | {"cap": ["flat", "bell", "Sum"]}}, "row 3 .* row of totals"),
        ({"scaling": "minmax"}, "one of"),
        ({"columns": ["class"]}, "cannot be a feature"),
        ({"ignore": ["size", "cap"]}, "No column"),
        ({"rewards": [[1, 0]]}, "each of the 2 labels"),
        ({"rewards": 3}, "must be a list or a dict"),
        ({"rewards": {"e": [1, 0], "q": [0, 1]}}, 'no reward .* label "p" and the arm "0"'),
        ({"rewards": {"e": [1, 0], "p": [0]}}, 'no reward .* label "p" and the arm "1"'),
        ({"rewards": {"x": [1]}}, 'no reward .* label "e"'),
        ({"rewards": {"e": [1], "p": ["x"]}}, "arm 0 for p must be a number"),
        (paying(eat=[1, 2], probability=[1, 0.5]), "add up to 0.5"),
        (paying(eat=[1, 2], probability=[1, -1]), "from 0 to 1"),
        (paying(), "rewards for each arm"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(tb.InputError, match=message):
        Dataset(**{"path": TABLE, "label": "class"} | options)


@pytest.mark.parametrize("rewards", [None, MUSHROOM])
def test_it_keeps_the_rules(rewards):
    env = pickle.loads(pickle.dumps(Dataset(TABLE, "class", rewards=rewards)))
    tb.check_environment(env, compile=False, steps=200)


def test_the_data_is_held_once_and_is_in_no_checkpoint(tmp_path):
    env = Dataset(np.random.default_rng(0).random((20_000, 5)), np.arange(20_000) % 2)
    setups = [
        Setup(each, tb.policies.UCB(), 6, 10, 0, torch.device("cpu"))
        for each in (env, copy.deepcopy(env))
    ]
    entries = [Entry("ucb", "ucb", {}, {})]
    jobs = [Job(setup, entries, False, Layout(2)) for setup in setups]
    assert len({block.env.contexts.data_ptr() for job in jobs for block in job.blocks}) == 1
    archive.write(path := tmp_path / "checkpoint.npz", "checkpoint", Progress(jobs[0]).state())
    assert path.stat().st_size < 50_000
    again = restored(setups[1], entries, archive.read(path, "checkpoint")).job
    np.testing.assert_array_equal(*(job.run()[0].totals["regret"] for job in (jobs[0], again)))


def test_the_command_line_takes_one_pass_and_notices_other_data(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(tb.Result, "_kinds", [])
    monkeypatch.chdir(tmp_path)
    (path := Path("März (1), final.csv")).write_text("size;is edible?\n1,5;e\n2;p\n3;p\n")
    rewards = "env.rewards={e:{eat:5,pass:0},p:{eat:[5,-35],pass:0}}"
    words = ["env=dataset", f"env.path={path}", "env.label=Is edible?", rewards, "compile=false"]
    assert main([*words, "folder=job"]) == 0
    assert len(pd.read_csv("job/curves.csv")) == 3
    assert main(["resume=job"]) == 0
    path.write_text(path.read_text().replace("1,5", "1,6"))
    assert main(["resume=job"]) != 0
    assert "env.data was 3 x 1 #" in capsys.readouterr().err


def test_digits_are_scikit_learns():
    env, (pixels, digits) = started(Digits()), load_digits(return_X_y=True)
    np.testing.assert_array_equal(env.contexts, pixels / 16)
    np.testing.assert_array_equal(env.means[env.codes].argmax(1), digits)
    assert env.natural_steps(1) == 1797


@pytest.mark.parametrize(
    ("name", "label", "features"), [("statlog_shuttle", "label", 9), ("mushroom", "class", 117)]
)
def test_public_data_sets_read_as_they_are(name, label, features):
    if not (path := SHARED / f"{name}.csv.gz").exists():
        pytest.skip(f"{path} is not there.")
    env = started(Dataset(path, label))
    with gzip.open(path, "rt") as file:
        labels = [row[label] for row in csv.DictReader(file)]
    assert np.array(env.labels, str)[env.codes].tolist() == labels
    assert env.problem.features == features

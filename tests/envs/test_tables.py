"""Piecewise means and reward matrices."""

import copy
import pickle

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.core.by_hand import assert_close, assert_mean, assert_normal, decisions, draws, observe
from torchbandit.engine.job import Job
from torchbandit.engine.outcome import Entry
from torchbandit.engine.progress import Progress
from torchbandit.engine.setup import Layout, Setup
from torchbandit.envs import Matrix, Piecewise
from torchbandit.experiments import archive

RUNS = 20_000


def started(env, horizon, runs=2):
    env.reset(env.describe(runs, horizon))
    return env


def pull(env, arm, step):
    runs = env.problem.runs
    return env(observe(step), torch.full((runs, 1), arm), draws(runs, step))


class FirstArm(tb.Policy):
    def forward(self, observation):
        return tb.choices.Greedy(-torch.arange(self.problem.arms))


def first_arm(env, steps):
    return tb.simulate(env, FirstArm(), runs=2, steps=steps, device="cpu", compile=False)


@pytest.mark.parametrize(
    ("steps", "segments"),
    [(6, [0, 0, 1, 1, 2, 2]), (7, [0, 0, 0, 1, 1, 2, 2]), (3, [0, 1, 2]), (1, [0])],
)
def test_segments_are_as_equal_as_they_can_be(steps, segments):
    env = started(Piecewise([[0, 5], [1, 5], [2, 5]], "real"), steps)
    assert env.expected_rewards(observe(decisions(steps)))[:, 1, 0].tolist() == segments
    assert env.expected_rewards(observe(steps + 1)).tolist() == [[2, 5]] * 2


def test_piecewise_rewards_follow_the_segment():
    binary = started(Piecewise(), 5000, RUNS)
    assert_mean(pull(binary, 0, 2000), 0.9, 0.3)
    assert_mean(pull(binary, 0, 2001), 0.1, 0.3)
    real = started(Piecewise([[0, 1], [4, -3]], "real", noise=2), 10, RUNS)
    assert_normal(pull(real, 1, 6), -3, 2)
    assert (binary.problem.rewards, real.problem.noise) == ("binary", 2)


def test_piecewise_regret_is_against_the_best_arm_of_each_segment():
    result = first_arm(Piecewise([[0.5, 0.75], [0.5, 0.25]]), 4)
    assert result.regret.tolist() == [0.25, 0.5, 0.5, 0.5]


@pytest.mark.parametrize("seed", range(6))
def test_matrix_regret_is_against_the_best_arm_of_the_steps_that_are_run(seed):
    luck = np.random.default_rng(seed)
    table, steps = luck.normal(size=(7, 3)), int(luck.integers(1, 25))
    played = np.array([table[step % 7] for step in range(steps)])
    result = first_arm(Matrix(table, repeat=True), steps)
    best = played.sum(0).argmax()
    np.testing.assert_allclose(result.reward, played[:, 0], atol=1e-12)
    np.testing.assert_allclose(result.regret, (played[:, best] - played[:, 0]).cumsum(), atol=1e-12)


def test_arms_with_the_same_total_are_both_optimal():
    result = first_arm(Matrix([[0.3, 0.1], [0.2, 0.2], [0.1, 0.3]]), 3)
    assert result.optimal_rate.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("table", "options", "rewards", "bounds"),
    [
        ([[0, 1]], {}, "binary", (0, 1)),
        (np.eye(2, dtype=bool), {}, "binary", (0, 1)),
        ([[0, 1]], {"bounds": [-1, 1]}, "bounded", (-1, 1)),
        ([[2, -3], [0, 7]], {}, "bounded", (-3, 7)),
        ([[2, 2]], {}, "bounded", (2, 2)),
        ([[2, 3]], {"rewards": "real"}, "real", (2, 3)),
    ],
)
def test_the_kind_of_reward_comes_from_the_data(table, options, rewards, bounds):
    problem = Matrix(table, **options).describe(1)
    assert (problem.rewards, problem.bounds, problem.noise) == (rewards, bounds, None)


def test_every_source_gives_the_same_table(tmp_path):
    rows = [[1.0, 2.0], [3.0, 4.0]]
    np.save(path := tmp_path / "table.npy", np.asfortranarray(rows, dtype=">f4"))
    tensor = torch.tensor(rows, requires_grad=True)
    for source in (np.array(rows), tensor, list(tensor), path, str(path)):
        env = pickle.loads(pickle.dumps(copy.deepcopy(Matrix(source))))
        assert env.settings() == Matrix(rows).settings()
        assert_close(pull(started(env, 2), 0, 2), [[3], [3]])
    # That is how a resumed job notices that the file has changed.
    assert Matrix([[1, 3], [2, 4]]).settings() != Matrix(rows).settings()


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2\n3,4\n",
        "1,5;2;\n3;4;\n",
        "a,b\n1.5,2\n3,4\n",
        "# a,b\n1.5,2\n3,4\n",
        ",0,1\n0,1.5,2\n1,3,4\n",
        "Payouts\n\nStep;left;right\n1;1,5;2\n2;3;4\n",
    ],
)
def test_a_matrix_from_a_table(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text)
    assert Matrix(path).settings() == Matrix([[1.5, 2], [3, 4]]).settings()


def test_files_that_are_no_table(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]))
    texts = {"text.npy": "1,2\n", "bad.csv": "1,2\n3,x\n", "unclear.csv": "0,1\n1,0\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    messages = ("npy file", "npy file", 'row 2, column "column 2"', "may be the names", "Cannot")
    for name, message in zip(("objects.npy", *texts, "no"), messages, strict=True):
        with pytest.raises(tb.InputError, match=message):
            Matrix(tmp_path / name)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Piecewise([0.1, 0.2]), "row per segment"),
        (lambda: Piecewise([[0.1, 2]]), "set rewards to real"),
        (lambda: Piecewise(noise=1), "noise is for real"),
        (lambda: Piecewise(rewards="bounded"), "one of"),
        (lambda: started(Piecewise(), None), "number of steps"),
        (lambda: Matrix([1, 2]), "row per step"),
        (lambda: Matrix([[1, np.nan]]), "finite"),
        (lambda: Matrix([[1, 2]], bounds=(0, 1)), "outside the bounds"),
        (lambda: Matrix([[1, 2]], "binary"), "not binary"),
        (lambda: Matrix([[1, 2]], "real", (0, 2)), "bounds are for bounded"),
        (lambda: first_arm(Matrix([[1, 2]] * 3), 4), "steps=3, or .* repeat"),
    ],
)
def test_bad_input(build, message):
    with pytest.raises(tb.InputError, match=message):
        build()


def test_blocks_hold_a_table_once_and_their_checkpoint_leaves_it_out(tmp_path):
    table = np.random.default_rng(0).random((5000, 4))
    setup = Setup(tb.envs.Matrix(table), tb.policies.UCB(), 20, 10, 0, torch.device("cpu"))
    job = Job(setup, [Entry("ucb", "ucb", {}, {})], False, Layout(2))
    assert len({block.env.table.data_ptr() for block in job.blocks}) == 1
    archive.write(path := tmp_path / "checkpoint.npz", "checkpoint", Progress(job).state())
    assert path.stat().st_size < table.nbytes / 2

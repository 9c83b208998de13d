"""A job that is interrupted and resumed ends as an unbroken one does."""

import functools
import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.engine.examples import Counting, Decaying, Sleeping, Summing, assert_same, run
from tests.experiments.interrupting import board, files
from torchbandit.engine import layouts
from torchbandit.envs import DriftingGaussian, Gaussian
from torchbandit.experiments import archive
from torchbandit.experiments.folder import claim
from torchbandit.policies import UCB, EpsilonGreedy, Gradient

SWEEP = tb.Sweep(EpsilonGreedy(), {"epsilon": [0.0, 0.05, 0.1, 0.3, 1.0]})
LATE = {"delay": 3, "update_every": 4}


class Optimised(tb.Policy):
    """Adam keeps state of its own."""

    def __init__(self):
        super().__init__()
        self.value = tb.state(0.0, "runs", "arms", parameter=True)
        self.optimiser = torch.optim.Adam([self.value], lr=0.1)

    def forward(self, observation):
        return tb.choices.Greedy(self.value, 0.1)

    def update(self, feedback):
        self.optimiser.zero_grad()
        (tb.arms.take(self.value, feedback.arm) - feedback.reward).square().sum().backward()
        self.optimiser.step()


class Noisy(Summing):
    def forward(self, observation):
        return tb.choices.Greedy(self.total + torch.randn(self.total.shape))


class Twins(Summing):
    """Two attributes start as one tensor, and part at the first update."""

    def reset(self, problem):
        super().reset(problem)
        self.last = self.mean = torch.zeros(problem.runs, 1, dtype=torch.float64)

    def update(self, feedback):
        self.total += feedback.pulled(self.problem.arms) * (self.last - self.mean)
        self.last, self.mean = feedback.reward, 0.9 * self.mean + 0.1 * feedback.reward


class OddTensors(Summing):
    def __init__(self):
        super().__init__()
        self.nothing = tb.state(0.0, "runs", "features")
        self.paid = tb.state(False, "runs", dtype=torch.bool)
        self.rough = tb.state(torch.nan, "runs", dtype=torch.bfloat16)

    def reset(self, problem):
        super().reset(problem)
        self.views = torch.nn.Module()
        self.views.one, self.views.many = torch.ones(()).expand(1), torch.ones(()).expand(3)

    def update(self, feedback):
        self.total += feedback.pulled(self.problem.arms) * self.paid * self.rough.nan_to_num()
        self.paid, self.rough = feedback.reward > 0, feedback.reward


def resumed(job, rounds, folder, *interruptions):
    """Check that it all ends as if unbroken, and return the step that the last part began at."""
    whole = job(folder=folder / "whole")
    for number, after in enumerate(interruptions):
        place = {"resume" if number else "folder": folder / "broken"}
        rounds.interrupt(after, functools.partial(job, **place))
    assert not (folder / "broken/result.npz").exists()
    result = job(resume=folder / "broken")
    assert_same(result, whole)
    assert_same(tb.Result.load(folder / "broken"), whole)
    assert result.compiled == whole.compiled
    assert board(folder / "broken") == board(folder / "whole")
    sheets = [
        {
            path.name: path.suffix == ".csv" and path.read_text()
            for path in (folder / name).iterdir()
        }
        for name in ("whole", "broken")
    ]
    assert sheets[0] == sheets[1]
    assert "checkpoint.npz" not in sheets[0]
    return rounds.starts[0]


# Forty steps take six rounds.
CASES = {
    "eager": (DriftingGaussian(), Gradient(), {}, [3], 21),
    "compiled": (Gaussian(), UCB(), {"compile": True}, [3], 21),
    "late": (Sleeping(), Gradient(), LATE, [3], 21),
    "late and compiled": (Gaussian(), UCB(), LATE | {"compile": True}, [3], 21),
    "inside a row": (Gaussian(), UCB(), {"steps": 1003, "compile": True}, [3], 21),
    "twice": (Gaussian(), UCB(), {}, [1, 0, 2], 21),
    "second policy": (Gaussian(), [UCB(), Gradient(), UCB(2)], {}, [8], 14),
    "between policies": (Gaussian(), [UCB(), Gradient()], {}, [6], 0),
    "sweep": (Gaussian(), SWEEP, {}, [2], 14),
    "compiled sweep": (Gaussian(), SWEEP, {"compile": True}, [2], 14),
    "fresh runs": (Gaussian(), [SWEEP, UCB()], {}, [13, 6], 7),
    "single run": (DriftingGaussian(), [UCB(), UCB(2)], {"runs": 1}, [9], 9),
    "compiled single run": (Gaussian(), UCB(), {"runs": 1, "compile": True}, [9], 9),
    "changing hyperparameter": (Gaussian(), Decaying(1.0), {}, [2], 14),
    "odd tensors": (Gaussian(), OddTensors(), {}, [2], 14),
}


@pytest.mark.parametrize(("env", "policies", "options", "after", "step"), CASES.values(), ids=CASES)
def test_a_job_goes_on_from_its_checkpoint(env, policies, options, after, step, rounds, tmp_path):
    job = functools.partial(run, env, policies, **options)
    assert resumed(job, rounds, tmp_path, *after) == step


def test_blocks_keep_their_shape_where_new_ones_would_get_another(rounds, tmp_path, jobs):
    job = functools.partial(run, Gaussian(), UCB(), runs=11)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "CPU_CELLS", 40)
        whole = job()
        rounds.interrupt(2, lambda: job(folder=tmp_path))
    assert_same(job(resume=tmp_path), whole)
    assert (rounds.starts[0], len(jobs[-1].blocks)) == (14, 3)


@pytest.mark.parametrize("make", [Counting, Optimised, Noisy, Twins])
def test_a_policy_whose_state_cannot_be_saved_starts_again(make, rounds, tmp_path, caplog):
    job = functools.partial(run, Gaussian(), [UCB(), make()])
    assert resumed(job, rounds, tmp_path, 9) == 0
    assert len(rounds.starts) == 6
    assert "again from step 1" in caplog.text


def test_a_compiled_job_starts_again_where_it_cannot_be_compiled(rounds, tmp_path, monkeypatch):
    rounds.interrupt(2, lambda: run(Gaussian(), UCB(), compile=True, folder=tmp_path))
    monkeypatch.setenv("TORCHBANDIT_CACHE", __file__)
    assert_same(run(Gaussian(), UCB(), compile="auto", resume=tmp_path), run(Gaussian(), UCB()))
    assert rounds.starts[0] == 0


def test_an_interruption_while_the_final_files_are_written(rounds, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    whole = run(Gaussian(), SWEEP, folder=tmp_path / "whole")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torchbandit.experiments.journal.CHECKPOINT_SECONDS", 1e9)
        patch.setattr("torchbandit.report.figures.write_figures", interrupt)
        rounds.interrupt(99, lambda: run(Gaussian(), SWEEP, folder=tmp_path / "broken"))
    assert_same(run(Gaussian(), SWEEP, resume=tmp_path / "broken"), whole)
    assert rounds.starts == []
    assert board(tmp_path / "broken") == board(tmp_path / "whole")


def test_an_interruption_while_a_checkpoint_is_written_leaves_the_last_one(rounds, tmp_path):
    def interrupt(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    rounds.interrupt(2, lambda: run(Gaussian(), UCB(), folder=tmp_path))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(np, "savez", interrupt)
        rounds.interrupt(99, lambda: run(Gaussian(), UCB(), resume=tmp_path))
    assert_same(run(Gaussian(), UCB(), resume=tmp_path), run(Gaussian(), UCB()))
    assert rounds.starts[0] == 14


def test_an_interrupted_job_keeps_what_it_has_logged(rounds, tmp_path):
    whole = run(Gaussian(), UCB())
    rounds.interrupt(2, lambda: run(Gaussian(), UCB(), folder=tmp_path))
    expected = list(enumerate(whole.reward[:14].astype(np.float32).tolist(), start=1))
    assert board(tmp_path)["ucb", "reward/average"] == expected
    assert len((tmp_path / "curves.csv").read_text().splitlines()) == 1 + 14
    with pytest.raises(tb.InputError, match="holds no finished job"):
        tb.Result.load(tmp_path)


def test_a_job_that_has_got_nowhere_leaves_its_folder_free(rounds, tmp_path):
    rounds.interrupt(0, lambda: run(Gaussian(), UCB(), folder=tmp_path))
    assert list(tmp_path.iterdir()) == []


def test_resuming_a_finished_job_takes_no_step_and_changes_nothing(rounds, tmp_path):
    whole = run(Gaussian(), SWEEP, folder=tmp_path)
    before, rounds.starts = files(tmp_path), []
    assert_same(run(Gaussian(), SWEEP, resume=tmp_path), whole)
    assert (rounds.starts, files(tmp_path)) == ([], before)


@pytest.fixture
def unfinished(rounds, tmp_path):
    folder = tmp_path / "job"
    rounds.interrupt(2, lambda: run(Gaussian(), UCB(), folder=folder))
    return folder


def refused(folder, message, /, env=None, policies=None, **options):
    before = files(folder)
    with pytest.raises(tb.InputError, match=message):
        run(env or Gaussian(), policies or UCB(), **{"resume": folder} | options)
    assert files(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 4}, "seed was 3 and is now 4"),
        ({"runs": 13}, "runs was 12 and is now 13"),
        ({"steps": 50}, "steps was 40 and is now 50"),
        ({"delay": 1}, "delay was 0 and is now 1"),
        ({"update_every": 2}, "update_every was 1 and is now 2"),
        ({"env": Gaussian(noise=2)}, "env.noise was 1.0 and is now 2.0"),
        ({"env": DriftingGaussian()}, "env was Gaussian and is now DriftingGaussian"),
        ({"policies": UCB(c=2)}, "policy.c of ucb was 1.0 and is now 2.0"),
        ({"policies": UCB(ties="first")}, "ties of ucb was random and is now first"),
        ({"policies": [UCB(), Gradient()]}, "list of policies was ucb and is now ucb, gradient"),
    ],
)
def test_changed_settings_are_refused(unfinished, change, message):
    refused(unfinished, message, **change)


class Given(Summing):
    def __init__(self, extra):
        super().__init__()
        self.extra = extra


@pytest.mark.parametrize(
    "make",
    [lambda n: np.eye(2)[n], lambda n: [0, n], lambda n: (lambda t: 1 / t, lambda t: 2 / t)[n]],
    ids=["array", "list", "function"],
)
def test_changed_arguments_of_other_kinds_are_refused(make, rounds, tmp_path):
    rounds.interrupt(2, lambda: run(Gaussian(), Given(make(0)), folder=tmp_path))
    refused(tmp_path, "the data in the arguments", policies=Given(make(1)))
    run(Gaussian(), Given(make(0)), resume=tmp_path)
    assert rounds.starts[0] == 14


def test_an_edited_class_is_refused(rounds, tmp_path, monkeypatch):
    source = "import torchbandit as tb\n\nclass Mine(tb.policies.UCB):\n    bonus = {}\n"
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "edited_policy.py").write_text(source.format(1))
    module = importlib.import_module("edited_policy")
    rounds.interrupt(2, lambda: run(Gaussian(), module.Mine(), folder=tmp_path / "job"))
    (tmp_path / "edited_policy.py").write_text(source.format(20))
    refused(tmp_path / "job", "the code of Mine", policies=importlib.reload(module).Mine())


@pytest.mark.parametrize("damage", ["empty", "truncated", "flipped"])
def test_a_damaged_checkpoint_is_refused(unfinished, damage):
    path = unfinished / "checkpoint.npz"
    data = bytearray(path.read_bytes())
    data[1000] ^= 1
    path.write_bytes({"empty": b"", "truncated": path.read_bytes()[:-50], "flipped": data}[damage])
    refused(unfinished, "checkpoint.npz is damaged")


def test_a_newer_checkpoint_is_refused(unfinished, monkeypatch):
    path = unfinished / "checkpoint.npz"
    with monkeypatch.context() as patch:
        patch.setitem(archive.VERSIONS, "checkpoint", archive.VERSIONS["checkpoint"] + 1)
        archive.write(path, "checkpoint", {})
    refused(unfinished, "from a newer torchbandit")


def test_a_folder_in_use_is_refused(unfinished, tmp_path):
    with claim(unfinished, resume=True):
        refused(unfinished, "Another job is still writing")
    with claim(new := tmp_path / "new"):
        refused(new, "Another job is still writing", resume=None, folder=new)


def test_other_wrong_folders(unfinished, tmp_path):
    refused(tmp_path, "not empty.*go on with resume=", resume=None, folder=unfinished)
    refused(tmp_path, "is a file", resume=None, folder=unfinished / "curves.csv")
    refused(tmp_path, "Cannot write", resume=None, folder=unfinished / "curves.csv/below")
    refused(tmp_path, "nothing to resume", resume=tmp_path / "missing")
    refused(tmp_path, "Give resume without folder", resume=unfinished, folder=tmp_path / "other")
    assert list(tmp_path.iterdir()) == [unfinished]


def test_a_checkpoint_of_format_1_still_resumes(rounds, tmp_path):
    """It is from the job below, interrupted at step 7 of the second policy."""
    shutil.copy(Path(__file__).parent / "format_1/checkpoint.npz", tmp_path)
    job = functools.partial(run, Gaussian(arms=2), [UCB(), Gradient()], 3, 10, delay=1)
    result = job(resume=tmp_path)
    assert rounds.starts == [7]
    assert_same(result, job(), 1e-6)

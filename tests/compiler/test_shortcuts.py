"""What the loop over tiles does differently from eager steps, to the same effect."""

import pytest
import torch

import torchbandit as tb
from tests.compiler.examples import both_ways
from torchbandit.core.arms import put, take
from torchbandit.core.host import where_needed
from torchbandit.engine.compiler import backends
from torchbandit.engine.compiler.tiles import kernel


@pytest.fixture(autouse=True)
def _unrolled(monkeypatch):
    monkeypatch.setattr(backends.Nests, "build", lambda *_: pytest.fail("The step did not unroll."))


def spy(monkeypatch, name):
    """Return a list that gets all that `kernel`'s function `name` returns."""
    results, function = [], getattr(kernel, name)
    monkeypatch.setattr(kernel, name, lambda *args: results.append(function(*args)) or results[-1])
    return results


class Archive(tb.Policy):
    """Reads and writes a large state at places that often coincide."""

    def __init__(self, size):
        super().__init__()
        self.size, self.notes = size, tb.state(0.0, "runs", size, 3)
        self.seen = tb.state(False, "runs", size, dtype=torch.bool)
        self.scores = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        return tb.choices.Softmax(self.scores)

    def update(self, feedback):
        places = (feedback.random.uniform(3) * 3).long() * (self.size // 3)
        rows = places[..., None].expand(-1, -1, 3)
        before = self.notes.gather(1, rows[:, 2:])
        self.notes.scatter_add_(1, rows[:, :2], feedback.reward[..., None].expand(-1, 2, 3) / 9)
        put(self.seen, places[:, :1], feedback.reward > 0)
        change = (self.notes.gather(1, rows[:, 2:]) - before / 2)[:, 0, 1:2]
        put(self.scores, feedback.arm, change * take(self.seen, places[:, 1:2]))


@pytest.mark.parametrize("size", [60, 2000], ids=["runs contiguous", "entries contiguous"])
def test_a_large_state_stays_in_memory(size, monkeypatch):
    stays = spy(monkeypatch, "stays_in_memory")
    both_ways(tb.envs.Gaussian(3), Archive(size), 40, 100)
    assert sum(stays) == 2


def test_a_window_as_long_as_a_block_is_wide_with_late_feedback():
    policy = tb.policies.UCB(model=tb.models.Tabular(window=608))
    eager, compiled = (
        tb.simulate(
            tb.envs.Bernoulli(3), policy, 608, 900, 0, "cpu", way, delay=150, update_every=7
        ).totals
        for way in (False, True)
    )
    assert (eager["regret"] == compiled["regret"]).mean() >= 0.99


class Strays(Archive):
    def update(self, feedback):
        put(self.seen, feedback.observation.step.expand_as(feedback.arm), feedback.reward > 0)


def test_an_index_past_a_state_in_memory_is_an_error():
    with pytest.raises(tb.BanditError, match="index out of range"):
        tb.simulate(tb.envs.Gaussian(3), Strays(100), 16, 5000, device="cpu", compile=True)


class Seldom(tb.Policy):
    """Has rare work within rare work, some of it by the clock, and roots of each arm's state."""

    def __init__(self):
        super().__init__()
        self.model, self.bonus = tb.models.Tabular(), tb.state(1.0, "runs")

    def forward(self, observation):
        roots = (self.model.count + 2).sqrt() / (self.model.value.abs() + 1)
        rhythm = (observation.step.double().log() * 5).frac().float()
        return tb.choices.Greedy(self.model.value + self.bonus * rhythm / roots)

    def update(self, feedback):
        self.model.update(feedback)
        reward, due = feedback.reward, feedback.observation.step % 7 == 0
        self.bonus = where_needed(
            due, lambda: where_needed(reward > 2, reward.log, self.bonus + 0.01), self.bonus
        )


def test_skipped_reused_and_timetabled_work(monkeypatch):
    reused = spy(monkeypatch, "reusable")
    both_ways(tb.envs.Gaussian(4), Seldom(), 40, 300)
    assert [each.node.target for each in reused[0]] == [torch.ops.aten.div.Tensor]


def test_posteriors_with_shapes_below_one():
    both_ways(tb.envs.Bernoulli(3), tb.policies.Thompson(tb.models.Beta(0.01, 0.5)), steps=200)


class Centred(tb.Policy):
    """One average needs another, so that they cannot share a loop."""

    def __init__(self):
        super().__init__()
        self.scores = tb.state(0.0, "runs", "arms")

    def forward(self, observation):
        return tb.choices.Softmax(self.scores)

    def update(self, feedback):
        draws = feedback.random.repeated(600).uniform(3) + feedback.reward
        self.scores = 30 * (draws - draws.mean(0)).clamp(min=0).mean(0)


def test_an_average_of_what_depends_on_an_average():
    both_ways(tb.envs.Gaussian(3), Centred(), runs=40, steps=30)


def test_restarts_with_batched_updates():
    policy = tb.policies.Restarts(tb.policies.greedy(), detector=tb.detectors.GLR(slots=14))
    eager, compiled = (
        tb.simulate(tb.envs.Piecewise(), policy, 50, 400, 0, "cpu", way, update_every=5).totals
        for way in (False, True)
    )
    torch.testing.assert_close(eager["regret"], compiled["regret"])

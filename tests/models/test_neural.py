"""Networks side by side, against plain torch loops and the formulas."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import torchbandit as tb
from torchbandit.core.resizing import resized
from torchbandit.models import Ensemble, Neural, NeuralLinear
from torchbandit.models.neural.inputs import Moments
from torchbandit.models.neural.optimizer import NAMES, Optimizer

RUNS, ARMS, FEATURES = 2, 3, 9
every_model = pytest.mark.parametrize("kind", [Neural, NeuralLinear, Ensemble])


def convolutional(inputs):
    return nn.Sequential(
        nn.Unflatten(1, (1, 3, 3)), nn.Conv2d(1, 2, 2), nn.Tanh(), nn.Flatten(), nn.LayerNorm(8)
    )


def smooth(inputs):
    return nn.Sequential(nn.Linear(inputs, 4), nn.Tanh())


def started(model, rewards="real", runs=RUNS, features=FEATURES, **sizes):
    model.reset(tb.Problem(runs, ARMS, features, rewards, **sizes))
    return model


def history(steps, rewards="real", runs=RUNS, features=FEATURES, arm_features=0):
    """Return feedback in which a run now and then has weight 0, or 2."""
    rng, stream, found = np.random.default_rng(0), tb.Stream(0, "test", runs), []
    for step in range(1, steps + 1):
        context = torch.tensor(rng.normal(1, 2, (runs, features))) if features else None
        own = torch.tensor(rng.normal(size=(runs, ARMS, arm_features))) if arm_features else None
        seen = tb.Observation(torch.tensor(step), context, arm_context=own)
        arm, reward = rng.integers(ARMS, size=(runs, 1)), rng.normal(size=(runs, 1))
        reward = 1.0 * (reward > 0) if rewards == "binary" else reward
        weight = torch.tensor(rng.choice([0.0, 1.0, 1.0, 2.0], (runs, 1)))
        found.append(
            tb.Feedback(seen, torch.tensor(arm), torch.tensor(reward), stream(step), None, weight)
        )
    return found


def trained(model, feedback):
    for one in feedback:
        model.update(copy.deepcopy(one))
    return model


def moments_of(values, weights):
    mean = np.average(values, 0, weights)
    return mean, np.sqrt(np.average((np.array(values) - mean) ** 2, 0, weights))


def standardised(values, seen, weights):
    mean, spread = moments_of(seen, weights)
    return torch.tensor((values - mean) / np.where(spread > 1e-9, spread, np.inf)).float()


class Plain:
    """One run of `Neural`, as one would write it without batching."""

    def __init__(self, factory, run, logistic):
        self.factory, self.run, self.logistic, self.rows = factory, run, logistic, []

    def start(self, seed):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            self.body = self.factory(FEATURES)
        self.size = self.body(torch.zeros(1, FEATURES)).shape[1] + 1
        self.heads = torch.zeros(ARMS, self.size, requires_grad=True)
        self.weights = [self.heads, *self.body.parameters()]
        self.optimizer = torch.optim.Adam(self.weights)
        self.squares = [torch.full_like(each, 0.5) for each in self.weights]

    def score(self, x, arm):
        contexts, _, _, weights = zip(*self.rows, strict=True)
        features = self.body(standardised(x, contexts, weights).clamp(-5, 5)[None])[0]
        return self.heads[arm, :-1] @ features + self.heads[arm, -1]

    def update(self, feedback):
        seed, luck = (feedback.random.uniform(size)[self.run] for size in (1, 3))
        parts = feedback.arm, feedback.reward, feedback.weight
        arm, reward, weight = (part[self.run].item() for part in parts)
        if not weight:
            return
        if not self.rows:
            self.start(int(seed * 2**53))
        self.rows.append((x := feedback.observation.context[self.run].numpy(), arm, reward, weight))
        score, held = self.score(x, arm), min(len(self.rows), 4)
        chance = score.sigmoid().item()
        information = weight * (4 * chance * (1 - chance) if self.logistic else 1)
        for squares, g in zip(self.squares, torch.autograd.grad(score, self.weights), strict=True):
            squares += information * g**2
        loss = sum(self.loss(*self.rows[-1 - int(u * held)]) for u in (0, *luck[1:])) / 3
        penalty = 0.7 / held * sum(each.square().sum() for each in self.weights) / 2
        self.optimizer.param_groups[0]["lr"] = 0.05 / (1 + held / 100) ** 0.5
        self.optimizer.zero_grad()
        (loss + penalty).backward()
        self.optimizer.step()

    def loss(self, x, arm, reward, weight):
        score, (_, _, rewards, weights) = self.score(x, arm), zip(*self.rows, strict=True)
        if self.logistic:
            return weight * (score.exp().log1p() - reward * score)
        return weight * (score - standardised(reward, rewards, weights)) ** 2 / 2

    def mean_and_bound(self, x, arm, layers):
        score, (_, _, rewards, weights) = self.score(x, arm), zip(*self.rows, strict=True)
        gradients = torch.autograd.grad(score, self.weights)
        terms = [(g**2 / z).sum() for g, z in zip(gradients, self.squares, strict=True)]
        both = torch.stack([score, score + 3 * 0.4 * (sum(terms[layers]) / self.size).sqrt()])
        mean, spread = moments_of(rewards, weights)
        return (both.sigmoid() if self.logistic else mean + spread * both).tolist()


@pytest.mark.parametrize(
    ("factory", "rewards", "gradients"),
    [(smooth, "real", "last"), (smooth, "binary", "last"), (convolutional, "binary", "all")],
)
def test_each_run_is_a_plain_training_loop(factory, rewards, gradients):
    options = {"lr": 0.05, "weight_decay": 0.7, "batch_size": 3, "buffer": 4, "ridge": 0.5}
    *past, last = history(13, rewards)
    model = trained(
        started(Neural(factory, scale=0.4, gradients=gradients, **options), rewards), past
    )
    mean, width = model.mean_and_width(last.observation)
    assert mean.equal(model.mean(last.observation))
    for run in range(RUNS):
        plain = trained(Plain(factory, run, rewards == "binary"), past)
        x, layers = last.observation.context[run].numpy(), slice(1 if gradients == "last" else None)
        expected = [plain.mean_and_bound(x, arm, layers) for arm in range(ARMS)]
        np.testing.assert_allclose(torch.stack([mean, mean + width], -1)[run], expected, atol=2e-4)


@every_model
def test_the_default_network_is_the_module_that_it_stands_for(kind):
    def same(inputs):
        return nn.Sequential(nn.Linear(inputs, 5), nn.ReLU(), nn.Linear(5, 5), nn.ReLU())

    *past, last = history(6)
    models = kind(hidden=5, layers=2), kind(same)
    found, expected = (trained(started(model), past).mean(last.observation) for model in models)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_training_waits_for_each_runs_own_rewards_and_misses_none():
    model, counted = started(Neural(hidden=2, train_every=3, batch_size=3)), [[], []]
    for feedback in history(14):
        model.update(feedback)
        for run, own in enumerate(counted):
            if weight := feedback.weight[run].item():
                own.append((feedback.arm[run].item(), weight))
            assert model._networks.weights_step[run] == len(own) // 3
            # The gradient of an intercept is 1, so its entry of Z adds up the weights.
            learned = own[: len(own) // 3 * 3]
            expected = [sum(weight for a, weight in learned if a == arm) for arm in range(ARMS)]
            assert model.head_squares[run, :, -1].tolist() == expected


def test_a_draw_is_normal_with_a_third_of_the_width():
    *past, last = history(8)
    model = trained(started(Neural(hidden=4)), past)
    mean, width = model.mean_and_width(last.observation)
    draws = (model.draw(last.observation, last.random.repeated(4000)) - mean) / (width / 3)
    assert draws.mean(0).abs().max() < 4 / 4000**0.5
    assert (draws.std(0) - 1).abs().max() < 4 / 8000**0.5


@pytest.mark.parametrize("name", NAMES)
def test_an_optimizer_counts_each_runs_own_steps(name):
    optimizer, lr = Optimizer(name.lower()), torch.tensor([[0.1], [0.1], [0.2]])
    weights, alone = torch.ones(3, 2), [torch.ones(2) for _ in lr]
    state = {key: torch.full((3, 2), first) for key, first in optimizer.per_weight.items()}
    state |= {key: torch.full((3, 1), first) for key, first in optimizer.per_run.items()}
    plain = [getattr(torch.optim, name)([w], lr=r.item()) for w, r in zip(alone, lr, strict=True)]
    for step, gradient in enumerate(torch.arange(42.0).view(7, 3, 2).cos()):
        active = torch.tensor([[step % 2 == 1], [True], [step != 3]])
        optimizer([weights], [gradient.clone()], [state], lr, active)
        for run in active[:, 0].nonzero()[:, 0]:
            alone[run].grad = gradient[run]
            plain[run].step()
    torch.testing.assert_close(weights, torch.stack(alone))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 3)), min_size=1), st.integers(0, 9))
def test_running_moments(rows, exponent):
    moments, offset = started(Moments(of_inputs=False), runs=1), 10.0**exponent
    for row in rows:
        value, weight = torch.tensor(row).double()[:, None, None]
        moments.add(value + offset, weight)
    found = moments.mean.item() - offset, moments.spread.item()
    np.testing.assert_allclose(found, moments_of(*zip(*rows, strict=True)), atol=1e-5)


@every_model
def test_the_units_of_features_and_rewards_make_no_difference(kind):
    *past, last = usual = history(10)
    *moved, moved_last = copy.deepcopy(usual)
    for one in (*moved, moved_last):
        one.observation.context.mul_(torch.logspace(-30, 30, FEATURES).double())[:, 5] += 1.7e9
        one.reward.mul_(1e40).sub_(3e41)
    mean, width = trained(started(kind(smooth)), past).mean_and_width(last.observation)
    found = trained(started(kind(smooth)), moved).mean_and_width(moved_last.observation)
    np.testing.assert_allclose(found[0] / 1e40 + 30, mean, atol=1e-3)
    np.testing.assert_allclose(found[1] / 1e40, width, rtol=1e-3)


@every_model
def test_feedback_of_weight_0_may_hold_anything(kind):
    *past, last = history(4, "binary")
    model = trained(started(kind(hidden=3), "binary"), past)
    before = copy.deepcopy(model.state_dict())
    last.weight.copy_(torch.tensor([[0], [1]]))
    last.observation.context[0], last.reward[0] = 1e300, 7
    model.update(last)
    after = model.state_dict()
    assert [name for name in before if not after[name][0].equal(before[name][0])] == []
    assert not after["_networks.weights"][1].equal(before["_networks.weights"][1])


@every_model
def test_dropping_an_arm_and_adding_one(kind):
    *past, last = history(9)
    model = trained(started(kind(hidden=4)), past)
    changed = resized(model, [2, 0, None])
    torch.testing.assert_close(
        changed.mean(last.observation)[:, :2], model.mean(last.observation)[:, [2, 0]]
    )
    # The buffer still holds rows of the old arms 1 and 2, from which the new one must not learn.
    last.arm.zero_(), last.weight.fill_(1)
    assert not trained(changed, [last] * 2)._networks.heads[:, :, 2].any()


def test_idle_weights_do_not_become_subnormal():
    feedback = history(1, runs=1)[0]
    feedback.weight.fill_(1)
    quick = partial(torch.optim.SGD, momentum=0.01)
    model = Neural(hidden=2, optimizer=quick, lr=0.9, buffer=1, weight_decay=1, train_steps=45)
    sizes = trained(started(model, runs=1), [feedback])._networks.weights.abs()
    assert sizes.min() > 1e-19  # Its square is a normal number too.
    assert sizes.max() < 1e-12


@pytest.mark.parametrize("steps", [12, 13, 25])
def test_the_last_layer_is_ridge_regression_on_the_copied_features(steps):
    *past, last = history(steps + 1)
    for one in past:
        one.weight.clamp_(min=1)
    model = trained(started(NeuralLinear(smooth, ridge=2, standardize=False)), past)
    mean, width = model.mean_and_width(last.observation)
    for run in range(RUNS):
        body = smooth(FEATURES)
        nn.utils.vector_to_parameters(model.copied_weights[run, 0], body.parameters())
        x = torch.stack([one.observation.context[run] for one in (*past, last)])
        x = np.c_[body(x.float()).detach(), np.ones(len(x))]
        rewards = np.array([one.reward[run].item() for one in past])
        for arm in range(ARMS):
            weighted = x[:-1].T * [(one.weight * (one.arm == arm))[run].item() for one in past]
            solved = np.linalg.solve(2 * np.eye(5) + weighted @ x[:-1], x[-1])
            expected = solved @ weighted @ rewards, np.sqrt(solved @ x[-1])
            np.testing.assert_allclose((mean[run, arm], width[run, arm]), expected, atol=1e-5)
    assert (steps - model.copied_at <= steps / 10).all()


def test_an_ensemble_draws_one_member_for_all_arms():
    *past, last = history(10)
    model = trained(started(Ensemble(hidden=4, members=3, prior=0)), past)
    mean, width = model.mean_and_width(last.observation)
    draws = model.draw(last.observation, last.random.repeated(3000))
    for run in range(RUNS):
        members, counts = draws[:, run].unique(dim=0, return_counts=True)
        assert len(members) == 3
        assert (counts - 1000).abs().max() < 4 * (3000 * 2 / 9) ** 0.5
        torch.testing.assert_close(members.mean(0), mean[run])
        torch.testing.assert_close(members.std(0, correction=0), width[run])


def test_each_member_has_its_own_resample():
    (feedback,) = history(1, runs=20)
    feedback.weight.fill_(2)
    model = started(Ensemble(hidden=1, members=40, buffer=1), runs=20)
    shares = trained(model, [feedback])._replay.recall(torch.zeros(20, 1).long()).weights / 2
    assert abs(shares.mean() - 1) < 4 / 800**0.5
    assert abs(shares.var(-1).mean() - 1) < 4 * (8 / 800) ** 0.5


@pytest.mark.parametrize("kind", [partial(Neural, gradients="all"), NeuralLinear, Ensemble])
@pytest.mark.parametrize("features", [0, 2])
def test_arms_with_features_are_scored_alike_alone_and_together(kind, features):
    feedback = history(6, features=features, arm_features=2)
    model = trained(started(kind(hidden=4), features=features, arm_features=2), feedback)
    seen = [one.observation for one in feedback[:2]]
    parts = {name: torch.stack([one.parts()[name] for one in seen]) for name in seen[0].parts()}
    together = model.mean_and_width(tb.Observation(torch.tensor([[[1]], [[2]]]), **parts))
    for place, one in enumerate(seen):
        for found, alone in zip(together, model.mean_and_width(one), strict=True):
            np.testing.assert_allclose(found[place], alone, 1e-3, 1e-5)


class Branching(nn.Module):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Centring(nn.Module):
    def forward(self, x):
        return x - x.mean(0)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.BatchNorm1d(4), r"layer 1 \(BatchNorm1d\).*Use LayerNorm"),
        (nn.Dropout(), r"layer 1 \(Dropout\).*global generator"),
        (nn.Sequential(nn.Tanh(), Branching()), r"layer 1\.1 \(Branching\)"),
        (nn.RReLU(), r"layer 1 \(RReLU\)"),
        (nn.Linear(5, 2), r"layer 1 \(Linear\).*9 inputs"),
        (nn.Flatten(0), r"into \(3, outputs\), and not \(12,\)"),
        (Centring(), "an output that others change"),
    ],
)
def test_a_layer_that_cannot_be_batched_is_refused_by_name(layer, message):
    with pytest.raises(tb.InputError, match=message):
        started(Neural(lambda inputs: nn.Sequential(nn.Linear(inputs, 4), layer)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"network": nn.Linear(9, 2)}, "each run needs its own, and not a Linear"),
        ({"network": "os.system"}, "must be a class or function"),
        ({"network": lambda: nn.Tanh()}, r"\(9\) must return an nn.Module"),
        ({"network": lambda inputs: None}, "it returned None"),
        ({"optimizer": "Adan"}, "optimizer must be one of Adam,"),
        ({"optimizer": torch.optim.LBFGS}, "LBFGS cannot be used"),
        ({"optimizer": torch.optim.Adafactor}, "Adafactor cannot"),
        ({"loss": "logistic"}, "between known bounds"),
        ({"hidden": 0}, "hidden must be a whole number"),
        ({"buffer": 10**9}, "a smaller buffer"),
        ({"hidden": 10**4, "layers": 100}, "a smaller network"),
    ],
)
def test_options_that_cannot_work(options, message):
    with pytest.raises(tb.InputError, match=message):
        started(Neural(**options), runs=100)


def test_a_given_layer_stays_as_it_is_and_frozen_weights_are_each_runs_own():
    given = nn.Linear(FEATURES, 4).requires_grad_(False)
    before = given.weight.clone()

    def factory(inputs):
        return nn.Sequential(given, nn.Linear(4, 4).requires_grad_(False), nn.LazyLinear(2))

    networks = trained(started(Neural(factory)), history(5))._networks
    assert given.weight.equal(before)
    assert (networks.weights.shape[-1], networks.frozen.shape[-1]) == (4 * 2 + 2, 4 * 4 + 4)
    assert not networks.frozen[0].equal(networks.frozen[1])

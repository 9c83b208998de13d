"""A step stays on its device and never waits for it. The meta device stands in for a GPU."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import torchbandit as tb
from tests.checks import shipped
from tests.engine.examples import Sleeping, run
from torchbandit.engine.block import Block
from torchbandit.engine.compiler.compile import kept_eager_by
from torchbandit.engine.compiler.cuda import driver
from torchbandit.engine.eager import EagerLoop
from torchbandit.engine.metrics import moments
from torchbandit.engine.setup import Layout, Setup
from torchbandit.envs import Gaussian

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

PAIRS = shipped.PAIRS | {"context": (Sleeping, tb.policies.Gradient)}
every_pair = pytest.mark.parametrize(("env", "policy"), PAIRS.values(), ids=PAIRS)
LATE = {"delay": 1, "update_every": 2}


class OnlyMeta(TorchDispatchMode):
    """Refuses a tensor from the host, unless it is a scalar that a GPU takes without a copy.

    Meta tensors have no values, so reading one fails by itself.
    """

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if torch.is_tensor(leaf)]
        on_host = [tensor for tensor in tensors if not tensor.is_meta]
        copies = operation.overloadpacket.__name__ in ("_to_copy", "copy_")
        if any(tensor.ndim for tensor in on_host) or (copies and 0 < len(on_host) < len(tensors)):
            raise RuntimeError(f"{operation} mixes devices")
        return result


def steps_on_meta(env, policy, compiled=False, **options):
    setup = Setup(env, policy, 5, 50, 0, torch.device("meta"), **options)
    block = Block(setup, Layout(5, setup.settings), compiled=compiled)
    assert [name for name, tensor in block.tensors().items() if not tensor.is_meta] == []
    with OnlyMeta():
        for number in (1, 2):
            block(number)
        return moments(block.metrics.sums(), setup.settings), block.pulls_by_rank()


@every_pair
def test_a_step_stays_on_its_device(env, policy):
    assert all(tensor.is_meta for tensor in steps_on_meta(env(), policy(), True, **LATE))


def test_so_does_an_eager_step_with_late_feedback():
    assert all(
        tensor.is_meta for tensor in steps_on_meta(Sleeping(), tb.policies.Gradient(), **LATE)
    )


def test_so_does_a_step_of_several_settings():
    varied = {"c": torch.tensor([[1.0], [2.0]], dtype=torch.float64)}
    reduced, _ = steps_on_meta(Gaussian(), tb.policies.UCB(), settings=2, varied=varied)
    assert reduced.shape == (2, 3, 5)


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (lambda value: value + torch.arange(10).to(value.device), "mixes devices"),
        (lambda value: value * value.max().item(), "meta tensors"),
    ],
    ids=["copy from the host", "read on the host"],
)
def test_the_stand_in_notices_faults(scores, message):
    class Careless(tb.policies.UCB):
        def forward(self, observation):
            return tb.choices.Greedy(scores(self.model.value))

    with pytest.raises(RuntimeError, match=message):
        steps_on_meta(Gaussian(), Careless())


def test_the_moments_of_warps_add_up_to_those_of_their_runs():
    sums = 1e6 + torch.randn(5, 2 * 96, 1, generator=torch.Generator().manual_seed(0)).double()
    by_warp = moments(list(sums), groups=6).reshape(2, 3, 1, 3, 5)
    torch.testing.assert_close(driver._merged(by_warp)[:, 0], moments(list(sums), groups=2))


def agreeing_share(env, policy, compile, **options):
    on_gpu = tb.simulate(env, policy, 300, 300, 3, "cuda", compile, **options)
    on_cpu = run(env, policy, 300, 300, **options)
    assert on_gpu.compiled == compile
    return np.isclose(on_gpu.totals["regret"], on_cpu.totals["regret"], 1e-6).mean()


@cuda
@every_pair
@pytest.mark.parametrize("options", [{}, LATE], ids=["prompt", "late"])
def test_cuda_agrees_with_the_cpu(env, policy, options):
    assert agreeing_share(env(), policy(), False, **options) >= 0.99


@cuda
@every_pair
def test_compiled_cuda_agrees_with_the_cpu(env, policy):
    if kept_eager_by(Setup(env(), policy(), 1, 1, 0, torch.device("cpu"))):
        pytest.skip("It runs only eagerly.")
    assert agreeing_share(env(), policy(), True) >= 0.99


@cuda
@pytest.mark.parametrize("arms", [10, 200], ids=["threads", "graphs"])
@pytest.mark.parametrize(
    ("policy", "options"),
    [
        (tb.policies.Gradient(), LATE),
        (tb.Sweep(tb.policies.UCB(), {"c": [0.5, 1, 2, 3, 4]}), {}),
        (tb.policies.UCB(model=tb.models.Tabular(window=500)), {}),
    ],
    ids=["late", "sweep", "window"],
)
def test_compiled_cuda_gives_the_curves_of_its_runs(arms, policy, options, monkeypatch):
    monkeypatch.setattr(driver, "MOMENT_BYTES", 2**16)
    compiled, eager = (
        tb.simulate(Gaussian(arms), policy, 100, 2003, 3, "cuda", way, **options)
        for way in (True, False)
    )
    regret = compiled.totals["regret"]
    assert np.isclose(regret, eager.totals["regret"]).mean() >= 0.95
    np.testing.assert_allclose(compiled.regret[..., -1], regret.mean(-1))
    np.testing.assert_allclose(compiled.regret_se[..., -1], regret.std(-1, ddof=1) / 10)
    np.testing.assert_allclose(compiled.reward[..., :10], eager.reward[..., :10])


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@cuda
@every_pair
@pytest.mark.parametrize("options", [{}, LATE], ids=["prompt", "late"])
def test_a_cuda_step_never_waits_for_the_device(env, policy, options):
    class Watched(EagerLoop):
        def step(self, *args):
            with no_waiting():
                super().step(*args)

    setup = Setup(env(), policy(), 64, 50, 0, torch.device("cuda", 0), **options)
    rows = Watched(setup, Layout(64)).advance(Block(setup, Layout(64)), 0, 9, None)
    assert np.isfinite(rows).all()


@cuda
@pytest.mark.parametrize(("arms", "per_step"), [(10, 0), (200, 1 / 16)], ids=["threads", "graphs"])
def test_compiled_steps_are_launched_many_at_a_time(arms, per_step, jobs):
    tb.simulate(Gaussian(arms), tb.policies.UCB(), 64, 1000, 0, "cuda", True)
    loop, calls = jobs[0].loop, []
    for steps in (160, 960):
        block = Block(jobs[0].setup, loop.layout, compiled=True)
        with torch.profiler.profile() as profile:
            loop.advance(block, 0, steps, None)
        names = [event.name for event in profile.events() if event.name.startswith("cu")]
        calls.append(sum("Launch" in name or "Synchronize" in name for name in names))
        assert block.step.item() == steps
    assert calls[0] > 0
    assert calls[1] - calls[0] <= 800 * per_step + 2

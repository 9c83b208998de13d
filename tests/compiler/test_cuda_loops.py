"""What can be known of the loops for GPUs without one. tests/engine/test_devices.py runs them."""

import numpy as np
import pytest
import torch

import torchbandit as tb
from tests.compiler import emulation
from torchbandit.engine import setup
from torchbandit.engine.compiler import backends
from torchbandit.engine.compiler.compile import Compiler
from torchbandit.engine.compiler.cuda import driver
from torchbandit.engine.compiler.program import UnsupportedError

WINDOW = tb.policies.UCB(model=tb.models.Tabular(window=50))


def kernel(policy, device):
    on_a_device = setup.Setup(tb.envs.Bernoulli(3), policy, 64, 50, 0, torch.device(device))
    return backends.Threads(on_a_device, None).build()


def test_the_kernel_rounds_as_the_cpu_does():
    code = kernel(WINDOW, "meta")
    assert b".entry advance" in code
    assert b"mul.rn.f64" in code
    assert [word for word in (b"fma.", b"approx", b"mul.f", b"add.f") if word in code] == []


def test_a_function_that_a_gpu_lacks_is_left_to_graphs():
    class Wavy(tb.policies.UCB):
        def forward(self, observation):
            return tb.choices.Greedy(self.model.value.erf())

    with pytest.raises(UnsupportedError, match="erf on a GPU"):
        kernel(Wavy(), "cpu")


@pytest.fixture
def same_as_eager(monkeypatch, tmp_path):
    """Return a check of 70 steps in three rows."""
    monkeypatch.setenv("TORCHBANDIT_CACHE", str(tmp_path))
    monkeypatch.setattr(setup, "MAX_ROWS", 3)
    monkeypatch.setattr(Compiler, "_checked", lambda self, loop, backend: loop)

    def check(policy, runs, **options):
        eager, compiled = (
            tb.compare(tb.envs.Gaussian(3), policy, runs, 70, 0, "cpu", way, **options)
            for way in (False, True)
        )
        for name in ("reward", "reward_se", "regret", "regret_se"):
            np.testing.assert_allclose(getattr(compiled, name), getattr(eager, name))
        np.testing.assert_allclose(compiled.totals["regret"], eager.totals["regret"])

    return check


def test_a_thread_per_run(same_as_eager, monkeypatch):
    stand_in = emulation.threads(monkeypatch)
    monkeypatch.setattr(driver, "MOMENT_BYTES", 2 * 2 * 15 * 8)  # two rows of two warps
    same_as_eager([WINDOW], runs=40, delay=2)
    assert stand_in.launches == 3  # two for the first 64 steps, and one for the rest


def test_graphs(same_as_eager, monkeypatch):
    emulation.graph(monkeypatch)
    same_as_eager([tb.policies.Gradient(lr / 10) for lr in range(1, 6)], runs=9, update_every=2)

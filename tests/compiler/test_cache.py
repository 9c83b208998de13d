"""Compiled loops are reused when that is right, and only then."""

import mmap
import random
import stat

import numpy as np
import pytest
import torch

import torchbandit as tb
from torchbandit.engine.compiler import libraries
from torchbandit.engine.compiler.tiles import kernel


class Fixed(tb.Policy):
    def __init__(self, arm=1):
        super().__init__()
        self.arm = tb.hyperparameter(arm)

    def forward(self, observation):
        return tb.choices.Greedy(-(torch.arange(3) - self.target()).abs().reshape(1, 3))

    def target(self):
        return self.arm


def simulate(policy, compile=True, **options):
    """Arm a always pays a."""
    env = tb.envs.Gaussian(means=[0, 1, 2], noise=0)
    options = {"runs": 5, "steps": 20} | options
    return tb.simulate(env, policy, device="cpu", compile=compile, **options)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCHBANDIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def builds(folder, monkeypatch):
    built, build = [], kernel.build
    monkeypatch.setattr(kernel, "build", lambda program: built.append(program) or build(program))
    return built


def test_another_seed_size_or_hyperparameter_builds_nothing(builds):
    simulate(Fixed())
    for arm, options in [
        (1, {"seed": 9}),
        (1, {"steps": 3001}),
        (2, {"runs": 99}),
        (0, {"compile": "auto"}),
    ]:
        result = simulate(Fixed(arm), **options)
        assert result.compiled
        np.testing.assert_array_equal(result.reward, arm)
    assert len(builds) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (lambda self: self.arm + 0, lambda self: self.arm + 1),
        (lambda self: self.arm - 1, lambda self: self.arm + 1),
        (lambda self: torch.tensor([0.0]), lambda self: torch.tensor([2.0])),
    ],
    ids=["constant", "formula", "literal"],
)
def test_an_edited_policy_does_not_run_stale_code(before, after, monkeypatch):
    monkeypatch.setattr(Fixed, "target", before)
    assert simulate(Fixed()).reward.max() < 2
    monkeypatch.setattr(Fixed, "target", after)
    np.testing.assert_array_equal(simulate(Fixed()).reward, 2)


def test_the_default_type_is_part_of_the_code(monkeypatch):
    # Adding 1 to 2^24 changes nothing in float32.
    monkeypatch.setattr(Fixed, "target", lambda self: torch.tensor(2**24) / 1 + 1 - 2**24)
    np.testing.assert_array_equal(simulate(Fixed()).reward, 0)
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_array_equal(simulate(Fixed()).reward, 1)
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_folder_is_private_and_holds_only_the_library(folder):
    simulate(Fixed())
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert [path.suffixes for path in folder.iterdir()] == [[".tiles"]]


@pytest.mark.parametrize("mode", [0o770, 0o707], ids=oct)
def test_a_folder_that_others_can_write_to_is_refused(folder, mode, caplog):
    folder.mkdir()
    folder.chmod(mode)
    with pytest.raises(tb.CompileError, match="other users can write"):
        simulate(Fixed())
    assert not simulate(Fixed(), "auto").compiled
    assert len(caplog.records) == 1
    assert not any(folder.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda code: b"",
        lambda code: code[: len(code) // 4],
        lambda code: code[:400] + bytes(len(code) - 400),
    ],
    ids=["empty", "truncated", "zeroed"],
)
def test_a_damaged_library_is_built_again(damage, folder, builds, monkeypatch):
    simulate(Fixed())
    (library,) = folder.iterdir()
    intact, link = library.read_bytes()[32:], libraries._link
    library.write_bytes(damage(library.read_bytes()))

    def link_if_intact(code, *names):
        assert code == intact, "Running this could end the process."
        return link(code, *names)

    monkeypatch.setattr(libraries, "_link", link_if_intact)
    np.testing.assert_array_equal(simulate(Fixed()).reward, 1)
    simulate(Fixed())
    assert len(builds) == 2


def test_a_step_that_cannot_be_unrolled_is_not_tried_again(builds, monkeypatch):
    monkeypatch.setattr(Fixed, "target", lambda self: (self.arm + torch.arange(600)).amin(-1))
    for compile in (True, "auto"):
        result = simulate(Fixed(), compile)
        assert result.compiled
        np.testing.assert_array_equal(result.reward, 1)
    assert len(builds) == 1


def test_an_operation_that_no_back_end_knows(folder, monkeypatch):
    monkeypatch.setattr(Fixed, "target", lambda self: torch.linalg.inv(self.arm))
    with pytest.raises(tb.CompileError, match="the compiler does not know linalg_inv"):
        simulate(Fixed())


def test_code_loads_into_a_scattered_address_space(folder):
    simulate(Fixed())
    (library,) = folder.iterdir()
    code, chance, held = library.read_bytes()[32:], random.Random(0), []
    for _ in range(400):
        sizes = chance.choices([2**12, 2**12, 2**13, 2**30], k=2)
        held += [mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0) for size in sizes]
        held.append(libraries._link(code, "advance"))
        held.pop(chance.randrange(len(held)))
    np.testing.assert_array_equal(simulate(Fixed()).reward, 1)

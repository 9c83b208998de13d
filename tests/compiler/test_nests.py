"""Nests of loops do what torch does, at sizes around those of their vectors, and in place."""

import pytest
import torch
from torch.nn import functional

from torchbandit.engine.compiler.libraries import NestLibrary
from torchbandit.engine.compiler.nests import kernel
from torchbandit.engine.compiler.recorder import record
from torchbandit.engine.metrics import SUMS
from torchbandit.engine.setup import Layout

RUNS, STEPS = 3, 4


class Stepper:
    """As much of a block as a library needs. Its step is `change(state)`."""

    def __init__(self, change, shape, runs):
        def drawn(seed):
            values = torch.randn(RUNS, *shape, generator=torch.Generator().manual_seed(seed))
            return (8 * values[:runs]).round().double() / 8  # Some are equal.

        self.change, self.layout = change, Layout(runs)
        self.x, self.y = drawn(0), drawn(1)
        self.step, self.row_steps = torch.tensor(0), torch.tensor(1)
        self.sums = {f"metrics.{name}": torch.zeros(runs, 1).double() for name in SUMS}

    def __call__(self):
        self.change(self)
        self.step = self.step + self.row_steps
        self.sums = {name: total + 1 for name, total in self.sums.items()}

    def tensors(self):
        return {name: x for name, x in vars(self).items() if torch.is_tensor(x)} | self.sums


def compiled(change, shape):
    program = record(Stepper(change, shape, 1))
    block = Stepper(change, shape, RUNS)
    moments = NestLibrary(program, kernel.build(program))(block, 0, STEPS, STEPS)
    return block, torch.from_numpy(moments)


def check(change, shape):
    (actual, moments), expected = compiled(change, shape), Stepper(change, shape, RUNS)
    for _ in range(STEPS):
        expected()
    torch.testing.assert_close(actual.tensors(), expected.tensors(), check_stride=False)
    assert moments[0, :, 0, 0].tolist() == [1, 2, 3, 4]


def cases(*changes):
    return pytest.mark.parametrize("change", changes, ids=lambda change: change.__name__)


def reductions(s):
    x = s.x
    along_last = x.sum(2, keepdim=True) + x.amax(2, keepdim=True) + x.argmin(2, keepdim=True)
    along_first = x.mean(1, keepdim=True) + x.amin(1, keepdim=True) + (x > 1).any(1, keepdim=True)
    s.x, s.y = s.y, (along_last + along_first + x.sum((1, 2), keepdim=True)).sin()


def running(s):
    counts = (s.x > 0).cumsum(2) + s.x[:, :1].cumsum(-1)
    s.x, s.y = s.y, (s.x.cumsum(2) + s.x.cumsum(1) + (1 + s.x / 99).cumprod(2) + counts).sin()


def moves(s):
    x = s.x
    mixed = torch.cat([x[..., 2:], x[..., :2].flip(1)], 2) + x.mT.reshape(x.shape)
    s.x, s.y = s.y.roll(1, 1), mixed + functional.pad(x[..., ::2], (0, x.shape[2] // 2))


def indexing(s):
    index = (s.y.abs() * 8).long() % s.x.shape[2]
    added = s.x.scatter_add(2, index, s.y) + s.x.scatter(2, index[..., :1], 7.0)
    s.x, s.y = added / 4, s.x.gather(2, index) + s.x[..., :3].sort(-1).values[..., 1:2]


def products(s):
    s.x = (s.x @ s.y.mT).softmax(-1) @ s.y + (s.x @ s.x.mT).diagonal(0, 1, 2)[..., None] / 99


@cases(reductions, running, moves, indexing, products)
@pytest.mark.parametrize("shape", [(3, 203), (37, 5)], ids=str)
def test_whole_tensors(change, shape):
    check(change, shape)


def swap(s):
    s.x, s.y = s.y, s.x


def transpose_in_place(s):
    s.x.copy_(s.x.mT.clone() + s.x)
    s.y -= s.y[:, :1].clone()


def write_a_row_from_the_old_ones(s):
    row = (s.step % 9).expand_as(s.x[:, :1])
    before = s.x.gather(1, row)
    s.x.scatter_(1, row, before.flip(2) + s.x[:, :, 0].unsqueeze(1))
    s.x.scatter_add_(1, (row + 1) % 9, s.x.gather(1, row))
    s.y = s.y + before


def write_only_at_times(s):
    written = s.x.scatter(2, s.y[..., :1].abs().long() % 9, s.y[..., 1:2] + s.x[..., :1])
    s.x, s.y = written.where(s.step % 2 == 0, s.x), s.x + 1


@cases(swap, transpose_in_place, write_a_row_from_the_old_ones, write_only_at_times)
def test_new_state_is_worked_out_from_the_old(change):
    check(change, (9, 9))


def test_an_index_out_of_range_spoils_the_rewards_and_no_memory():
    def stray(s):
        s.x.scatter_(1, (s.step * 100).expand_as(s.x[:, :1]), 1.0)

    block, moments = compiled(stray, (250,))
    assert moments[0, :, 0, SUMS.index("reward")].isnan().tolist() == [False, False, False, True]
    assert torch.equal(block.y, Stepper(stray, (250,), RUNS).y)

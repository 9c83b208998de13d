"""Each unrolled operation gives what torch gives, on ordinary and on awkward values."""

import itertools
import math
import operator

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from tests.compiler.kernel import RUNS, Kernel
from torchbandit.engine.compiler.program import UnsupportedError

BOOL, INT, LONG, FLOAT, DOUBLE = torch.bool, torch.int32, torch.int64, torch.float32, torch.float64
FINITE = [0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -0.5, 1.5, 2.5, -2.5, 3.0, -7.0, 1e-10, 20.25, -60.0]


def awkward(dtype):
    if dtype == BOOL:
        return [False, True]
    if dtype.is_floating_point:
        return [*FINITE, 1e10, math.inf, -math.inf, math.nan]
    limits = torch.iinfo(dtype)
    return [0, 1, -1, 2, -2, 3, 7, -7, 31, 32, 63, 64, 2**24 + 1, limits.max, limits.min]


def combinations(*dtypes):
    """Return every combination of awkward values, as batches of one column per type."""
    rows = list(itertools.product(*map(awkward, dtypes)))
    rows += [rows[0]] * (-len(rows) % RUNS)
    columns = [
        torch.tensor(column, dtype=dtype).reshape(-1, RUNS, 1)
        for column, dtype in zip(zip(*rows, strict=True), dtypes, strict=True)
    ]
    return list(zip(*columns, strict=True))


def check(function, batches, exact=True):
    """If `exact`, down to the sign of zero; otherwise to a few units in the last place."""
    kernel = Kernel(function, *batches[0])
    actual = torch.stack([kernel(*batch) for batch in batches])
    assert not kernel.failed.any()
    expected = torch.stack([function(*batch) for batch in batches])
    close = 8 * torch.finfo(expected.dtype).eps if expected.is_floating_point() else 0
    tolerance = 0 if exact else close
    torch.testing.assert_close(
        actual, expected, rtol=tolerance, atol=tolerance / 8, equal_nan=True, check_stride=False
    )
    if exact:
        assert torch.equal(actual[expected == 0].signbit(), expected[expected == 0].signbit())


def each(functions):
    """Return one function that stacks the results of many, so that they share a build."""
    return lambda *inputs: torch.stack([function(*inputs) for function in functions], -1)


def cases(**functions):
    return pytest.mark.parametrize("function", functions.values(), ids=functions)


def named(*names):
    return cases(**{name: getattr(torch, name) for name in names})


@pytest.mark.parametrize("dtype", [LONG, FLOAT, DOUBLE], ids=str)
def test_exact_functions_of_one_value(dtype):
    names = ("abs", "neg", "ceil", "floor", "round", "trunc", "sign", "square")
    check(each([getattr(torch, name) for name in names]), combinations(dtype))
    tests = (torch.isnan, torch.isinf, torch.isfinite, torch.logical_not)
    check(each(tests), combinations(dtype))


@named(
    *("sqrt", "rsqrt", "reciprocal", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "atan", "tanh", "atanh", "sigmoid", "erf", "erfc", "lgamma"),
)
def test_rounded_functions_of_one_value(function):
    check(lambda x, n: torch.cat([function(x), function(n)], -1), combinations(FLOAT, BOOL), False)
    check(function, combinations(DOUBLE), exact=False)


@cases(
    softplus=functional.softplus,
    relu=torch.relu,
    hardtanh=functional.hardtanh,
    nan_to_num=torch.nan_to_num,
    powers=each([lambda x, p=p: x**p for p in (0, 1, 2, 3, 4, 0.5, -0.5, -1, -2, 1.5)]),
    power_of_two=lambda x: 2**x,
    clamp=each([lambda x: x.clamp(min=0), lambda x: x.clamp(max=-1), lambda x: x.clamp(2, 1)]),
)
def test_composite_functions(function):
    check(function, combinations(DOUBLE), exact=False)


@pytest.mark.parametrize(
    "dtypes",
    [(DOUBLE, DOUBLE), (FLOAT, FLOAT), (FLOAT, DOUBLE), (LONG, FLOAT), (INT, LONG), (INT, INT)],
    ids=str,
)
def test_arithmetic_and_comparisons(dtypes):
    batches = combinations(*dtypes)
    check(each([torch.add, torch.sub, torch.mul, lambda a, b: torch.where(a > b, a, b)]), batches)
    check(torch.div, batches)
    check(each([torch.maximum, torch.minimum]), batches, exact=False)
    names = ("eq", "ne", "lt", "le", "gt", "ge", "logical_and", "logical_or", "logical_xor")
    check(each([getattr(torch, name) for name in names]), batches)


def test_booleans():
    names = ("eq", "ne", "lt", "le", "gt", "ge", "add", "mul", "maximum", "minimum")
    bitwise = [operator.and_, operator.or_, operator.xor, lambda a, b: ~a]
    check(each([*(getattr(torch, name) for name in names), *bitwise]), combinations(BOOL, BOOL))


@pytest.mark.parametrize("dtype", [BOOL, INT, LONG, FLOAT, DOUBLE], ids=str)
def test_python_numbers_are_promoted_as_in_torch(dtype):
    batches = combinations(dtype)
    check(
        each([lambda x: x * 0.1, lambda x: x + 0.1, lambda x: x / 3, lambda x: x * -0.0]), batches
    )
    check(each([lambda x: x == 0.1, lambda x: x > 0.5, lambda x: x <= 2**24]), batches)
    check(lambda x: x * 3 + 2, batches)


def test_a_shared_number_does_not_widen_a_column():
    tenth = torch.tensor(0.1, dtype=DOUBLE)
    batches = [(x, tenth) for (x,) in combinations(FLOAT)]
    check(each([torch.mul, torch.eq, lambda x, shared: x.clamp(min=shared)]), batches)


@pytest.mark.parametrize("source", [BOOL, INT, LONG, FLOAT, DOUBLE], ids=str)
def test_casts(source):
    for target in (BOOL, INT, LONG, FLOAT, DOUBLE):
        batches = combinations(source)
        if source.is_floating_point and target in (INT, LONG):
            # What does not fit differs between processors.
            batches = [(x.nan_to_num().clamp(-1e9, 1e9),) for (x,) in batches]
        check(operator.methodcaller("to", target), batches)


def test_a_cast_that_does_not_fit_still_gives_one_number():
    x = torch.zeros(RUNS, 1)
    kernel = Kernel(lambda x: torch.full_like(x, math.inf).long().clamp(-5, 5).abs(), x)
    assert kernel(x).eq(5).all()


@pytest.mark.parametrize("dtype", [INT, LONG], ids=str)
def test_bits(dtype):
    shifts = [operator.lshift, operator.rshift, torch.bitwise_left_shift, torch.bitwise_right_shift]
    others = [operator.and_, operator.or_, operator.xor, lambda a, b: ~a, lambda a, b: a >> 3]
    check(each(shifts + others), combinations(dtype, dtype))
    check(lambda x: x.view(FLOAT if dtype == INT else DOUBLE).view(dtype), combinations(dtype))


DIVISIONS = [
    operator.mod,
    operator.floordiv,
    torch.fmod,
    lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    lambda a, b: a % 3,
    lambda a, b: a // -2,
    lambda a, b: 7 % b,
]


@pytest.mark.parametrize("dtypes", [(LONG, LONG), (INT, LONG), (DOUBLE, DOUBLE)], ids=str)
def test_whole_divisions(dtypes):
    batches = combinations(*dtypes)
    if dtypes[1] == LONG:
        batches = [(a, b.where((b != 0) & ((b != -1) | (a != -(2**63))), 5)) for a, b in batches]
    check(each(DIVISIONS), batches)


def test_divisions_that_would_end_the_process():
    a, b = torch.full((RUNS, 1), -(2**63)), torch.tensor([[-1], [0]]).repeat(RUNS // 2, 1)
    kernel = Kernel(operator.mod, a, torch.ones_like(b))
    assert kernel(a, b)[::2].eq(0).all()
    assert torch.equal(kernel.failed, b[:, 0] == 0)


@cases(
    add=lambda a, b: torch.add(a, b, alpha=0.1),
    sub=lambda a, b: torch.sub(a, b, alpha=0.1),
    plain=lambda a, b: torch.add(a, b, alpha=1.0),
    scalar=lambda a, b: torch.ops.aten.add.Scalar(a, 2, 3),
    rsub=lambda a, b: torch.rsub(a, b, alpha=2),
    addcmul=lambda a, b: torch.addcmul(a, a, b, value=0.5),
    lerp=each([lambda a, b: a.lerp(b.double(), 0.25), lambda a, b: a.lerp(b.double(), a * 0 + 1)]),
    clamp=lambda a, b: a.clamp(min=b, max=b + 1),
    fmax=each([torch.fmax, torch.fmin]),
    pow=torch.pow,
    xlogy=torch.xlogy,
    logaddexp=lambda a, b: torch.logaddexp(a, b.double()),
    masked_fill=lambda a, b: a.masked_fill(b > 0, -math.inf),
)
def test_functions_of_two_values(function):
    batches = [(a, b.where(b.abs() != 1e10, 2)) for a, b in combinations(DOUBLE, FLOAT)]
    check(function, batches, exact=False)


def test_exp_over_the_whole_range_of_float32():
    x = torch.linspace(-110, 95, RUNS * 20 * 50).reshape(50, RUNS, 20)
    kernel = Kernel(torch.exp, x[0])
    actual, exact = torch.stack([kernel(batch) for batch in x]), x.double().exp().float()
    torch.testing.assert_close(actual, exact, rtol=2**-22, atol=2**-149, check_stride=False)


def rows(dtype, values):
    """Return batches of `(RUNS, 5)` from few `values`, so that there are many ties."""
    picks = torch.randint(len(values), (12, RUNS, 5), generator=torch.Generator().manual_seed(0))
    return [(batch,) for batch in torch.tensor(values, dtype=dtype)[picks]]


SPECIAL = [-1.0, 0.0, -0.0, 0.5, 2.0, 2.0, -3.0, 1.0, 1.0, math.inf, -math.inf, math.nan]


@cases(
    extremes=each([lambda x: x.amax(-1), lambda x: x.amin(1), lambda x: x.max(-1).values]),
    places=each([lambda x: x.argmax(-1), lambda x: x.argmin(1), lambda x: x.min(-1).indices]),
    keepdim=lambda x: x.argmax(-1, keepdim=True) + x.max(1, keepdim=True).indices,
    totals=each([lambda x: x.sum(-1), lambda x: x.prod(-1)]),
    running=each([lambda x: x.cumsum(-1), lambda x: x.cumprod(1)]),
    truth=each([lambda x: x.any(-1), lambda x: x.all(-1), lambda x: (x > 0).amax(-1)]),
    count=lambda x: (x > 0).sum(-1) + (x < 0).cumsum(-1)[:, 2],
    two_axes=lambda x: (x[:, :, None] * x[:, None, :2]).sum((1, 2)),
)
def test_reductions_over_arms(function):
    check(function, rows(DOUBLE, SPECIAL), exact=False)
    check(function, rows(INT, [-(2**31), -2, 0, 1, 3, 3]), exact=False)


@cases(
    mean=lambda x: x.mean(-1, keepdim=True),
    var=each([lambda x: x.var(-1), lambda x: x.var(1, correction=0), lambda x: x.std(-1)]),
    softmax=each([lambda x: x.softmax(-1), lambda x: (1000 * x).softmax(1)]),
    log_softmax=lambda x: x.log_softmax(-1),
    logsumexp=lambda x: x.logsumexp(-1),
    linear=lambda x: functional.linear(x[:, :2], torch.tensor(TABLE).to(x), torch.ones(5).to(x)),
    norm=lambda x: x.norm(dim=-1),
    matmul=lambda x: (x[:, :, None] @ x[:, None, :])[:, 1] + x @ torch.ones(5, 5, dtype=x.dtype),
)
def test_statistics_over_arms(function):
    check(function, rows(DOUBLE, SPECIAL), exact=False)
    check(function, rows(FLOAT, SPECIAL), exact=False)


@pytest.fixture(scope="module")
def argmax():
    return Kernel(lambda x: x.argmax(-1), torch.zeros(RUNS, 7, dtype=DOUBLE))


@settings(derandomize=True, deadline=None, database=None)
@given(row=st.lists(st.floats() | st.sampled_from(SPECIAL), min_size=7, max_size=7))
def test_argmax_takes_the_first_of_equals(argmax, row):
    x = torch.stack([torch.tensor(row, dtype=DOUBLE).roll(shift) for shift in range(RUNS)])
    assert torch.equal(argmax(x), x.argmax(-1))


def written_in_place(x, index):
    x = x.clone()
    x[:, 1:3] += 1
    x[:, 0] = index[:, 0]
    x.T[4].mul_(2)
    return x


def written_by_rows(x, index):
    x, runs = x.clone(), torch.arange(len(x))
    x[runs, index[:, 0]] += 1
    x[runs, index[:, 1] - 5] = 7
    return x.index_put((runs, index[:, 2]), x[:, 0], accumulate=True)


TABLE = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0], [9.0, 10.0]]


@cases(
    gather=lambda x, index: torch.cat([x.gather(-1, index[:, :1]), x.gather(1, index)], -1),
    scatter=lambda x, index: x.scatter(-1, index[:, :1], x[:, :1] * 2).scatter(1, index, 7),
    scatter_add=lambda x, index: x.scatter_add(-1, index, x[:, :3]),
    one_hot=lambda x, index: functional.one_hot(index[:, 0], num_classes=5),
    table=lambda x, index: torch.tensor(TABLE)[index - 2],
    columns=lambda x, index: x[:, [4, -1, 0]] + x.index_select(1, torch.tensor([1, 1, 2])),
    moves=lambda x, index: torch.cat([x.flip(-1), x[:, ::2], index, x.repeat(1, 2)], -1),
    roll=lambda x, index: x.roll(2, -1),
    split=lambda x, index: torch.cat([*x.split(2, -1)[::-1], *x.chunk(2, 1)], -1),
    unbind=lambda x, index: torch.stack(x.unbind(-1)[::-1], 1),
    reshape=lambda x, index: (x[:, :, None] + index[:, None]).mT.reshape(RUNS, -1),
    diagonal=lambda x, index: (x[:, :, None] * x[:, None]).diagonal(0, 1, 2) + torch.eye(5)[1],
    arange=lambda x, index: x * torch.arange(1, 11, 2),
    rows=lambda x, index: (x[:, :, None] * x[:, None, :2])[torch.arange(RUNS), index[:, 0] - 2],
    written_by_rows=written_by_rows,
    in_place=written_in_place,
)
def test_indexing_and_views(function):
    index = [batch[:, :3] for (batch,) in rows(LONG, [0, 1, 2, 3, 4])][::-1]
    values = rows(DOUBLE, [0.25 * n for n in range(-20, 20)])
    check(function, [(x, some) for (x,), some in zip(values, index, strict=True)])


@cases(
    gather=lambda x, index: x.gather(-1, index),
    scatter=lambda x, index: x.scatter(-1, index, 1.0),
)
def test_an_index_out_of_range_is_noticed(function):
    x, index = torch.zeros(RUNS, 5), torch.tensor([[0], [4], [5], [-1], [2**32], [1], [2], [3]] * 2)
    kernel = Kernel(function, x, torch.zeros_like(index))
    kernel(x, index)
    assert kernel.failed.tolist() == [False, False, True, True, True, False, False, False] * 2


@cases(
    sum=lambda x: x.sum(0),
    mean=lambda x: x - x.mean(),
    cumsum=lambda x: x.cumsum(0),
    flip=lambda x: x.flip(0),
    first=lambda x: x - x[0],
    shift=lambda x: torch.cat([x[1:], x[:1]]),
    product=lambda x: x.T @ x,
    run_number=lambda x: x + torch.arange(RUNS)[:, None],
    other_rows=lambda x: x[torch.arange(RUNS).flip(0), x[:, 0].long()],
    half=lambda x: x.half().float(),
    decimals=lambda x: x.round(decimals=2),
    reduce=lambda x: x.scatter_reduce(1, x.long(), x, "amax"),
)
def test_what_cannot_be_unrolled_says_so(function):
    with pytest.raises(UnsupportedError):
        Kernel(function, torch.zeros(RUNS, 5))

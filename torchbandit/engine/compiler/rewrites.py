"""Operations that the compilers lack, in terms of those that they have."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torchbandit.core import arithmetic

aten = torch.ops.aten

# Sorting by counting takes the square of this in comparisons.
MAX_SORTED = 256


def _clamp(x: Tensor, min: Any = None, max: Any = None) -> Tensor:  # noqa: A002
    for bound, extreme in ((min, torch.maximum), (max, torch.minimum)):
        if bound is not None:
            dtype = torch.result_type(x, bound)
            x = extreme(
                x, bound if isinstance(bound, Tensor) else x.new_full((), bound, dtype=dtype)
            )
    return x


def _exp(x: Tensor) -> Any:
    return arithmetic.exp(x) if x.dtype in arithmetic.FORMATS else NotImplemented


def _log(x: Tensor) -> Any:
    if x.dtype not in arithmetic.FORMATS:
        return NotImplemented
    subnormal = x < torch.finfo(x.dtype).tiny
    value = arithmetic.log((x * 2.0**64).where(subnormal, x))
    return _at_the_ends((value - 64 * math.log(2)).where(subnormal, value), x)


def _log1p(x: Tensor) -> Any:
    if x.dtype not in arithmetic.FORMATS:
        return NotImplemented
    return _at_the_ends(arithmetic.log1p(x), x + 1)


def _at_the_ends(logarithm: Tensor, x: Tensor) -> Tensor:
    special = x.where(x >= 0, torch.nan).where(x != 0, -torch.inf)
    return logarithm.where((x > 0) & (x < torch.inf), special)


def _first_extreme(extreme: Callable[..., Tensor]) -> Callable[..., Any]:
    def find(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        best = extreme(x, dim, keepdim=True)
        before = ((x == best) | (x != x)).cumsum(dim, dtype=torch.int32) == 0
        return extreme(x, dim, keepdim=keepdim), before.sum(dim, keepdim=keepdim)

    return find


def _index_of(extreme: Callable[..., Tensor]) -> Callable[..., Any]:
    def find(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        return NotImplemented if dim is None else _first_extreme(extreme)(x, dim, keepdim)[1]

    return find


def _mean(x: Tensor, dim: Any, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    total = x.sum(dim, keepdim, dtype=dtype)
    return total / (x.numel() // total.numel())


def _variance(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    deviations = x.double() - _mean(x.double(), dim, keepdim=True)
    total = (deviations * deviations).sum(dim, keepdim)
    freedom = x.numel() // total.numel() - (1 if correction is None else correction)
    return (total / max(freedom, 0)).to(x.dtype)


def _power(x: Tensor, exponent: float) -> Tensor:
    special: dict[float, Callable[[Tensor], Tensor]] = {
        2: lambda x: x * x,
        3: lambda x: x * x * x,
        0.5: torch.sqrt,
        -0.5: torch.rsqrt,
        -1: torch.reciprocal,
        -2: lambda x: (x * x).reciprocal(),
    }
    x = x.to(torch.result_type(x, exponent))
    known = exponent in special and (x.is_floating_point() or exponent > 0)
    return special[exponent](x) if known else NotImplemented


def _promoted(a: Any, b: Any) -> list[Tensor]:
    dtype = torch.result_type(a, b)
    return [
        x.to(dtype) if isinstance(x, Tensor) else torch.full((), x, dtype=dtype) for x in (a, b)
    ]


def _overshoots(rest: Tensor, b: Tensor) -> Tensor:
    """Say where a division by `b` that rounds towards zero, and leaves `rest`, has rounded up."""
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(a: Any, b: Any) -> Tensor:
    a, b = _promoted(a, b)
    rest = a.fmod(b)
    return torch.where(_overshoots(rest, b), rest + b, rest)


def _divide(a: Any, b: Any, *, rounding_mode: str | None = None) -> Any:
    """Python's `//`, by which 1 // 0.1 is 9 although 1 / 0.1 is 10."""
    if rounding_mode != "floor":
        return NotImplemented
    a, b = _promoted(a, b)
    rest = a.fmod(b)
    over = _overshoots(rest, b).to(a.dtype)
    if not a.is_floating_point():
        return a.div(b, rounding_mode="trunc") - over
    quotient = (a - rest) / b - over
    whole = quotient.floor() + (quotient - quotient.floor() > 0.5)
    return whole.where(quotient != 0, a / b * 0).where(b != 0, a / b)


def _index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """Pick along `dim` by an `index` of any shape."""
    # The index's axes go first, and the axis to pick from last.
    dim, new = dim % x.ndim, range(index.ndim)
    x = x.movedim(dim, -1).expand(*index.shape, *[-1] * x.ndim)
    index = index.long().reshape(*index.shape, *[1] * (x.ndim - len(new)))
    picked = x.gather(-1, index.expand(*x.shape[:-1], 1))[..., 0]
    return picked.movedim(tuple(new), tuple(dim + axis for axis in new))


def _index(x: Tensor, indices: list[Tensor | None]) -> Any:
    given = [(dim, index) for dim, index in enumerate(indices) if index is not None]
    if len(given) != 1:
        return NotImplemented
    ((dim, index),) = given
    return _index_select(x, dim, index.where(index >= 0, index + x.shape[dim]))


def _eye(n: int, m: int | None = None, *, dtype: Any = None, **_: Any) -> Tensor:
    diagonal = torch.arange(n)[:, None] == torch.arange(n if m is None else m)
    return diagonal.to(dtype or torch.get_default_dtype())


def _norm(x: Tensor, order: float = 2, dim: Any = None, keepdim: bool = False, **more: Any) -> Any:
    return (x * x).sum(dim, keepdim).sqrt() if order == 2 and not more else NotImplemented


def _split(x: Tensor, sizes: list[int], dim: int = 0) -> list[Tensor]:
    return [x.narrow(dim, sum(sizes[:part]), size) for part, size in enumerate(sizes)]


def _matrix_product(a: Tensor, b: Tensor) -> Tensor:
    return (a[..., None] * b[..., None, :, :]).sum(-2, dtype=a.dtype)


def _affine(bias: Tensor, a: Tensor, b: Tensor, **scales: float) -> Any:
    return NotImplemented if scales else bias + _matrix_product(a, b)


def _log_softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    shifted = x - x.amax(dim, keepdim=True)
    return shifted - shifted.exp().sum(dim, keepdim=True).log()


def _softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    weights = (x - x.amax(dim, keepdim=True)).exp()
    return weights / weights.sum(dim, keepdim=True)


def _scaled(operation: Callable[..., Tensor]) -> Callable[..., Any]:
    def apply(a: Tensor, b: Tensor, alpha: float = 1) -> Any:
        return NotImplemented if alpha == 1 else operation(a, _promoted(a, b)[1] * alpha)

    return apply


def _flip(x: Tensor, dims: list[int]) -> Tensor:
    for dim in dims:
        x = _index_select(x, dim, torch.arange(x.shape[dim] - 1, -1, -1, device=x.device))
    return x


def _repeat(x: Tensor, times: list[int]) -> Tensor:
    shape = (1,) * (len(times) - x.ndim) + tuple(x.shape)
    pairs = list(zip(times, shape, strict=True))
    spread = x.reshape([n for size in shape for n in (1, size)])
    return spread.expand([n for pair in pairs for n in pair]).reshape([a * b for a, b in pairs])


def _pad(x: Tensor, widths: list[int], value: float = 0) -> Any:
    if min(widths) < 0:
        return NotImplemented
    for dim, sides in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        shapes = ([*x.shape[:-dim], side, *x.shape[x.ndim - dim + 1 :]] for side in sides)
        before, after = (x.new_full(shape, value) for shape in shapes)
        x = torch.cat([part for part in (before, x, after) if part.shape[-dim]], -dim)
    return x


def _sort(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    """Count the entries that go before each. Equal ones keep their order, and NaN is highest."""
    if not x.ndim or x.shape[dim] > MAX_SORTED:
        return NotImplemented
    x = x.movedim(dim, -1)
    own, other, place = x[..., None], x[..., None, :], torch.arange(x.shape[-1], device=x.device)
    low, high = (own, other) if descending else (other, own)
    lower = (low < high) | (high.isnan() & ~low.isnan())
    equal = (own == other) | (own.isnan() & other.isnan())
    rank = (lower | (equal & (place < place[:, None]))).sum(-1)
    order = ((rank[..., None, :] == place[:, None]) * place).sum(-1)
    return x.gather(-1, order).movedim(-1, dim), order.movedim(-1, dim)


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any) -> Any:
    both = _sort(x, dim, largest)
    return both if both is NotImplemented else tuple(part.narrow(dim, 0, k) for part in both)


# Unrolled code moves its cells for these at no cost. Loops need them as indexing and views.
BY_INDEX: dict[Any, Callable[..., Any]] = {aten.flip.default: _flip, aten.repeat.default: _repeat}

REWRITES: dict[Any, Callable[..., Any]] = {
    aten._log_softmax.default: _log_softmax,
    aten._softmax.default: _softmax,
    aten.add.Scalar: _scaled(torch.add),
    aten.add.Tensor: _scaled(torch.add),
    aten.addmm.default: _affine,
    aten.argmax.default: _index_of(torch.amax),
    aten.argmin.default: _index_of(torch.amin),
    aten.bmm.default: _matrix_product,
    aten.clamp.default: _clamp,
    aten.clamp.Tensor: _clamp,
    aten.constant_pad_nd.default: _pad,
    aten.div.Scalar_mode: _divide,
    aten.div.Tensor_mode: _divide,
    aten.exp.default: _exp,
    aten.eye.default: _eye,
    aten.eye.m: _eye,
    aten.hardtanh.default: lambda x, low=-1, high=1: _clamp(x, low, high),
    aten.index.Tensor: _index,
    aten.index_select.default: lambda x, dim, index: _index_select(x, dim, index.reshape(-1)),
    aten.linalg_vector_norm.default: _norm,
    aten.log.default: _log,
    aten.log1p.default: _log1p,
    aten.max.dim: _first_extreme(torch.amax),
    aten.mean.dim: _mean,
    aten.min.dim: _first_extreme(torch.amin),
    aten.mm.default: _matrix_product,
    aten.pow.Tensor_Scalar: _power,
    aten.relu.default: lambda x: _clamp(x, 0),
    aten.remainder.Scalar: _remainder,
    aten.remainder.Scalar_Tensor: _remainder,
    aten.remainder.Tensor: _remainder,
    aten.sigmoid.default: lambda x: 1 / (1 + (x * -1.0).exp()),
    aten.sign.default: lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    aten.sort.default: _sort,
    aten.sort.stable: _sort,
    aten.split_with_sizes.default: _split,
    aten.sub.Scalar: _scaled(torch.sub),
    aten.sub.Tensor: _scaled(torch.sub),
    aten.topk.default: _topk,
    aten.var.correction: _variance,
}

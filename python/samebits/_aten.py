"""PyTorch's ATen operators, written with ours. The layers are in `_aten_layers`.

A lowering takes the operator's arguments, and the Layout of its result if it has a parameter `out`.
What it returns is cast and reshaped to that Layout, so it may ignore `keepdim` and `dtype`.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

import samebits as sb

from ._core import Array
from ._dtypes import DType, find_dtype
from ._errors import UnsupportedError, message

Function = Callable[..., Any]

_LOWERINGS: dict[str, Function] = {}
# The result's Layout already says what these ask for.
_PLACEMENT = ("dtype", "layout", "device", "pin_memory", "memory_format", "non_blocking")


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where a tensor's elements are in its storage."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: DType


def refusal(cause: str) -> UnsupportedError:
    return UnsupportedError(message(cause, "write it with other operators."))


@functools.cache
def dtype_of(dtype: Any) -> DType:
    found = find_dtype(str(dtype).removeprefix("torch."))
    if found is None:
        raise refusal(f"there is no {dtype}")
    return found


def conformed(value: Any, layout: Any) -> Any:
    """A number fills the result, and None stands for zeros."""
    if isinstance(layout, list):
        return list(map(conformed, value or [None] * len(layout), layout))
    if layout is None:
        return None
    if not isinstance(value, Array):
        return sb.full(
            layout.shape, _wrapped(0 if value is None else value, layout.dtype), layout.dtype
        )
    if sb.isdtype(value.dtype, "complex floating") and not sb.isdtype(
        layout.dtype, ("bool", "complex floating")
    ):
        value = sb.real(value)
    return value.astype(layout.dtype).reshape(layout.shape)


def name_of(target: Any) -> str | None:
    """Without the overload, and without the namespace if that is ATen's."""
    if not isinstance(target, torch._ops.OpOverload):
        return None
    return str(target.overloadpacket).removeprefix("aten.")


def lowering_of(target: Any) -> Function | None:
    """A function of the positional arguments, the keyword arguments and the result's Layout."""
    name = name_of(target)
    if name is None or target._schema.is_mutable:
        return None
    return _LOWERINGS.get(f"{name}.{target._overloadname}") or _LOWERINGS.get(name)


def lowers(names: str) -> Callable[[Function], Function]:
    """Registers a function for operators. A name without an overload stands for them all."""

    def register(function: Function) -> Function:
        takes_layout = "out" in inspect.signature(function).parameters

        def lowering(args: Sequence[Any], kwargs: dict[str, Any], layout: Any) -> Any:
            options = {key: value for key, value in kwargs.items() if key not in _PLACEMENT}
            if takes_layout:
                options["out"] = layout[0] if isinstance(layout, list) else layout
            return conformed(function(*args, **options), layout)

        _LOWERINGS.update(dict.fromkeys(names.split(), lowering))
        return function

    return register


def working_dtype(dtype: DType) -> DType:
    return sb.float32 if dtype in (sb.float16, sb.bfloat16) else dtype


def widened(x: Array) -> Array:
    return x.astype(working_dtype(x.dtype))


def _wrapped(number: Any, dtype: DType) -> Any:
    """PyTorch truncates and wraps a number that an integer dtype does not hold."""
    if not sb.isdtype(dtype, "integral"):
        return number
    limits = sb.iinfo(dtype)
    return (int(number) - limits.min) % (1 << limits.bits) + limits.min


def _operand(x: Any, dtype: DType) -> Any:
    if isinstance(x, Array):
        return x.astype(dtype)
    return _wrapped(x, dtype) if isinstance(x, int) and not isinstance(x, bool) else x


# Elementwise operators compute in the dtype of their result, or in float32 for a half type.


def _pointwise(names: str, function: Function) -> None:
    @lowers(names)
    def _(*args: Any, out: Layout, **options: Any) -> Array:
        return function(*(_operand(x, working_dtype(out.dtype)) for x in args), **options)


def _comparison(name: str, function: Function) -> None:
    def example(x: Any) -> Any:
        if not isinstance(x, Array):
            return x
        return torch.empty((1,) * min(x.ndim, 1), dtype=getattr(torch, x.dtype.name), device="meta")

    @lowers(name)
    def _(a: Any, b: Any) -> Array:
        dtype = dtype_of(torch.result_type(example(a), example(b)))
        return function(_operand(a, dtype), _operand(b, dtype))


def _scaled(x: Any, alpha: Any) -> Any:
    return x if alpha == 1 else x * alpha


def _fmod(a: Any, b: Any) -> Array:
    rest = sb.remainder(a, b)
    if sb.isdtype(rest.dtype, "integral"):
        return sb.where((rest != 0) & ((a < 0) != (b < 0)), rest - b, rest)
    return sb.copysign(sb.remainder(abs(a), abs(b)), a)


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return sb.divide(a, b)
    if rounding_mode == "floor":
        return sb.floor_divide(a, b)
    if sb.isdtype(sb.result_type(a, b), "integral"):
        return (a - _fmod(a, b)) // b
    return sb.trunc(a / b)


def _clamp(x: Array, low: Any = None, high: Any = None) -> Array:
    x = x if low is None else sb.maximum(x, low)
    return x if high is None else sb.minimum(x, high)


def _round(x: Array, decimals: int = 0) -> Array:
    scale = 10.0 ** abs(decimals)
    if decimals == 0:
        return sb.round(x)
    return sb.round(x * scale) / scale if decimals > 0 else sb.round(x / scale) * scale


def _elu(x: Array, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Array:
    return sb.where(x > 0, x * scale, sb.expm1(x * input_scale) * (alpha * scale))


for _name in (
    *("acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and", "bitwise_or"),
    *("bitwise_left_shift", "bitwise_right_shift", "bitwise_xor", "ceil", "copysign", "cos"),
    *("cosh", "erf", "exp", "expm1", "floor", "floor_divide", "hypot", "log", "log10", "log1p"),
    *("log2", "logaddexp", "maximum", "minimum", "nextafter", "pow", "reciprocal", "remainder"),
    *("sin", "sinh", "sqrt", "tan", "tanh", "trunc"),
):
    _pointwise(_name, getattr(sb, _name))
for _name in ("abs", "isinf", "isnan", "signbit"):
    lowers(_name)(getattr(sb, _name))
for _name in ("logical_and", "logical_not", "logical_or", "logical_xor"):
    _pointwise(_name, getattr(sb, _name))
for _name in ("gelu", "relu", "sigmoid", "silu"):
    _pointwise(_name, getattr(sb.nn, _name))
_pointwise("add", lambda a, b, alpha=1: sb.add(a, _scaled(b, alpha)))
_pointwise("sub", lambda a, b, alpha=1: sb.subtract(a, _scaled(b, alpha)))
_pointwise("mul", sb.multiply)
_pointwise("div", _divide)
_pointwise("fmod", _fmod)
_pointwise("neg", sb.negative)
_pointwise("bitwise_not", sb.bitwise_invert)
_pointwise("__lshift__", sb.bitwise_left_shift)
_pointwise("__rshift__", sb.bitwise_right_shift)
_pointwise("rsqrt", lambda x: 1 / sb.sqrt(x))
_pointwise("exp2", lambda x: sb.pow(2.0, x))
_pointwise("sign", lambda x: sb.where(x > 0, 1, sb.where(x < 0, -1, 0)))
_pointwise("round", _round)
_pointwise("clamp", _clamp)
_pointwise("hardtanh", lambda x, low=-1, high=1: _clamp(x, low, high))
_pointwise("leaky_relu", lambda x, slope=0.01: sb.where(x > 0, x, x * slope))
_pointwise("elu", _elu)
_pointwise("fmax", lambda a, b: sb.where((a > b) | sb.isnan(b), a, b))
_pointwise("fmin", lambda a, b: sb.where((a < b) | sb.isnan(b), a, b))
_comparison("eq", sb.equal)
_comparison("ne", sb.not_equal)
_comparison("lt", sb.less)
_comparison("le", sb.less_equal)
_comparison("gt", sb.greater)
_comparison("ge", sb.greater_equal)
lowers("where.self")(lambda c, a, b, *, out: sb.where(c, *(_operand(x, out.dtype) for x in (a, b))))
lowers("_conj _conj_physical conj_physical")(sb.conj)
lowers("_neg_view")(sb.negative)
lowers("complex")(sb.make_complex)
lowers("polar")(lambda r, angle: sb.make_complex(r * sb.cos(angle), r * sb.sin(angle)))
lowers("view_as_complex")(lambda x: sb.make_complex(x[..., 0], x[..., 1]))
lowers("view_as_real")(lambda x: sb.stack([sb.real(x), sb.imag(x)], -1))

# Creation.

lowers("zeros zeros_like new_zeros empty empty_like new_empty empty_strided")(lambda *_: 0)
lowers("empty_permuted new_empty_strided _assert_tensor_metadata")(lambda *_, **__: 0)
lowers("ones ones_like new_ones")(lambda *_: 1)
lowers("full full_like new_full fill.Scalar scalar_tensor")(lambda *args: args[-1])


@lowers("arange")
def _(*bounds: float, out: Layout) -> Array:
    if sb.isdtype(out.dtype, "integral"):
        bounds = tuple(map(int, bounds))
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    count = out.shape[0]
    return sb.arange(start, start + (count + 1) * step, step, out.dtype)[:count]


# Views and moves.


def _along(axis: int, x: Array, subscript: Any) -> tuple[Any, ...]:
    return (slice(None),) * (axis % x.ndim) + (subscript,)


def _assigned(x: Array, key: Any, values: Any) -> Array:
    x = x.copy()
    x[key] = _operand(values, x.dtype)
    return x


def _positions(x: Array) -> Array:
    return sb.arange(x.size).reshape(x.shape)


def with_an_axis(x: Array) -> Array:
    """PyTorch lets axis 0 or -1 name the one element of a tensor without axes."""
    return x.reshape(x.shape or 1)


lowers(
    "view.default _unsafe_view _reshape_alias squeeze unsqueeze alias detach clone lift_fresh_copy "
    "_to_copy prims.convert_element_type view_copy.default"
)(lambda x, *_: x)
lowers("view.dtype")(lambda x, _, *, out: sb.bitcast(x, out.dtype))
lowers("expand")(lambda x, _, *, out, implicit=False: sb.broadcast_to(x, out.shape))
lowers("copy fill.Tensor")(lambda _, source, *__, out: sb.broadcast_to(source, out.shape))
lowers("permute")(lambda x, axes: sb.permute_dims(x, axes))
lowers("t")(lambda x: x.T)
lowers("transpose")(lambda x, first, second: sb.swapaxes(with_an_axis(x), first, second))
lowers("flip")(lambda x, axes: sb.flip(with_an_axis(x), axes))
lowers("roll")(lambda x, shifts, axes=(): sb.roll(x, shifts, axes or None))
lowers("repeat")(sb.tile)
lowers("tril")(sb.tril)
lowers("triu")(sb.triu)
lowers("select")(lambda x, axis, index: x[_along(axis, x, index)])
lowers("select_scatter")(lambda x, y, axis, index: _assigned(x, _along(axis, x, index), y))


@lowers("slice")
def _(x: Array, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1) -> Array:
    return x[_along(axis, x, slice(start, stop, step))]


@lowers("slice_scatter")
def _(x: Array, y: Array, axis: int = 0, start: Any = None, stop: Any = None, step: int = 1) -> Any:
    return _assigned(x, _along(axis, x, slice(start, stop, step)), y)


@lowers("split_with_sizes")
def _(x: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    return sb.split(x, [sum(sizes[:count]) for count in range(1, len(sizes))], axis)


@lowers("cat")
def _(parts: Sequence[Array], axis: int = 0, *, out: Layout) -> Array | None:
    kept = [part.astype(out.dtype) for part in parts if part.size > 0]
    return sb.concat(kept, axis) if kept else None


@lowers("diagonal")
def _diagonal(x: Array, offset: int = 0, first: int = 0, second: int = 1) -> Array:
    return sb.linalg.diagonal(sb.moveaxis(x, (first, second), (-2, -1)), offset=offset)


@lowers("diagonal_scatter")
def _(x: Array, y: Array, *where: int) -> Array:
    return _assigned(x.flatten(), _diagonal(_positions(x), *where), y)


@lowers("unfold")
def unfold(x: Array, axis: int, size: int, step: int) -> Array:
    """The windows along an axis, each on a new last axis."""
    x = with_an_axis(x)
    shape, strides = list(x.shape), [1] * x.ndim
    for each in reversed(range(x.ndim - 1)):
        strides[each] = strides[each + 1] * shape[each + 1]
    inner = strides[axis]
    shape[axis], strides[axis] = (shape[axis] - size) // step + 1, inner * step
    return sb.as_strided(x, [*shape, size], [*strides, inner])


@lowers("constant_pad_nd")
def pad(x: Array, widths: Sequence[int], value: float = 0) -> Array:
    """`widths` runs from the last axis backward, and a negative one removes elements."""
    pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim][::-1]
    x = sb.pad(x, [(max(a, 0), max(b, 0)) for a, b in pairs], _wrapped(value, x.dtype))
    return x[tuple(slice(max(-a, 0), b if b < 0 else None) for a, b in pairs)]


def _storage_order(layout: Layout) -> list[int]:
    """The axes from the outermost in. Their elements must fill a run of the storage."""
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])
    dense = 1
    for axis in reversed(order):
        if layout.shape[axis] > 1 and layout.strides[axis] != dense:
            raise refusal("as_strided of a tensor whose storage has gaps")
        dense *= layout.shape[axis]
    return order


@lowers("as_strided")
def _as_strided(
    base: Array, layout: Layout, shape: Any, strides: Any, offset: Any = None, *, source: Layout
) -> Array:
    start = (source.offset if offset is None else offset) - layout.offset
    return sb.as_strided(sb.permute_dims(base, _storage_order(layout)), shape, strides, start)


@lowers("as_strided_scatter")
def _(x: Array, layout: Layout, y: Array, *view: Any, source: Layout) -> Array:
    return _assigned(x.flatten(), _as_strided(_positions(x), layout, *view, source=source), y)


# Gathers and scatters.


def _not_wrapping(indices: Array, extent: int) -> Array:
    """Most of PyTorch's operators refuse a negative index, which for us counts from the end."""
    return sb.where(indices < 0, extent, indices.astype(sb.int64))


@lowers("index_select")
def _index_select(x: Array, axis: int, indices: Array) -> Array:
    x = with_an_axis(x)
    return sb.take(x, _not_wrapping(indices, x.shape[axis]), axis)


@lowers("gather")
def gather(x: Array, axis: int, indices: Array, sparse_grad: bool = False) -> Array:
    if indices.size == 0:  # Then it may have any rank.
        return sb.zeros(indices.shape, x.dtype)
    x, indices = with_an_axis(x), with_an_axis(indices)
    corner = [slice(extent) for extent in indices.shape]
    corner[axis] = slice(None)
    return sb.take_along_axis(x[tuple(corner)], _not_wrapping(indices, x.shape[axis]), axis)


def _key(indices: Sequence[Array | None]) -> tuple[Any, ...]:
    masks = (sb.bool, sb.uint8)
    return tuple(
        slice(None) if index is None else index.astype(sb.bool) if index.dtype in masks else index
        for index in indices
    )


def _added(x: Array, positions: Array, values: Array) -> Array:
    values = sb.broadcast_to(values, positions.shape).flatten()
    return sb.scatter_add(x.flatten(), positions.flatten(), values)


def _spread(mask: Array, values: Array, axis: int, is_wrong_count: Array | bool) -> Array:
    """Gives each true element the next value along an axis, with no shape that depends on data.

    A wrong count of values is an index out of range.
    """
    if values.shape[axis] == 0:
        values = values.sum(axis, values.dtype, keepdims=True)
    ranks = sb.where(mask, sb.cumsum(mask).reshape(mask.shape) - 1, 0)
    ranks = ranks if values.shape[axis] > 1 else sb.zeros_like(ranks)
    return sb.take(values, sb.where(is_wrong_count, values.shape[axis], ranks), axis)


lowers("embedding")(lambda table, indices, *_: _index_select(table, 0, indices))
lowers("index.Tensor _unsafe_index")(lambda x, indices: x[_key(indices)])


@lowers("index_put _unsafe_index_put")
def _(x: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False) -> Array:
    mask = _key(indices)[-1]
    if all(index is None for index in indices[:-1]) and getattr(mask, "dtype", None) is sb.bool:
        axis = len(indices) - 1
        rank = x.ndim - mask.ndim + 1
        values = values.reshape(*[1] * (rank - values.ndim), *values.shape)
        count = values.shape[axis]
        values = _spread(mask, values, axis, count != 1 and mask.sum() != count)
        mask = mask.reshape(*mask.shape, *[1] * (rank - 1 - axis))
        return sb.where(mask, x + values if accumulate else values, x)
    if accumulate:
        return _added(x, _positions(x)[_key(indices)], values)
    return _assigned(x, _key(indices), values)


def _corner(values: Any, indices: Array) -> Any:
    return values[tuple(map(slice, indices.shape))] if getattr(values, "ndim", 0) else values


@lowers("scatter.src scatter.value")
def _(x: Array, axis: int, indices: Array, values: Any) -> Array:
    return _assigned(x.flatten(), gather(_positions(x), axis, indices), _corner(values, indices))


@lowers("scatter_add")
def _(x: Array, axis: int, indices: Array, values: Array) -> Array:
    return _added(x, gather(_positions(x), axis, indices), _corner(values, indices))


@lowers("masked_scatter")
def _(x: Array, mask: Array, source: Array, *, out: Layout) -> Array:
    mask = sb.broadcast_to(mask, out.shape)
    return sb.where(mask, _spread(mask, source.flatten(), 0, mask.sum() > source.size), x)


# Reductions, prefixes and orders.


def axes_of(x: Array, axes: Any) -> Any:
    return None if x.ndim == 0 or axes is None or axes == [] else axes


def _reduction(names: str, function: Function, casts: bool = False) -> None:
    @lowers(names)
    def _(x: Array, axes: Any = None, keepdim: bool = False, *, out: Layout) -> Array:
        return function(x.astype(out.dtype) if casts else x, axes_of(x, axes))


_reduction("sum", sb.sum, casts=True)
_reduction("prod", sb.prod, casts=True)
_reduction("mean", sb.mean, casts=True)
_reduction("amax max.default", sb.max)
_reduction("amin min.default", sb.min)
_reduction("argmax", sb.argmax)
_reduction("argmin", sb.argmin)
_reduction("max.dim", lambda x, axis: (sb.max(x, axis), sb.argmax(x, axis)))
_reduction("min.dim", lambda x, axis: (sb.min(x, axis), sb.argmin(x, axis)))
lowers("any")(lambda x, axes=None, keepdim=False: sb.any(x, axes if x.ndim else None))
lowers("all")(lambda x, axes=None, keepdim=False: sb.all(x, axes if x.ndim else None))
lowers("cumsum")(lambda x, axis, *, out: sb.cumsum(with_an_axis(x), axis, out.dtype))
lowers("cumprod")(lambda x, axis, *, out: sb.cumprod(with_an_axis(x), axis, out.dtype))


@lowers("var.correction")
def _variance(x: Array, axes: Any = None, correction: Any = None, keepdim: bool = False) -> Array:
    return sb.var(x, axes_of(x, axes), correction=1 if correction is None else correction)


@lowers("var_mean.correction")
def _(x: Array, axes: Any = None, **options: Any) -> tuple[Array, Array]:
    return _variance(x, axes, **options), sb.mean(x, axes_of(x, axes))


@lowers("linalg_vector_norm")
def _(x: Array, order: float = 2, axes: Any = None, keepdim: bool = False, *, out: Layout) -> Array:
    wide = x.astype(sb.result_type(x, out.dtype))
    return sb.linalg.vector_norm(wide, axis=axes_of(x, axes), ord=order)


@lowers("sort.default sort.stable")
def _sort(x: Array, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    x = with_an_axis(x)
    if descending:
        return sb.top_k(x, x.shape[dim], dim)  # As in PyTorch, NaN then comes first.
    order = sb.argsort(x, axis=dim)
    return [sb.take_along_axis(x, order, dim), order]


@lowers("topk")
def _(x: Array, k: int, axis: int = -1, largest: bool = True, ordered: bool = True) -> Any:
    if largest:
        return sb.top_k(with_an_axis(x), k, axis)
    return [each[_along(axis, each, slice(k))] for each in _sort(x, axis)]

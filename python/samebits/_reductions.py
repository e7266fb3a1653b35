"""Reductions, prefixes and products, in the orders that docs/numerics.md defines."""

from __future__ import annotations

from . import _core
from ._core import Array
from ._dtypes import DTypeLike
from ._errors import ArgumentError, message
from ._types import ArrayLike, Axes


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum over axes, by default all. Bools and integers widen to 64 bits."""
    return _core.sum(x, axis, keepdims, dtype)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product over axes, by default all. Bools and integers widen to 64 bits."""
    return _core.prod(x, axis, keepdims, dtype)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element over axes: NaN if any is."""
    return _core.max(x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element over axes: NaN if any is."""
    return _core.min(x, axis, keepdims)


def argmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, else of the first maximum."""
    return _core.argmax(x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, else of the first minimum."""
    return _core.argmin(x, axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether any element over axes is non-zero."""
    return _core.any(x, axis, keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every element over axes is non-zero."""
    return _core.all(x, axis, keepdims)


def mean(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The mean over axes, after a cast to `dtype` if there is one. Integers give float32."""
    return _core.mean(x if dtype is None else _core.astype(x, dtype), axis, keepdims)


def _correction(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ArgumentError(message("correction and ddof mean the same.", "pass only one of them."))
    return correction or ddof


def var(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Array:
    """The variance over axes. It divides by the count minus `correction` or `ddof`."""
    return _core.var(x, axis, keepdims, _correction(correction, ddof))


def std(
    x: ArrayLike,
    /,
    axis: Axes = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    ddof: float = 0,
) -> Array:
    """The standard deviation over axes. It divides by the count minus `correction` or `ddof`."""
    return _core.std(x, axis, keepdims, _correction(correction, ddof))


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Prefix sums along an axis, optional for a vector. `include_initial` puts 0 first."""
    return _core.cumulative_sum(x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Prefix products along an axis, optional for a vector. `include_initial` puts 1 first."""
    return _core.cumulative_prod(x, axis, dtype, include_initial)


def cumulative_max(x: ArrayLike, /, axis: int | None = None) -> Array:
    """Prefix maxima along an axis, optional for a vector."""
    return _core.cumulative_max(x, axis)


def cumulative_min(x: ArrayLike, /, axis: int | None = None) -> Array:
    """Prefix minima along an axis, optional for a vector."""
    return _core.cumulative_min(x, axis)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """NumPy's `cumulative_sum`: without an axis, it flattens the array."""
    return cumulative_sum(_core.reshape(x, -1) if axis is None else x, axis, dtype=dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """NumPy's `cumulative_prod`: without an axis, it flattens the array."""
    return cumulative_prod(_core.reshape(x, -1) if axis is None else x, axis, dtype=dtype)


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 @ x2`: multiplies the last two axes and broadcasts the others."""
    return _core.matmul(x1, x2)

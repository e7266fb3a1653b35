"""Reductions, prefixes and products, in the orders that docs/numerics.md defines."""

from __future__ import annotations

from collections.abc import Sequence

from . import _core
from ._core import Array
from ._dtypes import DTypeLike
from ._errors import ArgumentError, message
from ._types import ArrayLike, Axes


def sum(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The sum over axes, by default all. Bools and integers widen to 64 bits.

    >>> print(sb.sum([[1, 2], [3, 4]], axis=0))
    [4 6]
    """
    return _core.sum(x, axis, keepdims, dtype)


def prod(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The product over axes, by default all. Bools and integers widen to 64 bits.

    >>> print(sb.prod([[1, 2], [3, 4]]))
    24
    """
    return _core.prod(x, axis, keepdims, dtype)


def max(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The largest element over axes: NaN if any is.

    >>> print(sb.max([[1, 2], [3, 4]], axis=1))
    [2 4]
    """
    return _core.max(x, axis, keepdims)


def min(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The smallest element over axes: NaN if any is.

    >>> print(sb.min([2.0, sb.nan]))
    nan
    """
    return _core.min(x, axis, keepdims)


def argmax(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, else of the first maximum.

    >>> print(sb.argmax([1, 5, 5]))
    1
    """
    return _core.argmax(x, axis, keepdims)


def argmin(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """The position of the first NaN, else of the first minimum.

    >>> print(sb.argmin([4, 2, 2]))
    1
    """
    return _core.argmin(x, axis, keepdims)


def any(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether any element over axes is non-zero.

    >>> print(sb.any([0, 3]))
    True
    """
    return _core.any(x, axis, keepdims)


def all(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """Whether every element over axes is non-zero.

    >>> print(sb.all([0, 3]))
    False
    """
    return _core.all(x, axis, keepdims)


def count_nonzero(x: ArrayLike, /, axis: Axes = None, *, keepdims: bool = False) -> Array:
    """How many elements over axes are non-zero.

    >>> print(sb.count_nonzero([0, 3, 4]))
    2
    """
    return _core.count_nonzero(x, axis, keepdims)


def mean(
    x: ArrayLike, /, axis: Axes = None, dtype: DTypeLike | None = None, *, keepdims: bool = False
) -> Array:
    """The mean over axes, after a cast to `dtype` if there is one. Integers give float32.

    >>> print(sb.mean([1, 2]))
    1.5
    """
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
    """The variance over axes. It divides by the count minus `correction` or `ddof`.

    >>> print(sb.var([1, 3], correction=1))
    2.0
    """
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
    """The standard deviation over axes. It divides by the count minus `correction` or `ddof`.

    >>> print(sb.std([1, 5]))
    2.0
    """
    return _core.std(x, axis, keepdims, _correction(correction, ddof))


def cumulative_sum(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Prefix sums along an axis, optional for a vector. `include_initial` puts 0 first.

    >>> print(sb.cumulative_sum([1, 2, 3], include_initial=True))
    [0 1 3 6]
    """
    return _core.cumulative_sum(x, axis, dtype, include_initial)


def cumulative_prod(
    x: ArrayLike,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """Prefix products along an axis, optional for a vector. `include_initial` puts 1 first.

    >>> print(sb.cumulative_prod([2, 3, 4]))
    [ 2  6 24]
    """
    return _core.cumulative_prod(x, axis, dtype, include_initial)


def cumulative_max(x: ArrayLike, /, axis: int | None = None) -> Array:
    """Prefix maxima along an axis, optional for a vector.

    >>> print(sb.cumulative_max([1, 3, 2]))
    [1 3 3]
    """
    return _core.cumulative_max(x, axis)


def cumulative_min(x: ArrayLike, /, axis: int | None = None) -> Array:
    """Prefix minima along an axis, optional for a vector.

    >>> print(sb.cumulative_min([3, 1, 2]))
    [3 1 1]
    """
    return _core.cumulative_min(x, axis)


def cumsum(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """NumPy's `cumulative_sum`: without an axis, it flattens the array.

    >>> print(sb.cumsum([[1, 2], [3, 4]]))
    [ 1  3  6 10]
    """
    return cumulative_sum(_core.reshape(x, -1) if axis is None else x, axis, dtype=dtype)


def cumprod(x: ArrayLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
    """NumPy's `cumulative_prod`: without an axis, it flattens the array.

    >>> print(sb.cumprod([[1, 2], [3, 4]]))
    [ 1  2  6 24]
    """
    return cumulative_prod(_core.reshape(x, -1) if axis is None else x, axis, dtype=dtype)


def diff(
    x: ArrayLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Array:
    """Subtracts each element from the next, `n` times over, after joining values to the ends.

    >>> print(sb.diff([1, 4, 9], prepend=0))
    [1 3 5]
    """
    return _core.diff(x, axis, n, prepend, append)


def matmul(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """`x1 @ x2`: multiplies the last two axes and broadcasts the others.

    >>> print(sb.matmul([[1, 2], [3, 4]], [10, 1]))
    [12 34]
    """
    return _core.matmul(x1, x2)


def tensordot(
    x1: ArrayLike, x2: ArrayLike, /, axes: int | Sequence[int | Sequence[int]] = 2
) -> Array:
    """Contracts the last `axes` axes of `x1` with the first of `x2`, or two lists of axes.

    >>> print(sb.tensordot([[1, 2], [3, 4]], [10, 1], axes=([0], [0])))
    [13 24]
    """
    if not isinstance(axes, Sequence):
        return _core.tensordot(x1, x2, axes)
    if len(axes) != 2:
        raise ArgumentError(
            message(f"tensordot: axes is {axes!r}.", "pass a count, or the axes of each operand.")
        )
    return _core.tensordot(x1, x2, *axes)


def vecdot(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """Contracts one axis of `conj(x1)` and `x2`, and broadcasts the others.

    >>> print(sb.vecdot([[1, 2], [3, 4]], [10, 1]))
    [12 34]
    """
    return _core.vecdot(x1, x2, axis)


def einsum(subscripts: str, /, *operands: ArrayLike, optimize: object = None) -> Array:
    """NumPy's `einsum`, computed by `matmul` on pairs of operands.

    The order of the pairs follows from the subscripts alone, so `optimize` changes nothing.

    >>> print(sb.einsum("ii", [[1, 2], [3, 4]]))
    5
    >>> print(sb.einsum("...j,j->...", [[1, 2], [3, 4]], [10, 1]))
    [12 34]
    """
    return _core.einsum(subscripts, operands)

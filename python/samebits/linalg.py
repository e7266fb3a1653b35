"""Products, norms and diagonals. There are no factorisations."""

from __future__ import annotations

from . import _core
from ._core import Array
from ._creation import within_int64
from ._dtypes import DTypeLike
from ._errors import ArgumentError, message
from ._reductions import matmul, tensordot, vecdot
from ._types import ArrayLike, Axes
from ._views import matrix_transpose

__all__ = [
    "cross",
    "diagonal",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_transpose",
    "outer",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of three elements along `axis`. The other axes broadcast.

    >>> print(sb.linalg.cross([1, 0, 0], [0, 1, 0]))
    [0 0 1]
    """
    return _core.cross(x1, x2, axis)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The product of each element of one vector with each of another.

    >>> print(sb.linalg.outer([1, 2], [3, 4]))
    [[3 4]
     [6 8]]
    """
    return _core.outer(x1, x2)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of the last two axes, which is above the main one when `offset` is positive.

    >>> print(sb.linalg.diagonal([[1, 2], [3, 4]]))
    [1 4]
    """
    return _core.diagonal(x, within_int64(offset))


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of the last two axes.

    >>> print(sb.linalg.trace([[1, 2], [3, 4]]))
    5
    """
    return _core.trace(x, within_int64(offset), dtype)


def matrix_power(x: ArrayLike, n: int, /) -> Array:
    """The product of `n` copies of a square matrix, or of `-n` of its inverse.

    >>> print(sb.linalg.matrix_power([[1, 1], [1, 0]], 10))
    [[89 55]
     [55 34]]
    """
    return _core.matrix_power(x, n)


def vector_norm(
    x: ArrayLike, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over axes.

    Order 0 counts the elements that are not zero, and an infinite order takes the extreme.

    >>> print(sb.linalg.vector_norm([3, 4]))
    5.0
    """
    return _core.vector_norm(x, axis, keepdims, ord)


def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: float | str | None = "fro"
) -> Array:
    """A norm of the last two axes: "fro", "nuc", or of order 1, 2 or inf, or their negatives.

    >>> print(sb.linalg.matrix_norm([[1, 2], [3, 4]], ord=1))
    6.0
    """
    if ord == "nuc":
        return _core.nuclear_norm(x, keepdims)
    if isinstance(ord, str) and ord != "fro":
        raise ArgumentError(
            message(f"matrix_norm: there is no norm {ord!r}.", 'use "fro", "nuc" or a number.')
        )
    return _core.matrix_norm(x, keepdims, None if isinstance(ord, str) else ord)

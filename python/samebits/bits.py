"""The bits of integers, at the width of their dtype. Every result has the dtype of `x`."""

from . import _core
from ._core import Array
from ._types import ArrayLike

__all__ = ["clz", "ctz", "extract", "insert", "popcount", "reverse", "rotl", "rotr"]


def popcount(x: ArrayLike, /) -> Array:
    """The number of set bits.

    >>> print(sb.bits.popcount([7, -1]))
    [ 3 64]
    """
    return _core.popcount(x)


def clz(x: ArrayLike, /) -> Array:
    """The number of leading zeros: the width for 0.

    >>> print(sb.bits.clz(np.uint8([1, 0])))
    [7 8]
    """
    return _core.clz(x)


def ctz(x: ArrayLike, /) -> Array:
    """The number of trailing zeros: the width for 0.

    >>> print(sb.bits.ctz(np.uint8([8, 0])))
    [3 8]
    """
    return _core.ctz(x)


def reverse(x: ArrayLike, /) -> Array:
    """The bits in the opposite order.

    >>> print(sb.bits.reverse(np.uint8([1, 3])))
    [128 192]
    """
    return _core.reverse(x)


def rotl(x: ArrayLike, /, count: ArrayLike) -> Array:
    """Rotates left, by the count modulo the width.

    >>> print(sb.bits.rotl(np.uint8([129]), 1))
    [3]
    """
    return _core.rotl(x, count)


def rotr(x: ArrayLike, /, count: ArrayLike) -> Array:
    """Rotates right, by the count modulo the width.

    >>> print(sb.bits.rotr(np.uint8([3]), 1))
    [129]
    """
    return _core.rotr(x, count)


def extract(x: ArrayLike, /, offset: ArrayLike, width: ArrayLike) -> Array:
    """The `width` bits from bit `offset` up, extended with zeros. Bits past the top read as 0.

    >>> print(sb.bits.extract([0x1F2], 4, 4))
    [15]
    """
    return _core.extract(x, offset, width)


def insert(x: ArrayLike, /, value: ArrayLike, offset: ArrayLike, width: ArrayLike) -> Array:
    """Replaces the bits that `extract` would read by the low bits of `value`.

    >>> print(sb.bits.insert([1], 3, 4, 2))
    [49]
    """
    return _core.insert(x, value, offset, width)

"""The bits of integers, at the width of their dtype. Every result has the dtype of `x`."""

from . import _core
from ._core import Array
from ._types import ArrayLike

__all__ = ["clz", "ctz", "extract", "insert", "popcount", "reverse", "rotl", "rotr"]


def popcount(x: ArrayLike, /) -> Array:
    """The number of set bits."""
    return _core.popcount(x)


def clz(x: ArrayLike, /) -> Array:
    """The number of leading zeros: the width for 0."""
    return _core.clz(x)


def ctz(x: ArrayLike, /) -> Array:
    """The number of trailing zeros: the width for 0."""
    return _core.ctz(x)


def reverse(x: ArrayLike, /) -> Array:
    """The bits in the opposite order."""
    return _core.reverse(x)


def rotl(x: ArrayLike, /, count: ArrayLike) -> Array:
    """Rotates left, by the count modulo the width."""
    return _core.rotl(x, count)


def rotr(x: ArrayLike, /, count: ArrayLike) -> Array:
    """Rotates right, by the count modulo the width."""
    return _core.rotr(x, count)


def extract(x: ArrayLike, /, offset: ArrayLike, width: ArrayLike) -> Array:
    """The `width` bits from bit `offset` up, extended with zeros. Bits past the top read as 0."""
    return _core.extract(x, offset, width)


def insert(x: ArrayLike, /, value: ArrayLike, offset: ArrayLike, width: ArrayLike) -> Array:
    """Replaces the bits that `extract` would read by the low bits of `value`."""
    return _core.insert(x, value, offset, width)

"""Element types and their limits."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, TypeAlias

import numpy as np

from . import _core
from ._errors import ArgumentError, ArgumentTypeError, message


class DType:
    """The type of an array's elements. It compares equal to NumPy's dtype and to its name."""

    __slots__ = ("_position", "itemsize", "name")

    def __init__(self, position: int, name: str, itemsize: int) -> None:
        self._position = position
        self.name = name
        self.itemsize = itemsize

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's dtype, by which NumPy accepts this object. bfloat16 needs ml_dtypes."""
        found = numpy_dtype(self)
        if found is None:
            raise ArgumentTypeError(message("NumPy has no bfloat16.", "install ml_dtypes."))
        return found

    def __eq__(self, other: object) -> bool:
        return self is (other if isinstance(other, DType) else find_dtype(other))

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"samebits.{self.name}"

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return to_dtype, (self.name,)


DTypeLike: TypeAlias = DType | np.dtype | type | str

# The positions are those of DType in dtype.h.
bool_ = DType(0, "bool", 1)
int8 = DType(1, "int8", 1)
int16 = DType(2, "int16", 2)
int32 = DType(3, "int32", 4)
int64 = DType(4, "int64", 8)
uint8 = DType(5, "uint8", 1)
uint16 = DType(6, "uint16", 2)
uint32 = DType(7, "uint32", 4)
uint64 = DType(8, "uint64", 8)
float16 = DType(9, "float16", 2)
bfloat16 = DType(10, "bfloat16", 2)
float32 = DType(11, "float32", 4)
float64 = DType(12, "float64", 8)
complex64 = DType(13, "complex64", 8)
complex128 = DType(14, "complex128", 16)

SIGNED = (int8, int16, int32, int64)
UNSIGNED = (uint8, uint16, uint32, uint64)
INTEGERS = SIGNED + UNSIGNED
FLOATS = (float16, bfloat16, float32, float64)
COMPLEX = (complex64, complex128)
ALL = (bool_, *INTEGERS, *FLOATS, *COMPLEX)

_BY_NAME = {dtype.name: dtype for dtype in ALL}
_KINDS: dict[str, tuple[DType, ...]] = {
    "bool": (bool_,),
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": COMPLEX,
    "numeric": INTEGERS + FLOATS + COMPLEX,
}
_PARTS = {complex64: float32, complex128: float64}
# Bits of the fraction, and the largest exponent.
_FLOAT_FORMATS = {float16: (10, 15), bfloat16: (7, 127), float32: (23, 127), float64: (52, 1023)}


@functools.cache
def numpy_dtype(dtype: DType) -> np.dtype[Any] | None:
    if dtype is not bfloat16:
        return np.dtype(dtype.name)
    try:
        import ml_dtypes
    except ImportError:
        return None
    return np.dtype(ml_dtypes.bfloat16)


@functools.lru_cache(maxsize=64)
def _from_numpy(dtype: np.dtype[Any]) -> DType | None:
    return _BY_NAME.get(dtype.name)  # NumPy takes microseconds to spell a name.


def find_dtype(spelling: object) -> DType | None:
    if isinstance(spelling, DType):
        return spelling
    if isinstance(spelling, np.dtype):
        return _from_numpy(spelling)
    if spelling is float or (isinstance(spelling, str) and spelling == "float"):
        return float32
    if spelling is complex or (isinstance(spelling, str) and spelling == "complex"):
        return complex64
    if isinstance(spelling, str) and spelling in _BY_NAME:
        return _BY_NAME[spelling]
    if not isinstance(spelling, str | type):
        return None
    try:
        return _from_numpy(np.dtype(spelling))
    except (TypeError, ValueError, SyntaxError):
        return None


def to_dtype(spelling: object) -> DType:
    dtype = find_dtype(spelling)
    if dtype is None:
        raise ArgumentTypeError(
            message(
                f"{spelling!r} is not a dtype of samebits.", f"use one of {', '.join(_BY_NAME)}."
            )
        )
    return dtype


def _dtype_of(x: object) -> DType:
    return to_dtype(x.dtype if isinstance(x, _core.Array | np.ndarray | np.generic) else x)


@dataclasses.dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


@dataclasses.dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def finfo(type: DTypeLike | _core.Array, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of an array's. A complex one has its parts'.

    >>> sb.finfo(sb.float16).max
    65504.0
    """
    dtype = _dtype_of(type)
    dtype = _PARTS.get(dtype, dtype)
    if dtype not in FLOATS:
        raise ArgumentError(message(f"finfo: {dtype} is not a float.", "use iinfo for integers."))
    fraction, exponent = _FLOAT_FORMATS[dtype]
    eps = 2.0**-fraction
    largest = (2 - eps) * 2.0**exponent
    return FloatInfo(8 * dtype.itemsize, eps, largest, -largest, 2.0 ** (1 - exponent), dtype)


def iinfo(type: DTypeLike | _core.Array, /) -> IntegerInfo:
    """The limits of an integer dtype, or of an array's.

    >>> sb.iinfo(sb.int8).min
    -128
    """
    dtype = _dtype_of(type)
    if dtype not in INTEGERS:
        raise ArgumentError(message(f"iinfo: {dtype} is not an integer.", "use finfo for floats."))
    bits = 8 * dtype.itemsize
    least = -(1 << (bits - 1)) if dtype in SIGNED else 0
    return IntegerInfo(bits, least + (1 << bits) - 1, least, dtype)


def isdtype(dtype: DTypeLike, kind: DTypeLike | tuple[DTypeLike, ...]) -> bool:
    """Whether `dtype` is a given dtype, of a kind such as "integral", or any in a tuple.

    >>> sb.isdtype(sb.uint8, "integral")
    True
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if isinstance(kind, str) and kind in _KINDS:
        return to_dtype(dtype) in _KINDS[kind]
    if find_dtype(kind) is None:
        raise ArgumentError(
            message(f"isdtype: {kind!r} is not a kind.", f"use a dtype or one of {list(_KINDS)}.")
        )
    return to_dtype(dtype) is to_dtype(kind)


def result_type(*arrays_and_dtypes: DTypeLike | _core.Array | complex) -> DType:
    """The dtype that the arguments promote to. Python's numbers count by their kind alone.

    >>> sb.result_type(sb.int8, sb.uint8)
    samebits.int16
    """
    numbers = [x for x in arrays_and_dtypes if isinstance(x, int | float | complex)]
    dtypes = [_dtype_of(x) for x in arrays_and_dtypes if not isinstance(x, int | float | complex)]
    if not dtypes:
        return _core.result_type(numbers)
    # Floats go first: uint64 and int64 have no common dtype until a float joins them.
    dtypes.sort(key=lambda dtype: dtype not in FLOATS + COMPLEX)
    promoted = functools.reduce(_core.promote_dtypes, dtypes)
    return functools.reduce(_core.promote_scalar, numbers, promoted)


def can_cast(from_: DTypeLike | _core.Array, to: DTypeLike, /) -> bool:
    """Whether promoting `from_` with `to` gives `to`.

    >>> sb.can_cast(sb.int8, sb.uint8)
    False
    """
    return _core.can_cast(_dtype_of(from_), to)

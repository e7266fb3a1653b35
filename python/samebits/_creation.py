"""Functions that make arrays, and change their dtype."""

from __future__ import annotations

from . import _core
from ._core import Array
from ._dtypes import DTypeLike, float32
from ._host import asarray
from ._types import ArrayLike, DeviceLike, ShapeLike


def _or_float32(dtype: DTypeLike | None) -> DTypeLike:
    return float32 if dtype is None else dtype


def within_int64(offset: int) -> int:
    """A diagonal that is further out is just as empty."""
    return max(min(offset, 1 << 62), -1 << 62) if isinstance(offset, int) else offset


def array(obj: object, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """NumPy's name for `asarray` with a copy.

    >>> print(sb.array([1, 2], sb.int8))
    [1 2]
    """
    return asarray(obj, dtype, device=device)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of zeros, float32 by default.

    >>> print(sb.zeros(3))
    [0. 0. 0.]
    """
    return _core.zeros(shape, _or_float32(dtype), device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of ones, float32 by default.

    >>> print(sb.ones(2, sb.int32))
    [1 1]
    """
    return _core.ones(shape, _or_float32(dtype), device)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """Zeros: no array has undefined bits.

    >>> print(sb.empty(2))
    [0. 0.]
    """
    return _core.empty(shape, _or_float32(dtype), device)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """An array of one value, whose dtype is the default.

    >>> print(sb.full(2, 7))
    [7 7]
    """
    if isinstance(fill_value, int | float | complex):
        return _core.full(shape, fill_value, dtype, device)
    return _core.broadcast_to(asarray(fill_value, dtype, device=device), shape)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """Zeros of the shape of `x`, and by default its dtype and device.

    >>> print(sb.zeros_like([4, 5]))
    [0 0]
    """
    return _core.zeros_like(x, dtype, device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """Ones of the shape of `x`, and by default its dtype and device.

    >>> print(sb.ones_like([4.0, 5.0]))
    [1. 1.]
    """
    return _core.ones_like(x, dtype, device)


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """The same as `zeros_like`: no array has undefined bits.

    >>> print(sb.empty_like([4, 5]))
    [0 0]
    """
    return _core.empty_like(x, dtype, device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """One value in the shape of `x`, and by default its dtype and device.

    >>> print(sb.full_like([4.0, 5.0], 7))
    [7. 7.]
    """
    if isinstance(fill_value, int | float | complex):
        return _core.full_like(x, fill_value, dtype, device)
    model = zeros_like(x, dtype, device=device)
    return full(model.shape, fill_value, model.dtype, device=model.device)


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """The values from `start` up to but without `stop`: int64, or float32 if any is a float.

    >>> print(sb.arange(2, 11, 3))
    [2 5 8]
    """
    if stop is None:
        start, stop = 0, start
    return _core.arange(start, stop, step, dtype, device)


def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> Array:
    """`num` evenly spaced values from `start` to `stop`: float32 or complex64 by default.

    >>> print(sb.linspace(0, 1, 5))
    [0.   0.25 0.5  0.75 1.  ]
    """
    return _core.linspace(start, stop, num, endpoint, dtype, device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """Ones on diagonal `k`, which is above the main one when positive.

    >>> print(sb.eye(2, 3, k=1))
    [[0. 1. 0.]
     [0. 0. 1.]]
    """
    return _core.eye(n_rows, n_cols, within_int64(k), _or_float32(dtype), device)


def meshgrid(*arrays: ArrayLike, indexing: str = "xy") -> list[Array]:
    """Broadcasts each vector along an axis of its own. "xy" swaps the first two, "ij" does not.

    >>> print(sb.meshgrid([1, 2, 3], [4, 5])[1])
    [[4 4 4]
     [5 5 5]]
    """
    return _core.meshgrid(arrays, indexing)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeroes the elements above diagonal `k` of the last two axes.

    >>> print(sb.tril([[1, 2], [3, 4]]))
    [[1 0]
     [3 4]]
    """
    return _core.tril(x, within_int64(k))


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeroes the elements below diagonal `k` of the last two axes.

    >>> print(sb.triu([[1, 2], [3, 4]]))
    [[1 2]
     [0 4]]
    """
    return _core.triu(x, within_int64(k))


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    """Rounds once. Integers wrap; a float to an integer truncates, saturates and takes NaN to 0.

    >>> print(sb.astype([-1.9, 300.0], sb.int8))
    [ -1 127]
    """
    if not copy and isinstance(x, Array) and x.dtype == dtype and device in (None, x.device):
        return x
    converted = _core.astype(x, dtype)
    return converted if device is None else _core.to_device(converted, device)


def bitcast(x: ArrayLike, dtype: DTypeLike, /) -> Array:
    """The same bits as another dtype of the same size. Neither may be bool or complex.

    >>> print(sb.bitcast([1.0], sb.uint32) >> 23)
    [127]
    """
    return _core.bitcast(x, dtype)

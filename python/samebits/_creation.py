"""Functions that make arrays, and change their dtype."""

from __future__ import annotations

from . import _core
from ._core import Array
from ._dtypes import DTypeLike, float32
from ._host import asarray
from ._types import ArrayLike, DeviceLike, ShapeLike


def _or_float32(dtype: DTypeLike | None) -> DTypeLike:
    return float32 if dtype is None else dtype


def array(obj: object, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """NumPy's name for `asarray` with a copy."""
    return asarray(obj, dtype, device=device)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of zeros, float32 by default."""
    return _core.zeros(shape, _or_float32(dtype), device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """An array of ones, float32 by default."""
    return _core.ones(shape, _or_float32(dtype), device)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Array:
    """Zeros: no array has undefined bits."""
    return _core.empty(shape, _or_float32(dtype), device)


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """An array of one value, whose dtype is the default."""
    if isinstance(fill_value, int | float | complex):
        return _core.full(shape, fill_value, dtype, device)
    return _core.broadcast_to(asarray(fill_value, dtype, device=device), shape)


def zeros_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """Zeros of the shape of `x`, and by default its dtype and device."""
    return _core.zeros_like(x, dtype, device)


def ones_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """Ones of the shape of `x`, and by default its dtype and device."""
    return _core.ones_like(x, dtype, device)


def empty_like(
    x: ArrayLike, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Array:
    """The same as `zeros_like`: no array has undefined bits."""
    return _core.empty_like(x, dtype, device)


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Array:
    """One value in the shape of `x`, and by default its dtype and device."""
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
    """The values from `start` up to but without `stop`: int64, or float32 if any is a float."""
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
    """`num` evenly spaced values from `start` to `stop`: float32 or complex64 by default."""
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
    """Ones on diagonal `k`, which is above the main one when positive."""
    return _core.eye(n_rows, n_cols, k, _or_float32(dtype), device)


def tril(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeroes the elements above diagonal `k` of the last two axes."""
    return _core.tril(x, k)


def triu(x: ArrayLike, /, k: int = 0) -> Array:
    """Zeroes the elements below diagonal `k` of the last two axes."""
    return _core.triu(x, k)


def astype(
    x: ArrayLike, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None
) -> Array:
    """Rounds once. Integers wrap; a float to an integer truncates, saturates and takes NaN to 0."""
    if not copy and isinstance(x, Array) and x.dtype == dtype and device in (None, x.device):
        return x
    converted = _core.astype(x, dtype)
    return converted if device is None else _core.to_device(converted, device)


def bitcast(x: ArrayLike, dtype: DTypeLike, /) -> Array:
    """The same bits as another dtype of the same size. Neither may be bool or complex."""
    return _core.bitcast(x, dtype)

"""Sharing memory with other libraries, by the DLPack protocol."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from . import _core
from ._core import Array, Device
from ._dtypes import DType, bfloat16, find_dtype
from ._errors import ArgumentError, Error, SharingError, message
from ._types import DeviceLike

_LEGACY_STREAM = 1


class DeviceType(enum.IntEnum):
    """The kinds of memory that samebits can use, by DLPack's numbers."""

    CPU = 1
    CUDA = 2
    CPU_PINNED = 3
    CUDA_MANAGED = 13


class ProtocolError(Error, AttributeError, TypeError):
    """An object without `__dlpack__`."""


def _find_device(kind: int, ordinal: int) -> Device:
    if kind in (DeviceType.CPU, DeviceType.CPU_PINNED):
        return Device("cpu")
    if kind in (DeviceType.CUDA, DeviceType.CUDA_MANAGED):
        return Device(f"cuda:{ordinal}")
    raise SharingError(
        message(f"DLPack's device type {int(kind)} is not supported.", "go by way of the CPU.")
    )


def device_of(x: Array) -> tuple[DeviceType, int]:
    kind, _, ordinal = x.device.name.partition(":")
    if kind == "cuda":
        return DeviceType.CUDA, int(ordinal or 0)
    if not _core.has_addresses(x.device):
        raise SharingError(
            message(f"the memory of {x.device} cannot be shared.", 'use x.to_device("cpu").')
        )
    return DeviceType.CPU, 0


def _refuse_copy(name: str, reason: str) -> SharingError:
    return SharingError(message(f"{name}: {reason} needs a copy.", "leave out copy=False."))


def to_capsule(
    x: Array,
    stream: int | None,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
    copy: bool | None,
) -> Any:
    is_copy = bool(copy)
    if dl_device is not None and not (
        _core.has_addresses(x.device) and device_of(x) == tuple(dl_device)
    ):
        if copy is False:
            raise _refuse_copy("__dlpack__", "another device")
        x, is_copy = _core.to_device(x, _find_device(*dl_device)), True
    kind, ordinal = device_of(x)
    is_on_gpu = kind == DeviceType.CUDA
    if stream not in (None, -1) and not (is_on_gpu and isinstance(stream, int) and stream > 0):
        raise ArgumentError(
            message(
                f"__dlpack__: {stream!r} is not a stream of {x.device}.",
                "pass None, or on CUDA 1, 2, -1 or the address of a stream.",
            )
        )
    return _core.to_dlpack(
        _core.unshared(x) if is_copy else x,
        ordinal if is_on_gpu else -1,
        _LEGACY_STREAM if stream is None else stream,
        max_version is not None and max_version[0] >= 1,
        is_copy,
    )


def _borrow(x: Any, device: Device | None, copy: bool | None) -> Array:
    if hasattr(x, "is_neg") and x.is_neg():  # PyTorch would export such a view without its sign.
        if copy is False:
            raise _refuse_copy("from_dlpack", "a negated view")
        x = x.resolve_neg()
    kind = x.__dlpack_device__()[0]
    options: dict[str, Any] = {}
    if kind in (DeviceType.CUDA, DeviceType.CUDA_MANAGED):
        options["stream"] = _LEGACY_STREAM
    wishes: dict[str, Any] = {"max_version": (1, 0)}
    if copy is False:
        wishes["copy"] = False
    elif device is not None and kind not in tuple(DeviceType):
        wishes["dl_device"] = (DeviceType.CPU, 0)
    try:
        capsule = x.__dlpack__(**options, **wishes)
    except TypeError:  # The producer is older than those keywords.
        capsule = x.__dlpack__(**options)
    return _core.from_dlpack(capsule, _find_device, copy is not False)


def from_dlpack(x: object, /, *, device: DeviceLike = None, copy: bool | None = None) -> Array:
    """An array on the memory of another library's, or on a copy if `copy` or `device` needs one.

    Arrays are computed late, so a write to shared memory reaches all that has not been evaluated.
    With `copy=True`, later writes reach nothing.

    >>> host = np.zeros(2)
    >>> x = sb.from_dlpack(host)
    >>> host[0] = 7
    >>> print(x)
    [7. 0.]
    """
    if not (hasattr(x, "__dlpack__") and hasattr(x, "__dlpack_device__")):
        raise ProtocolError(
            message(f"from_dlpack: a {type(x).__name__} has no __dlpack__.", "use asarray.")
        )
    place = None if device is None else Device(device)
    array = x.copy() if isinstance(x, Array) else _borrow(x, place, copy)
    if place is not None and place != array.device:
        if copy is False:
            raise _refuse_copy("from_dlpack", "another device")
        return _core.to_device(array, place)
    if copy:
        array = _core.unshared(array)
        _core.eval(array)
        _core.synchronize()
    return array


def is_foreign(obj: Any) -> bool:
    """Whether it is an array that NumPy may be unable to read, for its device or its dtype."""
    return not isinstance(obj, np.ndarray | np.generic) and hasattr(type(obj), "__dlpack__")


def share(obj: Any, dtype: DType | None, device: DeviceLike) -> Array:
    """`asarray(obj, dtype, device=device, copy=False)`."""
    try:
        source = obj if hasattr(obj, "__dlpack__") else np.asarray(memoryview(obj))
    except TypeError:
        raise _refuse_copy("asarray", f"a {type(obj).__name__}") from None
    is_bfloat16 = isinstance(source, np.ndarray) and find_dtype(source.dtype) is bfloat16
    try:  # NumPy exports only its own dtypes.
        array = from_dlpack(
            source.view(np.uint16) if is_bfloat16 else source, device=device, copy=False
        )
    except Error:
        raise
    except BufferError as error:
        raise _refuse_copy("asarray", f"this {type(obj).__name__} ({error})") from None
    if is_bfloat16:
        array = _core.bitcast(array, bfloat16)
    if dtype not in (None, array.dtype):
        raise _refuse_copy("asarray", "another dtype")
    return array


def copy_of(obj: Any, dtype: DType | None, device: DeviceLike) -> Array:
    """`asarray(obj, dtype, device=device)`. What is on a GPU stays there by default."""
    array = from_dlpack(obj)
    place = array.device if device is None and array.device != "cpu" else Device(device)
    return from_dlpack(_core.astype(array, dtype or array.dtype), device=place, copy=True)

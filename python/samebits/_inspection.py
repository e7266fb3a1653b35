"""The inspection API of the array API standard."""

from __future__ import annotations

from typing import Any

from . import _core, _dtypes
from ._core import Array, Device
from ._dtypes import DType, isdtype
from ._errors import ArgumentTypeError
from ._types import DeviceLike


def _has_dtype(device: Device, dtype: DType) -> bool:
    try:
        return isinstance(_core.zeros((), dtype, device), Array)
    except ArgumentTypeError:
        return False


class Info:
    """What this library and its devices can do."""

    def capabilities(self) -> dict[str, Any]:
        """The optional parts of the standard, and the most axes that an array may have."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.max_rank,
        }

    def default_device(self) -> Device:
        """Where this thread makes new arrays."""
        return Device()

    def devices(self) -> list[Device]:
        """The devices that work on this machine."""
        return _core.devices()

    def default_dtypes(self, *, device: DeviceLike = None) -> dict[str, DType]:
        """The dtype of each kind that functions give unasked. It is the same on every device."""
        Device(device)  # Refuses one that does not exist.
        return {
            "real floating": _dtypes.float32,
            "complex floating": _dtypes.complex64,
            "integral": _dtypes.int64,
            "indexing": _dtypes.int64,
        }

    def dtypes(
        self, *, device: DeviceLike = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes that a device has, by name. The half types are not among them."""
        place = Device(device)
        return {
            dtype.name: dtype
            for dtype in _dtypes.ALL
            if dtype not in (_dtypes.float16, _dtypes.bfloat16)
            and (kind is None or isdtype(dtype, kind))
            and _has_dtype(place, dtype)
        }


def __array_namespace_info__() -> Info:
    """The capabilities, devices and dtypes of samebits.

    >>> list(sb.__array_namespace_info__().dtypes(kind="real floating"))
    ['float32', 'float64']
    """
    return Info()

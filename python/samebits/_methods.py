"""The methods of Array that only forward to functions. Its operators are in the module itself."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import numpy as np

from . import _core, _creation, _dlpack, _dtypes, _elementwise, _host, _reductions, _views
from ._core import Array, Device
from ._errors import ArgumentError, ArgumentTypeError, ScalarOverflowError, message

API_VERSION = "2024.12"


def _with_numpy_defaults(function: Callable[..., Array]) -> Callable[..., Array]:
    """`np.sum(x)` calls `x.sum(dtype=None, out=None)`, and likewise for other reductions."""

    def method(self: Array, *args: Any, out: None = None, **options: Any) -> Array:
        if out is not None:
            raise ArgumentTypeError(
                message(f"{function.__name__}: there is no out=.", "assign the result instead.")
            )
        if options.get("dtype", ...) is None:
            del options["dtype"]
        return function(self, *args, **options)

    method.__name__ = method.__qualname__ = function.__name__
    method.__doc__ = function.__doc__
    return method


def _only_element(x: Array, error: type[Exception]) -> Any:
    if x.size != 1:
        raise error(
            message(
                f"an array of shape {x.shape} is not a single value.",
                "index one element, or reduce the array first, with any, all or sum.",
            )
        )
    return _core.call_with_default_flags(_host.to_builtin_dtype(x).item)


def _only_real_element(x: Array) -> Any:
    if x.dtype in _dtypes.COMPLEX:
        raise ArgumentTypeError(
            message(f"a {x.dtype} array is not a real number.", "take real(x), or use complex(x).")
        )
    return _only_element(x, ArgumentTypeError)


def _is_summarised(x: Array) -> bool:
    return x.ndim > 0 and x.size > np.get_printoptions()["threshold"]


def _text(x: Array, **options: Any) -> str:
    """As NumPy prints the elements. Of a large array, only the edges come to the host."""
    if _is_summarised(x):
        _core.eval(x)
        edge = np.get_printoptions()["edgeitems"]
        for axis, extent in enumerate(x.shape):
            if extent > 2 * edge + 1:  # One element stays between the edges, for NumPy to elide.
                ends = _views.roll(x, edge + 1, axis)[
                    (slice(None),) * axis + (slice(2 * edge + 1),)
                ]
                x = _views.roll(ends, edge, axis)
        options["threshold"] = 0
    return np.array2string(_host.to_builtin_dtype(x), **options)


class ArrayMethods:
    __hash__ = None  # type: ignore[assignment]
    __array_priority__ = 100  # Makes `numpy_array + x` call our operator.

    sum = _with_numpy_defaults(_reductions.sum)
    prod = _with_numpy_defaults(_reductions.prod)
    max = _with_numpy_defaults(_reductions.max)
    min = _with_numpy_defaults(_reductions.min)
    argmax = _with_numpy_defaults(_reductions.argmax)
    argmin = _with_numpy_defaults(_reductions.argmin)
    mean = _with_numpy_defaults(_reductions.mean)
    var = _with_numpy_defaults(_reductions.var)
    std = _with_numpy_defaults(_reductions.std)
    any = _with_numpy_defaults(_reductions.any)
    all = _with_numpy_defaults(_reductions.all)
    cumsum = _with_numpy_defaults(_reductions.cumsum)
    cumprod = _with_numpy_defaults(_reductions.cumprod)
    clip = _with_numpy_defaults(_elementwise.clip)
    round = _with_numpy_defaults(_elementwise.round)
    take = _with_numpy_defaults(_views.take)
    astype = _with_numpy_defaults(_creation.astype)
    squeeze = _with_numpy_defaults(_views.squeeze)
    swapaxes = _with_numpy_defaults(_views.swapaxes)
    repeat = _with_numpy_defaults(_views.repeat)

    @property
    def T(self: Any) -> Array:
        """The array with its axes reversed."""
        return _views.transpose(self)

    @property
    def mT(self: Any) -> Array:
        """The array with its last two axes swapped."""
        return _core.matrix_transpose(self)

    @property
    def real(self: Any) -> Array:
        """The real part."""
        return _core.real(self)

    @property
    def imag(self: Any) -> Array:
        """The imaginary part."""
        return _core.imag(self)

    def conj(self: Any) -> Array:
        """The complex conjugate."""
        return _core.conj(self)

    conjugate = conj

    @property
    def itemsize(self: Any) -> int:
        """Bytes per element."""
        return self.dtype.itemsize

    @property
    def nbytes(self: Any) -> int:
        """Bytes of all the elements."""
        return self.size * self.dtype.itemsize

    def reshape(self: Any, *shape: Any) -> Array:
        """The elements under another shape, given as one sequence or as its extents."""
        return _core.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Array:
        """Permutes the axes, given as one sequence or one by one. By default reverses them."""
        return _views.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any) -> Array:
        """The elements in row-major order."""
        return _core.reshape(self, -1)

    ravel = flatten

    def copy(self: Any) -> Array:
        """Another object of the same value, which later assignments to this one leave alone."""
        return _host.asarray(self)

    __copy__ = copy

    def __deepcopy__(self: Any, memo: object) -> Array:
        return self.copy()

    def to_device(self: Any, device: Device | str, /, *, stream: None = None) -> Array:
        """The same bits on another device."""
        if stream is not None:
            raise ArgumentError(message("to_device: there are no streams.", "leave out stream=."))
        return _core.to_device(self, device)

    def item(self: Any) -> Any:
        """The only element, as a Python number."""
        return _only_element(self, ArgumentError)

    def tolist(self: Any) -> Any:
        """The elements as nested lists of Python numbers."""
        return _host.to_python(self)

    def __array__(self: Any, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """A copy on the host. bfloat16 stays so if ml_dtypes is installed, and is else float32."""
        if copy is False:
            raise ArgumentError(message("reading an array copies it.", "leave out copy=False."))
        return np.asarray(_host.to_numpy(self), dtype)

    def __array_namespace__(self, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, "2021.12", "2022.12", "2023.12", API_VERSION):
            raise ArgumentError(
                message(f"array API {api_version!r} is not known.", f'ask for "{API_VERSION}".')
            )
        return sys.modules["samebits"]

    def __dlpack__(
        self: Any,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Computes the array and lends its memory, which is not to be written unless `copy`."""
        return _dlpack.to_capsule(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self: Any, /) -> tuple[_dlpack.DeviceType, int]:
        """DLPack's kind of device, and which of that kind."""
        return _dlpack.device_of(self)

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return _host.from_bits, (_host.read_bits(self), self.dtype, self.device)

    def __bool__(self: Any) -> bool:
        return bool(_only_element(self, ArgumentError))

    def __complex__(self: Any) -> complex:
        return complex(_only_element(self, ArgumentTypeError))

    def __float__(self: Any) -> float:
        return float(_only_real_element(self))

    def __int__(self: Any) -> int:
        value = _only_real_element(self)
        try:
            return int(value)
        except (ValueError, OverflowError) as error:
            kind = ArgumentError if isinstance(error, ValueError) else ScalarOverflowError
            raise kind(message(f"int: {value} is no integer.", "test isfinite first.")) from None

    def __index__(self: Any) -> int:
        if self.ndim != 0 or self.dtype not in _dtypes.INTEGERS:
            raise ArgumentTypeError(
                message(
                    f"a {self.dtype} array of shape {self.shape} is not an integer.",
                    "pass a Python int, or an integer array without axes.",
                )
            )
        return self.item()

    def __len__(self: Any) -> int:
        if self.ndim == 0:
            raise ArgumentTypeError(
                message("an array without axes has no length and no rows.", "use x.item().")
            )
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[Array]:
        return map(self.copy().__getitem__, range(len(self)))

    def __contains__(self: Any, value: object) -> bool:
        return bool(_reductions.any(self == value))

    def __divmod__(self: Any, other: Any) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self: Any, other: Any) -> tuple[Array, Array]:
        return _core.floor_divide(other, self), _core.remainder(other, self)

    def __str__(self: Any) -> str:
        return _text(self) if self.ndim > 0 else str(_host.to_builtin_dtype(self))

    def __repr__(self: Any) -> str:
        prefix = "Array("
        start = f"{prefix}{_text(self, separator=', ', prefix=prefix, suffix=',')},"
        hides_shape = _is_summarised(self) or (self.size == 0 and self.ndim > 1)
        end = f"dtype={self.dtype}, device='{self.device}')"
        if hides_shape:
            end = f"shape={self.shape}, {end}"
        fits = len(f"{start.splitlines()[-1]} {end}") <= np.get_printoptions()["linewidth"]
        return f"{start} {end}" if fits else f"{start}\n{' ' * len(prefix)}{end}"

    def __format__(self: Any, specification: str) -> str:
        if not specification:
            return str(self)
        return format(_only_element(self, ArgumentTypeError), specification)


def install() -> None:
    """Copies the methods to Array, which as a native type cannot inherit them."""
    for name, member in vars(ArrayMethods).items():
        if name not in ("__module__", "__doc__", "__dict__", "__weakref__"):
            setattr(Array, name, member)

"""Devices, tiers, evaluation, tracing and files."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

from . import _core
from ._core import Array, Device
from ._errors import ArgumentError, ArgumentTypeError, message
from ._types import ArrayLike, DeviceLike

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

_TIERS = ("exact", "tensor", "fast")  # In the order of Tier in device.h.


def devices() -> list[Device]:
    """The devices that work on this machine, "cpu" first."""
    return _core.devices()


@contextlib.contextmanager
def default_device(device: Device | str) -> Iterator[Device]:
    """Makes new arrays of this thread on `device`, within a `with` block."""
    _core.default_device(device)
    try:
        yield Device()
    finally:
        _core.leave_device()


@contextlib.contextmanager
def math(tier: str) -> Iterator[None]:
    """Builds this thread's operations in "exact", "tensor" or "fast", within a `with` block."""
    if not isinstance(tier, str) or tier not in _TIERS:
        raise ArgumentError(message(f"math: there is no tier {tier!r}.", f"use one of {_TIERS}."))
    _core.enter_math(_TIERS.index(tier))
    try:
        yield
    finally:
        _core.leave_math()


def eval(*arrays: object) -> None:
    """Starts computing the arrays, together. They may be in nested lists, tuples and dicts."""
    _core.eval(arrays)


def synchronize() -> None:
    """Waits for all the work that has been started, on every device."""
    _core.synchronize()


def digest(x: ArrayLike, /) -> str:
    """32 hexadecimal digits that depend on the dtype, the shape and the bits, and nothing else.

    >>> sb.digest([1.0]) == sb.digest(sb.ones(1, device="reference"))
    True
    """
    return _core.digest(x)


def stats() -> dict[str, int]:
    """The process's counts: kernels `compiled` and `launched`, `bytes_in_use` and `peak_bytes`."""
    return _core.stats()


def reset_peak_bytes() -> None:
    """Starts `stats()["peak_bytes"]` again from the bytes now in use."""
    _core.reset_peak_bytes()


def _require_callable(name: str, function: object) -> None:
    if not callable(function):
        raise ArgumentTypeError(
            message(
                f"{name}: expected a function, but got {type(function).__name__}.",
                "pass the function itself, not its result.",
            )
        )


def jit(
    function: Callable[_Parameters, _Result], /, *, donate_argnums: int | Sequence[int] = ()
) -> Callable[_Parameters, _Result]:
    """Traces `function` once for each kind of call, and replays the plan after that.

    Arguments and results may be nested lists, tuples and dicts. Arrays count by shape, dtype and
    device. Every other argument must be hashable, and counts by type and value. Arrays that the
    function captures are constants of the trace. The latest 256 traces are kept.

    A call gives up the arrays of the positional arguments in `donate_argnums`, so that a result may
    take their memory in place. Reading one afterwards is an error, unless the function assigned to
    it or something else still refers to its value.

    >>> double = sb.jit(lambda x: x * 2)
    >>> print(double(sb.arange(3)))
    [0 2 4]
    """
    _require_callable("jit", function)
    donated = tuple(donate_argnums) if isinstance(donate_argnums, Sequence) else (donate_argnums,)
    if not all(isinstance(number, int) and number >= 0 for number in donated):
        raise ArgumentError(
            message(
                f"jit: donate_argnums is {donate_argnums!r}.",
                "give the positions of arguments, counting from 0.",
            )
        )
    traces: dict[object, object] = {}

    @functools.wraps(function, updated=())
    def jitted(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result:
        return _core.call_jitted(traces, function, args, kwargs, donated)

    return jitted


@dataclasses.dataclass(frozen=True)
class KernelReport:
    """One kernel of a plan."""

    name: str
    """The generator and the shape of the work."""
    source: str = dataclasses.field(repr=False)
    """The target's text: PTX, or x86-64 assembly."""
    tile: str = dataclasses.field(repr=False)
    """The Tile program that was checked."""
    flop: int
    bytes: int
    """Each input and output counted once."""
    checks: list[str]
    """The obligations that the checker discharged."""
    operations: str
    """What was fused."""


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """A plan, which prints as a table."""

    kernels: list[KernelReport]
    table: str
    rules: list[str]
    """Those of the "fast" tier that were used."""
    svg: str
    """A drawing of the kernels and the arrays between them."""

    def __repr__(self) -> str:
        return self.table


def explain(function: Callable[..., object], /, *args: object, **kwargs: object) -> Explanation:
    """The kernels that `function(*args, **kwargs)` launches. Launches none of them.

    >>> len(sb.explain(sb.nn.softmax, sb.ones((4, 8))).kernels)
    1
    """
    _require_callable("explain", function)
    return _explanation(*_core.explain(function, args, kwargs))


def _explanation(kernels: list[Any], table: str, rules: list[str], svg: str) -> Explanation:
    return Explanation([KernelReport(*fields) for fields in kernels], table, rules, svg)


def tune(function: Callable[..., object], /, *args: object, **kwargs: object) -> str:
    """Times other schedules for the kernels of that call, keeps the winners and gives `tuning()`.

    They serve this process and its exports. No bit changes in "exact" or "tensor".
    """
    _require_callable("tune", function)
    return _core.tune(function, args, kwargs)


def tuning() -> str:
    """The tuned schedules in force, as text with one on each line."""
    return _core.tuning()


def pin_tuning(text: str, /) -> None:
    """Replaces the tuned schedules by those of a text from `tuning`. "" clears them."""
    _core.pin_tuning(text)


def set_memory_limit(limit: int | None, /, device: DeviceLike = None) -> None:
    """Caps the bytes that arrays may take on a device, or with None lifts the cap."""
    _core.set_memory_limit(device, 2**63 - 1 if limit is None else limit)


def use_stream(stream: int | None, /, device: Device | str = "cuda") -> None:
    """Runs a CUDA device's later work on the stream with that address, or with None on its own."""
    _core.use_stream(device, stream)


def _encoded_path(name: str, path: str | os.PathLike[str]) -> bytes:
    try:
        return os.fsencode(path)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(message(f"{name}: {error}.", "pass a str or a Path.")) from None


def _path_and_format(name: str, path: str | os.PathLike[str]) -> tuple[bytes, str]:
    encoded = _encoded_path(name, path)
    for extension in ("npy", "safetensors"):
        if encoded.lower().endswith(f".{extension}".encode()) and b"\0" not in encoded:
            return encoded, extension
    raise ArgumentError(
        message(
            f"{name}: {os.fsdecode(encoded)!r} is not the name of a file in a known format.",
            "use a name that ends in .npy for an array, or in .safetensors for a dict of arrays.",
        )
    )


def load(path: str | os.PathLike[str], *, device: DeviceLike = None) -> Any:
    """Reads an array from a `.npy` file, or a dict of arrays from a `.safetensors` file."""
    encoded, extension = _path_and_format("load", path)
    read = _core.load_npy if extension == "npy" else _core.load_safetensors
    return read(encoded, device)


def save(path: str | os.PathLike[str], arrays: Array | Mapping[str, ArrayLike]) -> None:
    """Writes an array to `.npy`, or a dict of arrays to `.safetensors`, replacing it atomically."""
    encoded, extension = _path_and_format("save", path)
    if isinstance(arrays, Mapping) != (extension == "safetensors"):
        raise ArgumentTypeError(
            message(
                f"save: a .{extension} file cannot hold a {type(arrays).__name__}.",
                "save one array as .npy, and a dict of arrays as .safetensors.",
            )
        )
    if isinstance(arrays, Mapping):
        _core.save_safetensors(encoded, dict(arrays))
    else:
        _core.save_npy(encoded, arrays)

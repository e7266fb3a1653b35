"""Programs in files.

An artifact takes and gives flat lists of named arrays. How Python's nested arguments and results
map onto those is kept as JSON in its notes.
"""

from __future__ import annotations

import dataclasses
import inspect
import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._core import Array, Device
from ._dtypes import DType
from ._errors import ArgumentError, ArgumentTypeError, message
from ._host import asarray
from ._runtime import Explanation, _encoded_path, _explanation, _require_callable
from ._targets import TargetProfile
from ._types import DeviceLike

_PLAIN = (type(None), bool, int, float, str)


def _leaves(tree: object, name: str) -> Iterator[tuple[str, Any]]:
    """Each with its path, such as "cache.0.keys", in the order in which `jit` takes them."""
    if not isinstance(tree, dict | list | tuple):
        yield name, tree
        return
    for key, item in tree.items() if isinstance(tree, dict) else enumerate(tree):
        part = key if isinstance(key, str) and key.isprintable() and key else repr(key)
        yield from _leaves(item, f"{name}.{part}" if name else part)


def _is_input(leaf: object) -> bool:
    return isinstance(leaf, Array | np.ndarray)


def _identity(leaf: object) -> str:
    """What tells an argument that is compiled in from others, and is the same in every process."""
    text = repr(leaf)
    return text if " at 0x" not in text else getattr(leaf, "__qualname__", type(leaf).__qualname__)


def _parameter_names(function: Callable[..., object], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return (names + [f"input{i}" for i in range(len(names), count)])[:count]


def _open_axes(
    dynamic: Mapping[Any, Sequence[int]], parameters: list[str], inputs: list[str]
) -> dict[int, Sequence[int]]:
    """For the position of each input, its open axes."""
    if not isinstance(dynamic, Mapping):
        raise ArgumentTypeError(
            message(f"export: dynamic is {dynamic!r}.", "give a dict such as {0: [0]}.")
        )
    found: dict[int, Sequence[int]] = {}
    for key, axes in dynamic.items():
        name = parameters[key] if isinstance(key, int) and 0 <= key < len(parameters) else key
        positions = [i for i, each in enumerate(inputs) if f"{each}.".startswith(f"{name}.")]
        if not positions:
            raise ArgumentError(
                message(
                    f"export: dynamic names {key!r}, which is no argument with arrays.",
                    f"use the position or the name of one of {parameters}.",
                )
            )
        found |= dict.fromkeys(positions, axes)
    return found


def _encode(tree: object) -> object:
    """A value that JSON cannot hold becomes None."""
    if isinstance(tree, dict):
        pairs = [[k if isinstance(k, _PLAIN) else str(k), _encode(v)] for k, v in tree.items()]
        return ["dict", pairs]
    if isinstance(tree, list | tuple):
        return ["list" if isinstance(tree, list) else "tuple", [_encode(item) for item in tree]]
    return (
        ["array", None] if tree is Array else ["value", tree if isinstance(tree, _PLAIN) else None]
    )


def _decode(tree: Any, arrays: list[Any]) -> Any:
    """Takes the arrays from the end of the list."""
    kind, content = tree
    if kind == "dict":
        return {key: _decode(item, arrays) for key, item in content}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)([_decode(item, arrays) for item in content])
    return arrays.pop() if kind == "array" else content


def export(
    function: Callable[..., object],
    /,
    *args: object,
    path: str | os.PathLike[str],
    target: str = "",
    dynamic: Mapping[Any, Sequence[int]] | None = None,
) -> None:
    """Compiles `function(*args)` and writes it to `path`, with the arrays that it captures.

    `target` is one of `target_names()`, and needs no such device here. The result is one file for
    `load_program`, except that "webgpu" and a path that does not end in ".sbp" give a folder that
    a web page runs. The default is "cpu" for that ending, and else "webgpu".

    The program's inputs are the arrays in `args`, in order. Its outputs are the arrays in the
    result, and then the arguments that the function assigns to. `dynamic` maps the position or the
    name of an argument to the axes whose extents stay open. The function is then called at a few
    thousand sizes.
    """
    _require_callable("export", function)
    file = _encoded_path("export", path)
    results, assigned = _core.outcome_of(function, args)
    parameters = _parameter_names(function, len(args))
    leaves = list(_leaves(dict(zip(parameters, args, strict=True)), ""))
    inputs = [name for name, leaf in leaves if _is_input(leaf)]
    root = "" if isinstance(results, dict) else "output"
    outputs = [name for name, leaf in _leaves(results, root) if leaf is Array]
    outputs += [f"{inputs[position]} (assigned)" for position in assigned]
    notes = {
        "parameters": parameters,
        "fixed": {name: _identity(leaf) for name, leaf in leaves if not _is_input(leaf)},
        "results": _encode(results),
        "assigned": assigned,
    }
    axes = {} if dynamic is None else _open_axes(dynamic, parameters, inputs)
    expected = repr((notes["results"], assigned))

    def check_outcome(results: object, assigned: object) -> None:
        if axes and repr((_encode(results), assigned)) != expected:
            raise ArgumentError(
                message(
                    "export: an open size changes more than the function's arrays: a number or a "
                    "key in its result, or the arguments that it assigns to.",
                    "return such a number as an array, with `full`, or leave that size fixed.",
                )
            )

    texts = inputs, outputs, json.dumps({"python": notes})
    _core.export(function, args, file, target, axes, texts, check_outcome)


@dataclasses.dataclass(frozen=True)
class Port:
    """An input or an output of a program."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...]
    """None for an input's open size. An output has the shape that it had at the export."""


class Program:
    """An artifact on a device. It is called as its function was, or with a flat list of arrays."""

    def __init__(self, path: str | os.PathLike[str], device: DeviceLike = None) -> None:
        loaded = _core.load_program(_encoded_path("load_program", path), device)
        self._core = loaded[0]
        self.device: Device = loaded[1]
        self.inputs, self.outputs = (
            [
                Port(name, dtype, tuple(None if n < 0 else n for n in shape))
                for name, dtype, shape in ports
            ]
            for ports in loaded[2:4]
        )
        self.needs = TargetProfile(**json.loads(loaded[5]))
        self._read_notes(loaded[4])

    def _read_notes(self, text: str) -> None:
        """Without Python's notes, each input is a parameter and several results are a tuple."""
        try:
            notes = json.loads(text)["python"]
            self._parameters = [str(name) for name in notes["parameters"]]
            self._fixed = dict(notes["fixed"])
            self._results = notes["results"]
            self._assigned = [self.inputs[position].name for position in notes["assigned"]]
            left = list(self.outputs)
            _decode(self._results, left)
            if len(left) == len(self._assigned):
                return
        except (ValueError, TypeError, LookupError, RecursionError):
            pass
        self._parameters = [port.name for port in self.inputs]
        self._fixed, self._assigned = {}, []
        self._results = _encode(Array if len(self.outputs) == 1 else (Array,) * len(self.outputs))

    def _by_name(self, args: tuple[object, ...], kwargs: dict[str, object]) -> dict[str, Any]:
        names = [port.name for port in self.inputs]
        is_flat = len(args) == len(names) and all(map(_is_input, args))
        parameters = names if is_flat else self._parameters
        if len(args) > len(parameters) or kwargs.keys() & parameters[: len(args)]:
            raise ArgumentTypeError(
                message(
                    f"the program was given {len(args)} arguments and the keywords {list(kwargs)}.",
                    f"give each of {parameters} once.",
                )
            )
        given: dict[str, Any] = {}
        for parameter, argument in [*zip(parameters, args, strict=False), *kwargs.items()]:
            # A list of numbers may stand for an array.
            given.update(
                [(parameter, argument)] if parameter in names else _leaves(argument, parameter)
            )
        known = {*names, *self._fixed}
        # An argument that is compiled in may be left out, but only as a whole.
        passed = tuple(f"{name}." for name in [*parameters[: len(args)], *kwargs])
        wanted = [*names, *(name for name in self._fixed if name.startswith(passed))]
        missing = [name for name in wanted if name not in given]
        unknown = [name for name in given if name not in known]
        if missing or unknown:
            raise ArgumentTypeError(
                message(
                    f"the program lacks a value for {missing[:8]}."
                    if missing
                    else f"the program has no input {unknown[:8]}.",
                    "pass arguments like those of the export; `inputs` lists them.",
                )
            )
        for name in given.keys() & self._fixed.keys():
            if _identity(given[name]) != self._fixed[name]:
                raise ArgumentError(
                    message(
                        f"the program has {name} = {self._fixed[name]} compiled in, and was given "
                        f"{given[name]!r}.",
                        "leave it out, or export again with this value or with an array for it.",
                    )
                )
        return given

    def _to_array(self, value: Any, port: Port) -> Array:
        if isinstance(value, Array) and value.device == self.device:
            return value
        return asarray(value, None if hasattr(value, "dtype") else port.dtype, device=self.device)

    def __call__(self, /, *args: object, **kwargs: object) -> Any:
        given = self._by_name(args, kwargs)
        for name in self._assigned:
            target = given[name]
            if not isinstance(target, Array) or sum(x is target for x in given.values()) > 1:
                raise ArgumentTypeError(
                    message(
                        f"the program assigns to {name!r}, a NumPy array or one passed twice.",
                        "pass asarray(x) for it.",
                    )
                )
        arrays = self._core.call([self._to_array(given[port.name], port) for port in self.inputs])
        arrays.reverse()
        results = _decode(self._results, arrays)
        for name in self._assigned:
            given[name][...] = arrays.pop().to_device(given[name].device)
        return results

    def explain(self) -> Explanation:
        """The artifact's kernels, for the shapes of the export."""
        return _explanation(*self._core.explain())

    def __repr__(self) -> str:
        return f"<Program for {self.needs.name} on {self.device}: {len(self.inputs)} inputs>"


def load_program(path: str | os.PathLike[str], *, device: DeviceLike = None) -> Program:
    """Verifies an artifact and loads it, by default on a device of its target."""
    return Program(path, device)

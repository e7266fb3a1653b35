"""Derivatives and batching, on nested lists, tuples and dicts."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._core import Array
from ._errors import ArgumentError, ArgumentTypeError, message
from ._host import asarray
from ._runtime import _require_callable
from ._trees import leaves, leaves_like, with_leaves

_Function = Callable[..., Any]


def _is_numeric(leaf: object) -> bool:
    return isinstance(leaf, (Array, np.ndarray, np.generic, int, float, complex))


def _like(value: Any, model: Array) -> Array:
    """A tangent or a cotangent as an array. None stands for zeros."""
    if value is None:
        return asarray(_core.zeros(model.shape, model.dtype, model.device))
    if isinstance(value, (Array, np.ndarray)):
        return value if isinstance(value, Array) else asarray(value, device=model.device)
    return asarray(value, dtype=model.dtype, device=model.device)


class _Split:
    """A tree's arrays, apart from its other leaves."""

    def __init__(self, tree: Any, takes: Callable[[object], bool] = _is_numeric) -> None:
        found = leaves(tree)
        self.taken = [takes(leaf) for leaf in found]
        self.arrays = [asarray(leaf) for leaf in self.among(found)]
        self.others = [0 if taken else leaf for leaf, taken in zip(found, self.taken, strict=True)]
        self.tree = with_leaves(tree, [0] * len(found))

    def among(self, values: Sequence[Any]) -> list[Any]:
        """Of one value for each leaf, those of the arrays."""
        return [value for value, taken in zip(values, self.taken, strict=True) if taken]

    def join(self, arrays: Sequence[Any]) -> Any:
        remaining = iter(arrays)
        pairs = zip(self.others, self.taken, strict=True)
        return with_leaves(self.tree, [next(remaining) if taken else leaf for leaf, taken in pairs])


def _is_array(leaf: object) -> bool:
    return isinstance(leaf, (Array, np.ndarray))


class _Flat:
    """A function of trees as one of lists of arrays. It remembers how its results were nested."""

    def __init__(self, name: str, function: _Function, primals: Any, has_aux: bool) -> None:
        _require_callable(name, function)
        self.name, self.function, self.has_aux = name, function, has_aux
        self.primals = _Split(tuple(primals), lambda _: True)
        self.results = _Split(None)
        self.aux: tuple[Any, ...] = ()

    def __call__(self, arrays: list[Array]) -> list[Array]:
        results = self.function(*self.primals.join(arrays))
        if self.has_aux:
            if not isinstance(results, (tuple, list)) or len(results) != 2:
                raise ArgumentTypeError(
                    message(
                        f"{self.name}: has_aux is set, but the function returns no pair.",
                        "return (result, aux).",
                    )
                )
            results, self.aux = results[0], (results[1],)
        self.results = _Split(results, lambda _: True)
        return self.results.arrays


def vjp(function: _Function, /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from its cotangents to a tuple of the primals'.

    With `has_aux`, the function returns a pair, whose second member comes third.

    >>> y, pullback = sb.vjp(lambda x: x * x, sb.asarray([1.0, 2.0]))
    >>> print(pullback(sb.ones(2))[0])
    [2. 4.]
    """
    flat = _Flat("vjp", function, primals, has_aux)
    outputs, run = _core.vjp(flat, flat.primals.arrays)

    def pullback(cotangents: Any) -> Any:
        given = leaves_like("vjp: the cotangents", cotangents, flat.results.tree)
        return flat.primals.join(run(list(map(_like, given, outputs))))

    return flat.results.join(outputs), pullback, *flat.aux


def jvp(
    function: _Function, primals: Sequence[Any], tangents: Sequence[Any], /, has_aux: bool = False
) -> tuple[Any, ...]:
    """`function(*primals)`, and its derivative in the direction of `tangents`.

    >>> print(sb.jvp(lambda x: x * x, (3.0,), (1.0,))[1])
    6.0
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise ArgumentTypeError(
            message("jvp: the primals and the tangents are not tuples.", "write (x,) for one.")
        )
    flat = _Flat("jvp", function, primals, has_aux)
    given = leaves_like("jvp: the tangents", tangents, primals)
    arrays = flat.primals.arrays
    outputs, slopes = _core.jvp(flat, arrays, list(map(_like, given, arrays)))
    return flat.results.join(outputs), flat.results.join(slopes), *flat.aux


def _positions(name: str, argnums: int | Sequence[int], count: int) -> list[int]:
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    valid = {n % count for n in numbers if isinstance(n, int) and -count <= n < count}
    if len(valid) != len(numbers):
        raise ArgumentError(
            message(
                f"{name}: the argument numbers are {argnums!r}, and the call has {count} "
                "positional arguments.",
                "give distinct positions, counting from 0.",
            )
        )
    return [number % count for number in numbers]


def _replaced(arguments: Sequence[Any], positions: list[int], values: Sequence[Any]) -> list[Any]:
    given = dict(zip(positions, values, strict=True))
    return [given.get(position, argument) for position, argument in enumerate(arguments)]


def value_and_grad(
    function: _Function, /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> _Function:
    """The function that gives `(loss, gradient)`, or with `has_aux`, `((loss, aux), gradient)`.

    The loss is a real scalar. The gradient is nested like the argument at `argnums`, and is a tuple
    for several.

    >>> loss, gradient = sb.value_and_grad(lambda p: p["w"] ** 2)({"w": 3.0})
    >>> print(loss, gradient["w"])
    9.0 6.0
    """
    _require_callable("grad", function)

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        positions = _positions("grad", argnums, len(args))

        def of_chosen(*chosen: Any) -> Any:
            return function(*_replaced(args, positions, chosen), **kwargs)

        flat = _Flat("grad", of_chosen, [args[position] for position in positions], has_aux)

        def loss_of(arrays: list[Array]) -> list[Array]:
            outputs = flat(arrays)
            if flat.results.tree != 0:
                raise ArgumentTypeError(
                    message(
                        "grad: the function does not return one scalar.",
                        "return the loss alone, or (loss, aux) with has_aux=True.",
                    )
                )
            return outputs

        (loss,), arrays = _core.gradients(loss_of, flat.primals.arrays)
        gradients = flat.primals.join(arrays)
        value = (loss, *flat.aux) if has_aux else loss
        return value, gradients if isinstance(argnums, Sequence) else gradients[0]

    return differentiated


def grad(
    function: _Function, /, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> _Function:
    """The function that gives the gradient of a scalar loss, or with `has_aux`, `(gradient, aux)`.

    >>> print(sb.grad(sb.prod)(sb.asarray([5.0, 0.0, 7.0])))
    [ 0. 35.  0.]
    """
    both = value_and_grad(function, argnums, has_aux)

    @functools.wraps(function, updated=())
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def vmap(function: _Function, /, in_axes: Any = 0, out_axes: Any = 0) -> _Function:
    """The function that applies `function` to each slice along `in_axes`, and stacks the results.

    Each is an axis, None for no axis, or a nesting of those like the arguments or the results.
    Keyword arguments are mapped along their first axis.

    >>> print(sb.vmap(sb.sum, in_axes=1)(sb.ones((2, 3))))
    [2. 2. 2.]
    """
    _require_callable("vmap", function)

    @functools.wraps(function, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        given = leaves((args, kwargs))
        axes = leaves_like("vmap: in_axes", (in_axes, 0), (args, kwargs), spreads=True)
        positions = [position for position, axis in enumerate(axes) if axis is not None]
        results: list[_Split] = []

        def flat(arrays: list[Array]) -> tuple[list[Array], list[Any]]:
            own, keywords = with_leaves((args, kwargs), _replaced(given, positions, arrays))
            results.append(split := _Split(function(*own, **keywords)))
            wanted = leaves_like("vmap: out_axes", out_axes, split.tree, spreads=True)
            return split.arrays, split.among(wanted)

        outputs = _core.call_mapped(
            flat, [axes[i] for i in positions], [given[i] for i in positions]
        )
        return results[0].join(outputs)

    return mapped


class custom_vjp:
    """A function with a derivative of its own, which `defvjp(forward, backward)` gives it.

    `forward(*args)` returns `(result, residuals)`. `backward(residuals, cotangent)` returns a tuple
    with a cotangent, or None, for each argument. Those at `nondiff_argnums` have none, and are
    passed to `backward` first.

    >>> rounded = sb.custom_vjp(sb.round)
    >>> rounded.defvjp(lambda x: (sb.round(x), None), lambda _, g: (g,))
    >>> print(sb.grad(rounded)(0.3))
    1.0
    """

    def __init__(self, function: _Function, /, nondiff_argnums: Sequence[int] = ()) -> None:
        _require_callable("custom_vjp", function)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._constant = tuple(nondiff_argnums)
        self._passes: tuple[_Function, _Function] | None = None

    def defvjp(self, forward: _Function, backward: _Function) -> None:
        """Sets the two passes."""
        _require_callable("custom_vjp", forward)
        _require_callable("custom_vjp", backward)
        self._passes = forward, backward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._passes is None:
            raise ArgumentError(
                message("custom_vjp: the function has no derivative yet.", "call defvjp first.")
            )
        forward, backward = self._passes
        if kwargs:
            bound = inspect.signature(self._function).bind(*args, **kwargs)
            bound.apply_defaults()
            args = bound.args
        constant = _positions("custom_vjp", self._constant, len(args))
        positions = [position for position in range(len(args)) if position not in constant]
        inputs = _Split(tuple(args[position] for position in positions), _is_array)
        kept: dict[str, _Split] = {}

        def run(function: _Function, arrays: list[Array]) -> Any:
            return function(*_replaced(args, positions, inputs.join(arrays)))

        def plain(arrays: list[Array]) -> list[Array]:
            kept["results"] = _Split(run(self._function, arrays))
            return kept["results"].arrays

        def run_forward(arrays: list[Array]) -> tuple[list[Array], list[Array]]:
            pair = run(forward, arrays)
            if not isinstance(pair, (tuple, list)) or len(pair) != 2:
                raise ArgumentTypeError(
                    message("custom_vjp: forward returns no pair.", "return (result, residuals).")
                )
            kept.update(results=_Split(pair[0]), residuals=_Split(pair[1], _is_array))
            return kept["results"].arrays, kept["residuals"].arrays

        def run_backward(residuals: list[Array], cotangents: list[Array]) -> list[Any]:
            given = backward(
                *(args[position] for position in constant),
                kept["residuals"].join(residuals),
                kept["results"].join(cotangents),
            )
            return inputs.among(leaves_like("custom_vjp: the cotangents", given, inputs.tree))

        outputs = _core.call_custom(plain, run_forward, run_backward, inputs.arrays)
        return kept["results"].join(outputs)


def stop_gradient(x: Any, /) -> Any:
    """The same arrays, which derivatives take for constants.

    >>> print(sb.grad(lambda x: x * sb.stop_gradient(x))(3.0))
    3.0
    """
    split = _Split(x, _is_array)
    return split.join([_core.stop_gradient(array) for array in split.arrays])

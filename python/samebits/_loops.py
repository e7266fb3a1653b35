"""Arrays from formulas, and counted loops."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

from . import _core
from ._core import Array
from ._errors import ArgumentTypeError, message
from ._types import ArrayLike, DeviceLike, ShapeLike


def _require_arguments(name: str, function: Callable[..., Any], count: int, which: str) -> None:
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):  # Compiled functions may have none.
        return
    try:
        signature.bind(*range(count))
    except TypeError:
        cause = f"{name}: the function takes {signature}, but gets {count} arguments."
        raise ArgumentTypeError(message(cause, f"let it take {which}.")) from None


def _require_callable(name: str, function: object) -> None:
    if not callable(function):
        cause = f"{name}: expected a function, but got {type(function).__name__}."
        raise ArgumentTypeError(message(cause, "pass a function or a lambda."))


@overload
def build(  # type: ignore[overload-overlap]
    shape: ShapeLike,
    formula: Callable[..., tuple[ArrayLike, ...]],
    /,
    *,
    device: DeviceLike = None,
) -> tuple[Array, ...]: ...
@overload
def build(
    shape: ShapeLike, formula: Callable[..., ArrayLike], /, *, device: DeviceLike = None
) -> Array: ...
def build(
    shape: ShapeLike, formula: Callable[..., Any], /, *, device: DeviceLike = None
) -> Array | tuple[Array, ...]:
    """The array whose element `(i, j, ...)` is `formula(i, j, ...)`. A tuple gives a tuple.

    The formula is traced, not called for each element: the indices are int64 arrays without axes
    or values. It may read the arrays that it captures at computed positions, and call `fold`. A
    read out of range raises when the result is read, unless a `where` has discarded it. The device
    defaults to that of the arrays that the formula reads.

        sb.build(n, lambda i: sb.where(i + 1 < n, x[i + 1], 0))

    >>> print(sb.build((2, 3), lambda i, j: 10 * i + j))
    [[ 0  1  2]
     [10 11 12]]
    """
    _require_callable("build", formula)
    is_tuple = False

    def elements(indices: list[Array]) -> Sequence[ArrayLike]:
        nonlocal is_tuple
        _require_arguments("build", formula, len(indices), "one index for each axis")
        result = formula(*indices)
        is_tuple = isinstance(result, tuple)
        return result if is_tuple else [result]

    arrays: list[Array] = _core.build(shape, elements, device)
    return tuple(arrays) if is_tuple else arrays[0]


@overload
def fold(  # type: ignore[overload-overlap]
    n: int,
    init: tuple[ArrayLike, ...],
    step: Callable[[Array, tuple[Array, ...]], Sequence[ArrayLike]],
    /,
) -> tuple[Array, ...]: ...
@overload
def fold(n: int, init: ArrayLike, step: Callable[[Array, Array], ArrayLike], /) -> Array: ...
def fold(n: int, init: Any, step: Callable[[Array, Any], Any], /) -> Array | tuple[Array, ...]:
    """The state after `state = step(k, state)` for `k` in `range(n)`, by a loop within one kernel.

    The state is one value or a tuple of values of one shape. It keeps its dtypes and its shape,
    and each of its elements depends on no other. A Python number in `init` takes the dtype and the
    shape that the steps give it. `step` is traced, perhaps several times, and reads as in `build`.

        sb.fold(len(c), 0.0, lambda k, total: total * x + c[k])

    >>> print(sb.fold(5, 1, lambda k, product: product * (k + 1)))
    120
    """
    _require_callable("fold", step)
    _require_arguments("fold", step, 2, "the counter and the state")
    is_tuple = isinstance(init, tuple)
    if is_tuple and any(isinstance(value, tuple) for value in init):
        cause = "fold: the state has a tuple within a tuple."
        raise ArgumentTypeError(message(cause, "list all its values in one tuple."))
    as_tuple = getattr(init, "_make", tuple)  # A named tuple keeps its names.

    def values(k: Array, state: list[Array]) -> Sequence[ArrayLike]:
        result = step(k, as_tuple(state) if is_tuple else state[0])
        return result if isinstance(result, tuple | list if is_tuple else tuple) else [result]

    arrays: list[Array] = _core.fold(n, init if is_tuple else [init], values)
    return as_tuple(arrays) if is_tuple else arrays[0]

"""Functions that rearrange elements. None copies: each fuses into the kernel that reads it."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from . import _core
from ._core import Array
from ._errors import ArgumentError, message
from ._host import asarray
from ._types import ArrayLike, Axes, ShapeLike


def _is_sequence(value: object) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def reshape(x: ArrayLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Array:
    """The elements in row-major order under another shape, of which one extent may be -1.

    Arrays are values, so `copy` changes nothing.
    """
    return _core.reshape(x, shape)


def permute_dims(x: ArrayLike, /, axes: Sequence[int]) -> Array:
    """Axis `i` of the result is axis `axes[i]` of `x`."""
    return _core.permute_dims(x, axes)


def transpose(x: ArrayLike, /, axes: Sequence[int] | None = None) -> Array:
    """NumPy's name for `permute_dims`. By default it reverses the axes."""
    x = asarray(x)
    return _core.permute_dims(x, range(x.ndim)[::-1] if axes is None else axes)


def matrix_transpose(x: ArrayLike, /) -> Array:
    """Swaps the last two axes."""
    return _core.matrix_transpose(x)


def swapaxes(x: ArrayLike, /, axis1: int, axis2: int) -> Array:
    """Swaps two axes."""
    return _core.swapaxes(x, axis1, axis2)


def moveaxis(x: ArrayLike, source: int | Sequence[int], destination: int | Sequence[int]) -> Array:
    """Moves axes to new positions. The others keep their order."""
    return _core.moveaxis(x, source, destination)


def expand_dims(x: ArrayLike, /, axis: int | Sequence[int] = 0) -> Array:
    """Inserts axes of extent 1, at these positions of the result."""
    return _core.expand_dims(x, axis)


def squeeze(x: ArrayLike, /, axis: Axes = None) -> Array:
    """Removes axes of extent 1, by default all of them."""
    return _core.squeeze(x, axis)


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape that arrays of these shapes broadcast to."""
    start: tuple[int, ...] = ()
    return functools.reduce(_core.broadcast_shapes, shapes, start)


def broadcast_to(x: ArrayLike, /, shape: ShapeLike) -> Array:
    """Repeats `x` along its axes of extent 1 and along new leading axes."""
    return _core.broadcast_to(x, shape)


def broadcast_arrays(*arrays: ArrayLike) -> list[Array]:
    """Broadcasts the arrays to their common shape."""
    return _core.broadcast_arrays(arrays)


def flip(x: ArrayLike, /, axis: Axes = None) -> Array:
    """Reverses axes, by default all of them."""
    return _core.flip(x, axis)


def roll(x: ArrayLike, /, shift: int | Sequence[int], axis: Axes = None) -> Array:
    """Shifts elements round an axis, or by default round the flattened array."""
    return _core.roll(x, shift, axis)


def repeat(x: ArrayLike, repeats: ArrayLike, /, axis: int | None = None) -> Array:
    """Repeats each element along an axis, or by default of the flattened array.

    With an array of counts, it waits for their values, and so cannot be traced.
    """
    if _is_sequence(repeats) or isinstance(repeats, Array):
        return _core.repeat_each(x, repeats, axis)
    return _core.repeat(x, repeats, axis)


def tile(x: ArrayLike, repetitions: int | Sequence[int], /) -> Array:
    """Repeats the whole array along each axis."""
    return _core.tile(x, repetitions)


def pad(
    x: ArrayLike,
    widths: int | Sequence[int] | Sequence[Sequence[int]],
    constant_values: float = 0,
    *,
    mode: str = "constant",
) -> Array:
    """Adds a constant at the ends of each axis.

    `widths` is a number, a (before, after) pair, or such a pair for each axis.
    """
    if mode != "constant":
        raise ArgumentError(message(f"pad: there is no mode {mode!r}.", 'use mode="constant".'))
    per_axis = _is_sequence(widths) and all(map(_is_sequence, widths))  # type: ignore[arg-type]
    return _core.pad(x, widths if per_axis else [widths], constant_values)


def concat(arrays: Sequence[ArrayLike], /, axis: int | None = 0) -> Array:
    """Joins arrays along an axis. With `axis=None`, joins the flattened arrays."""
    return _core.concat(arrays, axis)


def stack(arrays: Sequence[ArrayLike], /, axis: int = 0) -> Array:
    """Joins arrays of one shape along a new axis."""
    return _core.stack(arrays, axis)


def unstack(x: ArrayLike, /, *, axis: int = 0) -> tuple[Array, ...]:
    """The slices of `x` along an axis."""
    return tuple(_core.unstack(x, axis))


def split(x: ArrayLike, /, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Array]:
    """Cuts an axis into a number of equal sections, or before each of a list of positions."""
    cut = _core.split_at if _is_sequence(indices_or_sections) else _core.split
    return cut(x, indices_or_sections, axis)


def take(x: ArrayLike, indices: ArrayLike, /, axis: int | None = None) -> Array:
    """Replaces an axis by the axes of `indices`, or by default reads the flattened array.

    A negative index counts from the end. One out of range raises when the result is read.
    """
    return _core.take(x, indices, axis)


def take_along_axis(x: ArrayLike, indices: ArrayLike, /, axis: int = -1) -> Array:
    """Reads `x` at `indices` along one axis, and at the same position along the others."""
    return _core.take_along_axis(x, indices, axis)

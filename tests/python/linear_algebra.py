"""The recipes and the oracle of linalg.h and utility.h."""

import math

import numpy as np
from arithmetic import HALVES, canonical, cast, widened
from builder import require
from data import FLOATS, NARROW_FLOATS, NUMBERS
from oracle import EXPECTED, Near, expects, float_dtype, promoted
from recipes import recipe

FAMILY = "linear algebra"


def small_extent(b):
    return b.choice((1, 2, 3, 5))


@recipe(FAMILY, "tensordot")
def _(b, name):
    x = b.array(NUMBERS)
    axes = b.shuffled(axis for axis in range(x.ndim) if b.chance(0.6))
    shape = (*(x.shape[axis] for axis in axes), small_extent(b))
    return b.emit(name, x, b.fresh(shape, b.similar_dtype(x, NUMBERS)), (axes, [*range(len(axes))]))


@recipe(FAMILY, "vecdot")
def _(b, name):
    x = b.array(NUMBERS, least_rank=1)
    axis = b.below(x.ndim) - x.ndim
    shape = [1 if b.chance(0.3) else extent for extent in x.shape]
    shape[axis] = x.shape[axis]
    return b.emit(name, x, b.fresh(tuple(shape), b.similar_dtype(x, NUMBERS)), axis=axis)


@recipe(FAMILY, "einsum")
def _(b, name):
    x = b.array(NUMBERS)
    own = "abcdef"[: x.ndim]
    extents = dict(zip(own + "z", (*x.shape, small_extent(b)), strict=True))
    other = "".join(b.shuffled(letter for letter in extents if b.chance(0.6)))
    result = "".join(b.shuffled(letter for letter in sorted({*own, *other}) if b.chance(0.6)))
    y = b.fresh(tuple(extents[letter] for letter in other), b.similar_dtype(x, NUMBERS))
    return b.emit(name, f"{own},{other}->{result}", x, y)


@recipe(FAMILY, "linalg.outer")
def _(b, name):
    x = b.emit("reshape", b.array(NUMBERS), (-1,))
    return b.emit(name, x, b.fresh((small_extent(b),), b.similar_dtype(x, NUMBERS)))


@recipe(FAMILY, "linalg.cross")
def _(b, name):
    x = b.stored((*b.shape()[:2], 3), b.dtype(NUMBERS))
    return b.emit(name, x, b.fresh((*b.narrowed(x.shape[:-1]), 3), b.similar_dtype(x, NUMBERS)))


@recipe(FAMILY, "linalg.diagonal linalg.trace")
def _(b, name):
    return b.emit(name, b.array(NUMBERS, least_rank=2), offset=b.between(-3, 3))


@recipe(FAMILY, "linalg.matrix_power")
def _(b, name):
    side = small_extent(b)
    return b.emit(name, b.stored((*b.shape()[:1], side, side), b.dtype(NUMBERS)), b.between(0, 3))


@recipe(FAMILY, "linalg.vector_norm linalg.matrix_norm")
def _(b, name):
    is_matrix = name == "linalg.matrix_norm"
    x = b.array(NARROW_FLOATS, least_rank=2 * is_matrix)
    require(math.prod(x.shape) > 0)
    order = b.choice((1, math.inf, -math.inf, *(("fro", -1) if is_matrix else (2, 0, 3))))
    axes = {} if is_matrix else {"axis": b.axes(x)}
    return b.emit(name, x, ord=order, keepdims=b.chance(0.3), **axes)


@recipe(FAMILY, "count_nonzero")
def _(b, name):
    x = b.array()
    return b.emit(name, x, axis=b.axes(x), keepdims=b.chance(0.3))


@recipe(FAMILY, "diff")
def _(b, name):
    x = b.array(least_rank=1)
    return b.emit(name, x, n=b.between(1, 2), axis=b.axis(x))


@recipe(FAMILY, "meshgrid")
def _(b, name):
    x = b.emit("reshape", b.array(), (-1,))
    y = b.stored((small_extent(b),), x.dtype)
    return b.emit(name, x, y, indexing=b.choice(("xy", "ij")), pick=b.below(2))


@recipe(FAMILY, "as_strided")
def _(b, name):
    x = b.array()
    shape = (small_extent(b), b.choice(b.sizes[1:]))
    strides = (b.between(-3, 3), b.between(-2, 2))
    reaches = [stride * max(extent - 1, 0) for stride, extent in zip(strides, shape, strict=True)]
    room = math.prod(x.shape) - sum(map(abs, reaches))
    return b.emit(name, x, shape, strides, b.below(room) - sum(min(r, 0) for r in reaches))


def within_bound(function, operands, bound=None):
    """Of a sum of products: exact for integers, and else near the result in float64."""
    operands = promoted(*operands)
    dtype = operands[0].dtype.name
    if dtype not in FLOATS:
        return np.asarray(function(*operands)).astype(dtype)
    wide = [x.astype(np.float64) for x in operands]
    size = (bound or function)(*map(np.abs, wide))
    largest = math.prod(1 + np.abs(x).sum() for x in wide)  # Bounds every intermediate.
    unit = 2.0**-50 if dtype == "float64" else 2.0**-7 if dtype in HALVES else 2.0**-21
    terms = 4 if dtype in HALVES else 8 + max(x.size for x in operands) ** 0.5
    tiny = (2.0**-23 if dtype == "float16" else 1e-37) * largest
    limit = 6e4 if dtype == "float16" else 1e30
    return Near(function(*wide), dtype, slack=unit * terms * size + tiny, valid=largest < limit)


@expects("tensordot")
def _(x, y, axes):
    return within_bound(lambda a, b: np.tensordot(a, b, axes), (x, y))


@expects("vecdot")
def _(x, y, axis):
    return within_bound(lambda a, b: np.vecdot(a, b, axis=axis), (x, y))


@expects("einsum")
def _(subscripts, *operands):
    return within_bound(lambda *each: np.einsum(subscripts, *each), operands)


@expects("linalg.cross")
def _(x, y):
    bound = lambda a, b: (a.sum(-1) * b.sum(-1))[..., None]
    return within_bound(np.cross, (x, y), bound)


@expects("linalg.matrix_power")
def _(x, n):
    if n < 2:
        return x if n else np.broadcast_to(np.eye(x.shape[-1], dtype=x.dtype), x.shape)
    square = EXPECTED["matmul"](x, x)
    if isinstance(square, Near):
        return within_bound(lambda *each: np.linalg.matrix_power(each[0], n), [x] * n)
    return square if n == 2 else EXPECTED["matmul"](x, square)


def norm(function):
    def expected(x, **options):
        wide = x.astype(np.float64)
        moderate = (wide == 0) | ((np.abs(wide) > 1e-10) & (np.abs(wide) < 1e10))
        value = function(wide, **options)
        return Near(value, float_dtype(x), slack=2.0**-18 * value, valid=moderate.all())

    return expected


@expects("diff")
def _(x, n, axis):
    for _ in range(n):
        x = canonical(cast(np.diff(widened(x), axis=axis), x.dtype.name))
    return x


@expects("as_strided")
def _(x, shape, strides, offset):
    return x.reshape(-1)[offset + np.tensordot(strides, np.indices(shape), 1)]


EXPECTED |= {
    "count_nonzero": lambda x, **options: np.asarray(np.sum(widened(x) != 0, **options)),
    "meshgrid": np.meshgrid,
    "linalg.outer": lambda x, y: EXPECTED["multiply"](x[:, None], y),
    "linalg.diagonal": np.linalg.diagonal,
    "linalg.trace": lambda x, offset: EXPECTED["sum"](
        np.linalg.diagonal(x, offset=offset), -1, False
    ),
    "linalg.vector_norm": norm(np.linalg.vector_norm),
    "linalg.matrix_norm": norm(np.linalg.matrix_norm),
}

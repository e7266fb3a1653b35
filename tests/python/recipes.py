"""For each public operation, a way to add a valid random call of it to a program."""

import math

import numpy as np
from builder import promotes, require
from data import DTYPES, FLOATS, INTEGERS, NARROW_FLOATS, NUMBERS, numpy_dtype
from formulas import random_build, random_fold

RECIPES = {}  # Name -> (family, function of a builder and that name).

NOT_FLOAT64 = tuple(dtype for dtype in NUMBERS if dtype != "float64")
BITS = ("bool", *INTEGERS)
LONGEST_SORT = 3000  # The interpreters take long over a network.


def recipe(family, names):
    def register(function):
        RECIPES.update(dict.fromkeys(names.split(), (family, function)))
        return function

    return register


def unary(family, names, dtypes):
    recipe(family, names)(lambda b, name: b.emit(name, b.array(dtypes)))


def binary(family, names, dtypes):
    @recipe(family, names)
    def _(b, name):
        x = b.array(dtypes)
        return b.emit(name, *b.shuffled([x, b.partner(x, dtypes)]))


def extent_of(x, axes):
    axes = range(x.ndim) if axes is None else np.atleast_1d(axes).astype(int)
    return math.prod(x.shape[axis] for axis in axes)


def with_extent(shape, axis, extent):
    shape = list(shape)
    shape[axis] = extent
    return tuple(shape)


unary("arithmetic", "negative positive abs sign square floor ceil trunc round sqrt", NUMBERS)
unary("arithmetic", "reciprocal", FLOATS)
binary("arithmetic", "add multiply maximum minimum", DTYPES)
binary("arithmetic", "subtract divide floor_divide remainder", NUMBERS)
binary("arithmetic", "copysign", FLOATS)
unary("elementary", "exp log sin cos tanh erf", NOT_FLOAT64)
unary("elementary", "expm1 log1p log2 log10 tan asin acos atan", NUMBERS)
unary("elementary", "sinh cosh asinh acosh atanh", NUMBERS)
binary("elementary", "atan2 hypot logaddexp", FLOATS)
binary("arithmetic", "nextafter", FLOATS)
unary("logic", "signbit isnan isinf isfinite logical_not", DTYPES)
binary("logic", "equal not_equal less less_equal greater greater_equal", DTYPES)
binary("logic", "logical_and logical_or logical_xor", DTYPES)
unary("bits", "bitwise_invert", BITS)
unary("bits", "bits.popcount bits.clz bits.ctz bits.reverse", INTEGERS)
binary("bits", "bitwise_and bitwise_or bitwise_xor", BITS)
binary("bits", "bitwise_left_shift bitwise_right_shift", INTEGERS)
unary("nn", "nn.relu", NUMBERS)
unary("nn", "nn.sigmoid nn.silu", NARROW_FLOATS)
recipe("loops", "build")(random_build)
recipe("loops", "fold")(random_fold)


@recipe("elementary", "pow")
def _(b, name):
    if b.chance(0.4):
        x = b.array(NUMBERS)
        return b.emit(
            name, x, b.between(-2 if x.dtype in NARROW_FLOATS else -(x.dtype in FLOATS), 4)
        )
    if b.chance(0.3):
        x = b.array(INTEGERS)
        return b.emit(name, x, b.emit("bitwise_and", b.stored(b.narrowed(x.shape), x.dtype), 127))
    x = b.array(NARROW_FLOATS)
    return b.emit(name, *b.shuffled([x, b.partner(x, NARROW_FLOATS)]))


@recipe("arithmetic", "fma")
def _(b, name):
    x = b.array(FLOATS)
    others = [b.partner(x, FLOATS, within=x.shape) for _ in range(2)]
    return b.emit(name, *b.shuffled([x, *others]))


@recipe("arithmetic", "clip")
def _(b, name):
    x = b.array(NUMBERS)
    bounds = [key for key in ("min", "max") if b.chance(0.8)]
    return b.emit(name, x, **{key: b.partner(x, (x.dtype,), within=x.shape) for key in bounds})


@recipe("logic", "where")
def _(b, name):
    x = b.array()
    if b.chance(0.5):
        condition = b.emit("greater", x, b.partner(x, within=x.shape))
    else:
        condition = b.stored(b.narrowed(x.shape), "bool", "ordinary")
    return b.emit(name, condition, *b.shuffled([x, b.partner(x, within=x.shape)]))


def bit_count(b, x):
    if b.chance(0.5):
        return b.between(0, 8 * numpy_dtype(x.dtype).itemsize + 2)
    return b.stored(b.narrowed(x.shape), b.dtype(INTEGERS))


@recipe("bits", "bits.rotl bits.rotr bits.extract bits.insert")
def _(b, name):
    x = b.array(INTEGERS)
    value = [b.partner(x, (x.dtype,), within=x.shape)] if name == "bits.insert" else []
    counts = [bit_count(b, x) for _ in range(1 if name.startswith("bits.rot") else 2)]
    return b.emit(name, x, *value, *counts)


@recipe("casts", "astype")
def _(b, name):
    return b.emit(name, b.array(), b.choice(DTYPES))


@recipe("casts", "bitcast")
def _(b, name):
    x = b.array(NUMBERS)
    size = numpy_dtype(x.dtype).itemsize
    return b.emit(name, x, b.choice([d for d in NUMBERS if numpy_dtype(d).itemsize == size]))


@recipe("creation", "zeros ones empty full")
def _(b, name):
    dtype = b.dtype()
    value = [b.scalar(dtype)] if name == "full" else []
    return b.emit(name, b.shape(), *value, dtype=dtype)


@recipe("creation", "zeros_like ones_like empty_like full_like")
def _(b, name):
    x = b.array()
    return b.emit(name, x, *([b.scalar(x.dtype)] if name == "full_like" else []))


@recipe("creation", "arange")
def _(b, name):
    count, start, step = b.choice(b.sizes), b.between(-5, 5), b.choice((1, 1, 2, -1, -3))
    if b.chance(0.3):
        return b.emit(name, start / 2, start / 2 + count * step / 4, step / 4)
    dtype = b.choice(("int32", "int64", "float32", "float64", None))
    return b.emit(name, start, start + count * step, step, dtype=dtype)


@recipe("creation", "linspace")
def _(b, name):
    ends = b.choice(((0, 1), (-2.5, 7.1), (3, -3)))
    return b.emit(name, *ends, b.choice(b.sizes), endpoint=b.chance(0.7), dtype=b.dtype(FLOATS))


@recipe("creation", "eye")
def _(b, name):
    return b.emit(name, *b.shape(2)[:2], k=b.between(-2, 2), dtype=b.dtype())


@recipe("creation", "tril triu")
def _(b, name):
    return b.emit(name, b.array(least_rank=2), k=b.between(-3, 3))


@recipe("views", "reshape")
def _(b, name):
    x = b.array()
    size, draw = math.prod(x.shape), b.random.random()
    if draw < 0.2:
        return b.emit(name, x, (size,))
    if draw < 0.4:
        return b.emit(name, x, tuple(b.shuffled(x.shape)))
    axis = b.below(x.ndim)
    if draw < 0.65 and axis + 1 < x.ndim:
        merged = x.shape[axis] * x.shape[axis + 1]
        return b.emit(name, x, (*x.shape[:axis], merged, *x.shape[axis + 2 :]))
    factor = b.choice([d for d in (1, 2, 3, 4, 5, 7, 8, 16, 64) if x.shape[axis] % d == 0][-3:])
    parts = b.shuffled([factor, x.shape[axis] // factor])
    return b.emit(name, x, (*x.shape[:axis], *parts, *x.shape[axis + 1 :]))


@recipe("views", "permute_dims transpose")
def _(b, name):
    x = b.array(least_rank=2)
    return b.emit(name, x, tuple(b.shuffled(range(x.ndim))))


@recipe("views", "matrix_transpose")
def _(b, name):
    return b.emit(name, b.array(least_rank=2))


@recipe("views", "swapaxes moveaxis")
def _(b, name):
    x = b.array(least_rank=2)
    return b.emit(name, x, b.axis(x), b.axis(x))


@recipe("views", "expand_dims")
def _(b, name):
    x = b.array()
    return b.emit(name, x, axis=b.between(-x.ndim - 1, x.ndim))


@recipe("views", "squeeze")
def _(b, name):
    x = b.array()
    return b.emit(name, x, axis=x.shape.index(1) if 1 in x.shape else None)


@recipe("views", "broadcast_to")
def _(b, name):
    x = b.array()
    shape = [b.choice(b.sizes) if extent == 1 else extent for extent in x.shape]
    return b.emit(name, x, (*b.sizes[1 : 1 + b.below(2)], *shape))


@recipe("views", "broadcast_arrays")
def _(b, name):
    x = b.array()
    other = b.stored((b.sizes[1], *(b.choice((1, extent)) for extent in x.shape)), b.dtype())
    return b.emit(name, x, other, pick=b.below(2))


@recipe("views", "flip")
def _(b, name):
    x = b.array(least_rank=1)
    return b.emit(name, x, axis=b.axes(x))


@recipe("views", "roll")
def _(b, name):
    x = b.array(least_rank=1)
    return b.emit(name, x, b.between(-9, 9), axis=b.axis(x) if b.chance(0.8) else None)


@recipe("views", "repeat")
def _(b, name):
    x = b.array(least_rank=1)
    count = b.choice((0, 1, 2, 2, 2, 3, 3, 4, 5))
    return b.emit(name, x, count, axis=b.axis(x) if b.chance(0.85) else None)


@recipe("views", "tile")
def _(b, name):
    x = b.array()
    return b.emit(name, x, tuple(b.between(1, 3) for _ in range(b.between(1, x.ndim + 1))))


@recipe("views", "pad")
def _(b, name):
    x = b.array(least_rank=1)
    widths = [tuple(b.choice((0, 0, 1, 1, 2, 4, 7)) for _ in range(2)) for _ in x.shape]
    return b.emit(name, x, widths, constant_values=b.scalar(x.dtype) if b.chance(0.5) else 0)


@recipe("views", "concat stack")
def _(b, name):
    x = b.array(least_rank=1)
    axis, parts = b.axis(x), [x]
    for _ in range(b.between(1, 3)):
        earlier = b.existing(lambda v: (v.shape, v.dtype) == (x.shape, x.dtype))
        extent = b.choice((*b.sizes[1:], 1)) if name == "concat" else x.shape[axis]
        shape, dtype = with_extent(x.shape, axis, extent), b.similar_dtype(x)
        parts.append(earlier if b.chance(0.4) else b.fresh(shape, dtype))
    require(promotes(*(part.dtype for part in parts)))
    return b.emit(name, b.shuffled(parts), axis=axis)


@recipe("views", "unstack")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x)
    require(x.shape[axis] <= 64)
    return b.emit(name, x, axis=axis, pick=b.below(x.shape[axis]))


@recipe("views", "split")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x)
    halves = b.chance(0.5) and x.shape[axis] % 2 == 0
    return b.emit(name, x, 2 if halves else [x.shape[axis] // 3], axis=axis, pick=b.below(2))


def basic_key(b, x):
    """Integers, slices, new axes and an ellipsis."""

    def part(extent):
        draw, position = b.random.random(), b.random.random()
        if draw < 0.15 and extent:
            return int(position * 2 * extent) - extent
        if draw < 0.4:
            return slice(None)
        step = b.choice((None, None, None, 2, 3, -1, -2, 7))
        near, far = b.choice((None, 1, 2, 4, extent // 3)), b.choice((None, -1, -2, extent + 3))
        return slice(far, near, step) if step and step < 0 else slice(near, far, step)

    key = [part(extent) for extent in x.shape]
    if b.chance(0.25):
        key[: b.below(x.ndim + 1)] = [...]
    if b.chance(0.15):
        key.insert(b.below(len(key) + 1), None)
    return tuple(key)


@recipe("subscripts", "get_item")
def _(b, name):
    x = b.array(least_rank=1)
    if b.chance(0.75):
        return b.emit(name, x, basic_key(b, x))
    shape, key = b.shape()[:2], [slice(None)] * x.ndim
    for axis in b.shuffled(range(x.ndim))[: b.between(1, 2)]:
        key[axis] = b.indices(b.narrowed(shape), x.shape[axis])
    return b.emit(name, x, tuple(key))


@recipe("subscripts", "set_item")
def _(b, name):
    x = b.array(least_rank=1)
    if b.chance(0.2):  # The source overlaps the target.
        return b.emit(name, x, slice(1, None), b.emit("get_item", x, slice(None, -1)))
    key = basic_key(b, x)
    shape = np.broadcast_to(0, x.shape)[key].shape
    return b.emit(name, x, key, b.partner(x, (x.dtype,), within=shape))


@recipe("subscripts", "take")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x) if b.chance(0.85) else None
    return b.emit(name, x, b.indices(b.shape()[:2], extent_of(x, axis)), axis=axis)


@recipe("subscripts", "take_along_axis")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x)
    if b.chance(0.3) and x.shape[axis]:
        indices = b.emit("argmax", x, axis=axis, keepdims=True)
    else:
        indices = b.indices(with_extent(x.shape, axis, b.choice((1, *b.sizes))), x.shape[axis])
    return b.emit(name, x, indices, axis=axis)


@recipe("reductions", "sum prod max min argmax argmin mean var std any all")
def _(b, name):
    x = b.array(DTYPES if name not in ("var", "std") else NUMBERS, least_rank=b.below(3))
    if name == "prod" and b.chance(0.5):
        x = b.stored(x.shape, x.dtype, "near one")
    axis = b.axes(x)
    if name.startswith("arg") and isinstance(axis, tuple):
        axis = b.axis(x)
    require(name not in ("max", "min", "argmax", "argmin") or extent_of(x, axis) > 0)
    options = {"axis": axis, "keepdims": b.chance(0.55)}
    if name in ("var", "std") and b.chance(0.3):
        options["correction"] = 1
    if name in ("sum", "prod") and x.dtype != "bool" and b.chance(0.25):
        options["dtype"] = b.choice((x.dtype, "float32"))
    reduced = b.emit(name, x, **options)
    if options["keepdims"] and b.chance(0.7) and promotes(x.dtype, reduced.dtype):
        return b.emit(b.choice(("add", "multiply", "maximum", "less")), x, reduced)
    return reduced


@recipe("scans", "cumulative_sum cumulative_prod cumulative_max cumulative_min cumsum cumprod")
def _(b, name):
    x = b.array(least_rank=1)
    if name.endswith("prod") and b.chance(0.5):
        x = b.stored(x.shape, x.dtype, "near one")
    options = {"axis": None if name in ("cumsum", "cumprod") and b.chance(0.4) else b.axis(x)}
    if name in ("cumulative_sum", "cumulative_prod"):
        options["include_initial"] = b.chance(0.2)
        options["dtype"] = x.dtype if b.chance(0.3) and x.dtype != "bool" else None
    return b.emit(name, x, **options)


@recipe("products", "matmul")
def _(b, name):
    x = b.array(NUMBERS, least_rank=b.between(1, 2))
    on_left, free, dtype = b.chance(0.7), b.choice((1, *b.sizes)), b.similar_dtype(x, NUMBERS)
    inner = x.shape[-1 if on_left or x.ndim == 1 else -2]
    require(math.prod(x.shape) * free <= 24 * b.limit)
    draw = b.random.random()
    if draw < 0.1 and x.ndim >= 2:
        require(math.prod(x.shape) * x.shape[-2] <= 24 * b.limit)
        return b.emit(name, x, b.emit("matrix_transpose", x))
    shape = (*b.narrowed(x.shape[:-2]), *((inner, free) if on_left else (free, inner)))
    if draw < 0.25:
        other = b.fresh((inner,), dtype)
    elif draw < 0.45:
        other = b.emit("matrix_transpose", b.stored((*shape[:-2], shape[-1], shape[-2]), dtype))
    else:
        other = b.fresh(shape, dtype)
    return b.emit(name, *((x, other) if on_left else (other, x)))


@recipe("nn", "nn.gelu")
def _(b, name):
    return b.emit(name, b.array(NARROW_FLOATS), approximate=b.choice(("none", "tanh")))


@recipe("nn", "nn.softmax nn.log_softmax nn.logsumexp")
def _(b, name):
    x = b.array(NARROW_FLOATS, least_rank=1)
    axis = b.axes(x)
    require(extent_of(x, axis) > 0)
    options = {"keepdims": b.chance(0.5)} if name == "nn.logsumexp" else {}
    return b.emit(name, x, axis=axis, **options)


@recipe("nn", "nn.layer_norm nn.rms_norm")
def _(b, name):
    x = b.array(NARROW_FLOATS, least_rank=1)
    count = 2 if name == "nn.layer_norm" else 1
    vectors = [b.fresh(x.shape[-1:], x.dtype) if b.chance(0.8) else None for _ in range(count)]
    return b.emit(name, x, *vectors, eps=b.choice((1e-5, 1e-3)))


@recipe("nn", "nn.cross_entropy")
def _(b, name):
    x = b.array(NARROW_FLOATS, least_rank=1)
    require(x.shape[-1] > 0)
    return b.emit(name, x, b.indices(x.shape[:-1], x.shape[-1], negative=False))


@recipe("attention", "nn.attention")
def _(b, name):
    q = b.array(NARROW_FLOATS, least_rank=2)
    length, features = b.choice((1, q.shape[-2], *b.sizes)), b.choice((q.shape[-1], *b.sizes[1:]))
    scores = (*q.shape[:-1], length)
    require(math.prod(scores) <= b.limit)
    require(math.prod(q.shape[:-1]) * (length + 128) * max(q.shape[-1], features) <= 48 * b.limit)
    batch = list(q.shape[:-2])
    if batch and batch[-1]:
        batch[-1] //= b.choice([group for group in (1, 2, 3, batch[-1]) if batch[-1] % group == 0])
    k, v = (
        b.fresh((*batch, length, extent), b.similar_dtype(q, NARROW_FLOATS))
        for extent in (q.shape[-1], features)
    )
    masking = b.choice((None, None, "bool", "bool", q.dtype))
    mask = masking and b.stored(b.narrowed(scores), masking)
    scale = b.choice((None, None, 0.1, -2.0))
    return b.emit(name, q, k, v, mask, causal=b.chance(0.5), scale=scale)


def sliding(b, x, dilation=(1, 1)):
    """A window that fits the image, and its stride and padding."""
    padding = tuple(tuple(b.choice((0, 0, 1, 1, 2)) for _ in range(2)) for _ in range(2))
    room = [extent + sum(ends) for extent, ends in zip(x.shape[1:3], padding, strict=True)]
    window = tuple(b.between(1, min(-(-n // d), 3)) for n, d in zip(room, dilation, strict=True))
    return window, {"stride": b.choice((1, 1, 2, (1, 3), (2, 1))), "padding": padding}


@recipe("windows", "nn.conv2d")
def _(b, name):
    x = b.array(NUMBERS, least_rank=4)
    require(x.ndim == 4)
    dilation = b.choice(((1, 1), (1, 1), (2, 2), (1, 3)))
    window, options = sliding(b, x, dilation)
    groups = b.choice([d for d in (1, 1, 2, 3, x.shape[3]) if d and x.shape[3] % d == 0])
    outputs = b.choice((1, *b.sizes[1:]))
    require(math.prod((*x.shape, *window, outputs)) <= 24 * b.limit)
    w = b.fresh((*window, x.shape[3] // groups, groups * outputs), b.similar_dtype(x, NUMBERS))
    return b.emit(name, x, w, **options, dilation=dilation, groups=groups)


@recipe("windows", "nn.max_pool2d nn.avg_pool2d")
def _(b, name):
    x = b.array(least_rank=4)
    require(x.ndim == 4)
    window, options = sliding(b, x)
    return b.emit(name, x, window, **options | ({"stride": None} if b.chance(0.3) else {}))


@recipe("random", "random.key random.split random.uniform random.normal random.integers")
def _(b, name):
    seed = b.choice((0, 1, 42, 2**40 + 7, 2**64 - 1))
    stored = name != "random.key" and b.chance(0.4)
    key = b.stored((2,), "uint32", "bits") if stored else b.emit("random.key", seed)
    if name == "random.key":
        return key
    if name == "random.split":
        return b.emit(name, key, b.between(1, 5))
    if name == "random.integers":
        dtype = b.dtype(INTEGERS)
        low, high = sorted(b.scalar(dtype) for _ in range(2))
        require(low < high)
        return b.emit(name, key, b.shape(), low, high, dtype)
    return b.emit(name, key, b.shape(), b.dtype(FLOATS if "uniform" in name else NARROW_FLOATS))


@recipe("sorting", "sort argsort top_k")
def _(b, name):
    x = b.array(least_rank=1)
    require(math.prod(x.shape) <= LONGEST_SORT)
    axis = b.axis(x)
    if name == "top_k":
        return b.emit(name, x, b.between(0, x.shape[axis]), axis=axis, pick=b.below(2))
    return b.emit(name, x, axis=axis, descending=b.chance(0.3))


@recipe("sorting", "searchsorted")
def _(b, name):
    x = b.array()
    table = b.emit("sort", b.stored((b.sizes[1],), x.dtype))
    return b.emit(name, table, x, side=b.choice(("left", "right")))


@recipe("sorting", "scatter_add")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x) % x.ndim
    indices = b.indices(b.shape()[:2], x.shape[axis])
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    require(math.prod(indices.shape) <= LONGEST_SORT and math.prod(shape) <= b.limit)
    return b.emit(name, x, indices, b.partner(x, (x.dtype,), within=shape), axis=axis)


@recipe("sorting", "random.permutation")
def _(b, name):
    x = b.array(least_rank=1)
    axis = b.axis(x)
    require(x.shape[axis] <= LONGEST_SORT)
    return b.emit(name, b.stored((2,), "uint32", "bits"), x, axis=axis)

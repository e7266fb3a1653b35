"""Holds the reference interpreter to NumPy, one step at a time, on the interpreter's own operands.

Each entry of EXPECTED takes a step's arguments as NumPy arrays. It returns the exact bits where
docs/numerics.md defines them, and elsewhere a Near: a float64 value with a bound.
"""

import dataclasses
import math
import types

import layers
import numpy as np
import ordering
from arithmetic import (
    HALVES,
    canonical,
    cast,
    common_dtype,
    fma,
    ordered_dot,
    ordered_fold,
    ordered_scan,
    philox,
    widened,
)
from data import FLOATS, INTEGERS, UNSIGNED, bits_of, describe_first, difference, numpy_dtype
from ml_dtypes import finfo
from steps import INPUTS, get_item, set_item

EXPECTED = {}

EPSILON = 2.0**-23
erf = np.vectorize(math.erf, otypes=[np.float64])
erfc = np.vectorize(math.erfc, otypes=[np.float64])


@dataclasses.dataclass
class Near:
    """Within `ulps` units in the last place of `dtype`, plus `slack`, wherever `valid` holds."""

    value: np.ndarray
    dtype: str
    ulps: float = 1
    slack: np.ndarray | float = 0
    valid: np.ndarray | bool = True

    def difference(self, actual):
        value, limits = np.asarray(self.value, np.float64), finfo(numpy_dtype(self.dtype))
        rounded = cast(value, self.dtype)
        if (actual.dtype, actual.shape) != (rounded.dtype, rounded.shape):
            return difference(actual, rounded)
        exponent = np.maximum(np.frexp(value)[1] - 1, limits.minexp)
        ulp = np.ldexp(1.0, np.where(value == 0, limits.minexp, exponent) - limits.nmant)
        got, largest = actual.astype(np.float64), float(limits.max)
        error = np.abs(np.clip(got, -largest, largest) - value)
        near = np.isfinite(value) & (error <= self.ulps * ulp + self.slack)
        near &= np.isfinite(got) | (np.abs(value) + self.ulps * ulp + self.slack > largest)
        wrong = np.asarray(~(near | (bits_of(actual) == bits_of(rounded))) & self.valid)
        return describe_first(wrong, actual, rounded) if wrong.any() else None


def expects(name):
    return lambda function: EXPECTED.setdefault(name, function)


def promoted(*operands, dtype=None):
    dtype = dtype or common_dtype(*operands)
    return [cast(np.asarray(x), dtype) for x in operands]


def float_dtype(*operands):
    dtype = common_dtype(*operands)
    return dtype if dtype in FLOATS else "float32"


def arithmetic(function, to_float=False):
    def expected(*operands):
        operands = promoted(*operands, dtype=float_dtype(*operands) if to_float else None)
        return canonical(cast(function(*map(widened, operands)), operands[0].dtype.name))

    return expected


def whole(function):
    return lambda x: arithmetic(function)(x) if x.dtype.name in FLOATS else x


def extreme(function, prefers_negative):
    """NumPy's, with -0 below +0."""

    def combine(a, b):
        if a.dtype.name not in FLOATS:
            return function(a, b)
        return np.where(a == b, np.where(np.signbit(a) == prefers_negative, a, b), function(a, b))

    return combine


maximum, minimum = extreme(np.maximum, False), extreme(np.minimum, True)


def comparison(function):
    def expected(a, b):
        exact = common_dtype(a, b) not in FLOATS  # NumPy compares any two integers exactly.
        return function(a, b) if exact else function(*map(widened, promoted(a, b)))

    return expected


def with_sign(x, negative):
    sign = bits_of(x).dtype.type(1 << (8 * x.itemsize - 1))
    return np.asarray(np.where(negative, bits_of(x) | sign, bits_of(x) & ~sign)).view(x.dtype)


def signbit(x):
    return bits_of(x) >> (8 * x.itemsize - 1) == 1 if x.dtype.name in FLOATS else x < 0


def precise(operands):
    """Quiet, and with more bits than their common dtype."""
    dtype = float_dtype(*operands)
    wide = np.longdouble if dtype == "float64" else np.float64
    return [canonical(x).astype(wide) for x in promoted(*operands, dtype=dtype)]


def elementary(function, ulps):
    def expected(*operands):
        dtype = float_dtype(*operands)
        value = canonical(np.asarray(function(*precise(operands)), np.float64))
        return Near(value, dtype, 1 if dtype in HALVES else ulps)

    return expected


@expects("logaddexp")
def _(a, b):
    near = elementary(np.logaddexp, 2)(a, b)
    greater = np.abs(np.maximum(*precise([a, b])))
    near.slack = 2 * float(finfo(numpy_dtype(near.dtype)).eps) * greater.astype(np.float64)
    return near


@expects("nextafter")
def _(a, b):
    a, b = promoted(a, b)
    return canonical(np.where(a == b, b, np.nextafter(a, b)))


for name in ("add", "subtract", "multiply", "floor_divide", "remainder", "square", "sign"):
    EXPECTED[name] = arithmetic(getattr(np, name))
for name in ("divide", "sqrt", "reciprocal"):
    EXPECTED[name] = arithmetic(getattr(np, name), to_float=True)
for name in ("and", "or", "xor", "invert", "left_shift", "right_shift"):
    EXPECTED[f"bitwise_{name}"] = arithmetic(getattr(np, f"bitwise_{name}"))
for name in ("floor", "ceil", "trunc", "round"):
    EXPECTED[name] = whole(getattr(np, name))
for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
    EXPECTED[name] = comparison(getattr(np, name))
for name in ("isnan", "isinf", "isfinite", "logical_not", "logical_and", "logical_or"):
    EXPECTED[name] = getattr(np, name)
for name, bound in {"exp": 1, "log": 1, "sin": 2, "cos": 2, "tanh": 2}.items():
    EXPECTED[name] = elementary(getattr(np, name), bound)
for name in (
    *("expm1", "log1p", "log2", "log10", "tan", "asin", "acos", "atan", "sinh", "cosh"),
    *("asinh", "acosh", "atanh", "atan2", "hypot"),
):
    EXPECTED[name] = elementary(getattr(np, name), 2)
for name in (
    *("reshape", "permute_dims", "transpose", "matrix_transpose", "swapaxes", "moveaxis"),
    *("expand_dims", "squeeze", "broadcast_to", "broadcast_arrays", "flip", "roll", "repeat"),
    *("tile", "unstack", "split", "take", "take_along_axis", "tril", "triu"),
    *("zeros_like", "ones_like", "zeros", "ones", "eye", "any", "all"),
):
    EXPECTED[name] = getattr(np, name)

EXPECTED |= {
    "erf": elementary(erf, 2),
    "maximum": arithmetic(maximum),
    "minimum": arithmetic(minimum),
    "fma": lambda *operands: canonical(fma(*promoted(*operands))),
    "positive": lambda x: x,
    "negative": lambda x: with_sign(x, ~signbit(x)) if x.dtype.name in FLOATS else -x,
    "abs": lambda x: with_sign(x, False) if x.dtype.name in FLOATS else np.abs(x),
    "copysign": lambda a, b: with_sign(promoted(a, b)[0], signbit(promoted(a, b)[1])),
    "signbit": signbit,
    "logical_xor": lambda a, b: np.not_equal(a != 0, b != 0),
    "where": lambda condition, a, b: np.where(condition, *promoted(a, b)),
    "astype": cast,
    "bitcast": lambda x, dtype: x.view(numpy_dtype(dtype)),
    "empty": np.zeros,
    "empty_like": np.zeros_like,
    "full": lambda shape, value, dtype: np.full(shape, cast(value, dtype)),
    "full_like": lambda x, value: np.full(x.shape, cast(value, x.dtype.name)),
    "concat": lambda parts, axis: np.concatenate(promoted(*parts), axis),
    "stack": lambda parts, axis: np.stack(promoted(*parts), axis),
    "get_item": get_item,
    "set_item": lambda x, key, value: set_item(x, key, cast(value, x.dtype.name)),
    "nn.relu": lambda x: EXPECTED["maximum"](x, 0),
}


@expects("pad")
def _(x, widths, constant_values):
    filler = bits_of(cast(constant_values, x.dtype.name))
    result = np.full([n + sum(ends) for n, ends in zip(x.shape, widths, strict=True)], filler)
    inside = tuple(slice(ends[0], ends[0] + n) for n, ends in zip(x.shape, widths, strict=True))
    result[inside] = bits_of(x)
    return result.view(x.dtype)


@expects("clip")
def _(x, min=None, max=None):
    x = x if min is None else EXPECTED["maximum"](x, min)
    return x if max is None else EXPECTED["minimum"](x, max)


@expects("pow")
def _(base, exponent):
    dtype = common_dtype(base, exponent)
    if dtype not in FLOATS:
        return np.power(*promoted(base, exponent))
    value = np.power(*(canonical(x).astype(np.float64) for x in promoted(base, exponent)))
    if isinstance(exponent, np.ndarray) or exponent % 1 != 0:
        return Near(value, dtype, 2)
    # Multiplications, each of which rounds; a power may leave the range before it is inverted.
    limits = finfo(numpy_dtype(dtype))
    in_range = (abs(value) > float(limits.tiny) * 8) & (abs(value) * float(limits.tiny) < 1)
    return Near(value, dtype, max(2, 2 * abs(exponent)), valid=in_range)


@expects("arange")
def _(start, stop, step, dtype=None):
    return cast(np.arange(start, stop, step), dtype or common_dtype(start, stop, step))


@expects("linspace")
def _(start, stop, num, endpoint, dtype):
    unit = 2.0**-52 if dtype == "float64" else EPSILON
    slack = 2 * unit * max(abs(start), abs(stop))
    return Near(np.linspace(start, stop, num, endpoint=endpoint), dtype, slack=slack)


def on_bits(function):
    """Applies a function of Python's integers: the width, the unsigned bits, other operands."""

    def expected(x, *operands):
        width, others = 8 * x.itemsize, (np.asarray(other).astype(object) for other in operands)
        each = np.frompyfunc(lambda *a: function(width, *a) % 2**width, 1 + len(operands), 1)
        return np.asarray(each(bits_of(x).astype(object), *others), bits_of(x).dtype).view(x.dtype)

    return expected


def field(width, offset, length):
    offset, length = (n if 0 <= n < width else width for n in (offset, length))
    return offset, (2**length - 1) << offset


def extract(width, x, offset, length):
    offset, mask = field(width, offset, length)
    return (x & mask) >> offset


def insert(width, x, value, offset, length):
    offset, mask = field(width, offset, length)
    return x & ~mask | (value << offset) & mask


EXPECTED |= {
    "bits.popcount": on_bits(lambda width, x: x.bit_count()),
    "bits.clz": on_bits(lambda width, x: width - x.bit_length()),
    "bits.ctz": on_bits(lambda width, x: (x & -x).bit_length() - 1 if x else width),
    "bits.reverse": on_bits(lambda width, x: int(f"{x:0{width}b}"[::-1], 2)),
    "bits.rotl": on_bits(lambda width, x, n: x << n % width | x >> -n % width),
    "bits.rotr": on_bits(lambda width, x, n: x >> n % width | x << -n % width),
    "bits.extract": on_bits(extract),
    "bits.insert": on_bits(insert),
}


def over_rows(function, x, axis, keepdims):
    """Applies a reduction of the last axis to the given axes, flattened in logical order."""
    axes = range(x.ndim) if axis is None else sorted(a % x.ndim for a in np.atleast_1d(axis))
    kept = [a for a in range(x.ndim) if a not in axes]
    length = math.prod(x.shape[a] for a in axes)
    rows = x.transpose([*kept, *axes]).reshape(*(x.shape[a] for a in kept), length)
    result = np.asarray(function(rows))
    return np.expand_dims(result, tuple(axes)) if keepdims else result


def total_dtype(x, dtype):
    name = x.dtype.name
    return dtype or (name if name in FLOATS else "uint64" if name in UNSIGNED else "int64")


def total(combine):
    def expected(x, axis, keepdims, dtype=None):
        dtype = total_dtype(x, dtype)
        if dtype in INTEGERS:
            return combine.reduce(cast(x, dtype), axis, dtype, keepdims=keepdims)
        fold = lambda rows: ordered_fold(combine, rows)
        return canonical(cast(over_rows(fold, widened(cast(x, dtype)), axis, keepdims), dtype))

    return expected


def prefixes(combine, widens=True):
    def expected(x, axis, dtype=None, include_initial=False):
        dtype = total_dtype(x, dtype) if widens else x.dtype.name
        x, axis = (x.ravel(), 0) if axis is None else (x, axis)
        rows = np.moveaxis(widened(cast(x, dtype)), axis, -1)
        result = ordered_scan(combine, rows)
        if include_initial:
            first = np.full((*rows.shape[:-1], 1), combine.identity, rows.dtype)
            result = np.concatenate([first, result], -1)
        return canonical(cast(np.moveaxis(result, -1, axis), dtype))

    return expected


def extremum(combine):
    def expected(x, axis, keepdims):
        last = lambda rows: ordered_scan(combine, rows)[..., -1]
        return canonical(cast(over_rows(last, widened(x), axis, keepdims), x.dtype.name))

    return expected


EXPECTED |= {
    "sum": total(np.add),
    "prod": total(np.multiply),
    "max": extremum(maximum),
    "min": extremum(minimum),
    "argmax": lambda x, **options: np.argmax(widened(x), **options),
    "argmin": lambda x, **options: np.argmin(widened(x), **options),
    "cumulative_sum": prefixes(np.add),
    "cumulative_prod": prefixes(np.multiply),
    "cumulative_max": prefixes(maximum, widens=False),
    "cumulative_min": prefixes(minimum, widens=False),
    "cumsum": prefixes(np.add),
    "cumprod": prefixes(np.multiply),
}


def scale_of(x, axis, keepdims=True):
    """The largest magnitude of each row; infinite or NaN where a float32 formula may overflow."""
    scale = np.max(np.abs(x), axis, initial=0, keepdims=keepdims)
    return np.where(scale < 1e15, scale, np.nan)


def working_values(x):
    """`x` in float64, the result's dtype, and the unit roundoff of the arithmetic between."""
    dtype = float_dtype(x)
    return x.astype(np.float64), dtype, 2.0**-52 if dtype == "float64" else EPSILON


@expects("mean")
def _(x, axis, keepdims):
    x, dtype, unit = working_values(x)
    scale, count = scale_of(x, axis, keepdims), np.sum(np.ones_like(x), axis, keepdims=keepdims)
    value = np.sum(x, axis, keepdims=keepdims) / count
    return Near(value, dtype, slack=16 * unit * scale, valid=np.isfinite(scale))


def spread(finish):
    def expected(x, axis, keepdims, correction=0):
        x, dtype, unit = working_values(x)
        scale, count = scale_of(x, axis, keepdims), np.sum(np.ones_like(x), axis, keepdims=keepdims)
        mean = np.sum(x, axis, keepdims=True) / np.sum(np.ones_like(x), axis, keepdims=True)
        value = np.sum((x - mean) ** 2, axis, keepdims=keepdims) / np.maximum(count - correction, 0)
        value = canonical(np.asarray(value))
        # Each deviation is off by the roundings of the mean, and a square may underflow.
        slack = (np.sqrt(value) + 32 * unit * scale) ** 2 * (1 + 32 * unit) - value + 1e-37
        slack = finish(value + slack) - finish(value)
        return Near(finish(value), dtype, slack=slack, valid=np.isfinite(scale))

    return expected


EXPECTED |= {"var": spread(lambda variance: variance), "std": spread(np.sqrt)}


@expects("matmul")
def _(a, b):
    dtype = common_dtype(a, b)
    a, b = map(widened, promoted(a, b))
    if dtype in INTEGERS:
        return a @ b
    shape = (np.zeros(a.shape, np.float32) @ np.zeros(b.shape, np.float32)).shape
    if dtype == "float64" and math.prod(shape) * a.shape[-1] > 50_000:  # Too slow through libm.
        slack = 2.0**-52 * a.shape[-1] * (np.abs(a) @ np.abs(b))
        return Near(a @ b, dtype, slack=slack + 1e-300, valid=np.isfinite(slack * 2.0**60))
    product = ordered_dot(np.atleast_2d(a), b[:, None] if b.ndim == 1 else b)
    return canonical(cast(product.reshape(shape), dtype))


def activation(function):
    """Within a few roundings of the result, or for the tail below zero, of `x`."""

    def expected(x, **options):
        x, dtype, unit = working_values(x)
        slack = 4 * unit * np.minimum(np.abs(x), 10) * (x < 0)
        return Near(function(x, **options), dtype, 4, slack, valid=~np.isinf(x))

    return expected


def gelu(x, approximate):
    if approximate == "tanh":
        return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x * erfc(-x / math.sqrt(2)) / 2


EXPECTED |= {
    "nn.sigmoid": lambda x: Near(1 / (1 + np.exp(-x.astype(np.float64))), x.dtype.name, 4, 1e-38),
    "nn.silu": activation(lambda x: x / (1 + np.exp(-x))),
    "nn.gelu": activation(gelu),
}


def log_softmax(x, axis):
    shifted = x - np.max(x, axis, keepdims=True)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@expects("nn.softmax")
def _(x, axis):
    x, dtype, unit = working_values(x)
    logarithm = log_softmax(x, axis)
    slack = np.exp(logarithm) * unit * (16 + np.minimum(-logarithm, 200)) + 1e-44
    return Near(np.exp(logarithm), dtype, slack=slack)


@expects("nn.log_softmax")
def _(x, axis):
    x, dtype, unit = working_values(x)
    return Near(log_softmax(x, axis), dtype, 3, 16 * unit)


@expects("nn.logsumexp")
def _(x, axis, keepdims):
    x, dtype, unit = working_values(x)
    largest = np.max(x, axis, keepdims=True)
    largest = np.where(np.isfinite(largest), largest, 0)
    value = np.log(np.sum(np.exp(x - largest), axis, keepdims=True)) + largest
    return Near(value if keepdims else np.squeeze(value, axis), dtype, 2, 32 * unit)


@expects("nn.cross_entropy")
def _(logits, labels):
    x, dtype, unit = working_values(logits)
    losses = -np.take_along_axis(log_softmax(x, -1), labels[..., None].astype(np.int64), -1)
    scale = scale_of(x, None, False)
    slack = 32 * unit * (1 + scale)
    return Near(np.sum(losses) / losses.size, dtype, 16, slack, valid=np.isfinite(scale))


def normalised(x, weight, bias, eps, centre):
    x, dtype, unit = working_values(x)
    weight, bias = (np.asarray(v).astype(np.float64) for v in (weight, bias))
    row_mean = lambda values: np.sum(values, -1, keepdims=True) / x.shape[-1]
    scale, deviation = scale_of(x, -1), x - row_mean(x) if centre else x
    size = np.sqrt(row_mean(deviation**2) + eps)
    value = deviation / size * weight
    slack = (
        32 * unit * ((np.abs(weight) + np.abs(value)) * scale / size + np.abs(value) + abs(bias))
    )
    slack += 1e-42 * (1 + np.abs(weight))
    valid = np.isfinite(scale) & (np.abs(weight) < 1e15) & (np.abs(bias) < 1e15)
    return Near(value + bias, dtype, slack=slack, valid=valid)


@expects("nn.layer_norm")
def _(x, weight, bias, eps):
    return normalised(x, 1 if weight is None else weight, 0 if bias is None else bias, eps, True)


@expects("nn.rms_norm")
def _(x, weight, eps):
    return normalised(x, 1 if weight is None else weight, 0, eps, False)


@expects("nn.attention")
def _(q, k, v, mask, causal, scale):
    return layers.attention_by_blocks(*promoted(q, k, v), mask, causal, scale)


@expects("nn.conv2d")
def _(x, w, **options):
    x, w = promoted(x, w)
    patches, filters, shape = layers.convolution_factors(x, w, **options)
    joined = lambda parts: np.moveaxis(parts, 0, 1).reshape(shape)
    product = EXPECTED["matmul"](patches, filters)
    if not isinstance(product, Near):
        return joined(product)
    return Near(
        joined(product.value), product.dtype, 1, *map(joined, (product.slack, product.valid))
    )


@expects("nn.max_pool2d")
def _(x, window, stride, padding):
    name = x.dtype.name
    least = -np.inf if name in FLOATS else np.iinfo(name).min if name in INTEGERS else False
    windows = layers.windows(x, window, stride or window, padding, filler=least)
    return EXPECTED["max"](windows, (3, 4), False)


@expects("nn.avg_pool2d")
def _(x, window, stride, padding):
    return EXPECTED["mean"](layers.windows(x, window, stride or window, padding), (3, 4), False)


def random_words(key, shape, stream=0):
    """The counter is an element's position, then the stream."""
    position = np.arange(math.prod(shape)).reshape(shape)
    return philox((position, 0, stream, 0), key)


@expects("random.uniform")
def _(key, shape, dtype):
    first, second, _, _ = random_words(key, shape)
    precision = finfo(numpy_dtype(dtype)).nmant + 1
    return cast(((first << 32 | second) >> 64 - precision) * 2.0**-precision, dtype)


@expects("random.normal")
def _(key, shape, dtype):
    first, second, third, _ = random_words(key, shape)
    uniform = (first.astype(np.float32).astype(np.float64) + 0.5) * 2.0**-32
    radius = np.sqrt(-2 * np.log(uniform.astype(np.float32).astype(np.float64)))
    quarters = third % 4 + (second.astype(np.int32) >> 7 | 1) * 2.0**-25
    return Near(radius * np.sin(quarters * math.pi / 2), dtype, slack=4 * EPSILON * radius)


@expects("random.integers")
def _(key, shape, low, high, dtype):
    words = [np.asarray(word).astype(object) for word in random_words(key, shape)]
    fraction = words[0] << 96 | words[1] << 64 | words[2] << 32 | words[3]
    return np.asarray(low + (fraction * (high - low) >> 128), dtype)


@expects("random.permutation")
def _(key, x, axis):
    words = EXPECTED["random.integers"](key, (x.shape[axis],), 0, 2**64 - 1, "uint64")
    return np.take(x, ordering.argsort(words), axis)


for name in ("sort", "argsort", "top_k", "searchsorted", "scatter_add"):
    EXPECTED[name] = getattr(ordering, name)

EXPECTED |= {
    "random.key": lambda seed: np.array([seed % 2**32, seed >> 32], np.uint32),
    "random.split": lambda key, n: np.stack(random_words(key, (n,), 1)[:2], 1).astype(np.uint32),
}


class Clipped(np.ndarray):
    """A captured array. Formulas discard what they read out of range, so any element will do."""

    def __getitem__(self, key):
        key = key if isinstance(key, tuple) else (key,)
        return np.asarray(self)[tuple(map(np.minimum, key, np.subtract(self.shape, 1)))]


def on_host(formula):
    """The formula as a function of NumPy arrays, which takes all its elements at once."""
    plain = lambda x: np.asarray(x) if isinstance(x, np.generic | Clipped) else x
    on_arrays = lambda function: lambda *operands: function(*map(plain, operands))
    host = types.SimpleNamespace(**{name: on_arrays(f) for name, f in EXPECTED.items()})
    host.fold = fold_on_host
    captured = {name: np.asarray(x).view(Clipped) for name, x in formula.captured.items()}
    return eval(formula.text, {"sb": host, **captured})


def fold_on_host(steps, state, step):
    for k in range(steps):
        state = step(np.int64(k), state)
    return state


@expects("build")
def _(shape, formula):
    return [
        np.broadcast_to(np.asarray(x), shape)
        for x in on_host(formula)(*np.indices(shape, np.int64))
    ]


@expects("fold")
def _(steps, initial, formula):
    return [
        np.broadcast_to(x, initial[0].shape) for x in fold_on_host(steps, initial, on_host(formula))
    ]


def find_fault(program):
    """The first step at which the interpreter departs from NumPy, or None."""
    results = tuple(step.result for step in program.steps)
    everything = dataclasses.replace(program, outputs=results, mode="together")
    values = dict(zip(results, everything.run("reference"), strict=True))
    inputs = program.inputs()
    for step in program.steps:
        with np.errstate(all="ignore"):
            if step.name in INPUTS:
                expected = inputs[step.result]
            else:
                expected = step.call(EXPECTED[step.name], values.get)
            actual = values[step.result]
            is_near = isinstance(expected, Near)
            found = expected.difference(actual) if is_near else difference(actual, expected)
        if found:
            return f"{step.result}: {found}"
    return None

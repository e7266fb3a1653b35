"""Seeded test data for every dtype, and comparison by bits."""

import numpy as np
from ml_dtypes import bfloat16, finfo

SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
NARROW_FLOATS = ("float16", "bfloat16", "float32")
FLOATS = (*NARROW_FLOATS, "float64")
NUMBERS = INTEGERS + FLOATS
DTYPES = ("bool", *NUMBERS)


def numpy_dtype(name):
    return np.dtype(bfloat16 if name == "bfloat16" else name)


def bits_of(values):
    values = np.asarray(values)
    return values.view(f"u{values.itemsize}")


def special_values(dtype):
    """The edges of a dtype: for floats also subnormals, -0, and NaNs with signs and payloads."""
    kind = numpy_dtype(dtype)
    if dtype == "bool":
        return np.array([False, True])
    if dtype in INTEGERS:
        limits = np.iinfo(kind)
        edges = [0, 1, 2, -1, limits.min, limits.min + 1, limits.max, limits.max - 1]
        edges += [limits.bits - 1, limits.bits, limits.bits + 1, 2**24 + 1, 2**32, 2**53 + 1]
        return np.array([x for x in edges if limits.min <= x <= limits.max], kind)
    width, fraction = 8 * kind.itemsize, finfo(kind).nmant
    sign, normal = 1 << (width - 1), 1 << fraction
    infinity = sign - normal
    patterns = [0, 1, normal - 1, normal, infinity - 1, infinity]
    patterns += [infinity + 1, infinity + normal // 2, infinity + normal // 2 + 5]
    with np.errstate(over="ignore"):
        ordinary = np.array([0.5, 1, 1.5, 2.5, 88.5, 256, 2.0**31, 2.0**32, 2.0**63]).astype(kind)
    magnitudes = np.concatenate([np.array(patterns, f"u{kind.itemsize}"), bits_of(ordinary)])
    return np.concatenate([magnitudes, magnitudes | magnitudes.dtype.type(sign)]).view(kind)


def sample(seed, shape, dtype, kind="ordinary"):
    """Seeded data. The kinds are:

    "ordinary": small numbers; "near one": factors whose long products stay finite; "rare": ordinary
    but for about two special values; "special": a third are special; "bits": any pattern.

    It is made from raw bits with exact arithmetic, so that it is the same under every NumPy.
    """
    element, size = numpy_dtype(dtype), int(np.prod(shape, dtype=np.int64))
    source = np.random.PCG64(seed)
    raw = source.random_raw(size)
    if dtype == "bool":
        values = raw % (2 if kind == "ordinary" else 4 * size + 1) != 0
    elif kind == "bits":
        values = raw.astype(f"u{element.itemsize}").view(element)
    elif dtype in INTEGERS:
        small = (raw % 41).astype(np.int64) - (9 if dtype in SIGNED else 0)
        values = (small | 1 if kind == "near one" else small).astype(element)
    else:
        centred = ((raw >> 32).astype(np.float64) - (raw & 0xFFFFFFFF)) * 2.0**-30
        values = 1 + centred / 128 if kind == "near one" else centred
        # Some versions of ml_dtypes round by way of float32, so all are made to.
        values = (values.astype(np.float32) if dtype == "bfloat16" else values).astype(element)
    if kind in ("rare", "special") and size:
        pool, draws = special_values(dtype), source.random_raw(size)
        chosen = (draws >> 32) % (3 if kind == "special" else size // 2 + 1) == 0
        values[chosen] = pool[draws[chosen] % len(pool)]
    return values.reshape(shape)


def sample_indices(seed, shape, dtype, low, high):
    """Seeded integers in [low, high)."""
    raw = np.random.PCG64(seed).random_raw(int(np.prod(shape, dtype=np.int64)))
    return ((raw % max(high - low, 1)).astype(np.int64) + low).astype(dtype).reshape(shape)


def describe_first(wrong, actual, expected):
    place = tuple(int(i) for i in np.argwhere(wrong)[0])
    got, wanted = actual[(*place, ...)], expected[(*place, ...)]
    return (
        f"{int(wrong.sum())} of {wrong.size} elements differ, first at {place}: "
        f"{got} ({int(bits_of(got)):#x}), not {wanted} ({int(bits_of(wanted)):#x})"
    )


def difference(actual, expected):
    """How the dtypes, shapes or bits of two arrays differ, or None."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
    wrong = np.asarray(bits_of(actual) != bits_of(expected))
    return describe_first(wrong, actual, expected) if wrong.any() else None


def assert_same_bits(actual, expected):
    found = difference(actual, expected)
    assert found is None, found

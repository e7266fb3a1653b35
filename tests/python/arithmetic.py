"""The roundings and orders of docs/numerics.md, written in NumPy from that text alone."""

import ctypes
import ctypes.util

import numpy as np
from data import FLOATS, INTEGERS, SIGNED, bits_of, numpy_dtype

HALVES = ("float16", "bfloat16")

_c_fma = ctypes.CDLL(ctypes.util.find_library("m")).fma
_c_fma.restype, _c_fma.argtypes = ctypes.c_double, [ctypes.c_double] * 3


def canonical(x):
    """Arithmetic gives one NaN: positive, quiet, and without a payload."""
    x = np.asarray(x)
    return np.where(x != x, np.array(np.nan).astype(x.dtype), x) if x.dtype.name in FLOATS else x


def widened(x):
    return x.astype(np.float32) if x.dtype.name in HALVES else x


def to_odd(nearest, error):
    """Rounds to odd, from the nearest value and the sign of what it left out. Rounding that again,
    to at least two bits fewer, is the same as rounding once."""
    nearest = np.asarray(nearest)
    inexact = np.isfinite(nearest) & ((error < 0) | (error > 0)) & (bits_of(nearest) % 2 == 0)
    toward = np.where(error > 0, np.inf, -np.inf).astype(nearest.dtype)
    return np.where(inexact, np.nextafter(nearest, toward), nearest)


def cast(x, dtype):
    x = np.asarray(x)
    if x.dtype.name == dtype:
        return x
    if dtype in INTEGERS and x.dtype.name in FLOATS:
        limits, exact = np.iinfo(dtype), np.nan_to_num(widened(x).astype(np.longdouble))
        return np.clip(exact, np.longdouble(limits.min), np.longdouble(limits.max)).astype(dtype)
    if dtype in HALVES:
        exact = widened(x).astype(np.longdouble)  # It holds every 64-bit integer.
        nearest = exact.astype(np.float32)
        x = to_odd(nearest, exact - nearest)
    return canonical(widened(x).astype(numpy_dtype(dtype)))


def promote(a, b):
    if a == b:
        return a
    floats = [dtype for dtype in (a, b) if dtype in FLOATS]
    if len(floats) == 1:
        return floats[0]
    if floats:
        return "float64" if "float64" in floats else "float32"
    assert "uint64" not in (a, b) or (a not in SIGNED and b not in SIGNED)
    return np.promote_types(a, b).name


def common_dtype(*operands):
    """Python's numbers only matter if they are of a higher kind than every array."""
    dtype = "bool"
    for x in sorted(
        (x for x in operands if isinstance(x, np.ndarray)), key=lambda x: x.dtype.name not in FLOATS
    ):
        dtype = promote(dtype, x.dtype.name)
    if dtype not in FLOATS and any(type(x) is float for x in operands):
        return "float32"
    return "int64" if dtype == "bool" and any(type(x) is int for x in operands) else dtype


def fma(a, b, c):
    if a.dtype == np.float64:
        return np.asarray(np.frompyfunc(_c_fma, 3, 1)(a, b, c), np.float64)
    product, addend = a.astype(np.float64) * b.astype(np.float64), c.astype(np.float64)
    total = product + addend
    part = total - product
    odd = to_odd(total, (product - (total - part)) + (addend - part))
    return odd.astype(np.float32) if a.dtype == np.float32 else cast(odd, a.dtype.name)


def padded(x, multiple, value):
    """The last axis, filled up to a positive multiple."""
    missing = max(1, -(-x.shape[-1] // multiple)) * multiple - x.shape[-1]
    return np.concatenate([x, np.full((*x.shape[:-1], missing), value, x.dtype)], axis=-1)


def grouped(x, size, value):
    """The last axis as (groups, size)."""
    x = padded(x, size, value)
    return x.reshape(*x.shape[:-1], x.shape[-1] // size, size)


def neighbour_tree(combine, x, identity):
    while x.shape[-1] > 1:
        x = padded(x, 2, identity)
        x = combine(x[..., 0::2], x[..., 1::2])
    return x[..., 0]


def ordered_fold(combine, x):
    """The sum or product of the last axis: 64 lanes of trees, which then fold in halves."""
    identity = -0.0 if combine is np.add else 1
    lanes = neighbour_tree(combine, grouped(x, 64, identity).swapaxes(-1, -2), identity)
    while (half := lanes.shape[-1] // 2) > 0:
        lanes = combine(lanes[..., :half], lanes[..., half:])
    return lanes[..., 0] + x.dtype.type(0) if combine is np.add else lanes[..., 0]


def ordered_scan(combine, x):
    """With one-based i and l its lowest set bit, y[i] = y[i - l] + tree(x[i - l + 1 .. i])."""
    trees, y = [x], x.copy()
    while (count := trees[-1].shape[-1] // 2) > 0:
        trees.append(combine(trees[-1][..., 0 : 2 * count : 2], trees[-1][..., 1 : 2 * count : 2]))
    for level, tree in reversed(list(enumerate(trees))):
        low = 1 << level
        ends = np.arange(low, x.shape[-1] + 1, 2 * low)
        y[..., ends[:1] - 1] = tree[..., :1]
        y[..., ends[1:] - 1] = combine(y[..., ends[1:] - low - 1], tree[..., ends[1:] // low - 1])
    return y


def ordered_dot(a, b):
    """(..., m, k) by (..., k, n): chains of 256 fmas, left to right within 8,192, then a tree."""
    chain = min(256, max(a.shape[-1], 1))
    rows = grouped(a, chain, -0.0)[..., :, None, :, :]
    columns = grouped(b.swapaxes(-1, -2), chain, 0.0)[..., None, :, :, :]
    totals = np.zeros(np.broadcast_shapes(rows.shape, columns.shape)[:-1], a.dtype)
    for k in range(chain):
        totals = fma(rows[..., k], columns[..., k], totals)
    chains = grouped(totals, min(32, totals.shape[-1]), -0.0)
    segments = chains[..., 0]
    for position in range(1, chains.shape[-1]):
        segments = segments + chains[..., position]
    return neighbour_tree(np.add, segments, -0.0) + a.dtype.type(0)


def tensor_parts(x):
    """Values in float64, and exponents, with a subnormal at its format's least one."""
    value = x.astype(np.float64)
    exponent = np.maximum(np.frexp(value)[1] - 1, -14 if x.dtype == np.float16 else -126)
    return value, np.where(value == 0, -1000, exponent)


def tensor_step(total, products, exponents):
    """Float64 holds every addend, and their sum once they are cut."""
    total, exponent = tensor_parts(total)
    largest = np.maximum(np.maximum(exponent, exponents.max(-1)), -133)
    unit = np.ldexp(1.0, largest - 25)
    exact = (np.trunc(total / unit) + np.trunc(products / unit[..., None]).sum(-1)) * unit
    nearest = exact.astype(np.float32)
    too_far = (np.abs(nearest) > np.abs(exact)) & (np.abs(exact) < 2.0**128)
    return np.where(too_far, np.nextafter(nearest, np.float32(0)), nearest) + np.float32(0)


def tensor_dot(a, b):
    """(..., m, k) by (..., k, n), to float32: steps through segments of 8,192, then a tree."""
    step = 8 if a.dtype == np.float32 else 16
    if a.dtype == np.float32:
        a, b = ((bits_of(x) >> 13 << 13).view(np.float32) for x in (a, b))
    rows, row_exponents = tensor_parts(grouped(a, step, 0)[..., :, None, :, :])
    columns, column_exponents = tensor_parts(
        grouped(b.swapaxes(-1, -2), step, 0)[..., None, :, :, :]
    )
    segments = []
    for i in range(rows.shape[-2]):
        products = rows[..., i, :] * columns[..., i, :]
        if i * step % 8192 == 0:
            segments.append(np.zeros(products.shape[:-1], np.float32))
        exponents = row_exponents[..., i, :] + column_exponents[..., i, :]
        segments[-1] = tensor_step(segments[-1], products, exponents)
    return neighbour_tree(np.add, np.stack(segments, -1), -0.0) + np.float32(0)


def dot(a, b, tier):
    return tensor_dot(a, b) if tier == "tensor" else ordered_dot(widened(a), widened(b))


def philox(counter, key):
    """Philox 4x32-10 (Salmon et al., 2011) of four arrays of 32-bit words."""
    c0, c1, c2, c3 = (np.asarray(word, np.uint64) for word in counter)
    k0, k1, mask = int(key[0]), int(key[1]), 0xFFFFFFFF
    for _ in range(10):
        p0, p1 = c0 * np.uint64(0xD2511F53), c2 * np.uint64(0xCD9E8D57)
        c0, c1, c2, c3 = (p1 >> 32) ^ c1 ^ k0, p1 & mask, (p0 >> 32) ^ c3 ^ k1, p0 & mask
        k0, k1 = (k0 + 0x9E3779B9) & mask, (k1 + 0xBB67AE85) & mask
    return c0, c1, c2, c3

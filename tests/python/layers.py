"""Attention and windows in NumPy: by their formulas, and in the orders of docs/numerics.md."""

import math

import numpy as np
from arithmetic import canonical, cast, dot, fma, ordered_fold, widened
from data import bits_of

BLOCK = 128

# The polynomials are part of the definition, so here are their coefficients, highest first.
EXP = "1.6a4f54p-10 1.12397ep-7 1.5558aep-5 1.555492p-3 1.fffffcp-2 1 1"
SHORT_EXP2 = "1.c2a1cap-5 1.f00cb8p-3 1.62f5fep-1 1"


def fma32(*operands):
    return fma(*(np.asarray(x, np.float32) for x in operands))


def polynomial(x, coefficients):
    value = 0
    for coefficient in coefficients.split():
        value = fma32(value, x, float.fromhex(coefficient))
    return value


def nearest_power(x):
    """`x / ln(2)`, rounded to a whole number."""
    return fma32(x, 1 / math.log(2), 1.5 * 2**23 + 1) - np.float32(1.5 * 2**23 + 1)


def exp(x):
    """Of float32 that is at most zero."""
    x = np.maximum(x, np.float32(-128))
    whole, ln2 = nearest_power(x), np.float32(math.log(2))
    rest = fma32(whole, float(ln2) - math.log(2), fma32(whole, -ln2, x))
    return (polynomial(rest, EXP) * 2.0 ** whole.astype(np.float64)).astype(np.float32)


def short_exp(x):
    x = np.maximum(x, np.float32(-127 * math.log(2)))
    whole = nearest_power(x)
    power = np.where(whole == -127, 0, 2.0 ** whole.astype(np.float64))
    return (polynomial(fma32(x, 1 / math.log(2), -whole), SHORT_EXP2) * power).astype(np.float32)


def ungrouped(q, x):
    """Keys or values, with a head for each head of the queries."""
    return np.repeat(x, q.shape[-3] // x.shape[-3], -3) if q.ndim > 2 and x.shape[-3] else x


def visible_keys(shape, mask, causal):
    rows, length = shape[-2:]
    visible = np.tri(rows, length, length - rows if causal else length, dtype=bool)
    return np.broadcast_to(visible & mask if is_boolean(mask) else visible, shape)


def is_boolean(mask):
    return mask is not None and mask.dtype == bool


def masked(scores, mask, causal):
    if mask is not None and not is_boolean(mask):
        scores = scores + mask.astype(scores.dtype)
    return np.where(visible_keys(scores.shape, mask, causal), scores, -np.inf)


def attention_by_formula(q, k, v, mask=None, causal=False, scale=None):
    """In float64, of finite operands."""
    q, k, v = (x.astype(np.float64) for x in (q, ungrouped(q, k), ungrouped(q, v)))
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    scores = masked(q @ k.swapaxes(-1, -2) * scale, mask, causal)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1)


@np.errstate(all="ignore")
def attention_by_blocks(q, k, v, mask=None, causal=False, scale=None, tier="exact"):
    """The exact bits, for operands of one dtype."""
    k, v = ungrouped(q, k), ungrouped(q, v)
    scale = np.float32(1 / math.sqrt(max(q.shape[-1], 1)) if scale is None else scale)
    scores = masked(dot(q, k.swapaxes(-1, -2), tier) * scale, mask, causal)
    finite = np.isfinite(widened(v))
    sees_special = visible_keys(scores.shape, mask, causal) @ ~finite
    v = np.where(finite, v, np.zeros((), v.dtype))

    peak = np.full((*scores.shape[:-1], 1), np.finfo(np.float32).min)
    total, weighted = np.zeros_like(peak), np.zeros(sees_special.shape, np.float32)
    for start in range(0, scores.shape[-1], BLOCK):
        block, values = scores[..., start : start + BLOCK], v[..., start : start + BLOCK, :]
        before, peak = peak, np.maximum(peak, block.max(-1, keepdims=True))
        weights = (short_exp if tier == "tensor" else exp)(block - peak)
        rounded = cast(weights, v.dtype.name) if tier == "tensor" else weights
        fading = exp(before - peak)
        total = fma(total, fading, ordered_fold(np.add, weights)[..., None])
        weighted = fma(weighted, fading, dot(rounded, values, tier))
    result = (weighted + 0) * np.where(total == 0, 0, 1 / total)
    result = np.where(np.isfinite(result) & ~sees_special, result, np.nan)
    return canonical(cast(result, q.dtype.name))


def pair(value):
    return (value, value) if isinstance(value, int) else value


def windows(x, window, stride=1, padding=0, dilation=1, filler=0):
    """With the axes (image, row, column, tap row, tap column, channel)."""
    widths = [(0, 0), *map(pair, pair(padding)), (0, 0)]
    filler = bits_of(np.asarray(filler, x.dtype))
    image = np.pad(bits_of(x), widths, constant_values=filler).view(x.dtype)
    rows, columns = (
        np.arange(0, extent - (taps - 1) * gap, step)[:, None] + np.arange(taps) * gap
        for extent, taps, step, gap in zip(
            image.shape[1:3], pair(window), pair(stride), pair(dilation), strict=True
        )
    )
    return image[:, rows[:, None, :, None], columns[None, :, None, :]]


def convolution_factors(x, w, groups=1, **options):
    """For each group, its patches and its filters as matrices; and the shape of the result."""
    all_patches = windows(x, w.shape[:2], **options)
    pixels, depth = all_patches.shape[:3], math.prod(w.shape[:3])
    patches = [part.reshape(math.prod(pixels), depth) for part in np.split(all_patches, groups, -1)]
    filters = [part.reshape(depth, part.shape[-1]) for part in np.split(w, groups, -1)]
    return np.stack(patches), np.stack(filters), (*pixels, w.shape[-1])

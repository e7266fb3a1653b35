"""The ATen operators of neural networks: products, norms, attention, convolution and pooling."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import samebits as sb

from . import _core
from ._aten import Layout, lowers, pad, refusal, unfold, widened, with_an_axis
from ._core import Array

# Operators that PyTorch has a formula for, which it does not use unasked.
DECOMPOSED = (
    *("_batch_norm_no_update", "_batch_norm_with_update_functional", "_native_batch_norm_legit"),
    *("_native_batch_norm_legit_functional", "native_batch_norm", "native_group_norm"),
    *("grid_sampler_2d", "addmv", "dist", "upsample_nearest1d", "upsample_nearest2d"),
    *("upsample_nearest3d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_linear1d"),
    *("bucketize", "narrow_copy", "permute_copy", "unbind_copy"),
)

lowers("mm.default bmm.default mv dot")(sb.matmul)
lowers("_softmax")(lambda x, axis, _: sb.nn.softmax(with_an_axis(widened(x)), axis))
lowers("_log_softmax")(lambda x, axis, _: sb.nn.log_softmax(with_an_axis(widened(x)), axis))


@lowers("addmm.default baddbmm.default")
def _(bias: Array, a: Array, b: Array, beta: float = 1, alpha: float = 1) -> Array:
    if sb.isdtype(a.dtype, "integral"):
        beta, alpha = int(beta), int(alpha)
    # Half types are rounded once, at the end, unless that would halve the tensor cores' speed.
    if alpha != 1 or _core.is_exact():
        bias, a, b = widened(bias), widened(a), widened(b)
    product = a @ b if alpha == 1 else (a @ b) * alpha
    if beta == 0:
        return product  # Even if the bias holds NaN.
    return product + (bias if beta == 1 else bias * beta)


@lowers("native_dropout")
def _(x: Array, probability: float, train: bool | None) -> tuple[Array, bool]:
    if probability > 0 and train is not False:
        raise refusal("in training mode")
    return x, True


def _rows(shape: Sequence[int], *arrays: Array | None) -> list[Any]:
    """With the normalised axes merged into one."""
    merged = lambda x: x.reshape(*x.shape[: x.ndim - len(shape)], math.prod(shape))
    return [None if x is None else merged(x) for x in arrays]


@lowers("native_layer_norm")
def _(x: Array, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> list[Array]:
    x, weight, bias = _rows(shape, widened(x), weight, bias)
    return [sb.nn.layer_norm(x, weight, bias, eps), x.mean(-1), 1 / sb.sqrt(x.var(-1) + eps)]


@lowers("samebits.rms_norm")
def _(x: Array, shape: Sequence[int], weight: Any = None, eps: float | None = None) -> Array:
    x, weight = _rows(shape, widened(x), weight)
    return sb.nn.rms_norm(x, weight, sb.finfo(x).eps if eps is None else eps)


def _per_channel(values: Array, rank: int) -> Array:
    return values.reshape(values.size, *[1] * (rank - 2))


@lowers("_native_batch_norm_legit_no_training")
def _(x: Array, weight: Any, bias: Any, mean: Array, variance: Array, _: float, eps: float) -> Any:
    scale = (1 if weight is None else widened(weight)) / sb.sqrt(widened(variance) + eps)
    result = (widened(x) - _per_channel(mean, x.ndim)) * _per_channel(scale, x.ndim)
    return result if bias is None else result + _per_channel(bias, x.ndim), None, None


def _attention_weights(q: Array, k: Array, mask: Any, scale: float | None) -> Array:
    scores = (q @ k.mT) * (q.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = sb.where(mask, scores, -math.inf) if mask.dtype is sb.bool else scores + mask
    return sb.where((scores == -math.inf).all(-1, keepdims=True), 0, sb.nn.softmax(scores))


@lowers("samebits.attention")
def _(
    q: Array,
    k: Array,
    v: Array,
    mask: Array | None = None,
    dropout: float = 0,
    causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
    out: Layout,
) -> Array:
    if dropout > 0:
        raise refusal("scaled_dot_product_attention with dropout")
    batch = out.shape[:-3]
    heads = out.shape[-3] if len(out.shape) > 2 else 1

    def with_four_axes(x: Array, count: int | None = None) -> Array:
        x = x.reshape(*[1] * (len(batch) + 3 - x.ndim), *x.shape)
        tail = (count or x.shape[-3], *x.shape[-2:])
        return sb.broadcast_to(x, batch + tail).reshape(math.prod(batch), *tail)

    shared = math.lcm(with_four_axes(k).shape[1], with_four_axes(v).shape[1])
    k, v = (sb.repeat(x, shared // x.shape[1], 1) for x in map(with_four_axes, (k, v)))
    q, mask = with_four_axes(q, heads), None if mask is None else with_four_axes(mask)
    queries, keys = q.shape[2], k.shape[2]
    # PyTorch aligns a causal mask to the first key, and we to the last.
    if causal and mask is None and keys >= queries and q.dtype is not sb.float64:
        return sb.nn.attention(q, k[:, :, :queries], v[:, :, :queries], causal=True, scale=scale)
    if causal:
        seen = sb.tril(sb.ones((queries, keys), sb.bool))
        hidden = False if mask is None or mask.dtype is sb.bool else -math.inf
        mask = seen if mask is None else sb.where(seen, mask, hidden)
    if q.dtype is sb.float64:
        k, v = (sb.repeat(x, heads // shared, 1) for x in (k, v))
        return _attention_weights(q, k, mask, scale) @ v
    result = sb.nn.attention(q, k, v, mask, scale=scale)
    if mask is None or mask.dtype is sb.bool:
        return result
    return sb.where((mask == -math.inf).all(-1, keepdims=True), 0, result)


@lowers("_native_multi_head_attention")
def _multi_head_attention(
    query: Array,
    key: Array,
    value: Array,
    _: int,
    heads: int,
    weights: Array,
    biases: Array,
    projection: Array,
    bias: Array,
    hidden: Array | None = None,
    needs_weights: bool = True,
    averages: bool = True,
    mask_type: int | None = None,
) -> tuple[Array, Array | None]:
    """What `nn.MultiheadAttention` calls in inference. A mask of type 1 is (batch, key)."""
    q, k, v = (
        (x @ w.T + b).reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)
        for x, w, b in zip(
            (query, key, value), sb.split(weights, 3), sb.split(biases, 3), strict=True
        )
    )
    mask = None if hidden is None else (hidden[:, None, None] if mask_type == 1 else hidden) == 0
    shares = _attention_weights(q, k, mask, None)
    mixed = shares @ v if q.dtype is sb.float64 else sb.nn.attention(q, k, v, mask)
    result = mixed.swapaxes(1, 2).reshape(query.shape) @ projection.T + bias
    return result, (shares.mean(1) if averages else shares) if needs_weights else None


@lowers("_transformer_encoder_layer_fwd")
def _(x: Array, *options: Any) -> Array:
    """What `nn.TransformerEncoderLayer` calls in inference."""
    use_gelu, norm_first, eps = options[6:9]
    up, up_bias, down, down_bias = options[13:17]
    hidden, mask_type = (*options[17:], None, None)[:2]

    def attend(y: Array) -> Array:
        return _multi_head_attention(y, y, y, *options[:6], hidden, False, False, mask_type)[0]

    def feed_forward(y: Array) -> Array:
        return (sb.nn.gelu if use_gelu else sb.nn.relu)(y @ up.T + up_bias) @ down.T + down_bias

    for block, (weight, bias) in ((attend, options[9:11]), (feed_forward, options[11:13])):
        if norm_first:
            x = x + block(sb.nn.layer_norm(x, weight, bias, eps))
        else:
            x = sb.nn.layer_norm(x + block(x), weight, bias, eps)
    return x


def _for_each_axis(rank: int, *lists: Sequence[int]) -> list[list[int]]:
    return [list(numbers) * (rank // len(numbers)) for numbers in lists]


def _correlation(x: Array, w: Array, stride: Any, dilation: Any, widths: Any, groups: int) -> Array:
    """`x` has its channels last, and `w` its input and output channels."""
    if x.ndim == 3:
        rows = [1, *stride], [1, *dilation], [(0, 0), *widths]
        return _correlation(x[:, None], w[None], *rows, groups)[:, 0]
    if x.ndim == 4:
        return sb.nn.conv2d(x, w, stride, widths, dilation, groups)
    # The taps of the first axis join the channels of each group.
    x = sb.pad(x, [(0, 0), widths[0], *[(0, 0)] * (x.ndim - 2)])
    taps = unfold(x, 1, (w.shape[0] - 1) * dilation[0] + 1, stride[0])[..., :: dilation[0]]
    x = taps.reshape(math.prod(taps.shape[:2]), *taps.shape[2:-2], math.prod(taps.shape[-2:]))
    w = sb.moveaxis(w, 0, -2).reshape(*w.shape[1:-2], w.shape[-2] * w.shape[0], w.shape[-1])
    result = _correlation(x, w, stride[1:], dilation[1:], widths[1:], groups)
    return result.reshape(*taps.shape[:2], *result.shape[1:])


@lowers("convolution")
def _(x: Array, w: Array, bias: Array | None, *options: Any, out: Layout) -> Array:
    stride, padding, dilation = _for_each_axis(x.ndim - 2, *options[:3])
    transposed, _, groups = options[3:]
    widths = [(width, width) for width in padding]
    if transposed:  # A correlation of the input, spread out by zeros, with the flipped filter.
        spread = [n * step for n, step in zip(x.shape[2:], stride, strict=True)]
        sparse = sb.zeros((*x.shape[:2], *spread), x.dtype)
        sparse[(..., *(slice(None, None, step) for step in stride))] = x
        ends = []
        for axis in reversed(range(x.ndim - 2)):
            reach = (w.shape[axis + 2] - 1) * dilation[axis]
            ends += [reach - padding[axis], out.shape[axis + 2] + padding[axis] - spread[axis]]
        x, stride, widths = pad(sparse, ends), [1] * len(stride), [(0, 0)] * len(stride)
        w = sb.flip(w, range(2, w.ndim))
        w = w.reshape(groups, w.shape[0] // groups, *w.shape[1:]).swapaxes(1, 2)
        w = w.reshape(out.shape[1], *w.shape[2:])
    image, filters = sb.moveaxis(x, 1, -1), sb.moveaxis(w, (1, 0), (-2, -1))
    if bias is not None and _core.is_exact():
        image, filters = widened(image), widened(filters)
    result = _correlation(image, filters, stride, dilation, widths, groups)
    return sb.moveaxis(result if bias is None else result + bias, -1, 1)


def _windows(x: Array, out: Layout, filler: float, *geometry: Sequence[int]) -> Array:
    """The taps of each result on a last axis. `filler` pads as far as the windows reach."""
    rank = len(geometry[0])
    for axis, (taps, step, padding, dilation) in enumerate(
        zip(*geometry, strict=True), x.ndim - rank
    ):
        reach = (taps - 1) * dilation + 1
        after = (out.shape[axis] - 1) * step + reach - padding - x.shape[axis]
        x = pad(x, [0, 0] * (x.ndim - 1 - axis) + [padding, after], filler)
        x = unfold(x, axis, reach, step)[..., ::dilation]
    return x.reshape(*x.shape[:-rank], math.prod(x.shape[-rank:]))


def _max_pool(
    rank: int,
    x: Array,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
    *,
    out: Layout,
) -> tuple[Array, Array]:
    geometry = _for_each_axis(rank, window, stride or window, padding, dilation)
    least = sb.iinfo(x).min if sb.isdtype(x.dtype, "integral") else -math.inf
    taps = _windows(x, out, least, *geometry)
    largest = taps.max(-1, keepdims=True)
    count = math.prod(x.shape[-rank:])
    places = sb.broadcast_to(sb.arange(count).reshape(x.shape[-rank:]), x.shape)
    wins = (taps == largest) | sb.isnan(taps)
    return largest, sb.where(wins, _windows(places, out, count, *geometry), count).min(-1)


def _average_pool(
    rank: int,
    x: Array,
    window: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
    *,
    out: Layout,
) -> Array:
    geometry = _for_each_axis(rank, window, stride or window, padding, [1])
    counts: Any = 1
    for axis, (taps, step, width, _) in enumerate(zip(*geometry, strict=True), -rank):
        first, margin = sb.arange(out.shape[axis]) * step - width, width * counts_padding
        inside = sb.minimum(first + taps, x.shape[axis] + margin) - sb.maximum(first, -margin)
        counts = counts * inside.reshape(-1, *[1] * (-1 - axis))
    total = _windows(widened(x), out, 0, *geometry).sum(-1)
    return total / (divisor or counts)


def _adaptive_windows(x: Array, axis: int, count: int) -> tuple[Array, Any]:
    """The taps of each result along an axis, on a new last axis, and how many are not padding."""
    extent = x.shape[axis]
    if extent % count == 0:
        return unfold(x, axis, extent // count, extent // count), extent // count
    cell = sb.arange(count)[:, None]
    first, stop = cell * extent // count, ((cell + 1) * extent + count - 1) // count
    places = first + sb.arange(extent // count + 2)
    taps = sb.take(sb.moveaxis(x, axis, -1), sb.minimum(places, extent - 1), -1)
    taps = sb.moveaxis(sb.where(places < stop, taps, 0), -2, axis)
    return taps, (stop - first).reshape(count, *[1] * (x.ndim - 1 - axis))


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _(x: Array, sizes: Sequence[int]) -> Array | None:
    if 0 in sizes:
        return None
    x = widened(x)
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        taps, inside = _adaptive_windows(x, axis, count)
        x = taps.sum(-1) / inside
    return x


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    lowers(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))

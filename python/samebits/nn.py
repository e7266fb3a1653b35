"""Layers of neural networks. Half types are computed in float32 and rounded once."""

from collections.abc import Sequence

from . import _core
from ._core import Array
from ._errors import ArgumentTypeError, message
from ._types import ArrayLike, Axes

__all__ = [
    "attention",
    "avg_pool2d",
    "conv2d",
    "cross_entropy",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
]

_Pair = int | Sequence[int]
_Padding = int | Sequence[_Pair]


def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`.

    >>> print(sb.nn.relu([-1.0, 2.0]))
    [0. 2.]
    """
    return _core.relu(x)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`.

    >>> print(sb.nn.sigmoid([0.0, sb.inf]))
    [0.5 1. ]
    """
    return _core.sigmoid(x)


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _core.silu(x)


def gelu(x: ArrayLike, approximate: str = "none") -> Array:
    """`x` times the normal distribution function of `x`, or with "tanh" the usual approximation."""
    return _core.gelu(x, approximate)


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`exp(x) / sum(exp(x))` over axes. Padding on the right with -inf keeps the other bits.

    >>> print(sb.nn.softmax([1.0, 1.0, -sb.inf]))
    [0.5 0.5 0. ]
    """
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`x - logsumexp(x)` over axes."""
    return _core.log_softmax(x, axis)


def logsumexp(x: ArrayLike, axis: Axes = -1, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` over axes, without overflow.

    >>> print(sb.nn.logsumexp([1000.0, -sb.inf]))
    1000.0
    """
    return _core.logsumexp(x, axis, keepdims)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Normalises the last axis to mean 0 and variance 1, then scales and shifts it.

    >>> print(sb.nn.layer_norm([1.0, 3.0], eps=0))
    [-1.  1.]
    """
    return _core.layer_norm(x, weight, bias, eps)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-5) -> Array:
    """Divides the last axis by its root mean square, then scales it.

    >>> print(sb.nn.rms_norm([-3.0, 3.0], eps=0))
    [-1.  1.]
    """
    return _core.rms_norm(x, weight, eps)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The mean over rows of `-log_softmax(logits)[label]`. Classes are on the last axis."""
    return _core.cross_entropy(logits, labels)


def attention(
    q: ArrayLike,
    k: ArrayLike,
    v: ArrayLike,
    mask: ArrayLike | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Array:
    """`softmax(scale * q @ k.mT) @ v`, in memory that is linear in the positions.

    The axes are (batch, head, position, feature), of which the first two may be left out. `k` and
    `v` may have fewer heads, each of which serves a group of neighbouring heads of `q`. `scale`
    defaults to `1 / sqrt(features)`.

    `mask` broadcasts to (batch, head, query, key). A float mask is added to the scores. Keys where
    a bool mask is false contribute nothing, whatever they hold, and nor do those that `causal`
    hides: the last query sees all the keys, and each one before it one fewer. A query without keys
    gives 0.

    >>> q = sb.ones((2, 1))
    >>> print(sb.nn.attention(q, q, [[2.0], [4.0]], causal=True))
    [[2.]
     [3.]]
    """
    if isinstance(mask, bool):
        cause = f"attention: the mask is {mask}, and not an array."
        raise ArgumentTypeError(message(cause, f"for a causal mask, write causal={mask}."))
    return _core.attention(q, k, v, mask, causal, scale)


def conv2d(
    x: ArrayLike,
    w: ArrayLike,
    stride: _Pair = 1,
    padding: _Padding = 0,
    dilation: _Pair = 1,
    groups: int = 1,
) -> Array:
    """The cross-correlation of `x` (NHWC), padded with zeros, and `w` (HWIO).

    `padding` is one number, `(height, width)` or `((top, bottom), (left, right))`. Each group of
    output channels reads its own input channels.

    >>> sb.nn.conv2d(sb.ones((1, 8, 8, 3)), sb.ones((3, 3, 3, 5)), stride=2, padding=1).shape
    (1, 4, 4, 5)
    """
    return _core.conv2d(x, w, stride, padding, dilation, groups)


def max_pool2d(
    x: ArrayLike, window: _Pair, stride: _Pair | None = None, padding: _Padding = 0
) -> Array:
    """The maximum of each window of `x` (NHWC). The stride defaults to the window.

    >>> print(sb.nn.max_pool2d(sb.arange(8).reshape(1, 2, 4, 1), 2).flatten())
    [5 7]
    """
    return _core.max_pool2d(x, window, stride, padding)


def avg_pool2d(
    x: ArrayLike, window: _Pair, stride: _Pair | None = None, padding: _Padding = 0
) -> Array:
    """The mean of each window of `x` (NHWC), in which the padding counts as zeros.

    >>> print(sb.nn.avg_pool2d(sb.arange(8.0).reshape(1, 2, 4, 1), 2).flatten())
    [2.5 4.5]
    """
    return _core.avg_pool2d(x, window, stride, padding)

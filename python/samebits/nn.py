"""Layers of neural networks. Half types are computed in float32 and rounded once."""

from . import _core
from ._core import Array
from ._types import ArrayLike, Axes

__all__ = [
    "cross_entropy",
    "gelu",
    "layer_norm",
    "log_softmax",
    "logsumexp",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
]


def relu(x: ArrayLike) -> Array:
    """`maximum(x, 0)`."""
    return _core.relu(x)


def sigmoid(x: ArrayLike) -> Array:
    """`1 / (1 + exp(-x))`."""
    return _core.sigmoid(x)


def silu(x: ArrayLike) -> Array:
    """`x * sigmoid(x)`."""
    return _core.silu(x)


def gelu(x: ArrayLike, approximate: str = "none") -> Array:
    """`x` times the normal distribution function of `x`, or with "tanh" the usual approximation."""
    return _core.gelu(x, approximate)


def softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`exp(x) / sum(exp(x))` over axes. Padding on the right with -inf keeps the other bits."""
    return _core.softmax(x, axis)


def log_softmax(x: ArrayLike, axis: Axes = -1) -> Array:
    """`x - logsumexp(x)` over axes."""
    return _core.log_softmax(x, axis)


def logsumexp(x: ArrayLike, axis: Axes = -1, keepdims: bool = False) -> Array:
    """`log(sum(exp(x)))` over axes, without overflow."""
    return _core.logsumexp(x, axis, keepdims)


def layer_norm(
    x: ArrayLike, weight: ArrayLike | None = None, bias: ArrayLike | None = None, eps: float = 1e-5
) -> Array:
    """Normalises the last axis to mean 0 and variance 1, then scales and shifts it."""
    return _core.layer_norm(x, weight, bias, eps)


def rms_norm(x: ArrayLike, weight: ArrayLike | None = None, eps: float = 1e-5) -> Array:
    """Divides the last axis by its root mean square, then scales it."""
    return _core.rms_norm(x, weight, eps)


def cross_entropy(logits: ArrayLike, labels: ArrayLike) -> Array:
    """The mean over rows of `-log_softmax(logits)[label]`. Classes are on the last axis."""
    return _core.cross_entropy(logits, labels)

"""Counter-based random numbers (Philox).

Each element is a function of the key and of its position, so the same key gives the same numbers,
on every device. Results are on the key's device.
"""

from numbers import Integral

from . import _core
from ._core import Array
from ._dtypes import DTypeLike, float32, int64
from ._types import ArrayLike, DeviceLike, ShapeLike

__all__ = ["integers", "key", "normal", "permutation", "split", "uniform"]


def key(seed: int, *, device: DeviceLike = None) -> Array:
    """The key for a 64-bit seed: a uint32 array of shape (2,)."""
    return _core.random_key(seed, device)


def split(key: Array, num: int = 2) -> Array:
    """Independent keys, as the rows of a (num, 2) array: `first, second = split(key)`."""
    return _core.random_split(key, num)


def uniform(key: Array, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> Array:
    """Floats in [0, 1), float32 by default.

    >>> key = sb.random.key(0)
    >>> print(sb.all(sb.random.uniform(key, 8)[:3] == sb.random.uniform(key, 3)))
    True
    """
    return _core.random_uniform(key, shape, float32 if dtype is None else dtype)


def normal(key: Array, shape: ShapeLike = (), dtype: DTypeLike | None = None) -> Array:
    """Floats of mean 0 and variance 1, in float32 or a half type."""
    return _core.random_normal(key, shape, float32 if dtype is None else dtype)


def integers(
    key: Array, shape: ShapeLike, low: int, high: int, dtype: DTypeLike | None = None
) -> Array:
    """Integers in [low, high), int64 by default."""
    return _core.random_integers(key, shape, low, high, int64 if dtype is None else dtype)


def permutation(key: Array, x: ArrayLike, axis: int = 0) -> Array:
    """The slices of `x` along an axis in a random order, or `arange(x)` if `x` is an integer."""
    if isinstance(x, Integral):
        return _core.random_permutation(key, x)
    return _core.random_shuffle(key, x, axis)

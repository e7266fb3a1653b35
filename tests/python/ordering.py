"""What sorting and scattering must give, from NumPy's stable sort and `add.at`."""

import numpy as np
from arithmetic import HALVES, canonical, cast
from data import FLOATS


def comparable(x):
    """NumPy sorts bfloat16 without regard to NaN."""
    return x.astype(np.float32) if x.dtype.name in HALVES else x


def argsort(x, axis=-1, descending=False):
    x = comparable(x)
    if descending:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, axis, kind="stable")


def sort(x, axis=-1, descending=False):
    return np.take_along_axis(x, argsort(x, axis, descending), axis)


def top_k(x, k, axis=-1):
    backward = np.flip(np.argsort(np.flip(comparable(x), axis), axis, kind="stable"), axis)
    indices = np.take(x.shape[axis] - 1 - backward, np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def searchsorted(table, values, side="left"):
    return np.asarray(np.searchsorted(comparable(table), comparable(values), side))


def scatter_add(x, indices, values, axis=0):
    key = (slice(None),) * (axis % x.ndim) + (indices.astype(np.int64),)
    total, touched = comparable(x).copy(), np.zeros(x.shape, bool)
    terms = np.broadcast_to(comparable(cast(values, x.dtype.name)), total[key].shape)
    with np.errstate(all="ignore"):
        np.add.at(total, key, terms)
        if x.dtype.name not in FLOATS:
            return total
        touched[key] = True
        result = x.copy()
        result[touched] = canonical(cast(total, x.dtype.name))[touched]
    return result

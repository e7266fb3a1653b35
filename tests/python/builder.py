"""Grows a random program step by step, and finds operands for the recipes."""

import math
import random

import numpy as np
from data import DTYPES, FLOATS, INTEGERS, SIGNED
from steps import INPUTS, Step, Value, function_named

import samebits as sb


class Unsuitable(Exception):
    """The recipe does not fit the operands that it drew."""


def require(condition):
    if not condition:
        raise Unsuitable


def broadcasts(*shapes):
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        return False
    return True


def promotes(*dtypes):
    return "uint64" not in dtypes or not any(dtype in SIGNED for dtype in dtypes)


class Builder:
    """Choices come from `random`, and extents from `sizes`, so that other sizes under the same seed
    give the same program wherever the shapes allow."""

    def __init__(self, seed, sizes, limit, dtypes=DTYPES):
        self.random = random.Random(seed)
        self.sizes = sizes
        self.limit = limit
        self.dtypes = dtypes
        self.steps = []
        self._stand_ins = {}  # Pending arrays, never computed, that give shapes and dtypes.
        self.main_dtype = self.random.choice(("float32",) * 7 + FLOATS + DTYPES)
        if self.main_dtype not in dtypes:
            self.main_dtype = "float32"

    def chance(self, probability):
        return self.random.random() < probability

    def choice(self, options):
        return options[self.below(len(options))]

    def below(self, bound):
        """Unlike `randrange`, draws the same number of bits for any bound."""
        require(bound > 0)
        return int(self.random.random() * bound)

    def between(self, low, high):
        return low + self.below(high - low + 1)

    def shuffled(self, items):
        return sorted(items, key=lambda _: self.random.random())

    def emit(self, name, *args, pick=None, **options):
        step = Step(None, name, args, options, pick)
        try:
            if name in INPUTS:
                array = sb.zeros(args[1], args[2])
            else:
                array = step.call(function_named(name), self._stand_ins.get)
        except MemoryError as error:  # More elements than any array may have.
            raise Unsuitable from error
        require(array.size <= self.limit and array.ndim <= 6 and array.dtype.name in self.dtypes)
        value = Value(len(self.steps), array.shape, array.dtype.name)
        self.steps.append(Step(value, name, args, options, pick))
        self._stand_ins[value] = array
        return value

    def dtype(self, dtypes=DTYPES):
        common = [d for d in (self.main_dtype, "float32", "int32") if d in dtypes]
        return common[0] if self.chance(0.7) and common else self.choice(dtypes)

    def shape(self, least_rank=0):
        rank = max(least_rank, self.choice((0, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 4)))
        return tuple(self.shuffled(self.sizes[:rank]))

    def stored(self, shape, dtype, kind=None):
        kinds = ("ordinary",) * 11 + ("near one", "rare", "rare", "special", "special", "bits")
        return self.emit("sample", self.below(1000), shape, dtype, kind or self.choice(kinds))

    def indices(self, shape, extent, negative=True):
        """Positions within an axis: stored, or computed from any integer array."""
        require(extent > 0 or math.prod(shape) == 0)
        dtype = self.choice([d for d in (*INTEGERS, "int32", "int64") if np.iinfo(d).max >= extent])
        if self.chance(0.25) and extent > 0:
            return self.emit("remainder", self.stored(shape, dtype), extent)
        low = -extent if negative and dtype in SIGNED and self.chance(0.5) else 0
        return self.emit("sample_indices", self.below(1000), shape, dtype, low, extent)

    def scalar(self, dtype):
        """A Python number that fits the dtype."""
        if dtype == "bool":
            return self.chance(0.5)
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            edges = (0, 1, 2, 3, 5, 7, 8, 15, 31, 32, 64, 100, -1, -4, limits.min, limits.max)
            return self.choice([x for x in edges if limits.min <= x <= limits.max])
        if self.chance(0.15):
            return self.choice((0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, 3e38, 6e-8))
        return self.choice((0.5, 0.1, -0.3, 1.0, -1.0, 2.0, 3.25, 1e-3, 100.0, 2, -3))

    def existing(self, accepts):
        """An earlier value, most often the latest, or None."""
        values = [step.result for step in self.steps if accepts(step.result)]
        latest, position = self.chance(0.7), self.random.random()
        return values[-1 if latest else int(position * len(values))] if values else None

    def array(self, dtypes=DTYPES, least_rank=0):
        value = self.existing(lambda v: v.ndim >= least_rank)
        if value is None or self.chance(0.04):
            return self.stored(self.shape(least_rank), self.dtype(dtypes))
        return value if value.dtype in dtypes else self.emit("astype", value, self.dtype(dtypes))

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        if self.chance(0.55):
            return shape
        kept = shape[self.below(len(shape) + 1) :] if self.chance(0.5) else shape
        return tuple(1 if self.chance(0.35) else extent for extent in kept)

    def similar_dtype(self, x, dtypes=DTYPES):
        if self.chance(0.75) and x.dtype in dtypes:
            return x.dtype
        return self.choice([dtype for dtype in dtypes if promotes(dtype, x.dtype)])

    def fresh(self, shape, dtype):
        """A stored input, or at times a constant."""
        if self.chance(0.12):
            return self.emit("full", shape, self.scalar(dtype), dtype=dtype)
        return self.stored(shape, dtype)

    def partner(self, x, dtypes=DTYPES, within=None):
        """An operand to go with `x`. `within` is a shape that it must broadcast to."""
        shape = x.shape if within is None else within

        def fits(v):
            if v.dtype not in dtypes or not promotes(v.dtype, x.dtype):
                return False
            if not broadcasts(v.shape, shape):
                return False
            return within is None or np.broadcast_shapes(v.shape, shape) == shape

        draw = self.random.random()
        if draw < 0.25 and x.dtype in dtypes:
            mixes = "float32" in dtypes and x.dtype not in FLOATS and self.chance(0.15)
            return float(self.scalar("float32")) if mixes else self.scalar(x.dtype)
        earlier = self.existing(lambda v: fits(v) and (v != x or draw < 0.3))
        if draw < 0.65 and earlier is not None:
            return earlier
        return self.fresh(self.narrowed(shape), self.similar_dtype(x, dtypes))

    def axis(self, x):
        axis = x.ndim - 1 if self.chance(0.3) else self.below(x.ndim)
        require(axis >= 0)
        return axis - x.ndim if self.chance(0.3) else axis

    def axes(self, x):
        draw = self.random.random()
        if draw < 0.15 or x.ndim == 0:
            return None
        if draw < 0.75:
            return self.axis(x)
        return tuple(self.shuffled(axis for axis in range(x.ndim) if self.chance(0.6)))

"""Random functions for build and fold, as text that runs on samebits or on the oracle."""

import math

from builder import require
from data import INTEGERS
from steps import Formula

MOST_WORK = 4  # Steps times elements, in multiples of the builder's limit.


class Writer:
    """Writes expressions of one dtype. `values` are terms of that dtype, and `indices` are int64
    terms with their extents."""

    def __init__(self, builder, dtype, elements):
        self.b = builder
        self.dtype = dtype
        self.room = MOST_WORK * builder.limit // max(elements, 1)
        self.captured = []
        self.loops = 0

    def name(self, array):
        self.captured.append(array)
        return repr(array)

    def formula(self, text):
        return Formula(text, {repr(array): array for array in self.captured})

    def steps(self):
        count = min(self.b.choice((0, 1, 2, 3, 3, 5, 8, 17, *self.b.sizes[1:])), self.room, 40)
        self.room //= max(count, 1)
        return count

    def position(self, extent, values, indices):
        """One within the extent: linear, wrapped, or from data."""
        b = self.b
        index, reach = b.choice(indices) if indices else ("0", 1)
        draw = b.random.random()
        if draw < 0.6 and reach <= extent:
            return b.choice((index, index, f"{extent - 1} - {index}", f"{index} - 1"))
        if draw < 0.8 or not values or self.dtype not in INTEGERS:
            return f"({index} * 3 + {b.choice(indices)[0] if indices else 1}) % {extent}"
        return f"sb.astype({b.choice(values)}, 'int64') % {extent}"

    def read(self, values, indices, source=None):
        b = self.b
        extents = [extent or 1 for _, extent in b.shuffled(indices)[: b.between(1, 2)]] or [3]
        source = source or b.stored(tuple(extents), self.dtype)
        require(math.prod(source.shape) > 0)
        key = [self.position(extent, values, indices) for extent in source.shape]
        if not key or not indices or b.chance(0.75):
            return f"{self.name(source)}[{', '.join(key) or '()'}]"
        key[0] = f"{b.choice(indices)[0]} + {b.between(1, 3)}"  # Its branch guards it.
        inside = f"{self.name(source)}[{', '.join(key)}]"
        return f"sb.where({key[0]} < {source.shape[0]}, {inside}, {self.scalar()})"

    def scalar(self):
        number = self.b.scalar(self.dtype)
        return repr(number) if math.isfinite(number) else f"float('{number}')"

    def leaf(self, values, indices):
        draw = self.b.random.random()
        if draw < 0.6 and values:
            return self.b.choice(values[-3:] if draw < 0.4 else values)
        if draw < 0.7 and indices:
            return f"sb.astype({self.b.choice(indices)[0]}, '{self.dtype}')"
        return self.read(values, indices)

    def operation(self):
        names = ["add", "add", "multiply", "maximum", "minimum"]
        if self.dtype != "bool":
            names.append("subtract")
        if self.dtype in ("bool", *INTEGERS):
            names += ["bitwise_xor"] * 2
        return f"sb.{self.b.choice(names)}"

    def expression(self, values, indices, depth):
        draw = self.b.random.random()
        part = lambda: self.expression(values, indices, depth - 1)
        if depth == 0 or draw < 0.15:
            return self.leaf(values, indices)
        if draw < 0.3:
            return f"sb.where(sb.less({part()}, {part()}), {part()}, {part()})"
        if draw < 0.5 and values and self.loops < 3:
            # The first value has the full shape.
            count = self.b.between(1, 2)
            initial = [f"{self.operation()}({values[0]}, {part()})" for _ in range(count)]
            steps, step = self.loop(count, values, indices)
            return f"sb.fold({steps}, ({', '.join(initial)},), {step})[{self.b.below(count)}]"
        return f"{self.operation()}({part()}, {self.scalar() if draw < 0.6 else part()})"

    def loop(self, count, values, indices):
        """The number of steps and the function, for a state of `count` values."""
        self.loops += 1
        counter, state, steps = f"k{self.loops}", f"s{self.loops}", self.steps()
        own = [f"{state}[{i}]" for i in range(count)]
        values, indices = [*values, *own], [*indices, (counter, steps)]
        results = [self.expression(values, indices, 2) for _ in own]
        if self.b.chance(0.7):
            results[0] = f"{self.operation()}({self.b.choice(own)}, {results[0]})"
        return steps, f"lambda {counter}, {state}: ({', '.join(results)},)"


def random_build(b, name):
    x = b.array()
    shape = x.shape if b.chance(0.7) else b.shape()
    writer = Writer(b, x.dtype, math.prod(shape))
    indices = [(f"i{axis}", extent) for axis, extent in enumerate(shape)]
    values = [writer.read([], indices, x)]
    results = [writer.expression(values, indices, 3) for _ in range(b.between(1, 2))]
    results[0] = f"{writer.operation()}({values[0]}, {results[0]})"
    text = f"lambda {', '.join(index for index, _ in indices)}: ({', '.join(results)},)"
    return b.emit(name, shape, writer.formula(text), pick=b.below(len(results)))


def random_fold(b, name):
    x = b.array()
    writer = Writer(b, x.dtype, math.prod(x.shape))
    initial = (x, *(b.fresh(x.shape, x.dtype) for _ in range(b.below(3))))
    values = [writer.name(x)]
    steps, text = writer.loop(len(initial), values, [])
    return b.emit(name, steps, initial, writer.formula(text), pick=b.below(len(initial)))

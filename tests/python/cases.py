"""Seeded products, attentions and convolutions, on which devices must agree.

PYTHONPATH=build/python python tests/python/cases.py --device cuda --count 500
"""

import argparse
import dataclasses
import functools
import math
import multiprocessing
import os
import random
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from data import numpy_dtype

import samebits as sb

DTYPES = ("bfloat16", "float16", "float32")


@dataclasses.dataclass
class Case:
    name: str
    function: Callable
    arrays: list

    def inputs(self, device):
        return [sb.asarray(array, device=device) for array in self.arrays]

    def run(self, device, tier):
        with sb.math(tier):
            return self.function(*self.inputs(device))

    def kernels(self, device, tier):
        with sb.math(tier):
            return sb.explain(self.function, *self.inputs(device)).kernels


def numbers(draw, shape, dtype, kind="normal"):
    """Normal, wide-ranging, sparse, underflowing or overflowing, or with a few special values."""
    generator = np.random.default_rng(draw.getrandbits(32))
    x = generator.standard_normal(shape, np.float32)
    reach = 12 if dtype == "float16" else 66
    if kind == "wide":
        x = np.ldexp(x, generator.integers(-reach // 2, reach // 2, shape, np.int32))
    if kind == "sparse":
        x *= generator.random(shape) < 0.1
    if kind in ("tiny", "huge"):
        x = np.ldexp(x, -reach - 3 if kind == "tiny" else reach - 5)
    if kind == "special" and x.size:
        values = [math.inf, -math.inf, math.nan, 0.0, -0.0, 1e-40, 6e-8]
        x.flat[generator.integers(x.size, size=6)] = generator.choice(values, 6)
    return x.astype(numpy_dtype(dtype))


def size(draw, most):
    extent = int(2 ** draw.uniform(0, math.log2(most + 1)))
    step = draw.choice((1, 1, 8, 64))
    return extent if extent < step else extent // step * step


def product(seed, work):
    draw = random.Random(f"{seed} product")
    dtype = DTYPES[seed % 3]
    kind = draw.choice(("normal", "normal", "wide", "sparse", "tiny", "huge", "special"))
    depth = draw.randint(16385, 26000) if seed % 10 == 9 else size(draw, 2100)
    batch = draw.choice(((), (), (), (3,)))
    room = max(work // depth // math.prod(batch), 1)
    if draw.random() < 0.5:
        rows = columns = min(math.isqrt(room), 2100)
        step = draw.choice((1, 8, 256))
        rows, columns = (draw.randint(n // 2 + 1, n) for n in (rows, columns))
        rows, columns = (n if n < step else n // step * step for n in (rows, columns))
    else:
        rows = size(draw, min(room, 3000))
        columns = size(draw, min(room // rows, 3000))
    turned = [draw.random() < 0.35 for _ in range(2)]
    skipped = draw.choice((0, 0, 0, 0, 1, 8))
    epilogue = draw.random() < 0.3
    shapes = [(*batch, rows, depth + skipped), (*draw.choice((batch, ())), depth, columns)]
    arrays = [numbers(draw, shape, dtype, kind) for shape in shapes]
    arrays = [x.mT.copy() if turn else x for x, turn in zip(arrays, turned, strict=True)]

    def function(a, b, bias):
        a, b = (x.mT if turn else x for x, turn in zip((a, b), turned, strict=True))
        result = a[..., skipped:] @ b
        return sb.nn.relu(result + bias) if epilogue else result

    name = f"{kind} {dtype} {shapes}, turned {turned}, from {skipped}, epilogue {epilogue}"
    return Case(name, function, [*arrays, numbers(draw, (columns,), dtype)])


def attention(seed, work):
    draw = random.Random(f"{seed} attention")
    dtype = DTYPES[seed % 3]
    depth = draw.choice((32, 64, 64, 128, 256, 80, 7))
    features = draw.choice((depth, depth, depth, 24, 1))
    batch, heads, group = draw.choice((1, 2)), draw.choice((1, 3)), draw.choice((1, 1, 2))
    most = max(math.isqrt(work // (batch * heads * group * (depth + features))), 2)
    length = draw.choice((draw.randint(1, most), max(most // 128, 1) * 128))
    rows = draw.choice((length, length, 1, draw.randint(1, most)))
    causal = draw.random() < 0.5
    masking = draw.choice((None, None, "keys", "pairs", "added"))
    by_position = draw.random() < 0.3
    kind = draw.choice(("normal", "normal", "normal", "special"))
    shapes = [
        (batch, heads * group, rows, depth),
        (batch, heads, length, depth),
        (batch, heads, length, features),
    ]
    arrays = [numbers(draw, shape, dtype, kind) for shape in shapes]
    if by_position:
        arrays = [x.swapaxes(1, 2).copy() for x in arrays]
    if masking:
        shape = (batch, 1, 1, length) if masking == "keys" else (heads * group, rows, length)
        mask = numbers(draw, shape, dtype)
        arrays.append(mask if masking == "added" else mask > -0.5)

    def function(q, k, v, mask=None):
        q, k, v = (x.swapaxes(1, 2) if by_position else x for x in (q, k, v))
        return sb.nn.attention(q, k, v, mask, causal)

    name = f"{kind} {dtype} {shapes}, causal {causal}, mask {masking}, by position {by_position}"
    return Case(name, function, arrays)


def convolution(seed, work):
    draw = random.Random(f"{seed} convolution")
    dtype = DTYPES[seed % 3]
    taps = draw.choice(((3, 3), (3, 3), (1, 1), (2, 5)))
    groups, inputs = draw.choice((1, 1, 1, 2, 5)), draw.choice((1, 3, 8, 24, 64, 64))
    outputs = groups * draw.choice((1, 5, 16, 64, 136))
    options = {
        "stride": draw.choice((1, 1, 2, (1, 3))),
        "padding": draw.choice((0, 1, 1, ((0, 2), (3, 1)))),
        "dilation": draw.choice((1, 1, 2)),
        "groups": groups,
    }
    batch = draw.choice((1, 2, 5))
    most = min(math.isqrt(work // (batch * math.prod(taps) * inputs * outputs)), 100)
    sides = [draw.randint(9, max(most, 10)) for _ in range(2)]
    shapes = [(batch, *sides, groups * inputs), (*taps, inputs, outputs)]
    kind = draw.choice(("normal", "normal", "wide", "special"))
    arrays = [numbers(draw, shape, dtype, kind) for shape in shapes]
    function = functools.partial(sb.nn.conv2d, **options)
    return Case(f"{kind} {dtype} {shapes}, {options}", function, arrays)


KINDS = {"product": product, "attention": attention, "convolution": convolution}


def find_fault(kind, seed, work, tier, devices, judge):
    """The first device whose digest is not the judge's, as a message."""
    case = KINDS[kind](seed, work)
    expected = sb.digest(case.run(judge, tier))
    for device in devices:
        try:
            if sb.digest(case.run(device, tier)) == expected:
                continue
            fault = f"{[kernel.name for kernel in case.kernels(device, tier)]} differ from {judge}"
        except sb.Error as error:
            fault = str(error).partition("\nFix:")[0]
        return f"{kind} {seed} ({case.name}) in {tier} on {device}: {fault}"
    return None


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--kind", nargs="+", default=list(KINDS), choices=KINDS)
    add("--device", nargs="+", default=["cuda"])
    add("--judge", default="cpu", help="the device whose bits are expected")
    add("--math", default="tensor", choices=("exact", "tensor"))
    add("--count", type=int, default=100, help="how many seeds of each kind")
    add("--work", type=int, default=2**29, help="about the most products in one case")
    add("--processes", type=int, default=1)
    options = parser.parse_args()
    os.environ.setdefault("SAMEBITS_DEBUG", "strict")
    settings = (options.work, options.math, options.device, options.judge)
    failures = 0
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        for kind in options.kind:
            work = [pool.submit(find_fault, kind, seed, *settings) for seed in range(options.count)]
            faults = [fault for future in work if (fault := future.result())]
            summary = f"{options.count} of {kind} in {options.math}: {len(faults)} failures"
            print(*faults, summary, sep="\n", flush=True)
            failures += len(faults)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Runs seeded random programs and prints each failure as a small program.

Every device is held to the bits of "reference". The name "numpy" holds "reference" itself to NumPy.

    PYTHONPATH=build/python python tests/python/programs.py --device cpu cuda numpy --count 5000
"""

import argparse
import dataclasses
import multiprocessing
import os
import random
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import linear_algebra  # noqa: F401 (It adds recipes.)
import oracle
from builder import Builder, Unsuitable
from data import DTYPES, difference
from recipes import RECIPES
from steps import INPUTS, Program, Step

import samebits as sb

LIMIT = 300_000  # Elements in one array, by default.

TINY = (1, 1, 2, 2, 3, 3, 4, 5)
SMALL = (1, 2, 3, 4, 5, 6, 7, 8, 11, 13, 16, 17, 24, 31, 32, 33)
MEDIUM = (61, 63, 64, 65, 96, 127, 128, 129, 192, 255, 256, 257, 300, 512, 521, 768, 1024, 1031)
LARGE = (2048, 4096, 4099, 8191, 8192, 8193, 8209, 16384, 20011, 32768, 50257, 65536, 65537, 70001)
HUGE = (131072, 131101, 262144, 262147, 2**20, 1048583, 2**22, 4194319)

FAMILY_WEIGHTS = {
    "arithmetic": 18,
    "elementary": 6,
    "logic": 7,
    "bits": 6,
    "casts": 5,
    "creation": 3,
    "views": 17,
    "subscripts": 10,
    "reductions": 15,
    "scans": 5,
    "products": 6,
    "linear algebra": 5,
    "nn": 6,
    "attention": 2,
    "windows": 2,
    "random": 2,
    "loops": 4,
    "sorting": 2,
}
FAMILIES = {
    family: sorted(name for name, entry in RECIPES.items() if entry[0] == family)
    for family in FAMILY_WEIGHTS
}


def draw_sizes(seed, limit):
    """Four extents. An array of rank r has the first r, in some order."""
    draw = random.Random(f"{seed} sizes")
    classes = draw.choices(
        (
            (SMALL, SMALL, TINY, TINY),
            (MEDIUM, SMALL, TINY, TINY),
            (MEDIUM, MEDIUM, TINY, TINY),
            (LARGE, SMALL, TINY, TINY),
            (LARGE, MEDIUM, TINY, TINY),
            (HUGE, TINY, TINY, TINY),
        ),
        weights=(58, 25, 7, 7, 1.5, 1.5),
    )[0]
    sizes, room = [], limit
    for options in classes:
        fitting = [size for size in options if size <= room]
        sizes.append(draw.choice(fitting or [size for size in SMALL if size <= room]))
        room //= sizes[-1]
    if draw.random() < 0.04:
        sizes[draw.randrange(3)] = 0
    return sizes


def resized(seed, sizes, variant):
    """One or two extents grow, by steps that keep or break their divisibility."""
    draw = random.Random(f"{seed} growth")
    growth = draw.choice(((1, 0), (1, 0), (2, 0), (16, 0), (64, 0), (0, 1), (0, 4), (1, 1), (8, 8)))
    return [size + variant * step for size, step in zip(sizes, (*growth, 0, 0), strict=True)]


def generate(seed, variant=0, limit=LIMIT, sizes=None, names=None, dtypes=DTYPES):
    """The program of a seed. Its variants are the same program at other sizes.

    `names` gives the operations to use, in order, in place of random ones.
    """
    draw = random.Random(f"{seed} program")
    sizes = resized(seed, sizes or draw_sizes(seed, limit), variant)
    builder = Builder(seed, sizes, limit * (1 + variant), dtypes)
    results = []
    with sb.default_device("reference"):
        for position in range(len(names) if names else draw.choice((1, 2, 3, *range(1, 11)))):
            for attempt in range(50):
                builder.random.seed(f"{seed} {position} {attempt}")
                family = builder.random.choices(list(FAMILIES), list(FAMILY_WEIGHTS.values()))[0]
                name = names[position] if names else builder.choice(FAMILIES[family])
                mark = len(builder.steps)
                try:
                    results.append(RECIPES[name][1](builder, name))
                    break
                except Unsuitable:
                    del builder.steps[mark:]
    used = {value for step in builder.steps for value in step.operands()}
    outputs = tuple(value for value in results if draw.random() < 0.15 or value not in used)
    mode = draw.choice(("together", "together", "together", "jit", "apart"))
    return Program(tuple(builder.steps), outputs, mode).pruned()


def dtypes_of(devices):
    lacks_float64 = any("webgpu" in str(device) for device in devices)
    return tuple(dtype for dtype in DTYPES if dtype != "float64" or not lacks_float64)


def variants(seed):
    """A second size makes extents parameters of the kernels, and a third reuses those kernels."""
    return range(3 if random.Random(f"{seed} variants").random() < 0.25 else 1)


def find_fault(program, device, expected=None):
    """What is wrong with a program on a device, or None."""
    try:
        if device == "numpy":
            return oracle.find_fault(program)
        actual = program.run(device)
    except sb.Error as error:
        return str(error).partition("\nFix:")[0]
    expected = expected or program.run("reference")
    for output, got, wanted in zip(program.outputs, actual, expected, strict=True):
        if found := difference(got, wanted):
            return f"{output}: {found}"
    return None


def simpler_programs(program):
    """With one output, or with one step replaced by a stored input."""
    for step in program.steps:
        if step.name not in INPUTS and program.outputs != (step.result,):
            yield dataclasses.replace(program, outputs=(step.result,)).pruned()
    for output in program.outputs if len(program.outputs) > 2 else ():
        rest = tuple(other for other in program.outputs if other != output)
        yield dataclasses.replace(program, outputs=rest).pruned()
    for step in reversed(program.steps):
        value = step.result
        if step.name not in INPUTS and value not in program.outputs:
            stored = Step(value, "sample", (value.position, value.shape, value.dtype), {})
            steps = tuple(stored if other is step else other for other in program.steps)
            yield dataclasses.replace(program, steps=steps).pruned()
    if program.mode != "together":
        yield dataclasses.replace(program, mode="together")


def shrink(seed, program, fails, dtypes=DTYPES):
    """A smaller program for which `fails` still holds."""
    for sizes in ([3, 2, 2, 2], [5, 4, 3, 2], [17, 8, 3, 2]):
        if fails(smaller := generate(seed, sizes=sizes, dtypes=dtypes)):
            program = smaller
            break
    while smaller := next(filter(fails, simpler_programs(program)), None):
        program = smaller
    return program


def report(seed, variant, program, device, fault):
    def fails(candidate):
        try:
            expected = candidate.run("reference")
        except IndexError:  # A stored input has replaced valid indices.
            return False
        return find_fault(candidate, device, expected) is not None

    small = shrink(seed, program, fails, dtypes_of([device]))
    fault = find_fault(small, device) or fault
    return f"seed {seed}, variant {variant}, on {device}: {fault}\n{small}"


def check_seed(seed, devices, limit=LIMIT):
    """The reports of the failures of one seed, at all its sizes."""
    reports = {}
    for variant in variants(seed):
        program = generate(seed, variant, limit, dtypes=dtypes_of(devices))
        expected = None if list(devices) == ["numpy"] else program.run("reference")
        for device in devices:
            if device not in reports and (fault := find_fault(program, device, expected)):
                reports[device] = report(seed, variant, program, device, fault)
    return list(reports.values())


def check_batch(seeds, devices, limit, deadline):
    done, reports = 0, []
    for seed in seeds:
        if time.time() > deadline:
            break
        try:
            reports += check_seed(seed, devices, limit)
        except sb.Error as error:
            reports.append(f"seed {seed}, on reference: {error}")
        done += 1
    return done, reports


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", nargs="+", default=["cpu"], help='devices, or "numpy"')
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--limit", type=int, default=LIMIT, help="most elements in an array")
    parser.add_argument("--seconds", type=float, default=1e9, help="start no seed after this long")
    parser.add_argument("--show", action="store_true", help="print the programs and run nothing")
    options = parser.parse_args()
    os.environ.setdefault("SAMEBITS_DEBUG", "strict")
    seeds = range(options.first, options.first + options.count)
    if options.show:
        for seed in seeds:
            print(f"# seed {seed}\n{generate(seed, limit=options.limit)}\n")
        return 0

    start, done, failures = time.time(), 0, 0
    settings = (options.device, options.limit, start + options.seconds)
    batches = [seeds[i : i + 20] for i in range(0, len(seeds), 20)]
    # Workers are spawned because a CUDA context does not survive fork.
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(check_batch, batch, *settings) for batch in batches]
        for batch, future in zip(batches, futures, strict=True):
            if error := future.exception():
                print(f"seeds {batch.start} to {batch.stop - 1} or soon after: {error!r}")
                pool.shutdown(cancel_futures=True)
                future.result()
            count, reports = future.result()
            done, failures = done + count, failures + len(reports)
            for text in reports:
                print(text, end="\n\n", flush=True)
    devices, seconds = ", ".join(options.device), time.time() - start
    print(f"{done} programs from {seeds.start} on {devices}: {failures} failures, {seconds:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""Float32 primitives on seeded operands, weighted to subnormals, ties and NaN, against the CPU.

PYTHONPATH=build/python python tests/python/operands.py --device webgpu --count 100000000
"""

import argparse
import sys

import numpy as np

import samebits as sb

BATCH = 2**21
RUN = 256
SPECIALS = np.array(
    [
        *(0, 1, 0x7FFFFF, 0x800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000, 0x7FFFFFFF),
        *(0x3F800000, 0x3F000000, 0x4B000000, 0x4F000000, 0x5F000000, 0x477FF000, 0x33000000),
    ],
    np.uint32,
)
# The least exponent field and how many there are: any, subnormal, products near the least normal
# number, around 1, around whole numbers' limits, those of float16, and near overflow.
EXPONENTS = np.array(
    [(0, 256), (0, 2), (0, 26), (50, 26), (125, 4), (126, 67), (100, 45), (188, 68)]
)


def as_type(dtype):
    return lambda a, b, c: a.astype(dtype)


def from_type(dtype):
    def cast(a, b, c):
        high, low = (sb.bitcast(x, sb.uint32).astype(sb.uint64) for x in (a, b))
        # A count from the third operand gives every magnitude.
        count = sb.bitcast(c, sb.uint32).astype(sb.uint64) >> 23 & 63
        return ((high << 32 | low) >> count).astype(dtype).astype(sb.float32)

    return cast


def from_half(dtype):
    return lambda a, b, c: sb.bitcast(sb.bitcast(a, sb.uint32).astype(sb.uint16), dtype).astype(
        sb.float32
    )


def comparisons(a, b, c):
    results = (a == b, a != b, a < b, a <= b, a > b, a >= b)
    return sum(result.astype(sb.uint32) << bit for bit, result in enumerate(results))


INTEGERS = ("int32", "uint32", "int64", "uint64")
HALVES = ("float16", "bfloat16")
OPERATIONS = {
    "add": lambda a, b, c: a + b,
    "subtract": lambda a, b, c: a - b,
    "multiply": lambda a, b, c: a * b,
    "fma": sb.fma,
    "divide": lambda a, b, c: a / b,
    "sqrt": lambda a, b, c: sb.sqrt(a),
    "minimum": lambda a, b, c: sb.minimum(a, b),
    "maximum": lambda a, b, c: sb.maximum(a, b),
    "floor": lambda a, b, c: sb.floor(a),
    "round": lambda a, b, c: sb.round(a),
    "comparisons": comparisons,
    # What is known of one result decides how the next operation is guarded.
    "chain": lambda a, b, c: (a * b + c) * a - b,
    **{f"to_{name}": as_type(getattr(sb, name)) for name in INTEGERS + HALVES},
    **{f"from_{name}": from_type(getattr(sb, name)) for name in INTEGERS},
    **{f"from_{name}": from_half(getattr(sb, name)) for name in HALVES},
}


def operand_sets(seed, count):
    """Runs of sets share their kind, so that threads with no subnormal in sight are tested too."""
    random = np.random.default_rng(seed)
    below = lambda bound: random.integers(bound, size=count, dtype=np.uint32)
    by_run = lambda bound: np.repeat(random.integers(bound, size=-(-count // RUN)), RUN)[:count]
    shared, is_alike = by_run(len(EXPONENTS)), by_run(3) > 0
    has_specials, relation = by_run(4) == 0, by_run(6)

    def operand():
        least, width = (
            EXPONENTS[np.where(is_alike, shared, by_run(len(EXPONENTS)))].astype(np.uint32).T
        )
        # Few significant bits make ties, and a last bit either way makes near ties.
        fraction = (
            (below(2**23) << below(24) * below(2)) + below(3) * below(2) - 1 * below(2)
        ) & 0x7FFFFF
        bits = (least + below(2**16) % width) << 23 | fraction
        bits = np.where(has_specials & (below(3) == 0), SPECIALS[below(len(SPECIALS))], bits)
        return (bits | below(2) << 31).view(np.float32)

    def near(x):
        return (x.view(np.uint32) + below(5) - 2).view(np.float32)

    a, b, c = operand(), operand(), operand()
    with np.errstate(all="ignore"):
        a = np.select([relation == 0, relation == 1], [near(b * b), near(b * c)], a)
        b = np.where(relation == 2, near(-a), b)
        c = np.where(relation == 3, near(-a * b), c)
    return a, b, c


def find_faults(devices, seed, count):
    sets = operand_sets(seed, count)
    on = {device: [sb.asarray(x, device=device) for x in sets] for device in ["cpu", *devices]}
    bits = lambda x: np.asarray(sb.bitcast(x, getattr(sb, f"uint{8 * x.nbytes // x.size}")))
    faults = []
    for name, operation in OPERATIONS.items():
        expected = bits(operation(*on["cpu"]))
        for device in devices:
            actual = bits(operation(*on[device]))
            if len(wrong := np.flatnonzero(actual != expected)):
                i = wrong[0]
                operands = " ".join(f"{x.view(np.uint32)[i]:08x}" for x in sets)
                faults.append(
                    f"{name} on {device}: {len(wrong)} wrong, such as {actual[i]:x} "
                    f"for {expected[i]:x} from {operands}"
                )
    return faults


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", nargs="+", default=["webgpu"])
    parser.add_argument("--count", type=int, default=BATCH, help="operand sets, at least")
    parser.add_argument("--first", type=int, default=0, help="the first batch's seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first - (-options.count // BATCH))
    faults = [fault for seed in seeds for fault in find_faults(options.device, seed, BATCH)]
    summary = f"{len(seeds) * BATCH} operand sets, {len(OPERATIONS)} operations"
    print(*faults, f"{summary} on {', '.join(options.device)}: {len(faults)} failures", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())

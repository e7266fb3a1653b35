"""Digests that freeze the bits of each family of operations.

They change only with the version of docs/numerics.md, or when a recipe does. To write them again:

    PYTHONPATH=build/python python tests/python/test_golden.py
"""

import hashlib
import json
from pathlib import Path

import programs
import pytest
from data import NARROW_FLOATS, sample

import samebits as sb

PATH = Path(__file__).with_name("golden.json")
FURTHER_DTYPES = ("float64", "complex64", "complex128")
FAMILIES = (*programs.FAMILIES, "exact", "tensor", *FURTHER_DTYPES)
BINARY = ("pow", "atan2", "hypot", "logaddexp")
SIZES = ([13, 5, 3, 2], [70, 3, 2, 1], [300, 4, 1, 2], [8300, 2, 1, 1])


def digest_of(name):
    """Of one operation's results on the default device, for seeded arguments."""
    digests = hashlib.sha256()
    for seed in range(8):
        program = programs.generate(seed, limit=40_000, sizes=SIZES[seed % 4], names=[name])
        for output in program.compute(*map(sb.asarray, program.inputs().values())):
            digests.update(sb.digest(output).encode())
    return digests.hexdigest()[:16]


def layer_digests(dtype, kind):
    """Of layers that span several segments of a product and several blocks of keys."""
    data = lambda *shape: sb.asarray(sample(sum(shape), shape, dtype, kind))
    q, k, v = data(4, 140, 32), data(2, 300, 32), data(2, 300, 24)
    results = {
        "matmul": [data(70, 300) @ data(300, 41), data(3, 17000) @ data(17000, 5)],
        "attention": [
            sb.nn.attention(q, k, v, causal=True),
            sb.nn.attention(q[:, :1], k, v, data(300) > -1),
            sb.nn.attention(q[:, :20], k, v, data(20, 300)),
        ],
        "conv2d": [sb.nn.conv2d(data(2, 9, 11, 40), data(3, 3, 40, 12), (1, 2), 1)],
    }
    joined = lambda parts: sb.concat([part.ravel() for part in parts])
    return {f"{name} {dtype} {kind}": sb.digest(joined(x))[:16] for name, x in results.items()}


def dtype_digests(dtype):
    """Of the functions whose recipes leave out a dtype."""
    part = sb.finfo(dtype).dtype.name
    a, b, c, d = (sb.asarray(sample(seed, 700, part, "special")) for seed in range(4))
    names = [name for name in programs.FAMILIES["elementary"] if name not in BINARY]
    if dtype == "float64":
        x, y = a, b
        functions = [sb.nn.sigmoid, sb.nn.silu, sb.nn.gelu, sb.nn.softmax]
        results = {f.__name__: f(x.reshape(-1, 2)) for f in functions}
        results["gelu_tanh"] = sb.nn.gelu(x, "tanh")
        results["normal"] = sb.random.normal(sb.random.key(1), 700, dtype)
    else:
        x, y = sb.make_complex(a, b), sb.make_complex(c, d)
        names = [*(name for name in names if name != "erf"), "sqrt", "abs", "sign"]
        near_one = sb.make_complex(sample(5, (3, 200), part, "near one"), 0.01)
        results = {"multiply": x * y, "divide": x / y, "matmul": near_one @ near_one.T}
        results |= {"prod": near_one.prod(1), "cumulative_prod": near_one.cumprod(1)}
    results |= {name: getattr(sb, name)(x) for name in names} | {"pow": x**y}
    return {name: sb.digest(result)[:16] for name, result in results.items()}


def digests_of(family):
    if family in FURTHER_DTYPES:
        return dtype_digests(family)
    if family in programs.FAMILIES:
        return {name: digest_of(name) for name in programs.FAMILIES[family]}
    with sb.math(family):
        parts = [layer_digests(d, kind) for d in NARROW_FLOATS for kind in ("ordinary", "rare")]
    return {name: digest for part in parts for name, digest in part.items()}


@pytest.mark.parametrize("device", ["reference", "cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("family", FAMILIES)
def test_the_bits_have_not_changed(family, device):
    assert digests_of(family) == json.loads(PATH.read_text())[family]


if __name__ == "__main__":
    with sb.default_device("reference"):
        golden = {family: digests_of(family) for family in FAMILIES}
    PATH.write_text(json.dumps(golden, indent=2) + "\n")

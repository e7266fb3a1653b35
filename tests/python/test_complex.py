"""Complex arrays, against NumPy, and their functions against the C library's in long double.

To print the worst errors: PYTHONPATH=build/python python tests/python/test_complex.py
"""

import functools
import pickle

import numpy as np
import pytest
from conftest import require_device

import samebits as sb

DTYPES = ("complex64", "complex128")

# NumPy's own loses the digits of a small argument.
log1p = lambda z: np.where(
    abs(z) < 0.25, 2 * np.atanh(z / (2 + z)), np.log(joined(z.real + 1, z.imag))
)
expm1 = lambda z: np.where(abs(z) < 1, 2 * np.sinh(z / 2) * np.exp(z / 2), np.exp(z) - 1)

STANDARD = "sqrt exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
FUNCTIONS = {name: getattr(np, name) for name in [*STANDARD.split(), "log2", "log10", "abs"]}
FUNCTIONS |= {"log1p": log1p, "expm1": expm1, "sign": lambda z: z / abs(z)}
FUNCTIONS |= {"divide": np.divide, "reciprocal": lambda z: 1 / z}
BOUND = 6  # In units of the last place of the result's modulus.


def joined(real, imag):
    real, imag = np.broadcast_arrays(real, imag)
    z = np.empty(real.shape, np.result_type(real, np.complex64))
    z.real, z.imag = real, imag
    return z


def ordinary(seed, shape, dtype="complex64"):
    return joined(*np.random.default_rng(seed).standard_normal((2, *shape))).astype(dtype)


def anywhere(seed, count, dtype):
    """Each part is of any size, or ordinary, or near 1, or where exp overflows."""
    limits, draw, shape = np.finfo(dtype), np.random.default_rng(seed), (2, count)
    unit = draw.uniform(-1, 1, shape)
    small = np.ldexp(unit, -draw.integers(limits.nmant, size=shape))
    kinds = [
        np.ldexp(unit, draw.integers(limits.minexp - limits.nmant, limits.maxexp + 1, shape)),
        *(unit * scale for scale in (2, 8, limits.maxexp)),
        small,
        (1 + small) * draw.choice((-1, 1), shape),
    ]
    return joined(*np.choose(draw.integers(len(kinds), size=shape), kinds)).astype(dtype)


def edges(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 0.5, 1, 2, limits.max, np.inf, np.nan]
    parts = np.array([*sizes, *(-np.array(sizes))], limits.dtype)
    return joined(parts[:, None], parts).ravel()


def errors(actual, exact):
    """Per element, in the last place of the modulus. An overflow counts as the greatest float."""
    limits = np.finfo(actual.dtype)
    actual, exact = (
        joined(
            *(np.clip(x.astype(np.longdouble), limits.min, limits.max) for x in (z.real, z.imag))
        )
        for z in (actual, exact)
    )
    exponent = np.frexp(np.maximum(abs(exact), limits.tiny))[1] - 1 - limits.nmant
    return abs(actual - exact) / np.ldexp(np.longdouble(1), exponent)


@np.errstate(all="ignore")
def worst_error(name, dtype, count):
    z = edges(dtype)
    z = np.concatenate([z[np.isfinite(z)], anywhere(1, count, dtype)])
    operands = [z, anywhere(2, len(z), dtype)] if name == "divide" else [z]
    exact = FUNCTIONS[name](*(x.astype(np.clongdouble) for x in operands))
    error = errors(np.asarray(getattr(sb, name)(*operands)), exact)
    # Beside a part that overflows, the other has no bound of its own.
    error[~(abs(exact) <= np.finfo(dtype).max)] = 0
    return float(error.max()), z[error.argmax()]


def assert_same(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"{actual} is not {expected}"


def assert_close(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    tolerance = 100 * np.finfo(actual.dtype).eps
    np.testing.assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_keeps_its_bound(name, dtype):
    error, argument = worst_error(name, dtype, 4000)
    assert error <= BOUND, argument


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", STANDARD.split())
@np.errstate(all="ignore")
def test_special_values_and_branch_cuts_are_those_of_c99(name, dtype):
    z = edges(dtype)
    actual, expected = np.asarray(getattr(sb, name)(z)), FUNCTIONS[name](z)
    # Beside a NaN or a part that has no phase, the standards leave most signs open.
    has_signs = (
        np.isfinite(z)
        if name in ("exp", "sin", "cos", "tan", "sinh", "cosh", "tanh")
        else ~np.isnan(z)
    )
    for got, wanted in ((actual.real, expected.real), (actual.imag, expected.imag)):
        np.testing.assert_allclose(abs(got), abs(wanted), 1e-5, 4 * np.finfo(dtype).tiny)
        assert not z[has_signs & (np.signbit(got) != np.signbit(wanted))].tolist()
        assert not np.signbit(got[np.isnan(got)]).any()


MOVES = [
    lambda xp, z: z,
    lambda xp, z: xp.reshape(z.T, (2, 2, -1))[::-1, None, 1, 1:],
    lambda xp, z: xp.roll(xp.tile(xp.flip(z), (2, 1)), 5),
    lambda xp, z: xp.concat([z, xp.real(z), xp.imag(z)], axis=1),
    lambda xp, z: xp.stack([xp.tril(z), xp.repeat(z[:, :1], 16, axis=1)]),
    lambda xp, z: xp.pad(z, ((1, 0), (0, 2)), constant_values=2j),
    lambda xp, z: z[[3, 0, -1], [1, 1, 7]],
    lambda xp, z: xp.where(xp.isnan(z), 1j, xp.conj(z)),
    lambda xp, z: xp.where(z == z.T, -z, xp.zeros_like(z)),
    lambda xp, z: xp.stack([xp.isinf(z), xp.isfinite(z), z != 1, xp.astype(z, xp.bool)]),
    lambda xp, z: xp.stack([xp.any(z, axis=0), xp.all(z, axis=1)]),
    lambda xp, z: xp.eye(3, dtype=z.dtype) + xp.full((3,), 1 - 2j, dtype=z.dtype),
    lambda xp, z: z[:0] * xp.sum(z[:0], axis=0),
    lambda xp, z: xp.reshape(z, (1,) * 30 + z.shape)[..., ::2],
]


@pytest.mark.parametrize("move", MOVES)
def test_moves_keep_the_bits_whether_stored_or_pending(move):
    for dtype in DTYPES:
        z = edges(dtype).reshape(16, 16)
        assert_same(move(sb, sb.asarray(z)), move(np, z))
        assert_same(move(sb, sb.make_complex(z.real, z.imag)), move(np, z))


FORMULAS = [
    lambda xp, a, b: (a + b) * (a - 2j) / (1.5 - b) + 1 / a - xp.real(a) * b / 3,
    lambda xp, a, b: xp.stack([a**2, a**-3, a**0, a**0.5, a**b, 2**b, xp.square(a), xp.round(a)]),
    lambda xp, a, b: xp.stack([xp.sum(a, axis=1), xp.mean(a, axis=1), xp.prod(a, axis=1)]),
    lambda xp, a, b: xp.stack([xp.var(a), xp.std(b, correction=1)]),
    lambda xp, a, b: xp.cumulative_sum(a, axis=1) + xp.cumulative_prod(b, axis=0),
    lambda xp, a, b: xp.cumulative_prod(a[0], include_initial=True),
    lambda xp, a, b: a @ b.T @ xp.real(a)[:, 0] + xp.prod(a[:, :0], axis=1),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_arithmetic_agrees_with_numpy(formula):
    for dtype in DTYPES:
        a, b = ordinary(1, (3, 7), dtype), ordinary(2, (3, 7), dtype)
        assert_close(formula(sb, sb.asarray(a), sb.asarray(b)), formula(np, a, b))


def test_every_device_has_the_same_bits(device):
    def work(a, b):
        return sb.concat([(a * b / (a + 1j))[::-1], sb.sqrt(a) @ b.T @ a]).prod(axis=0)

    a, b = ordinary(1, (3, 7)), ordinary(2, (3, 7))
    expected = work(sb.asarray(a, device="reference"), sb.asarray(b, device="reference"))
    assert sb.digest(work(sb.asarray(a), sb.asarray(b))) == sb.digest(expected)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 65, 200, 1000])
def test_products_have_the_orders_of_real_ones(length):
    x = sb.asarray(1 + np.random.default_rng(length).standard_normal((2, length), np.float32) / 50)
    z = x.astype(sb.complex64)
    assert_same(z.prod(axis=1).real, x.prod(axis=1))
    assert_same(z.cumprod(axis=1).real, x.cumprod(axis=1))


def test_a_real_factor_and_a_product_of_one_element_make_no_nan():
    z = sb.asarray([complex(np.inf, 1)])
    assert (z * 2).tolist() == (z / 0.5).tolist() == [complex(np.inf, 2)]
    assert complex(z.prod()) == complex(np.inf, 1)


def test_promotion_keeps_the_precision_and_never_widens_unasked():
    for name in ("bool", "int64", "uint64", "float16", "bfloat16", "float32", "complex64"):
        assert (sb.ones(2, name) * 1j).dtype == sb.result_type(name, complex) == sb.complex64
        assert sb.can_cast(name, sb.complex64)
    assert (sb.ones(2, sb.float64) + 1j).dtype == sb.complex128
    assert sb.result_type(sb.float64, sb.complex64) == sb.complex128
    assert not sb.can_cast(sb.float64, sb.complex64)
    assert not sb.can_cast(sb.complex64, sb.float64)
    assert sb.asarray([1, 2.5, 1j]).dtype == sb.full(2, 1j).dtype == sb.complex64
    assert sb.asarray([0.1j], sb.complex128).tolist() == [0.1j]
    assert sb.asarray([2**70, 1j]).tolist() == [2**70, 1j]
    assert sb.linspace(0, 2 + 4j, 3).tolist() == [0, 1 + 2j, 2 + 4j]
    assert sb.arange(0, 1, 0.5, sb.complex64).tolist() == [0, 0.5]
    assert sb.finfo(sb.complex128) == sb.finfo(sb.float64)
    assert sb.isdtype(sb.complex64, ("complex floating", "bool"))
    assert not sb.isdtype(sb.complex64, "real floating")


def test_assignment_and_distinct_values():
    expected = ordinary(1, (4, 5))
    z = sb.asarray(expected)
    for x in (z, expected):
        x[1] = 2j
        x[:, ::2] = x[:, 1:2].real
        x[0, :2] = [1, 1j]
        x[[3, 2], [0, 4]] = 5j
        x[x.real > 1] = 3 - 1j
        x += 1j
    assert_same(z, expected)
    assert_same(sb.unique_values(z), np.unique(expected))
    total = sb.scatter_add(z, [1, 0, 1], z[:3])
    np.add.at(expected, [1, 0, 1], expected[:3].copy())
    assert_same(total, expected)


def test_jit_takes_captures_and_returns_complex_arrays():
    z, w = ordinary(1, (5,)), sb.asarray(ordinary(2, (5,))) * 2j
    function = lambda x: (x * w, x, w, abs(x), x.reshape(5, 1), x[:0])
    jitted = sb.jit(function)
    for argument in (sb.asarray(z), sb.asarray(z) + 1):
        for actual, expected in zip(jitted(argument), function(argument), strict=True):
            assert_same(actual, expected)


def test_a_donated_argument_and_an_artifact(tmp_path):
    z = ordinary(1, (3000,))
    function = lambda x: x * x + 1j
    given = sb.asarray(z)
    assert_same(sb.jit(function, donate_argnums=0)(given), function(sb.asarray(z)))
    with pytest.raises(ValueError, match="donated"):
        given.real.tolist()
    sb.export(function, sb.asarray(z), path=tmp_path / "z.sbp", dynamic={0: [0]})
    assert_same(sb.load_program(tmp_path / "z.sbp")(z[:77]), function(sb.asarray(z[:77])))


def test_a_chain_is_one_kernel_and_a_reshape_is_none():
    z = sb.asarray(ordinary(1, (1000,)))
    assert len(sb.explain(lambda x: abs((x * x + 1j)[::-1] * x).sum(), z).kernels) == 1
    before = sb.stats()["launched"]
    sb.eval(z.reshape(10, 100))
    assert sb.stats()["launched"] == before


def test_a_long_chain_is_cut():
    z = functools.reduce(lambda total, _: total + 1j, range(5000), sb.zeros(2, sb.complex64))
    assert z.tolist() == [5000j, 5000j]


def test_formulas_and_loops():
    c = sb.asarray(ordinary(1, (9,), "complex128") / 4)
    expected = functools.reduce(lambda z, _: z * z + c, range(5), 0)
    for start in (0, 0j, sb.zeros_like(c)):
        assert_same(sb.fold(5, start, lambda _, z: z * z + c), expected)
    shifted = sb.build(9, lambda i: sb.where(i < 8, c[i + 1], 1j))
    assert_same(shifted, np.append(np.asarray(c)[1:], 1j))
    total, count = sb.fold(9, (0j, 0), lambda k, s: (s[0] + c[k], s[1] + 1))
    assert (complex(total), int(count)) == (sum(c.tolist()), 9)
    with pytest.raises(IndexError):
        sb.build(9, lambda i: c[i + 1]).tolist()


def test_files_and_pickles(tmp_path):
    for dtype in DTYPES:
        z = edges(dtype).reshape(8, 32)
        sb.save(tmp_path / "ours.npy", sb.asarray(z))
        assert_same(np.load(tmp_path / "ours.npy"), z)
        np.save(tmp_path / "theirs.npy", z.T.astype(z.dtype.newbyteorder()))
        assert_same(sb.load(tmp_path / "theirs.npy"), z.T)
        assert_same(pickle.loads(pickle.dumps(sb.asarray(z).to_device("reference"))), z)
    path = tmp_path / "z.safetensors"
    sb.save(path, {"z": edges("complex64")})
    assert_same(pytest.importorskip("safetensors.numpy").load_file(path)["z"], edges("complex64"))
    assert_same(sb.load(path)["z"], edges("complex64"))
    with pytest.raises(TypeError, match="complex128"):
        sb.save(path, {"z": edges("complex128")})


def test_webgpu_has_no_complex128():
    with pytest.raises(TypeError, match="complex128"):
        sb.zeros(2, sb.complex128, device=require_device("webgpu"))


UNARY = """floor ceil trunc erf signbit max min argmax argmin cumulative_max cumulative_min clip
sort argsort bitwise_invert nn.relu nn.sigmoid nn.gelu nn.softmax nn.logsumexp bits.popcount"""
BINARY = """less greater_equal maximum minimum floor_divide remainder copysign nextafter atan2 hypot
logaddexp make_complex bitwise_and bitwise_left_shift nn.rms_norm"""


@pytest.mark.parametrize("name", UNARY.split() + BINARY.split())
def test_an_operation_without_meaning_names_itself_and_the_dtype(name):
    function = functools.reduce(getattr, name.split("."), sb)
    for z in (sb.asarray([1j, 2]), sb.zeros(0, sb.complex64)):
        with pytest.raises(TypeError, match=rf"{name.split('.')[-1]}: complex64.*\nFix: "):
            function(*[z] * (2 if name in BINARY.split() else 1))


def test_an_imaginary_part_is_never_dropped():
    x, z = sb.ones(2), sb.asarray([1j, 2])
    for call in (
        lambda: z.astype(sb.float32),
        lambda: sb.asarray([1j], sb.float64),
        lambda: sb.asarray(np.array([1j]), sb.int32),
        lambda: sb.full(2, 1j, sb.float32),
        lambda: sb.pad(x, 1, constant_values=1j),
        lambda: sb.arange(3j),
        lambda: sb.linspace(0, 1j, 3, dtype=sb.float32),
        lambda: sb.clip(x, 1j),
        lambda: sb.fma(x, x, 1j),
        lambda: sb.var(x, correction=1j),
        lambda: sb.bitcast(z, sb.int64),
        lambda: sb.random.normal(sb.random.key(0), 2, sb.complex64),
        lambda: sb.random.integers(sb.random.key(0), 2, 0, 3j),
        lambda: z.sum(dtype=sb.float32),
        lambda: x.__setitem__(0, 1j),
        lambda: x.__setitem__(..., z),
        lambda: x.__iadd__(z),
        lambda: float(z[0]),
        lambda: int(z[0]),
    ):
        with pytest.raises(TypeError, match="Fix: "):
            call()


if __name__ == "__main__":
    for each in FUNCTIONS:
        print(f"{each:<11}", *(f"{worst_error(each, dtype, 200_000)[0]:6.2f}" for dtype in DTYPES))

"""einsum, the products and norms of linalg, and the inspection API, against NumPy."""

import random

import numpy as np
import pytest
from data import assert_same_bits, sample

import samebits as sb


def whole_numbers(seed, shape, dtype="int32"):
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def random_einsum(seed):
    """With repeated letters, ellipses, broadcast and empty axes, and implicit results."""
    draw = random.Random(seed)
    extents = {letter: draw.choice((0, *[1, 2, 3, 4] * 5)) for letter in "abcXY"}
    unnamed = [draw.randint(1, 3) for _ in range(draw.choice((0, 0, 1, 2)))]
    terms, operands = [], []
    for position in range(draw.randint(1, 4)):
        letters = draw.choices(list(extents), k=draw.randint(0, 3))
        own = {letter: 1 if draw.random() < 0.1 else extents[letter] for letter in letters}
        shape = [own[letter] for letter in letters]
        if draw.random() < 0.5:
            at, tail = draw.randint(0, len(letters)), unnamed[draw.randint(0, len(unnamed)) :]
            letters.insert(at, "...")
            shape[at:at] = [draw.choice((1, extent, extent)) for extent in tail]
        terms.append("".join(letters))
        operands.append(whole_numbers([seed, position], shape))
    subscripts = ", ".join(terms)
    if draw.random() < 0.6:
        used = [letter for letter in extents if letter in subscripts]
        result = [*draw.sample(used, draw.randint(0, len(used))), "..."]
        subscripts += "->" + "".join(draw.sample(result, len(result)))
    return subscripts, operands


@pytest.mark.parametrize(("name", "count"), [("reference", 1000), ("cpu", 60)])
def test_einsum_agrees_with_numpy(name, count):
    with sb.default_device(name):
        for seed in range(count):
            subscripts, operands = random_einsum(seed)
            expected = np.asarray(np.einsum(subscripts, *operands))
            assert_same_bits(sb.einsum(subscripts, *operands), expected)


def test_contractions_have_the_bits_and_the_one_kernel_of_matmul(device):
    a, b = sb.asarray(sample(1, (2, 9, 300), "float32")), sb.asarray(sample(2, (300, 7), "float32"))
    expected = np.asarray(a @ b)
    assert_same_bits(sb.einsum("bik,kj->bij", a, b), expected)
    assert_same_bits(sb.einsum("kj,...k->j...", b, a), np.moveaxis(expected, -1, 0))
    assert_same_bits(sb.tensordot(a, b, 1), expected)
    assert_same_bits(sb.vecdot(a, b[:, 3]), expected[..., 3])
    kernels = sb.explain(lambda x, y: sb.einsum("bik,kj->bij", x, y), a, b).kernels
    assert len(kernels) == len(sb.explain(sb.matmul, a, b).kernels)


def test_einsum_pairs_operands_by_their_subscripts_alone():
    x, a, b = (
        sb.asarray(sample(n, s, "float32")) for n, s in enumerate([(200, 8), (8, 90), (90, 8)])
    )
    whole = np.asarray(sb.einsum("ni,ij,jk->nk", x, a, b))
    assert_same_bits(sb.einsum("ni,ij,jk->nk", x[:1], a, b), whole[:1])
    assert_same_bits((x @ a) @ b, whole)
    assert_same_bits(sb.einsum("ij,jk,k->i", a, b, x[0]), np.asarray(a @ (b @ x[0])))


def awkward_matrices(rows, columns, dtype):
    """Random, of rank one, zero, orthogonal, with singular values down to 1e-9, and huge."""
    generator, least = np.random.default_rng(rows), min(rows, columns)
    x = generator.normal(size=(rows, columns))
    if dtype.startswith("complex"):
        x = x + 1j * generator.normal(size=x.shape)
    left, _, right = np.linalg.svd(x, full_matrices=False)
    graded = left * np.logspace(0, -9, least) @ right
    return np.stack([x, x[:, :1] * x[:1], x * 0, left @ right, graded, x * 1e30]).astype(dtype)


@pytest.mark.parametrize(
    ("rows", "columns", "dtype"),
    [
        (1, 1, "float32"),
        (9, 4, "float32"),
        (5, 30, "float64"),
        (24, 24, "float64"),
        (6, 7, "complex64"),
    ],
)
def test_norms_of_singular_values_are_near_lapacks(rows, columns, dtype):
    x = awkward_matrices(rows, columns, dtype)
    wide = x.astype(np.result_type(x, np.float64))
    slack = 64 * np.finfo(dtype).eps * np.linalg.matrix_norm(wide, ord="nuc")
    for order in (2, -2, "nuc"):
        actual = np.asarray(sb.linalg.matrix_norm(sb.asarray(x, device="reference"), ord=order))
        assert np.all(np.abs(actual - np.linalg.matrix_norm(wide, ord=order)) <= slack), order


def test_only_vecdot_conjugates():
    a, b = (whole_numbers(n, (4, 3)) + 1j * whole_numbers(n + 2, (4, 3)) for n in (1, 2))
    for compute in (
        lambda xp: xp.vecdot(a, b),
        lambda xp: xp.einsum("ij,kj,kk->i", a, b, a @ b.T),
        lambda xp: xp.tensordot(a, b),
        lambda xp: xp.linalg.cross(a, b),
        lambda xp: xp.linalg.vector_norm(a, axis=0),
        lambda xp: xp.linalg.matrix_power(a[:3], -1),
    ):
        np.testing.assert_allclose(compute(sb), compute(np), rtol=1e-14)


def test_a_negative_power_pivots_and_has_the_bits_of_the_interpreter():
    x = np.random.default_rng(1).normal(size=(3, 6, 6)) * (1 - np.eye(6))
    actual = np.asarray(sb.linalg.matrix_power(x, -3))
    np.testing.assert_allclose(actual, np.linalg.matrix_power(x, -3), rtol=1e-9)
    assert_same_bits(sb.linalg.matrix_power(sb.asarray(x, device="reference"), -3), actual)
    assert not sb.isfinite(sb.linalg.matrix_power([[1, 2], [2, 4]], -1)).any()


@pytest.mark.parametrize("k", [1 << 70, -1 << 70])
def test_a_diagonal_may_be_any_distance_away(k):
    x = sb.ones((2, 3))
    assert (
        sb.eye(2, k=k).sum()
        == sb.linalg.trace(x, offset=k)
        == sb.linalg.diagonal(x, offset=k).size
        == 0
    )
    assert (sb.tril(x, k).sum(), sb.triu(x, k).sum()) == ((6, 0) if k > 0 else (0, 6))


@pytest.mark.parametrize("n", [0, 1, 2, 5, 9])
def test_diff_joins_values_and_arrays_to_the_ends(n):
    x, row = whole_numbers(1, (4, 3)), whole_numbers(2, (2, 3))
    expected = np.diff(np.concatenate([np.full((1, 3), 7, "int32"), x, row]), n, 0)
    assert_same_bits(sb.diff(x, n, 0, prepend=7, append=row), expected)


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda x: sb.einsum("ij,jk", x), ValueError, "for 2 operands, and there are 1"),
        (lambda x: sb.einsum("i1", x), ValueError, "not the subscripts"),
        (lambda x: sb.einsum("...i...", x), ValueError, "not the subscripts"),
        (lambda x: sb.einsum("i", x), ValueError, "do not fit shape"),
        (lambda x: sb.einsum("ii", x), ValueError, "i has the extents 2 and 3"),
        (lambda x: sb.einsum("ij,jk", x, x), ValueError, "j has the extents 3 and 2"),
        (lambda x: sb.einsum("ij->k", x), ValueError, "in no operand"),
        (lambda x: sb.einsum("ij->ii", x), ValueError, "repeated"),
        (lambda x: sb.einsum("...j->j", x), ValueError, "no place"),
        (lambda x: sb.tensordot(x, x, 1), ValueError, r"extents \(3,\) and \(2,\)"),
        (lambda x: sb.tensordot(x, x, 3), ValueError, "3 axes"),
        (lambda x: sb.vecdot(x, x[:, :1]), ValueError, "do not align"),
        (lambda x: sb.linalg.cross(x, x, axis=0), ValueError, "2 elements"),
        (lambda x: sb.linalg.outer(x, x), ValueError, "vectors"),
        (lambda x: sb.linalg.matrix_power(x, 2), ValueError, "not square"),
        (lambda x: sb.linalg.matrix_norm(x, ord=3), ValueError, "order 3"),
        (lambda x: sb.linalg.vector_norm(x, axis=2), IndexError, "vector_norm: axis 2"),
        (lambda x: sb.meshgrid(x, indexing="yx"), ValueError, "no indexing"),
        (lambda x: sb.diff(x, -1), ValueError, "n is -1"),
        (lambda x: sb.as_strided(x, (2, 2), (5, 1)), IndexError, "from 0 to 6"),
        (lambda x: sb.as_strided(x, 2, -1), IndexError, "from -1 to 0"),
        (lambda x: sb.as_strided(x, 3, 2**62), ValueError, "64 bits"),
    ],
)
def test_bad_arguments_are_explained(call, error, text):
    with pytest.raises(error, match=text) as caught:
        call(sb.ones((2, 3)))
    assert isinstance(caught.value, sb.Error)
    assert "\nFix: " in str(caught.value)


def test_inspection_tells_what_a_device_has(device):
    info = sb.__array_namespace_info__()
    assert info.default_device() == device
    floats = ["float32"] if "webgpu" in device.name else ["float32", "float64"]
    assert list(info.dtypes(kind="real floating")) == floats
    assert list(info.dtypes(device="cpu", kind=("bool", "real floating")))[-1] == "float64"
    defaults = info.default_dtypes()
    for kind, number in {"integral": 1, "real floating": 1.0, "complex floating": 1j}.items():
        assert sb.full((), number).dtype is defaults[kind]
    most = info.capabilities()["max dimensions"]
    assert sb.zeros((1,) * most).ndim == most
    with pytest.raises(sb.Error):
        sb.zeros((1,) * (most + 1))

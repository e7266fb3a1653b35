"""The orders of docs/numerics.md, and cases that other compilers got wrong, on every device."""

import math

import numpy as np
import pytest
from arithmetic import ordered_dot, ordered_fold, ordered_scan, philox
from data import assert_same_bits, bits_of, sample

import samebits as sb

nan, inf = np.nan, np.inf
pytestmark = pytest.mark.usefixtures("device")


@pytest.fixture(params=["stored", "constant"])
def array(request):
    """Makes arrays from memory, or from constants that the compiler can see."""

    def from_constants(values, dtype=None):
        if isinstance(values, list):
            return sb.stack([from_constants(value, dtype) for value in values])
        return sb.full((), values, dtype)

    return sb.asarray if request.param == "stored" else from_constants


def assert_values(x, values, dtype):
    assert_same_bits(x, np.array(values, dtype))


@pytest.mark.parametrize("length", [1, 63, 64, 65, 129, 1000, 8193, 70001])
def test_sums_and_scans_follow_their_orders(length):
    x = sample(length, (2, length), "float32")
    assert_same_bits(sb.sum(sb.asarray(x), axis=1), ordered_fold(np.add, x))
    assert_same_bits(sb.sum(sb.asarray(x.T), axis=0), ordered_fold(np.add, x))
    assert_same_bits(sb.cumulative_sum(sb.asarray(x), axis=1), ordered_scan(np.add, x))


@pytest.mark.parametrize("inner", [1, 255, 257, 1000, 8193, 24600])
def test_products_follow_the_dot_order(inner):
    a, b = sample(1, (3, inner), "float32"), sample(2, (inner, 5), "float32")
    assert_same_bits(sb.asarray(a) @ b, ordered_dot(a, b))


def test_a_row_has_the_same_bits_alone_in_a_batch_and_padded_on_the_right():
    x, w = sb.asarray(sample(1, (19, 300), "float32")), sample(2, (300, 21), "float32")
    assert_same_bits((x @ w)[7], x[7] @ w)
    assert_same_bits(sb.pad(x, [(0, 0), (0, 777)]).sum(1), x.sum(1))
    padded = sb.pad(x, [(0, 0), (0, 77)], constant_values=-inf)
    assert_same_bits(sb.nn.softmax(padded)[:, :300], sb.nn.softmax(x))


def test_integer_division_floors_and_never_signals(array):
    a, b = array([-9, 9], sb.int32), array([4, -4], sb.int32)
    assert_values(a // b, [-3, -3], "int32")
    assert_values(a % b, [3, -3], "int32")
    assert_values(array([-(2**31), 6], sb.int32) // -1, [-(2**31), -6], "int32")
    assert_values(a // array(0, sb.int32), [0, 0], "int32")


def test_the_magnitude_of_nan_is_not_ordered(array, device):
    for dtype in ["float32"] if device == "webgpu" else ["float32", "float64"]:
        x = abs(array([nan, -2.0], dtype))
        for holds in (x >= 0, x > -1, -x <= 0, x <= inf, ~(x < 0) & (x >= sb.zeros_like(x))):
            assert holds.tolist() == [False, True]
        (kernel, *_) = sb.explain(lambda y: abs(y) >= 0, x).kernels or [None]
        assert kernel is None or "abs.f" not in kernel.source


def test_shifts_past_the_width(array):
    assert_values(array([5] * 19, sb.int32) << 32, [0] * 19, "int32")
    assert_values(array(-8, sb.int32) >> 40, -1, "int32")


def test_float_floor_division(array):
    assert_values(array(2.0) // array(0.2), 9, "float32")


def test_extrema_with_nan(array):
    x = array([2.0, 8.0, nan, 9.0, nan])
    assert_values(x.max(), nan, "float32")
    assert (int(x.argmax()), int(x.argmin())) == (2, 2)


def test_empty_reductions_and_products():
    assert_values(sb.zeros((3, 0)).sum(1), [0, 0, 0], "float32")
    assert_values(sb.ones((2, 0)) @ sb.ones((0, 2)), [[0, 0], [0, 0]], "float32")


def test_padding_stays_zero_after_a_fused_reciprocal(array):
    padded = sb.pad(1 / array([[2.0, 4.0], [5.0, 8.0]]), [(0, 0), (1, 0)])
    assert_values(padded.flatten(), [0, 0.5, 0.25, 0, 0.2, 0.125], "float32")


def test_overlapping_assignment_reads_the_old_values():
    x = sb.arange(6)
    x[2:] = x[:-2]
    assert x.tolist() == [0, 1, 0, 1, 2, 3]


def test_nothing_is_folded_or_contracted(array):
    assert_values(1 / (array(-0.0) + 0.0), inf, "float32")
    a = array(4097.0)
    assert_values(a * a + (-a) * a, 0, "float32")


def test_a_sum_of_forty_stored_arrays():
    total = sum(sb.asarray(np.full(4, k, np.float32)) for k in range(1, 41))
    assert total.tolist() == [820] * 4


def test_variance_does_not_cancel(array):
    assert float(array([49999.0, 50001.0]).var()) == 1


def test_casts_saturate_and_round(array):
    assert_values(array([5e9, -5e9, nan]).astype(sb.int32), [2**31 - 1, -(2**31), 0], "int32")
    halves = array([2049.0, 70000.0]).astype(sb.float16)
    assert_values(halves.astype(sb.float32), [2048, inf], "float32")


def test_where_with_an_infinite_scalar(array):
    assert_values(sb.where(array([True, False]), array([5.0, 6.0]), -inf), [5, -inf], "float32")


def test_half_sums_accumulate_in_float32():
    assert_values(sb.ones(6000, sb.float16).sum(), 6000, "float16")


def test_arrays_past_the_limits_of_narrow_counters(device):
    if device not in ("cpu", "cuda", "webgpu"):
        pytest.skip("too large for an interpreter")
    ones = sb.ones(2**31 + 64, sb.int8)
    assert (int(ones[-1]), int(ones.sum())) == (1, 2147483712)
    assert float(sb.ones(2**25).mean()) == 1
    assert np.asarray(sb.zeros(65535 * 256 + 1) + 1).min() == 1
    x = sb.arange(2**24, dtype=sb.int32)
    x[2:] = x[:-2]
    assert_same_bits(x, np.concatenate([[0, 1], np.arange(2**24 - 2)], dtype=np.int32))


def test_the_philox_of_the_oracle_gives_the_published_vector():
    counter, key = (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344), (0xA4093822, 0x299F31D0)
    assert philox(counter, key) == (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1)


@pytest.mark.parametrize("narrow", ["int8", "int16"])
@pytest.mark.parametrize("wide", ["uint32", "uint64", "int64"])
def test_a_wrapped_negative_integer_converts_as_unsigned(narrow, wide):
    x = np.array([-1, -100, 4, -7], narrow)
    convert = lambda x: (x + x).astype("uint32").astype(wide).astype("float32")
    assert_same_bits(convert(sb.asarray(x)), convert(x))


@pytest.mark.parametrize("dtype", ["float64"])
def test_wide_layers_have_their_precision(dtype):
    x = np.random.default_rng(0).normal(0, 5, (7, 300)).astype(dtype)
    weights = np.exp(x.astype(np.longdouble))
    total = weights.sum(1, keepdims=True)
    for actual, expected in (
        (sb.nn.softmax(x), weights / total),
        (sb.nn.logsumexp(x, axis=1, keepdims=True), np.log(total)),
        (sb.nn.cross_entropy(x, [0] * 7), (np.log(total) - x[:, :1]).mean()),
    ):
        np.testing.assert_allclose(np.asarray(actual), expected, rtol=1e-14)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normals_have_the_distribution_and_all_their_bits(dtype):
    x = np.sort(np.asarray(sb.random.normal(sb.random.key(3), 40_000, dtype)))
    below = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in x])
    assert abs(below - np.linspace(0, 1, len(x))).max() < 0.01  # Kolmogorov's bound for p = 0.001.
    assert abs((bits_of(x) & 1).mean() - 0.5) < 0.01

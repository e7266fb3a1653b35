"""nn.conv2d and pooling against NumPy."""

import itertools

import numpy as np
import oracle
import pytest
from arithmetic import canonical, cast, dot
from conftest import extra_bytes
from data import assert_same_bits, sample
from layers import convolution_factors, pair

import samebits as sb


def convolution_by_taps(x, w, stride=1, padding=0, dilation=1, groups=1):
    """In float64, as a sum of shifted images."""
    x = np.pad(x.astype(np.float64), [(0, 0), *map(pair, pair(padding)), (0, 0)])
    total = 0
    for tap in itertools.product(*map(range, w.shape[:2])):
        rows, columns = (
            slice(i * gap, extent - (taps - 1 - i) * gap, step)
            for i, extent, taps, gap, step in zip(
                tap, x.shape[1:3], w.shape[:2], pair(dilation), pair(stride), strict=True
            )
        )
        images = np.split(x[:, rows, columns], groups, -1)
        filters = np.split(w[tap].astype(np.float64), groups, -1)
        total += np.concatenate(list(map(np.matmul, images, filters)), -1)
    return total


@pytest.mark.parametrize(
    ("dtype", "filters", "options"),
    [
        ("float32", (3, 3, 36, 10), {"padding": 1}),
        ("bfloat16", (3, 3, 36, 16), {"stride": 2}),
        ("float16", (1, 1, 36, 5), {"stride": (1, 3)}),
        ("float32", (2, 5, 36, 3), {"padding": ((0, 2), (3, 1)), "dilation": (3, 2)}),
        ("bfloat16", (3, 2, 12, 6), {"padding": (0, 2), "groups": 3}),
        ("float32", (3, 3, 1, 36), {"stride": 2, "padding": 2, "dilation": 2, "groups": 36}),
    ],
)
def test_conv2d(device, tier, dtype, filters, options):
    x, w = sample(1, (2, 9, 11, 36), dtype), sample(2, filters, dtype)
    actual = np.asarray(sb.nn.conv2d(x, w, **options))
    *factors, shape = convolution_factors(x, w, **options)
    in_order = np.moveaxis(dot(*factors, tier), 0, 1).reshape(shape)
    assert_same_bits(actual, canonical(cast(in_order, dtype)))
    expected = convolution_by_taps(x, w, **options)
    limit = 1e-6 if (dtype, tier) == ("float32", "exact") else 3e-3
    assert np.linalg.norm(actual.astype(np.float64) - expected) < limit * np.linalg.norm(expected)


def test_a_tap_in_the_padding_multiplies_zero(device, tier):
    w = np.ones((3, 3, 1, 1), np.float32)
    w[0, 0] = np.inf
    result = sb.nn.conv2d(sb.ones((1, 2, 2, 1)), w, padding=1)
    assert_same_bits(result.ravel(), np.float32([np.nan, np.nan, np.nan, np.inf]))


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_the_windows_are_never_stored(device, tier):
    x, w = sb.asarray(sample(1, (4, 64, 64, 32), "float32")), sample(2, (5, 5, 32, 32), "float32")
    convolve = lambda x, w: sb.nn.relu(sb.nn.conv2d(x, w, padding=2))
    assert len(sb.explain(convolve, x, w).kernels) == 1
    assert extra_bytes(convolve, x, sb.asarray(w)) <= 4 * x.nbytes  # They would be 25 times x.


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "bool"])
@pytest.mark.parametrize("name", ["max_pool2d", "avg_pool2d"])
def test_pooling(device, name, dtype):
    x = sample(1, (2, 9, 11, 5), dtype, "rare")
    for arguments in [(2, None, 0), (3, 2, 1), ((1, 4), (2, 1), ((0, 0), (3, 1))), ((9, 11), 1, 0)]:
        actual = np.asarray(getattr(sb.nn, name)(x, *arguments))
        with np.errstate(all="ignore"):
            expected = oracle.EXPECTED[f"nn.{name}"](x, *arguments)
            if name == "avg_pool2d":
                assert expected.difference(actual) is None
            else:
                assert_same_bits(actual, expected)


def test_padding_never_wins_a_maximum_and_counts_in_a_mean(device):
    x = sb.full((1, 1, 2, 1), -4.0)
    assert sb.nn.max_pool2d(x, 2, 1, ((0, 1), 1)).ravel().tolist() == [-4, -4, -4]
    assert sb.nn.avg_pool2d(x, 2, 1, ((0, 1), 1)).ravel().tolist() == [-1, -2, -1]

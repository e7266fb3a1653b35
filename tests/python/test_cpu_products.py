"""However a CPU cuts, packs or splits a product, the bits are those of the reference."""

import functools
import os
import random

import numpy as np
import pytest
from conftest import in_new_process

import samebits as sb


def in_panels(x, panels):
    """As the ONNX importer stores weights."""
    return x @ panels.transpose(1, 0, 2).reshape(panels.shape[1], -1)


def convolve(stride=1, padding=1, dilation=1, groups=1):
    return lambda x, w: sb.nn.conv2d(x, w, stride, padding, dilation, groups)


def planar(x, w):
    return sb.nn.conv2d(x.transpose(0, 2, 3, 1), w, 2, 3)


def long_borders(x, w):
    """An infinite weight must meet a zero in the padding, and make a NaN."""
    return sb.nn.conv2d(x, sb.where(w > 3, np.inf, w), 1, 4)


def computed_rows(x, y):
    return sb.nn.relu(x.astype(sb.bfloat16).astype(sb.float32) - 1).T @ y


# The program, its inputs' shapes, and its product's form on one thread.
CASES = [
    (sb.matmul, [(49, 300), (300, 70)], "product_packed"),
    (lambda a, b: a @ b - 1, [(29, 77), (77, 129)], "product_packed"),
    (lambda a, b: a @ b.T - 1, [(29, 300), (71, 300)], "product_packed"),
    (lambda a, b: a @ b - 1, [(259, 8191), (8191,)], "product"),
    (lambda a, b: a @ b - 2, [(29, 528), (528,)], "product"),
    (sb.matmul, [(13, 8500), (8500, 17)], "product_packed_split"),
    (sb.matmul, [(7, 601), (601, 531)], "product_packed_split"),
    (sb.matmul, [(2, 602), (602, 1760)], "product_split"),
    (sb.matmul, [(5, 17001), (17001,)], "product_split"),
    (sb.matmul, [(37, 1021), (1021,)], "product"),
    (sb.matmul, [(43, 301), (301,)], "product"),
    (sb.matmul, [(17001,), (17001,)], "product_split"),
    (sb.matmul, [(7, 17003), (17003,)], "product"),
    (sb.matmul, [(21, 8450), (8450,)], "product"),
    (sb.matmul, [(99, 130), (130,)], "product"),
    (lambda a, b: a @ b.T, [(2, 2050), (19, 2050)], "product"),
    (lambda a, b: a.T @ b, [(263, 101), (263, 20)], "product_packed"),
    (computed_rows, [(2100, 50), (2100, 9)], "product_packed_split"),
    (in_panels, [(20, 520), (12, 520, 16)], "product"),
    (lambda x, w: in_panels(x, w + 1), [(20, 70), (5, 70, 16)], "product_packed"),
    (convolve(), [(2, 5, 7, 128), (3, 3, 128, 9)], "product_packed"),
    (convolve(2, 2, 2), [(2, 9, 8, 32), (3, 3, 32, 12)], "product_packed"),
    (convolve(), [(1, 6, 7, 64), (3, 3, 64, 40)], "product_packed"),
    (convolve(), [(1, 9, 7, 5), (3, 3, 5, 20)], "product_packed"),
    (convolve(padding=0), [(1, 9, 7, 37), (3, 3, 37, 20)], "product_packed"),
    (convolve(groups=40), [(2, 9, 7, 40), (3, 3, 1, 40)], "product"),
    (planar, [(1, 3, 18, 20), (7, 7, 3, 40)], "product_packed"),
    (long_borders, [(1, 2, 3, 128), (2, 2, 128, 9)], "product_packed"),
]


def arrays_for(shapes, device):
    generator = np.random.default_rng(0)
    return [sb.asarray(generator.standard_normal(s, np.float32), device=device) for s in shapes]


def digests_on(device):
    return [sb.digest(function(*arrays_for(shapes, device))) for function, shapes, _ in CASES]


def results_with(threads):
    os.environ["SAMEBITS_THREADS"] = str(threads)
    forms = []
    for function, shapes, _ in CASES:
        kernels = sb.explain(function, *arrays_for(shapes, "cpu")).kernels
        forms.append(kernels[-1].name.split()[0])
    return forms, digests_on("cpu")


@functools.cache
def expected():
    return digests_on("reference")


@pytest.mark.parametrize("threads", [1, 16])
def test_each_form_has_the_bits_of_the_reference(threads):
    forms, digests = in_new_process(results_with, threads)
    assert digests == expected()
    if threads == 1:
        assert forms == [form for _, _, form in CASES]


@pytest.mark.parametrize("device", ["_sim:avx2", "_sim:avx512"])
def test_the_checker_accepts_panels_and_windows_of_any_size(device):
    generator = random.Random(device)

    def size(bits):
        return int(2 ** generator.uniform(0, bits))

    for _ in range(25):
        rows, depth, channels = size(12), size(15), size(4) * generator.choice([1, 16, 32])
        programs = [
            (in_panels, [(rows, depth), (size(9), depth, 16)]),
            (computed_rows, [(depth, rows), (depth, size(12))]),
            (
                convolve(size(2)),
                [(size(3), size(8), size(8), channels), (3, 3, channels, size(10))],
            ),
        ]
        for function, shapes in programs:
            arguments = [sb.zeros(shape, device=device) for shape in shapes]
            names = [kernel.name for kernel in sb.explain(function, *arguments).kernels]
            assert names[-1].startswith("product"), shapes


@pytest.mark.parametrize("divisor", [3, 7, 192, 641, 46341, 2**29 + 1])
def test_the_quotient_of_a_large_index_is_exact(divisor):
    length = 2**30 // divisor * divisor
    quotients = sb.broadcast_to(sb.arange(length // divisor)[:, None], (length // divisor, divisor))
    step = length // 999
    rows = quotients.reshape(-1)[length - 1 :: -step, None] + sb.arange(24)
    wanted = np.arange(length - 1, -1, -step)[:, None] // divisor + np.arange(24)
    assert np.array_equal(rows, wanted)


@pytest.mark.parametrize("divisor", [3, 21, 387, 16383, 16385, 32767])
def test_the_quotients_of_a_short_axis_are_exact(divisor):
    table = np.arange((2**15 // divisor + 1) * (divisor + 1), dtype=np.int32).reshape(
        -1, divisor + 1
    )
    flat = sb.asarray(table)[:, :divisor].reshape(-1)[: 2**15] + 0
    assert np.array_equal(flat, table[:, :divisor].reshape(-1)[: 2**15])

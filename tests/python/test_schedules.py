"""Every form of every generator is reached, gives the reference's bits, and passes the checker at
sizes far beyond those that a test can run."""

import functools
import itertools
import random

import numpy as np
import pytest
from conftest import in_new_process

import samebits as sb

GPU, OLD_GPU, CPU, OLD_CPU = "_sim:sm_90", "_sim:sm_80", "_sim:avx512", "_sim:avx2"


def nearest(points, centres):
    return ((points[:, None] - centres[None]) ** 2).sum(2).argmin(1)


def normalise_columns(x):
    centred = x - x.mean(0)
    return centred / sb.sqrt((centred * centred).mean(0))


def normalise_channels(x):
    return x - x.mean((0, 2, 3), keepdims=True)


def half_product(a, b):
    return a.astype(sb.bfloat16) @ b.astype(sb.bfloat16)


# The program, its inputs' shapes, and its one kernel's form on a GPU and on a CPU.
FORMS = [
    (lambda x, b: x + b, [(37, 1001), (1001,)], "map", "map"),
    (lambda a, b: a.T + b, [(132, 260), (260, 132)], "map_transposed", "map_transposed"),
    (lambda a, b: a.T + b, [(131, 67), (67, 131)], "map_transposed", "map_transposed"),
    (sb.nn.softmax, [(19, 777)], "row", "row_looped"),
    (sb.nn.softmax, [(3, 16384)], "row", "row_looped"),
    (sb.nn.softmax, [(2, 65536)], "row_cluster", "row_looped"),
    (sb.nn.softmax, [(2, 300001)], "row_split", "row_looped"),
    (lambda x: x.sum(1), [(140, 9001)], "row_looped", "row_looped"),
    (lambda x: x.sum(), [(1 << 21,)], "row_split", "row_split"),
    (lambda x: x.argmax(), [(1000003,)], "row_split", "row_split"),
    (lambda x: x.sum(0), [(2, 5000)], "column", "column"),
    (lambda x: x.sum(0), [(9000, 256)], "column_split", "column_split"),
    (lambda x: x.max(0), [(9001, 250)], "column_split", "column_split"),
    (normalise_columns, [(700, 96)], "column_looped", "column_looped"),
    (normalise_channels, [(6, 5, 8, 12)], "row", "row_looped"),
    (nearest, [(3000, 16), (50, 16)], "column_looped", "column_looped"),
    (nearest, [(200, 40), (100, 40)], "column_split", "column_looped"),
    (lambda x: x.cumsum(1), [(9, 2000)], "scan", "scan"),
    (lambda x: x.cumsum(1), [(3, 20000)], "scan_one_pass", "scan"),
    (lambda x: x.cumsum(0), [(300000,)], "scan_one_pass", "scan_split"),
    (lambda x: x.cumsum(0), [(700, 300)], "scan_columns", "scan_columns"),
    (sb.matmul, [(130, 600), (600, 68)], "product_staged", "product_packed"),
    (lambda a, b: a @ b.T, [(67, 301), (45, 301)], "product_staged", "product_packed"),
    (lambda a, b: a.T @ b, [(8300, 64), (8300, 12)], "product_split", "product_packed_split"),
    (half_product, [(2, 33, 70), (2, 70, 17)], "product_staged", "product_packed"),
    (sb.matmul, [(4500, 264), (264,)], "product_staged", "product"),
    (sb.matmul, [(130, 777), (777,)], "product_vector", "product"),
    (half_product, [(129, 8200), (8200,)], "product_vector", "product"),
    (sb.matmul, [(1, 3072), (3072, 96)], "product_split", "product_split"),
    (sb.matmul, [(70001,), (70001,)], "product_split", "product_split"),
]


def run(function, arrays, device):
    return function(*[sb.asarray(array, device=device) for array in arrays])


@pytest.mark.parametrize(("function", "shapes", "gpu_form", "cpu_form"), FORMS)
def test_each_form_has_the_bits_of_the_reference(function, shapes, gpu_form, cpu_form):
    generator = np.random.default_rng(0)
    arrays = [generator.standard_normal(shape, np.float32) for shape in shapes]
    expected = sb.digest(run(function, arrays, "reference"))
    real = [device for device in sb.devices() if device != "reference"]
    for device in [GPU, OLD_CPU, *real]:
        assert sb.digest(run(function, arrays, device)) == expected, device


def forms(function, shapes, device, dtype=sb.float32):
    arguments = [sb.zeros(shape, dtype=dtype, device=device) for shape in shapes]
    return [kernel.name.split()[0] for kernel in sb.explain(function, *arguments).kernels]


def forms_of_all():
    return [[forms(*entry[:2], device) for device in (GPU, CPU)] for entry in FORMS]


def test_each_program_is_one_kernel_of_its_form():
    assert in_new_process(forms_of_all) == [[[gpu], [cpu]] for _, _, gpu, cpu in FORMS]


def large_sources():
    def source(function, dtype, *shapes):
        arguments = [sb.zeros(shape, dtype=dtype, device=GPU) for shape in shapes]
        return "".join(kernel.source for kernel in sb.explain(function, *arguments).kernels)

    return [
        source(sb.nn.log_softmax, sb.bfloat16, (8000, 8209)),
        source(lambda x: x.cumsum(0), sb.float32, (1 << 26,)),
        source(sb.matmul, sb.bfloat16, (200, 100000), (100000,)),
    ]


def test_long_rows_assemble_with_their_prefetches_and_their_last_steps(assemble):
    rows, scan, product = in_new_process(large_sources)
    assert "prefetch.L2" in rows
    assert "max.NaN.bf16x2" in rows
    assert "prefetch.L2" in scan
    assert "product_vector_split" in product
    for source in (rows, scan, product):
        assemble(source, "sm_90")


def hard_searches():
    """Rows whose best element is repeated, infinite, a zero of either sign or one of many NaNs."""
    draw = np.random.default_rng(0)
    pools = [[-np.inf], [np.inf], [0.0, -0.0], [1, 2, -2, -0.0], [1] * 99 + [np.nan, -np.nan]]
    pools += [[-1] * 999 + [np.inf, -np.inf], range(-500, 500)]
    for length in (1030, 9001):
        x = np.float32([draw.choice(pool, length) for pool in pools * 10])
        for search in ("argmax", "argmin"):
            yield (lambda x, search=search: getattr(x, search)(1)), [x]
            yield (lambda x, search=search: getattr(x, search)(0)), [x.T.copy()]
    centres = np.float32(draw.integers(0, 2, (333, 8)))
    centres[[200, 300], 0] = np.inf
    points = np.float32(draw.choice([0, 1] * 9 + [np.inf], (999, 8)))
    yield nearest, [points, centres]


def gpus():
    return [device for device in sb.devices() if str(device).startswith("cuda")]


def searches_that_keep_floats():
    sources = [
        sb.explain(function, *[sb.asarray(x, device=GPU) for x in arrays]).kernels[0].source
        for function, arrays in hard_searches()
    ]
    return [source for source in sources if "max.NaN.f32" in source]


def test_a_gpu_searches_long_rows_in_floats(assemble):
    sources = in_new_process(searches_that_keep_floats)
    assert len(sources) >= 5
    assemble(sources[-1], "sm_90")
    for device in gpus():
        for function, arrays in hard_searches():
            with np.errstate(invalid="ignore"):
                np.testing.assert_array_equal(run(function, arrays, device), function(*arrays))


def inner_extremes(x):
    return [x[:, 3:-2].max(1), x[:, 3:-2].min(1)]


def source_of_inner_maximum():
    x = sb.zeros((140, 9001), dtype=sb.bfloat16, device=GPU)
    return sb.explain(lambda x: inner_extremes(x)[0], x).kernels[0].source


def test_a_gpu_finds_the_extreme_of_a_row_that_is_not_aligned_in_its_vectors(assemble):
    source = in_new_process(source_of_inner_maximum)
    assert "v4.b32" in source
    assemble(source, "sm_90")
    draw = np.random.default_rng(0)
    for device, length in itertools.product(gpus(), (9001, 9004, 20011, 140001)):
        x = np.float32(draw.integers(-9, 9, (560, length), np.int8))
        places = np.r_[3:73, length - 72 : length - 2].repeat(2)
        places = np.r_[places, draw.integers(3, length - 2, 280)]
        x[np.arange(560), places] = draw.choice([-99, 99, 99, np.nan], 560)
        x[:, :3] = x[:, -2:] = np.nan
        for dtype, side in itertools.product((sb.float32, sb.bfloat16, sb.float16), (0, 1)):
            ours = sb.asarray(x, device=device).astype(dtype)
            sb.eval(ours)
            found = inner_extremes(ours)[side].astype(sb.float32)
            np.testing.assert_array_equal(found, inner_extremes(x)[side])


def source_of_odd_softmax():
    x = sb.zeros((4000, 1023), dtype=sb.bfloat16, device=GPU)
    return sb.explain(sb.nn.softmax, x).kernels[0].source


def test_a_gpu_stores_rows_that_are_not_aligned_in_whole_sectors(assemble):
    source = in_new_process(source_of_odd_softmax)
    assert source.count("st.global.u16") == source.count("ld.global") + 1
    assemble(source, "sm_90")
    draw = np.random.default_rng(0)
    for device, length in itertools.product(gpus(), (127, 129, 1023, 1057, 4099)):
        for dtype in (np.uint8, np.int16, np.float32):
            x = draw.integers(0, 100, (3001, length)).astype(dtype)
            for function in (lambda x: x + x[0], lambda x: x.max(1, keepdims=True) - x):
                np.testing.assert_array_equal(run(function, [x], device), function(x))


def softmax_forms_and_digests():
    """The second length is a parameter."""
    outcomes = []
    for length in (2051, 2053):
        x = np.random.default_rng(0).standard_normal((1060, length), np.float32)
        kernel = sb.explain(sb.nn.softmax, sb.asarray(x, device=GPU)).kernels[0]
        digests = {sb.digest(run(sb.nn.softmax, [x], device)) for device in ("cpu", GPU, *gpus())}
        outcomes.append((kernel.name.split()[0], kernel.source.count("ld.global"), len(digests)))
    return outcomes


def test_a_row_just_over_a_power_of_two_stays_in_registers():
    assert in_new_process(softmax_forms_and_digests) == [("row", 33, 1), ("row", 40, 1)]


PROGRAMS = [
    lambda m, n, k: (lambda x, y: x.T * y, [(m, n), (n, m)]),
    lambda m, n, k: (lambda x: x[1:, 1:] - x[:-1, :-1], [(m + 1, n + 1)]),
    lambda m, n, k: (lambda x: x.sum(0), [(m, n)]),
    lambda m, n, k: (lambda x: x.sum(1), [(m, n)]),
    lambda m, n, k: (lambda x: x.sum(1), [(m, n, k)]),
    lambda m, n, k: (lambda x: x.argmin(0), [(m, n)]),
    lambda m, n, k: (lambda x: x.max(1), [(m, n)]),
    lambda m, n, k: (sb.nn.softmax, [(m, n)]),
    lambda m, n, k: (normalise_columns, [(m, n)]),
    lambda m, n, k: (nearest, [(m, k), (n, k)]),
    lambda m, n, k: (lambda x: x.cumsum(0), [(m, n)]),
    lambda m, n, k: (lambda x: x.cumsum(1), [(m, n)]),
    lambda m, n, k: (sb.matmul, [(m, k), (k, n)]),
    lambda m, n, k: (lambda a, b: a @ b.T, [(m, k), (n, k)]),
    lambda m, n, k: (lambda a, b: a.mT @ b, [(3, k, m), (3, k, n)]),
    lambda m, n, k: (sb.matmul, [(m + 128, n), (n,)]),
    lambda m, n, k: (sb.matmul, [(k, m + 128, n + 512), (k, n + 512, 1)]),
    lambda m, n, k: (lambda a, b: (a + 1) @ (b * b), [(m, k), (k, n)]),
]


def random_sizes(generator):
    while True:
        sizes = [2 ** generator.uniform(0, generator.choice([4, 12, 24])) for _ in range(3)]
        step = generator.choice([1, 1, 4, 64])
        sizes = [int(size) if size < step else int(size) // step * step for size in sizes]
        if sizes[0] * sizes[1] * sizes[2] < 2**38:
            return sizes


@pytest.mark.parametrize("device", [GPU, OLD_GPU, CPU, OLD_CPU])
@pytest.mark.parametrize("number", range(len(PROGRAMS)))
def test_the_checker_accepts_the_tuned_schedule_at_any_size(number, device):
    generator = random.Random(f"{number} {device}")
    for _ in range(25):
        function, shapes = PROGRAMS[number](*random_sizes(generator))
        dtypes = [sb.float32, sb.float32, sb.bfloat16]
        if function is not sb.nn.softmax:
            dtypes += [sb.float64, sb.int8]
        assert forms(function, shapes, device, generator.choice(dtypes)), shapes


def check_product_with_a_computed_factor():
    def product(a, b):
        return (a + 1) @ b

    draw = np.random.default_rng(0)
    arrays = [np.float32(draw.integers(-9, 9, shape)) for shape in ((64, 257), (257, 64))]
    for device in (GPU, OLD_GPU, *gpus()):
        np.testing.assert_array_equal(run(product, arrays, device), product(*arrays))


def test_a_computed_factor_is_padded_in_its_ring():
    in_new_process(check_product_with_a_computed_factor)


def large_layers(generator):
    m, n, k = random_sizes(generator)
    yield (lambda a, b: sb.nn.gelu(a @ b.T)), [(m, k), (n, k)]
    heads, depth = generator.choice([1, 12]), generator.choice([8, 32, 96, 128, 256, 1000])
    attention = functools.partial(sb.nn.attention, causal=generator.random() < 0.5)
    yield attention, [(3, 4 * heads, m, depth), *[(3, heads, min(n, 2**20), depth)] * 2]
    taps, inputs, outputs = (generator.choice(x) for x in ([1, 3, 7], [3, 64, 512], [7, 64, 512]))
    conv2d = functools.partial(sb.nn.conv2d, stride=generator.choice([1, 2]), padding=taps // 2)
    yield conv2d, [(min(k, 256), min(m, 2000), min(n, 2000), inputs), (taps, taps, inputs, outputs)]


@pytest.mark.filterwarnings("ignore:the tensor cores of")
@pytest.mark.parametrize("device", [GPU, OLD_GPU, CPU])
@pytest.mark.parametrize("tier", ["exact", "tensor", "fast"], indirect=True)
def test_the_checker_accepts_layers_of_any_size_in_every_tier(device, tier):
    generator = random.Random(f"{device} {tier}")
    for dtype in [sb.float32, sb.bfloat16, sb.float16] * 3:
        for function, shapes in large_layers(generator):
            assert forms(function, shapes, device, dtype), shapes


@pytest.mark.parametrize("rank", [4, 6, 9])
def test_the_checker_accepts_a_kernel_whose_every_extent_has_changed(rank):
    for extent in (2, 3, 4):
        shape = tuple(extent + axis % 2 for axis in range(rank))
        assert forms(lambda a, b: a.transpose() - b, [shape, shape[::-1]], GPU)
        assert forms(lambda x: x.transpose().max(-1), [(2, *shape)], GPU)


def count_kernels(function, *shapes):
    return len(forms(function, shapes, CPU))


def test_a_product_takes_its_epilogue_and_is_never_computed_twice():
    def layer(x, w, b):
        return sb.nn.gelu(x @ w + b, approximate="tanh")

    def shared(x, w):
        product = x @ w
        return product[:, :4].sum(), product[:, 4:].max()

    assert count_kernels(layer, (2, 9, 32), (32, 48), (48,)) == 1
    names = forms(shared, [(64, 32), (32, 48)], CPU)
    assert sum(name.startswith("product") for name in names) == 1


def test_a_result_on_the_way_to_another_is_a_second_output():
    def residual(x, r, w):
        total = x + r
        return total, sb.nn.layer_norm(total, w, w)

    assert count_kernels(residual, (40, 96), (40, 96), (96,)) == 1


def many_sums(x, axis):
    return sum((x * (index + 0.5)).sum(axis) for index in range(150))


def many_passes(x, axis):
    for _ in range(150):
        x = x - x.mean(axis, keepdims=True)
    return x


@pytest.mark.parametrize("function", [many_sums, many_passes])
def test_any_number_of_reductions_of_one_row_is_cut_into_kernels_that_fit(function):
    x = np.random.default_rng(0).standard_normal((3, 300), np.float32)
    program = functools.partial(function, axis=1)
    assert sb.digest(run(program, [x], GPU)) == sb.digest(run(program, [x], "reference"))
    for shape, axis in [((2, 1 << 24), 1), ((2, 65536), 1), ((1 << 20, 48), 0)]:
        assert len(forms(functools.partial(function, axis=axis), [shape], GPU, sb.float64)) > 1


def test_an_index_out_of_range_raises_although_the_source_ignores_it():
    for device in [GPU, "cpu"]:
        picked = sb.ones((5, 3), device=device)[sb.asarray([1, 5], device=device)]
        with pytest.raises(IndexError):
            np.asarray(picked)

"""Sorting, searching, and reading and writing at positions that come from data, against NumPy."""

import random

import numpy as np
import ordering
import pytest
from data import DTYPES, assert_same_bits, sample, sample_indices

import samebits as sb

# Around the lengths at which a row fills a run, and has a run without a partner.
LENGTHS = (0, 1, 2, 3, 33, 128, 129, 256, 257, 700, 2561)


def assert_all_same(actual, expected):
    for got, wanted in zip(actual, expected, strict=True):
        assert_same_bits(got, wanted)


def test_sorting_is_stable_and_keeps_the_bits_of_zeros_and_nans(device):
    x = sample(1, (2, 300), "float32", "special")
    assert_same_bits(sb.sort(sb.asarray(x)), ordering.sort(x))
    assert_same_bits(sb.argsort(sb.asarray(x[:, :9])), ordering.argsort(x[:, :9]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_every_dtype_sorts_at_every_kind_of_length(dtype, descending):
    for seed, length in enumerate(LENGTHS):
        x = sample(seed, (length, 2), dtype, ("special", "bits")[seed % 2])
        options = {"axis": 0, "descending": descending}
        assert_same_bits(sb.sort(sb.asarray(x), **options), ordering.sort(x, **options))
        assert_same_bits(sb.argsort(sb.asarray(x), **options), ordering.argsort(x, **options))


@pytest.mark.parametrize("pattern", ["random", "rising", "falling", "equal"])
def test_a_long_row_sorts(pattern):
    x = sample(2, (2**20 + 7 if pattern == "random" else 70_001,), "float32", "rare")
    rising = np.sort(x)
    x = {"random": x, "rising": rising, "falling": rising[::-1], "equal": np.copysign(0, x)}[
        pattern
    ]
    assert_same_bits(sb.sort(sb.asarray(x)), ordering.sort(x))
    assert_same_bits(sb.argsort(sb.asarray(x)), ordering.argsort(x))


def test_nan_comes_last_in_both_directions_but_is_the_largest_for_top_k():
    x = sb.asarray([0.0, sb.nan, 2.0, -0.0, sb.inf, -1.0])
    assert sb.argsort(x).tolist() == [5, 0, 3, 2, 4, 1]
    assert sb.argsort(x, descending=True).tolist() == [4, 2, 0, 3, 5, 1]
    assert sb.top_k(x, 5).indices.tolist() == [1, 4, 2, 0, 3]


def test_a_gpu_sorts_runs_with_one_kernel_and_merges_them_with_two_a_pass():
    plan = sb.explain(sb.sort, sb.zeros(2**22, dtype=sb.uint32, device="_sim:sm_90"))
    assert len(plan.kernels) == 1 + 2 * 12


def gpus():
    return ["_sim:sm_90", *(device for device in sb.devices() if str(device).startswith("cuda"))]


@pytest.mark.parametrize(
    ("dtype", "shape", "passes"),
    [("bool", (2, 2049), 1), ("int8", (2560,), 1), ("int16", (8300,), 2)],
)
def test_a_gpu_orders_narrow_keys_with_three_kernels_for_each_digit(dtype, shape, passes):
    x = sample(3, shape, dtype, "bits")
    x[..., 500:1600] = x.max()
    for gpu in gpus():
        ours = sb.asarray(x, device=gpu)
        assert len(sb.explain(sb.argsort, ours).kernels) == 3 * passes
        assert_same_bits(sb.argsort(ours), ordering.argsort(x))


def test_a_gpu_saves_a_pass_with_wider_digits_while_their_counts_are_few():
    values = sample(4, (8300,), "float32")
    for gpu in gpus():
        kernels = []
        for extent in (2**13 - 1, 2**13):
            indices = np.random.default_rng(5).integers(extent, size=len(values), dtype=np.int32)
            arrays = np.zeros(extent, np.float32), indices, values
            ours = [sb.asarray(x, device=gpu) for x in arrays]
            kernels.append(len(sb.explain(sb.scatter_add, *ours).kernels))
            assert_same_bits(sb.scatter_add(*ours), ordering.scatter_add(*arrays))
        assert kernels[0] + 3 == kernels[1]


def test_a_gpu_searches_two_bits_in_a_step():
    for gpu in gpus():
        for length in (1023, 1024, 1025, 2048, 4095, 4096):
            table, values = np.arange(length) // 2, np.arange(-1, length // 2 + 2)
            found = sb.searchsorted(sb.asarray(table, device=gpu), sb.asarray(values, device=gpu))
            assert_same_bits(found, np.searchsorted(table, values))


@pytest.mark.parametrize("length", [1500, 2500])
def test_a_table_that_is_out_of_order_is_searched_alike_everywhere(length):
    arrays = sample(1, (length,), "float32"), sample(2, (100,), "float32")
    expected = np.asarray(sb.searchsorted(*(sb.asarray(x, device="reference") for x in arrays)))
    for gpu in gpus():
        assert_same_bits(sb.searchsorted(*(sb.asarray(x, device=gpu) for x in arrays)), expected)


def test_sums_that_are_long_in_much_work_keep_their_order():
    """Only one column is computed."""
    lengths = [257, 0, 256, 65, 1, 300, 287, 288, 700]
    indices = np.random.default_rng(0).permutation(np.repeat(np.arange(9), lengths))
    values = sample(9, (len(indices), 1), "float32")
    result = sb.scatter_add(sb.zeros((9, 2**15)), indices, values)[:, 0]
    assert_same_bits(result, ordering.scatter_add(np.zeros(9, np.float32), indices, values[:, 0]))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize(("length", "k"), [(7, 0), (7, 7), (600, 3), (9000, 50), (9000, 2000)])
def test_top_k(dtype, length, k):
    x = sample(k, (length, 3), dtype, "special")
    assert_all_same(sb.top_k(sb.asarray(x), k, axis=0), ordering.top_k(x, k, axis=0))


@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "bfloat16", "float64"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(dtype, side):
    for length, shape in ((0, (3,)), (1, ()), (64, (5, 1, 7)), (1000, (0, 2)), (1000, (99,))):
        x, values = sample(3, (length,), dtype, "special"), sample(4, shape, dtype, "special")
        table, sorter = ordering.sort(x), ordering.argsort(x)
        wanted = ordering.searchsorted(table, values, side)
        assert_same_bits(sb.searchsorted(table, values, side=side), wanted)
        assert_same_bits(sb.searchsorted(x, values, side=side, sorter=sorter), wanted)


def test_scatter_add_adds_duplicates_in_order(device):
    x, values = sample(5, (2, 9, 12), "float32", "rare"), sample(6, (2, 5, 6, 12), "float32")
    indices = np.minimum(sample_indices(7, (5, 6), "int32", -4, 9), 2)
    result = sb.jit(lambda *arrays: sb.scatter_add(*arrays, axis=1))(
        *map(sb.asarray, (x, indices, values))
    )
    assert_same_bits(result, ordering.scatter_add(x, indices, values, 1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_scatter_add_of_every_dtype(dtype):
    for rows, count, inner in ((1, 70, ()), (40, 0, (3,)), (3000, 5, ()), (37, 2500, (19,))):
        x = sample(8, (rows, *inner), dtype, "special")
        values = sample(9, (count, *inner), dtype, "rare")
        indices = sample_indices(10, (count,), "int64", -rows, rows)
        assert_same_bits(
            sb.scatter_add(x, indices, values), ordering.scatter_add(x, indices, values)
        )


@pytest.mark.parametrize("nothing", [[], (), range(0), [[], []]])
def test_an_empty_list_is_a_list_of_indices(nothing):
    x = sample(8, (2, 3), "float32")
    ours = sb.asarray(x, device="reference")
    assert_same_bits(sb.scatter_add(ours, nothing, 1), x)
    assert_same_bits(sb.take(ours, nothing, 1), np.take(x, nothing, 1))
    assert sb.take_along_axis(ours, [[], []]).shape == (2, 0)
    assert sb.repeat(ours[:0], [], 0).shape == (0, 3)


def test_long_sums_keep_their_order(device):
    lengths = [65, 0, 64, 1, 95, 96, 63, 700, 2, 129]
    indices = np.random.default_rng(0).permutation(np.repeat(np.arange(10), lengths))
    x, values = sample(8, (10, 2), "float32"), sample(9, (len(indices), 2), "float32")
    assert_same_bits(sb.scatter_add(x, indices, values), ordering.scatter_add(x, indices, values))


def test_sums_go_on_from_one_loop_to_the_next():
    """So many elements leave one loop room for 2 steps. Only two of them are computed."""
    indices, values = np.int64([0, 1] + [0] * 12), sample(9, (14, 1), "float32")
    result = sb.scatter_add(sb.zeros((2**10, 2**37)), indices, values)[:2, 0]
    assert_same_bits(result, ordering.scatter_add(np.zeros(2, np.float32), indices, values[:, 0]))


def test_complex_numbers_move_add_and_are_told_apart():
    x = np.complex64([2 + 1j, 0, 2 - 1j, 1j, 2 + 1j])
    ours, indices = sb.asarray(x), np.int64([4, 0, 4])
    assert_all_same(sb.nonzero(ours), np.nonzero(x))
    assert_all_same(sb.unique_all(ours), np.unique(x, True, True, True))
    assert_same_bits(ours[ours != 0], x[x != 0])
    ours[indices], x[indices] = x[:3], x[:3].copy()
    ours[ours == 0] = x[x == 0] = 3j
    summed = sb.scatter_add(ours, indices, 1 - 2j)
    np.add.at(x, indices, 1 - 2j)
    assert_same_bits(summed, x)
    with pytest.raises(TypeError, match="complex64"):
        sb.sort(ours)


def test_scatter_add_takes_time_for_its_values_and_not_for_each_pair_of_value_and_element():
    size = 2**20
    indices = sample_indices(11, (size,), "int32", 0, size)
    counts = sb.scatter_add(sb.zeros(size), indices, 1)
    assert_same_bits(counts, np.bincount(indices, minlength=size).astype(np.float32))


@pytest.mark.parametrize("index", [5, -6, 2**32 + 1])
def test_an_index_out_of_range_raises_when_the_result_is_read(index):
    x, indices = sb.zeros((5, 2)), sb.asarray([1, index, 0])
    assigned, pairs = x.copy(), x.copy()
    assigned[indices] = 1
    pairs[indices % 2, indices] = 1
    counted = sb.scatter_add(x.astype(sb.int32), indices, 1)
    for result in (sb.scatter_add(x, indices, 1), counted, assigned, pairs):
        sb.eval(result)
        with pytest.raises(IndexError):
            np.asarray(result)


def test_assignment_keeps_the_last_duplicate(device):
    x = sb.zeros(4, dtype=sb.int32)
    x[sb.asarray([3, 1, 3, -1, 1, 0])] = sb.asarray([1, 2, 3, 4, 5, 6])
    assert x.tolist() == [6, 5, 0, 4]
    assert x[x > 4].tolist() == [6, 5]


def random_key(draw, shape):
    """Subscripts of every kind. The masks agree on their number of true elements."""
    count, key, axis = draw.choice((0, 1, 1, 2, 3)), [], 0
    while axis < len(shape) and draw.random() < 0.9:
        kind, extent = draw.choice(("mask", "array", "array", "int", "slice", "new")), shape[axis]
        if kind == "mask":
            mask = np.zeros(shape[axis : axis + draw.randint(0, 2)], bool)
            mask.flat[draw.sample(range(mask.size), count if count <= mask.size else 1)] = True
            key.append(mask)
            axis += mask.ndim
            continue
        extents = draw.choice(((), (count,), (1,), (2, count), (2, 1)))
        choices = {
            "array": sample_indices(draw.randrange(99), extents, "int16", -extent, extent),
            "int": draw.randrange(-extent, extent),
            "slice": slice(draw.choice((None, 1)), None, draw.choice((1, 2, -1))),
            "new": None,
        }
        key.append(choices[kind])
        axis += kind != "new"
    if axis == len(shape) and draw.random() < 0.2:
        key.insert(draw.randint(0, len(key)), ...)
    return tuple(key)


@pytest.mark.parametrize("device", ["reference", "cpu"], indirect=True)
def test_subscripts_of_every_kind_read_and_write_as_in_numpy(device):
    for seed in range(300):
        draw = random.Random(seed)
        x = sample(seed, [draw.randint(1, 4) for _ in range(draw.randint(0, 4))], "int32")
        key = random_key(draw, x.shape)
        ours = tuple(sb.asarray(k) if isinstance(k, np.ndarray) else k for k in key)
        assert_same_bits(sb.asarray(x)[ours], x[key])
        shape = x[key].shape[draw.randint(0, x[key].ndim) :]
        values = 100 + sample(seed, [draw.choice((1, n, n)) for n in shape], "int32")
        if values.ndim > 1 and len(key) == 1:
            continue  # NumPy refuses these under a lone mask.
        assigned = sb.asarray(x)
        assigned[ours] = x[key] = values
        assert_same_bits(assigned, x)


def test_a_bool_is_a_mask_without_axes():
    x = sb.arange(3)
    assert (x[True].shape, x[False].shape) == ((1, 3), (0, 3))
    x[False] = 7
    x[1:, True] = 9
    assert x.tolist() == [0, 9, 9]


def test_one_value_goes_under_a_mask_in_a_traced_function():
    def clean(x, row):
        x = x.copy()
        x[x < 0] = 0
        x[x.sum(1) > 2] = row
        x[::2, row > 0] = -1
        return x

    x, row = sample(12, (9, 4), "float32"), np.float32([1, -2, 3, -4])
    assert_same_bits(sb.jit(clean)(sb.asarray(x), sb.asarray(row)), clean(x, row))


@pytest.mark.parametrize(
    "function",
    [sb.nonzero, sb.unique_values, sb.unique_all, lambda x: x[x > 0], lambda x: sb.repeat(x, x)],
)
def test_a_shape_that_depends_on_data_cannot_be_traced(function, tmp_path):
    x = sb.asarray([1, 0, 2])
    for trace in (
        lambda: sb.jit(function)(x),
        lambda: sb.export(function, x, path=tmp_path / "out", target="webgpu"),
        lambda: sb.fold(2, x, lambda k, state: function(x + k)),
    ):
        with pytest.raises(ValueError, match=r"depends on data[\s\S]*Fix:"):
            trace()


@pytest.mark.parametrize("dtype", ["bool", "int64", "float32"])
@pytest.mark.parametrize("shape", [(0,), (1,), (3, 0, 2), (5000,), (7, 9, 11)])
def test_nonzero_and_unique(dtype, shape):
    x = sample(13, shape, dtype, "ordinary" if dtype == "bool" else "special")
    assert_all_same(sb.nonzero(x), np.nonzero(x))
    values, indices, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
    inverse = inverse.reshape(shape)
    assert_all_same(sb.unique_all(x), (values, indices, inverse, counts))
    assert_all_same(sb.unique_counts(x), (values, counts))
    assert_all_same(sb.unique_inverse(x), (values, inverse))
    assert_same_bits(sb.unique_values(x), values)


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_repeat_with_counts(axis):
    x = sample(14, (30, 7), "float16")
    length = x.size if axis is None else x.shape[axis]
    for counts in (sample_indices(15, (length,), "uint8", 0, 4), np.int64([2]), np.int8([0])):
        assert_same_bits(sb.repeat(x, sb.asarray(counts), axis=axis), np.repeat(x, counts, axis))


def test_permutations_are_equally_likely():
    keys = sb.random.split(sb.random.key(0), 600)
    shuffle = sb.jit(lambda key: sb.random.permutation(key, 3))
    orders, counts = np.unique([shuffle(key).tolist() for key in keys], axis=0, return_counts=True)
    assert np.array_equal(np.sort(orders), [[0, 1, 2]] * 6)
    assert ((counts - 100) ** 2 / 100).sum() < 20.5  # Chi-squared, at one in a thousand.
    x = sample(16, (2, 3), "float32")
    assert_same_bits(sb.random.permutation(keys[0], x, axis=1), x[:, shuffle(keys[0]).tolist()])


def test_formulas_and_loops_may_sort_search_and_scatter():
    x, table = sample(17, (4, 6), "float32"), np.int64([1, 2, 2, 3, 5, 8])
    ours, steps = sb.asarray(x), sb.asarray(table)
    assert_same_bits(sb.build((4,), lambda i: sb.sort(ours[i])[2]), np.sort(x)[:, 2])
    sums = sb.build((4,), lambda i: sb.scatter_add(sb.zeros(3), steps % 3, ours[i])[2])
    assert_same_bits(sums, x[:, 1] + x[:, 2] + x[:, 4] + x[:, 5])
    walked = sb.fold(2, steps, lambda k, at: sb.searchsorted(steps, at + k))
    assert_same_bits(walked, np.searchsorted(table, np.searchsorted(table, table) + 1))


def test_a_fold_whose_elements_count_their_own_steps(device):
    counts = np.int64([3, -2, 0, 70, 9, 1])
    ours = sb.asarray(counts)
    result = sb.fold(9, sb.ones(6), lambda k, x: sb.where(k < ours, x * 2, x))
    assert_same_bits(result, np.float32(2) ** counts.clip(0, 9).astype(np.float32))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: sb.sort(x, axis=2), ValueError, "axis 2"),
        (lambda x: sb.top_k(x, 4), ValueError, "k is 4"),
        (lambda x: sb.searchsorted(x, 1), ValueError, "has shape"),
        (lambda x: sb.searchsorted(x[0], 1, side="up"), ValueError, "no side"),
        (lambda x: sb.searchsorted(x[0], 1, sorter=[0]), ValueError, "sorter has shape"),
        (lambda x: sb.scatter_add(x, [0], 0.5), TypeError, "cannot hold"),
        (lambda x: sb.scatter_add(x, [0.0], 1), IndexError, "cannot be an index"),
        (lambda x: sb.scatter_add(x, [0], x), ValueError, "does not broadcast"),
        (lambda x: sb.scatter_add(x[:0], [0], 1), IndexError, "out of range"),
        (lambda x: sb.nonzero(x[0, 0]), ValueError, "nonzero"),
        (lambda x: sb.repeat(x, [1, -1], axis=0), ValueError, "negative"),
        (lambda x: sb.repeat(x, [1, 2, 3], axis=0), ValueError, "does not broadcast"),
        (lambda x: x[x[0] > 0], IndexError, "mask of shape"),
        (lambda x: x.__setitem__(x == 1, [1, 2]), ValueError, "does not broadcast"),
        (lambda x: sb.random.permutation(sb.random.key(0), -1), ValueError, "negative"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words + r"[\s\S]*Fix:"):
        call(sb.ones((2, 3), dtype=sb.int32))

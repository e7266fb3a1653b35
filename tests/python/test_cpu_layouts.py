"""The layouts and accesses that a CPU takes only for large or narrow arrays, against NumPy."""

import numpy as np
import ordering
import pytest
from arithmetic import canonical, ordered_fold, ordered_scan
from conftest import in_new_process, require_device
from data import assert_same_bits, sample, sample_indices
from layers import attention_by_blocks

import samebits as sb


@pytest.fixture(autouse=True, params=["_cpu:avx2:1", "_cpu:avx2:16", "_cpu:avx512:5"])
def cpu(request):
    with sb.default_device(require_device(request.param)):
        yield


@pytest.mark.parametrize(
    "shape",
    [(1100, 300), (204, 2048), (17, 16411), (90001, 3), (33000, 8), (270001, 8), (4097, 100)],
)
def test_large_arrays_are_reduced_along_their_columns(shape):
    x = sample(1, shape, "float32", "rare")
    ours = sb.asarray(x)
    with np.errstate(all="ignore"):
        assert_same_bits(ours.sum(0), canonical(ordered_fold(np.add, x.T)))
    assert_same_bits(ours.argmin(0), x.argmin(0))


@pytest.mark.parametrize("length", [2**23 + 1, 9_000_011])
def test_a_sum_of_several_runs_side_by_side_keeps_its_order(length):
    x = np.random.default_rng(8).standard_normal(length, np.float32)
    assert_same_bits(sb.asarray(x).sum(), ordered_fold(np.add, x))
    x[[length // 3, -1]] = 9
    assert_same_bits(sb.asarray(x).argmax(), x.argmax())


@pytest.mark.parametrize("shape", [(257, 8200), (18, 120001)])
def test_rows_side_by_side_are_reduced_apart(shape):
    x = np.random.default_rng(9).standard_normal(shape, np.float32)
    assert_same_bits(sb.asarray(x).sum(1), ordered_fold(np.add, x))
    assert_same_bits(sb.asarray(x).argmin(1), x.argmin(1))


@pytest.mark.parametrize("width", [4, 7, 10, 19, 32])
def test_many_short_rows_are_reduced_across_the_lanes(width):
    x = sample(10, ((2**16 // width + 8) | 1, width), "float32", "rare")
    # Each width has kernels of its own, which then have it compiled in.
    shift = lambda rows: sum([rows] * (width // 3), -rows.max(1, keepdims=True))
    ours = sb.asarray(x)
    with np.errstate(all="ignore"):
        assert_same_bits(ours.sum(1), canonical(ordered_fold(np.add, x)))
        assert_same_bits(shift(ours), canonical(shift(x)))
    assert_same_bits(ours.argmax(1), x.argmax(1))


def nearest_of_padded_points(shape, width, device):
    points = sample(20, shape, "float32")
    ours = sb.asarray(points, device=device)[:, :, :width].max(2).min(1)
    return np.asarray(ours), points[:, :, :width].max(2).min(1)


@pytest.mark.parametrize(
    ("shape", "width"), [((1000, 2, 4), 3), ((10007, 8, 4), 3), ((1000, 2, 8), 7)]
)
def test_short_rows_with_gaps_between_them_are_read_apart(request, shape, width):
    device = request.node.callspec.params["cpu"]
    assert_same_bits(*in_new_process(nearest_of_padded_points, shape, width, device))


@pytest.mark.parametrize("features", [33, 130])
def test_distances_over_many_features_keep_their_order(features):
    points, centres = (sample(seed, (45, features), "float32") for seed in (11, 12))
    nearest = ((sb.asarray(points)[:, None] - sb.asarray(centres)) ** 2).sum(2).min(1)
    squares = (points[:, None] - centres) ** 2
    assert_same_bits(nearest, ordered_fold(np.add, squares).min(1))


@pytest.mark.parametrize("sizes", [(130, 19, 100), (67, 9000, 41)])
def test_packed_columns_may_be_gathered_or_come_from_an_earlier_fold(sizes):
    count, centre_count, features = sizes
    table, centres = (sample(seed, (centre_count, features), "float32") for seed in (21, 22))
    picks = sample_indices(23, (count,), "int32", 0, centre_count)

    def rescaled(total, table, centres, picks):
        points = table[picks] * 2
        nearest = total((points[:, None] - centres) ** 2).min(1, keepdims=True)
        return total(((points * nearest)[:, None] - centres) ** 2).min(1)

    ours = (lambda x: x.sum(2), sb.asarray(table), sb.asarray(centres))
    with np.errstate(all="ignore"):
        expected = rescaled(lambda x: ordered_fold(np.add, x), table, centres, picks)
    assert_same_bits(rescaled(*ours, sb.asarray(picks)), expected)
    picks[-1] = centre_count
    with pytest.raises(sb.Error, match="out of range"):
        rescaled(*ours, sb.asarray(picks)).tolist()


@pytest.mark.parametrize(("terms", "passes", "sizes"), [(100, 1, (70, 41)), (16, 8, (40, 9000))])
def test_many_operands_of_the_columns_keep_within_the_checkers_limits(terms, passes, sizes):
    def folded(p, c):
        z = sum((p * (k + 2))[:, None] * c for k in range(terms)).sum(2)
        y = z.max(1, keepdims=True)
        for _ in range(passes - 1):
            y = abs(z - y).max(1, keepdims=True)
        return y

    p, c = (sample_indices(size, (size, 33), "int64", -9, 9) for size in sizes)
    assert_same_bits(folded(sb.asarray(p), sb.asarray(c)), folded(p, c))


@pytest.mark.parametrize("width", [3, 8])
def test_many_short_rows_are_gathered_and_each_index_is_tested(width):
    table = sample(13, (50, width), "float32", "bits")
    indices = sample_indices(14, (2051,), "int32", -50, 50)
    assert_same_bits(sb.asarray(table)[sb.asarray(indices)], table[indices])
    indices[-1] = 50
    with pytest.raises(sb.Error, match="out of range"):
        sb.asarray(table)[sb.asarray(indices)].tolist()


@pytest.mark.parametrize("dtype", ["float32", "int64"])
@pytest.mark.parametrize("wrong", [300, 2**31, 2**32 - 1])
def test_each_lane_gathers_and_tests_its_own_32_bit_index(dtype, wrong):
    table = sample(18, (300,), dtype, "bits")
    indices = sample_indices(19, (4096,), "uint32", 0, 300)
    assert_same_bits(sb.asarray(table)[sb.asarray(indices)], table[indices])
    indices[77] = wrong
    with pytest.raises(sb.Error, match="out of range"):
        sb.asarray(table)[sb.asarray(indices)].tolist()


@pytest.mark.parametrize("tier", ["exact", "tensor"])
@pytest.mark.parametrize("keys", [3, 16, 50])
def test_few_keys_give_the_bits_of_a_whole_block(tier, keys):
    q = sample(15, (1, 2, 17, 8), "float32", "rare")
    k, v = (sample(seed, (1, 2, keys, 8), "float32", "rare") for seed in (16, 17))
    for causal in (False, True):
        with sb.math(tier):
            ours = sb.nn.attention(q, k, v, causal=causal)
        assert_same_bits(ours, attention_by_blocks(q, k, v, None, causal, tier=tier))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize("shape", [(1, 2**18), (1, 300007), (3, 270001)])
def test_threads_share_the_scan_of_a_few_long_rows(dtype, shape):
    x = (np.random.default_rng(7).standard_normal(shape) * 100).astype(dtype)
    assert_same_bits(sb.cumulative_sum(sb.asarray(x), axis=1), ordered_scan(np.add, x))
    assert_same_bits(sb.cumulative_max(sb.asarray(x), axis=1), np.maximum.accumulate(x, 1))
    for device, form in [("_cpu:avx2:1", "scan "), ("_cpu:avx2:16", "scan_split ")]:
        assert form in str(sb.explain(sb.cumulative_sum, sb.asarray(x, device=device), axis=1))


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
@pytest.mark.parametrize("length", [127, 1009, 20001])
def test_the_first_extreme_wins_wherever_its_equals_lie(dtype, length):
    rising = np.arange(length)
    x = np.stack(
        [
            *sample(2, (3, length), dtype, "special"),
            *sample(3, (3, length), dtype, "rare"),
            *np.array([0 * rising, rising, rising[::-1], rising // 700, rising % 300], dtype),
        ]
    )
    ours = sb.asarray(x)
    greatest, least = sb.jit(lambda rows: (rows.argmax(1), rows.argmin(1)))(ours)
    assert_same_bits(greatest, x.argmax(1))
    assert_same_bits(least, x.argmin(1))


@pytest.mark.parametrize("width", [16, 100, 768])
def test_wide_rows_are_added_in_order(width):
    indices = np.maximum(sample_indices(4, (1100,), "int32", -20, 150), 0)
    x, values = sample(5, (160, width), "float32"), sample(6, (1100, width), "float32", "rare")
    assert_same_bits(sb.scatter_add(x, indices, values), ordering.scatter_add(x, indices, values))


@pytest.mark.parametrize("index", [7, -8, 2**32, -(2**63), 2**63 - 1])
def test_a_row_out_of_range_raises(index):
    with pytest.raises(sb.Error, match="out of range"):
        sb.ones((7, 64))[sb.asarray([0, index, 6])].tolist()


@pytest.mark.parametrize("dtype", ["float32", "uint8", "bfloat16", "int64"])
@pytest.mark.parametrize("width", [2, 3, 4])
def test_pairs_and_triples_are_parted_and_interleaved(dtype, width):
    x = sample(7, (1003, width), dtype, "bits")
    columns = [sb.asarray(column) for column in x.T]
    assert_same_bits(sb.asarray(x).T, x.T)
    assert_same_bits(sb.asarray(x)[:, -1], x[:, -1])
    assert_same_bits(sb.asarray(x.T.copy()).T, x)
    assert_same_bits(sb.stack(columns, axis=1), x)

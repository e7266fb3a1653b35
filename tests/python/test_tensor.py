"""The tensor tier: its arithmetic, its schedules, and the probe of a GPU's tensor cores."""

import operator
import os
import random
import warnings

import cases
import numpy as np
import pytest
from arithmetic import canonical, cast, dot
from conftest import in_new_process, require_device
from data import NARROW_FLOATS, assert_same_bits, sample

import samebits as sb

WORK = 2**21
SEEDS = range(20)
FORMS_ON_CORES = {"product_queued", "product_fragments", "decay_queued", "decay_fragments"}


@np.errstate(all="ignore")
def expected_product(a, b, tier="tensor"):
    return canonical(cast(dot(a, b, tier), a.dtype.name))


def tensor_product(a, b, device=None):
    with sb.math("tensor"):
        return sb.asarray(a, device=device) @ sb.asarray(b, device=device)


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
@pytest.mark.parametrize("kind", ["normal", "wide", "sparse", "tiny", "huge", "special"])
def test_a_product_has_the_bits_of_the_documented_steps(device, dtype, kind):
    draw = random.Random(f"{dtype} {kind}")
    a, b = (cases.numbers(draw, shape, dtype, kind) for shape in [(37, 83), (83, 29)])
    assert_same_bits(tensor_product(a, b), expected_product(a, b))


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_segments_combine_by_a_tree(device, dtype):
    a, b = sample(1, (2, 25001), dtype), sample(2, (25001, 3), dtype)
    assert_same_bits(tensor_product(a, b), expected_product(a, b))


@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        ([1 + 2**-10 - 2**-23], [1], 1),  # An operand loses 13 bits, and is not rounded.
        ([1, -1, 2**-25, 2**-26], [1, 1, 1, 1], 2**-25),
        ([1, -(2**-25)], [1, 1], 1 - 2**-24),
        ([2**-75] * 8, [2**-77] * 8, 2**-149),
        ([2**-74, -(2**-79)], [2**-75, 2**-79], 0),
        ([2**-74, -(2**-79)], [2**-75, 2**-80], 2**-149),  # 2^-159 is below every step's unit.
        ([-(2**-100)], [2**-100], 0),
        ([2**127, 2**127], [1, 1], np.inf),
        ([2**127, 2**127, -(2**102)], [1, 1, 1], np.finfo(np.float32).max),
        ([2**127, -(2**127), 2**126], [4, 4, 1], 2**126),
        ([np.inf, 1], [0, 1], np.nan),
        ([np.inf, np.inf], [1, -1], np.nan),
    ],
)
def test_the_edges_of_a_step(device, row, column, expected):
    a, b = np.array([row], np.float32), np.array([column], np.float32).T
    assert_same_bits(tensor_product(a, b), np.full((1, 1), expected, np.float32))


@pytest.mark.parametrize("dtype", ["float64", "int32"])
def test_other_dtypes_are_as_in_exact(device, dtype):
    a, b = sample(1, (9, 300), dtype), sample(2, (300, 7), dtype)
    assert_same_bits(tensor_product(a, b), sb.asarray(a) @ sb.asarray(b))


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
def test_a_row_has_the_same_bits_alone_and_in_a_batch(device, tier, dtype):
    a, b = sb.asarray(sample(1, (2, 130, 300), dtype)), sb.asarray(sample(2, (300, 72), dtype))
    batch = np.asarray(a @ b)
    for rows in (0, 129, slice(60, 67)):
        assert_same_bits(a[1, rows] @ b, batch[1, rows])
    assert_same_bits(a @ b[:, 5], batch[..., 5])


def layouts(x, device):
    """Views with the values of `x`, of stored arrays that hold NaN elsewhere."""
    rows, columns = x.shape
    for room, key in [
        ((rows, columns + 8), np.s_[:, 1 : columns + 1]),
        ((rows + 1, columns + 3), np.s_[1:, :columns]),
        ((3 * rows, 2 * columns), np.s_[::3, 1::2]),
        ((rows, columns), np.s_[::-1, ::-1]),
    ]:
        stored = np.full(room, np.nan, x.dtype)
        stored[key] = x
        yield sb.asarray(stored, device=device)[key]
        yield sb.asarray(stored.T.copy(), device=device).T[key]


@pytest.mark.parametrize("dtype", NARROW_FLOATS)
@pytest.mark.parametrize("name", ["cpu", "_sim:sm_90:1", "cuda"])
def test_misaligned_and_oddly_strided_operands_give_the_same_bits(name, tier, dtype):
    device = require_device(name)
    rows, depth, columns = (1024, 264, 1024) if name == "cuda" else (136, 72, 128)
    a, b = sample(1, (rows, depth), dtype), sample(2, (depth, columns), dtype)
    expected = np.asarray(sb.asarray(a) @ sb.asarray(b))
    assert_same_bits(expected[:3], expected_product(a[:3], b, tier))
    lefts, rights = list(layouts(a, device)), list(layouts(b, device))
    for left, right in zip(lefts, rights[3:] + rights[:3], strict=True):
        assert_same_bits(left @ right, expected)


@pytest.mark.parametrize("name", ["_sim:sm_90:1", "cuda"])
def test_large_operands_with_rows_of_odd_length_keep_their_bits(name):
    a, b = sample(1, (257, 259), "bfloat16", "rare"), sample(2, (259, 261), "bfloat16", "rare")
    assert_same_bits(tensor_product(a, b, require_device(name)), tensor_product(a, b, "cpu"))


def convolve(x, w, shift):
    return sb.nn.relu(sb.nn.conv2d(x, w, (2, 3), ((1, 2), (3, 0)), (3, 1)) + shift)


def attend(q, k, v):
    return sb.nn.attention(q, k, v, causal=True)


# The tier, the dtype, the function, its shapes on a simulator and on a GPU, and a part of its PTX.
QUEUED = {
    "windows": (
        "tensor", "bfloat16", convolve, [(2, 23, 25, 64), (3, 2, 64, 40), (40,)],
        [(90, 23, 25, 128), (3, 2, 128, 136), (136,)], "im2col",
    ),
    "segments": (
        "tensor", "bfloat16", sb.matmul, None, [(130, 32800), (32800, 136)], "split_1",
    ),
    "lanes": (
        "exact", "float32", sb.matmul, [(120, 292), (292, 124)], [(4093, 301), (301, 4093)],
        "cp.async.bulk.tensor",
    ),
    "keys": (
        "tensor", "bfloat16", attend, [(2, 150, 8)] * 3, [(30, 1201, 64)] * 3,
        "cp.async.bulk.tensor",
    ),
    "few keys": (
        "tensor", "bfloat16", attend, [(2, 60, 64)] * 3, [(300, 60, 128)] * 3, "st.shared.v4",
    ),
    "teams in a cluster": (
        "tensor", "bfloat16", sb.matmul, None, [(8192, 520), (520, 760)], "multicast",
    ),
}  # fmt: skip


def run_queued(case, name):
    """The digests of the device and of the CPU, and the last kernel's source."""
    tier, dtype, function, small, large, _ = QUEUED[case]
    shapes = large if name == "cuda" else small
    arrays = [sample(seed, shape, dtype) for seed, shape in enumerate(shapes)]
    with sb.math(tier):
        own, hosts = ([sb.asarray(x, device=each) for x in arrays] for each in (name, "cpu"))
        source = sb.explain(function, *own).kernels[-1].source
        return sb.digest(function(*own)), sb.digest(function(*hosts)), source


@pytest.mark.parametrize(
    ("case", "name"),
    [
        (case, name)
        for case in QUEUED
        for name in ("_sim:sm_90:1", "cuda")
        if name == "cuda" or QUEUED[case][3]
    ],
)
def test_each_use_of_the_copy_engine_has_the_bits_of_the_cpu(case, name, request):
    require_device(name)
    actual, expected, source = in_new_process(run_queued, case, name)
    assert actual == expected
    if name != "cuda" or ".target sm_90a" in source:
        assert QUEUED[case][-1] in source
    if name != "cuda":
        request.getfixturevalue("assemble")(source, "sm_90a")


@pytest.mark.parametrize("kind", cases.KINDS)
@pytest.mark.parametrize("name", ["cpu", "_cpu:avx2:3", "_sim:sm_90", "_sim:sm_90:1", "cuda"])
def test_seeded_cases_have_the_bits_of_the_interpreter(name, kind, tier):
    devices = [require_device(name).name]
    for seed in SEEDS:
        fault = cases.find_fault(kind, seed, WORK, tier, devices, "reference")
        assert fault is None, fault


def sources_by_form(device, tier):
    found = {}
    for make in cases.KINDS.values():
        for seed in SEEDS:
            for kernel in make(seed, WORK).kernels(device, tier):
                found.setdefault(kernel.name.split()[0], []).append(kernel.source)
    return found


@pytest.mark.parametrize(
    ("name", "tier_name", "architecture", "forms"),
    [
        ("_sim:sm_90:1", "tensor", "sm_90a", FORMS_ON_CORES),
        ("_sim:sm_80", "fast", "sm_80", {"product_fragments", "decay_fragments"}),
    ],
    ids=["sm_90a", "sm_80"],
)
def test_the_cases_reach_each_form_on_tensor_cores_and_ptxas_assembles_it(
    name, tier_name, architecture, forms, assemble
):
    sources = in_new_process(sources_by_form, name, tier_name)
    assert sources.keys() & FORMS_ON_CORES == forms
    for form in sorted(forms):
        for source in sources[form][:3]:
            assert ("wgmma" if form.endswith("queued") else "mma.sync") in source
            assemble(source, architecture)


def observe_probe(device, debug):
    """For each tier in turn: its warnings, a product's kernel, and its result."""
    os.environ["SAMEBITS_DEBUG"] = debug
    a, b = (sb.asarray(sample(seed, (48, 48), "float32"), device=device) for seed in (1, 2))
    seen = []
    for tier, depth in [("exact", 48), ("fast", 48), ("tensor", 48), ("tensor", 40)]:
        with sb.math(tier), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            product = np.asarray(a[:, :depth] @ b[:depth])
            source = sb.explain(sb.matmul, a, b).kernels[0].source
        seen.append(([each.message for each in caught], source, product))
    return list(zip(*seen, strict=True))


@pytest.mark.parametrize(
    ("name", "debug", "replays"),
    [
        ("_sim:sm_90", "strict", False),
        ("_sim:sm_80", "strict", True),
        ("_sim:sm_90", "strict,replay", True),
        ("cuda", "strict", False),
        ("cuda", "strict,replay", True),
    ],
)
def test_other_tensor_cores_are_replayed_with_one_warning(name, debug, replays):
    warned, sources, products = in_new_process(observe_probe, require_device(name).name, debug)
    if not replays and ".target sm_90" not in sources[0]:
        pytest.skip(f"{name} is not a Hopper")
    assert list(map(len, warned)) == [0, 0, replays, 0]
    assert ["mma" in source for source in sources] == [False, True, not replays, not replays]
    for warning in warned[2]:
        assert isinstance(warning, RuntimeWarning)
        assert str(warning).splitlines()[-1].startswith('Fix: use the "fast" tier')
    expected = expected_product(*(sample(seed, (48, 48), "float32") for seed in (1, 2)))
    assert_same_bits(products[2], expected)
    if name == "_sim:sm_80":
        assert (products[1] != expected).any()


@pytest.mark.filterwarnings("ignore:the tensor cores of")
@pytest.mark.parametrize("kind", cases.KINDS)
def test_a_gpu_that_replays_has_the_bits_of_the_interpreter(kind):
    for seed in SEEDS[:10]:
        fault = cases.find_fault(kind, seed, WORK, "tensor", ["_sim:sm_80"], "reference")
        assert fault is None, fault


@pytest.mark.parametrize("columns", [1337, 1338, 1340, 1344])
def test_the_widest_tile_of_fragments_passes_the_checker_at_any_alignment(columns):
    a, b = (
        sb.zeros(shape, sb.bfloat16, device="_sim:sm_90") for shape in ((44370, 1), (1, columns))
    )
    with sb.math("tensor"):
        assert sb.explain(sb.matmul, a, b).kernels[0].name.startswith("product_fragments")


def source_on_hopper(function, *shapes):
    with sb.math("tensor"):
        arrays = [sb.zeros(shape, dtype=sb.bfloat16, device="_sim:sm_90") for shape in shapes]
        return sb.explain(function, *arrays).kernels[-1].source


def test_a_large_product_has_a_kernel_for_its_very_sizes():
    source_on_hopper(sb.matmul, (4000, 1024), (1024, 4000))
    shapes = (8192, 520), (520, 760)
    source = source_on_hopper(sb.matmul, *shapes)
    assert "multicast" in source
    assert source == in_new_process(source_on_hopper, operator.matmul, *shapes)


def test_attention_issues_a_product_before_it_ends_the_last_block(assemble):
    source = source_on_hopper(attend, *[(40, 1024, 128)] * 3)
    # The first block and the others each have their own product of queries and keys.
    assert source.count("wgmma.commit_group") == 3
    report = assemble(source, "sm_90a", "-O3")
    assert "wgmma" not in report
    assert "warpgroup.wait" not in report
    assert " 0 bytes spill stores" in report

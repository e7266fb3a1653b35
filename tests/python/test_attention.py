"""nn.attention against its formula in float64, and against the bits of its recurrence."""

import numpy as np
import pytest
from conftest import extra_bytes
from data import NARROW_FLOATS, assert_same_bits, sample
from layers import attention_by_blocks, attention_by_formula

import samebits as sb


def operands(dtype, rows, length, depth=32, heads=(2, 2), kind="ordinary"):
    shapes = [(1, heads[0], rows, depth), *[(1, heads[1], length, depth)] * 2]
    return [sample(seed, shape, dtype, kind) for seed, shape in enumerate(shapes)]


def assert_is_attention(tier, q, k, v, mask=None, causal=False, scale=None):
    actual = np.asarray(sb.nn.attention(q, k, v, mask, causal, scale))
    assert_same_bits(actual, attention_by_blocks(q, k, v, mask, causal, scale, tier))
    expected = attention_by_formula(q, k, v, mask, causal, scale)
    limit = {"bfloat16": 4e-3, "float16": 6e-4, "float32": 2e-6 if tier == "exact" else 4e-3}
    error = np.linalg.norm(actual.astype(np.float64) - expected)
    assert error <= limit[q.dtype.name] * np.linalg.norm(expected)


MASKS = {
    "none": lambda rows, length: None,
    "keys": lambda rows, length: sample(3, (length,), "bool"),
    "pairs": lambda rows, length: sample(4, (2, rows, length), "bool"),
    "added": lambda rows, length: sample(5, (rows, length), "float32"),
}


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("masking", MASKS)
def test_masks(device, tier, masking, causal):
    for dtype, rows, length in [("bfloat16", 40, 270), ("float16", 1, 300), ("float32", 19, 150)]:
        mask = MASKS[masking](rows, length)
        assert_is_attention(tier, *operands(dtype, rows, length), mask, causal)


@pytest.mark.parametrize("depth", [32, 64, 80, 128, 256])
def test_head_sizes(device, tier, depth):
    for dtype in ("bfloat16", "float32"):
        assert_is_attention(tier, *operands(dtype, 36, 130, depth, (1, 1)), causal=True)


@pytest.mark.parametrize("heads", [(6, 2), (3, 1)])
def test_neighbouring_heads_share_their_keys(device, tier, heads):
    mask = sample(3, (heads[0], 1, 40), "bool")
    assert_is_attention(tier, *operands("float16", 17, 40, heads=heads), mask, scale=-0.25)


def test_large_scores_do_not_overflow(device, tier):
    q, k, v = operands("bfloat16", 17, 400, heads=(1, 1))
    assert_is_attention(tier, q, k, v, np.linspace(-200, 200, 400, dtype=np.float32))


@pytest.mark.parametrize(
    ("dtype", "keys"), [*((each, 140) for each in NARROW_FLOATS), ("bfloat16", 70)]
)
def test_special_values_follow_the_recurrence(device, tier, dtype, keys):
    q, k, v = operands(dtype, 40, keys, kind="rare")
    for mask, causal in [(None, False), (None, True), (MASKS["pairs"](40, keys), False)]:
        expected = attention_by_blocks(q, k, v, mask, causal, tier=tier)
        assert_same_bits(sb.nn.attention(q, k, v, mask, causal), expected)


def test_weights_fade_to_zero_and_an_infinite_score_spoils_its_row(device, tier):
    """The first key has the score 0 and the value 0, so each result is the second one's weight."""
    scores = np.r_[np.linspace(-104, -86, 500), -1e9, -3e38, -np.inf, np.inf, np.nan, -0.0]
    mask = np.float32([[0, score] for score in scores])
    q, v = np.zeros((1, 1, len(mask), 1), np.float32), np.float32([[[[0], [1e30]]]])
    expected = attention_by_blocks(q, v, v, mask, tier=tier)
    assert_same_bits(sb.nn.attention(q, v, v, mask), expected)
    assert np.isnan(expected[0, 0, -3:-1]).all()
    assert expected[0, 0, 499] > 0 == expected[0, 0, 0]


def test_clamping_to_the_unit_interval_keeps_its_special_cases(device):
    x = np.float32([-np.inf, -2, -1e-45, -0.0, 0, 1e-45, 0.5, 1, 2, np.inf, np.nan, -np.nan])
    y = sb.asarray(x) * sb.asarray(np.ones_like(x))
    expected = np.float32([0, 0, 0, 0, 0, 1e-45, 0.5, 1, 1, 1, 0, 0])
    assert_same_bits(sb.where(y > 0, sb.minimum(y, 1), 0), expected)


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("masking", ["causal", "keys", "pairs"])
def test_hidden_keys_contribute_nothing_whatever_they_hold(device, tier, masking, poison):
    q, k, v = operands("bfloat16", 40, 150)
    sees = np.arange(150) <= np.arange(110, 150)[:, None]
    mask = {"causal": None, "keys": sees[20], "pairs": sees}[masking]
    clean = np.asarray(sb.nn.attention(q, k, v, mask, masking == "causal"))
    k[..., 131:, :] = v[..., 131:, :] = poison
    spoiled = np.asarray(sb.nn.attention(q, k, v, mask, masking == "causal"))
    unaffected = 40 if masking == "keys" else 21
    assert not np.isnan(clean).any()
    assert_same_bits(spoiled[..., :unaffected, :], clean[..., :unaffected, :])
    assert np.isnan(spoiled[..., unaffected:, :]).all()


def test_a_row_with_no_key_is_zero(device, tier):
    q, k, v = operands("float32", 20, 6)
    sees = np.arange(20)[:, None] >= 14
    for result in [
        sb.nn.attention(q, k, v, causal=True),
        sb.nn.attention(q, k, v, sees),
        sb.nn.attention(q, k, v, np.where(sees, 0, -np.inf).astype(np.float32)),
    ]:
        assert_same_bits(result[..., :14, :], np.zeros((1, 2, 14, 32), np.float32))
        assert (result[..., 14:, :] != 0).all()
    assert_same_bits(sb.nn.attention(q, k[:, :, :0], v[:, :, :0]), np.zeros_like(q))


def test_one_query_on_a_padded_cache_has_the_bits_of_its_row_in_a_full_pass(device, tier):
    q, k, v = operands("bfloat16", 260, 260, heads=(2, 1))
    full = np.asarray(sb.nn.attention(q, k, v, causal=True))[0]
    positions = np.array([0, 5, 127, 128, 255, 259])
    filled = np.arange(260) <= positions[:, None, None, None]
    caches = [np.where(filled.swapaxes(2, 3), x, np.array(np.nan, x.dtype)) for x in (k, v)]
    last = lambda x: x[:, positions, None].swapaxes(0, 1)
    assert_same_bits(sb.nn.attention(last(q[0]), *caches, filled), last(full))
    for t in positions:
        alone = sb.nn.attention(q[0, :, t : t + 1], k[0, :, : t + 1], v[0, :, : t + 1])
        assert_same_bits(alone, full[:, t : t + 1])


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("tier", ["exact", "tensor", "fast"], indirect=True)
@pytest.mark.parametrize("masking", ["none", "causal", "keys", "added"])
def test_memory_is_linear_in_the_length(device, tier, masking):
    q, k, v = map(sb.asarray, operands("float32", 2048, 2048, heads=(1, 1)))
    mask = {"keys": k[0, 0, :, 0] > 0, "added": k[0, 0, :, 0]}.get(masking)
    call = lambda *arrays: sb.nn.attention(*arrays, mask, masking == "causal")
    assert extra_bytes(call, q, k, v) <= 4 * q.nbytes  # The scores would be 64 times q.

"""build and fold, against plain Python and NumPy. test_programs.py has random formulas."""

import collections
import random
import re
import struct
import time
import zlib

import hash as fnv
import mandelbrot
import numpy as np
import pytest
from conftest import extra_bytes
from data import DTYPES, assert_same_bits, sample

import samebits as sb


def plain_fold(n, state, step):
    for k in range(n):
        state = step(k, state)
    return state


def kernels(function, *arguments):
    return sb.explain(function, *arguments).kernels


def test_build_gives_each_element_its_formula(device):
    x, order = sample(1, (5, 37), "float32"), np.array([4, 0, -1, 2, -5, 1])
    a, positions = sb.asarray(x), sb.asarray(order)
    i, j, k = np.indices((2, 3, 19))
    assert_same_bits(sb.build((2, 3, 19), lambda i, j, k: 100 * i - j * k), 100 * i - j * k)
    assert_same_bits(sb.build((36, 5), lambda i, j: a[j, i + 1]), x[:, 1:].T)
    assert_same_bits(
        sb.build((5, 37), lambda i, j: a[i - 1, -j]), x[np.arange(-1, 4)][:, -np.arange(37)]
    )
    assert_same_bits(sb.build((6, 37), lambda i, j: a[positions[i], j]), x[order])
    assert_same_bits(sb.build(6, lambda i: a[positions[i]][positions[i] + 5]), x[order, order + 5])
    assert_same_bits(sb.build((), lambda: 2.5), np.float32(2.5))
    assert_same_bits(sb.build((0, 3), lambda i, j: a[:0][i, j]), np.zeros((0, 3), np.float32))


def test_a_formula_may_give_a_tuple_and_use_whole_rows(device):
    x = np.arange(24).reshape(4, 6)
    a = sb.asarray(x)
    total, product, flag = sb.build(4, lambda i: (a[i].cumsum()[-2], a[i] @ a[3 - i], True))
    assert_same_bits(total, x[:, :-1].sum(1))
    assert_same_bits(product, (x * x[::-1]).sum(1))
    assert_same_bits(flag, np.ones(4, bool))
    rows = sb.build(4, lambda i: sb.build(6, lambda j: a[i, j] * j).max())
    assert_same_bits(rows, (x * np.arange(6)).max(1))


def test_a_read_counts_only_on_the_branch_taken(device):
    x, grid = sb.arange(1, 6), sb.ones((5, 5), sb.int64)
    window = lambda i: i + sb.arange(3)
    for formula, expected in [
        (lambda i: sb.where(i + 1 < 5, x[i + 1], 0), [2, 3, 4, 5, 0]),
        (lambda i: sb.where(i >= 3, 0, x[x[i + 1]] * 2), [6, 8, 10, 0, 0]),
        (lambda i: sb.where(i < 4, grid[0, i + 1], sb.where(i < 0, x[:0][i], 7)), [1, 1, 1, 1, 7]),
        (lambda i: sb.where(window(i) < 5, x[window(i)], 0).sum(), [6, 9, 12, 9, 5]),
        (
            lambda i: sb.fold(3, 0, lambda k, s: sb.where(i + k < 5, s + x[i + k], s)),
            [6, 9, 12, 9, 5],
        ),
        (lambda i: sb.where(i < 3, sb.fold(3, 0, lambda k, s: s + x[i + k]), 0), [6, 9, 12, 0, 0]),
    ]:
        assert sb.build(5, formula).tolist() == expected
    for formula in [
        lambda i: x[i + 1],
        lambda i: x[i - 6] * 0,
        lambda i: grid[0, i + 1],  # Not the first of the next row.
        lambda i: x[:0][i],
        lambda i: sb.where(i < 5, x[i + 1], 0),
        lambda i: sb.where(x[i + 1] > 0, 0, 0),
        lambda i: x[window(i)].sum(),
        lambda i: sb.fold(2, 0, lambda k, s: x[i + 1 - k]),
        lambda i: sb.fold(2, x[i + 1], lambda k, s: s + 1),
    ]:
        result = sb.build(5, formula)
        with pytest.raises(IndexError, match="Fix:"):
            result.tolist()


@pytest.mark.parametrize("seed", range(6))
def test_each_axis_of_a_read_is_held_to_its_own_extent(seed, device):
    draw = random.Random(seed)
    x, order = np.arange(60).reshape(4, 5, 3), np.array([2, -1, 0, 4, -3])
    a, positions = sb.asarray(x), sb.asarray(order)
    terms = ("i", "j", "k", "1", "j - 1", "i + k", "2 - j", "-k", "i - 5", "p[i]", "p[j + k] // 2")
    for _ in range(25):
        key = ", ".join(draw.choice(terms) for _ in range(3))
        text = f"lambda i, j: fold(2, 0, lambda k, s: s * 60 + x[{key}])"
        on_host = eval(text, {"fold": plain_fold, "x": x, "p": order})
        result = sb.build((4, 3), eval(text, {"fold": sb.fold, "x": a, "p": positions}))
        try:
            expected = [[on_host(i, j) for j in range(3)] for i in range(4)]
        except IndexError:
            with pytest.raises(IndexError):
                result.tolist()
        else:
            assert result.tolist() == expected, key


def test_a_fold_reads_at_its_counter_and_at_its_state(device):
    x, links = sample(2, (9, 70), "float32"), np.random.default_rng(0).permutation(70)
    a, b = sb.asarray(x), sb.asarray(links)
    horner = lambda x: lambda k, total: total * x[0] + x[k]
    assert_same_bits(sb.fold(9, 1.0, horner(a)), plain_fold(9, 1.0, horner(x)))
    follow = lambda links: lambda k, position: links[position - k]
    assert_same_bits(sb.fold(11, b, follow(b)), plain_fold(11, links, follow(links)))
    with pytest.raises(IndexError):
        sb.fold(10, 0.0, horner(a)).tolist()


def test_the_values_of_a_state_change_together(device):
    step = lambda k, s: (s[1], s[2], s[0] + s[1] * k, s[3])
    assert tuple(map(int, sb.fold(12, (0, 0, 1, 5), step))) == plain_fold(12, (0, 0, 1, 5), step)
    turn = lambda k, s: (*s[1:], s[0])
    many = sb.fold(3, tuple(sb.full(2, n) for n in range(32)), turn)
    sb.eval(many)
    assert [value.tolist()[1] for value in many] == [(n + 3) % 32 for n in range(32)]


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_state_of_any_dtype_keeps_its_bits(dtype, device):
    x = sample(3, (6, 80), dtype, "bits")
    a = sb.asarray(x)
    keep, last = sb.fold(5, (a[0], a[0]), lambda k, s: (sb.where(k == 3, s[1], s[0]), a[k + 1]))
    assert_same_bits(sb.stack([keep, last]), x[[3, 5]])


def test_a_nan_from_a_step_is_canonical_at_the_next(device):
    x = sb.asarray([np.inf, 1.0])
    bits = sb.fold(2, (x, 0), lambda k, s: (s[0] - s[0], sb.bitcast(s[0], sb.uint32)))[1]
    assert bits.tolist() == [0x7FC00000, 0]


def test_folds_nest(device):
    x = np.arange(60).reshape(3, 4, 5)

    def formula(fold, x):
        def outer(k, a):
            fixed = fold(5, a, lambda m, c: c * 2 + x[0, k, m])
            return fold(
                3, a, lambda j, b: fold(5, b, lambda m, c: (c * 3 + x[j, k, m] + fixed) % 1009)
            )

        return lambda i: (
            fold(4, i, outer)
            + fold(2, 0, lambda k, a: a + fold(5, 0, lambda m, c: c + x[k, 1, m] * i))
        )

    expected = [formula(plain_fold, x)(i) for i in range(40)]
    assert sb.build(40, formula(sb.fold, sb.asarray(x))).tolist() == expected
    assert len(kernels(lambda x: sb.build(40, formula(sb.fold, x)), x)) == (device != "reference")


def test_no_steps_give_the_initial_value(device):
    empty = sb.zeros((0, 2), sb.float16)
    assert_same_bits(sb.fold(0, 3, lambda k, s: s + empty[k]), np.full(2, 3, np.float16))
    assert_same_bits(sb.fold(0, sb.arange(3), lambda k, s: s * 2), np.arange(3))
    assert sb.fold(4, empty, lambda k, s: s + 1).shape == (0, 2)


@pytest.mark.parametrize("dtype", ["float16", "float64", "uint8", "int32", "uint64"])
def test_a_python_number_takes_the_dtype_of_the_steps(dtype):
    x = np.arange(100, 112).astype(dtype).reshape(4, 3)

    def step_on(x):
        def step(k, state):
            total = state[0].copy()
            total *= 2
            total += x[k]
            return total, state[0]

        return step

    def nested(fold, x):
        return fold(4, 0, lambda k, a: fold(3, a, lambda j, b: b + x[k, j]))

    total, before = sb.fold(4, (0, 1), step_on(sb.asarray(x)))
    assert_same_bits(total, plain_fold(4, 0, lambda k, total: total * 2 + x[k]))
    assert before.dtype == dtype
    with np.errstate(over="ignore"):
        assert_same_bits(nested(sb.fold, sb.asarray(x)), nested(plain_fold, x))


def test_a_python_number_is_never_narrowed():
    x = sb.asarray([200, 100], sb.uint8)
    for start, step, dtype in [
        (0, lambda k, s: s + 1, sb.int64),
        (1, lambda k, s: s / 2, sb.float32),
        (False, lambda k, s: s | (x[k] > 150), sb.bool),
        (1000, lambda k, s: s + x[k], sb.int64),
        (7, lambda k, s: (s ^ x[k]) * 1000, sb.int64),
        (2**64 - 1, lambda k, s: s - x[k], sb.uint64),
    ]:
        result = sb.fold(2, start, step)
        assert result.dtype == dtype
    assert int(result) == 2**64 - 301


def test_the_device_follows_the_arrays_that_are_read():
    x = sb.arange(4, device="reference")
    total = lambda i: sb.fold(4, np.int64(0), lambda k, s: s + x[k] * sb.ones((), sb.int64))
    assert sb.build(2, total).device == total(0).device == "reference"
    assert sb.build(2, lambda i: i, device="reference").device == "reference"
    with pytest.raises(ValueError, match="different devices"):
        sb.build(4, lambda i: x[i], device="cpu")


def test_a_long_loop_is_no_larger_than_a_short_one(device):
    step = lambda k, s: s * 6364136223846793005 + k
    expected = plain_fold(100_000, 1, lambda k, s: step(k, s) % 2**64)
    assert int(sb.fold(100_000, 1, step)) % 2**64 == expected
    if device != "reference":
        lines = [
            kernels(lambda x, n=n: sb.fold(n, x, step), sb.arange(9))[0].tile.count("\n")
            for n in (100, 10**6 if device == "webgpu" else 10**9)
        ]
        assert abs(lines[0] - lines[1]) <= 3  # Sizes may have become parameters.


def test_new_counts_and_floats_reuse_the_kernel():
    run = lambda n: sb.fold(n, sb.arange(7.0), lambda k, s: sb.minimum(s + n / 1000, 1e9)).tolist()
    run(20), run(21)
    compiled = sb.stats()["compiled"]
    assert run(500)[0] == 250
    assert sb.stats()["compiled"] == compiled


def product(a, b):
    inner = a.shape[1]
    element = lambda i, j: sb.fold(inner, 0, lambda k, total: total + a[i, k] * b[k, j])
    return sb.build((a.shape[0], b.shape[1]), element)


def shifted(x):
    return sb.build(x.shape, lambda i, j: sb.where(j + 1 < x.shape[1], x[i, j + 1], 0))


def pair(x):
    return sb.fold(9, (x, x + 1), lambda k, s: (s[1], s[0] - s[1]))


def expected_pair(x):
    return plain_fold(9, (x, x + 1), lambda k, s: (s[1], s[0] - s[1]))


FUSED = {
    "scaled": (lambda x: product(x + 1, x.T) * 2, lambda x: (x + 1) @ x.T * 2),
    "summed": (lambda x: product(x, x.T).sum(1), lambda x: (x @ x.T).sum(1)),
    "scanned": (lambda x: product(x, x.T).cumsum(1), lambda x: (x @ x.T).cumsum(1)),
    "guarded": (lambda x: shifted(x).sum(), lambda x: x[:, 1:].sum()),
    "after a sum": (lambda x: pair(x.sum(0))[0], lambda x: expected_pair(x.sum(0))[0]),
    "both results": (pair, expected_pair),
    "in turn": (lambda x: pair(pair(x)[1]), lambda x: expected_pair(expected_pair(x)[1])),
}


@pytest.mark.parametrize("name", FUSED)
def test_one_kernel_under_jit(name, device):
    function, expected = FUSED[name]
    jitted = sb.jit(function)
    for seed in (1, 2):
        x = sample(seed, (21, 35), "int64")
        assert np.array_equal(jitted(x), expected(x))
    assert len(kernels(function, x)) == (device != "reference")


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_ptxas_assembles_loops(architecture, assemble):
    with sb.default_device(f"_sim:{architecture}"):
        swap = lambda x: sb.fold(5, (x[1], True), lambda k, s: (sb.where(s[1], x[k], s[0]), ~s[1]))
        plans = [kernels(swap, sample(0, (5, 64), dtype)) for dtype in ("bool", "int8", "float16")]
        plans += [kernels(FUSED[name][0], sample(0, (9, 300), "float64")) for name in FUSED]
        plans.append(kernels(lambda: mandelbrot.escape_counts(40, 50, 60)))
    for (kernel,) in plans:
        assemble(kernel.source, architecture)


def test_results_that_are_needed_apart_still_come_from_one_loop(device):
    x = sample(4, (20, 20), "int64")
    for function in [
        lambda a, b: (a * 2, b + 1),
        lambda a, b: (a + b.T,),
        lambda a, b: (b[::2, 1:], a @ b),
        lambda a, b: (a, a[0] + b.sum(1)),
    ]:
        whole = lambda x, function=function: function(*pair(x))
        for got, wanted in zip(sb.jit(whole)(x), function(*expected_pair(x)), strict=True):
            assert_same_bits(got, wanted)
        assert sum("= state" in kernel.tile for kernel in kernels(whole, x)) <= 1


def test_results_may_be_read_one_after_the_other(device):
    x = np.arange(5)
    state = sb.fold(3, (x, x, x), lambda k, s: (s[1] + k, s[2] * 2, s[0] - s[1]))
    expected = plain_fold(3, (x, x, x), lambda k, s: (s[1] + k, s[2] * 2, s[0] - s[1]))
    for got, wanted in zip(state * 2, expected * 2, strict=True):
        assert_same_bits(got + 0, wanted)


def test_linear_reads_are_plain_loads_and_no_step_is_stored():
    a = sb.asarray(sample(5, (100, 3000), "float32"))
    assert "bound" not in kernels(product, a, a.T)[0].tile
    assert extra_bytes(product, a, a.T) < 200_000
    rows = lambda a, order: sb.build(a.shape, lambda i, j: a[order[i], j])
    (kernel,) = kernels(rows, a[:, :64] + 0, sb.arange(100))
    assert re.search(r"= load float32 e\d+ slot \d at a\d \+ \S+x0", kernel.tile)  # Along a row.


def test_work_that_does_not_change_stays_outside_the_loop():
    def function(x):
        def step(k, s):
            fixed = sb.fold(4, s, lambda j, t: t * t)
            return sb.fold(3, s, lambda j, t: t + fixed) + sb.sqrt(x)

        return sb.fold(50, x, step)

    (kernel,) = kernels(function, sb.ones(8))
    lines = kernel.tile.partition("stage")[2].splitlines()
    depth = lambda word: [len(line) - len(line.lstrip()) for line in lines if word in line]
    outer, *inner = depth(": loop")
    assert depth("sqrt") == [outer]
    assert inner == [outer + 2] * 2


def test_a_large_body_stays_whole_at_the_end_of_a_long_chain(device):
    def step(k, s):
        for n in range(450):
            s = (s + n / 64) * 0.5
        return s

    def function(fold, x):
        for _ in range(3900):
            x = x + 1
        return fold(2, fold(2, x, step), step)

    x = np.arange(3, dtype=np.float32)
    assert_same_bits(function(sb.fold, sb.asarray(x)), function(plain_fold, x))


def test_the_largest_body_fits_a_gpu_launch(assemble):
    def function(x, *tables):
        step = lambda k, s: plain_fold(128, s, lambda n, s: s * (n + 0.5) + tables[n])
        return plain_fold(318, sb.fold(3, x, step), lambda n, x: x + (n + 0.5))

    with sb.default_device("_sim:sm_90"):
        for kernel in kernels(function, *(sb.ones(4) for _ in range(129))):
            assemble(kernel.source, "sm_90")


def test_a_long_chain_of_folds_is_cut():
    x, launched = sb.arange(3), sb.stats()["launched"]
    for _ in range(1500):
        x = sb.fold(2, x, lambda k, s: s + k)
    assert sb.stats()["launched"] > launched
    assert x.tolist() == [1500, 1501, 1502]


def test_a_jitted_function_may_be_called_in_a_formula():
    double = sb.jit(lambda x: x * 2)
    assert sb.build(3, lambda i: sb.fold(2, i, lambda k, s: double(s))).tolist() == [0, 4, 8]


def escaped():
    kept = []
    sb.fold(2, 0, lambda k, s: kept.append(s + k) or s)
    return kept[-1]


def nest(depth):
    return sb.fold(2, sb.zeros(()), lambda k, s: s + nest(depth - 1)) if depth else 1


ONES = np.ones((3, 3), np.float32)
repeat = lambda n, step: lambda k, s: plain_fold(n, s, lambda _, s: step(k, s))
MISTAKES = {
    "from int64 to float32": lambda: sb.fold(2, sb.arange(3), lambda k, s: s * 0.5),
    "from float32 to int32": lambda: sb.fold(2, 0.5, lambda k, s: s.astype(sb.int32)),
    r"from shape \(3, 3\) to \(1, 3, 3\)": lambda: sb.fold(2, ONES, lambda k, s: s[None]),
    "changes from shape": lambda: sb.fold(2, 0, lambda k, s: sb.stack([s, s])),
    "has shapes": lambda: sb.fold(2, (ONES, ONES[0]), lambda k, s: s),
    "has 2 values, but the function returns 1": lambda: sb.fold(2, (0, 1), lambda k, s: s[0]),
    "has 33 values": lambda: sb.fold(2, (0,) * 33, lambda k, s: s),
    "a reduction": lambda: sb.fold(2, ONES, lambda k, s: s / s.sum()),
    "a product": lambda: sb.fold(2, ONES, lambda k, s: s @ s),
    "rearranges": lambda: sb.fold(2, ONES, lambda k, s: s.T),
    "indexes": lambda: sb.fold(2, ONES, lambda k, s: s + s[k]),
    "has no value": lambda: sb.fold(2, 1, lambda k, s: s if s > 0 else -s),
    "index only arrays of samebits": lambda: sb.build(3, lambda i: ONES[i, 0]),
    "has returned": lambda: escaped() + 1,
    "function has returned": lambda: escaped().tolist(),
    "that function has": lambda: (lambda old: sb.build(2, lambda i: i + old))(escaped()),
    "not one element": lambda: sb.build(3, lambda i: sb.asarray(ONES)[i]),
    "the count is -1": lambda: sb.fold(-1, 0, lambda k, s: s),
    "expected an integer": lambda: sb.fold(2.0, 0, lambda k, s: s),
    "expected a function": lambda: sb.build(2, None),
    "but got NoneType": lambda: sb.build(2, lambda i: None),
    "negative extent": lambda: sb.build(-1, lambda i: i),
    "at most 6 deep": lambda: nest(7),
    "may have 2048": lambda: sb.fold(2, 0, repeat(20_000, sb.add)),
    "may have 128": lambda: sb.fold(2, 0.0, repeat(129, lambda k, s: s + sb.asarray(ONES)[k])),
    "may have 16": lambda: sb.fold(2, 0, repeat(17, lambda k, s: sb.fold(2, s, sb.add))),
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_refused_at_once_and_leaves_no_trace(words):
    start = time.process_time()
    with pytest.raises(sb.Error, match=words) as caught:
        MISTAKES[words]()
    assert time.process_time() - start < 5
    assert str(caught.value).splitlines()[-1].startswith("Fix: ")
    assert float(nest(6)) == 64


def test_an_error_of_the_function_itself_is_raised_once():
    calls = []
    with pytest.raises(ZeroDivisionError):
        sb.fold(2, 0, lambda k, s: calls.append(k) or 1 / 0)
    assert len(calls) == 1


def test_the_hash_example_is_fnv_1a(device, capsys):
    def plain(word):
        return plain_fold(
            len(word), 0xCBF29CE484222325, lambda k, h: (h ^ word[k]) * 0x100000001B3 % 2**64
        )

    words = [np.random.default_rng(length).bytes(length) for length in range(70)]
    assert fnv.hash_words(words).tolist() == [plain(word) for word in words]
    assert fnv.main(["--device", device.name, "a"]) == 0
    assert capsys.readouterr().out.startswith("af63dc4c8601ec8c")


def test_the_mandelbrot_example_counts_as_numpy_does(device):
    rows, columns = np.indices((30, 40), np.float32)
    real, imaginary = (columns - 19.5) * 0.08 - 0.7, (rows - 14.5) * 0.08
    x, y, counts = np.zeros_like(real), np.zeros_like(real), np.zeros(real.shape, np.int32)
    with np.errstate(all="ignore"):
        for _ in range(50):
            counts += x * x + y * y <= 4
            x, y = x * x - y * y + real, 2 * x * y + imaginary
    assert_same_bits(mandelbrot.escape_counts(30, 40, 50), counts)


def test_the_mandelbrot_example_writes_the_pixels_of_its_digest(device, tmp_path, capsys):
    path = tmp_path / "picture.png"
    sizes = ["--width", "40", "--height", "30", "--steps", "50"]
    assert mandelbrot.main(["--device", device.name, "--output", str(path), *sizes]) == 0
    data = path.read_bytes()
    assert struct.unpack(">4sII", data[12:24]) == (b"IHDR", 40, 30)
    rows = np.frombuffer(zlib.decompress(data[41:-16]), np.uint8).reshape(30, 121)
    pixels = sb.asarray(rows[:, 1:].reshape(30, 40, 3))
    assert (
        capsys.readouterr().out.strip() == sb.digest(pixels) == "86cb2e843f133273f8f7a50de3602a5d"
    )
    assert mandelbrot.main(["--output", str(tmp_path), *sizes]) == 2
    assert "Fix:" in capsys.readouterr().err


def test_a_named_tuple_keeps_its_names():
    pair = collections.namedtuple("pair", "a b")
    assert int(sb.fold(10, pair(0, 1), lambda _, s: pair(s.b, s.a + s.b)).a) == 55


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: sb.fold(3, (0, (1, 2)), lambda _, s: s), "within a tuple"),
        (lambda: sb.fold(3, 0, lambda s: s), "gets 2 arguments"),
        (lambda: sb.build((2, 3), lambda i: i), "gets 2 arguments"),
    ],
)
def test_a_misshapen_function_or_state_is_an_error(call, cause):
    with pytest.raises(TypeError, match=f"(?s){cause}.*Fix: "):
        call()


def test_a_constant_may_feed_a_product_and_start_a_later_loop(device):
    ones = sb.full((300, 1), 1.0)
    product = sb.asarray(np.ones((2, 300), np.float32)) @ ones
    between = sb.cumulative_sum(sb.asarray(np.full(300, 7, np.float32)))
    doubled = sb.fold(3, ones, lambda _, x: x + x)
    sb.eval(product * 2, between, doubled)
    assert doubled.ravel().tolist() == [8] * 300

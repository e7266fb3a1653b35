"""WebGPU's lowerings, limits and errors. A machine without an adapter fails these tests."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cases
import gpt2
import numpy as np
import operands
import programs
import pytest
from data import assert_same_bits, sample, sample_indices

import samebits as sb

LOWERINGS = ("webgpu", "_webgpu:soft-float")
PORTABLE = "_webgpu:portable"


def assert_as_on_the_cpu(device, function, *arrays):
    actual, expected = (
        function(*(sb.asarray(x, device=on) for x in arrays)) for on in (device, "cpu")
    )
    assert_same_bits(actual, np.asarray(expected))


def python(code, **environment):
    command = [sys.executable, "-c", f"import samebits as sb\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("batch", range(10))
def test_random_programs_have_the_bits_of_the_interpreter(batch):
    for seed in range(8000 + 20 * batch, 8020 + 20 * batch):
        assert (
            programs.check_seed(seed, [*LOWERINGS, PORTABLE] if seed % 5 == 0 else LOWERINGS) == []
        )


@pytest.mark.parametrize("name", ["nested_loops", "long_integers"])
def test_programs_that_a_driver_has_miscompiled(name):
    """They are kept as text, since a seed's program changes with each new operation."""
    text = (Path(__file__).with_name("miscompiled") / f"{name}.txt").read_text()

    def digests(device):
        names = {"sb": sb, "sample": sample, "sample_indices": sample_indices}
        with sb.default_device(device):
            exec(text, names)
        sb.eval(names["outputs"])
        return [sb.digest(output) for output in names["outputs"]]

    for lowering in LOWERINGS:
        assert digests(lowering) == digests("reference")


def test_the_schedules_have_no_races():
    for seed in range(8200, 8300):
        assert programs.check_seed(seed, ["_sim:webgpu", "_sim:webgpu:32"], 70_001) == []


def test_float_primitives_agree_with_the_cpu():
    assert operands.find_faults(LOWERINGS, 0, 2**19) == []


@pytest.mark.parametrize("device", LOWERINGS)
def test_two_layers_of_gpt2_have_the_bits_of_the_interpreter(device):
    def digest(name):
        with sb.default_device(name):
            model = gpt2.seeded_model(gpt2.Config(vocab_size=1000, n_positions=8, n_layer=2))
            return sb.digest(model.logits(model.hidden(gpt2.seeded_tokens(model.config, 8))))

    assert digest(device) == digest("reference")


@pytest.mark.parametrize("kind", cases.KINDS)
def test_seeded_layers_have_the_bits_of_the_cpu(kind, tier):
    for seed in (0, 1, 2, 9):
        assert (
            cases.find_fault(kind, seed, 2**20, tier, ["webgpu", "_sim:webgpu:32"], "cpu") is None
        )


def test_soft_float_has_no_float_and_fast_has_the_drivers():
    x = sb.asarray([1.0, 2.0], device="_webgpu:soft-float")
    source = lambda: sb.explain(lambda x: sb.exp(x * x), x).kernels[0].source
    assert "<f32>" not in source()
    with sb.math("fast"):
        assert "exp2(" in source()
        assert "multiply_f32" not in source()


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "bfloat16"])
def test_threads_that_share_a_word_keep_each_others_elements(dtype):
    x = sample(1, (37, 1001), dtype)
    for function in (
        lambda x: x.T,
        lambda x: x[::-1, 1:],
        lambda x: x.max(1),
        lambda x: x[:, :1000],
    ):
        assert_as_on_the_cpu("webgpu", function, x)


def test_a_kernel_with_too_many_buffers_is_split():
    arrays = [sample(seed, (50,), "float32") for seed in range(70)]
    mixed = lambda *xs: sb.cumsum(sum(a * b for a, b in zip(xs, reversed(xs), strict=True)))
    for device in ("webgpu", PORTABLE):
        assert_as_on_the_cpu(device, mixed, *arrays)
        assert_as_on_the_cpu(device, lambda *xs: sb.concat(xs), *arrays)
    plan = sb.explain(mixed, *(sb.asarray(x, device=PORTABLE) for x in arrays))
    assert max(kernel.source.count("var<storage") for kernel in plan.kernels) <= 8


def test_a_loop_stays_whole_when_its_kernel_is_split():
    def looped(*xs):
        total = sb.fold(9, xs[0], lambda _, x: x * sum(xs[1:9]) + xs[9])
        return sum(xs[10:], total)

    assert_as_on_the_cpu(PORTABLE, looped, *(sample(seed, (50,), "int32") for seed in range(16)))


@pytest.mark.parametrize("dtype", ["int8", "float32", "int64"])
def test_a_loop_with_too_many_buffers_packs_them(dtype):
    def looped(*xs):
        step = lambda k, state: tuple(state[i - 1] + x[k] for i, x in enumerate(xs[12:]))
        return sb.stack(sb.fold(5, xs[:12], step))

    arrays = [sample(seed, (5 if seed >= 12 else 301,), dtype) for seed in range(24)]
    for device in ("webgpu", PORTABLE):
        assert_as_on_the_cpu(device, looped, *arrays)


def test_large_arrays_are_bound_in_windows_and_large_grids_are_folded():
    count = 2**25 + 2**20 + 1  # Over 128 MiB, and over 65,535 workgroups.
    x = sb.asarray(np.arange(count, dtype=np.int32), device=PORTABLE)
    y = x[::-1] * 3
    assert_same_bits(y, np.arange(count, dtype=np.int32)[::-1] * 3)
    places = [0, 2**25 - 1, 2**25, count - 1]
    assert y[sb.asarray(places, device=PORTABLE)].tolist() == [3 * (count - 1 - i) for i in places]


@pytest.mark.parametrize("device", ["webgpu", PORTABLE])
def test_long_folds_keep_under_the_cap_on_loops(device):
    x = sample(1, (2**21 + 3,), "float32")
    wide = lambda x: sb.broadcast_to(x[:300_000, None], (300_000, 40))
    assert_as_on_the_cpu(device, sb.sum, x)
    assert_as_on_the_cpu(device, sb.cumsum, x)
    assert_as_on_the_cpu(device, lambda x: x @ x, x)
    assert_as_on_the_cpu(device, lambda x: wide(x).max(0), x)
    assert_as_on_the_cpu(device, lambda x: sb.cumsum(x[:2_000_000].reshape(-1, 8), axis=0), x)
    start = sb.zeros(3, sb.int64, device=device)
    assert sb.fold(300_000, start, lambda k, total: total + k).tolist() == [sum(range(300_000))] * 3


@pytest.mark.parametrize("device", ["webgpu", PORTABLE])
def test_nested_loops_run_whole_or_are_refused_whatever_ran_before(device):
    def nest(counts, total):
        return sb.fold(counts[0], total, lambda _, t: nest(counts[1:], t)) if counts else total + 1

    steps = lambda *counts: int(nest(counts, sb.asarray(0, device=device)))
    assert [steps(3, 3, 3, 3), steps(4, 4, 4, 4), steps(2000, 2, 2, 2)] == [81, 256, 16000]
    for count in (2300, 2700, 3000, 4096):
        refusal = ""
        try:
            assert steps(count, 2, 2, 2) == 8 * count
        except sb.Error as error:
            refusal = str(error)
        assert not refusal or "allows 60000" in refusal


def test_a_loop_beyond_the_cap_is_refused():
    with pytest.raises(sb.Error, match=r"(?s)allows 60000.*Fix: "):
        sb.eval(sb.fold(10**8, sb.zeros(3, sb.int32, device=PORTABLE), lambda _, n: n + 1))


def test_float64_is_refused_at_the_call():
    x = sb.ones(3, device="webgpu")
    for make in (
        lambda: x.astype(sb.float64),
        lambda: sb.asarray(np.ones(3), device="webgpu"),
        lambda: sb.ones(3, sb.float64).to_device("webgpu"),
    ):
        with pytest.raises(TypeError, match=r"(?s)no float64.*Fix: "):
            make()
    assert float(x.sum()) == 3


def test_an_array_too_large_for_the_adapter_is_an_error_and_work_goes_on():
    with pytest.raises(MemoryError, match=r"(?s)too large for the adapter.*Fix: "):
        sb.eval(sb.arange(2**31, dtype=sb.uint32, device="webgpu") + 1)
    assert sb.arange(3, device="webgpu").tolist() == [0, 1, 2]


def test_threads_share_the_device():
    def work(seed):
        x = sb.asarray(np.arange(100, dtype=np.int32) + seed, device="webgpu")
        return [int(x[sb.asarray([i, 99], device="webgpu")].sum()) for i in range(30)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [
            [i + 99 + 2 * s for i in range(30)] for s in range(8)
        ]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        (["SAMEBITS_WGPU"], "wgpu-native is not available"),
        (["VK_ICD_FILENAMES", "VK_DRIVER_FILES"], "no adapter"),
    ],
)
def test_without_webgpu_everything_else_works(tmp_path, variables, cause):
    code = "print([d.name for d in sb.devices()], float(sb.ones(3).sum())); sb.Device('webgpu')"
    done = python(code, **dict.fromkeys(variables, str(tmp_path / "missing")))
    assert "webgpu" not in done.stdout
    assert done.stdout.endswith("3.0\n")
    assert cause in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Fix: ")


def describe(**environment):
    return python("print(sb.Device('webgpu').description)", **environment)


def test_the_option_forces_soft_float():
    assert describe(SAMEBITS_WEBGPU="soft-float").stdout.count(" soft-float") == 5
    assert "Fix: " in describe(SAMEBITS_WEBGPU="soft").stderr


def test_the_probe_is_cached_and_a_damaged_entry_is_probed_again(tmp_path):
    cached = lambda: describe(SAMEBITS_CACHE_DIR=str(tmp_path)).stdout
    found = cached()
    assert "add soft-float" not in found
    (entry,) = tmp_path.iterdir()
    whole = entry.read_text()
    entry.write_text(
        whole.replace("add native", "add soft-float").replace("add guarded", "add soft-float")
    )
    assert "add soft-float" in cached()
    entry.write_text(whole[:-20])
    assert cached() == found
    assert entry.read_text() == whole


def test_a_forked_child_gets_an_error_and_keeps_the_cpu():
    code = """
import os
x = sb.ones(3, device="webgpu") + 1
sb.eval(x)
if os.fork() == 0:
    try:
        print(x + 1)
    except sb.Error as error:
        print("forked" in str(error), float(sb.ones(3).sum()), flush=True)
    os._exit(0)
os.wait()
print(float(x.sum()))"""
    assert python(code).stdout == "True 3.0\n6.0\n"


def test_a_process_may_end_with_work_under_way():
    done = python("x = sb.ones((700, 700), device='webgpu'); sb.eval(sb.exp(x) @ x)")
    assert (done.returncode, done.stderr) == (0, "")


def test_running_out_of_memory_loses_no_array():
    if "llvmpipe" not in sb.Device("webgpu").description:
        pytest.skip("only a driver on the CPU is held to the process's limit")
    code = """
import resource, numpy as np
x, host, kept = sb.ones(9, device="webgpu") + 1, np.ones(3 << 20, np.float32), []
float((x + 1).sum())
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
try:
    while True:
        kept.append(sb.asarray(host, device="webgpu"))
except MemoryError as error:
    kept.clear()
    print(isinstance(error, sb.Error), float((x + 1).sum()))"""
    assert python(code).stdout == "True 27.0\n"


def test_bools_pass_through_workgroup_memory():
    a, b = sample(1, (40, 70), "bool"), sample(2, (70, 40), "int32")
    assert_as_on_the_cpu("webgpu", lambda a, b: a.astype(sb.uint32) @ b, a, b)


@pytest.mark.parametrize("name", LOWERINGS)
def test_an_index_from_a_long_chain_of_scalars_compiles(name):
    """Mesa 22 never finishes with this if it sees that the chain has only uniform operands."""
    table = sb.asarray(np.arange(1000, 2000, dtype=np.int32), device=name)
    index, expected = sb.full((3,), 1.5, device=name), np.float32(1.5)
    for step in range(16):
        index, expected = (x * 1.25 + (step + 0.5) for x in (index, expected))
    assert np.asarray(table[index.astype(sb.int64)]).tolist() == [1000 + int(expected)] * 3

"""Random programs on every device, against the reference interpreter, and that against NumPy."""

import random

import numpy as np
import oracle
import programs
import pytest
from conftest import require_device
from data import DTYPES
from recipes import RECIPES
from steps import INPUTS, function_named

import samebits as sb

CPUS = ("_cpu:avx2:1", "_cpu:avx512:1", "_cpu:avx2:3", "_cpu:avx512:2", "_cpu:avx512:7")
SIMULATOR_LIMIT = 70_001

# Public functions that compute nothing on a device.
NOT_OPERATIONS = {
    "from_dlpack",
    *("array", "asarray", "broadcast_shapes", "can_cast", "finfo", "iinfo", "isdtype"),
    *("result_type", "default_device", "devices", "digest", "eval", "explain", "jit", "load"),
    *("export", "math", "prove", "reset_peak_bytes", "save", "stats", "synchronize"),
    *("load_program", "pin_tuning", "set_memory_limit", "target_names", "tune", "tuning"),
    "use_stream",
    *("custom_vjp", "grad", "jvp", "stop_gradient", "value_and_grad", "vjp", "vmap"),
}
# A program's shapes are known before its data.
SHAPED_BY_DATA = {"nonzero", "unique_all", "unique_counts", "unique_inverse", "unique_values"}
# The programs have no complex arrays. These are in test_complex.py.
ON_COMPLEX = {"real", "imag", "conj", "conjugate", "make_complex"}


def assert_seeds_pass(seeds, device, limit=programs.LIMIT):
    for seed in seeds:
        if reports := programs.check_seed(seed, [device], limit):
            pytest.fail(reports[0], pytrace=False)


def available(name):
    try:
        return sb.Device(name)
    except sb.Error:
        return None


@pytest.mark.parametrize("batch", range(20))
def test_the_cpu_has_the_bits_of_the_interpreter(batch):
    name = CPUS[batch % len(CPUS)]
    device = available(name) or require_device(name.replace("avx512", "avx2"))
    assert_seeds_pass(range(100 * batch, 100 * batch + 100), device.name)


@pytest.mark.parametrize(
    ("device", "seeds"),
    [("_sim:sm_90", range(2000, 2200)), ("_sim:sm_80", range(2200, 2300))],
    ids=["sm_90", "sm_80"],
)
def test_gpu_schedules_have_no_races_and_the_bits_of_the_interpreter(device, seeds):
    assert_seeds_pass(seeds, device, SIMULATOR_LIMIT)


@pytest.mark.parametrize("name", ["cpu", "_sim:sm_90:1", "cuda"])
def test_programs_around_products_have_the_bits_of_the_interpreter(name, tier):
    device = require_device(name).name
    pool = sorted(RECIPES) + ["matmul", "nn.attention", "nn.conv2d"] * (len(RECIPES) // 3)
    for seed in range(7000, 7030):
        program = programs.generate(seed, limit=10_000, names=random.Random(seed).sample(pool, 4))
        fault = programs.find_fault(program, device)
        assert fault is None, f"{fault}\n{program}"


def test_cuda_has_the_bits_of_the_interpreter():
    assert_seeds_pass(range(3000, 3500), require_device("cuda").name)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_ptxas_assembles_the_kernels(architecture, assemble):
    plans = (programs.generate(seed).explain(f"_sim:{architecture}") for seed in range(4000, 4040))
    sources = {kernel.source for plan in plans for kernel in plan.kernels}
    assert len(sources) >= 40
    for source in sorted(sources):
        assemble(source, architecture)


def test_the_interpreter_agrees_with_numpy_on_random_programs():
    assert_seeds_pass(range(5000, 5500), "numpy", SIMULATOR_LIMIT)


@pytest.mark.parametrize("name", sorted(RECIPES))
def test_the_interpreter_agrees_with_numpy_on(name):
    for seed in range(20):
        program = programs.generate(seed, limit=3000, names=[name])
        fault = oracle.find_fault(program)
        assert fault is None, f"{fault}\n{program}"


def test_every_public_operation_has_a_recipe_and_an_oracle():
    covered = set(map(function_named, RECIPES))
    for module in (sb, sb.bits, sb.linalg, sb.nn, sb.random):
        for name in set(module.__all__) - NOT_OPERATIONS - SHAPED_BY_DATA - ON_COMPLEX:
            member = getattr(module, name)
            if callable(member) and not isinstance(member, type):
                assert member in covered, name
    assert set(oracle.EXPECTED) == set(RECIPES)


def test_the_programs_reach_every_operation_dtype_and_class_of_size():
    steps = [step for seed in range(2000) for step in programs.generate(seed).steps]
    assert {step.name for step in steps} == {*RECIPES, *INPUTS}
    assert {step.result.dtype for step in steps} == set(DTYPES)
    assert {0, 1, 2, 13, 64, 257, 8193, 65537} <= {n for step in steps for n in step.result.shape}
    inner = {step.args[0].shape[-1] for step in steps if step.name == "matmul"}
    assert any(256 < k <= 8192 for k in inner)
    assert any(k > 8192 for k in inner)


def test_a_step_that_no_array_could_hold_is_drawn_again():
    steps = programs.generate(128659).steps
    assert 0 < max(np.prod(step.result.shape) for step in steps) <= programs.LIMIT


def test_a_wrong_operation_is_found_and_shrunk_to_one_step(monkeypatch):
    monkeypatch.setattr(sb, "ceil", sb.floor)
    names = ["add", "exp", "ceil", "flip", "sum"]
    program = programs.generate(1, sizes=[9, 5, 2, 2], names=names)
    text = programs.report(1, 0, program, "numpy", programs.find_fault(program, "numpy"))
    operations = [line for line in text.splitlines() if " = sb." in line and "sample" not in line]
    assert len(operations) == 1
    assert "sb.ceil(" in operations[0]


def test_the_oracle_notices_one_wrong_bit_of_a_sum_and_three_ulps_of_a_sine():
    x = np.linspace(0.1, 3, 1000, dtype=np.float32)
    in_order = oracle.EXPECTED["sum"](x, None, False)
    assert oracle.difference(np.nextafter(in_order, np.float32(0)), in_order)
    near = oracle.EXPECTED["sin"](x)
    rounded = near.value.astype(np.float32)
    assert near.difference(rounded) is None
    assert near.difference((rounded.view(np.int32) + 3).view(np.float32))

"""Measures rows for one library. run.py starts it, and writes it the name of each row.

It answers with a line of JSON once the row is compiled and checked, waits for another line, which
says that the device is its alone, and answers again with the times. On a CPU it gives up its turn
in the same way between batches.
"""

import dataclasses
import functools
import itertools
import json
import math
import os
import signal
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from libraries import PEERS, Library, NumPy, Samebits
from workloads import Array, Input, Workload, workloads

Result = dict[str, Any]

BATCHES = 7
BATCH_SECONDS = 0.02
# Tensor cores take a GPU to its power limit, where its clocks swing. Such a batch evens that out.
LONG_BATCH_SECONDS = 0.1
# Under Vulkan, a GPU that was idle takes this long to raise its clocks.
WARM_SECONDS = 0.4
# How many elements of a row are computed in float64: at each end if it is separable, else in all.
PART_ELEMENTS = 2**18
WHOLE_ELEMENTS = 2**25


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def wait_until_idle() -> None:
    """A library's threads may spin on every core after its work, for about 0.1 s."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def time_calls(
    library: Library,
    call: Callable[[], Array],
    warm_seconds: float = 0,
    pause: Callable[[], None] | None = None,
    batch_seconds: float = BATCH_SECONDS,
) -> float:
    """Microseconds a call: the median of batches of back-to-back calls, with one wait a batch."""

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count - 1):
            call()
        library.wait(call())
        return (time.perf_counter() - start) / count

    start = time.perf_counter()
    batch(2)
    while time.perf_counter() - start < warm_seconds:
        batch(16)
    count = max(3, round(batch_seconds / batch(2)))
    times = []
    for _ in range(BATCHES):
        if pause:
            pause()
            batch(count // 3)  # Refills the caches, and wakes the threads.
        times.append(batch(count))
    return 1e6 * statistics.median(times)


def relative_error(
    library: Library, workload: Workload, inputs: list[Array], result: Array
) -> float:
    """The distance from float64, as a relative norm. Integers are right (0) or wrong (infinity)."""
    host = [library.to_numpy(x) for x in inputs]
    wide = [
        x.astype(np.float64) if spec.limit is None and spec.widen else x
        for x, spec in zip(host, workload.inputs, strict=True)
    ]
    expected, actual = workload.program(NumPy(), *wide), library.to_numpy(result)
    if actual.shape != expected.shape:
        return math.inf
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    return float(np.linalg.norm(np.ravel(actual - expected)) / np.linalg.norm(np.ravel(expected)))


def cut_to(x: Array, axis: int, start: int, stop: int) -> Array:
    return x[(slice(None),) * axis + (slice(start, stop),)]


def check(library: Library, workload: Workload, inputs: list[Array], result: Array) -> float:
    """The largest error on the first and last rows of the result. A result that cannot be cut is
    checked whole or, if that is too slow, computed again for the first rows of the inputs."""
    cut = [spec for spec in workload.inputs if spec.axis is not None]
    length = cut[0].shape[cut[0].axis or 0]
    row_elements = max(math.prod(cut[0].shape) // length, 1024 if workload.separable else 1)

    def part(start: int, stop: int) -> list[Array]:
        return [
            x if spec.axis is None else cut_to(x, spec.axis, start, stop)
            for x, spec in zip(inputs, workload.inputs, strict=True)
        ]

    if not workload.separable:
        if length > WHOLE_ELEMENTS // row_elements:
            inputs = part(0, max(WHOLE_ELEMENTS // row_elements // 4, 1))
            result = workload.program(library, *inputs)
        return relative_error(library, workload, inputs, result)

    rows = result.shape[workload.axis]
    count = min(rows, max(1 if row_elements > PART_ELEMENTS else 8, PART_ELEMENTS // row_elements))
    halo = length - rows
    errors = [
        relative_error(
            library,
            workload,
            part(at, at + count + halo),
            cut_to(result, workload.axis, at, at + count),
        )
        for at in (0, rows - count)
    ]
    return float(np.max(errors))


def tolerance(library: Library, workload: Workload) -> float:
    if any(spec.dtype == "bfloat16" for spec in workload.inputs):
        return 1e-2
    if workload.uses_tensor_cores(library.device):
        return 2e-3
    # Some peers add long rows from left to right.
    return 1e-5 if isinstance(library, Samebits) else 2e-4


def footprint(sb: Any, call: Callable[[], Array], inputs: list[Array]) -> Result:
    """The kernels of one call, and its peak memory over that of its inputs and its result."""
    sb.synchronize()
    sb._core.reset_peak_bytes()
    before = sb.stats()
    result = call()
    sb.synchronize()
    after = sb.stats()
    held = sum(x.nbytes for x in inputs)
    peak = held + after["peak_bytes"] - before["bytes_in_use"]
    return {
        "kernels": after["launched"] - before["launched"],
        "memory": peak / (held + result.nbytes),
    }


def measure_workload(
    library: Library,
    workload: Workload,
    is_checked: bool,
    device: str,
    take_turn: Callable[[], None],
) -> Result:
    inputs = [library.random(spec, seed) for seed, spec in enumerate(workload.inputs)]
    if workload.inputs[-1].is_filter:
        inputs[-1] = library.lay_out_filter(inputs[-1])
    library.wait(inputs[-1])
    compiled = library.compile(lambda *arrays: workload.program(library, *arrays))
    call = lambda: compiled(*inputs)
    first = seconds(lambda: library.wait(call()))
    error = check(library, workload, inputs, call()) if is_checked else 0
    if not error <= tolerance(library, workload):
        return {"failure": f"the result is wrong: its relative error is {error:.3g}"}
    take_turn()
    warm_seconds = WARM_SECONDS if device.startswith("webgpu") else 0
    pause = take_turn if device == "cpu" else None
    batch_seconds = LONG_BATCH_SECONDS if workload.uses_tensor_cores(device) else BATCH_SECONDS
    result = {
        "us": time_calls(library, call, warm_seconds, pause, batch_seconds),
        "first_call_ms": 1e3 * first,
    }
    if is_checked:
        result["error"] = error
    if isinstance(library, Samebits):
        result |= footprint(library.sb, call, inputs)
    return result


def small_array(library: Samebits) -> Array:
    """1,024 elements, on a device that has already run a kernel."""
    x = library.sb.asarray(np.linspace(1, 2, 1024, dtype=np.float32), device=library.device)
    np.asarray(-x)
    return x


def measure_first_call(library: Samebits) -> Result:
    """From building a small fused kernel's graph to holding its result, over distinct kernels."""
    sb, x = library.sb, small_array(library)
    functions = (sb.exp, sb.tanh, sb.sqrt, sb.log, sb.abs)
    combiners = (sb.add, sb.multiply, sb.maximum)

    def first_call(function: Callable[..., Array], combine: Callable[..., Array]) -> float:
        compiled = sb.stats()["compiled"]
        elapsed = seconds(lambda: np.asarray(combine(function(x * 2 + 1), x)))
        if sb.stats()["compiled"] != compiled + 1:
            raise RuntimeError("the call did not compile exactly one kernel")
        return 1e3 * elapsed

    times = list(itertools.starmap(first_call, itertools.product(functions, combiners)))
    return {"median_ms": statistics.median(times), "slowest_ms": max(times)}


def measure_small_call(library: Samebits) -> Result:
    sb, x = library.sb, small_array(library)
    traced = library.compile(lambda x: x + 1)
    return {
        "lazy_us": time_calls(library, lambda: sb.eval(x + 1)),
        "jit_us": time_calls(library, lambda: traced(x)),
    }


def measure_chain(library: Samebits) -> Result:
    """Seconds for chains of dependent operations, with no `eval` on the way."""
    start = small_array(library)

    def chain(x: Array, operations: int) -> np.ndarray:
        for _ in range(operations // 2):
            x = x * 0.999999 + 0.5
        return np.asarray(x)

    if not np.array_equal(chain(start, 10_000), chain(np.asarray(start), 10_000)):
        return {"failure": "the result differs from NumPy's"}
    return {
        f"{operations}_operations_s": seconds(lambda n=operations: chain(start, n))  # type: ignore[misc]
        for operations in (10_000, 100_000, 300_000, 1_000_000)
    }


def measure_replay(library: Samebits) -> Result:
    """The time of a 512^3 product in "tensor" over its time in "exact", by dtype."""
    product = library.compile(lambda a, b: a @ b)

    def ratio(dtype: str) -> float:
        a, b = (library.random(Input((512, 512), dtype), seed) for seed in range(2))
        exact = time_calls(library, lambda: product(a, b))
        with library.math("tensor"):
            return time_calls(library, lambda: product(a, b)) / exact

    return {dtype: ratio(dtype) for dtype in ("float32", "bfloat16", "float16")}


OVERHEADS = {
    "replay": measure_replay,
    "first_call": measure_first_call,
    "small_call": measure_small_call,
    "chain": measure_chain,
}


def main(name: str, device: str, shrink: str, tier: str, limit: str) -> None:
    # Whatever the libraries print goes to stderr.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    make_library = functools.cache(lambda: PEERS.get(name, Samebits)(device))
    gpu = device.startswith(("cuda", "webgpu"))

    def take_turn() -> None:
        make_library().release_memory()
        wait_until_idle()
        print("{}", file=answers, flush=True)
        signal.alarm(0)
        input()
        signal.alarm(int(limit))

    def measure(row: str) -> Result:
        library = make_library()
        if row in OVERHEADS and isinstance(library, Samebits):
            take_turn()
            return OVERHEADS[row](library)
        program, _, shape = row.partition("/")
        workload = workloads(gpu, int(shrink), shape)[program]
        workload = dataclasses.replace(workload, tier=tier or workload.tier)
        # The usual shape shows that a peer is given the right program.
        is_checked = isinstance(library, Samebits) or not shape
        with library.math(workload.tier):
            result = measure_workload(library, workload, is_checked, device, take_turn)
        library.release_memory()
        if not gpu:
            wait_until_idle()  # Another library's turn comes next.
        return result | {"version": library.version}

    while row := sys.stdin.readline().strip():
        signal.alarm(int(limit))
        try:
            result = measure(row)
        except Exception as error:
            result = {"failure": f"{type(error).__name__}: {error}"}
        signal.alarm(0)
        print(json.dumps(result), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Threads, the GIL, fork, floating-point flags, and the start and end of a process."""

import os
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs
import pytest
from data import assert_same_bits, sample

import samebits as sb


def run_python(source, **environment):
    """The output of a new interpreter, which must end cleanly and print nothing to stderr."""
    result = subprocess.run(
        [sys.executable, "-c", "import samebits as sb\n" + textwrap.dedent(source)],
        env={**os.environ, "PYTHONPATH": str(Path(sb.__file__).parents[1]), **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.strip()


def test_threads_run_random_programs_at_once():
    check = lambda seed: programs.check_seed(seed, ["cpu"], limit=20_000)
    with ThreadPoolExecutor(6) as pool:
        assert not any(pool.map(check, [6000 + i // 2 for i in range(120)]))


def test_threads_share_a_pending_array_and_a_jitted_function():
    host = sample(1, (300, 300), "float32")
    shared, function = sb.nn.softmax(sb.asarray(host)), sb.jit(lambda x, k: (x * k).sum(0))
    start = threading.Barrier(6)

    def work(k):
        start.wait()
        return [function(shared, k % 2) for _ in range(20)][-1]

    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(work, range(6)))
    for k, result in enumerate(results):
        assert_same_bits(
            result, function(sb.nn.softmax(sb.asarray(host, device="reference")), k % 2)
        )


def test_the_default_device_belongs_to_one_thread():
    with sb.default_device("reference"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: sb.ones(1).device).result() == "cpu"


@pytest.mark.parametrize("read", ["sb.eval", "sb.digest", "float", "sb.jit(sb.negative)"])
def test_other_threads_run_while_one_computes(read):
    # The work would take many seconds. Only a thread that runs meanwhile can see it half done.
    source = f"""
        import os, threading
        first = x = sb.eye(1024, device="cpu")
        sb.eval(first)
        for _ in range(2000):
            x = x @ first
        x, before = x.sum(), sb.stats()["launched"]
        def watch():
            while (launched := sb.stats()["launched"] - before) == 0:
                pass
            print(launched < 2000, flush=True)
            os._exit(0)
        threading.Thread(target=watch).start()
        {read}(x)
    """
    assert run_python(source, SAMEBITS_THREADS="1") == "True"


def test_a_child_computes_after_fork_while_other_threads_work():
    source = """
        import os, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        work = lambda n: sb.digest(sb.nn.softmax(sb.arange(n * 512.0).reshape(n, 512)))
        expected, stop = work(999), threading.Event()
        def churn():
            while not stop.is_set():
                work(500)
        thread = threading.Thread(target=churn)
        thread.start()
        for k in range(8):
            if (child := os.fork()) == 0:
                os._exit(work(999) != expected or int(sb.arange(5 + k).max()) != 4 + k)
            assert os.waitpid(child, 0)[1] == 0
        stop.set()
    """
    run_python(source, SAMEBITS_THREADS="3")


def test_the_process_ends_cleanly_with_live_arrays_and_a_busy_daemon_thread():
    source = """
        import threading
        function, x, started = sb.jit(lambda x: x + 1), sb.ones(1000), threading.Event()
        def churn():
            while True:
                sb.eval(function(x) * 2)
                started.set()
        threading.Thread(target=churn, daemon=True).start()
        started.wait()
    """
    run_python(source)


def test_flush_to_zero_and_the_rounding_mode_change_no_bits():
    source = """
        import ctypes, ctypes.util, struct
        libm = ctypes.CDLL(ctypes.util.find_library("m"))
        def work():
            x = [sb.asarray([1e-40, 0.1, 3.0], device=device) for device in ("cpu", "reference")]
            return [(sb.digest(y * 0.3 + 1e-41), y.tolist()) for y in x]
        expected = work()
        state = ctypes.create_string_buffer(32)
        libm.fegetenv(state)
        struct.pack_into("I", state, 28, 0x1F80 | 0x8040 | 0x6000)  # MXCSR: FTZ, DAZ, toward zero.
        libm.fesetenv(state)
        print(work() == expected)
    """
    assert run_python(source) == "True"


def test_without_ml_dtypes_bfloat16_reads_as_float32():
    source = """
        import sys, numpy as np
        sys.modules["ml_dtypes"] = None
        print(repr(np.asarray(sb.asarray([1.5], dtype="bfloat16"))))
    """
    assert run_python(source) == "array([1.5], dtype=float32)"


def test_the_environment_chooses_the_default_device():
    assert run_python("print(sb.ones(1).device)", SAMEBITS_DEVICE="reference") == "reference"


def test_a_long_chain_neither_recurses_nor_stays_pending():
    x = sb.asarray([0])
    for _ in range(100_000):
        x = x + 1
    assert x.item() == 100_000

"""What embedding costs: the library's size, a first result, and a jitted call.

python bench/overhead.py BUILD_FOLDER
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import samebits as sb


def median_seconds(work: Callable[[], object], calls: int, batches: int = 51) -> float:
    times = []
    for _ in range(batches):
        start = time.perf_counter()
        for _ in range(calls):
            work()
        sb.synchronize()
        times.append((time.perf_counter() - start) / calls)
    return statistics.median(times)


def print_sizes(build: Path) -> None:
    with tempfile.TemporaryDirectory() as prefix:
        install = ["cmake", "--install", str(build), "--prefix", prefix, "--strip"]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        for path in sorted(Path(prefix).rglob("*")):
            if path.is_file() and path.name in ("libsamebits.a", "samebits"):
                print(f"{path.name}, installed and stripped: {path.stat().st_size / 1e6:.1f} MB")


def chain(x: sb.Array) -> sb.Array:
    """Twenty kernels, which CUDA replays as one graph."""
    for _ in range(20):
        x = sb.cumulative_sum(x, axis=0).T
    return x


def main(build: Path) -> None:
    program = build / "overhead"
    if (build / "cmake_install.cmake").exists():
        print_sizes(build)
    process = median_seconds(lambda: subprocess.run([program, "once"], check=True), 1)
    print(f"a process with one CPU result, start to end: {1e3 * process:.1f} ms")
    for device in sb.devices():
        if device.name not in ("cpu", "cuda"):
            continue
        environment = os.environ | {"SAMEBITS_DEVICE": device.name}
        native = subprocess.check_output([program], env=environment, text=True).strip()
        print(f"{device}: a call from C++: {native} µs")
        x = sb.ones((32, 32), device=device) * 1
        sb.eval(x)
        for name, function in (("a call", lambda x: x * 2 + 1), ("twenty kernels", chain)):
            jitted = sb.jit(function)
            seconds = median_seconds(lambda: jitted(x), 500)  # noqa: B023
            print(f"{device}: {name} from Python: {1e6 * seconds:.2f} µs")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Times samebits beside its peers. docs/performance.md gives the method.

Example: python bench/run.py --device cuda --rows softmax,cumsum --peers compile,jax
"""

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from libraries import PEERS
from measure import OVERHEADS, Result
from shapes import SHAPES
from workloads import workloads

# Results by row, for each column: "samebits", a peer, LATE_LOADS or SOFT_FLOAT.
Columns = dict[str, dict[str, Result]]

# samebits without its load scheduler. As a row, it asks for that column.
LATE_LOADS = "late_loads"
# Likewise, WebGPU without its driver's arithmetic.
SOFT_FLOAT = "soft_float"
TOO_SLOW = "it took longer than --limit"
WORKLOADS = list(workloads(gpu=True))
# Those that the geometric mean is taken over.
TABLE = WORKLOADS[: WORKLOADS.index("sort")]
ROWS = [*WORKLOADS, *OVERHEADS, LATE_LOADS, SOFT_FLOAT]
# What each kind of device runs by default.
DEFAULT_PEERS = {
    "cpu": ["numpy", "eager", "compile", "jax"],
    "cuda": ["eager", "compile", "jax"],
    "webgpu": ["cuda"],
}
DEFAULT_ROWS = {"webgpu": WORKLOADS[: WORKLOADS.index("matmul_f32")]}


class Worker:
    """A process of one library, so that no other's threads or memory are in its way and a crash
    costs one row."""

    def __init__(self, column: str, options: argparse.Namespace) -> None:
        self.column = column
        self.environment = dict(os.environ)
        if column not in PEERS:
            self.environment["CUDA_CACHE_DISABLE"] = "1"
        if column == LATE_LOADS:
            debug = [os.environ.get("SAMEBITS_DEBUG"), "late-loads"]
            self.environment["SAMEBITS_DEBUG"] = ",".join(filter(None, debug))
        if column == SOFT_FLOAT:
            self.environment["SAMEBITS_WEBGPU"] = "soft-float"
        script = str(Path(__file__).with_name("measure.py"))
        arguments = [column, options.device, str(options.shrink), options.math, str(options.limit)]
        self.command = [sys.executable, script, *arguments]
        self.process: Any = None

    def tell(self, line: str) -> None:
        pipe = subprocess.PIPE
        self.process = self.process or subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, env=self.environment, bufsize=0
        )
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(f"{line}\n".encode())

    def answer(self) -> Result:
        line = self.process.stdout.readline()
        if line:
            result: Result = json.loads(line)
        elif (status := self.process.wait()) == -signal.SIGALRM:
            result = {"failure": TOO_SLOW}
        else:
            result = {"failure": f"the process ended with status {status}"}
        if "failure" in result:
            self.close()  # The device may be unusable now.
        return result

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


def measure(wanted: dict[str, list[str]], options: argparse.Namespace) -> Columns:
    """The rows of each column. On a CPU with one job, the columns take turns at a row's batches,
    so that drift treats them alike. On a GPU, idle libraries would hold on to its memory."""
    if options.jobs > 1 or options.device != "cpu":
        return {column: measure_column(column, rows, options) for column, rows in wanted.items()}
    workers = {column: Worker(column, options) for column in wanted}
    columns: Columns = {column: {} for column in wanted}
    for row in wanted["samebits"]:
        batch = [(workers[column], row) for column in wanted if row in wanted[column]]
        for (worker, _), result in zip(batch, measure_in_turns(batch), strict=True):
            columns[worker.column][row] = result
    for worker in workers.values():
        worker.close()
    return columns


def measure_column(column: str, rows: list[str], options: argparse.Namespace) -> dict[str, Result]:
    results = measure_together(column, rows, options, options.jobs)
    if options.jobs == 1:
        return results
    # The other jobs may have taken the memory.
    failed = [row for row in rows if results[row].get("failure") not in (None, TOO_SLOW)]
    return results | measure_together(column, failed, options, 1)


def measure_together(
    column: str, rows: list[str], options: argparse.Namespace, jobs: int
) -> dict[str, Result]:
    workers = [Worker(column, options) for _ in range(jobs)]
    results: dict[str, Result] = {}
    for first in range(0, len(rows), len(workers)):
        batch = list(zip(workers, rows[first:], strict=False))
        results |= zip(rows[first:], measure_in_turns(batch), strict=False)
    for worker in workers:
        worker.close()
    return results


def measure_in_turns(batch: list[tuple[Worker, str]]) -> list[Result]:
    """The workers compile and check their rows at once, and then take turns to time them."""
    for worker, row in batch:
        worker.tell(row)
    results = [worker.answer() for worker, _ in batch]
    while not all(results):
        for place, (worker, _) in enumerate(batch):
            if not results[place]:
                worker.tell("go")
                results[place] = worker.answer()
    for (worker, row), result in zip(batch, results, strict=True):
        print(f"{worker.column} {row}: {summary(result)}", file=sys.stderr, flush=True)
    return results


def summary(result: Result) -> str:
    if "failure" in result:
        return f"FAILED: {result['failure'][:400]}"
    if "us" in result:
        return f"{result['us']:.1f} us"
    return ", ".join(f"{name} {value:.3g}" for name, value in result.items())


def ratios(columns: Columns, others: Iterable[str]) -> dict[str, float]:
    """For each row, the best time among the other columns over ours."""
    found = {}
    for row, ours in columns["samebits"].items():
        theirs = [columns[name][row] for name in others if row in columns.get(name, {})]
        times = [result["us"] for result in theirs if "us" in result]
        if times and "us" in ours:
            found[row] = min(times) / ours["us"]
    return found


def report(columns: Columns, device: str) -> Result:
    speed, scheduler = ratios(columns, PEERS), ratios(columns, [LATE_LOADS])
    mean = lambda values: statistics.geometric_mean(values) if values else None
    return {
        "device": device,
        "results": columns,
        "speed": speed,
        "geometric_mean": mean([speed[row] for row in TABLE if row in speed]),
        "load_scheduler": scheduler,
        "load_scheduler_geometric_mean": mean(scheduler.values()),
    }


def print_table(found: Result) -> None:
    columns: Columns = found["results"]
    ours = columns["samebits"]
    timed = [name for name in columns if name != LATE_LOADS]

    def line(first: str, cells: Iterable[str]) -> None:
        print(f"{first:<22}" + "".join(f"{cell:>11}" for cell in cells))

    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    print(f"Microseconds on {found['device']}. speed: the best peer's time over ours. loads: our")
    print("time without the load scheduler over ours. memory: peak over inputs plus outputs.\n")
    line("", [*timed, "speed", "loads", "memory", "kernels", "first ms"])
    for row in (row for row in ours if row not in OVERHEADS):
        times = [cell(columns[name][row].get("us"), ".0f") for name in timed]
        gains = [cell(found[key].get(row), ".2f") for key in ("speed", "load_scheduler")]
        forms = {"memory": ".3f", "kernels": "d", "first_call_ms": ".0f"}
        line(row, times + gains + [cell(ours[row].get(key), form) for key, form in forms.items()])
    means = [cell(found[key], ".2f") for key in ("geometric_mean", "load_scheduler_geometric_mean")]
    line("geometric mean", [""] * len(timed) + means)
    print()
    for name, results in columns.items():
        for row, result in results.items():
            if row in OVERHEADS or "failure" in result:
                print(f"{name} {row}: {summary(result)}")


def names_among(known: list[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if text == "all":
            return known
        names = [] if text == "none" else list(dict.fromkeys(text.split(",")))
        for name in names:
            if name not in known:
                raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(known)}")
        return names

    return parse


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="cpu", help="cpu (the default), cuda[:n] or webgpu[:n]")
    add(
        "--math",
        default="",
        choices=("exact", "tensor", "fast"),
        help="in place of each row's tier",
    )
    add("--rows", type=names_among(ROWS), help=f"some of {', '.join(ROWS)}")
    add(
        "--shapes",
        type=names_among(["usual", *SHAPES]),
        default=["usual"],
        help=f"some of usual (the default), {', '.join(SHAPES)}; or all",
    )
    add(
        "--jobs",
        type=int,
        default=1,
        choices=range(1, 65),
        metavar="N",
        help="compile N rows at once",
    )
    add(
        "--limit",
        type=int,
        default=300,
        choices=range(1, 3601),
        metavar="SECONDS",
        help="give up a row that takes longer to prepare or to time (default 300)",
    )
    add("--peers", type=names_among(list(PEERS)), help=f"none, or some of {', '.join(PEERS)}")
    add(
        "--json",
        metavar="FILE",
        nargs="?",
        const="-",
        help="write all results; by default to stdout",
    )
    add(
        "--shrink",
        type=int,
        default=1,
        choices=(1, 2, 4, 8, 16),
        help="smaller inputs, for a quick try",
    )
    options = parser.parse_args()
    kind = options.device.partition(":")[0]
    peers = DEFAULT_PEERS.get(kind, []) if options.peers is None else options.peers
    rows = DEFAULT_ROWS.get(kind, ROWS[:-1]) if options.rows is None else options.rows

    timed = [row for row in rows if row in WORKLOADS]
    overheads = [row for row in rows if row in OVERHEADS]
    for variant in (LATE_LOADS, SOFT_FLOAT):
        if variant in rows:
            timed = timed or DEFAULT_ROWS.get(kind, WORKLOADS)
            peers = [variant, *peers]
    timed = [f"{row}/{shape}".removesuffix("/usual") for shape in options.shapes for row in timed]
    columns = measure({"samebits": timed + overheads} | dict.fromkeys(peers, timed), options)

    found = report(columns, options.device)
    if options.json == "-":
        print(json.dumps(found, indent=1))
    else:
        print_table(found)
        if options.json:
            Path(options.json).write_text(json.dumps(found, indent=1))
    return any("failure" in result for column in columns.values() for result in column.values())


if __name__ == "__main__":
    sys.exit(int(main()))

"""Times samebits beside its peers. docs/benchmarks.md gives the method.

Example: python bench/run.py --device cuda --rows softmax,cumsum --peers compile,jax
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from libraries import PEERS
from measure import OVERHEADS, Result
from workloads import workloads

# Results by row, for each column: "samebits", a peer, LATE_LOADS or SOFT_FLOAT.
Columns = dict[str, dict[str, Result]]

# samebits without its load scheduler. As a row, it asks for that column.
LATE_LOADS = "late_loads"
# Likewise, WebGPU without its driver's arithmetic.
SOFT_FLOAT = "soft_float"
WORKLOADS = list(workloads(gpu=True))
ROWS = [*WORKLOADS, *OVERHEADS, LATE_LOADS, SOFT_FLOAT]
# What each kind of device runs by default.
DEFAULT_PEERS = {
    "cpu": ["numpy", "eager", "compile", "jax"],
    "cuda": ["eager", "compile", "jax"],
    "webgpu": ["cuda"],
}
DEFAULT_ROWS = {"webgpu": WORKLOADS[: WORKLOADS.index("matmul_f32")]}


def measure(column: str, rows: list[str], options: argparse.Namespace) -> dict[str, Result]:
    """Each library has a process of its own, so that no other's threads or memory are in its way
    and a crash costs one row."""
    environment = dict(os.environ)
    if column not in PEERS:
        environment["CUDA_CACHE_DISABLE"] = "1"
    if column == LATE_LOADS:
        debug = [environment.get("SAMEBITS_DEBUG"), "late-loads"]
        environment["SAMEBITS_DEBUG"] = ",".join(filter(None, debug))
    if column == SOFT_FLOAT:
        environment["SAMEBITS_WEBGPU"] = "soft-float"
    script = Path(__file__).with_name("measure.py")
    command = [
        sys.executable,
        str(script),
        column,
        options.device,
        str(options.shrink),
        options.math,
    ]

    results: dict[str, Result] = {}

    def record(result: Result) -> None:
        row = rows[len(results)]
        results[row] = result
        print(f"{column} {row}: {summary(result)}", file=sys.stderr, flush=True)

    while len(results) < len(rows):
        left = rows[len(results) :]
        with subprocess.Popen([*command, *left], stdout=subprocess.PIPE, env=environment) as child:
            for line in child.stdout or ():
                record(json.loads(line))
        if child.returncode != 0 and len(results) < len(rows):
            record({"failure": f"the process ended with status {child.returncode}"})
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
        "geometric_mean": mean(speed.values()),
        "load_scheduler": scheduler,
        "load_scheduler_geometric_mean": mean(scheduler.values()),
    }


def print_table(found: Result) -> None:
    columns: Columns = found["results"]
    ours = columns["samebits"]
    timed = [name for name in columns if name != LATE_LOADS]

    def line(first: str, cells: Iterable[str]) -> None:
        print(f"{first:<15}" + "".join(f"{cell:>11}" for cell in cells))

    def cell(value: float | None, form: str) -> str:
        return "-" if value is None else format(value, form)

    print(f"Microseconds on {found['device']}. speed: the best peer's time over ours. loads: our")
    print("time without the load scheduler over ours. memory: peak over inputs plus outputs.\n")
    line("", [*timed, "speed", "loads", "memory", "kernels", "first ms"])
    for row in (row for row in ours if row in WORKLOADS):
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
    columns = {"samebits": measure("samebits", timed + overheads, options)}
    columns |= {name: measure(name, timed, options) for name in peers}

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

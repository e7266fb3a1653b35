"""Exported programs in headless Chromium. One visit runs every case, and the tests judge them."""

import json
import runpy
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from chromium import Site, add_random_program
from data import DTYPES, sample

import samebits as sb

EXAMPLE = runpy.run_path(str(Path(__file__).resolve().parents[2] / "examples/browser/paint.py"))
TITLE = '<img src="x"> & </script>'
SEEDS = range(8000, 8024)
WINDOW = 2**25  # In float32 elements.
# Every length up to the long form, and those around its stripes and blocks.
LENGTHS = [*range(330), *range(990, 1100), *range(2020, 2060), 100_000]

Visit = tuple[Site, dict[str, Any]]


def floats(*shape: int) -> Any:
    return sample(len(shape), shape, "float32")


def chain(x: sb.Array) -> list[sb.Array]:
    """More launches than one batch has, each with a temporary of its own."""
    for _ in range(80):
        x = sb.cumulative_sum(x, axis=1).T
    return [x]


def two_windows(indices: sb.Array) -> list[sb.Array]:
    """The outputs are small, but the scan between them is stored."""
    return [sb.cumulative_sum(sb.ones((WINDOW // 16 + 64, 8), dtype=sb.int64), axis=1)[indices]]


def is_normalized(x: sb.Array) -> list[sb.Array]:
    """The same on any device, however it rounds."""
    return [abs(sb.nn.softmax(sb.tanh(x @ x)).sum(axis=1) - 1) < 1e-3]


def in_tier(tier: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arrays: sb.Array) -> Any:
        with sb.math(tier):
            return function(*arrays)

    return call


PROGRAMS: dict[str, tuple[Any, ...]] = {
    "map": (
        lambda x: [sb.exp(x) / 3, x.astype(sb.float16), x > 0],
        sample(0, (999,), "float32", "special"),
    ),
    "row": (lambda x: [sb.nn.softmax(x)], floats(5, 24)),
    "split-row": (lambda x: [x.sum()], floats(200_000)),
    "scan": (lambda x: [sb.cumulative_sum(x, axis=1)], floats(40, 100)),
    "split-scan": (lambda x: [sb.cumulative_sum(x)], floats(70_001)),
    "product": (lambda a, b: [sb.nn.relu(a @ b)], floats(70, 300), floats(300, 66)),
    "tensor": (in_tier("tensor", lambda a: [a @ a]), sample(0, (16, 16), "bfloat16")),
    "fast": (in_tier("fast", is_normalized), floats(6, 6)),
    "attention": (lambda q: [sb.nn.attention(q, q, q, causal=True)], floats(1, 2, 40, 16)),
    "loop": (lambda x: [sb.fold(9, x, lambda k, z: sb.where(z < 2, z * z + x, z))], floats(50)),
    "packed-loop": (
        lambda *xs: list(sb.fold(3, xs, lambda k, s: tuple(s[i - 1] + xs[i][k] for i in range(9)))),
        *(sample(seed, (7,), "int16") for seed in range(9)),
    ),
    "no-kernels": (
        lambda x, unused: [x, x.reshape(3, 1), x[:0]],
        sample(0, (3,), "int8"),
        floats(2),
    ),
    "complex": (lambda z: [z * z + 1j, z.imag], floats(5, 2).view(np.complex64)),
    "no-elements": (lambda x: [x + 1], floats(0, 2)),
    "no-inputs": (lambda: [sb.arange(5)],),
    "chain": (chain, sample(0, (64, 64), "int32")),
    "windows": (two_windows, np.array([0, WINDOW // 16 - 1, WINDOW // 16, -1])),
}

# By the function in browser_page.js: the error's kind and a part of its cause.
MISUSES = {
    "indexOutOfRange": ("index", "out of range"),
    "noList": ("input", "got no list"),
    "tooFewInputs": ("input", "got 0"),
    "bareData": ("input", "lacks a known dtype"),
    "wrongShape": ("input", "int32 (2,), and the program takes int32 (3,)"),
    "wrongDtype": ("input", "uint32 (3,), and the program takes int32 (3,)"),
    "wrongData": ("input", "Float32Array"),
    "shortData": ("input", "has 2 elements"),
    "noWebGpu": ("device", "no WebGPU"),
    "noAdapter": ("device", "no adapter"),
    "lostBeforeLoad": ("device", "lost"),
    "lostBeforeRun": ("device", "lost"),
    "lostDuringRun": ("device", "lost"),
    "droppedWork": ("device", "did not finish"),
    "destroyed": ("device", "destroyed"),
}


def cut(path: Path) -> None:
    path.write_bytes(path.read_bytes()[:-4])


def flip(path: Path) -> None:
    path.write_bytes(path.read_bytes()[::-1])


def in_plan(change: Callable[[Any], object]) -> Callable[[Path], None]:
    def damage(path: Path) -> None:
        plan = json.loads(path.read_text())
        change(plan)
        path.write_text(json.dumps(plan))

    return damage


def first_dispatch(plan: Any) -> Any:
    return plan["steps"][0]["dispatches"][0]


def break_shader(path: Path) -> None:
    code = b"fn main( {"
    file = f"{sb.digest(np.frombuffer(code, np.uint8))}.wgsl"
    path.with_name(file).write_bytes(code)
    in_plan(lambda plan: plan["shaders"][0].update(file=file, bytes=len(code)))(path)


# A file, what happens to it, and the error's kind and a part of its cause.
DAMAGES = {
    "no-plan": ("plan.json", Path.unlink, "file", "404"),
    "no-shader": ("*.wgsl", Path.unlink, "file", "404"),
    "no-weight": ("*.bin", Path.unlink, "file", "404"),
    "cut-plan": ("plan.json", cut, "file", "cut short"),
    "cut-shader": ("*.wgsl", cut, "file", "bytes, not"),
    "cut-weight": ("*.bin", cut, "file", "12 bytes, not 16"),
    "altered-weight": ("*.bin", flip, "file", "digest"),
    "newer": ("plan.json", in_plan(lambda p: p.update(version=2)), "file", "version 2"),
    "no-steps": ("plan.json", in_plan(lambda p: p.pop("steps")), "file", "damaged"),
    "bad-shader": ("plan.json", break_shader, "device", "refused to compile"),
    "bad-binding": (
        "plan.json",
        in_plan(lambda p: first_dispatch(p)["windows"].pop()),
        "device",
        "refused to bind",
    ),
    "bad-grid": (
        "plan.json",
        in_plan(lambda p: first_dispatch(p).update(grid=[70_000, 1])),
        "device",
        "refused to run",
    ),
}


def add_lookups(site: Site) -> None:
    table = sb.asarray([10.0, 20.0, 30.0, 40.0])
    sb.export(lambda i: table[i], sb.zeros(3, dtype=sb.int32), path=site.folder / "lookup")
    site.cases |= {name: [name] for name in ("overlappingRuns", "ownFolder", *MISUSES)}
    for name, (pattern, damage, _, _) in DAMAGES.items():
        shutil.copytree(site.folder / "lookup", site.folder / name)
        damage(next((site.folder / name).glob(pattern)))
        site.cases[name] = ["load", name]


def add_digests(site: Site) -> None:
    noise = sample(0, (max(LENGTHS) + 1,), "uint8", "bits")
    site.cases["lengths"] = ["digestsOfSlices", site.store(sb.asarray(noise)), LENGTHS]
    site.expected["lengths"] = [sb.digest(noise[1 : n + 1]) for n in LENGTHS]
    shapes = ((), (0,), (3,), (2, 0, 4), (7, 11))
    arrays = [sb.asarray(sample(1, shape, dtype, "bits")) for dtype in DTYPES for shape in shapes]
    site.cases["dtypes"] = ["digests", [site.store(array) for array in arrays]]
    site.expected["dtypes"] = [sb.digest(array) for array in arrays]


@pytest.fixture(scope="module")
def visit(tmp_path_factory: pytest.TempPathFactory) -> Visit:
    site = Site(tmp_path_factory.mktemp("site"))
    EXAMPLE["write_site"](site.folder / "example", 1, 48, TITLE)
    site.cases["example"] = ["page", "example/"]
    for name, (function, *inputs) in PROGRAMS.items():
        site.add_program(name, function, *inputs)
    site.cases["bytes"] = ["bytes", "chain"]
    for seed in SEEDS:
        add_random_program(site, seed, limit=5000)
    add_digests(site)
    add_lookups(site)
    return site, dict(site.visit())


def assert_error(outcome: Any, kind: str, cause: str) -> None:
    assert isinstance(outcome, dict), outcome
    assert outcome.get("kind") == kind, outcome
    assert cause in outcome["message"]
    assert outcome["message"].splitlines()[-1].startswith("Fix: ")


def test_the_example_page_shows_the_digest_of_the_cpu(visit: Visit) -> None:
    paint = EXAMPLE["painter"](1, 48)
    for shown, frame in zip(visit[1]["example"], (0, 5), strict=False):
        image = paint(sb.asarray(2 * np.pi * frame / EXAMPLE["FRAMES"]))
        assert shown["verdict"].startswith("Every bit is the same")
        assert shown["digest"] == shown["expected"] == sb.digest(image)
        assert shown["pixel"] == image[0, 0].tolist()
        assert shown["title"] == TITLE


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_has_the_bits_of_the_cpu(visit: Visit, name: str) -> None:
    site, outcomes = visit
    assert outcomes[name] == site.expected[name]


def test_random_programs_have_the_bits_of_the_cpu(visit: Visit) -> None:
    site, outcomes = visit
    names = [f"seed-{seed}" for seed in SEEDS]
    assert {name: outcomes[name] for name in names if outcomes[name] != site.expected[name]} == {}


def test_the_programs_reach_every_generator_and_a_second_window(visit: Visit) -> None:
    site = visit[0]
    names = {shader["name"] for name in PROGRAMS for shader in site.plan(name)["shaders"]}
    assert names >= {"map", "row", "row_split", "scan", "scan_split", "product", "decay_nested"}
    dispatches = [each for step in site.plan("windows")["steps"] for each in step["dispatches"]]
    assert {offset for each in dispatches for _, offset, _ in each["windows"]} == {0, 4 * WINDOW}


@pytest.mark.parametrize("name", ["lengths", "dtypes"])
def test_the_module_has_the_digest_of_the_library(visit: Visit, name: str) -> None:
    site, outcomes = visit
    assert outcomes[name] == site.expected[name]


def test_dead_buffers_are_reused(visit: Visit) -> None:
    site, outcomes = visit
    assert outcomes["bytes"] < sum(site.plan("chain")["buffers"]) / 10


def test_overlapping_runs_keep_their_own_inputs_and_faults(visit: Visit) -> None:
    first, faulty, last = visit[1]["overlappingRuns"]
    assert (first, last) == ([10, 20, 30], [40, 40, 10])
    assert_error(faulty, "index", "out of range")


def test_the_module_loads_its_own_folder_and_describes_the_program(visit: Visit) -> None:
    inputs, outputs, elements = visit[1]["ownFolder"]
    assert inputs == [{"dtype": "int32", "shape": [3]}]
    assert outputs == [{"dtype": "float32", "shape": [3]}]
    assert elements == [30, 20, 10]


@pytest.mark.parametrize("name", MISUSES)
def test_a_wrong_input_or_a_failed_device_rejects(visit: Visit, name: str) -> None:
    assert_error(visit[1][name], *MISUSES[name])


@pytest.mark.parametrize("name", DAMAGES)
def test_a_damaged_folder_rejects(visit: Visit, name: str) -> None:
    assert_error(visit[1][name], *DAMAGES[name][2:])

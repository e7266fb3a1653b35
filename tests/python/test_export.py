"""What `export` writes and refuses. test_browser.py runs what it writes."""

import json
import resource
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import in_new_process

import samebits as sb


def contents(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def export_layer(path: Path, rows: int = 5, seed: int = 0, device: str = "cpu") -> None:
    with sb.default_device(device):
        weight = sb.random.normal(sb.random.key(seed), (300, 200))
        sb.export(lambda x: sb.nn.softmax(x @ weight * 0.5), sb.zeros((rows, 300)), path=path)


def assert_refused(kind: type[Exception], cause: str, call: Callable[[], object]) -> None:
    with pytest.raises(kind, match=cause) as caught:
        call()
    assert isinstance(caught.value, sb.Error)
    assert str(caught.value).splitlines()[-1].startswith("Fix: ")


def test_the_same_program_gives_the_same_bytes(tmp_path: Path) -> None:
    in_new_process(export_layer, tmp_path / "fresh")
    for rows in (3, 4):
        export_layer(tmp_path / "other", rows)
    export_layer(tmp_path / "later", device="reference")
    assert contents(tmp_path / "later") == contents(tmp_path / "fresh")


def test_inputs_and_outputs_are_the_arrays_in_order(tmp_path: Path) -> None:
    def function(pair: dict[str, sb.Array], scale: int, state: sb.Array) -> Any:
        state += scale
        return {"sum": pair["b"].sum(), "rest": (None, pair["b"][:0])}

    state = sb.zeros(4, dtype=sb.int8)
    pair = {"b": np.zeros((2, 3), np.float32), "a": sb.zeros(7, dtype=sb.bool)}
    sb.export(function, pair, 2, state, path=tmp_path, target="webgpu")
    plan = json.loads((tmp_path / "plan.json").read_text())
    ports = lambda key: [(p["dtype"], p["shape"], p["buffer"] is not None) for p in plan[key]]
    assert (plan["format"], plan["version"]) == ("samebits-webgpu", 1)
    assert ports("inputs") == [("float32", [2, 3], True), ("bool", [7], False), ("int8", [4], True)]
    assert ports("outputs") == [
        ("float32", [], True),
        ("float32", [0, 3], False),
        ("int8", [4], True),
    ]
    assert state.tolist() == [0] * 4


def test_a_new_export_replaces_the_old_one_and_nothing_else(tmp_path: Path) -> None:
    own = {"index.html": b"page", "mine.wgsl": b"shader", f"{'0' * 32}.bin": b"data"}
    export_layer(tmp_path / "site", rows=9, seed=1)
    for name, content in own.items():
        (tmp_path / "site" / name).write_bytes(content)
    export_layer(tmp_path / "site")
    export_layer(tmp_path / "fresh")
    assert contents(tmp_path / "site") == contents(tmp_path / "fresh") | own


@pytest.mark.parametrize("name", ["plan.json", "samebits.js"])
def test_a_file_of_the_user_is_not_overwritten(tmp_path: Path, name: str) -> None:
    (tmp_path / name).write_text("{}")
    assert_refused(OSError, "in the way", lambda: export_layer(tmp_path))
    assert contents(tmp_path) == {name: b"{}"}


def export_to_a_full_disk(path: Path) -> None:
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
    assert_refused(OSError, "^export: .*too large", lambda: export_layer(path, rows=9, seed=1))


def test_a_failed_write_leaves_what_was_there(tmp_path: Path) -> None:
    export_layer(tmp_path / "old")
    before = contents(tmp_path / "old")
    for name in ("old", "new"):
        in_new_process(export_to_a_full_disk, tmp_path / name)
    assert contents(tmp_path / "old") == before
    assert not (tmp_path / "new").exists()


def test_programs_that_a_browser_cannot_run_are_refused(tmp_path: Path) -> None:
    def export(function: Any, *args: object, **options: Any) -> Callable[[], None]:
        return lambda: sb.export(function, *args, path=tmp_path / "out", **options)

    x, wide, large = sb.zeros(3), sb.asarray(np.zeros(3)), sb.zeros(2**26 + 1)
    assert_refused(TypeError, "no float64", export(lambda a: a > 0, wide))
    assert_refused(TypeError, "no float64", export(lambda a: a > wide, x))
    assert_refused(TypeError, "no float64", export(lambda a: a.astype(sb.float64) * 3 > 1, x))
    assert_refused(MemoryError, r"\(67108865,\).*256 MiB", export(sb.sum, large))
    assert_refused(MemoryError, "256 MiB", export(lambda a: a[0] + large, x))
    assert_refused(ValueError, "returns no array", export(lambda a: None, x))
    assert_refused(ValueError, "has no value", export(lambda a: a * float(a[0]), x))
    assert_refused(TypeError, "expected a function", export(x))
    assert_refused(ValueError, "no target called", export(sb.exp, x, target="cuda:sm_35"))
    assert_refused(TypeError, "export", export(sb.exp, x, target=None))
    assert_refused(ValueError, "dynamic", export(sb.exp, x, dynamic={0: [0]}))
    spoiled = x[sb.asarray([7])]
    assert_refused(IndexError, "out of range", export(lambda a: a + spoiled, x))
    assert contents(tmp_path) == {}


def test_bad_paths_are_refused(tmp_path: Path) -> None:
    def export(path: Any) -> Callable[[], None]:
        return lambda: sb.export(sb.exp, sb.zeros(3), path=path)

    (tmp_path / "file").write_text("mine")
    assert_refused(OSError, "not a folder", export(tmp_path / "file"))
    assert_refused(OSError, "Not a directory", export(tmp_path / "file" / "out"))
    assert_refused(FileNotFoundError, "No such file", export(tmp_path / "missing" / "out"))
    assert_refused(ValueError, "not a path", export(""))
    assert_refused(ValueError, "not a path", export(f"{tmp_path}/a\0b"))
    assert_refused(TypeError, "export", export(3))
    assert contents(tmp_path) == {"file": b"mine"}

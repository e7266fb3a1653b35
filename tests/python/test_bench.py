"""The benchmark runs, and its check can fail. No time is judged."""

import dataclasses
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import compile_time
import measure
import numpy as np
import pytest
from chart import chart
from libraries import NumPy
from workloads import workloads

SMALL = workloads(gpu=False, shrink=16)


def bench(*arguments):
    script = measure.__file__.replace("measure.py", "run.py")
    command = [sys.executable, script, "--shrink", "16", "--json", "-", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, json.loads(done.stdout)


def test_every_workload_is_right_and_gets_a_ratio():
    status, report = bench("--peers", "numpy", "--rows", ",".join(SMALL))
    assert status == 0, report
    assert report["speed"].keys() == SMALL.keys()
    assert all(result["kernels"] >= 1 for result in report["results"]["samebits"].values())


def test_other_shapes_get_ratios_but_stay_out_of_the_mean_and_the_chart():
    rows = ("--rows", "copy,stencil,sort", "--shapes", "usual,prime", "--jobs", "2")
    status, report = bench("--peers", "numpy", *rows)
    assert status == 0, report
    speed = report["speed"]
    assert list(speed) == ["copy", "stencil", "sort", "copy/prime", "stencil/prime", "sort/prime"]
    assert report["geometric_mean"] == pytest.approx((speed["copy"] * speed["stencil"]) ** 0.5)
    picture = ElementTree.fromstring(chart({"<A & B>": report}))
    words = [element.text for element in picture if element.text]
    assert f"<A & B>: geometric mean {report['geometric_mean']:.2f}" in words
    assert [word for word in words if re.fullmatch(r"\d+\.\d\d", word)] == [
        f"{speed[row]:.2f}" for row in ("copy", "stencil")
    ]


def test_a_tier_for_every_row_widens_the_tolerance_of_products_alone():
    status, report = bench("--peers", "none", "--rows", "matvec,matmul_f32", "--math", "tensor")
    assert status == 0, report
    assert all(1e-5 < result["error"] < 2e-3 for result in report["results"]["samebits"].values())
    for name, tier in [("sum_all", "tensor"), ("matvec", "fast")]:
        moved = dataclasses.replace(SMALL[name], tier=tier)
        assert measure.tolerance(NumPy(), moved) == measure.tolerance(NumPy(), SMALL[name])


def test_a_failure_is_reported_for_each_row():
    status, report = bench("--peers", "none", "--rows", "copy,stencil", "--device", "abacus")
    assert status == 1
    assert ["abacus" in row["failure"] for row in report["results"]["samebits"].values()] == [
        True
    ] * 2


def test_a_row_that_outlasts_the_limit_is_given_up_once(tmp_path, monkeypatch):
    starts = tmp_path / "starts"
    stalling = f"import time; open({str(starts)!r}, 'a').write('.'); time.sleep(60)"
    (tmp_path / "jax.py").write_text(stalling)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    status, report = bench("--peers", "jax", "--rows", "copy", "--limit", "3", "--jobs", "2")
    assert status == 1
    assert "--limit" in report["results"]["jax"]["copy"]["failure"]
    assert starts.read_text() == "."


@pytest.mark.parametrize("name", SMALL)
def test_a_wrong_last_element_is_noticed(name):
    library, workload = NumPy(), SMALL[name]
    inputs = [library.random(spec, seed) for seed, spec in enumerate(workload.inputs)]
    result = np.array(workload.program(library, *inputs), order="C")
    limit = measure.tolerance(library, workload)
    assert measure.check(library, workload, inputs, result) <= limit
    result.reshape(-1)[-1] = np.nan if result.dtype.kind == "f" else -1
    assert not measure.check(library, workload, inputs, result) <= limit


def test_compile_time_has_every_stage_of_every_graph_and_workload(tmp_path):
    script = measure.__file__.replace("measure.py", "compile_time.py")
    options = ["--most", "100", "--shrink", "16", "--json", tmp_path / "times.json"]
    subprocess.run([sys.executable, script, *options], check=True, capture_output=True)
    report = json.loads((tmp_path / "times.json").read_text())
    assert SMALL.keys() - report["workloads"].keys() == {"matmul_tf32", "matmul_bf16"}
    for by_size in report["graphs"].values():
        assert by_size["100"].keys() == {"first call", *compile_time.STAGES}

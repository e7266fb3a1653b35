"""`samebits run`, `explain`, `compile` and `verify`."""

import json
import xml.etree.ElementTree as ET

import containers
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from test_artifacts import replacing
from test_cli import samebits

import samebits as sb

X = np.arange(12, dtype=np.float32).reshape(4, 3)
W = np.arange(6, dtype=np.float32).reshape(3, 2)


def model(weights, x):
    return {"y": x @ weights["w"], "total": x.sum()}


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sb.export(model, {"w": W}, X[:2], path="m.sbp", target="cpu", dynamic={"x": [0]})
    np.save("x.npy", X)
    save_file({"w": W, "unused": X}, "w.safetensors")
    save_file({"weights.w": W, "x": X}, "all.safetensors")


@pytest.mark.parametrize(
    "inputs", [["-i", "x=x.npy", "--input", "weights=w.safetensors"], ["-i", "all.safetensors"]]
)
def test_run_reads_and_writes_named_arrays(inputs):
    done = samebits("run", "m.sbp", *inputs, "-o", "y=y.npy", "-o", "out.safetensors", "--json")
    np.testing.assert_array_equal(np.load("y.npy"), X @ W)
    assert {name: x.tolist() for name, x in load_file("out.safetensors").items()} == {
        "y": (X @ W).tolist(),
        "total": 66,
    }
    first = json.loads(done.stdout)["outputs"][0]
    assert first == {"name": "y", "dtype": "float32", "shape": [4, 2], "digest": sb.digest(X @ W)}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "m.sbp", "-i", "x=x.npy"], "no array was given for 'weights.w'"),
        (["run", "m.sbp", "-i", "z=x.npy"], "no input 'z'"),
        (["run", "m.sbp", "-i", "x.npy"], "which input"),
        (["run", "m.sbp", "-i", "all.safetensors", "-o", "y=y.csv"], "known format"),
        (["run", "m.sbp", "-i", "all.safetensors", "-i", "weights.w=x.npy"], "is float32 (3, 2)"),
        (["run", "x.npy"], "this is a .npy file"),
        (["verify", "none.sbp"], "No such file"),
        (["compile", "m.sbp", "--target", "tpu", "-o", "n.sbp"], "cuda:sm_90a"),
        (["explain", "m.sbp", "--svg", "none/a.svg"], "No such file"),
    ],
)
def test_bad_input_exits_with_2_and_a_fix(words, cause):
    done = samebits(*words, status=2)
    assert cause in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Fix: ")


def test_compile_gives_what_an_export_for_that_target_gives(tmp_path):
    sb.export(model, {"w": W}, X[:2], path="direct.sbp", target="cuda:sm_90a", dynamic={1: [0]})
    samebits("compile", "m.sbp", "--target", "cuda:sm_90a", "--output", "m.sbp")
    assert (tmp_path / "m.sbp").read_bytes() == (tmp_path / "direct.sbp").read_bytes()
    assert ".target sm_90" in samebits("explain", "m.sbp", "--show", "code").stdout
    refused = samebits("run", "m.sbp", "-i", "all.safetensors", "--device", "cpu", status=2)
    assert "samebits compile" in refused.stderr


def test_verify_fails_on_code_that_the_checked_kernels_do_not_emit(tmp_path):
    report = json.loads(samebits("verify", "m.sbp", "--json").stdout)
    assert {"bounds", "coverage", "value", "fusion", "plan"} <= {*report["checks"]}
    assert not report["compiled_again"]
    containers.rewrite(
        tmp_path / "m.sbp", replacing("target", "kernels", 0, "code", old="ret", new="int3")
    )
    assert "code of kernel 0" in samebits("verify", "m.sbp", status=1).stderr


def test_explain_lists_the_inputs_and_draws_the_kernels():
    assert "x: float32 (n0, 3)" in samebits("explain", "m.sbp").stdout
    report = json.loads(samebits("explain", "m.sbp", "--json", "--svg", "m.svg").stdout)
    product = next(kernel for kernel in report["kernels"] if kernel["operations"] == "dot")
    assert (product["flop"], product["bytes"]) == (2 * 2 * 3 * 2, 4 * (6 + 6 + 4))
    assert {"weights.w", "x", "y", "total", "dot"} <= {*ET.parse("m.svg").getroot().itertext()}


def test_devices_lists_the_targets():
    targets = json.loads(samebits("devices", "--targets", "--json").stdout)["targets"]
    lacking = {target["name"]: target["lacking"]["cpu"] for target in targets}
    assert list(lacking) == sb.target_names()
    assert (lacking["cpu"], lacking["cuda:sm_80"]) == ([], ["the back end cuda"])

"""Writes the first inputs for each parser of parsers.cpp, into folders under the one given."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

import samebits as sb

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
from containers import read_manifest
from onnx_nodes import FOLDERS

WEIGHTS = sb.asarray([1.0, 2.0, 3.0, 4.0])
FUNCTIONS = {
    "map": lambda x: sb.pad(x.T[::-1] * 2, 1).reshape(-1),
    "row": lambda x: x - (x * WEIGHTS).mean(axis=0),
    "scan": lambda x: sb.cumulative_sum(x, axis=0),
    "dot": lambda x: x @ x.T,
    "gather": lambda x: sb.take_along_axis(x, x.astype(sb.int64), axis=1),
    "loop": lambda x: sb.fold(3, (x, x), lambda k, s: (s[1], s[0] + k)),
}


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def write_models(folder):
    """The small node tests, and a model with a function, listed elements and external data."""
    folder.mkdir(parents=True, exist_ok=True)
    for test in FOLDERS:
        content = (test / "model.onnx").read_bytes()
        if len(content) < 2048:
            (folder / test.name).write_bytes(content)
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "own": 1]>
        main (float[n, 2] x) => (y) <float[2] w = {1, 2}, int64[1] k = {1}> {
            z = own.scale<factor = 2.0>(x, w)
            y = ReduceSum(z, k)
        }
        <domain: "own", opset_import: ["": 21]>
        scale <factor: float = 1.0> (a, b) => (c) {
            f = Constant<value_float: float = @factor>()
            c = Sum(a, b, f)
        }""")
    (folder / "function").write_bytes(model.SerializeToString())
    weights = model.graph.initializer[0]
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "data", "offset": "0", "length": "8"}.items():
        weights.external_data.add(key=key, value=value)
    (folder / "external").write_bytes(model.SerializeToString())


def main(root):
    write_models(root / "onnx")
    write_models(root / "onnx_importer")
    folders = {name: root / name for name in ("artifact", "text", "npy", "safetensors")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    path = folders["artifact"] / "whole.sbp"
    for name, function in FUNCTIONS.items():
        for target in ("cpu", "cuda:sm_90a", "webgpu"):
            dynamic = {0: [0]} if target == "cpu" else None
            sb.export(function, sb.zeros((5, 4)), path=path, target=target, dynamic=dynamic)
            manifest = read_manifest(path) | {"compiler": "own"}
            (folders["artifact"] / f"{name}-{target}").write_text(compact(manifest))
            (folders["text"] / f"{name}-{target}").write_text(manifest["tile"][0])
            (folders["text"] / name).write_text(manifest["graph"]["cases"][0]["text"])
            # Another version's artifact needs its graph alone.
            old = {"compiler": "0", "numerics": 1, "graph": manifest["graph"]}
            old["target"] = {"profile": {"name": manifest["target"]["profile"]["name"]}}
            (folders["artifact"] / f"{name}-{target}-old").write_text(compact(old))
    for dtype in ("?", ">i2", "<u8", "<f2", "<f4", ">f8"):
        values = np.arange(6).reshape(2, 3).astype(dtype)
        np.save(folders["npy"] / f"{values.dtype.name}.npy", values.T)
        sb.save(
            folders["safetensors"] / f"{values.dtype.name}.safetensors",
            {"a": values, "b": values[0]},
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))

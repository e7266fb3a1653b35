"""Runs the node tests that ship in the package `onnx`. As a program, it lists those that do not pass.

python onnx_nodes.py [DEVICE] [PART OF A NAME...]
"""

import collections
import sys
from pathlib import Path

import numpy as np
import onnx

import samebits as sb

FOLDERS = sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir())


def tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def compare(actual, expected):
    """With the tolerances of ONNX's own runner."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.name == "bfloat16":
        np.testing.assert_allclose(actual.astype("f"), expected.astype("f"), rtol=2**-6, atol=1e-7)
    elif expected.dtype.kind in "fc":
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7)
    else:
        np.testing.assert_array_equal(actual, expected)


def outcome(folder, device):
    """ "passed", "refused" or "wrong", and why."""
    try:
        model = sb.onnx.backend.prepare(folder / "model.onnx", device)
        for data in sorted(folder.glob("test_data_set_*")):
            results = model.run(tensors(data, "input"))
            for actual, expected in zip(results, tensors(data, "output"), strict=True):
                compare(actual, expected)
    except (sb.Error, AssertionError) as error:
        is_refusal = isinstance(error, sb.Error) and "unsupported" in str(error)
        return "refused" if is_refusal else "wrong", " ".join(str(error).split())
    return "passed", ""


if __name__ == "__main__":
    counts = collections.Counter()
    for each in FOLDERS:
        if any(part in each.name for part in sys.argv[2:] or [""]):
            kind, reason = outcome(each, sys.argv[1] if sys.argv[1:] else "cpu")
            counts[kind] += 1
            if reason:
                print(kind, each.name, reason.replace(str(each), "")[:300], flush=True)
    print(dict(counts))

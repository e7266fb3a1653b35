"""Runs the node tests of the package `onnx`. As a program, it lists those that do not pass.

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


def saturating_product(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero):
    totals = (a.astype(int) - a_zero) @ (b.astype(int) - b_zero)
    steps = np.rint(totals * (a_scale.astype("d") * b_scale / scale)) + zero
    return [np.clip(steps, -128, 127).astype(np.int8)]


def inverse_transform(x, *_):
    result = np.fft.ifft(x[..., 0].astype("d") + 1j * x[..., 1], axis=1)
    return [np.stack([result.real, result.imag], -1).astype(np.float32)]


# The stored outputs of these are wrong, and ONNX Runtime misses them too. The products wrap where
# the operator saturates, and the transforms hold 1.9e-7 for 0, which is beyond the tolerance.
CORRECTIONS = {
    "test_dft_inverse": inverse_transform,
    "test_dft_inverse_opset19": inverse_transform,
} | {
    f"test_qlinearmatmul_{rank}D_int8_float{bits}": saturating_product
    for rank in (2, 3)
    for bits in (16, 32)
}


def outcome(folder, device):
    """One of "passed", "corrected", "refused" and "wrong", and why."""
    correction = CORRECTIONS.get(folder.name)
    try:
        model = sb.onnx.backend.prepare(folder / "model.onnx", device)
        for data in sorted(folder.glob("test_data_set_*")):
            inputs = tensors(data, "input")
            outputs = correction(*inputs) if correction else tensors(data, "output")
            for actual, expected in zip(model.run(inputs), outputs, strict=True):
                compare(actual, expected)
    except (sb.Error, AssertionError) as error:
        is_refusal = isinstance(error, sb.Error) and "unsupported" in str(error)
        return "refused" if is_refusal else "wrong", " ".join(str(error).split())
    return "corrected" if correction else "passed", ""


if __name__ == "__main__":
    counts = collections.Counter()
    for each in FOLDERS:
        if any(part in each.name for part in sys.argv[2:] or [""]):
            kind, reason = outcome(each, sys.argv[1] if sys.argv[1:] else "cpu")
            counts[kind] += 1
            if reason:
                print(kind, each.name, reason.replace(str(each), "")[:300], flush=True)
    print(dict(counts))

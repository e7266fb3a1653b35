"""Real ONNX models against ONNX Runtime. Downloads them, and exports them with PyTorch."""

import numpy as np
import pytest
import search
from onnx_exports import NAMES, inputs_for, path_of

import samebits as sb


@pytest.fixture(scope="module", params=NAMES)
def case(request, pytestconfig):
    """The file, a batch of two, and our result for it on the CPU."""
    path = path_of(request.param, pytestconfig.cache.mkdir("onnx"))
    inputs = inputs_for(request.param, 2)
    return path, inputs, first_output(path, inputs, "cpu")


def first_output(path, inputs, device):
    return next(iter(sb.onnx.load(path, device=device)(**inputs).values()))


def test_it_agrees_with_onnx_runtime(case):
    import onnxruntime

    path, inputs, ours = case
    expected = onnxruntime.InferenceSession(path).run(None, inputs)[0]
    error = np.linalg.norm(np.asarray(ours) - expected) / np.linalg.norm(expected)
    print(f"relative error {error:.1e}")
    assert error < 1e-4


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_item_alone_has_its_bits_in_the_batch(case, device):
    if device not in sb.devices():
        pytest.skip(f"no device {device}")
    path, inputs, ours = case
    alone = first_output(path, {name: x[1:] for name, x in inputs.items()}, device)
    assert sb.digest(alone) == sb.digest(ours[1:])


def test_search_finds_a_line_that_shares_no_word_with_the_query(tmp_path, capsys):
    lines = ["Shares fell on Monday.", "", "The puppy chased a ball.", "Boil the pasta."]
    (tmp_path / "lines.txt").write_text("\n".join(lines))
    assert search.main([str(tmp_path / "lines.txt"), "dogs playing", "--top", "1"]) == 0
    assert capsys.readouterr().out.splitlines()[0].endswith("3: The puppy chased a ball.")

"""What the tests of other libraries share."""

import pytest

import samebits as sb


def torch_devices():
    """PyTorch's devices as parameters of a test, which skips those that the machine lacks."""
    import torch

    has_gpu = torch.cuda.is_available() and "cuda" in sb.devices()
    return ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not has_gpu, reason="no GPU"))]

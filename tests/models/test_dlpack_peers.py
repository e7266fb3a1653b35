"""DLPack with PyTorch, JAX and CuPy."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import numpy as np
import pytest
import torch
from peers import torch_devices

import samebits as sb

ON_A_GPU = torch_devices()[1:]
DTYPES = ["bool", "int8", "int64", "uint8", "float16", "bfloat16", "float32", "complex64"]


@pytest.mark.parametrize("device", torch_devices())
@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_shares_memory_both_ways(dtype, device):
    tensor = torch.arange(24, device=device).reshape(4, 6).to(getattr(torch, dtype))
    x = sb.asarray(tensor, copy=False)
    assert (x.dtype, x.device) == (dtype, device)
    back = torch.from_dlpack(x)
    assert (back.data_ptr(), back.dtype) == (tensor.data_ptr(), tensor.dtype)
    for view in (tensor.T, tensor[1:, 1::2], tensor.flatten()[1:], tensor[2, 3], tensor[:0]):
        assert torch.equal(torch.from_dlpack(sb.from_dlpack(view, copy=False)), view)


@pytest.mark.parametrize("device", torch_devices())
def test_asarray_and_copy_take_the_value_at_the_call(device):
    tensor = torch.ones(5, dtype=torch.bfloat16, device=device)
    copies = [sb.asarray(tensor), sb.from_dlpack(tensor, device="cpu", copy=True)]
    tensor.zero_()
    torch.from_dlpack(copies[0], copy=True).zero_()
    assert [(x.device, x.tolist()) for x in copies] == [(device, [1] * 5), ("cpu", [1] * 5)]
    assert np.from_dlpack(copies[0].astype(int), device="cpu").tolist() == [1] * 5


@pytest.mark.parametrize("device", torch_devices())
@pytest.mark.parametrize("dtype", ["int32", "bfloat16", "float32"])
def test_jax_shares_memory_both_ways(dtype, device):
    theirs = jax.device_put(jax.numpy.arange(64, dtype=dtype), jax.devices(device)[0])
    x = sb.from_dlpack(theirs, copy=False)
    assert torch.from_dlpack(x).data_ptr() == theirs.unsafe_buffer_pointer()
    doubled = x * 2
    back = jax.numpy.from_dlpack(doubled)
    assert back.unsafe_buffer_pointer() == torch.from_dlpack(doubled).data_ptr()
    assert (back == theirs * 2).all()


def slowly_doubled(x):
    """Keeps a GPU busy for some milliseconds."""
    identity = sb.eye(x.shape[0], device=x.device)
    for _ in range(8):
        x = x @ identity
    return x * 2


@pytest.mark.parametrize("device", ON_A_GPU)
@pytest.mark.parametrize("on_default_stream", [True, False])
def test_streams_are_ordered_in_both_directions(device, on_default_stream):
    with torch.cuda.stream(None if on_default_stream else torch.cuda.Stream()):
        for value in (1.0, 2.0, 3.0):
            tensor = torch.zeros(4096, 4096, device=device)
            torch.cuda._sleep(100_000_000)
            tensor.fill_(value)
            x = sb.from_dlpack(tensor)
            result = torch.from_dlpack(slowly_doubled(x))
            assert bool((result == 2 * value).all())


@pytest.mark.parametrize("device", ON_A_GPU)
@pytest.mark.parametrize("on_default_stream", [True, False])
def test_memory_is_not_reused_while_a_consumer_still_reads_it(device, on_default_stream):
    with torch.cuda.stream(None if on_default_stream else torch.cuda.Stream()):
        for value in (1.0, 2.0, 3.0):
            tensor = torch.from_dlpack(sb.full(1 << 20, value, device=device))
            torch.cuda._sleep(100_000_000)
            least = tensor.min()
            del tensor
            sb.eval(sb.full(1 << 20, -value, device=device))
            assert float(least) == value


@pytest.mark.parametrize("device", ON_A_GPU)
def test_cupy_shares_memory_on_a_stream_that_ends_first(device):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        theirs = cupy.full((2048, 2048), 3, cupy.float32)
        x = sb.from_dlpack(theirs)
        assert cupy.from_dlpack(x).data.ptr == theirs.data.ptr
        result = cupy.from_dlpack(slowly_doubled(x))
        assert bool((result == 6).all())
        assert sb.asarray(theirs[::-1, 1:3]).sum() == 3 * 4096
    del result
    assert (x + 1).max() == 4


def test_a_negated_view_of_pytorch_keeps_its_sign():
    view = torch.tensor([1 + 2j]).conj().imag
    assert sb.asarray(view).tolist() == sb.from_dlpack(view).tolist() == [-2]

"""samebits and its peers behind one interface. Each imports its package when it is made."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from workloads import Array, Input

Program = Callable[..., Array]


class Library(ABC):
    version: str
    device = "cpu"

    @abstractmethod
    def random(self, spec: Input, seed: int) -> Array:
        """Made on the device."""

    def compile(self, program: Program) -> Program:
        """A function that starts the program's work."""
        return program

    @abstractmethod
    def wait(self, result: Array) -> None: ...

    @abstractmethod
    def to_numpy(self, x: Array) -> np.ndarray:
        """bfloat16 becomes float32."""

    @abstractmethod
    def gelu_tanh(self, x: Array) -> Array: ...

    @abstractmethod
    def softmax(self, x: Array) -> Array: ...

    @abstractmethod
    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array: ...

    @abstractmethod
    def cross_entropy(self, logits: Array, labels: Array) -> Array: ...

    @abstractmethod
    def causal_attention(self, q: Array, k: Array, v: Array) -> Array: ...

    @abstractmethod
    def conv3x3(self, x: Array, w: Array) -> Array:
        """NHWC and HWIO, with a padding of 1."""

    @abstractmethod
    def scatter_add(self, x: Array, indices: Array, values: Array) -> Array:
        """Adds rows to a copy of `x`."""

    @abstractmethod
    def sort(self, x: Array) -> Array: ...

    def release_memory(self) -> None:  # noqa: B027
        """Leaves the device's unused memory to other processes."""

    def lay_out_filter(self, w: Array) -> Array:
        """The same values, stored as the library likes its filters."""
        return w

    def math(self, tier: str) -> AbstractContextManager[object]:
        """Outside "exact", float32 products may use tf32."""
        return nullcontext()

    def cumsum(self, x: Array, axis: int) -> Array:
        return x.cumsum(axis)

    def embedding(self, table: Array, indices: Array) -> Array:
        return table[indices]


class Samebits(Library):
    def __init__(self, device: str) -> None:
        import samebits

        self.sb: Any = samebits
        self.device = device
        self.version = self.sb.__version__

    def random(self, spec: Input, seed: int) -> Array:
        sb = self.sb
        key, dtype = sb.random.key(seed, device=self.device), getattr(sb, spec.dtype)
        if spec.limit is None:
            x = sb.random.normal(key, spec.shape, dtype=dtype)
        else:
            x = sb.random.integers(key, spec.shape, 0, spec.limit, dtype=dtype)
        sb.eval(x)
        return x

    def compile(self, program: Program) -> Program:
        traced, start = self.sb.jit(program), self.sb.eval

        def call(*inputs: Array) -> Array:
            result = traced(*inputs)
            start(result)
            return result

        return call

    def math(self, tier: str) -> AbstractContextManager[object]:
        return self.sb.math(tier)

    def wait(self, result: Array) -> None:
        self.sb.synchronize()

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x.astype(self.sb.float32) if x.dtype == self.sb.bfloat16 else x)

    def gelu_tanh(self, x: Array) -> Array:
        return self.sb.nn.gelu(x, approximate="tanh")

    def softmax(self, x: Array) -> Array:
        return self.sb.nn.softmax(x, axis=-1)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.sb.nn.layer_norm(x, weight, bias)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return self.sb.nn.cross_entropy(logits, labels)

    def cumsum(self, x: Array, axis: int) -> Array:
        return self.sb.cumulative_sum(x, axis=axis)

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        return self.sb.nn.attention(q, k, v, causal=True)

    def conv3x3(self, x: Array, w: Array) -> Array:
        return self.sb.nn.conv2d(x, w, padding=1)

    def scatter_add(self, x: Array, indices: Array, values: Array) -> Array:
        return self.sb.scatter_add(x, indices, values)

    def sort(self, x: Array) -> Array:
        return self.sb.sort(x)


class NumPy(Library):
    """Also the reference, when its inputs are float64."""

    def __init__(self, device: str = "cpu") -> None:
        if device != "cpu":
            raise ValueError("NumPy runs on the CPU only")
        self.version = np.__version__

    def random(self, spec: Input, seed: int) -> Array:
        generator: Any = np.random.default_rng(seed)
        if spec.limit is None:
            return generator.standard_normal(spec.shape, dtype=spec.dtype)
        return generator.integers(spec.limit, size=spec.shape, dtype=spec.dtype)

    def wait(self, result: Array) -> None:
        """NumPy has finished when it returns."""

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x)

    def gelu_tanh(self, x: Array) -> Array:
        return 0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x * x * x)))

    def softmax(self, x: Array) -> Array:
        weights = np.exp(x - x.max(-1, keepdims=True))
        return weights / weights.sum(-1, keepdims=True)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * weight + bias

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        shifted = logits - logits.max(-1, keepdims=True)
        return (np.log(np.exp(shifted).sum(-1)) - shifted[np.arange(len(labels)), labels]).mean()

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        scores = q @ k.mT * q.shape[-1] ** -0.5
        return self.softmax(np.where(np.tri(q.shape[-2], dtype=bool), scores, -np.inf)) @ v

    def conv3x3(self, x: Array, w: Array) -> Array:
        padded = np.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))
        windows = np.lib.stride_tricks.sliding_window_view(padded, x.shape[1:3], axis=(1, 2))
        return np.tensordot(windows, w, ((1, 2, 3), (0, 1, 2)))

    def scatter_add(self, x: Array, indices: Array, values: Array) -> Array:
        result = x.copy()
        np.add.at(result, indices, values)
        return result

    def sort(self, x: Array) -> Array:
        return np.sort(x)


class Torch(Library):
    def __init__(self, device: str) -> None:
        import torch

        torch.set_grad_enabled(False)
        self.torch: Any = torch
        self.functional: Any = torch.nn.functional
        self.device = device
        self.version = torch.__version__

    def random(self, spec: Input, seed: int) -> Array:
        self.torch.manual_seed(seed)
        options = {"dtype": getattr(self.torch, spec.dtype), "device": self.device}
        if spec.limit is None:
            return self.torch.randn(spec.shape, **options)
        return self.torch.randint(spec.limit, spec.shape, **options)

    def wait(self, result: Array) -> None:
        if self.device != "cpu":
            self.torch.cuda.synchronize(self.device)

    def to_numpy(self, x: Array) -> np.ndarray:
        return (x.float() if x.dtype == self.torch.bfloat16 else x).cpu().numpy()

    def gelu_tanh(self, x: Array) -> Array:
        return self.functional.gelu(x, approximate="tanh")

    def softmax(self, x: Array) -> Array:
        return x.softmax(-1)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        return self.functional.layer_norm(x, weight.shape, weight, bias)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return self.functional.cross_entropy(logits, labels.long())

    def embedding(self, table: Array, indices: Array) -> Array:
        return self.functional.embedding(indices, table)

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        return self.functional.scaled_dot_product_attention(q, k, v, is_causal=True)

    def conv3x3(self, x: Array, w: Array) -> Array:
        result = self.functional.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding=1)
        return result.permute(0, 2, 3, 1)

    def scatter_add(self, x: Array, indices: Array, values: Array) -> Array:
        return x.index_add(0, indices, values)

    def sort(self, x: Array) -> Array:
        return x.sort().values

    def release_memory(self) -> None:
        if self.device != "cpu":
            self.torch.cuda.empty_cache()

    def lay_out_filter(self, w: Array) -> Array:
        return w.permute(3, 0, 1, 2).contiguous().permute(1, 2, 3, 0)

    def math(self, tier: str) -> AbstractContextManager[object]:
        self.torch.set_float32_matmul_precision("highest" if tier == "exact" else "high")
        return nullcontext()


class TorchCompile(Torch):
    def compile(self, program: Program) -> Program:
        self.torch.compiler.reset()  # Past a few programs, it would fall back to eager mode.
        return self.torch.compile(program, dynamic=False, fullgraph=True)


class Jax(Library):
    def __init__(self, device: str) -> None:
        self.device = device
        kind, _, ordinal = device.partition(":")
        os.environ["JAX_PLATFORMS"] = kind
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        import jax

        jax.config.update("jax_default_device", jax.devices()[int(ordinal or 0)])
        self.attention = "cudnn" if kind == "cuda" else "xla"
        self.jax: Any = jax
        self.version = jax.__version__

    def random(self, spec: Input, seed: int) -> Array:
        key = self.jax.random.key(seed)
        if spec.limit is None:
            return self.jax.random.normal(key, spec.shape, spec.dtype)
        return self.jax.random.randint(key, spec.shape, 0, spec.limit, spec.dtype)

    def compile(self, program: Program) -> Program:
        return self.jax.jit(program)

    def wait(self, result: Array) -> None:
        result.block_until_ready()

    def to_numpy(self, x: Array) -> np.ndarray:
        return np.asarray(x, np.float32 if x.dtype == "bfloat16" else x.dtype)

    def gelu_tanh(self, x: Array) -> Array:
        return self.jax.nn.gelu(x, approximate=True)

    def math(self, tier: str) -> AbstractContextManager[object]:
        return self.jax.default_matmul_precision("highest" if tier == "exact" else "default")

    def causal_attention(self, q: Array, k: Array, v: Array) -> Array:
        by_position = (x.swapaxes(1, 2) for x in (q, k, v))
        options = {"is_causal": True, "implementation": self.attention}
        return self.jax.nn.dot_product_attention(*by_position, **options).swapaxes(1, 2)

    def conv3x3(self, x: Array, w: Array) -> Array:
        axes = ("NHWC", "HWIO", "NHWC")
        return self.jax.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=axes)

    def scatter_add(self, x: Array, indices: Array, values: Array) -> Array:
        return x.at[indices].add(values)

    def sort(self, x: Array) -> Array:
        return x.sort()

    # Like the other libraries, these three work in float32 and round once.

    def softmax(self, x: Array) -> Array:
        return self.jax.nn.softmax(x.astype("float32")).astype(x.dtype)

    def layer_norm(self, x: Array, weight: Array, bias: Array) -> Array:
        normal = self.jax.nn.standardize(x.astype("float32"), epsilon=1e-5)
        return (normal * weight + bias).astype(x.dtype)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        chosen = self.jax.numpy.take_along_axis(logits, labels[:, None], axis=1)[:, 0]
        losses = self.jax.nn.logsumexp(logits.astype("float32"), axis=1) - chosen
        return losses.mean().astype(logits.dtype)


PEERS: dict[str, Callable[[str], Library]] = {
    "cuda": lambda _: Samebits("cuda"),
    "numpy": NumPy,
    "eager": Torch,
    "compile": TorchCompile,
    "jax": Jax,
}

"""The programs that are timed, each written once for every library."""

import dataclasses
from collections.abc import Callable
from typing import Any

from shapes import sizes

# An array of whichever library is being timed.
Array = Any


@dataclasses.dataclass(frozen=True)
class Input:
    """Normal random floats, or uniform integers in [0, limit)."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    limit: int | None = None
    # The axis that becomes the result's rows, or None if each result needs all of this input.
    axis: int | None = 0
    # False if the program only moves the elements, so that float64 would change nothing.
    widen: bool = True
    is_filter: bool = False


@dataclasses.dataclass(frozen=True)
class Workload:
    # Takes a `Library`, for the functions that libraries spell differently, and the inputs.
    program: Callable[..., Array]
    inputs: list[Input]
    # Whether some rows of the result need only the same rows of the inputs.
    separable: bool = True
    axis: int = 0  # Of those rows.
    tier: str = "exact"
    multiplies: bool = False  # Whether it has a product, which a tier may move to tensor cores.

    def uses_tensor_cores(self, device: str) -> bool:
        tiers = ("tensor", "fast") if device.startswith("cuda") else ("tensor",)
        return self.multiplies and self.tier in tiers


def int_hash(_: Any, x: Array) -> Array:
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x7FEB352D):
        x = (x ^ (x >> 15)) * multiplier
    return x ^ (x >> 16)


def nearest(_: Any, points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres[None]) ** 2).sum(2).argmin(1)


def stencil(_: Any, x: Array) -> Array:
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def product(_: Any, a: Array, b: Array) -> Array:
    return a @ b


def workloads(gpu: bool, shrink: int = 1, shape: str = "") -> dict[str, Workload]:
    """At the usual sizes, or at one of the other `SHAPES`. A CPU gets float32 throughout."""
    size = sizes(gpu, shrink, shape)
    half = "bfloat16" if gpu else "float32"

    def whole(name: str, dtype: str = "float32", **options: Any) -> Input:
        return Input(size[name], dtype, **options)

    def across(name: str, dtype: str = "float32") -> Input:
        """A vector that every row shares."""
        return Input(size[name][-1:], dtype, axis=None)

    def factors(name: str, dtype: str) -> list[Input]:
        rows, depth, columns = size[name]
        return [Input((rows, depth), dtype), Input((depth, columns), dtype, axis=None)]

    def on_cores(program: Callable[..., Array], inputs: list[Input], axis: int = 0) -> Workload:
        tier = "tensor" if gpu else "exact"
        return Workload(program, inputs, axis=axis, tier=tier, multiplies=True)

    def labelled() -> list[Input]:
        rows, classes = size["cross_entropy"]
        return [whole("cross_entropy", half), Input((rows,), "int32", classes)]

    def looked_up() -> list[Input]:
        count, rows, width = size["embedding"]
        return [Input((rows, width), axis=None, widen=False), Input((count,), "int32", rows)]

    def scattered() -> list[Input]:
        count, rows, width = size["scatter_add"]
        indices = Input((count,), "int32", rows, axis=None)
        return [Input((rows, width), axis=1), indices, Input((count, width), axis=1)]

    def clustered() -> list[Input]:
        points, centres, features = size["nearest"]
        return [Input((points, features)), Input((centres, features), axis=None)]

    def filtered() -> list[Input]:
        channels = size["conv3x3"][-1]
        filters = Input((3, 3, channels, channels), half, axis=None, is_filter=True)
        return [whole("conv3x3", half), filters]

    return {
        "copy": Workload(lambda _, x: x + 1, [whole("copy")]),
        "bias_gelu": Workload(
            lambda lib, x, b, r: lib.gelu_tanh(x + b) + r,
            [whole("bias_gelu"), across("bias_gelu"), whole("bias_gelu")],
        ),
        "transpose_add": Workload(
            lambda _, a, b: a.T + b,
            [Input(size["transpose_add"][::-1], axis=1), whole("transpose_add")],
        ),
        "int_hash": Workload(int_hash, [whole("int_hash", "int32", limit=2**31 - 1)]),
        "sum_all": Workload(lambda _, x: x.sum(), [whole("sum_all")], separable=False),
        "sum_columns": Workload(lambda _, x: x.sum(0), [whole("sum_columns", axis=1)]),
        "argmax_rows": Workload(lambda _, x: x.argmax(1), [whole("argmax_rows")]),
        "softmax": Workload(lambda lib, x: lib.softmax(x), [whole("softmax", half)]),
        "softmax_long": Workload(lambda lib, x: lib.softmax(x), [whole("softmax_long")]),
        "add_layernorm": Workload(
            lambda lib, x, r, w, b: lib.layer_norm(x + r, w, b),
            [whole("add_layernorm", half)] * 2 + [across("add_layernorm", half)] * 2,
        ),
        "cross_entropy": Workload(
            lambda lib, logits, labels: lib.cross_entropy(logits, labels),
            labelled(),
            separable=False,
        ),
        "cumsum": Workload(
            lambda lib, x: lib.cumsum(x.reshape(-1), 0), [whole("cumsum")], separable=False
        ),
        "cumsum_rows": Workload(lambda lib, x: lib.cumsum(x, 1), [whole("cumsum_rows")]),
        "embedding": Workload(
            lambda lib, table, indices: lib.embedding(table, indices), looked_up()
        ),
        "scatter_add": Workload(
            lambda lib, x, indices, values: lib.scatter_add(x, indices, values), scattered(), axis=1
        ),
        "nearest": Workload(nearest, clustered()),
        "stencil": Workload(stencil, [whole("stencil")]),
        "matvec": Workload(
            product, [whole("matvec", half), across("matvec", half)], multiplies=True
        ),
        "matmul_f32": Workload(product, factors("matmul_f32", "float32"), multiplies=True),
        "matmul_tf32": on_cores(product, factors("matmul_tf32", "float32")),
        "matmul_bf16": on_cores(product, factors("matmul_bf16", half)),
        "matmul_odd": on_cores(product, factors("matmul_odd", half)),
        "linear_gelu": on_cores(
            lambda lib, x, w, b: lib.gelu_tanh(x @ w + b),
            [*factors("linear_gelu", half), across("linear_gelu", half)],
        ),
        "attention": on_cores(
            lambda lib, q, k, v: lib.causal_attention(q, k, v),
            [whole("attention", half, axis=1)] * 3,
            axis=1,
        ),
        "conv3x3": on_cores(lambda lib, x, w: lib.conv3x3(x, w), filtered()),
        "sort": Workload(
            lambda lib, x: lib.sort(x.reshape(-1)), [whole("sort", widen=False)], separable=False
        ),
    }

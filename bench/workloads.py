"""The programs that are timed, each written once for every library."""

import dataclasses
from collections.abc import Callable
from typing import Any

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


def int_hash(_: Any, x: Array) -> Array:
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x7FEB352D):
        x = (x ^ (x >> 15)) * multiplier
    return x ^ (x >> 16)


def nearest(_: Any, points: Array, centres: Array) -> Array:
    return ((points[:, None] - centres[None]) ** 2).sum(2).argmin(1)


def stencil(_: Any, x: Array) -> Array:
    return 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])


def workloads(gpu: bool, shrink: int = 1) -> dict[str, Workload]:
    """A CPU gets float32 throughout and a sixteenth of the elements. `shrink` divides each side of
    a square, and its square divides the other inputs' rows."""
    side = shrink if gpu else 4 * shrink
    half = "bfloat16" if gpu else "float32"

    def rows(count: int, *others: int, dtype: str = "float32", **options: Any) -> Input:
        return Input((max(count // side**2, 1), *others), dtype, **options)

    def square(length: int, axis: int | None = 0) -> Input:
        return Input((length // side, length // side), axis=axis)

    def shared(*shape: int, dtype: str = "float32") -> Input:
        return Input(shape, dtype, axis=None)

    def matrix(height: int, width: int, axis: int | None = 0) -> Input:
        return Input((height // side, width // side), half, axis=axis)

    def on_cores(program: Callable[..., Array], *inputs: Input) -> Workload:
        return Workload(program, list(inputs), tier="tensor" if gpu else "exact")

    # On a CPU, the products are 1024^3 or close to it.
    large = 8192 if gpu else 4096
    heads = Input((4, max(32 // side**2, 1), 4096 // side, 128), half, axis=1)
    table = rows(262144, 1024, axis=None, widen=False)
    words = rows(50257, 768, axis=1)
    tokens = rows(131072, dtype="int32", limit=words.shape[0], axis=None)
    return {
        "copy": Workload(lambda _, x: x + 1, [rows(2**28)]),
        "bias_gelu": Workload(
            lambda lib, x, b, r: lib.gelu_tanh(x + b) + r,
            [rows(16384, 8192), shared(8192), rows(16384, 8192)],
        ),
        "transpose_add": Workload(lambda _, a, b: a.T + b, [square(8192, axis=1), square(8192)]),
        "int_hash": Workload(int_hash, [rows(2**28, dtype="int32", limit=2**31 - 1)]),
        "sum_all": Workload(lambda _, x: x.sum(), [rows(2**28)], separable=False),
        "sum_columns": Workload(lambda _, x: x.sum(0), [rows(32768, 4096, axis=1)]),
        "argmax_rows": Workload(lambda _, x: x.argmax(1), [rows(4096, 50257)]),
        "softmax": Workload(lambda lib, x: lib.softmax(x), [rows(32768, 4096, dtype=half)]),
        "softmax_long": Workload(lambda lib, x: lib.softmax(x), [rows(2048, 131072)]),
        "add_layernorm": Workload(
            lambda lib, x, r, w, b: lib.layer_norm(x + r, w, b),
            [rows(32768, 4096, dtype=half)] * 2 + [shared(4096, dtype=half)] * 2,
        ),
        "cross_entropy": Workload(
            lambda lib, logits, labels: lib.cross_entropy(logits, labels),
            [rows(8192, 50257, dtype=half), rows(8192, dtype="int32", limit=50257)],
            separable=False,
        ),
        "cumsum": Workload(lambda lib, x: lib.cumsum(x, 0), [rows(2**28)], separable=False),
        "cumsum_rows": Workload(lambda lib, x: lib.cumsum(x, 1), [rows(16384, 8192)]),
        "embedding": Workload(
            lambda lib, table, indices: lib.embedding(table, indices),
            [table, rows(131072, dtype="int32", limit=table.shape[0])],
        ),
        "scatter_add": Workload(
            lambda lib, x, indices, values: lib.scatter_add(x, indices, values),
            [words, tokens, rows(131072, 768, axis=1)],
            axis=1,
        ),
        "sort": Workload(lambda lib, x: lib.sort(x), [rows(2**26, widen=False)], separable=False),
        "nearest": Workload(nearest, [rows(262144, 16), shared(1024, 16)]),
        "stencil": Workload(stencil, [square(16384)]),
        "matvec": Workload(
            lambda _, a, x: a @ x, [rows(32768, 8192, dtype=half), shared(8192, dtype=half)]
        ),
        "matmul_f32": Workload(lambda _, a, b: a @ b, [square(4096), square(4096, axis=None)]),
        "matmul_tf32": on_cores(lambda _, a, b: a @ b, square(4096), square(4096, axis=None)),
        "matmul_bf16": on_cores(
            lambda _, a, b: a @ b, matrix(large, large), matrix(large, large, None)
        ),
        "matmul_odd": on_cores(lambda _, a, b: a @ b, matrix(4099, 3001), matrix(3001, 5003, None)),
        "linear_gelu": on_cores(
            lambda lib, x, w, b: lib.gelu_tanh(x @ w + b),
            matrix(16384, 1024),
            matrix(1024, 4096, None),
            shared(4096 // side, dtype=half),
        ),
        "attention": dataclasses.replace(
            on_cores(lambda lib, q, k, v: lib.causal_attention(q, k, v), *[heads] * 3), axis=1
        ),
        "conv3x3": on_cores(
            lambda lib, x, w: lib.conv3x3(x, w),
            rows(128, 56, 56, 128, dtype=half),
            Input((3, 3, 128, 128), half, axis=None, is_filter=True),
        ),
    }

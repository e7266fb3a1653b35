"""The back end of `torch.compile`, which finds this module by its entry point.

PyTorch traces the model to a graph of ATen operators without mutation. `_Program` runs that graph
under `jit`. PyTorch computes nothing: it only copies the results into tensors and takes views of
those, so that they have the strides and the aliasing of eager results.
"""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.fx.node import map_arg

import samebits as sb

from . import _aten, _aten_layers
from ._aten import Layout
from ._errors import ArgumentError, UnsupportedError, message

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

# PyTorch picks a kernel for these by device and shape while it traces, which would change the bits.
# Each is traced as an operator of ours that has the same schema.
_KEPT_WHOLE = {
    torch.ops.aten.scaled_dot_product_attention.default: "attention",
    torch.ops.aten.rms_norm.default: "rms_norm",
}
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

for _original, _name in _KEPT_WHOLE.items():
    torch.library.define(f"samebits::{_name}", "(" + str(_original._schema).partition("(")[2])
    torch.library.register_fake(
        f"samebits::{_name}", functools.partial(_original._op_dk, _COMPOSITE)
    )


@contextlib.contextmanager
def _composites_kept_whole() -> Iterator[None]:
    """Changes only PyTorch's Python dispatcher, which eager code does not use."""
    saved = {original: dict(original.py_kernels) for original in _KEPT_WHOLE}
    for original, name in _KEPT_WHOLE.items():
        original.py_kernels[_COMPOSITE] = getattr(torch.ops.samebits, name).default
        original._dispatch_cache.clear()
    try:
        yield
    finally:
        for original, kernels in saved.items():
            original.py_kernels.clear()
            original.py_kernels.update(kernels)
            original._dispatch_cache.clear()


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's formulas, for the operators that have no lowering."""
    more = get_decompositions([getattr(torch.ops.aten, name) for name in _aten_layers.DECOMPOSED])
    table = {**core_aten_decompositions(), **more}
    table[torch.ops.aten.cudnn_grid_sampler.default] = lambda image, grid: torch.grid_sampler_2d(
        image, grid, 0, 0, True
    )
    return {op: formula for op, formula in table.items() if _aten.lowering_of(op) is None}


def _is_view(node: Any) -> bool:
    source = node.args[0] if node.target is operator.getitem else node
    return getattr(source.target, "is_view", False)


def _base_of(node: Any) -> Any:
    """The node that owns the storage of this one."""
    while _is_view(node):
        node = node.args[0]
    return node


def _is_assertion(node: Any) -> bool:
    return _aten.name_of(node.target) in ("_assert_async", "_assert_scalar")


def _geometry(tensor: Any) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


class _Sizes:
    """Gives values to the symbolic sizes of a graph."""

    def __init__(self, symbols: Mapping[Any, int] | None) -> None:
        """Without symbols, the sizes are those of the call that was traced."""
        self._symbols = symbols
        self._known: dict[Any, int] = {}

    def value_of(self, number: Any) -> Any:
        if isinstance(number, int | float):
            return number
        if self._symbols is None:
            if number.node.hint is None:
                raise _aten.refusal("a size that depends on data")
            return number.node.hint
        expression = number.node.expr
        if expression not in self._known:
            self._known[expression] = int(expression.xreplace(self._symbols))
        return self._known[expression]

    def layout_of(self, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return example and [self.layout_of(each) for each in example]
        if example.layout != torch.strided or example.device.type not in ("cpu", "cuda"):
            raise _aten.refusal(f"a {example.layout} tensor on {example.device.type}")
        return Layout(
            shape=tuple(map(self.value_of, example.shape)),
            strides=tuple(map(self.value_of, example.stride())),
            offset=self.value_of(example.storage_offset()),
            dtype=_aten.dtype_of(example.dtype),
        )

    def stand_in(self, node: Any) -> Any:
        example = node.meta.get("val")
        if isinstance(example, _NUMBERS):
            return self.value_of(example)
        return _aten.conformed(None, self.layout_of(example))


def _compute(node: Any, value_of: Callable[[Any], Any], sizes: _Sizes) -> Any:
    """The value of a call, from those of its operands."""
    example = node.meta.get("val")
    args, kwargs = map_arg((node.args, node.kwargs), value_of)
    if node.target is operator.getitem:
        return args[0][args[1]]
    if _is_assertion(node):
        return args[0]
    if isinstance(example, _NUMBERS) and not isinstance(node.target, torch._ops.OperatorBase):
        return node.target(*args, **kwargs)  # Python's arithmetic on sizes.
    name = _aten.name_of(node.target)
    if name in ("sym_size", "sym_stride", "sym_numel", "sym_storage_offset"):
        return sizes.value_of(example)
    lowering = _aten.lowering_of(node.target)
    if lowering is None:
        raise _aten.refusal("")
    if name in ("as_strided", "as_strided_scatter"):
        base = _base_of(node.args[0]) if name == "as_strided" else node.args[0]
        args = (value_of(base), sizes.layout_of(base.meta["val"]), *args[1:])
        kwargs = {"source": sizes.layout_of(node.args[0].meta["val"])}
    return lowering(args, kwargs, sizes.layout_of(example))


def _require_support(graph: Any) -> None:
    """Builds each operator on zeros, so that one error can name all that fail."""
    sizes, failures = _Sizes(None), set()
    for node in graph.nodes:
        if node.op != "call_function" or node.target is operator.getitem or _is_assertion(node):
            continue
        is_known = _aten.lowering_of(node.target) or isinstance(node.meta.get("val"), _NUMBERS)
        try:
            if not is_known:
                raise _aten.refusal("")
            operands = [operand.meta.get("val") for operand in node.all_input_nodes]
            if not free_unbacked_symbols(operands):  # Or the operator that made those is named.
                _compute(node, sizes.stand_in, sizes)
        except sb.Error as error:
            cause = str(error).partition("\n")[0].rstrip(".")
            failures.add(f"{node.target} ({cause})" if cause else str(node.target))
    if failures:
        listed = "".join(f"\n  {failure}" for failure in sorted(failures))
        raise UnsupportedError(
            message(
                f"torch.compile: samebits does not support these operators:{listed}",
                "write them with other operators, or move them out of the compiled function. For "
                "dropout, call model.eval().",
            )
        )


def _borrow(tensor: Any, device: sb.Device) -> sb.Array:
    return sb.from_dlpack(tensor.detach().resolve_conj().resolve_neg(), device=device)


def _to_tensor(array: sb.Array, layout: Layout, example: Any) -> Any:
    """A copy, because PyTorch may write to a result, and an array's memory may be shared."""
    options = {"dtype": example.dtype, "device": example.device}
    if layout.offset == 0:
        tensor = torch.empty_strided(layout.shape, layout.strides, **options)
    else:
        reach = sum((n - 1) * step for n, step in zip(layout.shape, layout.strides, strict=True))
        storage = torch.empty(layout.offset + max(reach + 1, 0), **options)
        tensor = storage.as_strided(layout.shape, layout.strides, layout.offset)
    if array.device.name.startswith("webgpu"):
        array = array.to_device("cpu")
    return tensor.copy_(torch.from_dlpack(array))


class _Program:
    """One graph, for any sizes that PyTorch's guards let through."""

    _boxed_call = True  # PyTorch passes the inputs as one list.

    def __init__(self, module: Any, tier: str | None, device: sb.Device | None) -> None:
        nodes = list(module.graph.nodes)
        self._module, self._tier = module, tier
        self._inputs = [node for node in nodes if node.op == "placeholder"]
        self._outputs = nodes[-1].args[0]
        self._device = device or self._natural_device(nodes)
        self._traced = sb.jit(self._interpret)
        # What the assertions and the outputs need from `_interpret`, in order.
        self._results = dict.fromkeys(filter(_is_assertion, nodes))
        map_arg(self._outputs, self._find_results)
        self._symbolic = [
            position
            for position, node in enumerate(self._inputs)
            if any(isinstance(size, torch.SymInt) for size in self._sizes_in(node.meta.get("val")))
        ]
        with sb.default_device(self._device):
            _require_support(module.graph)

    @staticmethod
    def _natural_device(nodes: Sequence[Any]) -> sb.Device:
        """The first GPU, if there is one: a model there still keeps some numbers on the CPU."""
        for node in nodes:
            example = node.meta.get("val")
            if isinstance(example, torch.Tensor) and example.is_cuda:
                return sb.Device(f"cuda:{example.device.index}")
        return sb.Device("cpu")

    @staticmethod
    def _sizes_in(value: Any) -> tuple[Any, ...]:
        return _geometry(value) if isinstance(value, torch.Tensor) else (value,)

    def _find_results(self, node: Any) -> None:
        if _is_view(node):
            map_arg((node.args, node.kwargs), self._find_results)
        elif node.op != "placeholder":
            self._results[node] = None

    def _interpret(self, inputs: Sequence[Any], given: Sequence[Sequence[int]]) -> list[Any]:
        symbols = {}
        for position, numbers in zip(self._symbolic, given, strict=True):
            examples = self._sizes_in(self._inputs[position].meta["val"])
            for example, number in zip(examples, numbers, strict=True):
                if isinstance(example, torch.SymInt) and example.node.expr.is_symbol:
                    symbols[example.node.expr] = number
        sizes = _Sizes(symbols)
        values = dict(zip(self._inputs, inputs, strict=True))
        for node in self._module.graph.nodes:
            if node.op == "get_attr":
                values[node] = _borrow(operator.attrgetter(node.target)(self._module), self._device)
            elif node.op == "call_function":
                values[node] = _compute(node, values.__getitem__, sizes)
        return [
            (values[node], sizes.layout_of(node.meta["val"]))
            if isinstance(node.meta.get("val"), torch.Tensor)
            else (values[node], None)
            for node in self._results
        ]

    def __call__(self, inputs: list[Any]) -> list[Any]:
        given = [self._sizes_in(inputs[position]) for position in self._symbolic]
        arrays = [_borrow(x, self._device) if isinstance(x, torch.Tensor) else x for x in inputs]
        tier = sb.math(self._tier) if self._tier else contextlib.nullcontext()
        with sb.default_device(self._device), tier:
            results = self._traced(arrays, given)
        tensors = dict(zip(self._inputs, inputs, strict=True))
        for node, (value, layout) in zip(self._results, results, strict=True):
            if _is_assertion(node) and not value:
                cause = f"torch.compile: an assertion of the model failed: {node.args[1:]}."
                raise ArgumentError(message(cause, "pass inputs that meet it."))
            tensors[node] = value if layout is None else _to_tensor(value, layout, node.meta["val"])

        def tensor_of(view: Any) -> Any:
            if view not in tensors:
                args, kwargs = map_arg((view.args, view.kwargs), tensor_of)
                tensors[view] = view.target(*args, **kwargs)
            return tensors[view]

        outputs = list(map_arg(self._outputs, tensor_of))
        tensors.clear()  # `tensor_of` refers to itself, and would keep them until a collection.
        return outputs


class _WithoutGradient(torch.autograd.Function):
    """Joins a result to the inputs, so that `backward` fails and does not skip them."""

    @staticmethod
    def forward(context: Any, result: Any, *inputs: Any) -> Any:
        return result.detach()

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        raise UnsupportedError(
            message("torch.compile: samebits computes no gradients.", "train with another backend.")
        )


def _requires_grad(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles one of TorchDynamo's graphs. The options are "math", a tier, and "device"."""
    options = dict(options or {})
    tier, device = options.pop("math", None), options.pop("device", None)
    if options or mode:
        raise ArgumentError(
            message(
                f"torch.compile: samebits has no mode or option {mode or next(iter(options))!r}.",
                'the options are "math" and "device", as in options={"math": "tensor"}.',
            )
        )
    if tier is not None:
        with sb.math(tier):
            pass  # Refuses an unknown one before the first call.
    place = None if device is None else sb.Device(device)
    compiler = aot_autograd(
        fw_compiler=lambda graph, _: _Program(graph, tier, place), decompositions=_decompositions()
    )
    differentiable = [
        _requires_grad(node.meta.get("example_value"))
        for node in module.graph.output_node().args[0]
    ]
    with torch.no_grad(), _composites_kept_whole():
        compiled = compiler(module, example_inputs)

    def run(*inputs: Any) -> Any:
        with torch.no_grad():
            outputs = compiled(*inputs)
        if not any(differentiable):
            return outputs
        sources = list(filter(_requires_grad, inputs))
        return [
            _WithoutGradient.apply(output, *sources)
            if flag and not output.requires_grad
            else output
            for output, flag in zip(outputs, differentiable, strict=True)
        ]

    return run

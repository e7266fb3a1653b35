"""ONNX's standard interface for back ends, as in `onnx.backend.test.BackendTest(backend)`.

Only `run_node` needs the package `onnx`. A device is "CPU", "CUDA[:n]" or one of samebits' names.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._core import Device
from .._errors import ArgumentError, Error, message
from ._model import Model, load

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class Outputs(tuple[Any, ...]):
    """NumPy arrays, by position or by name."""

    names: list[str]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class PreparedModel:
    def __init__(self, model: Model) -> None:
        self.model = model

    def run(self, inputs: Any, **_: object) -> Outputs:
        """Takes a dict, a sequence in the order of the model's inputs, or the only array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, Sequence) else [inputs]
            names = [port.name for port in self.model.inputs]
            if len(values) != len(names):
                raise ArgumentError(
                    message(
                        f"run: {len(values)} inputs were given.", f"give one for each of {names}."
                    )
                )
            inputs = dict(zip(names, values, strict=True))
        results = self.model(**inputs)
        outputs = Outputs(np.asarray(results[port.name]) for port in self.model.outputs)
        outputs.names = [port.name for port in self.model.outputs]
        return outputs


def supports_device(device: str) -> bool:
    """Whether this machine has the device, named in either case."""
    try:
        Device(device.lower())
    except Error:
        return False
    return True


def prepare(model: Any, device: str = "CPU", **_: object) -> PreparedModel:
    """Takes a `ModelProto`, its bytes, or a path."""
    return PreparedModel(load(model, device=device.lower()))


def is_compatible(model: Any, device: str = "CPU", **_: object) -> bool:
    """Whether the model loads. An attribute's value may still be refused when it runs."""
    try:
        prepare(model, device)
    except Error:
        return False
    return True


def run_model(model: Any, inputs: Any, device: str = "CPU", **_: object) -> Outputs:
    """Prepares a model and runs it once."""
    return prepare(model, device).run(inputs)


def run_node(
    node: Any,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    opset_version: int = 26,
    **_: object,
) -> Outputs:
    """Runs one `NodeProto` on a dict of arrays, or on a sequence in the order of its inputs."""
    from onnx import helper

    if not isinstance(inputs, Mapping):
        inputs = dict(zip(filter(None, node.input), inputs, strict=False))
    arrays = {name: np.asarray(value) for name, value in inputs.items()}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in arrays.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", declared, outputs)
    opsets = [helper.make_opsetid("", opset_version)]
    return run_model(helper.make_model(graph, opset_imports=opsets), arrays, device)

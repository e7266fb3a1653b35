"""Models in the ONNX format. docs/onnx.md lists the operators and the limits."""

from . import backend
from ._model import Model, Port, load

__all__ = ["Model", "Port", "backend", "load"]

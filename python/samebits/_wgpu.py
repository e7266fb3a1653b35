"""Finds wgpu-native, which the `wgpu` package carries, without importing that package."""

import importlib.util
import os

from . import _core


def suggest_library() -> None:
    try:
        spec = importlib.util.find_spec("wgpu")
    except ValueError:  # Another module has taken the name.
        return
    if spec and spec.origin:
        path = os.path.join(os.path.dirname(spec.origin), "resources", "libwgpu_native-release.so")
        _core.suggest_wgpu_library(os.fsencode(path))

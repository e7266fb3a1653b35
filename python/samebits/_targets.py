"""Target profiles."""

from __future__ import annotations

import dataclasses
import json

from . import _core
from ._core import Device


@dataclasses.dataclass(frozen=True)
class TargetProfile:
    """What code for a target may use, or what a device offers."""

    name: str
    backend: str
    format: str
    """Of a kernel's code: "x86-64", "ptx" or "wgsl"."""
    tiers: list[str]
    dtypes: list[str]
    features: dict[str, bool]
    limits: dict[str, int]
    subgroup_sizes: list[int]
    vector_bits: int

    @staticmethod
    def named(name: str, /) -> TargetProfile:
        """One of `target_names()`, which needs no device."""
        return TargetProfile(**json.loads(_core.target_profile(name)))

    @staticmethod
    def of(device: Device | str, /) -> TargetProfile:
        """That of a device of this machine."""
        return TargetProfile(**json.loads(_core.device_profile(device)))

    def lacking_on(self, device: Device | str, /) -> list[str]:
        """What the device lacks of this profile, as phrases such as "the feature clusters"."""
        return _core.lacking_on(dataclasses.asdict(self), device)

    def is_supported_by(self, device: Device | str, /) -> bool:
        """Whether the device lacks nothing of this profile."""
        return not self.lacking_on(device)


def target_names() -> list[str]:
    """The targets that `export` takes on any machine."""
    return _core.target_names()

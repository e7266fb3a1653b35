"""Proofs that a function's shaders compute it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Literal

from . import _core
from ._runtime import _require_callable
from ._types import DeviceLike

Verdict = Literal["proved", "unknown", "refuted"]


@dataclasses.dataclass(frozen=True)
class Obligation:
    """One question for a solver."""

    name: str
    verdict: Verdict
    detail: str
    """The witness, or why the verdict is unknown."""
    script: str = dataclasses.field(repr=False)
    """SMT-LIB that is unsatisfiable if the claim holds."""


@dataclasses.dataclass(frozen=True)
class Proof:
    """What was found of one kernel."""

    subject: str
    verdict: Verdict
    wgsl: str = dataclasses.field(repr=False)
    obligations: list[Obligation]


def prove(
    function: Callable[..., object], /, *args: object, device: DeviceLike = None, timeout: int = 300
) -> list[Proof]:
    """Reads back the WGSL of each map kernel of `function(*args)`, and has z3 prove it.

    The shaders are those of a WebGPU `device`, or by default those for a browser. `timeout` is in
    seconds, for each question. Other kinds of kernel are "unknown", as is everything without z3.
    """
    _require_callable("prove", function)
    return [
        Proof(subject, verdict, wgsl, [Obligation(*fields) for fields in obligations])
        for subject, verdict, wgsl, obligations in _core.prove(function, args, device, timeout)
    ]

"""Times whole models in bfloat16 and the `tensor` tier, beside torch.compile.

Example: python bench/models.py --rows gpt2,resnet50 --json models.json
"""

import argparse
import dataclasses
import functools
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networks
import numpy as np
from libraries import Library, Samebits, Torch
from measure import LONG_BATCH_SECONDS, Result, time_calls
from run import names_among

import samebits as sb

CONFIG = networks.Config()
# The position of the token that is decoded, in a cache of the model's full length.
POSITION = 512
# Each library rounds to bfloat16 hundreds of times, at other places.
TOLERANCE = 5e-2


@dataclasses.dataclass(frozen=True)
class Model:
    # The weights and the inputs, in float32.
    arguments: Callable[[int], tuple[networks.Weights, Any]]
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    # Whether the inputs are a token and a cache, which each call updates.
    decodes: bool = False


def tokens(*shape: int) -> sb.Array:
    return sb.random.integers(sb.random.key(1), shape, 0, CONFIG.vocab_size)


def full_cache() -> list[tuple[sb.Array, ...]]:
    shape = (1, CONFIG.n_head, CONFIG.n_positions, CONFIG.n_embd // CONFIG.n_head)
    keys = sb.random.split(sb.random.key(2), 2 * CONFIG.n_layer).reshape(CONFIG.n_layer, 2, -1)
    return [tuple(sb.random.normal(key, shape) for key in pair) for pair in keys]


def gpt2_weights() -> networks.Weights:
    return networks.seeded_model(CONFIG).weights


MODELS = {
    "gpt2": Model(
        lambda shrink: (gpt2_weights(), tokens(max(8 // shrink, 1), 1024 // shrink)),
        functools.partial(networks.gpt2, CONFIG),
        functools.partial(networks.torch_gpt2, CONFIG),
    ),
    "resnet50": Model(
        lambda shrink: (
            networks.resnet_weights(),
            sb.random.normal(sb.random.key(1), (max(64 // shrink, 1), 224, 224, 3)),
        ),
        networks.resnet,
        networks.torch_resnet,
    ),
    "gpt2_token": Model(
        lambda _: (gpt2_weights(), (tokens(1, 1), full_cache())),
        lambda weights, cache, token: networks.gpt2_token(CONFIG, weights, cache, token, POSITION),
        lambda weights, inputs: networks.torch_gpt2(
            CONFIG, weights, inputs[0], inputs[1], POSITION
        ),
        decodes=True,
    ),
}


def each_array(convert: Callable[[sb.Array], Any], tree: Any) -> Any:
    if isinstance(tree, dict):
        return {name: each_array(convert, item) for name, item in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(each_array(convert, item) for item in tree)
    return convert(tree)


def halved(x: sb.Array) -> sb.Array:
    x = x.astype(sb.bfloat16) if x.dtype == sb.float32 else x
    sb.eval(x)
    return x


def our_call(model: Model, weights: networks.Weights, inputs: Any) -> Callable[[], Any]:
    if not model.decodes:
        return functools.partial(sb.jit(model.ours), weights, inputs)
    step, (token, cache) = sb.jit(functools.partial(model.ours, weights), donate_argnums=0), inputs

    def call() -> Any:
        nonlocal cache
        logits, cache = step(cache, token)
        return logits

    return call


def their_call(model: Model, weights: networks.Weights, inputs: Any, device: str) -> Any:
    import torch

    def converted(x: sb.Array) -> Any:
        if x.dtype != sb.bfloat16:
            return torch.tensor(np.asarray(x), device=device)
        return torch.tensor(np.asarray(x.astype(sb.float32)), device=device).bfloat16()

    weights, inputs = each_array(converted, (weights, inputs))
    for name, w in weights.items():
        if w.ndim == 4:
            weights[name] = w.permute(3, 2, 0, 1).contiguous(memory_format=torch.channels_last)
    call = functools.partial(torch.compile(model.theirs, fullgraph=True), weights, inputs)
    if not model.decodes or device == "cpu":
        return call

    @functools.cache
    def captured() -> tuple[Any, Any]:
        for _ in range(3):
            call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            return graph, call()

    def replay() -> Any:
        graph, logits = captured()
        graph.replay()
        return logits

    return replay


def measure(name: str, row: str, options: argparse.Namespace) -> Result:
    model, device = MODELS[row], options.device
    library: Library = Samebits(device) if name == "samebits" else Torch(device)
    with sb.default_device(device), sb.math("tensor"):
        weights, inputs = each_array(halved, model.arguments(options.shrink))
        if name == "samebits":
            call = our_call(model, weights, inputs)
        else:
            call = their_call(model, weights, inputs, device)
        sb.synchronize()
        start, before = time.perf_counter(), sb.stats()["launched"]
        result = call()
        library.wait(result)
        found: Result = {"first_call_s": time.perf_counter() - start}
        if name == "samebits":
            found["kernels"] = sb.stats()["launched"] - before
        found["sample"] = library.to_numpy(result[-1]).reshape(-1)[-1000:].tolist()
        del result
        return found | {"us": time_calls(library, call, 0.2, batch_seconds=LONG_BATCH_SECONDS)}


def compare(row: str) -> Result:
    """Each library has a process of its own, and samebits none of the driver's cache."""

    def column(name: str, **environment: str) -> Result:
        command = [sys.executable, *sys.argv, "--rows", row, "--only", name]
        found: Result = json.loads(subprocess.check_output(command, env=os.environ | environment))
        return found

    ours = column("samebits", CUDA_CACHE_DISABLE="1", SAMEBITS_CACHE_DIR="")
    theirs = column("compile")
    actual, expected = (np.array(result.pop("sample")) for result in (ours, theirs))
    distance = float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))
    if not distance <= TOLERANCE:
        sys.exit(f"{row}: the two results differ by {distance:.3g}, as a relative norm")
    speed = theirs["us"] / ours["us"]
    return {"samebits": ours, "compile": theirs, "speed": speed, "distance": distance}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="cuda", help="cuda[:n] (the default) or cpu")
    add("--rows", type=names_among(list(MODELS)), default=list(MODELS), help=", ".join(MODELS))
    add("--shrink", type=int, default=1, choices=(1, 8, 64), help="smaller inputs, for a quick try")
    add("--json", metavar="FILE", type=Path, help="write all results")
    add("--only", choices=("samebits", "compile"), help="measure one library, and print JSON")
    options = parser.parse_args()
    if options.only:
        print(json.dumps(measure(options.only, options.rows[0], options)))
        return
    results = {}
    for row in options.rows:
        results[row] = compare(row)
        print(row, json.dumps(results[row]), flush=True)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()

"""GPT-2 in plain samebits: prints a prompt and its greedy continuation.

python examples/gpt2.py --model distilbert/distilgpt2 --prompt "The compiler" --tokens 20
python examples/gpt2.py --random-weights --device cuda
"""

import argparse
import dataclasses
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import samebits as sb

# Keys and values for each layer, each of shape (*batch, heads, capacity, features).
Cache = list[tuple[sb.Array, sb.Array]]
Tokens = list[int] | list[list[int]] | sb.Array


class InputError(Exception):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}.\nFix: {fix}.")


@dataclasses.dataclass(frozen=True)
class Config:
    """Named as in Hugging Face's config.json. The defaults are GPT-2 small."""

    vocab_size: int = 50257
    n_positions: int = 1024
    n_embd: int = 768
    n_layer: int = 12
    n_head: int = 12
    n_inner: int | None = None
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int | None = 50256

    def shapes(self) -> dict[str, tuple[int, ...]]:
        width, inner = self.n_embd, self.n_inner or 4 * self.n_embd
        block: dict[str, tuple[int, ...]] = {
            "ln_1": (width,),
            "attn.c_attn": (width, 3 * width),
            "attn.c_proj": (width, width),
            "ln_2": (width,),
            "mlp.c_fc": (width, inner),
            "mlp.c_proj": (inner, width),
        }
        layers = {f"h.{i}.{name}": block[name] for i in range(self.n_layer) for name in block}
        shapes: dict[str, tuple[int, ...]] = {
            "wte.weight": (self.vocab_size, width),
            "wpe.weight": (self.n_positions, width),
        }
        for name, shape in (layers | {"ln_f": (width,)}).items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
        return shapes

    def check_length(self, length: int) -> None:
        if not 1 <= length <= self.n_positions:
            raise InputError(
                f"the prompt and --tokens make {length} tokens, and the model takes 1 to "
                f"{self.n_positions}",
                "change the prompt or --tokens",
            )


@dataclasses.dataclass(frozen=True)
class GPT2:
    config: Config
    weights: dict[str, sb.Array]

    def linear(self, x: sb.Array, name: str) -> sb.Array:
        return x @ self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]

    def norm(self, x: sb.Array, name: str) -> sb.Array:
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return sb.nn.layer_norm(x, weight, bias, eps=self.config.layer_norm_epsilon)

    def empty_cache(self, capacity: int, batch: tuple[int, ...] = ()) -> Cache:
        shape = (*batch, self.config.n_head, capacity, self.config.n_embd // self.config.n_head)
        return [(sb.zeros(shape), sb.zeros(shape)) for _ in range(self.config.n_layer)]

    def attention(self, x: sb.Array, layer: int, cache: Cache | None, start: int) -> sb.Array:
        mixed = self.linear(x, f"h.{layer}.attn.c_attn")
        mixed = mixed.reshape(*x.shape[:-1], 3, self.config.n_head, -1)
        queries, keys, values = (part.swapaxes(-3, -2) for part in sb.unstack(mixed, axis=-3))
        if cache is not None:
            end = start + x.shape[-2]
            for stored, new in zip(cache[layer], (keys, values), strict=True):
                stored[..., start:end, :] = new
            keys, values = (stored[..., :end, :] for stored in cache[layer])
        # A token has the same bits here alone, in a full pass, and with any size of cache.
        heads = sb.nn.attention(queries, keys, values, causal=True)
        return self.linear(heads.swapaxes(-3, -2).reshape(x.shape), f"h.{layer}.attn.c_proj")

    def hidden(self, tokens: Tokens, cache: Cache | None = None, start: int = 0) -> sb.Array:
        """The states of the tokens at positions from `start` on. Writes them to the cache, which
        holds the positions before. Pad the rows of a batch on the right, with any token."""
        x = self.weights["wte.weight"][sb.asarray(tokens)]
        x = x + self.weights["wpe.weight"][start : start + x.shape[-2]]
        for layer in range(self.config.n_layer):
            x = x + self.attention(self.norm(x, f"h.{layer}.ln_1"), layer, cache, start)
            inner = self.linear(self.norm(x, f"h.{layer}.ln_2"), f"h.{layer}.mlp.c_fc")
            x = x + self.linear(sb.nn.gelu(inner, approximate="tanh"), f"h.{layer}.mlp.c_proj")
        return x

    def logits(self, hidden: sb.Array) -> sb.Array:
        head = self.weights.get("lm_head.weight", self.weights["wte.weight"])
        return self.norm(hidden, "ln_f") @ head.T

    def generate(self, prompt: list[int], count: int) -> Iterator[tuple[int, sb.Array]]:
        """Up to `count` greedy tokens, each with the logits that chose it."""
        self.config.check_length(len(prompt) + count)
        cache = self.empty_cache(64 * math.ceil((len(prompt) + count) / 64))
        tokens, start = prompt, 0
        for _ in range(count):
            logits = self.logits(self.hidden(tokens, cache, start)[-1:])[0]
            best = sb.argmax(logits)
            # The cache too, or the next step would have this one's work still pending.
            sb.eval(best, logits, *(stored for pair in cache for stored in pair))
            tokens, start = [int(best)], start + len(tokens)
            if tokens[0] == self.config.eos_token_id:
                return
            yield tokens[0], logits


def seeded_model(config: Config, seed: int = 0) -> GPT2:
    """Weights spread evenly within 0.035 of 0, or of 1 for the scales of norms."""
    shapes, weights = config.shapes(), {}
    keys = sb.random.split(sb.random.key(seed), len(shapes))
    for index, (name, shape) in enumerate(shapes.items()):
        # The wrapped product of a random row and a random column is noise, for one multiplication.
        factors = sb.random.integers(keys[index], (sum(shape),), -(2**31), 2**31, dtype=sb.int32)
        sb.eval(factors)
        noise = factors[: shape[0], None] * factors[shape[0] :] if len(shape) == 2 else factors
        weights[name] = noise.astype(sb.float32) * (0.035 / 2**31)
        if len(shape) == 1 and name.endswith("weight"):
            weights[name] += 1
        sb.eval(weights[name])
    return GPT2(config, weights)


def seeded_tokens(config: Config, count: int) -> list[int]:
    return sb.random.integers(sb.random.key(1), (count,), 0, config.vocab_size).tolist()


def find_folder(model: str) -> Path:
    """`model` itself if it is a folder, else the download of that name from Hugging Face."""
    path = Path(model).expanduser()
    if path.is_dir():
        return path
    if path.exists() or model.startswith((".", "/", "~")):
        raise InputError(f"'{model}' is not a folder", "give the folder that holds config.json")
    import huggingface_hub

    files = ["config.json", "model*.safetensors", "tokenizer.json"]
    try:
        return Path(huggingface_hub.snapshot_download(model, allow_patterns=files))
    except Exception as error:
        raise InputError(
            f"'{model}' is not a folder, and Hugging Face did not supply it ({error})",
            "check the name and the network, or try --random-weights",
        ) from error


def load_config(path: Path) -> Config:
    fix = "use a GPT-2 model as Hugging Face saves it, such as distilbert/distilgpt2"
    try:
        given = dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError) as error:
        raise InputError(f"cannot read {path} ({error})", fix) from error
    supported: dict[str, list[object]] = {
        "model_type": ["gpt2"],
        "activation_function": ["gelu_new", "gelu_pytorch_tanh"],
        "scale_attn_weights": [True],
        "scale_attn_by_inverse_layer_idx": [False],
    }
    for key, values in supported.items():
        if given.get(key, values[0]) not in values:
            raise InputError(f"{path}: {key} is {given[key]!r}, not {values[0]!r}", fix)
    fields = [field for field in dataclasses.fields(Config) if field.name in given]
    for field in fields:
        if not isinstance(given[field.name], field.type):  # type: ignore[arg-type]
            raise InputError(f"{path}: {field.name} cannot be {given[field.name]!r}", fix)
    config = Config(**{field.name: given[field.name] for field in fields})
    if config.n_head < 1 or config.n_embd % config.n_head:
        raise InputError(f"{path}: n_embd does not split into {config.n_head} heads", fix)
    return config


def load_model(folder: Path) -> GPT2:
    config = load_config(folder / "config.json")
    paths = sorted(folder.glob("model-*-of-*.safetensors")) or [folder / "model.safetensors"]
    stored: dict[str, sb.Array] = {}
    for path in paths:
        stored |= {name.removeprefix("transformer."): x for name, x in sb.load(path).items()}
    shapes = config.shapes()
    if "lm_head.weight" in stored:
        shapes["lm_head.weight"] = shapes["wte.weight"]
    for name, shape in shapes.items():
        if name not in stored or stored[name].shape != shape:
            raise InputError(
                f"the weights in {folder} have no {name} of shape {shape}",
                "use the config.json that belongs to them",
            )
    weights = {name: stored[name].astype(sb.float32) for name in shapes}
    sb.eval(*weights.values())
    return GPT2(config, weights)


def load_tokenizer(folder: Path) -> Any:
    import tokenizers

    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    except Exception as error:
        raise InputError(
            f"cannot read tokenizer.json in {folder} ({error})", "copy the model's own there"
        ) from error
    # From version 1.0 on, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def run(options: argparse.Namespace) -> str:
    if options.tokens < 0:
        raise InputError(f"--tokens is {options.tokens}", "give a count of 0 or more")
    try:
        text = (options.prompt or "").encode()
    except UnicodeError as error:
        raise InputError("the prompt is not UTF-8", "convert it to UTF-8") from error

    if options.random_weights:
        config = Config()
        config.check_length(len(text) + options.tokens)
        model = seeded_model(config)
        return sb.digest(
            model.logits(model.hidden([*text, *seeded_tokens(config, options.tokens)]))
        )

    folder = find_folder(options.model)
    tokenizer = load_tokenizer(folder)
    prompt = [int(token) for token in tokenizer.encode(options.prompt).ids]
    if not prompt:
        raise InputError("the prompt is empty", "give some text with --prompt")
    tokens = [token for token, _ in load_model(folder).generate(prompt, options.tokens)]
    return options.prompt + tokenizer.decode(tokens)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="distilbert/distilgpt2", help="a name on Hugging Face, or a folder")
    add("--prompt", help="the text to continue")
    add("--tokens", type=int, default=16, help="how many tokens to add (default: 16)")
    add(
        "--device",
        help="cpu, cuda[:n], webgpu[:n] or reference (default: SAMEBITS_DEVICE, else cpu)",
    )
    add("--math", default="exact", choices=("exact", "tensor", "fast"), help="the tier")
    add(
        "--random-weights",
        action="store_true",
        help="print the digest of the logits of GPT-2 small with seeded weights, on the bytes of "
        "the prompt, if any, and then seeded tokens; needs no network",
    )
    options = parser.parse_args(arguments)
    if options.prompt is None and not options.random_weights:
        parser.error("there is nothing to continue.\nFix: give --prompt TEXT, or --random-weights.")
    try:
        with sb.default_device(sb.Device(options.device)), sb.math(options.math):
            print(run(options))
    except ModuleNotFoundError as error:
        print(f"gpt2: {error}.\nFix: pip install tokenizers huggingface_hub", file=sys.stderr)
        return 2
    except (InputError, sb.Error) as error:
        print(f"gpt2: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

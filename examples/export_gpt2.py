"""Compiles GPT-2 small for a target, with its weights as arguments and its length open.

python examples/export_gpt2.py --target cuda:sm_90a gpt2.sbp

It needs no GPU. serve.cpp runs the result.
"""

import argparse
import sys

from gpt2 import GPT2, Config

import samebits as sb


def export(config: Config, path: str, target: str) -> None:
    def logits(weights: dict[str, sb.Array], tokens: sb.Array) -> sb.Array:
        model = GPT2(config, weights)
        return model.logits(model.hidden(tokens))

    # Only the shapes count, and zeros take no memory.
    weights = {name: sb.zeros(shape) for name, shape in config.shapes().items()}
    tokens = sb.zeros(min(64, config.n_positions), dtype=sb.int64)
    sb.export(logits, weights, tokens, path=path, target=target, dynamic={"tokens": [0]})


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", help="the artifact to write")
    parser.add_argument("--target", default="cpu", help=", ".join(sb.target_names()))
    parser.add_argument(
        "--math", default="exact", choices=("exact", "tensor", "fast"), help="the tier"
    )
    options = parser.parse_args()
    try:
        with sb.math(options.math):
            export(Config(), options.path, options.target)
    except sb.Error as error:
        print(f"export_gpt2: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

"""Exports a small seeded network that paints, with a page that runs it on WebGPU.

python examples/browser/paint.py site
python -m http.server --bind 127.0.0.1 --directory site
"""

import argparse
import json
import math
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import samebits as sb

WIDTH = 12
FRAMES = 12


def wave(turns: sb.Array) -> sb.Array:
    """Goes smoothly from 1 to 0 and back once in each turn."""
    ramp = sb.abs(2 * (turns - sb.floor(turns)) - 1)
    return ramp * ramp * (3 - 2 * ramp)


def painter(seed: int, size: int) -> Callable[[sb.Array], sb.Array]:
    """A function from an angle to RGBA pixels. The network maps each position to a height."""
    shapes = [(5, WIDTH), (WIDTH, WIDTH), (WIDTH, WIDTH), (WIDTH, 2)]
    keys = sb.random.split(sb.random.key(seed), len(shapes))
    weights = [
        sb.random.normal(keys[i], shape) * (1.5 / math.sqrt(shape[0]))
        for i, shape in enumerate(shapes)
    ]

    def paint(angle: sb.Array) -> sb.Array:
        steps = (sb.arange(size).astype(sb.float32) + 0.5) * (3 / size) - 1.5
        x, y = sb.broadcast_arrays(steps[None, :], steps[:, None])
        features = (x, y, sb.sqrt(x * x + y * y + 0.1), sb.cos(angle) / 2, sb.sin(angle) / 2)
        state = sb.stack(sb.broadcast_arrays(*features), axis=-1)
        for weight in weights[:-1]:
            state = state @ weight
            state = state / sb.sqrt(state * state + 1)
        state = state @ weights[-1]
        height, light = state[..., :1], state[..., 1:]
        colour = 0.1 + 0.9 * wave(0.4 * height + sb.asarray([0.0, 0.14, 0.3]))
        contours = 0.8 + 0.2 * wave(5 * height + light)
        return sb.pad((255 * colour * contours).astype(sb.uint8), ((0, 0), (0, 0), (0, 1)), 255)

    return paint


def write_site(folder: Path, seed: int, size: int, title: str) -> None:
    paint = painter(seed, size)
    sb.export(paint, sb.asarray(0.0), path=folder, target="webgpu")
    angles = [sb.asarray(2 * math.pi * frame / FRAMES) for frame in range(FRAMES)]
    frames = [{"angle": float(angle), "digest": sb.digest(paint(angle))} for angle in angles]
    (folder / "expected.json").write_text(json.dumps({"title": title, "frames": frames}, indent=2))
    shutil.copyfile(Path(__file__).with_name("index.html"), folder / "index.html")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="gets the export, index.html and expected.json")
    parser.add_argument("--seed", type=int, default=4, help="of the weights")
    parser.add_argument("--size", type=int, default=512, help="of the picture, in pixels")
    parser.add_argument("--title", default="The same bits in your browser")
    options = parser.parse_args()
    if options.size < 1:
        parser.error("--size must be at least 1")
    try:
        with sb.default_device("cpu"):
            write_site(options.folder, options.seed, options.size, options.title)
    except (sb.Error, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    print(f"Wrote {options.folder}. Serve it with `python -m http.server`, and open its page.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

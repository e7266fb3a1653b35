"""Draws the Mandelbrot set into a PNG file, and prints the digest of its pixels.

python examples/mandelbrot.py --device cuda --output mandelbrot.png
"""

import argparse
import struct
import sys
import zlib
from pathlib import Path

import numpy as np

import samebits as sb


def escape_counts(height: int, width: int, steps: int) -> sb.Array:
    """For how many steps each pixel's orbit stays within the circle of radius 2. One kernel."""
    pixel = 3.2 / width

    def count(row: sb.Array, column: sb.Array) -> sb.Array:
        real = (column - (width - 1) / 2) * pixel - 0.7
        imaginary = (row - (height - 1) / 2) * pixel

        def step(_: sb.Array, state: tuple[sb.Array, ...]) -> tuple[sb.Array, ...]:
            x, y, inside = state
            # An orbit that has left never comes back: it grows to infinity and then to NaN.
            return x * x - y * y + real, 2 * x * y + imaginary, inside + (x * x + y * y <= 4)

        return sb.fold(steps, (0.0, 0.0, np.int32(0)), step)[2]

    return sb.build((height, width), count)


def colours(counts: sb.Array, steps: int) -> sb.Array:
    """Red, green and blue bytes, black within the set."""
    phases = sb.asarray([4.4, 4.0, 3.4])

    def channel(row: sb.Array, column: sb.Array, colour: sb.Array) -> sb.Array:
        count = counts[row, column]
        wave = sb.sin(sb.sqrt(count) * 0.8 - phases[colour] + 1.6)
        return sb.where(count == steps, 0, 127.5 + 127.5 * wave).astype(sb.uint8)

    return sb.build((*counts.shape, 3), channel)


def png(pixels: sb.Array) -> bytes:
    """The file for an image of shape (height, width, 3)."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(f">I4s{len(data)}sI", len(data), kind, data, zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    rows = sb.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # Each starts with filter 0.
    return (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
        + chunk(b"IDAT", zlib.compress(np.asarray(rows).tobytes()))
        + chunk(b"IEND", b"")
    )


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", help="a name from samebits.devices() (default: SAMEBITS_DEVICE, else cpu)")
    add("--output", type=Path, default=Path("mandelbrot.png"), help="(default: mandelbrot.png)")
    add("--width", type=int, default=1024, help="in pixels (default: 1024)")
    add("--height", type=int, default=768, help="in pixels (default: 768)")
    add("--steps", type=int, default=256, help="for each pixel (default: 256)")
    options = parser.parse_args(arguments)
    if min(options.width, options.height, options.steps) < 1:
        parser.error("a size is below 1.\nFix: give a positive --width, --height and --steps.")
    try:
        with sb.default_device(sb.Device(options.device)):
            counts = escape_counts(options.height, options.width, options.steps)
            pixels = colours(counts, options.steps)
            digest = sb.digest(pixels)
            options.output.write_bytes(png(pixels))
    except sb.Error as error:
        print(f"mandelbrot: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        print(
            f"mandelbrot: {error}.\nFix: give --output a file that can be written.", file=sys.stderr
        )
        return 2
    print(digest)
    return 0


if __name__ == "__main__":
    sys.exit(main())

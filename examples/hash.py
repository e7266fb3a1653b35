"""Prints the 64-bit FNV-1a hash of each word, and the digest of them all. One kernel.

python examples/hash.py --device cuda same bits everywhere
"""

import argparse
import os
import sys

import numpy as np

import samebits as sb

OFFSET_BASIS = 0xCBF29CE484222325
PRIME = 0x100000001B3


def fnv1a(rows: sb.Array, lengths: sb.Array) -> sb.Array:
    """The uint64 hash of the first `lengths[i]` bytes of each row i."""

    def hash_of(i: sb.Array) -> sb.Array:
        def step(k: sb.Array, state: sb.Array) -> sb.Array:
            return sb.where(k < lengths[i], (state ^ rows[i, k]) * PRIME, state)

        return sb.fold(rows.shape[1], np.uint64(OFFSET_BASIS), step)

    return sb.build(len(rows), hash_of)


def hash_words(words: list[bytes]) -> sb.Array:
    width = max(map(len, words))
    rows = sb.asarray([list(word.ljust(width)) for word in words], sb.uint8)
    return fnv1a(rows, sb.asarray([len(word) for word in words]))


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("words", nargs="*", default=["same", "bits", "everywhere"])
    add("--device", help="a name from samebits.devices() (default: SAMEBITS_DEVICE, else cpu)")
    options = parser.parse_args(arguments)
    try:
        with sb.default_device(sb.Device(options.device)):
            hashes = hash_words([os.fsencode(word) for word in options.words])
            for word, value in zip(options.words, np.asarray(hashes), strict=True):
                print(f"{value:016x}  {word!r}")
            print(sb.digest(hashes))
    except sb.Error as error:
        print(f"hash: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())

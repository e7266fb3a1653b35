"""Digests that freeze the bits of each family of operations.

They change only with the version of docs/numerics.md, or when a recipe does. To write them again:

    PYTHONPATH=build/python python tests/python/test_golden.py
"""

import hashlib
import json
from pathlib import Path

import programs
import pytest

import samebits as sb

PATH = Path(__file__).with_name("golden.json")
SIZES = ([13, 5, 3, 2], [70, 3, 2, 1], [300, 4, 1, 2], [8300, 2, 1, 1])


def digest_of(name):
    """Of one operation's results on the default device, for seeded arguments."""
    digests = hashlib.sha256()
    for seed in range(8):
        program = programs.generate(seed, limit=40_000, sizes=SIZES[seed % 4], names=[name])
        for output in program.compute(*map(sb.asarray, program.inputs().values())):
            digests.update(sb.digest(output).encode())
    return digests.hexdigest()[:16]


def digests_of(family):
    return {name: digest_of(name) for name in programs.FAMILIES[family]}


@pytest.mark.parametrize("device", ["reference", "cpu", "cuda"], indirect=True)
@pytest.mark.parametrize("family", programs.FAMILIES)
def test_the_bits_have_not_changed(family, device):
    assert digests_of(family) == json.loads(PATH.read_text())[family]


if __name__ == "__main__":
    with sb.default_device("reference"):
        golden = {family: digests_of(family) for family in programs.FAMILIES}
    PATH.write_text(json.dumps(golden, indent=2) + "\n")

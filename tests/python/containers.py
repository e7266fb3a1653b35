"""Reads and writes an artifact's bytes from docs/artifacts.md alone, without samebits."""

import json
import struct

import xxhash

MAGIC = b"\x89SBP\r\n\x1a\n"


def padded(data):
    return data + bytes(-len(data) % 64)


def parts_of(path):
    """The manifest's text, and the constants."""
    data = path.read_bytes()
    magic, version, total, length = struct.unpack_from("<8sQQQ", data)
    assert (magic, version, total) == (MAGIC, 1, len(data))
    assert xxhash.xxh3_128_digest(data[:-16]) == data[-16:]
    return data[64 : 64 + length], data[64 + length + -length % 64 : -16]


def read_manifest(path):
    return json.loads(parts_of(path)[0])


def write(path, text, constants=b"", version=1):
    body = padded(text) + constants
    data = padded(struct.pack("<8sQQQ", MAGIC, version, 64 + len(body) + 16, len(text))) + body
    path.write_bytes(data + xxhash.xxh3_128_digest(data))


def rewrite(path, edit):
    """Changes the manifest, and gives the file a checksum that matches."""
    text, constants = parts_of(path)
    manifest = json.loads(text)
    edit(manifest)
    write(path, json.dumps(manifest).encode(), constants)

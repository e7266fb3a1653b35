"""Files, held against NumPy and the safetensors package."""

import gzip
import io
import json
import os
import pickle
import resource
import struct

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import samebits as sb

NUMPY_DTYPES = ["bool", "float16", "float32", "float64"]
NUMPY_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = [*map(np.dtype, NUMPY_DTYPES), np.dtype(ml_dtypes.bfloat16)]
SHAPES = [(), (0,), (3, 0, 2), (1,), (7,), (2, 3, 5)]


def random_bits(shape, dtype):
    """Any pattern, NaNs with payloads included."""
    dtype = np.dtype(dtype)
    count = int(np.prod(shape)) * dtype.itemsize
    limit = 2 if dtype.kind == "b" else 256
    data = np.random.default_rng(count).integers(limit, size=count, dtype=np.uint8)
    return data.view(dtype).reshape(shape)


def assert_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def npy_bytes(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def npy_with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text.encode("latin-1") + data


def safetensors_with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(shape, begin, end, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@pytest.fixture
def load(tmp_path):
    def load_bytes(content, suffix):
        path = tmp_path / f"input{suffix}"
        path.write_bytes(content)
        return sb.load(path)

    return load_bytes


def refused(cause):
    return pytest.raises(sb.Error, match=f"(?s){cause}.*\nFix: ")


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_npy_loads_in_every_version_and_order(load, dtype):
    for shape in SHAPES:
        array = random_bits(shape, dtype)
        big_endian = array.byteswap().view(array.dtype.newbyteorder(">"))
        for stored in (array, big_endian, array.copy("F"), big_endian.copy("F")):
            for version in ((1, 0), (2, 0), (3, 0)):
                assert_same(load(npy_bytes(stored, version), ".npy"), array)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_numpy_reads_what_is_saved(tmp_path, dtype):
    path = tmp_path / "x.npy"
    for shape in SHAPES:
        array = random_bits(shape, dtype)
        sb.save(path, sb.asarray(array))
        assert (path.stat().st_size - array.nbytes) % 64 == 0
        read = np.load(path)
        assert_same(read.view(dtype) if dtype == ml_dtypes.bfloat16 else read, array)
        assert_same(sb.load(path), array)


def test_npy_of_ml_dtypes_bfloat16_loads(load):
    array = random_bits((2, 3), ml_dtypes.bfloat16)
    assert_same(load(npy_bytes(array), ".npy"), array)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<i2', 'fortran_order': False, 'shape': (1L, 2L), }\n",
        '{"shape":(1,2,),"fortran_order":False,"descr":"=i2"}',
        "{ 'fortran_order' : True,\r\n'descr' : 'i2', 'shape' : ( 1 , 2 ) }  ",
    ],
)
def test_npy_headers_of_other_writers_load(load, header):
    content = npy_with_header(header, b"\x01\x00\x02\x00")
    assert_same(load(content, ".npy"), np.int16([[1, 2]]))


def test_npy_with_several_arrays_gives_the_first_and_warns(load):
    with pytest.warns(Warning, match="several arrays"):
        first = load(npy_bytes(np.arange(3)) + npy_bytes(np.arange(5)), ".npy")
    assert_same(first, np.arange(3))


def test_safetensors_agrees_with_the_package_both_ways(tmp_path):
    arrays = {f"{d} {s}": random_bits(s, d) for d in DTYPES for s in SHAPES}
    arrays |= {name: np.float32([1, 2]) for name in ("", 'a"b\\c\n', "größe.权重")}
    path = tmp_path / "x.safetensors"
    safetensors.numpy.save_file(arrays, path, metadata={"format": "pt"})
    loaded = sb.load(path)
    sb.save(path, loaded)
    for result in (loaded, safetensors.numpy.load_file(path)):
        assert result.keys() == arrays.keys()
        for name, array in arrays.items():
            assert_same(result[name], array)


def test_safetensors_may_be_empty(tmp_path, load):
    assert load(safetensors.numpy.save({}), ".safetensors") == {}
    sb.save(tmp_path / "x.safetensors", {})
    assert safetensors.numpy.load_file(tmp_path / "x.safetensors") == {}


def test_a_pending_view_is_saved_in_row_major_order(tmp_path):
    array = np.arange(12, dtype=np.int32).reshape(3, 4)
    sb.save(tmp_path / "x.npy", (sb.asarray(array) * 2).T[::-1])
    assert_same(np.load(tmp_path / "x.npy"), (array * 2).T[::-1])


def test_a_loaded_array_does_not_depend_on_its_file(tmp_path):
    np.save(tmp_path / "x.npy", np.arange(5000))
    loaded = sb.load(tmp_path / "x.npy")
    (tmp_path / "x.npy").write_bytes(b"")
    assert_same(loaded, np.arange(5000))


SAMPLES = {
    ".npy": npy_bytes(np.float32([[1, 2], [3, 4]])),
    ".safetensors": safetensors.numpy.save({"a": np.float32([1, 2]), "b": np.int8([[3]])}),
}


@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_file_of_any_other_length_is_refused(load, suffix):
    for length in range(len(SAMPLES[suffix])):
        with refused("cut short" if length else "empty"):
            load(SAMPLES[suffix][:length], suffix)
    with refused("3 bytes follow"):
        load(SAMPLES[suffix] + b"abc", suffix)


@pytest.mark.parametrize("suffix", SAMPLES)
def test_any_changed_byte_loads_or_is_an_error_with_a_fix(load, suffix):
    sample = SAMPLES[suffix]
    messages = []
    for position in range(len(sample)):
        for byte in b"\x00\xff9-'\"[(":
            try:
                load(sample[:position] + bytes([byte]) + sample[position + 1 :], suffix)
            except sb.Error as error:
                messages.append(str(error))
    assert len(messages) > 4 * len(sample)
    assert all(f"input{suffix}" in message and "\nFix: " in message for message in messages)


@pytest.mark.parametrize("suffix", SAMPLES)
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "git lfs pull"),
        (b"<!DOCTYPE html><title>Sign in</title>", "web page"),
        (b"PK\x03\x04\x14\x00\x00\x00\x08\x00", "zip archive"),
        (gzip.compress(SAMPLES[".npy"], mtime=1 << 30), "gzip"),
        (pickle.dumps([1.0, 2.0]), "pickle"),
        (b"1.0,2.0\n3.0,4.0\n", "starts with '1.0,2.0"),
    ],
    ids=["lfs", "html", "zip", "gzip", "pickle", "text"],
)
def test_another_kind_of_file_is_named(load, suffix, content, cause):
    with pytest.raises(sb.Error, match=cause):
        load(content, suffix)


def header_of(shape, descr="<f4"):
    return npy_with_header(f"{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}")


BAD_NPY = {
    "dtype '<c32'": npy_bytes(np.zeros(2, np.clongdouble)),
    r"dtype '\|O'": npy_bytes(np.array([None])),
    r"dtype '\|V2'": npy_bytes(np.zeros(2, "V2")),
    "named fields": npy_bytes(np.zeros(2, [("a", "i4")])),
    "version 4.0": b"\x93NUMPY\x04\x00" + bytes(100),
    "claims 4294967295": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "needs 4000000000000 bytes": header_of((10**12,)),
    r"shape \(4294967296, 4294967296\)": header_of((2**32, 2**32)),
    r"shape \(-1,\)": header_of((-1,)),
    "an extent": header_of((2**64,)),
    "33 axes": header_of((1,) * 33),
    "lacks": npy_with_header("{'descr': '<f4'}"),
}
BAD_SAFETENSORS = {
    "a .npy file": SAMPLES[".npy"],
    "claims 1099511627776": struct.pack("<Q", 2**40) + b'{"a":',
    "not a JSON object": safetensors_with_header(b"[" * 200_000 + b"]" * 200_000),
    "'a' has no valid dtype": safetensors_with_header({"a": 5}),
    "'a' has no valid shape": safetensors_with_header({"a": entry([-1], 0, 1)}, b"x"),
    "no valid data_offsets": safetensors_with_header({"a": entry([1], 0, 2**63)}, b"x"),
    "dtype 'F8_E4M3'": safetensors_with_header({"a": entry([1], 0, 1, "F8_E4M3")}, b"x"),
    "do not span the 2 bytes": safetensors_with_header({"a": entry([2], 0, 1)}, b"x"),
    "no array can have": safetensors_with_header({"a": entry([2**32, 2**32], 0, 0)}),
    "needs 1000000000000 bytes": safetensors_with_header({"a": entry([10**12], 0, 10**12)}),
    "byte 1 of the data instead of 0": safetensors_with_header({"a": entry([1], 1, 2)}, b"xy"),
    "byte 1 of the data instead of 2": safetensors_with_header(
        {"a": entry([2], 0, 2), "b": entry([1], 1, 2)}, b"xy"
    ),
}


@pytest.mark.parametrize("cause", BAD_NPY)
def test_bad_npy_is_refused(load, cause):
    with refused(cause):
        load(BAD_NPY[cause], ".npy")


@pytest.mark.parametrize("cause", BAD_SAFETENSORS)
def test_bad_safetensors_is_refused(load, cause):
    with refused(cause):
        load(BAD_SAFETENSORS[cause], ".safetensors")


def test_paths_that_are_not_files_are_refused(tmp_path):
    x = sb.zeros(3)
    (tmp_path / "folder.npy").mkdir()
    os.mkfifo(tmp_path / "pipe.npy")
    (tmp_path / "loop.npy").symlink_to("loop.npy")
    for use in (sb.load, lambda path: sb.save(path, x)):
        with pytest.raises(FileNotFoundError, match="nowhere/x.npy"):
            use(tmp_path / "nowhere" / "x.npy")
        for name, cause in {"folder": "is a folder", "pipe": "is a pipe", "loop": "links"}.items():
            with refused(cause):
                use(tmp_path / f"{name}.npy")
        with refused("not the name of a file"):
            use(f"{tmp_path}/x\0.npy")
    assert sorted(os.listdir(tmp_path)) == ["folder.npy", "loop.npy", "pipe.npy"]


@pytest.mark.parametrize("suffix", SAMPLES)
def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, suffix):
    path = tmp_path / f"x{suffix}"
    path.write_bytes(b"old")
    contents = (lambda x: x) if suffix == ".npy" else (lambda x: {"a": sb.ones(2), "x": x})

    with pytest.raises(IndexError):
        sb.save(path, contents(sb.take(sb.arange(3), sb.asarray([7]))))

    large = sb.asarray(np.ones(1 << 22, np.float32))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 23, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            sb.save(path, contents(large))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == [path.name]


def test_save_replaces_the_file_behind_a_link_and_keeps_its_mode(tmp_path):
    target = tmp_path / f"{'long' * 62}.npy"
    target.write_bytes(b"old")
    target.chmod(0o660)
    link = tmp_path / "latest.npy"
    link.symlink_to(target.name)
    with target.open("rb") as reader:
        sb.save(link, sb.arange(3))
        assert reader.read() == b"old"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o660
    assert_same(np.load(target), np.arange(3))


def test_the_name_of_the_metadata_is_refused(tmp_path):
    with refused("reserves"):
        sb.save(tmp_path / "x.safetensors", {"__metadata__": sb.zeros(1)})

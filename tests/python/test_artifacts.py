"""Programs in one file: what they compute, and what is refused."""

import json
import struct
import xml.etree.ElementTree as ET
from pathlib import Path

import containers
import numpy as np
import pytest
from conftest import in_new_process, require_device
from test_export import assert_refused

import samebits as sb

KEPT = Path(__file__).with_name("format1.sbp")


def noise(*shape, seed=0):
    return sb.asarray(np.random.default_rng(seed).standard_normal(shape, np.float32))


def layer(x):
    return sb.nn.softmax(x @ noise(40, 24, seed=1) * 0.5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "program.sbp"


@pytest.fixture
def written(path):
    sb.export(layer, noise(5, 40), path=path, target="cpu")
    return path


def everything(x, rows):
    """Has every kind of node, a captured array and a result without elements."""
    heads = sb.nn.attention(x, x, x, causal=True)
    mixed = sb.cumulative_sum(heads[rows] @ noise(8, 8), axis=0)
    looped = sb.fold(3, mixed, lambda k, state: state * 0.5 + k)
    return sb.pad(looped.T, 1).mean(axis=0), sb.argmax(mixed, axis=1), x[:0], rows.reshape(1, -1)


@pytest.mark.parametrize(
    ("target", "device"),
    [
        ("cpu", "cpu"),
        ("cpu:avx512", "_sim:avx512"),
        ("cuda:sm_80", "_sim:sm_90"),
        ("cuda:sm_90a", "_sim:sm_90"),
        ("cuda:sm_90a", "cuda"),
        ("cuda:sm_80", "cuda"),
        ("cuda:sm_90a", "reference"),
        ("webgpu", "_sim:webgpu"),
    ],
)
def test_a_loaded_program_has_its_functions_bits(path, target, device, tier):
    arguments = noise(130, 8), sb.asarray([3, 129, 0])
    sb.export(everything, *arguments, path=path, target=target)
    expected = [sb.digest(each) for each in everything(*arguments)]
    with sb.math("fast"):  # The tier is the program's own.
        program = sb.load_program(path, device=require_device(device))
        assert [sb.digest(each) for each in program(*arguments)] == expected
    assert program.needs.tiers == [tier]
    with pytest.raises(IndexError):
        np.asarray(program(arguments[0], sb.asarray([3, 130, 0]))[0])


def test_complex_arrays_and_sorts_keep_their_form(path):
    weights = sb.asarray([1j, 2, 3 - 1j])
    function = lambda z: (z * weights, z[:0], z, sb.argsort(sb.abs(z), axis=1))
    sb.export(function, sb.zeros((2, 3), dtype=sb.complex64), path=path, dynamic={0: [0]})
    z = noise(5, 3) + 1j * noise(5, 3, seed=1)
    assert [*map(sb.digest, sb.load_program(path)(z))] == [*map(sb.digest, function(z))]


def test_webgpu_runs_an_artifact(path):
    sb.export(layer, noise(5, 40), path=path, target="webgpu")
    result = sb.load_program(path)(noise(5, 40))
    assert (result.device, sb.digest(result)) == ("webgpu", sb.digest(layer(noise(5, 40))))


def compiled_by_calls(path, device, lengths):
    program = sb.load_program(path, device=device)
    for length in lengths:
        sb.eval(program(noise(length, 40)))
    return sb.stats()["compiled"]


def export_layer(path, **options):
    sb.export(layer, noise(5, 40), path=path, **options)


@pytest.mark.parametrize(
    ("target", "device"), [("cpu", "_cpu:avx2:2"), ("cpu:avx512", "_cpu:avx512:2")]
)
def test_the_stored_kernels_run_and_serve_other_sizes(path, target, device):
    require_device(device)
    export_layer(path, target=target, dynamic={0: [0]})
    assert in_new_process(compiled_by_calls, path, device, [5, 9, 300]) == 0


def test_a_more_capable_device_compiles_its_own_kernels(path):
    export_layer(path, target="cpu")
    assert in_new_process(compiled_by_calls, path, "_sim:avx512", [5]) > 0


def test_the_same_program_gives_the_same_bytes(tmp_path):
    in_new_process(export_layer, tmp_path / "first.sbp")
    sb.eval(layer(noise(7, 40)), layer(noise(9, 40)))
    sb.export(layer, sb.zeros((5, 40)), path=tmp_path / "second.sbp")
    assert (tmp_path / "first.sbp").read_bytes() == (tmp_path / "second.sbp").read_bytes()


def test_it_is_called_as_its_function_was(path):
    def step(weights, x, cache, scale):
        cache[1] = x
        return {"y": x * weights["w"][0] * scale + weights["b"], "pair": (cache.sum(), "text")}

    weights = {"w": [sb.asarray([2.0, 3.0])], "b": np.ones(2, np.float32)}
    sb.export(step, weights, sb.zeros(2), sb.zeros((2, 2)), 10, path=path)
    program = sb.load_program(path)
    assert [port.name for port in program.inputs] == ["weights.w.0", "weights.b", "x", "cache"]
    assert [port.name for port in program.outputs] == ["y", "pair.0", "cache (assigned)"]
    cache = sb.ones((2, 2))
    result = program(dict(reversed(weights.items())), [5, 7], cache=cache)
    assert result["y"].tolist() == [101, 211]
    assert (float(result["pair"][0]), result["pair"][1]) == (14, "text")
    assert cache.tolist() == [[1, 1], [5, 7]]
    assert sb.jit(lambda x: program(weights, x, sb.zeros((2, 2)), 10)["y"])(
        sb.ones(2)
    ).tolist() == [21, 31]

    x = sb.zeros(2)
    assert_refused(ValueError, "scale = 10", lambda: program(weights, x, cache, 11))
    assert_refused(TypeError, "lacks a value for .*cache", lambda: program(weights, x))
    assert_refused(TypeError, "no input .*extra", lambda: program(weights, x, cache, extra=x))
    assert_refused(
        ValueError, r"'x' is float32 \(2,\).*\(3,\)", lambda: program(weights, sb.zeros(3), cache)
    )
    assert_refused(TypeError, "int64", lambda: program(weights, sb.arange(2), cache))


@pytest.mark.parametrize(
    ("exported", "other"),
    [
        (np.float32(2), np.float32(5)),
        ((0,), (0, 1)),
        ((0, 1), (0,)),
        (None, [0.0]),
        (sb.sin, sb.cos),
    ],
)
def test_an_argument_that_is_compiled_in_must_stay_as_it_was(path, exported, other):
    x = sb.ones(3)
    sb.export(lambda x, option, k=2: x * k, x, exported, path=path)
    program = sb.load_program(path)
    assert program(x, exported).tolist() == program(x).tolist() == [2, 2, 2]
    assert_refused(sb.Error, "option", lambda: program(x, other))
    assert_refused(TypeError, "no input .*'k'", lambda: program(x, k=5))


def test_the_records_say_what_each_kernel_needs(path, assemble):
    a = sb.zeros((1024, 1024), dtype=sb.bfloat16)
    with sb.math("tensor"):
        sb.export(lambda a, i: (a @ a, i + 1), a, sb.arange(64), path=path, target="cuda:sm_90a")
    manifest = containers.read_manifest(path)
    assert manifest.keys() == {
        "compiler",
        "numerics",
        "graph",
        "fusion",
        "memory",
        "tile",
        "target",
    }
    kernels = {kernel["schedule"]: kernel for kernel in manifest["target"]["kernels"]}
    assert kernels["map"]["needs"]["features"] == []
    assert kernels["map"]["needs"]["dtypes"] == kernels["map"]["abi"]["inputs"] == ["int64"]
    assert {"tensor_cores", "warpgroups"} <= {*kernels["product_queued"]["needs"]["features"]}
    assemble(kernels["product_queued"]["code"], "sm_90a")
    cause = "lacks .*the feature warpgroups.*compute_capability of 90"
    assert_refused(RuntimeError, cause, lambda: sb.load_program(path, device="_sim:sm_80"))
    assert_refused(
        RuntimeError, "lacks the back end cuda", lambda: sb.load_program(path, device="cpu")
    )


def test_profiles_say_what_a_device_lacks():
    profiles = {name: sb.TargetProfile.named(name) for name in sb.target_names()}
    assert profiles["cpu"] == profiles["cpu:avx2"]
    assert profiles["cpu"].is_supported_by("cpu")
    assert profiles["cpu:avx512"].lacking_on("_cpu:avx2:1") == ["vectors of 512 bits"]
    assert profiles["cuda:sm_80"].is_supported_by("_sim:sm_90")
    assert "the feature clusters" in profiles["cuda:sm_90a"].lacking_on("_sim:sm_80")
    assert "float64" not in profiles["webgpu"].dtypes
    assert sb.TargetProfile.of("_sim:sm_90").subgroup_sizes == [32]


def test_every_cut_and_every_altered_byte_is_refused(written):
    data = written.read_bytes()
    for position in [*range(70), *range(70, len(data), 997), len(data) - 1]:
        written.write_bytes(data[:position])
        assert_refused(ValueError, "cut short|empty", lambda: sb.load_program(written))
        written.write_bytes(data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :])
        assert_refused(ValueError, "damaged|newer|not a .sbp", lambda: sb.load_program(written))
    for content, cause in [
        (data + b"\n", "follow its end"),
        (data[:8] + struct.pack("<Q", 2) + data[16:], "newer format 2"),
        (data.replace(b"\r\n", b"\n"), "copied as text"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ]:
        written.write_bytes(content)
        assert_refused(ValueError, cause, lambda: sb.load_program(written))


def setting(*keys, to):
    """An edit of the manifest. `to` takes the old value."""

    def edit(manifest):
        for key in keys[:-1]:
            manifest = manifest[key]
        old = manifest[keys[-1]]
        manifest[keys[-1]] = to(old)
        assert manifest[keys[-1]] != old

    return edit


def replacing(*keys, old, new):
    return setting(*keys, to=lambda text: text.replace(old, new, 1))


GRAPH = ("graph", "cases", 0, "text")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (replacing("target", "kernels", 0, "code", old="vfmadd", new="vfmsub"), "code of kernel 0"),
        (setting("target", "kernels", 0, "abi", "scratch_bytes", to=lambda n: n + 64), '"kernels"'),
        (setting("target", "launches", 1, "blocks", to=lambda _: [7]), '"launches"'),
        (setting("target", "tier", to=lambda _: "fast"), '"tier"'),
        (replacing("tile", 0, old=" mask {", new=" #"), "obligation"),
        (setting("tile", to=lambda texts: texts[::-1]), "does not compute that step"),
        (setting("tile", to=lambda texts: texts + texts[:1]), "each kernel"),
        (setting("memory", "steps", to=lambda steps: steps + steps[-1:]), "each fusion once"),
        (setting("memory", "steps", 0, "frees", to=lambda _: []), "memory plan"),
        (setting("fusion", 0, "inputs", to=lambda nodes: nodes[::-1]), "fusion record"),
        (replacing(*GRAPH, old="reduce maximum", new="reduce minimum"), "does not compute"),
        (replacing(*GRAPH, old="reduce maximum float32", new="reduce maximum int32"), "dtypes"),
        (replacing(*GRAPH, old="at [a0]", new="at [a0 + 1]"), "outside its source"),
        (setting("graph", "inputs", 0, "shape", to=lambda _: [6, 40]), "no argument"),
        (setting("graph", "outputs", 0, "dtype", to=lambda _: "int8"), "output 0"),
    ],
)
def test_a_record_that_contradicts_its_parent_is_rejected(written, edit, cause):
    containers.rewrite(written, edit)
    launched = sb.stats()["launched"]
    assert_refused(RuntimeError, f"fails its check.*{cause}", lambda: sb.load_program(written))
    assert sb.stats()["launched"] == launched


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (setting("numerics", to=lambda _: 2), "newer numerics"),
        (setting("target", "profile", "name", to=lambda _: "cuda:sm_200"), "no target called"),
        (setting("graph", to=lambda _: 7), "manifest is not valid"),
        (
            setting("graph", "notes", to=lambda _: json.loads("[" * 99 + "]" * 99)),
            "nests more than 16",
        ),
        (setting("graph", "open_sizes", to=lambda _: 5), "from 0 to 4"),
        (setting("graph", "constants", 0, "shape", to=lambda _: [2**20, 2**20]), "beyond its end"),
        (setting("graph", "inputs", 0, "shape", to=lambda _: [2**40, 2**40]), "no array can"),
        (setting("graph", "inputs", 0, "name", to=lambda _: "\x1b[2J"), "control character"),
        (replacing(*GRAPH, old="dot", new="warp"), "not supported.*line"),
    ],
)
def test_a_manifest_beyond_the_format_is_refused(written, edit, cause):
    containers.rewrite(written, edit)
    assert_refused(ValueError, cause, lambda: sb.load_program(written))


def test_another_versions_artifact_is_compiled_again_from_its_graph(written):
    def age(manifest):
        manifest.update(compiler="0.0.1", tile=["unreadable"], fusion=None, memory=None)
        manifest["target"]["kernels"][0]["code"] = "ud2"

    containers.rewrite(written, age)
    assert sb.digest(sb.load_program(written)(noise(5, 40))) == sb.digest(layer(noise(5, 40)))


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (2, "f4e6404c74f1737689ce8f9a89087531"),
        (20, "1030942004f592b21f57e88c37645777"),
        (131, "3c0c8304bad0b72ff61aae5b48af4e48"),
    ],
)
def test_format_1_keeps_its_digests(length, expected):
    """The file is `everything` with the length open, in `tensor`. It is never written again."""
    x = (sb.arange(length * 8) * 37 % 101).astype(sb.float32).reshape(-1, 8) / 32 - 1
    assert sb.digest(sb.load_program(KEPT)(x, sb.asarray([1, 0, -1]))[0]) == expected


def test_names_stay_text_in_the_drawing(path):
    name = '</text><script>alert("&")</script>'
    sb.export(lambda d: {name: layer(d[name])}, {name: noise(5, 40)}, path=path)
    plan = sb.load_program(path).explain()
    root = ET.fromstring(plan.svg)
    texts = [element.text for element in root.iter() if element.tag.endswith("}text")]
    assert {name, f"d.{name}", "constant 0"} <= {*texts}
    assert all(f"{i}: {kernel.name}" in texts for i, kernel in enumerate(plan.kernels))
    assert not any("script" in element.tag for element in root.iter())
    assert all("script" not in kernel.source + kernel.tile for kernel in plan.kernels)


def test_a_failed_export_leaves_the_old_file(written):
    before = written.read_bytes()
    wide = sb.zeros(3, dtype=sb.float64)
    assert_refused(
        TypeError, "no float64", lambda: sb.export(sb.abs, wide, path=written, target="webgpu")
    )
    assert_refused(ValueError, "no array", lambda: sb.export(lambda x: 1, wide, path=written))
    assert [(each, each.read_bytes()) for each in written.parent.iterdir()] == [(written, before)]

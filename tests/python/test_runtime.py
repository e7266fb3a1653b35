"""Devices, tiers, jit, explain, counts of kernels, and files."""

import collections
import functools
import gc
import weakref

import numpy as np
import pytest
import safetensors.numpy
from data import assert_same_bits, sample

import samebits as sb


def count(name, work):
    before = sb.stats()[name]
    work()
    return sb.stats()[name] - before


class Traced:
    """A jitted function that counts its traces."""

    def __init__(self, function):
        self.traces = 0

        @sb.jit
        def counted(*args, **options):
            self.traces += 1
            return function(*args, **options)

        self.call = counted


def test_devices_are_objects_or_names():
    cpu = sb.devices()[0]
    assert (cpu, str(cpu), repr(cpu)) == ("cpu", "cpu", "Device('cpu')")
    assert cpu == sb.Device("cpu") != sb.Device("reference")
    assert cpu != "cuda"
    assert {cpu: 1}["cpu"] == 1
    assert cpu.description
    assert sb.ones(2, device=cpu).to_device("reference").device == "reference"


def test_default_device_nests_and_ends_on_an_exception():
    with sb.default_device("reference"):
        with pytest.raises(KeyError), sb.default_device("cpu"):
            raise KeyError(sb.ones(1).device)
        assert sb.asarray([1]).device == "reference"
    assert sb.ones(1).device == "cpu"


def test_a_digest_depends_on_dtype_shape_and_bits_alone(device):
    x = sb.zeros(6)
    assert sb.digest(x) == sb.digest(sb.asarray([0.0] * 6, device="cpu"))
    assert len(set(map(sb.digest, (x, -x, x.reshape(2, 3), x.astype(sb.int32))))) == 4


def test_eval_computes_nested_arrays_once():
    x = sb.asarray(sample(1, (64,), "float32"))
    tree = {"a": [x + 1, (x.sum(), "name")], "b": None}
    assert count("launched", lambda: sb.eval(tree)) > 0
    assert count("launched", lambda: (tree["a"][0].tolist(), float(tree["a"][1][0]))) == 0


def test_memory_is_counted_and_returned():
    gc.collect()
    before = sb.stats()["bytes_in_use"]
    sb.reset_peak_bytes()
    x = sb.asarray(np.ones(2**20, np.float32))
    assert sb.stats()["bytes_in_use"] - before >= 2**22
    del x
    assert sb.stats()["bytes_in_use"] == before <= sb.stats()["peak_bytes"] - 2**22


def invented(x, w):
    centred = x - x.mean(-1, keepdims=True)
    score = sb.tanh(centred * w) / (1 + abs(centred).max(-1, keepdims=True))
    return score * sb.sqrt((score**2).sum(-1, keepdims=True))


@pytest.mark.parametrize("target", ["cpu", "_sim:sm_90"])
@pytest.mark.parametrize(
    "function",
    [
        pytest.param(lambda x, w: sb.nn.softmax(x * 2 + 1), id="softmax"),
        pytest.param(lambda x, w: sb.nn.layer_norm(x + x, w, w), id="layer_norm"),
        pytest.param(invented, id="invented"),
        pytest.param(lambda x, w: sb.pad(x[::2, ::-1].T, 1) + 1, id="views"),
        pytest.param(lambda x, w: sb.nn.gelu(x.T @ x + w), id="matmul with an epilogue"),
    ],
)
def test_one_kernel_computes(function, target):
    x, w = (sb.asarray(sample(1, shape, "float32"), device=target) for shape in ((24, 200), (200,)))
    assert len(sb.explain(function, x, w).kernels) == 1
    assert count("launched", lambda: sb.eval(function(x, w))) == 1


def test_softmax_over_400_row_lengths_compiles_few_kernels():
    def sweep():
        for length in range(1, 401):
            sb.eval(sb.nn.softmax(sb.asarray(np.ones((3, length), np.float32))))

    assert count("compiled", sweep) <= 25


def test_scalars_and_offsets_do_not_keep_compiling():
    cache, row = sb.asarray(np.zeros((4, 64), np.float32)), sb.asarray(np.ones(4, np.float32))

    def write(positions):
        for position in positions:
            cache[:, position] = row * (position + 0.5) + position
            sb.eval(cache)

    write(range(1, 20))
    assert count("compiled", lambda: write(range(20, 60))) == 0
    assert cache[0, 59].item() == 118.5


def test_explain_reports_and_launches_nothing():
    x = sb.asarray(np.ones((8, 16), np.float32))
    plans = []
    assert (
        count("launched", lambda: plans.append(sb.explain(lambda a, k: a @ a.T * k, x, k=2))) == 0
    )
    (kernel,) = plans[0].kernels
    assert kernel.flop >= 2 * 8 * 8 * 16
    assert kernel.bytes == (8 * 16 + 8 * 8) * 4
    assert all((kernel.source, kernel.tile, kernel.checks))
    assert kernel.name in str(plans[0])
    assert len(sb.explain(sb.jit(sb.nn.softmax), x).kernels) == 1


def test_jit_has_the_bits_of_the_plain_call_and_traces_once(device):
    traced = Traced(invented)
    for seed in range(3):
        x, w = sb.asarray(sample(seed, (5, 70), "float32")), sample(seed, (70,), "float32")
        assert_same_bits(traced.call(x, w), invented(x, sb.asarray(w)))
    assert traced.traces == 1


def test_jit_keeps_nested_containers():
    Pair = collections.namedtuple("Pair", "first second")

    @sb.jit
    def rearrange(tree, *, scale):
        pair = tree["pair"]
        ordered = collections.OrderedDict(b=pair.second[0] * scale, a=None)
        return [Pair(pair.first + 1, "text"), ordered, ()]

    for k in (1, 2):
        pair, ordered, empty = rearrange(
            {"pair": Pair(sb.asarray(k), [sb.asarray(10 * k)])}, scale=sb.asarray(3)
        )
        assert (int(pair.first), pair.second, empty) == (k + 1, "text", ())
        assert (type(ordered), list(ordered), int(ordered["b"])) == (
            collections.OrderedDict,
            ["b", "a"],
            30 * k,
        )


def test_jit_tells_static_arguments_apart_by_type_and_bits():
    traced = Traced(repr)
    values = [1, 1.0, True, 0.0, -0.0, sb.nan, np.float32(0), -np.float32(0), "1", None, (1,), [1]]
    values += [[[1], 2], [[1, 2]], {1: 2}, {True: 2}, sb.int8, "int8"]
    for value in values * 2:
        assert traced.call(value) == repr(value)
    assert traced.traces == len(values)


def test_jit_traces_again_for_another_dtype_shape_device_or_tier():
    traced = Traced(lambda x: [x * 100] * len(x))
    for _ in range(2):
        assert [y.tolist() for y in traced.call(sb.full(1, 3, sb.int8))] == [[44]]
        assert [y.tolist() for y in traced.call(sb.full(1, 3, sb.uint16))] == [[300]]
        assert len(traced.call(sb.full(2, 3, sb.int8))) == 2
        assert traced.call(sb.full(1, 3, sb.int8, device="reference"))[0].device == "reference"
        with sb.math("tensor"):
            traced.call(sb.full(1, 3, sb.int8))
    assert traced.traces == 5


def test_jit_keeps_a_bounded_number_of_traces():
    traced = Traced(lambda k: k)
    for k in (*range(300), 299, 0):
        traced.call(k)
    assert traced.traces == 301


def test_an_assignment_to_an_argument_reaches_the_caller():
    @sb.jit
    def store(cache, value):
        cache[1] += value

    twice = sb.jit(lambda cache, value: (store(cache, value), store(cache, value)))
    cache = sb.zeros(3)
    for function in (store, store, twice, twice):
        function(cache, sb.asarray(1.0))
    assert cache.tolist() == [0, 6, 0]
    with pytest.raises(ValueError, match="assigns to an argument"):
        store(np.zeros(3, np.float32), sb.asarray(1.0))


def test_jit_works_on_methods_and_lets_cycles_be_collected():
    class Model:
        def __init__(self):
            self.weight = sb.asarray([2.0])
            self.bound = sb.jit(lambda x: self.forward(x) + sb.asarray([1.5], dtype=sb.bfloat16))

        def forward(self, x):
            """Scales."""
            return x * self.weight

        jitted = sb.jit(forward)

    assert (Model().jitted(sb.ones(1)).item(), Model.jitted.__doc__) == (2, "Scales.")
    model = Model()
    assert model.bound(sb.ones(1)).item() == 3.5
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_a_failed_trace_raises_and_leaves_jit_working():
    function = sb.jit(lambda x, read: x * float(x) if read else {}["key"])
    with pytest.raises(KeyError):
        function(sb.ones(()), False)
    with pytest.raises(sb.Error, match="Fix:"):
        function(sb.ones(()), True)
    assert float(sb.jit(sb.negative)(sb.ones(()))) == -1


def test_files_pass_to_and_from_numpy_and_safetensors(tmp_path):
    host = sample(1, (3, 4), "float16", "bits")
    np.save(tmp_path / "theirs.npy", np.asfortranarray(host))
    x = sb.load(tmp_path / "theirs.npy", device="reference")
    assert x.device == "reference"
    sb.save(str(tmp_path / "ours.npy"), x)
    assert_same_bits(np.load(tmp_path / "ours.npy"), host)

    safetensors.numpy.save_file({"größe": host}, tmp_path / "theirs.safetensors")
    sb.save(tmp_path / "ours.safetensors", sb.load(tmp_path / "theirs.safetensors"))
    assert_same_bits(safetensors.numpy.load_file(tmp_path / "ours.safetensors")["größe"], host)


def test_a_damaged_file_is_a_value_error(tmp_path):
    (tmp_path / "damaged.npy").write_bytes(b"\x93NUMPY\x01\x00\x08\x00\xff\xfe{'descr")
    with pytest.raises(ValueError, match="Fix:"):
        sb.load(tmp_path / "damaged.npy")


def test_a_long_chain_with_its_scalars_on_the_left_fits_a_kernels_parameters(device):
    x, expected = sb.asarray([1.0, -2.0]), np.array([1, -2], np.float32)
    for step in range(600):
        factor = 1 + step / 2**16
        x, expected = factor * x, np.float32(factor) * expected
    assert x.tolist() == expected.tolist()
    if device == "_sim:sm_90":
        chain = lambda x: functools.reduce(lambda x, step: (step + 0.5) * x, range(600), x)
        assert all(".entry" in kernel.source for kernel in sb.explain(chain, x).kernels)

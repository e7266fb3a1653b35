"""Bad input raises samebits.Error and NumPy's built-in, with a Fix line, and harms nothing."""

import inspect
import pickle

import numpy as np
import pytest

import samebits as sb

x = sb.ones((2, 3))
n = sb.arange(3, dtype=sb.int8)
q = sb.ones((2, 4, 5, 8))  # Queries, or images.
w = sb.ones((3, 3, 8, 2))
endless = []
endless.append(endless)

CASES = {
    ValueError: """
        x + sb.ones(4)
        x @ x
        x @ 2
        x.reshape(7)
        x + x.to_device("reference")
        x.copy().__iadd__(sb.ones((4, 2, 3)))
        x[::0]
        x.item()
        bool(x)
        int(sb.asarray(sb.nan))
        sb.zeros(-1)
        sb.zeros(2**70)
        sb.zeros((1,) * 33)
        sb.zeros((0, 3)).max(0)
        sb.concat([])
        sb.pad(x, (1, 2, 3))
        sb.pad(x, 1, mode="edge")
        sb.var(x, correction=1, ddof=1)
        sb.asarray([[1], [2, 3]])
        sb.asarray(endless)
        sb.asarray([1, 2], copy=False)
        np.asarray(x, copy=False)
        sb.nn.gelu(x, approximate="quick")
        sb.nn.attention(n, n, n)
        sb.nn.attention(q, q[..., :4], q)
        sb.nn.attention(q, q, q[:, :, :3])
        sb.nn.attention(q, q[:, :3], q[:, :3])
        sb.nn.attention(q, q[0], q[0])
        sb.nn.attention(q, q, q, x)
        sb.nn.attention(q, q, q.to_device("reference"))
        sb.nn.attention(*[sb.ones((2**31, 1))] * 3)
        sb.nn.conv2d(q[0], w)
        sb.nn.conv2d(q, w[0])
        sb.nn.conv2d(q, w[:0])
        sb.nn.conv2d(q, w, stride=0)
        sb.nn.conv2d(q, w, padding=-1)
        sb.nn.conv2d(q, w, padding=2**62)
        sb.nn.conv2d(q, w, dilation=2)
        sb.nn.conv2d(q, w, groups=0)
        sb.nn.conv2d(q, w, groups=2)
        sb.nn.max_pool2d(q, 5)
        sb.nn.avg_pool2d(x, 1)
        sb.finfo(sb.int8)
        sb.isdtype(sb.int8, "whole")
        sb.math("quick").__enter__()
        sb.eval(endless)
        sb.jit(len)(endless)
        sb.load("weights.bin")
    """,
    TypeError: """
        x + "1"
        None - x
        x < 1j
        x & x
        x < None
        n.copy().__iadd__(0.5)
        x.sum(axis=1.0)
        x.sum(keepdims="yes")
        x.sum(out=x)
        x.reshape(2.0, 3)
        (x * 1j).astype(float)
        x.astype(None)
        x[0.5:]
        float(x)
        len(x.sum())
        iter(x.sum())
        range(x.sum())
        sb.exp(None)
        sb.erf(x * 1j)
        sb.asarray("text")
        sb.asarray([1, None])
        sb.asarray(np.ones(2, np.clongdouble))
        sb.zeros(2, device=0)
        sb.stack(3)
        sb.arange("3")
        sb.bitcast(x, sb.int8)
        sb.bits.popcount(x)
        sb.nn.attention(q, q, q, True)
        sb.nn.attention(q, q, q, n[:1])
        sb.nn.attention(q, q, q, scale="1")
        sb.nn.attention(q.astype(sb.float64), q, q)
        sb.nn.conv2d(q, w, padding="same")
        sb.nn.max_pool2d(q, (1, 2, 3))
        sb.random.key(0.5)
        sb.jit(3)
        sb.jit(lambda a: a)({1, 2})
        sb.load(3)
        sb.save("x.npy", {"x": x})
    """,
    IndexError: """
        x[2]
        x[0, 0, 0]
        x[10**30]
        x[0.5]
        x["row"]
        x[..., ...]
        x[[0, 2]].tolist()
        sb.take(n, [-4]).tolist()
        sb.nn.cross_entropy(x, [0, 3]).item()
    """,
    np.exceptions.AxisError: """
        x.sum(2)
        x.sum(2**40)
        sb.nn.softmax(x, axis=-3)
    """,
    OverflowError: """
        n + 200
        n + 10**400
        sb.asarray([200], dtype=sb.int8)
        sb.asarray([-1, 2**63])
        sb.asarray(10**30)
        sb.random.key(2**64)
    """,
    MemoryError: """
        np.asarray(sb.ones(2**46))
        sb.zeros((2**40, 2**40))
        sb.eval(sb.arange(2**44) * 3)
    """,
    FileNotFoundError: 'sb.load("no such file.npy")',
    Exception: """
        sb.Device("tpu")
        sb.Device("cuda:99")
        sb.Device("\\ud800")
    """,
}


def assert_well_formed(error):
    assert isinstance(error, sb.Error)
    assert str(error).splitlines()[-1].startswith("Fix: ")
    assert "internal error" not in str(error)


@pytest.mark.parametrize(
    ("kind", "source"),
    [
        pytest.param(kind, line.strip(), id=line.strip())
        for kind, lines in CASES.items()
        for line in lines.strip().splitlines()
    ],
)
def test_bad_input(kind, source):
    with pytest.raises(kind) as caught:
        eval(source)
    assert_well_formed(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert float((x + 1).sum()) == 12


def test_a_message_names_the_operation_and_the_values():
    with pytest.raises(ValueError, match=r"matmul: .*\(32, 768\) and \(512, 10\)"):
        sb.ones((32, 768)) @ sb.ones((512, 10))


def test_an_index_out_of_range_spoils_only_its_own_results(device):
    table = sb.asarray([1.0, 2.0, 3.0])
    bad, good = table[sb.asarray([0, 10**9])], table[sb.asarray([0, -1])]
    for _ in range(2):
        with pytest.raises(IndexError):
            (bad + 1).tolist()
    assert good.tolist() == [1, 3]


ODD_VALUES = (None, "text", -1, 0, 2**63, 1.5, sb.nan, (), [[]], (0, 0), {}, x, n, x > 0, x[:0])


@pytest.mark.parametrize(
    "module", [sb, sb.bits, sb.linalg, sb.nn, sb.random], ids=lambda m: m.__name__
)
def test_odd_arguments_give_a_result_or_a_well_formed_error(module):
    for name in sorted(
        set(module.__all__) - {"load", "save", "explain", "export", "set_memory_limit"}
    ):
        function = getattr(module, name)
        if not inspect.isfunction(function):
            continue
        parameters = list(inspect.signature(function).parameters.values())
        required = sum(p.default is p.empty and p.kind != p.VAR_KEYWORD for p in parameters)
        for position, parameter in enumerate(parameters):
            for filler, odd in ((filler, odd) for filler in (x, n, 2) for odd in ODD_VALUES):
                args, options = [filler] * required, {}
                if position < required:
                    args[position] = odd
                elif parameter.kind == parameter.POSITIONAL_ONLY:
                    args.append(odd)
                else:
                    options[parameter.name] = odd
                try:
                    function(*args, **options)
                except Exception as error:
                    error.add_note(f"from {name} with {parameter.name}={odd!r} and {filler!r}")
                    assert_well_formed(error)

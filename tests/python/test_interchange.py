"""DLPack with NumPy, printing, Ctrl-C, the stubs and the docstrings. tests/models has the peers."""

import _thread
import array
import ast
import doctest
import functools
import gc
import operator
import signal
import time
import weakref
from pathlib import Path

import numpy as np
import pytest
from data import DTYPES, assert_same_bits, sample

import samebits as sb

NUMPYS = [dtype for dtype in DTYPES if dtype != "bfloat16"]


class OldProducer:
    """Knows only DLPack 0.x."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("dtype", NUMPYS)
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_a_round_trip_shares_the_memory(dtype, shape):
    host = np.array(sample(1, shape, dtype, "bits"))
    for wrap in (lambda x: x, OldProducer):
        back = np.from_dlpack(wrap(sb.from_dlpack(wrap(host), copy=False)))
        assert_same_bits(back, host)
        assert host.size == 0 or back.ctypes.data == host.ctypes.data


def test_any_strides_are_read_in_place():
    host = np.zeros((4, 6, 5), np.float32)
    views = (host.T, host[::-1, 1::2], host[1:, :, 3], np.broadcast_to(host[0, 0], (3, 5)))
    borrowed = [sb.asarray(view, copy=False) for view in views]
    host[...] = sample(1, host.shape, "float32")
    for x, view in zip(borrowed, views, strict=True):
        assert_same_bits(x + 0, view + 0)


def test_a_write_reaches_only_what_has_not_been_computed():
    host = np.zeros(3, np.int32)
    x = sb.asarray(host, copy=False)
    early, late, copy, plain = x + 1, x + 1, sb.from_dlpack(host, copy=True), sb.asarray(host)
    sb.eval(early)
    host[0] = 7
    assert [each.tolist()[0] for each in (x, early, late, copy, plain)] == [7, 1, 8, 0, 0]


def test_assignment_never_writes_to_shared_memory():
    host = np.zeros(5000, np.int32)
    borrowed, lent = sb.asarray(host, copy=False), sb.asarray(host)
    view = np.from_dlpack(lent)
    for x in (borrowed, lent):
        x[3] = 1
        sb.eval(x)
        x += 1
        assert x[2:4].tolist() == [1, 2]
    assert not host.any()
    assert not view.any()


def test_donation_never_writes_to_shared_memory():
    host, increment = np.zeros(5000, np.int32), sb.jit(lambda x: x + 1, donate_argnums=0)
    lent = sb.asarray(host)
    view = np.from_dlpack(lent)
    assert increment(sb.from_dlpack(host))[0] == increment(lent)[0] == 1
    assert not host.any()
    assert not view.any()


def test_lent_memory_is_read_only_and_a_copy_is_not():
    x = sb.arange(6)
    shared, copied = np.from_dlpack(x), np.from_dlpack(x, copy=True)
    assert not shared.flags.writeable
    copied[0] = 9
    assert x[0] == shared[0] == 0


def test_memory_lives_as_long_as_its_last_user_and_no_longer():
    host = np.arange(1000)
    watch, pending = weakref.ref(host), sb.from_dlpack(host) * 2
    del host
    assert watch() is not None
    assert pending[-1] == 1998
    sb.eval(pending)
    gc.collect()
    assert watch() is None

    before = sb.stats()["bytes_in_use"]
    view, capsule = np.from_dlpack(pending + 1), (pending + 2).__dlpack__()
    sb.eval(pending + 3)
    assert view[-1] == 1999
    assert sb.stats()["bytes_in_use"] >= before + 2 * view.nbytes
    del view, capsule
    assert sb.stats()["bytes_in_use"] == before


def test_buffers_and_bfloat16_are_shared_too():
    numbers, halves = array.array("h", [1, 2]), np.array(sample(1, (4,), "bfloat16"))
    x, y = sb.asarray(numbers, copy=False), sb.asarray(halves, copy=False)
    numbers[0], halves[0] = 5, 3
    assert x.tolist() == [5, 2]
    assert_same_bits(y, halves)
    assert_same_bits(sb.from_dlpack(OldProducer(y)), halves)


def test_misaligned_elements_are_copied_or_refused():
    host = np.zeros(17, np.uint8)[1:].view(np.int32)
    host[:] = [1, 2, 3, 4]
    assert sb.from_dlpack(host[::-1]).tolist() == [4, 3, 2, 1]
    with pytest.raises(BufferError, match="multiples of their size"):
        sb.from_dlpack(host, copy=False)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: sb.asarray([1, 2], copy=False), ValueError),
        (lambda: sb.asarray(np.ones(2), sb.float32, copy=False), ValueError),
        (lambda: sb.asarray(np.ones(2, ">f4"), copy=False), ValueError),
        (lambda: sb.from_dlpack(np.ones(2), device="reference", copy=False), BufferError),
        (lambda: sb.from_dlpack([1, 2]), AttributeError),
        (lambda: sb.ones(2).__dlpack__(stream=5), ValueError),
        (lambda: sb.ones(2).__dlpack__(dl_device=(10, 0)), BufferError),
        (lambda: np.from_dlpack(sb.ones(2)[sb.asarray([2])]), IndexError),
    ],
)
def test_what_cannot_be_shared_is_explained(call, error):
    with pytest.raises(error, match="\nFix: ") as caught:
        call()
    assert isinstance(caught.value, sb.Error)


def test_webgpu_lends_only_a_copy():
    x = sb.asarray([1.0, 2.0], device="webgpu")
    assert np.from_dlpack(x, device="cpu").tolist() == [1, 2]
    for options in ({}, {"device": "cpu", "copy": False}):
        with pytest.raises(BufferError):
            np.from_dlpack(x, **options)


@pytest.mark.parametrize("shape", [(), (3,), (18,), (2, 0), (4, 30), (2000,), (7, 8, 30), (2, 900)])
def test_arrays_print_as_numpys_do(shape):
    host = sample(1, shape, "float32")
    x = sb.asarray(host)
    assert str(x) == str(host)
    squeezed = lambda text: "".join(text.split())
    expected = repr(np.asarray(host)).replace("array", "Array")[:-1] + ", device='cpu')"
    assert squeezed(repr(x)) == squeezed(expected)
    assert max(map(len, repr(x).splitlines())) <= np.get_printoptions()["linewidth"]


@pytest.fixture
def handled_ctrl_c():
    """A shell starts its background jobs with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def evaluate_after_ctrl_c(x):
    """No bytecode runs between the two calls, so it is samebits that must notice the signal."""
    time.sleep(0.06)  # It looks every 50 ms at most.
    with pytest.raises(KeyboardInterrupt):
        list(map(operator.call, [_thread.interrupt_main, functools.partial(sb._core.eval, x)]))


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_ctrl_c_stops_compiling_and_launching_and_leaves_the_array_usable(name, handled_ctrl_c):
    host = np.arange(77, dtype=np.int16)
    x = sb.asarray(host, device=name)
    for _ in range(2):  # The second time there is a plan.
        result = sb.cumulative_max(x * x % 31)
        before = sb.stats()
        evaluate_after_ctrl_c(result)
        assert sb.stats() == before
        assert_same_bits(result, np.maximum.accumulate(host * host % 31))


def test_ctrl_c_stops_work_that_is_under_way():
    def interrupt(*_):
        if sb.stats()["launched"] > before["launched"]:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    first = result = sb.asarray(np.eye(1024, dtype=np.float32))
    for _ in range(2000):
        result = result @ first
    before, previous = sb.stats(), signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
        with pytest.raises(KeyboardInterrupt):
            sb.eval(result)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert sb.stats()["launched"] < before["launched"] + 2000
    assert sb.stats()["bytes_in_use"] <= before["bytes_in_use"]
    assert sb.linalg.trace(first @ first) == 1024


def test_the_stub_declares_the_members_of_the_native_types():
    stub = ast.parse(Path(sb.__file__).with_name("_core.pyi").read_text())
    for declared in (node for node in stub.body if isinstance(node, ast.ClassDef)):
        names = {member.name for member in declared.body}
        names |= set(vars(sb._methods.ArrayMethods)) if declared.bases else set()
        actual = set(vars(getattr(sb, declared.name))) - set(dir(object)) - {"__module__"}
        in_place = {name for name in actual if name.replace("__i", "__", 1) in names - {name}}
        assert actual - names - in_place <= {"__weakref__", "__nb_extra__"}
        assert {member.name for member in declared.body} <= set(dir(getattr(sb, declared.name)))


def public_functions():
    for module in (sb, sb.bits, sb.linalg, sb.nn, sb.random):
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member) and not isinstance(member, type):
                yield name, member


def test_the_examples_in_the_docstrings_are_right():
    runner, names = (
        doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE),
        {"sb": sb, "np": np},
    )
    for name, function in public_functions():
        assert function.__doc__, name
        runner.run(
            doctest.DocTestParser().get_doctest(function.__doc__, dict(names), name, None, 0)
        )
    assert runner.failures == 0
    assert runner.tries > 100


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_pythons_floats_keep_their_digits_beside_a_wide_array(dtype):
    zeros = sb.zeros(2, dtype=dtype)
    assert (zeros + [0.1, 1e300]).tolist() == [0.1, 1e300]  # noqa: RUF005
    assert sb.concat([zeros[:0], [0.1]]).tolist() == [0.1]
    assert sb.scatter_add(zeros, [1], [0.1]).tolist() == [0, 0.1]
    assert sb.einsum("i,", zeros + 1, 0.1).tolist() == [0.1, 0.1]
    assert sb.add(zeros, [0.1j, 0]).tolist() == [0.1j, 0]
    assert sb.add(sb.zeros(1), [0.1]).dtype == sb.float32

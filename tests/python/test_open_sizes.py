"""An artifact with open sizes has its function's bits at sizes that the export has not traced."""

import export_gpt2
import gpt2
import numpy as np
import pytest
from test_artifacts import noise
from test_cli import BUILD, run
from test_export import assert_refused

import samebits as sb


def exported(folder, function, shapes, dynamic):
    """The program, and the shapes at which the function has been traced."""
    seen = set()

    def watched(*arguments):
        seen.add(tuple(each.shape for each in arguments))
        return function(*arguments)

    sb.export(watched, *map(sb.zeros, shapes), path=folder / "open.sbp", dynamic=dynamic)
    return sb.load_program(folder / "open.sbp"), seen


def assert_same_results(program, function, shapes):
    arguments = [noise(*shape, seed=i) for i, shape in enumerate(shapes)]
    assert sb.digest(program(*arguments)) == sb.digest(function(*arguments)), shapes


ALONG_ROWS = {
    "statistics": lambda x: sb.stack(
        [x.mean(axis=0), x.var(axis=0, correction=1), x[0] * x.std(correction=1)]
    ),
    "scales": lambda x: x * len(x) ** -0.5 + 1 / len(x) + sb.arange(len(x))[:, None] / x.size,
    "slices": lambda x: sb.concat(
        [x[::-1], x[1::3], x[len(x) // 2 :], x[:5], sb.roll(x, 2, axis=0)]
    ),
    "triangle": lambda x: sb.tril(x @ x.T, -1).reshape(-1)[::7] + sb.argmax(x),
    "attention": lambda x: sb.nn.attention(x, x, x, causal=True),
    "masked": lambda x: sb.nn.attention(x, x, x, mask=x @ x.T > 0),
    "padded": lambda x: sb.pad(x, [(0, -len(x) % 24), (0, 0)], constant_values=1).reshape(-1, 96),
    "halves": lambda x: x.astype(sb.float16) / len(x) + x.astype(sb.bfloat16) * len(x) ** -0.5,
    "strides": lambda x: x[::100],
    "window": lambda x: x * 2 if 770 <= len(x) < 777 else x + 1,
    "loop": lambda x: sb.fold(len(x), x[0], lambda k, total: total * 0.5 + x[k]),
    "branch": lambda x: x + 1 if len(x) < 777 else x * 2,
}


@pytest.mark.parametrize("name", ALONG_ROWS)
def test_one_open_size(tmp_path, name):
    function = ALONG_ROWS[name]
    program, seen = exported(tmp_path, function, [(6, 4)], {0: [0]})
    assert program.inputs[0].shape == (None, 4)
    unseen = next(n for n in range(1025, 5000) if ((n, 4),) not in seen)
    for length in (1, 2, 6, 128, 384, 776, 777, unseen):
        assert_same_results(program, function, [(length, 4)])


def test_a_strided_network_takes_any_image(tmp_path):
    def network(x):
        x = sb.nn.conv2d(x, noise(3, 3, 2, 4), stride=2, padding=1)
        return sb.nn.max_pool2d(x, 3, 3).mean(axis=(1, 2))

    program, _ = exported(tmp_path, network, [(1, 16, 16, 2)], {0: [1, 2]})
    for height, width in [(5, 5), (16, 16), (37, 90), (202, 11)]:
        assert_same_results(program, network, [(1, height, width, 2)])
    assert_refused(ValueError, r"\(3, 9\).*5 to", lambda: program(noise(1, 3, 9, 2)))


@pytest.mark.parametrize("extent", [1, 4])
def test_axes_share_a_size_only_where_they_must(tmp_path, extent):
    function = lambda a, b: (a @ b).mean(axis=0)
    program, _ = exported(tmp_path, function, [(extent, extent), (extent, 3)], {0: [0, -1], 1: [0]})
    assert_same_results(program, function, [(21, 50), (50, 3)])
    assert_refused(
        ValueError, r"\(n1, 3\), here \(5, 3\)", lambda: program(noise(2, 5), noise(6, 3))
    )


def test_a_size_keeps_to_the_steps_and_the_limit_that_the_function_has(tmp_path):
    table = noise(300)
    function = lambda x: (x + table[: len(x)]).reshape(-1, 6).sum(axis=1)
    program, _ = exported(tmp_path, function, [(24,)], {0: [0]})
    for length in (6, 114, 300):
        assert_same_results(program, function, [(length,)])
    for length in (0, 25, 306):
        assert_refused(ValueError, "6 to 300 in steps of 6", lambda n=length: program(sb.zeros(n)))


def test_an_embedding_takes_any_batch_and_length(tmp_path):
    table = noise(9, 3)
    function = lambda x: table[sb.abs(x).astype(sb.int64)]
    program, _ = exported(tmp_path, function, [(2, 5)], {0: [0, 1]})
    for shape in [(1, 1), (7, 3), (3, 70)]:
        assert_same_results(program, function, [shape])


def test_a_branch_on_two_sizes_is_followed_at_the_exports_own_or_refused(tmp_path):
    function = lambda x: x * 2 if x.shape == (20, 30) else x + 1
    program, _ = exported(tmp_path, function, [(20, 30)], {0: [0, 1]})
    for shape in [(20, 30), (20, 31), (19, 30)]:
        assert_same_results(program, function, [shape])
    ratio = lambda x: x * 2 if x.shape[0] == 2 * x.shape[1] else x + 1
    assert_refused(
        ValueError, "formula", lambda: exported(tmp_path, ratio, [(20, 10)], {0: [0, 1]})
    )


def test_a_limit_on_a_sum_of_sizes_leaves_a_box_within_it(tmp_path):
    table = noise(100)
    function = lambda a, b: sb.concat([a, b]) + table[: len(a) + len(b)]
    program, _ = exported(tmp_path, function, [(7,), (5,)], {0: [0], 1: [0]})
    assert_same_results(program, function, [(30,), (41,)])
    assert_refused(ValueError, "does not take", lambda: program(sb.zeros(60), sb.zeros(60)))


@pytest.mark.parametrize(
    ("function", "dynamic", "cause"),
    [
        (lambda x: sum(x[i] for i in range(len(x))), {0: [0]}, "loop over a size"),
        (lambda x: x + 1 if len(x) % 2 else x - 1, {0: [0]}, "remainder"),
        (lambda x: x + 1 if len(x) % 1000 else x - 1, {0: [0]}, "changes at .*1000, 1001, 2000"),
        (lambda x: sb.zeros(int(len(x) * 2.05)) + x[0], {0: [0]}, "formula"),
        (lambda x: (x, len(x)), {0: [0]}, "a number or a key"),
        (lambda x: {len(x) < 8: x}, {0: [0]}, "a number or a key"),
        (lambda x: x + np.arange(len(x), dtype=np.float32), {0: [0]}, "host data"),
        (lambda x: x * np.log(len(x)).item(), {0: [0]}, "unusual float"),
        (lambda x: x.reshape(2, 3), {0: [0]}, "cannot stay open.*reshape"),
        (sb.abs, {0: [1]}, "axis 1"),
        (sb.abs, {"y": [0]}, "no argument"),
    ],
)
def test_what_cannot_stay_open_is_refused(tmp_path, function, dynamic, cause):
    assert_refused(
        ValueError,
        cause,
        lambda: sb.export(function, sb.zeros(6), path=tmp_path / "a.sbp", dynamic=dynamic),
    )
    assert list(tmp_path.iterdir()) == []


def test_a_cpp_program_runs_an_exported_gpt2_at_several_lengths(tmp_path):
    config = gpt2.Config(vocab_size=101, n_positions=200, n_embd=24, n_layer=1, n_head=3)
    export_gpt2.export(config, tmp_path / "gpt2.sbp", "cpu")
    lengths = (1, 7, 64, 173)
    model = gpt2.seeded_model(config)
    expected = [
        sb.digest(model.logits(model.hidden(gpt2.seeded_tokens(config, n)))) for n in lengths
    ]
    serve = BUILD / "examples" / "serve", tmp_path / "gpt2.sbp"
    assert run(*serve, *map(str, lengths)).stdout.split()[2::3] == expected
    assert "1 to 200" in run(*serve, "201", status=2).stderr

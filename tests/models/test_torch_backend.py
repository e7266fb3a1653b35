"""What torch.compile must get right besides the arithmetic, and operators against eager."""

import pytest
import torch
import torch.nn.functional as F
from peers import torch_devices
from torch import nn

import samebits as sb

torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(params=torch_devices(), autouse=True)
def device(request):
    torch.compiler.reset()
    torch.manual_seed(0)
    return request.param


@pytest.fixture
def normal(device):
    return lambda *shape: torch.randn(shape).to(device)


def compiled(function, dynamic=None, **options):
    return torch.compile(
        function, backend="samebits", fullgraph=True, dynamic=dynamic, options=options
    )


def assert_like_eager(function, *inputs, ours=None, tolerance=2e-5):
    """In its results, their strides, and what it does to its inputs."""
    theirs = [x.clone() if torch.is_tensor(x) else x for x in inputs]
    with torch.no_grad():
        actual, expected = (ours or compiled(function))(*inputs), function(*theirs)
    close = {"rtol": tolerance, "atol": tolerance, "equal_nan": True}
    torch.testing.assert_close(actual, expected, **close)
    torch.testing.assert_close(list(inputs), theirs, **close)


def in_place(x, y):
    x[1:, :, ::2] += y[:-1, :, ::2]
    y.transpose(0, 1)[2].relu_()
    x.diagonal(dim1=1, dim2=3).mul_(2)
    x.view(-1)[3] = 7
    y[y > 1] = 0.5
    return x.sum(0) + y


def indices(x):
    return (x.abs() * 7).long() % 4


def integers(x):
    return (x * 20).int()


sdpa = F.scaled_dot_product_attention

# Each takes two tensors of shape (2, 4, 6, 8).
OPERATORS = {
    "in place": in_place,
    "unary": lambda x, y: [
        getattr(torch, name)(x)
        for name in (
            *("abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "ceil", "cos", "cosh"),
            *("erf", "exp", "exp2", "expm1", "floor", "frac", "isfinite", "log", "log10", "log1p"),
            *("log2", "neg", "reciprocal", "round", "rsqrt", "sigmoid", "sign", "signbit", "sin"),
            *("sinh", "sqrt", "square", "tan", "tanh", "trunc", "logical_not", "nan_to_num"),
        )
    ],
    "binary": lambda x, y: [
        getattr(torch, name)(x, y)
        for name in (
            *("atan2", "copysign", "div", "floor_divide", "fmax", "fmin", "fmod", "hypot", "ge"),
            *("logaddexp", "logical_xor", "maximum", "minimum", "pow", "remainder", "ne", "lt"),
        )
    ],
    "scalars": lambda x, y: (
        *(x.add(y, alpha=2), 1 - x, 2**x, x**3, x.clamp(-1, 0.5), x.clamp(min=y), x.lerp(y, 0.3)),
        *(x.round(decimals=1), x.masked_fill(y > 0, -torch.inf), torch.where(y > 0, 1, 2.5)),
    ),
    "integers": lambda x, y: (
        *(integers(x) // 3, integers(x) % -3, integers(x).fmod(3), integers(x) / 4, ~integers(x)),
        *(integers(x).div(-3, rounding_mode="trunc"), integers(x) << 2, integers(x) > 2.5),
        *(indices(x).to(torch.uint8) + -1, integers(x) * y, (x > 0) + (y > 0), (x > 0).sum()),
    ),
    "activations": lambda x, y: [
        function(x)
        for function in (
            *(F.relu, F.relu6, F.gelu, F.silu, F.mish, F.elu, F.selu, F.leaky_relu, F.softplus),
            *(F.hardswish, F.hardsigmoid, F.logsigmoid, F.glu, nn.GELU("tanh"), F.normalize),
        )
    ],
    "reductions": lambda x, y: (
        *(x.sum((0, 2)), x.mean(-1, True), x.prod(1), x.amax(), x.min(), *x.max(2), x.argmin()),
        *(x.var(1), x.std((2, 3), correction=0), x.cumsum(2), x.cumprod(1), (x > 2).any(1)),
        *(x.logsumexp(1), x.norm(p=1, dim=2), x.softmax(1), x.log_softmax(-1), x.sum().sum(0)),
    ),
    "views": lambda x, y: (
        *(x.permute(3, 1, 0, 2).reshape(8, -1) * 2, x[:, None, 1:, ::2].expand(2, 3, 3, 3, 8) + 1),
        *(*(x + 1).split([1, 3], 1), *(y + 1).unbind(), x.flip(1, 2), x.roll(2, 3), x.triu(1)),
        *(torch.cat([x, y.double()], 2), torch.stack([x, y], -1), x.repeat(2, 1, 1, 1, 2)),
        *(x.unfold(3, 3, 2) * 1, x.view(torch.int32) + 0, x.repeat_interleave(2, 1)),
        (x.mT + 1)[1].as_strided((3, 3), (5, 2)) * 2,
    ),
    "padding": lambda x, y: [
        F.pad(x, (1, -2, 0, 3), value=2),
        *(F.pad(x, (1, 2, 0, 3), mode) for mode in ("reflect", "replicate", "circular")),
    ],
    "creation": lambda x, y: (
        *(torch.arange(1, 8, 0.5), torch.arange(9, 0, -2), torch.linspace(0, 1, 7), torch.eye(3)),
        *(x.new_full((2,), 3), torch.ones_like(x), x * torch.tensor([2.0] * 8, device=x.device)),
        x * torch.tensor(3.0),
    ),
    "gathers": lambda x, y: (
        *(x.gather(1, indices(y)[:, :2, :5]), x[:, indices(y)[0, 0], :, indices(y)[1, 1] - 4]),
        *(x.index_select(2, indices(y)[0, 0, 0]), F.embedding(indices(y), x[0, 0])),
        *(F.one_hot(indices(y), 4), F.cross_entropy(x, indices(y)[:, 0])),
    ),
    "scatters": lambda x, y: (
        *(x.scatter_add(1, indices(y), y), x.scatter(1, y.argsort(1)[:, :2], y)),
        *(x.scatter(1, indices(y), 2.0), x.index_add(2, indices(y)[0, 0, 0], y[:, :, [0] * 8])),
        x.masked_scatter(y > 0, y),
        x.index_put((torch.arange(8, device=x.device).view(2, 4) % 3 == 0,), y[0, :3], True),
    ),
    "orders": lambda x, y: (*x.sort(2, descending=True), *x.topk(3), *x.topk(2, 1, largest=False)),
    "products": lambda x, y: (
        *(x @ y.mT, F.linear(x, y[0, 0], y[1, 0, :, 0]), torch.einsum("abcd,aecd->be", x, y)),
        *(x[0, 0] @ y[0, 0, 0], torch.baddbmm(x[0, :, :, :6], x[1], y[0].mT, beta=2, alpha=3)),
    ),
    "norms": lambda x, y: (
        *(F.layer_norm(x, (6, 8), y[0, 0], y[0, 1]), F.rms_norm(x, (8,), y[0, 0, 0])),
        *(F.group_norm(x, 2, y[0, :, 0, 0]), F.instance_norm(x)),
        F.batch_norm(x, y[0, :, 0, 0], y[0, :, 0, 1].exp(), y[0, :, 0, 2], y[0, :, 0, 3]),
    ),
    "attention": lambda x, y: (
        *(sdpa(x, y, y, is_causal=True), sdpa(x[:, :, :3], y, y, is_causal=True, scale=0.3)),
        *(sdpa(x, y[:, :, :3], y[:, :, :3], is_causal=True), sdpa(x[0, 0], y[0, 0], y[0, 1])),
        *(sdpa(x, y[:, :2], y[:, 2:], enable_gqa=True), sdpa(x, y, y, y[0, 0, :, :6] > 0.5)),
        sdpa(x, y, y, (y[:, :1, :, :6] - 0.5).relu().log()),
        sdpa(x.double(), y.double(), x.double(), is_causal=True),
    ),
    "convolutions": lambda x, y: (
        F.conv2d(x, y[:, :2, :3, :2], y[:, 0, 0, 0], (1, 2), (2, 1), (2, 1), groups=2),
        F.conv1d(x[0], y[0, :, :, :3], stride=2, padding=1),
        F.conv3d(x[None], y.view(4, 1, 4, 3, 8)[:, :, :2, :, :2], padding=1, groups=2, stride=2),
        F.conv_transpose2d(x, y[0].view(4, 3, 4, 4), None, 2, (1, 4), (1, 0), groups=2),
    ),
    "pooling": lambda x, y: (
        *(F.max_pool2d(x, 3, 2, 1), F.max_pool1d(x[0], 2), F.max_pool3d(x, 2), F.avg_pool3d(x, 2)),
        *F.max_pool2d(x, (2, 3), 2, 1, (2, 1), ceil_mode=True, return_indices=True),
        *(F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), F.avg_pool2d(x, 3, 1, 1, False, False)),
        *(F.adaptive_avg_pool2d(x, (4, 3)), F.adaptive_avg_pool2d(x, (3, 11))),
    ),
    "resampling": lambda x, y: (
        *(F.interpolate(x, (9, 5), mode=mode) for mode in ("nearest", "bilinear", "bicubic")),
        *(F.pixel_shuffle(x, 2), F.unfold(x, 3), F.grid_sample(x, y[..., :2], align_corners=True)),
    ),
    "complex": lambda x, y: torch.view_as_real(
        torch.view_as_complex(x.view(-1, 2)) * torch.polar(*y.view(2, -1))
    ),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_operators_agree_with_eager(name, normal):
    assert_like_eager(OPERATORS[name], normal(2, 4, 6, 8), normal(2, 4, 6, 8))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_transformer_layer_runs_in(dtype, normal, device):
    layer = nn.TransformerEncoderLayer(16, 2, 32).to(device, dtype).eval()
    assert_like_eager(
        layer, normal(5, 2, 16).to(dtype), tolerance=8 * torch.finfo(dtype).eps + 1e-12
    )


@pytest.mark.parametrize("norm_first", [False, True])
def test_the_fused_layers_of_inference_run(norm_first, normal, device):
    options = {"batch_first": True, "norm_first": norm_first, "device": device}
    layer = nn.TransformerEncoderLayer(
        16, 2, 32, 0.1, "gelu" if norm_first else "relu", **options
    ).eval()
    padding = torch.arange(5, device=device) > torch.tensor([[4], [2]], device=device)

    def function(x):
        later = torch.ones(5, 5, dtype=torch.bool, device=device).triu(1)
        results = layer(x), layer(x, later), layer(x, src_key_padding_mask=padding)
        return *results, *layer.self_attn(x, x, x, padding, average_attn_weights=norm_first)

    # On a GPU, PyTorch's fused layer approximates GELU by tanh.
    is_approximate = norm_first and device == "cuda"
    assert_like_eager(function, normal(2, 5, 16), tolerance=1e-3 if is_approximate else 2e-5)


def test_a_shape_that_depends_on_data_is_refused(normal):
    with pytest.raises(RuntimeError, match=r"operators:\n.*index.*depends on data\)\nFix"):
        compiled(lambda x: x[x > 0] * 2)(normal(5))


def test_attention_skips_a_long_padding_on_the_left(normal):
    mask = normal(1, 300)
    mask[:, :280] = -torch.inf
    assert_like_eager(sdpa, normal(1, 2, 20, 8), normal(1, 2, 300, 8), normal(1, 2, 300, 8), mask)


def test_one_graph_serves_every_size_and_number(normal):
    def function(x, count, scale):
        rows, columns = x.shape
        steps = torch.arange(rows * columns, device=x.device).view(columns, rows)
        return (x.T + steps)[: count // 2] * scale / columns**0.5, rows + count

    ours = compiled(function, dynamic=True)
    assert_like_eager(function, normal(3, 7), 4, 0.5, ours=ours)
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows, columns, count, scale in [(4, 9, 6, 0.25), (8, 5, 5, 3.0), (3, 7, 4, 0.75)]:
            assert_like_eager(function, normal(rows, columns), count, scale, ours=ours)


def test_weights_may_change_between_calls(normal, device):
    model = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)).to(device).eval()
    ours, x = compiled(model), normal(4, 8)
    changes = [
        lambda: None,
        lambda: model[0].weight.data.mul_(2),
        lambda: setattr(model[0].bias, "data", normal(9)[1:]),
        lambda: setattr(model[0], "weight", nn.Parameter(normal(8, 8).T)),
        lambda: model[1].running_mean.add_(1),
    ]
    for change in changes:
        change()
        assert_like_eager(model, x, ours=ours)


def test_results_have_the_strides_and_the_aliasing_of_eager(normal):
    def function(x):
        y = x.T + 1
        return y, y[1], x[:, 2], x.clone(), x * 2, x * 2

    x = normal(3, 4)
    kept, ours = x.clone(), compiled(function)
    results, expected = ours(x), function(kept)
    assert [each.stride() for each in results] == [each.stride() for each in expected]
    for position in range(len(results)):
        results[position].add_(1)
        expected[position].add_(1)
    torch.testing.assert_close((x, results), (kept, expected))


def test_inputs_that_overlap_see_each_others_writes(normal):
    def function(a, b):
        a.mul_(2)
        return a + b

    ours, theirs = normal(10), normal(10)
    theirs.copy_(ours)
    actual, expected = compiled(function)(ours[1:7], ours[3:9]), function(theirs[1:7], theirs[3:9])
    torch.testing.assert_close((actual, ours), (expected, theirs))


def test_one_error_lists_every_unsupported_operator(normal):
    def function(x):
        return torch.lgamma(x) + torch.linalg.inv(x) + F.dropout(x) + torch.erfinv(x).relu()

    with pytest.raises(RuntimeError, match="samebits does not support") as caught:
        compiled(function)(normal(3, 3))
    for name in ("lgamma", "linalg_inv_ex", "erfinv", "native_dropout"):
        assert f"aten.{name}" in str(caught.value)
    assert "relu" not in str(caught.value).partition("Fix:")[0]


@pytest.mark.parametrize("position", [4, -1])
def test_a_token_out_of_range_is_an_error(position, normal, device):
    with pytest.raises(IndexError):
        compiled(F.embedding)(torch.tensor([0, position], device=device), normal(4, 3))


def test_the_assertions_of_a_graph_are_checked(normal):
    def function(x):
        torch._assert_async((x > 0).all(), "not positive")
        return x.log()

    assert_like_eager(function, normal(50).exp())
    with pytest.raises(ValueError, match="not positive"):
        compiled(function)(normal(50))


def test_a_forward_pass_needs_no_no_grad_but_has_no_gradient(normal, device):
    layer, x = nn.Linear(3, 3).to(device), normal(2, 3)
    result = compiled(layer)(x)
    torch.testing.assert_close(result, layer(x))
    with pytest.raises(sb.Error, match="no gradients"):
        (result + layer(x)).sum().backward()
    with torch.inference_mode():
        torch.testing.assert_close(compiled(layer)(x), layer(x))


@pytest.mark.parametrize("tier", ["exact", "tensor"])
def test_the_options_choose_the_tier_and_the_device(tier, normal):
    a, b = normal(20, 300), normal(300, 10)
    with sb.math(tier):
        expected = sb.digest(sb.from_dlpack(a) @ sb.from_dlpack(b))
    for options in ({}, {"device": "reference"}):
        assert sb.digest(sb.from_dlpack(compiled(torch.mm, math=tier, **options)(a, b))) == expected


@pytest.mark.parametrize("options", [{"math": "quick"}, {"tier": "fast"}])
def test_an_unknown_option_is_refused(options, normal):
    with pytest.raises(RuntimeError, match="Fix: "):
        compiled(torch.relu, **options)(normal(2))


def test_a_half_product_is_rounded_after_its_scale_and_its_bias():
    q = torch.full((1, 1, 64), 40.0).half()
    scores = compiled(lambda q: torch.baddbmm(q[..., :1], q, q.mT, beta=0, alpha=0.125))(q)
    assert (scores.dtype, scores.item()) == (torch.float16, 12800)
    x, w, b = (torch.tensor(v, dtype=torch.bfloat16) for v in ([[1, 1]], [[256, 1]], [-256]))
    assert compiled(lambda: torch.nn.functional.linear(x, w, b))().item() == 1
    assert compiled(lambda: torch.nn.functional.conv1d(x[None], w[None], b))().item() == 1


def test_a_mask_needs_the_right_count_of_values():
    mask = torch.tensor([True, False, True])
    put = compiled(lambda values: torch.zeros(3).index_put((mask,), values))
    scatter = compiled(lambda values: torch.zeros(3).masked_scatter(mask, values))
    assert put(torch.ones(2)).tolist() == scatter(torch.ones(3)).tolist() == [1, 0, 1]
    for function, count in ((put, 3), (scatter, 1), (scatter, 0)):
        with pytest.raises(IndexError):
            function(torch.ones(count))

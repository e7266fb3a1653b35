"""Gradients and optimisers against PyTorch's."""

import gpt2
import numpy as np
import pytest

import samebits as sb


def assert_close(ours, theirs, tolerance):
    for name, x in theirs.items():
        error = np.linalg.norm(np.asarray(ours[name]) - x.numpy()) / np.linalg.norm(x.numpy())
        assert error < tolerance, name


def test_gpt2_has_the_gradients_of_transformers():
    import torch
    import transformers

    name = "distilbert/distilgpt2"
    ours = gpt2.load_model(gpt2.find_folder(name))
    tokens = np.random.default_rng(0).integers(0, ours.config.vocab_size, (2, 17))

    def loss_of(weights):
        model = gpt2.GPT2(ours.config, weights)
        return sb.nn.cross_entropy(model.logits(model.hidden(tokens[:, :-1])), tokens[:, 1:])

    loss, gradients = sb.jit(sb.value_and_grad(loss_of))(ours.weights)
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    expected = model(torch.tensor(tokens), labels=torch.tensor(tokens)).loss
    expected.backward()
    assert float(loss) == pytest.approx(expected.item(), rel=1e-5)
    assert_close(gradients, {key: x.grad for key, x in model.transformer.named_parameters()}, 1e-3)


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW"])
def test_a_convolutional_net_trains_as_in_pytorch(optimizer):
    import torch
    from torch.nn import functional

    generator = np.random.default_rng(1)
    shapes = {"first": (3, 3, 3, 8), "bias": (8,), "second": (3, 3, 4, 6), "dense": (24, 10)}
    initial = {n: generator.normal(0, 0.3, shape).astype(np.float32) for n, shape in shapes.items()}
    images = generator.normal(size=(5, 16, 16, 3)).astype(np.float32)
    labels = generator.integers(0, 10, 5)

    def loss_of(w):
        x = sb.nn.max_pool2d(sb.nn.relu(sb.nn.conv2d(images, w["first"], padding=1) + w["bias"]), 2)
        x = sb.nn.avg_pool2d(sb.tanh(sb.nn.conv2d(x, w["second"], 2, 1, groups=2)), 2)
        return sb.nn.cross_entropy(x.reshape(5, -1) @ w["dense"], labels)

    def their_loss(w):
        first, second = (w[name].permute(3, 2, 0, 1) for name in ("first", "second"))
        x = functional.conv2d(torch.tensor(images).permute(0, 3, 1, 2), first, w["bias"], padding=1)
        x = functional.conv2d(functional.max_pool2d(x.relu(), 2), second, None, 2, 1, groups=2)
        x = functional.avg_pool2d(x.tanh(), 2).permute(0, 2, 3, 1)
        return functional.cross_entropy(x.flatten(1) @ w["dense"], torch.tensor(labels))

    options = {"momentum": 0.9} if optimizer == "SGD" else {}
    ours = {name: sb.asarray(x) for name, x in initial.items()}
    theirs = {name: torch.tensor(x, requires_grad=True) for name, x in initial.items()}
    our_optimizer = getattr(sb.optim, optimizer)(0.01, **options)
    their_optimizer = getattr(torch.optim, optimizer)(theirs.values(), 0.01, **options)
    state = our_optimizer.init(ours)
    for _ in range(3):
        gradients = sb.grad(loss_of)(ours)
        their_optimizer.zero_grad()
        their_loss(theirs).backward()
        assert_close(gradients, {name: x.grad for name, x in theirs.items()}, 1e-5)
        ours, state = our_optimizer.step(ours, sb.optim.clip_by_global_norm(gradients, 1), state)
        torch.nn.utils.clip_grad_norm_(theirs.values(), 1)
        their_optimizer.step()
    assert_close(ours, {name: x.detach() for name, x in theirs.items()}, 1e-5)

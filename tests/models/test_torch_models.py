"""Whole models through torch.compile. Downloads GPT-2, BERT and ResNet-18."""

import copy
import zlib

import numpy as np
import pytest
import timm
import torch
import transformers
from peers import torch_devices

import samebits as sb

torch.backends.cudnn.allow_tf32 = False  # Or eager convolutions have ten bits.

# Of the seeded models on a CPU. An H100 gave the same.
DIGESTS = {
    ("gpt2", "exact"): "78d5c77e8b8cb58ab2ae3b81ea62d413",
    ("bert", "exact"): "2fec2678a9ec3a9f7db88315ae2a9ced",
    ("resnet18", "exact"): "6772f8c987688e4dce65cf33f33c29c6",
    ("gpt2", "tensor"): "933b56277cc63dcfaeb0a4c29060a722",
}


def uniform(name, shape):
    """In [-1, 1), with the same bits under any version of NumPy or PyTorch."""
    key = sb.random.key(zlib.crc32(name.encode()))
    return torch.from_numpy(np.asarray(sb.random.uniform(key, tuple(shape)) * 2 - 1))


def seeded(name):
    if name == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))
    elif name == "bert":
        model = transformers.BertModel(transformers.BertConfig())
    else:
        model = timm.create_model(name)
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            is_scale = tensor.ndim == 1 and key.endswith(("weight", "running_var"))
            tensor.copy_(uniform(key, tensor.shape) / 32 + is_scale)
    return model.eval()


def pretrained(name):
    if name == "gpt2":
        return transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2").eval()
    if name == "bert":
        return transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased").eval()
    return timm.create_model("resnet18.a1_in1k", pretrained=True).eval()


def run(name, model, device, batch=2, length=12):
    """The main output. The second row of BERT's batch is padded."""
    with torch.no_grad():
        if name == "resnet18":
            return model(uniform("image", (batch, 3, 16 * length, 224)).to(device))
        ids = (torch.arange(batch * length).reshape(batch, length) * 7919 % 20000 + 1000).to(device)
        mask = torch.ones_like(ids)
        mask[1:, -3:] = 0
        return model(ids, **({"attention_mask": mask} if name == "bert" else {}))[0]


def compiled(model, **options):
    torch.compiler.reset()
    return torch.compile(model, backend="samebits", fullgraph=True, options=options)


def assert_agree(actual, expected):
    assert (actual - expected).abs().max() <= 1e-4 * expected.abs().max()
    assert torch.linalg.norm(actual - expected) <= 1e-5 * torch.linalg.norm(expected)


@pytest.mark.parametrize("device", torch_devices())
@pytest.mark.parametrize("name", ["gpt2", "bert", "resnet18"])
def test_a_pretrained_model_agrees_with_eager_at_several_sizes(name, device):
    model = pretrained(name).to(device)
    ours = compiled(model)
    for sizes in ((2, 14), (3, 9), (2, 5)):
        launched = sb.stats()["launched"]
        assert_agree(run(name, ours, device, *sizes), run(name, model, device, *sizes))
        assert sb.stats()["launched"] > launched


@pytest.mark.parametrize("device", torch_devices())
@pytest.mark.parametrize(("name", "tier"), DIGESTS)
def test_a_seeded_model_has_the_same_bits_on_every_device(name, tier, device):
    model = seeded(name).to(device)
    result = run(name, compiled(model, math=tier), device)
    if tier == "exact":
        assert_agree(result, run(name, model, device))
    assert sb.digest(sb.from_dlpack(result)) == DIGESTS[name, tier]


def test_generating_with_a_growing_cache_gives_the_tokens_of_eager():
    model = transformers.AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    ours = copy.deepcopy(model)
    ours.forward = compiled(ours.forward)
    prompt = torch.tensor([[464, 17050, 10667, 790]])
    generate = lambda each: each.generate(prompt, max_new_tokens=8, do_sample=False).tolist()
    assert generate(ours) == generate(model)

"""Real models as ONNX files, with inputs. `python onnx_exports.py FOLDER` writes them."""

import sys
import warnings
from pathlib import Path

import numpy as np

NAMES = ("minilm", "resnet18", "vit", "distilgpt2", "whisper")
IMAGES = {"resnet18": (3, 224, 224), "vit": (3, 224, 224), "whisper": (80, 3000)}


def inputs_for(name, batch, tokens=32):
    random = np.random.default_rng(0)
    if name in IMAGES:
        return {"x": random.standard_normal((batch, *IMAGES[name]), np.float32)}
    ids = random.integers(1000, 30000, (batch, tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    return inputs | ({"token_type_ids": np.zeros_like(ids)} if name == "minilm" else {})


def _module(name):
    """The network, and how to call it on the inputs."""
    if name == "resnet18":
        import timm

        return timm.create_model("resnet18.a1_in1k", pretrained=True), lambda net, x: net(x)
    import transformers

    if name == "vit":
        net = transformers.ViTForImageClassification.from_pretrained("google/vit-base-patch16-224")
        return net, lambda net, x: net(x).logits
    if name == "whisper":
        net = transformers.WhisperModel.from_pretrained("openai/whisper-tiny").encoder
        return net, lambda net, x: net(x).last_hidden_state
    net = transformers.GPT2LMHeadModel.from_pretrained("distilbert/distilgpt2")
    return net, lambda net, ids, mask: net(ids, attention_mask=mask, use_cache=False).logits


def path_of(name, folder):
    """Downloads or exports the model, unless the folder has it."""
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    path = Path(folder) / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    class Wrapper(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net, self.call = _module(name)

        def forward(self, *inputs):
            return self.call(self.net, *inputs)

    inputs = inputs_for(name, 2)
    axes = {0: "batch"} if name in IMAGES else {0: "batch", 1: "tokens"}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            Wrapper().eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            path,
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes=dict.fromkeys(inputs, axes),
            opset_version=17,
            dynamo=False,
        )
    return path


if __name__ == "__main__":
    for each in NAMES:
        print(path_of(each, sys.argv[1]), flush=True)

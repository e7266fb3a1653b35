"""examples/gpt2.py at full size. Downloads distilgpt2, and needs PyTorch and transformers."""

from pathlib import Path

import gpt2
import numpy as np
import pytest

import samebits as sb

NAME = "distilbert/distilgpt2"
PROMPTS = ["The compiler checked every kernel, and", "A", "Größe: 3½ €. " * 8]
TOKENS = 24


@pytest.fixture(scope="module")
def ours():
    return gpt2.load_model(gpt2.find_folder(NAME))


@pytest.fixture(scope="module")
def theirs():
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(NAME).requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(NAME)


@pytest.mark.parametrize("prompt", PROMPTS, ids=["sentence", "one token", "long"])
def test_distilgpt2_agrees_with_transformers(ours, theirs, prompt, capsys):
    model, tokenizer = theirs
    inputs = tokenizer(prompt, return_tensors="pt")
    sequence = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
    expected, start = model(sequence).logits[0].numpy(), inputs.input_ids.shape[1]
    ids = sequence[0].tolist()

    full = np.asarray(ours.logits(ours.hidden(ids)))
    assert np.linalg.norm(full - expected) < 1e-4 * np.linalg.norm(expected)

    tokens, logits = zip(*ours.generate(ids[:start], TOKENS), strict=True)
    assert list(tokens) == [token for token in ids[start:] if token != tokenizer.eos_token_id]
    assert np.stack(logits).tobytes() == full[start - 1 :][: len(tokens)].tobytes()

    assert gpt2.main(["--model", NAME, "--prompt", prompt, "--tokens", str(TOKENS)]) == 0
    assert capsys.readouterr().out == tokenizer.decode(ids, skip_special_tokens=True) + "\n"


def test_decoding_distilgpt2_compiles_nothing_after_the_first_tokens(ours):
    compiled = [sb.stats()["compiled"] for _ in ours.generate([464, 17050], 70)]
    assert len(compiled) == 70
    assert compiled[-1] == compiled[3]


def seeded_digest(device, tokens=16):
    with sb.default_device(device):
        model = gpt2.seeded_model(gpt2.Config())
        return sb.digest(model.logits(model.hidden(gpt2.seeded_tokens(model.config, tokens))))


@pytest.fixture(scope="module")
def reference_digest():
    return seeded_digest("reference")


CPUS = [f"_cpu:{vectors}:{threads}" for vectors in ("avx2", "avx512") for threads in range(1, 8)]
GPUS = [device.name for device in sb.devices() if device.name.startswith("cuda")]


@pytest.mark.parametrize("device", CPUS + GPUS)
def test_seeded_gpt2_small_has_the_bits_of_the_interpreter(reference_digest, device):
    if "avx512" in device and "avx512" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("this processor has no AVX-512")
    assert seeded_digest(device) == reference_digest


def test_seeded_gpt2_small_has_those_bits_in_both_lowerings_on_webgpu():
    expected = seeded_digest("reference", 8)
    assert [seeded_digest(device, 8) for device in ("webgpu", "_webgpu:soft-float")] == [
        expected
    ] * 2


def test_random_weights_prints_that_digest(reference_digest, capsys):
    assert gpt2.main(["--random-weights"]) == 0
    assert capsys.readouterr().out == f"{reference_digest}\n"


@pytest.mark.parametrize("device", GPUS or ["reference"])
def test_the_tensor_tier_has_the_digest_of_the_cpu(device, capsys):
    tokens = "16" if device == "reference" else "128"
    arguments = ["--random-weights", "--math", "tensor", "--tokens", tokens, "--device"]
    assert [gpt2.main([*arguments, each]) for each in ("cpu", device)] == [0, 0]
    on_cpu, on_device = capsys.readouterr().out.split()
    assert on_device == on_cpu

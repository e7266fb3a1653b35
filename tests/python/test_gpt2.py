"""examples/gpt2.py on a tiny seeded model. tests/models has the real ones."""

import dataclasses
import json

import gpt2
import numpy as np
import pytest
from conftest import in_new_process
from data import assert_same_bits, sample_indices

import samebits as sb

TINY = gpt2.Config(
    vocab_size=101, n_positions=160, n_embd=24, n_layer=2, n_head=3, eos_token_id=None
)
PROMPT = [5, 17, 100, 0, 42]


def lively_model():
    """With weights large enough for attention to matter."""
    weights = gpt2.seeded_model(TINY).weights
    weights = {name: x * 10 if x.ndim == 2 else x for name, x in weights.items()}
    sb.eval(weights)
    return gpt2.GPT2(TINY, weights)


@pytest.fixture(scope="module")
def model():
    return lively_model()


def float64_logits(model, tokens):
    w = {name: np.asarray(x).astype(np.float64) for name, x in model.weights.items()}

    def linear(x, name):
        return x @ w[f"{name}.weight"] + w[f"{name}.bias"]

    def norm(x, name):
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return normal * w[f"{name}.weight"] + w[f"{name}.bias"]

    x = w["wte.weight"][tokens] + w["wpe.weight"][: len(tokens)]
    for h in (f"h.{layer}" for layer in range(TINY.n_layer)):
        parts = np.hsplit(linear(norm(x, f"{h}.ln_1"), f"{h}.attn.c_attn"), 3)
        heads = []
        for q, k, v in zip(*(np.hsplit(part, TINY.n_head) for part in parts), strict=True):
            weights = np.tril(np.exp(q @ k.T / np.sqrt(q.shape[1])))
            heads.append(weights / weights.sum(1, keepdims=True) @ v)
        x = x + linear(np.hstack(heads), f"{h}.attn.c_proj")
        y = linear(norm(x, f"{h}.ln_2"), f"{h}.mlp.c_fc")
        y = y / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (y + 0.044715 * y**3)))
        x = x + linear(y, f"{h}.mlp.c_proj")
    return norm(x, "ln_f") @ w["wte.weight"].T


def test_logits_match_float64(model):
    expected = float64_logits(model, PROMPT)
    actual = np.asarray(model.logits(model.hidden(PROMPT)))
    assert np.linalg.norm(actual - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_cached_decoding_has_the_bits_of_the_full_pass(device, tier):
    model = lively_model()
    tokens, logits = zip(*model.generate(PROMPT, 140), strict=True)
    full = model.logits(model.hidden([*PROMPT, *tokens[:-1]]))[len(PROMPT) - 1 :]
    assert_same_bits(np.stack(logits), full)


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_a_ragged_batch_has_the_bits_of_each_row_alone(device, tier):
    model, longest = lively_model(), 135
    lengths = [1, 128, 129, longest, *sample_indices(0, (60,), "int64", 1, longest).tolist()]
    batch = sample_indices(1, (64, longest), "int64", 1, TINY.vocab_size)
    batch[np.arange(longest) >= np.array(lengths)[:, None]] = 0
    full = np.asarray(model.logits(model.hidden(batch.tolist())))

    cache = model.empty_cache(longest, (64,))
    for t in range(longest):
        logits = model.logits(model.hidden(batch[:, t : t + 1].tolist(), cache, t))
        sb.eval(logits, cache)
        assert_same_bits(logits, full[:, t : t + 1])
    for row, length in enumerate(lengths):
        alone = model.logits(model.hidden(batch[row, :length].tolist()))
        assert_same_bits(alone, full[row, :length])


def compiled_by_token(device, tier):
    with sb.default_device(device), sb.math(tier):
        return [sb.stats()["compiled"] for _ in lively_model().generate(PROMPT, 155)]


@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_decoding_compiles_only_for_the_first_tokens_and_the_second_block_of_keys(device, tier):
    compiled = in_new_process(compiled_by_token, device.name, tier)
    assert len(compiled) == 155
    assert compiled[120] == compiled[3]
    assert compiled[-1] == compiled[128]


def test_decoding_stops_before_the_end_token(model):
    first, _ = next(model.generate(PROMPT, 1))
    ending = gpt2.GPT2(dataclasses.replace(TINY, eos_token_id=first), model.weights)
    assert list(ending.generate(PROMPT, 5)) == []


def test_every_device_gives_one_digest(tier):
    digests = {}
    for device in [*sb.devices(), "reference", "_cpu:avx2:3", "_sim:sm_90"]:
        with sb.default_device(device):
            model = gpt2.seeded_model(TINY)
            digests[str(device)] = sb.digest(model.logits(model.hidden(PROMPT)))
    assert len(set(digests.values())) == 1, digests


@pytest.fixture
def folder(tmp_path, model):
    """The model as transformers saves it, with a tokenizer for the words w0 to w100."""
    config = dataclasses.asdict(TINY) | {"model_type": "gpt2", "resid_pdrop": 0.1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    weights = {f"transformer.{name}": x for name, x in model.weights.items()}
    sb.save(tmp_path / "model.safetensors", weights | {"transformer.h.0.attn.bias": sb.ones(1)})
    vocabulary = {f"w{token}": token for token in range(TINY.vocab_size)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "w0"},
    }
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    return tmp_path


def test_a_folder_is_loaded_and_the_prompt_continued(folder, model, capsys):
    tokens = list(PROMPT)
    for _ in range(3):
        tokens.append(int(float64_logits(model, tokens)[-1].argmax()))
    prompt = "".join(f"w{token} " for token in PROMPT)
    assert gpt2.main(["--model", str(folder), "--prompt", prompt, "--tokens", "3"]) == 0
    assert capsys.readouterr().out == " ".join(f"w{token}" for token in tokens) + "\n"


def assert_refused(capsys, cause, folder, *arguments):
    assert gpt2.main(["--model", str(folder), "--prompt", "w1", *arguments]) == 2
    output, message = capsys.readouterr()
    assert output == ""
    assert cause in message
    assert message.splitlines()[-1].startswith("Fix: ")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--prompt", ""], "empty"),
        (["--prompt", " "], "empty"),
        (["--prompt", "\udcff"], "not UTF-8"),
        (["--prompt", "w1 " * 150], "166 tokens"),
        (["--tokens", "-1"], "--tokens is -1"),
        (["--device", "abacus"], "abacus"),
        (["--model", "./nowhere"], "not a folder"),
        (["--random-weights", "--tokens", "2000"], "2002 tokens"),
    ],
)
def test_bad_arguments_are_refused(folder, capsys, arguments, cause):
    assert_refused(capsys, cause, folder, *arguments)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_cut_or_missing_file_is_named(folder, capsys, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    assert_refused(capsys, name, folder)
    (folder / name).unlink()
    assert_refused(capsys, name, folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "llama"}, "'llama'"),
        ({"n_layer": "2"}, "n_layer"),
        ({"n_head": 5}, "5 heads"),
        ({"n_layer": 3}, "h.2.ln_1.weight"),
    ],
)
def test_a_config_of_another_model_is_refused(folder, capsys, change, cause):
    (folder / "config.json").write_text(json.dumps(dataclasses.asdict(TINY) | change))
    assert_refused(capsys, cause, folder)

"""`samebits conform` and `samebits prove`, as people run them."""

import json
import os
import pty
import re
import subprocess

import pytest
from conftest import require_device
from test_cli import BUILD, run, samebits

import samebits as sb

INTEGER_OPERATIONS = """and or xor not shl shr rotl rotr popcount clz ctz reverse extract insert add
    sub mul div mod min max clamp abs negate eq ne lt le gt ge select logical_not"""
KINDS = """commutative associative left-identity right-identity left-absorbing right-absorbing
    self-inverse idempotent involution inverse-of de-morgan distributive lattice-absorption
    complement monotone bounded trichotomy"""


@pytest.mark.parametrize("name", ["cpu", "cuda"])
def test_a_device_passes_all_levels(name):
    require_device(name)
    certificate = json.loads(samebits("conform", "--device", name, "--quick", "--json").stdout)
    results = certificate["results"]
    assert certificate["violations"] == 0
    assert certificate["laws"] >= 150
    assert certificate["cases"] == sum(each["cases"] for each in results) >= 10**8
    assert min(each["cases"] for each in results) > 0
    assert {each["level"] for each in results} == {1, 2, 3, 4}
    assert {re.sub(r"-\d+$", "", each["law"]) for each in results} >= set(KINDS.split())
    held = {(each["operation"], each["dtype"]) for each in results if each["level"] == 1}
    integers = [f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64)]
    assert held >= {(name, dtype) for name in INTEGER_OPERATIONS.split() for dtype in integers}
    assert all((each["outcome"] == "refuted") == each["law"].startswith("not-") for each in results)


def test_laws_of_three_bytes_take_every_case():
    results = json.loads(samebits("conform", "--only", "distributive/int8", "--json").stdout)
    assert {each["cases"] for each in results["results"]} == {2**16, 2**17, 2**24}


@pytest.mark.parametrize("only", ["mod/int64", "fma/float32", "bytes", "scan/launches"])
def test_some_checks_pass_on_webgpu(only):
    assert "Passed" in samebits("conform", "--device", "webgpu", "--only", only).stdout


def test_a_certificate_replays_and_a_changed_one_does_not(tmp_path):
    path, page = tmp_path / "cpu.json", tmp_path / "cpu.html"
    samebits("conform", "--only", "add/float16", "--seed", "7", "--out", path, page)
    text = path.read_text()
    head = json.loads(text)
    assert (head["device"], head["seed"], head["numerics_version"]) == ("cpu", 7, 1)
    assert head["driver"] == sb.Device("cpu").description
    assert re.fullmatch("[0-9a-f]{32}", head["registry"])
    assert "<th scope=col>commutative" in page.read_text()
    assert not re.search("<script|src=|href=", page.read_text())

    path.write_text("\ufeff" + text.replace("\n", "\r\n"))
    for device in ([], ["--device", "reference"]):
        assert "are those of the" in samebits("conform", "--replay", path, *device).stderr
    path.write_text(text.replace('"refuted"', '"held"', 1))
    assert "first at level2/add/not-" in samebits("conform", "--replay", path, status=1).stderr
    path.write_text(text.replace(head["registry"], "0" * 32))
    assert "another registry" in samebits("conform", "--replay", path, status=1).stderr
    for damaged, cause in [
        (text.replace('"violations": 0', '"violations": 1'), "its totals"),
        (text[:-40], "damaged"),
        ("[]", "no certificate"),
        (page.read_text(), "a web page"),
    ]:
        path.write_text(damaged)
        error = samebits("conform", "--replay", path, status=2).stderr
        assert cause in error
        assert "\nFix: " in error


@pytest.mark.parametrize(
    "words",
    [
        "conform --level 5",
        "conform --only nothing",
        "conform --seed -1",
        "conform --out no/such/folder.json",
        "conform --replay missing.json --quick",
        "prove --count 0",
        "prove --timeout 0",
        "prove --device cpu",
        "prove --wgsl missing.wgsl",
        "prove --lemmas --only nothing",
    ],
)
def test_bad_usage_is_refused(words):
    assert "\nFix: " in samebits(*words.split(), status=2).stderr


def test_a_terminal_gets_a_progress_bar():
    reader, terminal = pty.openpty()
    words = [BUILD / "samebits", "conform", "--only", "clz/int32"]
    subprocess.run(words, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    os.close(terminal)
    assert b"#] 100%" in os.read(reader, 65536)
    os.close(reader)


def test_the_quick_lemmas_are_proved():
    report = json.loads(samebits("prove", "--lemmas", "--json").stdout)
    assert report["proved"] == len(report["proofs"])
    subjects = {proof["subject"] for proof in report["proofs"]}
    assert subjects >= {"prelude/less_f32", "prelude/divide_u64", "rewrite/ctz", "index/reciprocal"}


def test_random_kernels_are_proved():
    assert samebits("prove", "--count", "20").stdout.endswith("20 proved, 0 refuted, 0 unknown.\n")


def test_the_files_can_be_checked_alone_and_a_changed_shader_is_refuted(tmp_path):
    samebits("prove", "--seed", "9", "--count", "1", "--out", tmp_path)
    scripts = sorted(tmp_path.glob("*.smt2"))
    assert [path.suffixes[0] for path in scripts] == [".bounds", ".coverage", ".race", ".value"]
    for script in scripts:
        assert run(os.environ.get("SAMEBITS_Z3", "z3"), script).stdout == "unsat\n"
    shader = tmp_path / "program-9.wgsl"
    text = shader.read_text()
    shader.write_text("\ufeff" + text.replace("\n", "\r\n"))
    samebits("prove", "--seed", "9", "--wgsl", shader)
    shader.write_text(text.replace("{ return; }", "{}"))
    report = samebits("prove", "--seed", "9", "--wgsl", shader, status=1).stdout
    assert "bounds is refuted: block = " in report


def test_without_z3_the_scripts_are_written_and_nothing_is_proved(tmp_path):
    words = ["prove", "--count", "1", "--out", tmp_path]
    report = samebits(*words, status=1, SAMEBITS_Z3=str(tmp_path / "z3")).stdout
    assert "z3 was not found. Fix: " in report
    assert len(list(tmp_path.glob("*.smt2"))) == 4


@pytest.mark.parametrize("adapter", [None, "webgpu"])
def test_a_function_of_ones_own_is_proved(adapter):
    def blur(x):
        return sb.build((40,), lambda i: sb.where(i > 0, x[i - 1] * 0.25, 0) + x[i])

    (proof,) = sb.prove(blur, sb.zeros(40), device=adapter)
    assert proof.verdict == "proved", proof
    assert "fn main" in proof.wgsl
    assert [each.name for each in proof.obligations] == ["bounds", "race", "value", "coverage"]


def test_other_kernels_are_unknown_and_say_why():
    for function, x, reason in [
        (sb.nn.softmax, sb.zeros((4, 40)), "not a map"),
        (abs, sb.zeros(4, dtype=sb.float64), "float64"),
        (lambda x: sb.fold(300, x, lambda k, h: h * 3), sb.zeros(4, dtype=sb.int32), "256 steps"),
    ]:
        (proof,) = sb.prove(function, x)
        assert proof.verdict == "unknown"
        assert reason in proof.obligations[0].detail

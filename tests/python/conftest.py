import os

os.environ["SAMEBITS_DEBUG"] = "strict"  # A rejected schedule fails, and does not fall back.
os.environ.pop("SAMEBITS_DEVICE", None)

import gc
import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

import samebits as sb


def require_device(name):
    """Skips the test, naming the device, on a machine that lacks it. None may lack WebGPU."""
    try:
        return sb.Device(name)
    except sb.Error as error:
        if name in ("cpu", "reference") or name.startswith("_sim") or "webgpu" in name:
            raise
        pytest.skip(f"no device {name}: {str(error).splitlines()[0]}")


@pytest.fixture(params=["reference", "cpu", "_sim:sm_90", "cuda", "webgpu"])
def device(request):
    """Runs a test with each kind of device as the default."""
    if "webgpu" in request.param and request.node.callspec.params.get("dtype") == "float64":
        pytest.skip("WebGPU has no float64")
    with sb.default_device(require_device(request.param)) as chosen:
        yield chosen


@pytest.fixture(params=["exact", "tensor"])
def tier(request):
    """Runs a test in each tier that has the same bits everywhere."""
    with sb.math(request.param):
        yield request.param


@pytest.fixture
def assemble(tmp_path):
    """A function that requires ptxas to take some PTX for an architecture. It gives the report."""
    ptxas = os.environ.get("PTXAS") or shutil.which("ptxas")
    if ptxas is None:
        pytest.skip("no ptxas on PATH or in $PTXAS")

    def run(source, architecture, level="-O0"):
        (tmp_path / "kernel.ptx").write_text(source)
        command = [ptxas, f"-arch={architecture}", level, "-v", "kernel.ptx", "-o", "kernel.cubin"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr + source
        return result.stderr

    return run


def in_new_process(function, *arguments):
    """Its result where no kernel has been made yet. Earlier sizes decide a kernel's form."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def extra_bytes(function, *arguments):
    """The most memory that a call needs besides its arguments."""
    sb.eval(arguments)
    sb.synchronize()
    gc.collect()
    sb.reset_peak_bytes()
    before = sb.stats()["bytes_in_use"]
    sb.eval(function(*arguments))
    sb.synchronize()
    return sb.stats()["peak_bytes"] - before

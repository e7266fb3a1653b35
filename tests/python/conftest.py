import os

os.environ["SAMEBITS_DEBUG"] = "strict"  # A rejected schedule fails, and does not fall back.
os.environ.pop("SAMEBITS_DEVICE", None)

import pytest

import samebits as sb


def require_device(name):
    """Skips the test, naming the device, on a machine that lacks it."""
    try:
        return sb.Device(name)
    except sb.Error as error:
        if name in ("cpu", "reference") or name.startswith("_sim"):
            raise
        pytest.skip(f"no device {name}: {str(error).splitlines()[0]}")


@pytest.fixture(params=["reference", "cpu", "_sim:sm_90", "cuda"])
def device(request):
    """Runs a test with each kind of device as the default."""
    with sb.default_device(require_device(request.param)) as chosen:
        yield chosen

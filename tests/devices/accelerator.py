"""The accelerator that these tests use: TEST_DEVICE, or else OpenCL's first."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import proa as paddle

NAME = os.environ.get("TEST_DEVICE", "cpu")
NAME = "opencl" if NAME in ("", "cpu") else NAME


@pytest.fixture
def place():
    """Its place, while the default device is the CPU."""
    try:
        found = paddle.device.device_guard(NAME).place
    except ValueError as error:
        pytest.skip(str(error))
    with paddle.device.device_guard("cpu"):
        yield found


def library_of(place):
    """The path of its plugin, which is loaded."""
    name = f"libproa_{place.get_device_type()}.so"
    return next(word for word in Path("/proc/self/maps").read_text().split() if word.endswith(name))


def build_plugin(folder, kind, source):
    headers = Path(__file__).parents[2] / "include"
    command = ["cc", "-shared", "-fPIC", f"-I{headers}", "-xc", "-", "-o", f"libproa_{kind}.so"]
    subprocess.run(command, input=source, text=True, check=True, cwd=folder)
    return folder / command[-1]


def run_python(code, **variables):
    """What a fresh process prints, to both outputs."""
    command = [sys.executable, "-c", f"import proa as paddle\n{code}"]
    environment = os.environ | {"PROA_DEVICE": ""} | {k: str(v) for k, v in variables.items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.returncode in (0, 1), done.stderr
    return (done.stdout + done.stderr).strip()

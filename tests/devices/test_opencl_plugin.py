"""What is the OpenCL plugin's own to get right. PoCL's settings stand in for other drivers."""

import pathlib

import pytest
from accelerator import run_python

import proa

POCL = pathlib.Path("/etc/OpenCL/vendors/pocl.icd")
pytestmark = pytest.mark.skipif(
    "opencl" not in proa.device.get_all_custom_device_type() or not POCL.exists(),
    reason="needs the OpenCL plugin and PoCL",
)


def run(code, **settings):
    return run_python(
        f"paddle.set_device('opencl')\n{code}", **{"OCL_ICD_VENDORS": POCL} | settings
    )


def error_of_a_kernel(**settings):
    return run("paddle.ones([9999]).sum().item()", **settings).partition("Error: ")[2]


def test_without_a_driver(tmp_path):
    assert "no OpenCL driver is installed" in error_of_a_kernel(OCL_ICD_VENDORS=tmp_path)


def test_a_driver_without_a_device():
    assert "find no device" in error_of_a_kernel(POCL_DEVICES="none")


def test_an_error_holds_the_build_log():
    assert "'absent.h' file not found" in error_of_a_kernel(
        POCL_EXTRA_BUILD_FLAGS="-DBUILTINS=<absent.h>"
    )


def test_a_device_with_small_groups():
    assert "the device can give it 8" in error_of_a_kernel(POCL_MAX_WORK_GROUP_SIZE="8")


def test_the_compilers_own_header_and_vectorizer():
    code = """
x = paddle.linspace(-3, 3, 1000).astype("float16")
print(paddle.allclose(x.tanh().cpu(), x.cpu().tanh(), atol=1e-3).item())
print(x.abs().astype("float64").sum().item() == x.cpu().abs().astype("float64").sum().item())
"""
    printed = run(code, POCL_EXTRA_BUILD_FLAGS="", POCL_WORK_GROUP_METHOD="loopvec")
    assert printed.split() == ["True", "True"]


def test_the_device_outlives_running_out_of_memory():
    """It has 1 GiB, and a quarter of that is the most for one allocation."""
    code = """
for elements in (2**27, 2**25):
    held = []
    try:
        while len(held) < 20:
            held.append(paddle.empty([elements]))
            held[-1].data_ptr()
    except MemoryError:
        print(sum(x.size for x in held[:-1]) * 4 <= 2**30)
del held
print(paddle.ones([2**25]).sum().item() == 2**25)
"""
    assert run(code, POCL_MEMORY_LIMIT="1").split() == ["True"] * 3


def test_the_host_does_not_run_far_ahead():
    code = """
x = paddle.ones([20_000])
for step in range(600):
    x = x.sin()
    if step == 300:
        early = paddle.device.current_stream().record_event()
print(early.query())
"""
    assert run(code) == "True"


def test_threads_share_a_kernel():
    code = """
from concurrent.futures import ThreadPoolExecutor
def count(step):
    total, more = paddle.zeros([300]), paddle.full([300], float(step))
    for _ in range(500):
        total = total + more
    return set(total.tolist())
print(list(ThreadPoolExecutor(4).map(count, range(4))))
"""
    assert run(code) == "[{0.0}, {500.0}, {1000.0}, {1500.0}]"


@pytest.mark.parametrize(
    "ending", ["", "raise SystemExit", "import ctypes; ctypes.CDLL('').exit(0)"]
)
def test_exit_while_the_driver_compiles(ending, tmp_path):
    code = f"x = paddle.to_tensor([1.0]).erf(); print(1, flush=True)\n{ending}"
    assert run(code, POCL_CACHE_DIR=tmp_path) == "1"

"""TEST_DEVICE names the device on which the tests make their tensors and their predictors.

PROA_TEST_SAMPLE=0.05 runs that share of the tests, which PROA_FUZZ_SEED chooses.
"""

import os
import random
import signal

import pytest

DEVICE = os.environ.get("TEST_DEVICE") or "cpu"

# A shell starts background jobs with Ctrl-C ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Through the environment, so that the children have it too.
os.environ["PROA_DEVICE"] = DEVICE


def pytest_configure(config):
    config.addinivalue_line("markers", "cpu_only(reason): is about the CPU's own machinery")
    if DEVICE != "cpu":
        move_to_device()


def move_to_device():
    import proa

    proa.set_device(DEVICE)
    kind, _, index = DEVICE.partition(":")
    initialize = proa.inference.Config.__init__

    def on_device(config, *arguments, **keywords):
        initialize(config, *arguments, **keywords)
        if kind == "gpu":
            config.enable_use_gpu(256, int(index or 0))
        else:
            config.enable_custom_device(kind, int(index or 0))

    proa.inference.Config.__init__ = on_device


@pytest.fixture
def variants():
    """How many compiles new sizes may cost: an accelerator's kernels have a few variants each."""
    return 0 if DEVICE == "cpu" else 8


def pytest_runtest_setup(item):
    if DEVICE != "cpu" and (mark := item.get_closest_marker("cpu_only")):
        pytest.skip(*mark.args)


def pytest_collection_modifyitems(config, items):
    share, seed = float(os.environ.get("PROA_TEST_SAMPLE", 1)), os.environ.get("PROA_FUZZ_SEED", 0)
    left = {item for item in items if random.Random(f"{seed} {item.nodeid}").random() >= share}
    config.hook.pytest_deselected(items=list(left))
    items[:] = [item for item in items if item not in left]

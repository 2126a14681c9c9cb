"""`paddle.device`'s streams and memory under their older path."""

from proa.device import plugins, streams
from proa.device.memory import *
from proa.device.place import accelerator_of
from proa.device.streams import *


def device_count() -> int:
    """The number of GPUs."""
    return plugins.count("gpu")


def synchronize(device: object = None) -> None:  # type: ignore[no-redef]
    """Waits for an accelerator's work, even if the default device is the CPU."""
    streams.synchronize(accelerator_of(device))

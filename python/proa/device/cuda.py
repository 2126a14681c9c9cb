"""`paddle.device`'s streams and memory under their older path."""

from proa._modules import lazy_names
from proa.device import LAZY_NAMES, plugins
from proa.device.place import accelerator_of


def device_count() -> int:
    """The number of GPUs."""
    return plugins.count("gpu")


def synchronize(device: object = None) -> None:
    """Waits for an accelerator's work, even if the default device is the CPU."""
    accelerator_of(device).synchronize()


__getattr__ = lazy_names(__name__, LAZY_NAMES)

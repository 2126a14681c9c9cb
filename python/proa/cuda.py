"""`paddle.device` under PyTorch's names."""

from typing import NoReturn

from proa._modules import lazy_names
from proa.device import LAZY_NAMES, current_device, device, is_bf16_supported, set_device
from proa.device import is_compiled_with_cuda as is_available
from proa.device.cuda import device_count, synchronize

is_initialized = is_available


def cudart() -> NoReturn:
    """Not supported: it raises."""
    raise NotImplementedError("cudart: proa does not load CUDA's runtime library")


def check_error(res: int) -> None:
    """Raises unless `res`, a result of CUDA's, is success."""
    if res != 0:
        raise RuntimeError(f"CUDA error {int(res)}")


__getattr__ = lazy_names(__name__, LAZY_NAMES)

"""Mixed precision: ops in a half dtype where that is safe, and the scaling of losses."""

from proa.amp import debugging
from proa.amp.amp_lists import black_list, white_list
from proa.amp.auto_cast import (
    amp_decorate,
    amp_guard,
    auto_cast,
    autocast,
    casts_on,
    decorate,
    get_autocast_dtype,
    is_autocast_enabled,
)
from proa.amp.grad_scaler import GradScaler, OptimizerState
from proa.device.place import place_of

get_autocast_cpu_dtype = get_autocast_gpu_dtype = get_autocast_dtype


def is_float16_supported(device: object = None) -> bool:
    """Whether `auto_cast` uses float16 on that device, or on the default one."""
    return casts_on(device)


def is_bfloat16_supported(device: object = None) -> bool:
    """Every device takes bfloat16."""
    return bool(place_of(device))

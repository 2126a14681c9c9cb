"""The names that Paddle's own extension has."""

from types import ModuleType, SimpleNamespace

from proa import _core
from proa._modules import left_out_names
from proa._types import VarType
from proa._types import dtype as DataType
from proa.device import (
    get_all_custom_device_type,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from proa.device import memory as _memory
from proa.device.cuda import device_count as get_cuda_device_count
from proa.device.place import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    IPUPlace,
    Place,
    XPUPlace,
    place_of,
)
from proa.device.plugins import count as get_custom_device_count
from proa.framework.random import Generator, GeneratorState
from proa.framework.random import Generator as default_cpu_generator
from proa.framework.settings import set_num_threads
from proa.tensor.dense import DenseTensor
from proa.tensor.mapped import frombuffer

_has_grad, _set_has_grad = _core.grad_enabled, _core.set_grad_enabled
LoDTensor = Tensor = DenseTensor
VarDesc = SimpleNamespace(VarType=VarType)
eager = ModuleType(f"{__name__}.eager")
vars(eager).update(Tensor=_core.Tensor, __getattr__=left_out_names(eager.__name__))
__getattr__ = left_out_names(__name__)


def default_cuda_generator(device_id: int) -> Generator:
    """The one generator."""
    return Generator(CUDAPlace(device_id))


def default_custom_device_generator(place: Place) -> Generator:
    """The one generator."""
    return Generator(place)


def device_memory_stat_current_value(stat_type: str, device_id: int) -> int:
    """The bytes that are "Allocated" or "Reserved" on that accelerator."""
    return _memory._bytes(device_id, stat_type.lower())


def device_memory_stat_peak_value(stat_type: str, device_id: int) -> int:
    """Their peak."""
    return _memory._bytes(device_id, f"max_{stat_type.lower()}")


def is_float16_supported(place: Place) -> bool:
    """Whether ops take half dtypes there, which they do in every place."""
    return bool(place_of(place))


is_bfloat16_supported = is_float16_supported

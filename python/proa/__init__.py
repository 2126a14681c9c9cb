"""proa: PaddlePaddle's API, on generated kernels."""

import math
from typing import TYPE_CHECKING

from proa import _modules, version
from proa._core import Tensor
from proa._types import Size, dtype
from proa.autograd.engine import grad
from proa.autograd.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from proa.device import (
    device_guard,
    get_cudnn_version,
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from proa.device.place import CPUPlace, CUDAPinnedPlace, CUDAPlace, CustomPlace, IPUPlace, XPUPlace
from proa.framework.dtype import finfo, get_default_dtype, iinfo, set_default_dtype
from proa.framework.random import (
    Generator,
    get_cuda_rng_state,
    get_rng_state,
    seed,
    set_cuda_rng_state,
    set_rng_state,
)
from proa.framework.settings import (
    disable_signal_handler,
    disable_static,
    enable_static,
    get_flags,
    get_num_threads,
    in_dynamic_mode,
    set_flags,
    set_num_threads,
)
from proa.tensor import *
from proa_launcher.alias import install_alias

if TYPE_CHECKING:
    from proa._stubs.top import *
    from proa.amp import (
        autocast,
        get_autocast_cpu_dtype,
        get_autocast_dtype,
        get_autocast_gpu_dtype,
        is_autocast_enabled,
    )
    from proa.base import core
    from proa.common_ops_import import check_shape
    from proa.compat.proxy import disable_compat, enable_compat
    from proa.distributed.parallel import DataParallel
    from proa.framework.io import load, save
    from proa.hapi import Model, flops, summary
    from proa.nn.initializer import LazyGuard
    from proa.nn.param_attr import ParamAttr
    from proa.nn.parameter import create_parameter
    from proa.reader import batch

__version__ = version.full_version
__git_commit__ = version.commit
manual_seed = seed

bool = dtype.BOOL
uint8 = dtype.UINT8
uint16 = dtype.UINT16
uint32 = dtype.UINT32
uint64 = dtype.UINT64
int8 = dtype.INT8
int16 = short = dtype.INT16
int32 = int = dtype.INT32
int64 = long = dtype.INT64
float16 = half = dtype.FLOAT16
bfloat16 = dtype.BFLOAT16
float32 = float = dtype.FLOAT32
float64 = double = dtype.FLOAT64
complex64 = cfloat = dtype.COMPLEX64
complex128 = cdouble = dtype.COMPLEX128
float8_e4m3fn = dtype.FLOAT8_E4M3FN
float8_e5m2 = dtype.FLOAT8_E5M2
pstring = dtype.PSTRING
raw = dtype.UNDEFINED

e, pi, inf, nan = math.e, math.pi, math.inf, math.nan
newaxis = None

__getattr__ = _modules.lazy_names(
    __name__,
    {
        "Model": "proa.hapi",
        "flops": "proa.hapi",
        "summary": "proa.hapi",
        "core": "proa.base",
        "batch": "proa.reader",
        "autocast": "proa.amp",
        "get_autocast_cpu_dtype": "proa.amp",
        "get_autocast_dtype": "proa.amp",
        "get_autocast_gpu_dtype": "proa.amp",
        "is_autocast_enabled": "proa.amp",
        "check_shape": "proa.common_ops_import",
        "disable_compat": "proa.compat.proxy",
        "enable_compat": "proa.compat.proxy",
        "load": "proa.framework.io",
        "save": "proa.framework.io",
        "DataParallel": "proa.distributed.parallel",
        "LazyGuard": "proa.nn.initializer",
        "ParamAttr": "proa.nn.param_attr",
        "create_parameter": "proa.nn.parameter",
    },
)

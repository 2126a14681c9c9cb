"""Paddle's lower layer, as far as programs reach into it."""

from proa import get_flags, set_flags
from proa._modules import lazy_names
from proa.base import core, data_feeder, dygraph, framework
from proa.base.core import (
    CPUPlace,
    CUDAPinnedPlace,
    CUDAPlace,
    CustomPlace,
    DenseTensor,
    IPUPlace,
    Tensor,
    XPUPlace,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
)
from proa.base.dygraph import enable_dygraph
from proa.base.framework import cpu_places, in_dygraph_mode
from proa.base.lod_tensor import create_lod_tensor, create_random_int_lodtensor
from proa.utils import unique_name

libpaddle = core
__getattr__ = lazy_names(
    __name__,
    {
        "ParamAttr": "proa.nn.param_attr",
        **dict.fromkeys(
            [
                "Executor",
                "Program",
                "default_main_program",
                "default_startup_program",
                "global_scope",
                "program_guard",
                "scope_guard",
            ],
            "proa.static",
        ),
    },
)

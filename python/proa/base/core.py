"""The names that Paddle's own extension has."""

from types import SimpleNamespace

from proa._core import Tensor
from proa._types import dtype as DataType
from proa.device import is_compiled_with_cuda, is_compiled_with_rocm, is_compiled_with_xpu
from proa.device.place import CPUPlace, CUDAPinnedPlace, CUDAPlace, Place
from proa.framework.random import Generator, GeneratorState
from proa.framework.random import Generator as default_cpu_generator
from proa.framework.settings import set_num_threads
from proa.tensor.dense import DenseTensor
from proa.tensor.dense import DenseTensor as LoDTensor

eager = SimpleNamespace(Tensor=Tensor)

__all__ = [
    "CPUPlace",
    "CUDAPinnedPlace",
    "CUDAPlace",
    "DataType",
    "DenseTensor",
    "Generator",
    "GeneratorState",
    "LoDTensor",
    "Place",
    "default_cpu_generator",
    "eager",
    "is_compiled_with_cuda",
    "is_compiled_with_rocm",
    "is_compiled_with_xpu",
    "set_num_threads",
]

"""Functions with PyTorch's meaning, where Paddle's own differs."""

from typing import TYPE_CHECKING

from proa._core import Tensor
from proa._modules import expose_ops, lazy_names
from proa.compat.proxy import disable_compat as disable_torch_proxy
from proa.compat.proxy import enable_compat as enable_torch_proxy
from proa.compat.proxy import use_torch_proxy_guard
from proa.framework.random import Generator

if TYPE_CHECKING:
    from proa._stubs.compat import *

__all__: list[str]
expose_ops(__name__)
__getattr__ = lazy_names(__name__)
__all__ += ["equal", "seed"]


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the two have the same shape and values."""
    if input.dtype != other.dtype:
        exact = "complex128" if input.is_complex() or other.is_complex() else "float64"
        input, other = input.astype(exact), other.astype(exact)
    return bool(input.equal_all(other))


def seed() -> int:
    """Starts the random numbers from a seed that the system makes up, and returns it."""
    return Generator().seed()

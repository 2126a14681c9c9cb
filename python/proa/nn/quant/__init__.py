"""Dense layers whose weights are stored as small integers."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops, lazy_names

if TYPE_CHECKING:
    from proa._stubs.nn_quant import *

expose_ops(__name__)
__getattr__ = lazy_names(__name__)


def _get_arch_info() -> int:
    """The GPU generation whose layout weights must have. 0 says that any will do."""
    return 0

"""Linear algebra."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops, left_out_names

if TYPE_CHECKING:
    from proa._stubs.linalg import *  # noqa: F403

expose_ops(__name__)
__getattr__ = left_out_names(__name__)

"""Fused ops."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.incubate_nn_functional import *

expose_ops(__name__)

"""The layers of `nn` as functions."""

from typing import TYPE_CHECKING

from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.nn_functional import *

expose_ops(__name__)

"""The layers of `nn` as functions."""

from typing import TYPE_CHECKING

from proa._modules import add_families, expose_ops

if TYPE_CHECKING:
    from proa._stubs.nn_functional import *

expose_ops(__name__)
add_families(__name__, "activation", "common", "conv", "input", "loss", "norm", "pooling", "vision")

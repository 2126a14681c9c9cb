"""Fused layers and ops."""

from proa._modules import lazy_names

from .layer.fused_dropout_add import FusedDropoutAdd
from .layer.fused_linear import FusedLinear

__getattr__ = lazy_names(__name__)

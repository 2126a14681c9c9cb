"""Fused layers and ops."""

from proa._modules import lazy_names

__getattr__ = lazy_names(__name__)

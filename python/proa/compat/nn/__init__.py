"""Layers with PyTorch's arguments and layouts."""

from . import functional
from .basic import AvgPool1D, AvgPool2D, AvgPool3D, Linear, Softmax, Unfold
from .transformer import MultiheadAttention

AvgPool1d, AvgPool2d, AvgPool3d = AvgPool1D, AvgPool2D, AvgPool3D

__all__ = [
    "AvgPool1D",
    "AvgPool1d",
    "AvgPool2D",
    "AvgPool2d",
    "AvgPool3D",
    "AvgPool3d",
    "Linear",
    "MultiheadAttention",
    "Softmax",
    "Unfold",
]

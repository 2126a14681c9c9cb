"""Neural networks: layers, their parameters, and the functions behind them."""

from proa._modules import lazy_names

from . import functional, init, initializer, utils
from .clip import ClipGradByGlobalNorm, ClipGradByNorm, ClipGradByValue
from .decode import BeamSearchDecoder, dynamic_decode
from .layer import *
from .parameter import Parameter
from .utils import spectral_norm

# PyTorch's names.
Module, ModuleDict, ModuleList = Layer, LayerDict, LayerList
SiLU, HuberLoss = Silu, SmoothL1Loss
Conv1d, Conv2d, Conv3d = Conv1D, Conv2D, Conv3D
LPPool1d, LPPool2d = LPPool1D, LPPool2D
AdaptiveAvgPool1d, AdaptiveMaxPool1d = AdaptiveAvgPool1D, AdaptiveMaxPool1D
AdaptiveAvgPool2d, AdaptiveMaxPool2d = AdaptiveAvgPool2D, AdaptiveMaxPool2D
AdaptiveAvgPool3d, AdaptiveMaxPool3d = AdaptiveAvgPool3D, AdaptiveMaxPool3D
CircularPad1d, CircularPad2d, CircularPad3d = CircularPad1D, CircularPad2D, CircularPad3D
ConstantPad1d, ConstantPad2d, ConstantPad3d = ConstantPad1D, ConstantPad2D, ConstantPad3D
ReflectionPad1d, ReplicationPad1d = ReflectionPad1D, ReplicationPad1D
ReflectionPad2d, ReplicationPad2d = ReflectionPad2D, ReplicationPad2D
ReflectionPad3d, ReplicationPad3d = ReflectionPad3D, ReplicationPad3D
UpsamplingBilinear2d, UpsamplingNearest2d = UpsamplingBilinear2D, UpsamplingNearest2D
ZeroPad1d, ZeroPad2d, ZeroPad3d = ZeroPad1D, ZeroPad2D, ZeroPad3D
__getattr__ = lazy_names(__name__)

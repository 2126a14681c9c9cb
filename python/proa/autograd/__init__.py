"""Gradients: running the tape backwards, and adding one's own steps to it."""

from proa._modules import lazy_names
from proa.autograd.autograd import hessian, jacobian
from proa.autograd.engine import backward, grad, saved_tensors_hooks
from proa.autograd.mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from proa.autograd.py_layer import PyLayer, PyLayerContext

Function = PyLayer

__all__ = [
    "Function",
    "PyLayer",
    "PyLayerContext",
    "backward",
    "enable_grad",
    "grad",
    "hessian",
    "is_grad_enabled",
    "jacobian",
    "no_grad",
    "saved_tensors_hooks",
    "set_grad_enabled",
]
__getattr__ = lazy_names(__name__)

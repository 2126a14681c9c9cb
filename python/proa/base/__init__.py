"""Paddle's lower layer, as far as programs reach into it."""

from proa.base import core, framework
from proa.device.place import CPUPlace, CUDAPlace

__all__ = ["CPUPlace", "CUDAPlace", "core", "framework"]

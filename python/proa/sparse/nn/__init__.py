"""Layers on sparse tensors."""

from proa.sparse.nn import functional as functional
from proa.sparse.nn.layer import *

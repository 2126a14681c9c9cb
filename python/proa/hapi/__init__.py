"""The high-level API: `Model` with its callbacks, `summary` and `flops`."""

from proa.hapi import callbacks
from proa.hapi.dynamic_flops import flops
from proa.hapi.model import Model
from proa.hapi.model_summary import summary

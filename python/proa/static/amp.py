"""Marks for mixed precision in static programs."""

from contextlib import AbstractContextManager

from proa._modules import left_out_names
from proa.static.extras import name_scope

__getattr__ = left_out_names(__name__)


def fp16_guard() -> AbstractContextManager[None]:
    """Marks the ops that `decorate` may run in float16. Without that, they keep their dtypes."""
    return name_scope("__use_fp16__")

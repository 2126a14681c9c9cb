"""The ops as model files name them, and those that only proa's own Python calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import proa
from proa._modules import expose_ops

if TYPE_CHECKING:
    from proa._stubs.c_ops import *  # noqa: F403

expose_ops(__name__)


def assign_value_(
    output: proa.Tensor,
    shape: Sequence[int],
    dtype: object,
    values: Sequence[complex],
    place: object = None,
) -> proa.Tensor:
    """Makes `output` a tensor of `shape` that holds the flat list `values`."""
    return proa.assign(proa.to_tensor(values, dtype, place).reshape(shape), output)

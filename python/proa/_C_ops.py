"""The ops as model files name them, and those that only proa's own Python calls."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import TYPE_CHECKING

import proa
from proa._modules import expose_ops, ops_under

if TYPE_CHECKING:
    from proa._stubs.c_ops import *  # noqa: F403

expose_ops(__name__)


def assign_value_(
    output: proa.Tensor,
    shape: Sequence[int],
    dtype: object,
    values: Sequence[builtins.complex],
    place: object = None,
) -> proa.Tensor:
    """Makes `output` a tensor of `shape` that holds the flat list `values`."""
    return proa.assign(proa.to_tensor(values, dtype, place).reshape(shape), output)


def distribute_fpn_proposals(
    *arguments: object, **keywords: object
) -> tuple[list[proa.Tensor], list[proa.Tensor], proa.Tensor]:
    """Each level's boxes, each level's counts by image, and where each box now stands."""
    *by_level, restore = ops_under("_C_ops")["distribute_fpn_proposals"](*arguments, **keywords)
    levels = len(by_level) // 2
    return by_level[:levels], by_level[levels:], restore

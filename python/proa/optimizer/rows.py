"""Updates only those rows of a table that have a gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import proa
from proa import Tensor, _C_ops, _core

#: Distinct ids, and a row of the gradient for each.
Rows = tuple[Tensor, Tensor]


def looked_up_rows(param: Tensor) -> Rows | None:
    """What sparse lookups have left, if nothing has made the whole gradient yet."""
    if not (parts := _core.gradient_rows(param)):
        return None
    ids, places = proa.unique(proa.concat(parts[::2]), return_inverse=True)
    total = proa.zeros([len(ids), param.shape[1]], param.dtype, device=param.place)
    _C_ops.accumulate_rows(total, places, proa.concat(parts[1::2]))
    return ids, total


def nonzero_rows(grad: Tensor) -> Rows:
    ids = (grad != 0).any(1).nonzero().flatten()
    return ids, grad[ids]


def update_rows(op: Callable[..., None], param: Tensor, rows: Rows, *others: Any) -> None:
    """Runs an optimizer's `op` on those rows of `param` and of each table among its state."""
    ids, grad = rows
    tables = {
        each: each[ids] for each in (param, *others) if isinstance(each, Tensor) and each.ndim == 2
    }
    op(tables[param], grad, *[tables.get(each, each) for each in others])
    for table, part in tables.items():
        table[ids] = part

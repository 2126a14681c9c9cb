"""Marks for functions that `to_static` need not convert."""

from typing import Any

from proa.jit.convert import not_to_static


def unified(fn: Any = None, *, for_sot: bool = True, for_ast: bool = True) -> Any:
    """Says that a function works on tensors and on variables as it is."""
    mark = not_to_static if for_ast else lambda function: function
    return mark if fn is None else mark(fn)

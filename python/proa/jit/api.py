"""Declaring a variable's shape, and the settings of `to_static`'s logs."""

from __future__ import annotations

from collections.abc import Sequence

from proa import Tensor, _core


def set_dynamic_shape(variable: Tensor, shape_list: Sequence[int | None]) -> None:
    """Declares which sizes of a variable are free. A tensor stays as it is."""
    if _core.is_symbolic(variable):
        shape = [-1 if size is None else size for size in shape_list]
        _core.open_graph().retype(variable, variable.dtype, shape)


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Chooses how much `to_static` logs. Here it logs nothing at any level."""


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Chooses which of Paddle's passes logs its code. proa has none of them."""

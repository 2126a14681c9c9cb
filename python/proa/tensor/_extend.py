"""Adds functions that are written in Python to the class Tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from proa._core import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])


def method(function: Function) -> Function:
    """Makes `function` a method of the same name."""
    setattr(Tensor, function.__name__, function)
    return function


def attribute(getter: Callable[[Tensor], Any], setter: Callable[..., Any] | None = None) -> None:
    """Makes `getter` a property of the same name."""
    setattr(Tensor, getter.__name__, property(getter, setter))


def alias(name: str, *others: str) -> None:
    for other in others:
        setattr(Tensor, other, getattr(Tensor, name))

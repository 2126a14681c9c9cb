"""Tensors as text, in Paddle's layout."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from proa._core import Tensor
from proa._types import dtype_name
from proa.framework.settings import capturing
from proa.tensor._extend import method

_INDENT = len("Tensor(")

_options: dict[str, int] = {
    "precision": 8,
    "threshold": 1000,
    "edgeitems": 3,
    "sci_mode": False,
    "linewidth": 80,
}


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Sets how tensors print. Past `threshold` elements, an axis shows `edgeitems` at each end."""
    values = precision, threshold, edgeitems, sci_mode, linewidth
    for name, value in zip(_options, values, strict=True):
        if value is None:
            continue
        if not isinstance(value, int):
            raise TypeError(f"set_printoptions: {name} must be an integer, got {value!r}")
        if value < 0:
            raise ValueError(f"set_printoptions: {name} must not be negative, got {value}")
        _options[name] = value


def _number_text(number: Any) -> str:
    precision = _options["precision"]
    if isinstance(number, complex):
        style = f".{precision}{'e' if _options['sci_mode'] else 'f'}"
        return f"({number.real:{style}}{number.imag:+{style}}j)"
    if not isinstance(number, float) or math.isnan(number):
        return str(number)
    if _options["sci_mode"]:
        return f"{number:.{precision}e}"
    return f"{number:.0f}." if math.isinf(number) or number % 1 == 0 else f"{number:.{precision}f}"


def _shown(x: Tensor, edge: int) -> Any:
    """Nested lists of the numbers to print, with ... for those left out."""
    if all(size <= 2 * edge for size in x.shape):
        return x.tolist()
    count = len(x)
    rows = range(count) if count <= 2 * edge else [*range(edge), ..., *range(count - edge, count)]
    return [... if row is ... else _shown(x[row], edge) for row in rows]


def _numbers(items: Any) -> Iterator[Any]:
    if isinstance(items, list):
        for item in items:
            yield from _numbers(item)
    elif items is not ...:
        yield items


def _layout(items: Any, rank: int, indent: int, width: int, signed: bool) -> str:
    if items is ...:
        return "..."
    if rank == 0:
        text = _number_text(items)
        return (" " * (signed and len(text) < width and not items.real < 0) + text).ljust(width)
    parts = [_layout(item, rank - 1, indent + 1, width, signed) for item in items]
    if rank == 1:
        per_line = max(1, (_options["linewidth"] - indent) // (width + 2))
        parts = [", ".join(parts[at : at + per_line]) for at in range(0, len(parts), per_line)]
    return "[" + ("," + "\n" * max(rank - 1, 1) + " " * (indent + 1)).join(parts) + "]"


@capturing(None)
def elements_text(x: Tensor, indent: int = _INDENT) -> str:
    if x._numel() == 0 and math.prod(x.shape[: x.shape.index(0)]) > _options["threshold"]:
        return "[]"
    if x.size <= _options["threshold"]:
        x = x.detach().cpu()  # One transfer, where a larger tensor takes one for each row shown.
    edges = _shown(x.detach(), _options["edgeitems"])
    items = edges if x.size > _options["threshold"] else x.tolist()
    # Paddle fits the columns to the edges, even when it shows everything.
    numbers = list(_numbers(edges))
    width = max((len(_number_text(number)) for number in numbers), default=0)
    signed = any(number.real < 0 for number in numbers)
    return _layout(items, x.ndim, indent, width, signed)


@method
def __repr__(self: Tensor) -> str:
    return (
        f"Tensor(shape={list(self.shape)}, dtype={dtype_name(self.dtype)}, place={self.place}, "
        f"stop_gradient={self.stop_gradient},\n{' ' * _INDENT}{elements_text(self)})"
    )


@method
def __format__(self: Tensor, spec: str) -> str:
    """A 0-d tensor formats as its number does, and so does any one element if there is a spec."""
    if self.ndim == 0 or (spec and self._numel() == 1):
        return format(self.item(), spec)
    return object.__format__(self, spec)

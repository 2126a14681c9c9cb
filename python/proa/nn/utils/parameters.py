"""Many parameters, or their gradients, taken as one vector."""

from __future__ import annotations

import math
from collections.abc import Iterable

import proa
from proa import Tensor


def _with_gradients(parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return [each for each in listed if each.grad is not None]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down to a joint norm of `max_norm`, and returns the norm they had."""
    if norm_type not in (0, 1, 2, math.inf):
        raise ValueError(f"clip_grad_norm_: norm_type must be 0, 1, 2 or inf, got {norm_type!r}")
    parameters = _with_gradients(parameters)
    if not parameters:
        return proa.zeros([])
    with proa.no_grad():
        norms = [proa.linalg.norm(each.grad.flatten(), norm_type) for each in parameters]
        total = proa.linalg.norm(proa.stack(norms), norm_type)
        if error_if_nonfinite and not total.isfinite():
            raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {total.item()}")
        factor = (max_norm / (total + 1e-6)).clip(max=1.0)
        for each in parameters:
            each.grad.multiply_(factor)
    return total


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Keeps every element of the gradients between `-clip_value` and `clip_value`."""
    with proa.no_grad():
        for each in _with_gradients(parameters):
            each.grad.clip_(-clip_value, clip_value)


def parameters_to_vector(parameters: Iterable[Tensor], name: str | None = None) -> Tensor:
    """A copy of the parameters, end to end, as a new leaf."""
    vector = proa.concat([each.detach().flatten() for each in parameters])
    vector.stop_gradient = False
    return vector


def vector_to_parameters(
    vec: Tensor, parameters: Iterable[Tensor], name: str | None = None
) -> None:
    """Copies the pieces of `vec` back into the parameters."""
    parameters = list(parameters)
    sizes = [int(each.size) for each in parameters]
    if vec.shape != [sum(sizes)]:
        raise ValueError(
            f"vector_to_parameters: vec must have shape {[sum(sizes)]}, got {list(vec.shape)}"
        )
    for each, piece in zip(parameters, vec.detach().split(sizes), strict=True):
        each.set_value(piece.reshape(each.shape))

"""The functions that run the tape backwards."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

from proa import _core
from proa._core import Tensor

Tensors = Tensor | Iterable[Tensor]
Seeds = Tensor | Iterable[Tensor | None] | None

#: Each is called when a pass over the tape ends, even by an error.
after_backward: list[Callable[[], None]] = []


class _Passes(threading.local):
    finishers: list[Callable[[], None]] | None = None


_passes = _Passes()


def finishers() -> list[Callable[[], None]] | None:
    """For a hook: what the outermost `backward` will call if it succeeds. None under `grad`."""
    return _passes.finishers


def _run_pass(function: Callable[..., Any], *arguments: Any) -> Any:
    outer = _passes.finishers
    own: list[Callable[[], None]] = []
    if function is _core.backward:
        _passes.finishers = own if outer is None else outer
    else:
        _passes.finishers = None
    try:
        result = function(*arguments)
        for finish in own:
            finish()
        return result
    finally:
        _passes.finishers = outer
        for callback in after_backward[::-1]:
            callback()


def _listed(where: str, given: Any, allow_none: bool = False) -> list[Any]:
    items = list(given) if isinstance(given, (list, tuple, set)) else [given]
    for item in items:
        if not isinstance(item, Tensor) and not (allow_none and item is None):
            raise TypeError(f"{where} must be a tensor or a list of tensors, got {item!r}")
        if item is not None and item.is_sparse():
            raise TypeError(f"{where} must be dense; pass the values() of a sparse tensor")
    return items


def _seeds(where: str, given: Seeds, outputs: list[Tensor]) -> list[Tensor | None]:
    seeds = [] if given is None else _listed(where, given, allow_none=True)
    if seeds and len(seeds) != len(outputs):
        raise AssertionError(f"{where} must have {len(outputs)} items, got {len(seeds)}")
    for seed, output in zip(seeds, outputs, strict=False):
        if seed is not None and seed.shape != output.shape:
            raise AssertionError(
                f"{where} must have shape {list(output.shape)}, got {list(seed.shape)}"
            )
    return seeds


def _refuse_dump(path: object) -> None:
    if path is not None:
        raise NotImplementedError(f"dump_backward_graph_path is not supported, got {path!r}")


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool = False,
    *,
    dump_backward_graph_path: None = None,
) -> None:
    """Adds the gradient of `tensors` to the `grad` of each leaf that they depend on.

    `grad_tensors` weighs their elements, and is all ones by default. The tape is freed on the way,
    unless `retain_graph` is set.
    """
    _refuse_dump(dump_backward_graph_path)
    outputs = _listed("backward: tensors", tensors)
    seeds = _seeds("backward: grad_tensors", grad_tensors, outputs)
    _run_pass(_core.backward, outputs, seeds, bool(retain_graph))


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool = False,
    no_grad_vars: Tensors | None = None,
    *,
    dump_backward_graph_path: None = None,
) -> list[Tensor]:
    """The gradient of `outputs` for each of `inputs`. No tensor's `grad` changes.

    With `create_graph` the results can be differentiated in turn. An input that the outputs do not
    depend on raises, or gives None with `allow_unused`. No gradient goes through `no_grad_vars`.

    >>> x = paddle.to_tensor(2.0, stop_gradient=False)
    >>> (slope,) = paddle.grad(x**3, x, create_graph=True)
    >>> slope.item(), paddle.grad(slope, x)[0].item()
    (12.0, 12.0)
    """
    _refuse_dump(dump_backward_graph_path)
    if not only_inputs:
        raise AssertionError("grad: only_inputs=False is not supported")
    results = _listed("grad: outputs", outputs)
    sources = _listed("grad: inputs", inputs)
    if len(set(map(id, sources))) < len(sources):
        raise RuntimeError("grad: inputs holds the same tensor twice")
    if _core.open_graph() is not None:
        from proa.static import backward

        return backward.gradients(
            results, sources, grad_outputs, no_grad_vars, create_graph=create_graph
        )
    gradients = _run_pass(
        _core.gradients,
        results,
        sources,
        _seeds("grad: grad_outputs", grad_outputs, results),
        [] if no_grad_vars is None else _listed("grad: no_grad_vars", no_grad_vars),
        bool(create_graph if retain_graph is None else retain_graph),
        bool(create_graph),
    )
    for index, gradient in enumerate(gradients):
        if gradient is None and not allow_unused:
            raise ValueError(
                f"grad: the outputs do not depend on input {index}, or it has stop_gradient set; "
                "pass allow_unused=True to get None for it"
            )
        if gradient is not None and create_graph:
            gradient.stop_gradient = False  # Even if it is a constant, as in Paddle.
    return gradients


class _Packers(threading.local):
    def __init__(self) -> None:
        self.stack: list[Callable[[Tensor], Callable[[], Tensor]] | None] = [None]


_packers = _Packers()


class saved_tensors_hooks:
    """Inside it, the tape holds `pack_hook(tensor)`, and backward reads `unpack_hook` of that."""

    def __init__(self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]):
        self.pack_hook = pack_hook
        self.unpack_hook = unpack_hook

    def _pack(self, tensor: Tensor) -> Callable[[], Tensor]:
        return functools.partial(self.unpack_hook, self.pack_hook(tensor))

    def __enter__(self) -> None:
        _packers.stack.append(self._pack)
        _core.set_packer(_packers.stack[-1])

    def __exit__(self, *error: object) -> None:
        _packers.stack.pop()
        _core.set_packer(_packers.stack[-1])

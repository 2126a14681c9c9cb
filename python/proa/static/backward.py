"""Gradients and training in programs: instructions that call the tape and the optimizer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa.framework.settings import capturing
from proa.static.capture import current_graph
from proa.static.program import Program, at_startup, default_main_program

Pairs = list[tuple[Tensor, Tensor]]


def _listed(caller: str, given: Any) -> list[Any]:
    items = (
        list(given) if isinstance(given, list | tuple | set) else [] if given is None else [given]
    )
    if not all(isinstance(x, Tensor | str | None) for x in items):
        raise TypeError(f"{caller}: takes variables or their names, got {given!r}")
    return [default_main_program().var(x) if isinstance(x, str) else x for x in items]


def gradients(
    targets: Any,
    inputs: Any,
    target_gradients: Any = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
    *,
    create_graph: bool = False,
) -> list[Any]:
    """The gradient of `targets` for each of `inputs`, or None where there can be none."""
    graph = current_graph("gradients")
    outputs, sources, seeds, constants = (
        _listed("gradients", given) for given in (targets, inputs, target_gradients, no_grad_set)
    )
    if seeds and len(seeds) != len(outputs):
        raise ValueError(f"gradients: {len(outputs)} targets need as many target_gradients")
    has_history = not all(y.stop_gradient for y in outputs)
    wanted = [x for x in sources if has_history and not x.stop_gradient]
    groups = outputs, wanted, [seed for seed in seeds if seed is not None], constants
    calls = graph.differentiations if isinstance(graph, Program) else []
    is_seeded, sizes, number = [s is not None for s in seeds], list(map(len, groups)), len(calls)

    def differentiate(given: list[Tensor]) -> list[Tensor]:
        rest = iter(given)
        ys, xs, weights, fixed = ([next(rest) for _ in range(size)] for size in sizes)
        weights = [weights.pop(0) if has else None for has in is_seeded]  # type: ignore[misc]
        # A later call may differentiate these gradients in turn.
        records = create_graph or number + 1 < len(calls)
        found = _core.gradients(ys, xs, weights, fixed, True, records)
        return [proa.zeros_like(x) if g is None else g for x, g in zip(xs, found, strict=True)]

    calls.append(None)
    results = {id(x): graph.like(x, stop_gradient=False) for x in wanted}
    operands = [x for group in groups for x in group]
    graph.call("gradients", differentiate, operands, [results[id(x)] for x in wanted], trains=True)
    return [results.get(id(x)) for x in sources]


def append_backward(
    loss: Tensor,
    parameter_list: Sequence[Tensor | str] | None = None,
    no_grad_set: Iterable[Tensor | str] | None = None,
    callbacks: None = None,
    checkpoints: Sequence[Tensor] | None = None,
    distop_context: None = None,
) -> Pairs:
    """Each trainable parameter that `loss` depends on, with its gradient, named NAME@GRAD."""
    program = current_graph("append_backward")
    if not isinstance(loss, Tensor) or not isinstance(program, Program):
        raise TypeError(f"append_backward: loss must be a static program's variable, got {loss!r}")
    if callbacks or distop_context:
        raise NotImplementedError("append_backward: callbacks and distop_context are not supported")
    reached = program.extract([], [loss]).parameters
    constants = _listed("append_backward", no_grad_set)
    usable = set(map(id, reached)) - set(map(id, constants))
    chosen = _listed("append_backward", parameter_list or program.all_parameters())
    chosen = [x for x in chosen if id(x) in usable]
    found = gradients(loss, chosen, no_grad_set=constants)
    pairs = [pair for pair in zip(chosen, found, strict=True) if pair[1] is not None]
    for parameter, gradient in pairs:
        gradient.name = f"{parameter.name}@GRAD"
        program.vars[gradient.name] = gradient
    return pairs


def append_step(
    optimizer: Any, pairs: Pairs, apply: Callable[[Any, Pairs], object] | None = None
) -> None:
    """Has the program take a step of `optimizer`, or call `apply`, each time that it runs."""
    program = current_graph("minimize")
    if not isinstance(program, Program):
        raise NotImplementedError("an optimizer cannot step inside to_static(full_graph=True)")
    parameters = [parameter for parameter, _ in pairs]
    if not optimizer._all_parameters():
        optimizer._parameter_list += parameters
    with capturing(None):
        optimizer._make_state(parameters)

    def restart() -> None:
        optimizer._forget_state()
        optimizer._make_state(parameters)

    def step(given: list[Tensor]) -> None:
        (apply or type(optimizer).apply_gradients)(
            optimizer, list(zip(parameters, given, strict=True))
        )

    at_startup(restart, is_done=True)
    program.optimizers.append(optimizer)
    program.call(type(optimizer).__name__, step, [gradient for _, gradient in pairs], trains=True)

"""Trading time for memory: a function's values are not kept for backward, but computed again."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

import proa
from proa import Tensor, _core
from proa.autograd import PyLayer, saved_tensors_hooks
from proa.distributed.fleet.random import get_rng_state_tracker
from proa.framework.settings import casting
from proa.utils.nest import flatten, map_structure


def _random_states() -> tuple[Any, ...]:
    tracked = get_rng_state_tracker().get_states_tracker()
    return proa.get_rng_state(), tracked, np.random.get_state(), random.getstate()


@contextlib.contextmanager
def switch_rng_state_tracker(
    rng_state: Any, tracker: Any, numpy_state: Any = None, random_state: Any = None
) -> Iterator[None]:
    """Inside it, the generators of Paddle, fleet, NumPy and Python have these states."""

    def restore(*states: Any) -> None:
        setters: list[Any] = [proa.set_rng_state, get_rng_state_tracker().set_states_tracker]
        setters += [np.random.set_state, random.setstate]
        for setter, state in zip(setters, states, strict=True):
            if state is not None:
                setter(state)

    before = _random_states()
    try:
        restore(rng_state, tracker, numpy_state, random_state)
        yield
    finally:
        restore(*before)


def _tensors_in(nest: Any) -> list[Tensor]:
    return [leaf for leaf in flatten(nest) if isinstance(leaf, Tensor)]


def _with_tensors(nest: Any, tensors: Iterable[Any]) -> Any:
    supply = iter(tensors)
    return map_structure(lambda leaf: next(supply) if isinstance(leaf, Tensor) else leaf, nest)


def check_recompute_necessary(inputs: Any) -> None:
    """Paddle warns here if no input needs a gradient. proa then still finds the parameters'."""


class _Call:
    """A call, with all else that decides its results, but without its tensors."""

    def __init__(self, function: Callable[..., Any], arguments: Any, keeps_random: bool) -> None:
        tensors = _tensors_in(arguments)
        self.function = function
        self.arguments = _with_tensors(arguments, [proa.empty([0])] * len(tensors))
        self.stops = [x.stop_gradient for x in tensors]
        self.autocast = _core.autocast()
        self.random_states = _random_states() if keeps_random else None

    def again(self, values: Iterable[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """New leaves with these values, and the results that are recorded from them."""
        leaves = [x.detach().requires_grad_(not s) for x, s in zip(values, self.stops, strict=True)]
        with contextlib.ExitStack() as modes:
            modes.enter_context(proa.enable_grad())
            modes.enter_context(casting(self.autocast))
            if self.random_states:
                modes.enter_context(switch_rng_state_tracker(*self.random_states))
            # Copies, which the function may write to.
            args, kwargs = _with_tensors(self.arguments, [x.clone() for x in leaves])
            return leaves, _tensors_in(self.function(*args, **kwargs))


class _Reentrant(PyLayer):
    @staticmethod
    def forward(
        ctx: Any, call: _Call, run: Callable[[], list[Tensor]], anchor: Tensor, *tensors: Tensor
    ) -> Any:
        ctx.call = call
        ctx.save_for_backward(*(x.clone() for x in tensors))
        results = run()
        ctx.mark_non_differentiable(
            *(x for x in results if not (x.is_floating_point() or x.is_complex()))
        )
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        if proa.is_grad_enabled():
            raise RuntimeError("recompute: create_graph=True needs use_reentrant=False")
        leaves, results = ctx.call.again(ctx.saved_tensor())
        pairs = [(x, g) for x, g in zip(results, gradients, strict=True) if g is not None]
        # Not autograd.backward, which would tell DataParallel that the outer pass has ended.
        _core.backward([x for x, _ in pairs], [g for _, g in pairs], False)
        return [None, *(x.grad for x in leaves)]


def _reentrant(call: _Call, arguments: Any) -> Any:
    returned = []

    def run() -> list[Tensor]:
        returned.append(call.function(*arguments[0], **arguments[1]))
        return _tensors_in(returned)

    # It needs a gradient, so that parameters get theirs even if no argument does.
    anchor = proa.zeros([]).requires_grad_()
    results = _Reentrant.apply(call, run, anchor, *_tensors_in(arguments))
    return _with_tensors(returned.pop(), results)


def _with_hooks(call: _Call, arguments: Any) -> Any:
    with proa.no_grad():
        inputs = [x.clone() for x in _tensors_in(arguments)]
    count = 0
    remade: dict[int, Tensor] = {}

    def pack(tensor: Tensor) -> int:
        nonlocal count
        count += 1
        return count - 1

    def unpack(number: int) -> Tensor:
        if number not in remade:
            saved: list[Tensor] = []
            with saved_tensors_hooks(saved.append, lambda nothing: nothing):
                call.again(inputs)
            if len(saved) != count:
                raise RuntimeError(
                    f"recompute: the function saved {count} tensors at first, and {len(saved)} "
                    "when it ran again; it must do the same each time"
                )
            remade.update(enumerate(saved))
        return remade.pop(number)

    with saved_tensors_hooks(pack, unpack):
        return call.function(*arguments[0], **arguments[1])


def recompute(
    function: Callable[..., Any],
    *args: Any,
    preserve_rng_state: bool = True,
    use_reentrant: bool = True,
    offload_indices: Iterable[int] = (),
    **kwargs: Any,
) -> Any:
    """`function(*args, **kwargs)`, which keeps only its arguments, and runs again in backward.

    It does so in the same `auto_cast` mode and, with `preserve_rng_state`, on the same random
    numbers. With `use_reentrant` the first run is under `no_grad`, and the gradients come from a
    `backward()` of their own. Without, `paddle.grad` works too. Only the second of those can reach
    a tensor with a history that is not an argument. `offload_indices` is a hint, and moves nothing.
    """
    if not proa.is_grad_enabled() or _core.open_graph() is not None:
        return function(*args, **kwargs)
    call = _Call(function, (args, kwargs), preserve_rng_state)
    return (_reentrant if use_reentrant else _with_hooks)(call, (args, kwargs))


def recompute_sequential(
    ctx: Mapping[str, Any], functions: Iterable[Callable[..., Any]], *args: Any, **kwargs: Any
) -> Any:
    """Runs `functions` in turn, in `ctx["segments"]` parts. All but the last are recomputed."""
    steps, segments = list(functions), ctx.get("segments", 1)
    if not 1 <= segments <= len(steps):
        raise ValueError(
            f"recompute_sequential: segments must be from 1 to {len(steps)}, got {segments}"
        )

    def run(part: list[Callable[..., Any]], *values: Any) -> Any:
        return functools.reduce(lambda x, step: step(x), part[1:], part[0](*values))

    size = len(steps) // segments
    kwargs.setdefault("preserve_rng_state", ctx.get("preserve_rng_state", True))
    for start in range(0, size * (segments - 1), size):
        args = (recompute(functools.partial(run, steps[start : start + size]), *args, **kwargs),)
    return run(steps[size * (segments - 1) :], *args)

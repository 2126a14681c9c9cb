"""Functions that run before and after a layer's `forward`."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from proa import _core

if TYPE_CHECKING:
    from proa.nn.layer.layers import Layer

Hook: TypeAlias = Callable[..., Any]
Hooks: TypeAlias = OrderedDict[int, Any]

_hook_ids = itertools.count()


class _Entry(NamedTuple):
    """A hook with its options. One that has none is stored bare, as libraries expect."""

    hook: Hook
    with_kwargs: bool = False
    always_call: bool = False


class HookRemoveHelper:
    """Takes a hook off its layer again."""

    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        # An unpickled layer brings along the ids of another process.
        self._hook_id = next(each for each in _hook_ids if each not in hooks)

    def remove(self) -> None:
        self._hooks.pop(self._hook_id, None)


def add_hook(
    hooks: Hooks,
    hook: Hook,
    prepend: bool = False,
    with_kwargs: bool = False,
    always_call: bool = False,
) -> HookRemoveHelper:
    handle = HookRemoveHelper(hooks)
    has_options = with_kwargs or always_call
    hooks[handle._hook_id] = _Entry(hook, with_kwargs, always_call) if has_options else hook
    hooks.move_to_end(handle._hook_id, last=not prepend)
    return handle


def _entries(hooks: Hooks) -> list[_Entry]:
    return [each if isinstance(each, _Entry) else _Entry(each) for each in hooks.values()]


def call_with_hooks(layer: Layer, /, *inputs: Any, **kwargs: Any) -> Any:
    outputs = None
    remaining = _entries(layer._forward_post_hooks)

    def run_after(entry: _Entry) -> Any:
        if entry.with_kwargs:
            return entry.hook(layer, inputs, kwargs, outputs)
        return entry.hook(layer, inputs, outputs)

    try:
        for hook, with_kwargs, _ in _entries(layer._forward_pre_hooks):
            if with_kwargs:
                inputs, kwargs = hook(layer, inputs, kwargs) or (inputs, kwargs)
            elif (result := hook(layer, inputs)) is not None:
                inputs = result if isinstance(result, tuple) else (result,)
        outputs = _core.in_window(layer.forward, tuple(inputs), dict(kwargs))
        while remaining:
            if (result := run_after(remaining.pop(0))) is not None:
                outputs = result
        return outputs
    finally:
        for entry in remaining:
            if entry.always_call:
                run_after(entry)

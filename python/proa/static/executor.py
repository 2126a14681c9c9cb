"""Running static programs."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa._types import dtype_name
from proa.device.place import device_of, place_of, placed, rebind
from proa.framework.settings import capturing
from proa.static.program import Program, default_main_program
from proa.static.scope import Scope, global_scope
from proa.tensor.dense import DenseTensor
from proa.utils.nest import leaves, map_leaves

_MOST_FINISHED = 16


class BuildStrategy:
    """Takes any of Paddle's switches for its passes. proa always fuses what it can."""

    ReduceStrategy = enum.Enum("ReduceStrategy", ["AllReduce", "Reduce"])


class CompiledProgram:
    """Runs as the program itself does."""

    def __init__(self, program_or_graph: Program, build_strategy: BuildStrategy | None = None):
        if not isinstance(program_or_graph, Program):
            raise TypeError(f"CompiledProgram: takes a Program, got {program_or_graph!r}")
        self._program = program_or_graph


def _fed(variable: Any, value: Any, device: object) -> Tensor:
    dtype, shape = variable.spec.dtype, variable.spec.shape
    given = value._tensor if isinstance(value, DenseTensor) else value
    if isinstance(given, Tensor):
        x = placed(_core.whole_copy(given), device)
        _core.set_lod(x, _core.lod(given))
    else:
        x = _core.tensor_from(given, None if hasattr(given, "__array__") else dtype, device)
    fits = x.ndim == len(shape) and all(n in (-1, m) for n, m in zip(shape, x.shape, strict=True))
    if x.dtype != dtype or not fits:
        raise ValueError(
            f"Executor.run: {variable.name!r} is {dtype_name(dtype)} of shape "
            f"{list(shape)}, but is fed {dtype_name(x.dtype)} of shape {list(x.shape)}"
        )
    x.stop_gradient = variable.stop_gradient
    return x


def _take_up(state: Tensor, scope: Scope, device: Any) -> None:
    """One that shares the elements of another program's parameter follows them to the device."""
    owner = scope.vars[state.name] = getattr(state, "_owner", state)
    if _core.device_of(owner) is not device:
        rebind(owner, device)
    if owner is not state:
        state.data = owner


class Executor:
    """Runs programs on a place, to which it moves their parameters.

    >>> paddle.enable_static()
    >>> program = paddle.static.Program()
    >>> with paddle.static.program_guard(program):
    ...     total = paddle.static.data("x", [None], "int64").sum()
    >>> (result,) = paddle.static.Executor().run(program, {"x": np.arange(5)}, [total])
    >>> paddle.disable_static()
    >>> int(result)
    10
    """

    def __init__(self, place: object = None) -> None:
        self.place = place_of(place)

    @capturing(None)
    def run(
        self,
        program: Program | CompiledProgram | None = None,
        feed: Mapping[str, Any] | None = None,
        fetch_list: Any = None,
        feed_var_name: str = "feed",
        fetch_var_name: str = "fetch",
        scope: Scope | None = None,
        return_numpy: bool = True,
        use_program_cache: bool = False,
        use_prune: bool = False,
    ) -> list[Any]:
        """The values of `fetch_list`, which holds variables or their names.

        It also makes all the program's updates, unless `use_prune` is set.
        """
        program = program._program if isinstance(program, CompiledProgram) else program
        program = default_main_program() if program is None else program
        feed = feed[0] if isinstance(feed, list) and len(feed) == 1 else feed or {}
        if not isinstance(program, Program) or not isinstance(feed, Mapping):
            raise TypeError(f"Executor.run: takes a Program and a dict, got {program!r}, {feed!r}")
        wanted = [] if fetch_list is None else leaves(fetch_list)
        fetches = [program.var(x) if isinstance(x, str) else x for x in wanted]
        if not all(isinstance(x, Tensor) for x in fetches):
            raise TypeError(f"Executor.run: fetch_list must hold variables or names, got {wanted}")
        inputs = [x for x in program.vars.values() if getattr(x, "is_data", False)]
        fed = [x for x in inputs if x.name in feed]

        key = program.size(), use_prune, tuple(map(id, fed)), tuple(map(id, fetches))
        if key not in program.finished:
            if len(program.finished) == _MOST_FINISHED:
                program.finished.clear()
            # The lists keep the objects, whose ids are in the key.
            program.finished[key] = program.extract(fed, fetches, not use_prune), fed, fetches
        device = device_of(self.place)
        for x in program.finished[key][0].parameters:
            if x.persistable:
                _take_up(x, scope or global_scope(), device)
        values = [_fed(x, feed[x.name], device) for x in fed]
        try:
            with proa.set_grad_enabled(bool(program.differentiations)):
                results = program.finished[key][0].run(values, device)
        except ValueError as error:
            if len(fed) == len(inputs):
                raise
            missing = [x.name for x in inputs if x.name not in feed]
            raise ValueError(f"{error} (the feed lacks {missing})") from None
        return map_leaves(Tensor.numpy if return_numpy else _dense_copy, results)

    def close(self) -> None:
        """An executor holds nothing that needs releasing."""


def _dense_copy(x: Tensor) -> DenseTensor:
    copy = _core.whole_copy(x)
    _core.set_lod(copy, _core.lod(x))
    return copy.get_tensor()

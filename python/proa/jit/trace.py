"""Capturing a function or a layer as a program."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, NamedTuple

import numpy as np

import proa
from proa import _core
from proa._core import Tensor
from proa.framework.settings import capturing
from proa.jit.api import capture_log
from proa.jit.convert import converted
from proa.static.capture import Graph
from proa.static.control_flow import Conflict
from proa.static.input import InputSpec
from proa.tensor.sparse_tensor import map_parts
from proa.utils.nest import leaves, map_leaves, rebuilt

__all__ = ["Traced", "capture", "converted", "signature", "trace"]


class FunctionGraph(Graph):
    is_function = True

    def converted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return converted(function)


def array_as_tensor(value: Any) -> Any:
    return proa.to_tensor(value) if isinstance(value, np.ndarray) else value


def _map_tensors(function: Callable[[Tensor], Any], result: Any) -> Any:
    """Goes through a result, a dict in the order of its keys."""
    if isinstance(result, Conflict):
        result.refuse()
    if isinstance(result, dict):
        order = functools.partial(sorted, key=str)
        return rebuilt(result, [_map_tensors(function, result[k]) for k in order(result)], order)
    if isinstance(result, list | tuple):
        return rebuilt(result, [_map_tensors(function, item) for item in result])
    if dataclasses.is_dataclass(result) and not isinstance(result, type):
        other = copy.copy(result)
        vars(other).update(_map_tensors(function, vars(result)))
        return other
    return map_parts(function, result) if isinstance(result, Tensor) else result


class Traced(NamedTuple):
    program: Any
    #: What the function returned. Its tensors are the program's outputs.
    outputs: Any

    def run(self, arguments: Any) -> Any:
        inputs: list[Tensor] = []
        _map_tensors(inputs.append, [x for x in leaves(arguments) if isinstance(x, Tensor)])
        values = iter(self.program.run(inputs))
        return _map_tensors(lambda _: next(values), self.outputs)


def capture(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], for_export: bool
) -> Traced:
    """Calls `function` with a variable for each InputSpec, named by default after its parameter."""
    graph = FunctionGraph()
    graph.for_export = for_export
    inputs: dict[str, Tensor] = {}

    def declared(name: str, given: Any) -> Any:
        def variable(spec: Any) -> Any:
            if not isinstance(spec, InputSpec):
                return spec
            own = spec.name or (name if spec is given and name not in inputs else None)
            own = own or f"{name}_{len(inputs)}"
            if own in inputs:
                raise ValueError(f"input_spec has two inputs named {own!r}")
            dtype = spec.dtype or _core.default_dtype()
            inputs[own] = graph.variable(dtype, spec.shape, spec.stop_gradient)
            return inputs[own]

        return map_leaves(functools.partial(map_parts, variable), given)

    try:
        names = list(signature(getattr(function, "forward", function)).parameters)
    except ValueError:
        names = []
    args = [declared((names[n:] or names[-1:] or ["x"])[0], arg) for n, arg in enumerate(args)]
    kwargs = {name: declared(name, arg) for name, arg in kwargs.items()}
    outputs: list[Tensor] = []
    with capturing(graph):
        result = converted(function)(*args, **kwargs)
    title = getattr(function, "__qualname__", type(function).__name__)
    capture_log.write(1, lambda: f"captured {title} for {inputs}")
    capture_log.write(2, graph.text)
    _map_tensors(outputs.append, result)
    graph.note(outputs)
    named = [(f"fetch_name_{index}", x) for index, x in enumerate(outputs)]
    program = graph.extract(list(inputs.items()), named, not for_export)
    return Traced(program, result)


def trace(
    function: Any, input_spec: Sequence[Any] | None = None, for_export: bool = True
) -> Traced:
    """Captures a function or a layer. Specs default to those of `to_static`, or its last call."""
    known = getattr(function, "forward", function)
    specs = getattr(known, "input_spec", None) if input_spec is None else input_spec
    call: Any = getattr(known, "last_call", None) if specs is None else (specs, {})
    if call is None:
        raise ValueError("input_spec is needed for a function that to_static has not seen called")

    def as_spec(value: Any) -> Any:
        value = array_as_tensor(value)
        return InputSpec(value.shape, value.dtype) if isinstance(value, Tensor) else value

    with capturing(None), proa.enable_grad():
        args, kwargs = map_leaves(as_spec, call)
        return capture(function, args, kwargs, for_export)

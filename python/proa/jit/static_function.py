"""`to_static`, and the switches that go with it."""

from __future__ import annotations

import ast
import copy
import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from proa import _core
from proa._core import Tensor
from proa.jit import trace
from proa.jit.convert import converted_definition
from proa.nn import Layer
from proa.static.input import InputSpec
from proa.static.io import included
from proa.static.program import Program
from proa.tensor.sparse_tensor import SparseTensor, map_parts
from proa.utils.nest import map_leaves, rebuilt

_MOST_PROGRAMS = 32
_is_enabled = True


def enable_to_static(enable_to_static_bool: bool) -> None:
    """With False, the functions that `to_static` has wrapped run as plain Python."""
    global _is_enabled
    if not isinstance(enable_to_static_bool, bool):
        raise TypeError(f"enable_to_static: takes a bool, got {enable_to_static_bool!r}")
    _is_enabled = enable_to_static_bool


def _outline(value: Any) -> Any:
    return InputSpec(value.shape, value.dtype) if isinstance(value, Tensor) else value


def _fitted(value: Any, spec: Any) -> Any:
    """`value` with a spec for each tensor: the one given, if it fits."""
    if isinstance(value, SparseTensor):
        return map_parts(lambda x: _fitted(x, InputSpec([-1, *x.shape[1:]])), value)
    if isinstance(value, Tensor):
        own = InputSpec(value.shape, value.dtype, stop_gradient=value.stop_gradient)
        if isinstance(spec, InputSpec) and len(spec.shape) == value.ndim:
            pairs = zip(spec.shape, own.shape, strict=True)
            own.shape = tuple(-1 if declared < 0 else size for declared, size in pairs)
        return own
    if isinstance(value, dict):
        specs = spec if isinstance(spec, dict) else {}
        return rebuilt(value, [_fitted(item, specs.get(key)) for key, item in value.items()])
    if isinstance(value, list | tuple):
        specs = dict(enumerate(spec)) if isinstance(spec, list | tuple) else {}
        return rebuilt(value, [_fitted(item, specs.get(n)) for n, item in enumerate(value)])
    return value


def _key(value: Any) -> Any:
    """Equal for two sets of arguments that one program serves."""
    if isinstance(value, SparseTensor):
        return _key(value.__reduce__())
    if isinstance(value, list | tuple | dict):
        return type(value), *map(_key, value.items() if isinstance(value, dict) else value)
    if isinstance(value, Layer):
        return id(value), *(layer.training for layer in value.sublayers(include_self=True))
    return (type(value), value) if isinstance(value, Hashable) else id(value)


class ConcreteProgram(NamedTuple):
    """A function, as a static program that shares its parameters."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    parameters: list[Tensor]
    function: Callable[..., Any]
    main_program: Program
    startup_program: Program


class StaticFunction:
    """A function whose ops are fused. With `full_graph`, it is captured once and then replayed."""

    def __init__(self, function: Any, input_spec: Sequence[Any] | None, full_graph: bool) -> None:
        functools.update_wrapper(self, function, updated=())
        self.dygraph_function = function
        self.input_spec = input_spec
        self.full_graph = full_graph
        #: The arguments and keywords of the last call, with a spec for each tensor.
        self.last_call: tuple[Any, Any] | None = None
        self._traced: dict[Any, tuple[trace.Traced, Any]] = {}

    def __get__(self, instance: Any, owner: type | None = None) -> StaticFunction:
        if instance is None:
            return self
        bound = vars(instance).setdefault("_static_functions", {})
        if id(self) not in bound:
            method = types.MethodType(self.dygraph_function, instance)
            bound[id(self)] = StaticFunction(method, self.input_spec, self.full_graph)
        return bound[id(self)]

    def __deepcopy__(self, memo: dict[int, Any]) -> StaticFunction:
        function = copy.deepcopy(self.dygraph_function, memo)
        return StaticFunction(function, self.input_spec, self.full_graph)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self.dygraph_function
        if _core.open_graph() is not None:
            return trace.converted(function)(*args, **kwargs)
        if not _is_enabled:
            return function(*args, **kwargs)
        if not self.full_graph:
            if self.input_spec is None:
                self.last_call = map_leaves(_outline, (args, kwargs))
            return _core.in_window(function, args, kwargs)

        if kwargs:
            bound = trace.signature(function).bind(*args, **kwargs)
            args, kwargs = bound.args, bound.kwargs
        given = map_leaves(trace.array_as_tensor, (args, kwargs))
        self.last_call = specs = _fitted(given, [self.input_spec])
        owner = getattr(function, "__self__", None)
        key = _key((specs, owner, _core.grad_enabled(), _core.default_dtype(), _core.autocast()))
        if key not in self._traced:
            if len(self._traced) == _MOST_PROGRAMS:
                del self._traced[next(iter(self._traced))]
            # The specs keep the objects whose ids are in the key.
            self._traced[key] = trace.capture(function, specs[0], specs[1], False), specs
        return self._traced[key][0].run(given)

    @property
    def code(self) -> str:
        """The function's source, as it is converted for a capture."""
        node = converted_definition(self.dygraph_function.__code__)
        if node is None:
            raise OSError(f"to_static: {self.dygraph_function!r} has no source")
        return ast.unparse(node)

    def concrete_program_specify_input_spec(
        self, input_spec: Sequence[Any] | None = None
    ) -> ConcreteProgram:
        """Captures it for these specs, or else for its own or for its last call."""
        captured = trace.trace(self, input_spec, for_export=False).program
        specs = [InputSpec(*port) for port in _core.ports(captured)[0]]
        main, inputs, outputs = included(captured, specs)
        return ConcreteProgram(
            inputs, outputs, main.all_parameters(), self.dygraph_function, main, Program()
        )

    concrete_program = property(concrete_program_specify_input_spec)
    main_program = property(lambda self: self.concrete_program.main_program)
    inputs = property(lambda self: self.concrete_program.inputs)
    outputs = property(lambda self: self.concrete_program.outputs)

    def rollback(self) -> Callable[..., Any]:
        """The plain function, which its layer calls from now on."""
        function = self.dygraph_function
        if isinstance(owner := getattr(function, "__self__", None), Layer):
            setattr(owner, function.__name__, function)
        return function


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: object = None,
    backend: str | None = None,
    *,
    full_graph: bool | None = False,
    property: bool = False,
) -> Any:
    """Wraps a function, or a layer's `forward`, so that its ops are fused and it can be saved.

    Its Python runs on every call, unless `full_graph` is set. It is then captured once for each
    kind of arguments, with the sizes that `input_spec` leaves free, and its control flow on tensors
    becomes part of the program.

    >>> spec = paddle.static.InputSpec([None, 4], "float32")
    >>> model = paddle.jit.to_static(nn.Linear(4, 2), input_spec=[spec], full_graph=True)
    >>> model(paddle.ones([3, 4])).shape
    paddle.Size([3, 2])
    """
    if not isinstance(input_spec, list | tuple | None):
        raise TypeError(f"to_static: input_spec must be a list or a tuple, got {input_spec!r}")
    if property:
        raise NotImplementedError("to_static: property=True is not supported")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec, full_graph=full_graph)
    if not callable(function):
        raise TypeError(f"to_static: function must be callable, got {function!r}")
    if isinstance(function, Layer):
        function.forward = to_static(function.forward, input_spec, full_graph=full_graph)  # type: ignore[method-assign]
        return function
    if isinstance(function, StaticFunction):
        input_spec = function.input_spec if input_spec is None else input_spec
        function = function.dygraph_function
    return StaticFunction(function, input_spec, bool(full_graph))

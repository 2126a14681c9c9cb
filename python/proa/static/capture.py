"""Graphs that record op calls, and the variables that stand for tensors in them."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import proa
from proa import _C_ops, _core
from proa._core import ArrayAccess, Tensor
from proa._types import DTYPES, dtype_name
from proa.framework.settings import _user_line, capturing, in_declarative_mode

_numbers = itertools.count()
#: The variables whose names have been asked for, so that they can be fetched by them.
named_variables: weakref.WeakValueDictionary[str, Variable] = weakref.WeakValueDictionary()


def user_line() -> str:
    """With the file's name alone, since labels last in programs."""
    return os.path.basename(_user_line())


def _holds_variable(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(map(_holds_variable, data))
    return isinstance(data, Variable)


class Graph(_core.Capture):
    """While it is open, this thread's op calls are added to it, in place of being run."""

    #: Whether it stands for a function's body, where a free size is a variable and not -1.
    is_function = False
    #: Whether it is for a file, which cannot hold a call of Python.
    for_export = False

    def __init__(self, *original: Graph) -> None:
        super().__init__(*original)
        # A tensor's name and class last only as long as its object.
        self.kept: dict[int, Tensor] = original[0].kept if original else {}

    def note(self, tensors: Sequence[Tensor]) -> str:
        self.kept.update({id(x): x for x in tensors if not isinstance(x, Variable)})
        return user_line()

    def converted(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """What to call for a layer's `forward`."""
        return function

    def add_parameter(self, parameter: Tensor, initializer: Callable[..., Any]) -> Tensor:
        """Initialises a new parameter, and returns the one to use."""
        with capturing(None):
            initializer(parameter, None)
        return parameter

    def writes(self, state: Any, value: Any) -> bool:
        """Has the program write a variable into a tensor that outlives it, if those are given."""
        if not isinstance(state, Tensor) or isinstance(state, Variable):
            return False
        if isinstance(value, Variable):
            _C_ops.assign(value, state)
        return isinstance(value, Variable)

    def literal(self, data: Any, dtype: Any) -> Tensor:
        """`to_tensor`. Each run makes a copy, which it may write to."""
        if isinstance(data, Tensor):
            return data.detach().astype(dtype or data.dtype)
        if not _holds_variable(data):
            return _core.tensor_from(data, dtype).clone()
        items = [self.literal(item, dtype) for item in data]
        widest = max(items, key=lambda x: (x.is_complex(), x.is_floating_point(), x.itemsize))
        return proa.stack([item.astype(widest.dtype) for item in items])

    def variable(self, dtype: Any, shape: Sequence[int], stop_gradient: bool = True) -> Variable:
        """One that is yet to be assigned or fed."""
        x = self.declare(dtype, list(shape), False)
        Tensor.stop_gradient.__set__(x, stop_gradient)  # type: ignore[attr-defined]
        return x

    def like(self, x: Tensor, stop_gradient: bool = True) -> Variable:
        return self.variable(x.dtype, _core.declared_shape(x), stop_gradient)

    def call(
        self,
        name: str,
        function: Callable[[list[Tensor]], Any],
        operands: Sequence[Tensor],
        results: Sequence[Tensor] = (),
        trains: bool = False,
    ) -> None:
        """Has the program call `function` with the values of `operands`, for those of `results`."""
        label = f"{name} at {self.note(operands)}"
        call = function if results else lambda given: [function(given)][:0]
        self.call_host(call, operands, results, label, trains)

    def block(self, function: Callable[[], Any], *continued: Any) -> tuple[Any, Any]:
        """The result of `function`, and a block of the instructions that it adds."""
        self.open(*continued)
        try:
            result = function()
        finally:
            block = self.close()
        return result, block


def current_graph(caller: str) -> Graph:
    graph = _core.open_graph()
    if graph is None:
        raise RuntimeError(f"{caller} needs an open program; call paddle.enable_static() first")
    return graph


def _refusal(use: str) -> Callable[..., NoReturn]:
    def refuse(self: Variable, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{user_line()}: {use} needs a value, and {self!r} has one only when its program runs"
        )

    return refuse


class Variable(Tensor):
    """A tensor of a program. It has a dtype and a shape, and elements only when that runs."""

    is_data = is_parameter = False
    lod_level = 0
    #: For an input: what it must be fed, whatever the program then writes into it.
    spec: Any = None

    def __new__(
        cls,
        block: Graph,
        type: object = None,
        name: str | None = None,
        shape: Sequence[int | None] | None = None,
        dtype: Any = None,
        lod_level: int | None = None,
        capacity: None = None,
        persistable: bool | None = None,
        error_clip: None = None,
        stop_gradient: bool = False,
        is_data: bool = False,
        need_check_feed: bool = False,
        belong_to_optimizer: bool = False,
    ) -> Any:
        """An input of `block`, a tensor of zeros that lasts, or else one for `assign` to fill."""
        if type is not None and not str(type).endswith(("DENSE_TENSOR", "LOD_TENSOR")):
            raise NotImplementedError(f"Variable: type must be a dense tensor's, got {type}")
        if capacity is not None or error_clip is not None:
            raise NotImplementedError("Variable: capacity and error_clip are not supported")
        spec = proa.static.InputSpec(shape or [], dtype or _core.default_dtype())
        name = name or f"tmp_{next(_numbers)}"
        with capturing(block), proa.static.program_guard(block):
            if persistable:
                return proa.static.create_global_var(spec.shape, 0, spec.dtype, True, name=name)
            if is_data or need_check_feed:
                x = proa.static.data(name, spec.shape, spec.dtype, lod_level or 0)
            else:
                x = proa.zeros([max(size, 0) for size in spec.shape], spec.dtype)  # type: ignore[assignment]
                block.retype(x, spec.dtype, spec.shape)
                x.name = name
        Tensor.stop_gradient.__set__(x, stop_gradient)  # type: ignore[attr-defined]
        return x

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """`__new__` has made it."""

    __bool__ = _refusal("a Python condition")
    __int__ = __index__ = __float__ = __complex__ = _refusal("a Python number")
    __array__ = tolist = __dlpack__ = data_ptr = __reduce__ = _refusal("reading the elements")
    backward = _refusal("backward()")
    strides = offset = property(_refusal("a place in memory"))

    @property
    def shape(self) -> Any:  # type: ignore[override]
        """A free size is -1 in a static program, and a 0-d variable under `to_static`."""
        shape = _core.declared_shape(self)
        if -1 in shape and in_declarative_mode():
            sizes = proa.shape(self)
            shape[:] = [sizes[axis] if size < 0 else size for axis, size in enumerate(shape)]
        return shape

    @property
    def size(self) -> Any:
        return self._numel() if -1 in _core.declared_shape(self) else super().size

    def _numel(self) -> Any:
        return proa.numel(self) if -1 in _core.declared_shape(self) else super()._numel()

    @property
    def name(self) -> str:
        if "name" not in vars(self):
            self.name = f"tmp_{next(_numbers)}"
        return vars(self)["name"]

    @name.setter
    def name(self, name: str) -> None:
        vars(self)["name"] = name
        named_variables[name] = self

    @property
    def stop_gradient(self) -> bool:
        return super().stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stops: bool) -> None:
        Tensor.stop_gradient.__set__(self, stops)  # type: ignore[attr-defined]
        if not self.is_data:  # The executor sets it on what is fed.
            self._when_run("stop_gradient", lambda x: setattr(x, "stop_gradient", stops))

    def _when_run(self, name: str, change: Callable[[Tensor], object]) -> None:
        def apply(given: list[Tensor]) -> list[Tensor]:
            change(given[0])
            return given

        if (graph := _core.open_graph()) is not None:
            graph.call(name, apply, [self], [self])

    def register_hook(self, hook: Callable[[Tensor], Any]) -> None:
        self._when_run("register_hook", lambda x: x.stop_gradient or x.register_hook(hook))

    def detach(self) -> Tensor:
        with proa.no_grad():
            return self[...]

    def detach_(self) -> Tensor:
        self.stop_gradient = True
        return self

    def numpy(self) -> Any:
        """Under `to_static` the variable stands for its array."""
        return self if in_declarative_mode() else self.__array__()

    def item(self) -> Any:
        return self.reshape([])

    def __len__(self) -> int:
        if _core.declared_shape(self)[:1] == [-1]:
            _refusal("len()")(self)
        return super().__len__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        return self.clone()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={list(_core.declared_shape(self))}, "
            f"dtype={dtype_name(self.dtype)}, stop_gradient={self.stop_gradient})"
        )

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return repr(self)


def as_variable(value: Any, dtype: Any = None) -> Tensor:
    """A tensor itself, or a number as a 0-d one."""
    if isinstance(value, Tensor):
        return value
    own = "bool" if isinstance(value, bool) else "int64" if isinstance(value, int) else None
    return proa.full([], value, dtype or own)


def common_shape(first: Sequence[int], second: Sequence[int]) -> list[int]:
    """With -1 where the two differ. If their ranks do, the first counts."""
    if len(first) != len(second):
        return [-1] * len(first)
    return [a if a == b else -1 for a, b in zip(first, second, strict=True)]


class TensorArray(Variable):
    """A list of tensors whose length is known only when the program runs."""

    #: Whether its dtype and shape are yet those of its items.
    has_items = False

    @staticmethod
    def of(items: Sequence[Any], dtype: Any = DTYPES["float32"]) -> TensorArray:
        array = current_graph("create_array").declare(dtype, [], True)
        array.fill(items)
        return array

    def admit(self, item: Tensor) -> None:
        """Widens its type to that of an item, or of another array's items."""
        if isinstance(item, TensorArray) and not item.has_items:
            return
        shape = _core.declared_shape(item)
        if self.has_items:
            shape = common_shape(shape, _core.declared_shape(self))
        current_graph("an array").retype(self, item.dtype, shape)
        stops = self.stop_gradient and item.stop_gradient
        Tensor.stop_gradient.__set__(self, stops)  # type: ignore[attr-defined]
        self.has_items = True

    def _access(self, kind: Any, operands: Sequence[Any], result: Any) -> Any:
        graph, tensors = current_graph("an array"), list(map(as_variable, operands))
        graph.access(kind, tensors, result, f"array_{kind.name} at {graph.note(tensors)}")
        return result

    def fill(self, items: Sequence[Any]) -> None:
        tensors = list(map(as_variable, items))
        for item in tensors:
            self.admit(item)
        self._access(ArrayAccess.create, tensors, self)

    def length(self) -> Tensor:
        """Of shape [1]."""
        result = current_graph("an array").variable(DTYPES["int64"], [1])
        return self._access(ArrayAccess.length, [self], result)

    def __getitem__(self, index: Any) -> Any:
        graph = current_graph("an array")
        if not isinstance(index, slice):
            return self._access(
                ArrayAccess.read, [self, index], graph.like(self, self.stop_gradient)
            )
        if index.step is not None:
            raise NotImplementedError("a slice of an array of tensors cannot have a step")
        part = graph.declare(self.dtype, [], True)
        part.admit(self)
        start = 0 if index.start is None else index.start
        stop = self.length() if index.stop is None else index.stop
        return self._access(ArrayAccess.slice, [self, start, stop], part)

    def __setitem__(self, index: Any, value: Any) -> None:
        item = as_variable(value)
        self.admit(item)
        self._access(ArrayAccess.write, [self, index, item], self)

    def append(self, value: Any) -> None:
        self[self.length()] = value

    def pop(self, index: Any = -1) -> Tensor:
        item = self[index]
        self._access(ArrayAccess.remove, [self, index], self)
        return item

    __len__ = _refusal("len()")
    __iter__ = _refusal("a Python loop")

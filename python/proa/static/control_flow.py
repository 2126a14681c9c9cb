"""Branches and loops whose conditions are tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa.static.capture import (
    Graph,
    TensorArray,
    as_variable,
    common_shape,
    current_graph,
    user_line,
)
from proa.utils.nest import keys_of, leaves, map_leaves, rebuilt

#: The value of a name that is not bound.
UNBOUND: Any = object()
_NUMBERS = (bool, int, float)
_MOST_PASSES = 8


class Conflict:
    """Stands for two values that no one variable can hold. It is an error only if it is used."""

    def __init__(self, first: Any, second: Any) -> None:
        self.message = (
            f"{user_line()}: a value depends on a tensor's condition, but no variable can hold "
            f"both {first!r} and {second!r}"
        )

    def refuse(self, *args: Any) -> Any:
        raise TypeError(self.message)

    __getattr__ = __bool__ = __call__ = __iter__ = __len__ = __getitem__ = __eq__ = refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __str__ = refuse


def _is_listed(value: Any) -> bool:
    """Whether an array of tensors can stand for it."""
    if isinstance(value, list):
        return all(isinstance(item, (Tensor, *_NUMBERS)) for item in value)
    return isinstance(value, TensorArray)


class Slots:
    """The variables through which values leave a branch, or pass from turn to turn of a loop."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.made: dict[int, Any] = {}

    def _new(self, slot: Any) -> Any:
        self.made[id(slot)] = slot
        return slot

    def carrying(self, value: Any) -> Any:
        is_plain = isinstance(value, Tensor) and not isinstance(value, TensorArray)
        return self._new(self.graph.like(value, value.stop_gradient)) if is_plain else value

    def join(self, a: Any, b: Any) -> Any:
        """What stands for either: it has a slot wherever the two differ."""
        if a is b or isinstance(a, Conflict):
            return a
        if isinstance(b, Conflict):
            return b
        if b is UNBOUND and id(a) in self.made:
            return a
        if a is UNBOUND or b is UNBOUND:
            known = b if a is UNBOUND else a
            if isinstance(known, TensorArray):
                return self._array([], known)
            return map_leaves(self.carrying, self._new([known]))[0]
        keys = keys_of(a)
        if keys is not None and keys == keys_of(b):
            return rebuilt(a, [self.join(a[key], b[key]) for key in keys])
        if _is_listed(a) and _is_listed(b):
            return self._array(a, b)
        if not isinstance(a, Tensor) and type(a) is type(b) and (a == b) is True:
            return a
        if all(isinstance(x, (Tensor, *_NUMBERS)) and not _is_listed(x) for x in (a, b)):
            return self._tensor(a, b)
        return self._new(Conflict(a, b))

    def _array(self, a: Any, b: Any) -> TensorArray:
        slot = a if id(a) in self.made else self._new(self.graph.declare(proa.float32, [], True))
        for given in (a, b):
            for item in given if isinstance(given, list) else [given]:
                slot.admit(as_variable(item))
        return slot

    def _tensor(self, a: Any, b: Any) -> Any:
        tensors = [x for x in (a, b) if isinstance(x, Tensor)]
        if not tensors:
            tensors = [as_variable(max(a, b, key=lambda x: isinstance(x, float) - (x is bool(x))))]
        # A counter that starts as an integer may go on as a float.
        dtype = max(reversed(tensors), key=lambda x: x.is_floating_point()).dtype
        if any(x.dtype != dtype and x.ndim > 0 for x in tensors):
            return self._new(Conflict(a, b))
        if dtype in (proa.int32, proa.int64) and (isinstance(a, float) or isinstance(b, float)):
            dtype = _core.default_dtype()
        shapes = sorted(map(_core.declared_shape, tensors), key=len, reverse=True)
        shape = shapes[0] if not shapes[-1] else common_shape(shapes[0], shapes[-1])
        stops = all(x.stop_gradient for x in tensors)
        if id(a) in self.made and (a.dtype, _core.declared_shape(a)) == (dtype, shape):
            Tensor.stop_gradient.__set__(a, stops)  # type: ignore[attr-defined]
            return a
        return self._new(self.graph.variable(dtype, shape, stops))

    def store(self, slots: Any, values: Any) -> None:
        """Assigns all at once. A slot whose value is unbound gets zeros, which nothing reads."""
        targets, sources = [], []
        pending = [(slots, values)]
        while pending:
            slot, value = pending.pop()
            if (keys := keys_of(slot)) is not None:
                pending += [(slot[key], value if value is UNBOUND else value[key]) for key in keys]
            elif isinstance(slot, Tensor) and id(slot) in self.made and slot is not value:
                targets.append(slot)
                sources.append(self._fitted(slot, value))
        self.graph.note(sources)
        self.graph.assign(targets, sources)

    @staticmethod
    def _fitted(slot: Tensor, value: Any) -> Tensor:
        if isinstance(slot, TensorArray):
            if isinstance(value, TensorArray):
                return value
            array = TensorArray.of([] if value is UNBOUND else value, slot.dtype)
            array.admit(slot)
            return array
        shape = [1 if size < 0 else size for size in _core.declared_shape(slot)]
        if isinstance(value, Tensor):
            return value.astype(slot.dtype)
        return proa.full(shape, 0 if value is UNBOUND else value, slot.dtype)


def truth(value: Any) -> Tensor:
    """A bool tensor of one element."""
    x = as_variable(value)
    if isinstance(x, TensorArray):
        return x.length() > 0
    if any(size not in (-1, 1) for size in _core.declared_shape(x)):
        raise ValueError(f"{user_line()}: a condition must have one element, got {x!r}")
    return x.astype(proa.bool)


def branch(condition: Tensor, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Adds both functions to the open graph, and returns what stands for the result of either."""
    graph, test = current_graph("cond"), truth(condition)
    captured = [graph.block(then), graph.block(otherwise)]
    slots = Slots(graph)
    joined = slots.join(captured[0][0], captured[1][0])
    blocks = [
        graph.block(functools.partial(slots.store, joined, values), block)[1]
        for values, block in captured
    ]
    graph.branch(test, *blocks, f"if at {graph.note([test])}")
    return joined


def loop(test: Callable[[Any], Any], body: Callable[[Any], Any], state: Any) -> Any:
    """Adds `while test(state): state = body(state)`, and returns what stands for the last state.

    A turn may change a size, or make a tensor of a number. The body is then captured again.
    """
    graph = current_graph("while_loop")
    slots = Slots(graph)
    carried = map_leaves(slots.carrying, state)
    for _ in range(_MOST_PASSES):
        values, block = graph.block(functools.partial(body, map_leaves(lambda x: x, carried)))
        count = len(slots.made)
        carried = slots.join(carried, values)
        if len(slots.made) == count:
            break
    else:
        raise TypeError(f"{user_line()}: the loop's variables change their types at every turn")
    goes_on = graph.variable(proa.bool, [])

    def enter_turn(given: Any) -> None:
        slots.store(carried, given)
        graph.assign([goes_on], [truth(test(carried)).reshape([])])

    enter_turn(state)
    _, block = graph.block(lambda: enter_turn(values), block)
    graph.loop(goes_on, block, f"while at {user_line()}")
    return carried


def checked(result: Any) -> Any:
    for leaf in leaves(result):
        if isinstance(leaf, Conflict):
            leaf.refuse()
    return result


def _callable(caller: str, name: str, function: Any) -> Callable[[], Any]:
    if function is not None and not callable(function):
        raise TypeError(f"{caller}: {name} must be callable, got {type(function).__name__}")
    return function or (lambda: None)


def cond(
    pred: Any,
    true_fn: Callable[[], Any] | None = None,
    false_fn: Callable[[], Any] | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """`true_fn()` if `pred` holds, and otherwise `false_fn()`. Their results have one structure."""
    then, otherwise = _callable("cond", "true_fn", true_fn), _callable("cond", "false_fn", false_fn)
    if _core.open_graph() is None or not isinstance(pred, Tensor):
        return then() if pred else otherwise()
    return checked(branch(pred, then, otherwise))


def case(
    pred_fn_pairs: Sequence[tuple[Tensor, Callable[[], Any]]],
    default: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """Calls the function of the first pair that holds; or else `default`, or the last one."""
    if not isinstance(pred_fn_pairs, list | tuple) or not all(
        isinstance(pair, tuple) and len(pair) == 2 for pair in pred_fn_pairs
    ):
        raise TypeError(f"case: pred_fn_pairs must be a list of pairs, got {pred_fn_pairs!r}")
    pairs = list(pred_fn_pairs)
    chosen = _callable("case", "default", pairs.pop()[1] if default is None else default)
    for pred, function in reversed(pairs):
        chosen = functools.partial(cond, pred, function, chosen)
    return chosen()


def switch_case(
    branch_index: Tensor,
    branch_fns: Any,
    default: Callable[[], Any] | None = None,
    name: str | None = None,
) -> Any:
    """Calls the function with that index; or else `default`, or the one with the greatest."""
    if not isinstance(branch_index, Tensor) or not branch_index.is_integer():
        raise TypeError(
            f"switch_case: branch_index must be an integer tensor, got {branch_index!r}"
        )
    pairs = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    pairs = list(enumerate(pairs)) if all(map(callable, pairs)) else pairs
    if len(dict(pairs)) < len(pairs):
        raise ValueError("switch_case: branch_fns has an index twice")
    return case([(branch_index == index, function) for index, function in sorted(pairs)], default)


def while_loop(
    cond: Callable[..., Tensor],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> list[Any]:
    """While `cond(*loop_vars)` holds, replaces `loop_vars` with `body(*loop_vars)`."""
    if not callable(cond) or not callable(body) or not isinstance(loop_vars, list | tuple):
        raise TypeError("while_loop: takes two functions, and a list or a tuple")
    if not loop_vars:
        raise ValueError("while_loop: loop_vars is empty")

    def turn(state: list[Any]) -> list[Any]:
        result = body(*state)
        values = list(result) if isinstance(result, list | tuple) else [result]
        if len(values) != len(state):
            raise ValueError(f"while_loop: body must return {len(state)} values, got {len(values)}")
        return values

    state = list(loop_vars)
    if _core.open_graph() is not None:
        return checked(loop(lambda state: cond(*state), turn, state))
    while cond(*state):
        state = turn(state)
    return state

"""What converted code calls. Each does what Python would, unless its condition is a tensor."""

from __future__ import annotations

import builtins
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import proa
from proa import _core
from proa._core import Tensor
from proa.jit.convert import converted
from proa.static.capture import TensorArray, Variable, as_variable, current_graph, user_line
from proa.static.control_flow import UNBOUND, branch, checked, loop, truth
from proa.utils.nest import map_leaves

Body = Callable[..., Any]


def _is_captured(value: Any) -> bool:
    return isinstance(value, Tensor) and _core.open_graph() is not None


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNBOUND


class _State:
    """The names and attributes that some bodies may change."""

    def __init__(self, places: Sequence[str], *bodies: Any) -> None:
        cells: dict[str, Any] = {}
        for body in bodies:
            cells.update(zip(body.__code__.co_freevars, body.__closure__ or (), strict=True))
        self.places = []
        for name, _, attribute in (place.partition(".") for place in places):
            if name in cells and not attribute:
                self.places.append((cells[name], "cell_contents"))
            elif name in cells and name not in places and _contents(cells[name]) is not UNBOUND:
                self.places.append((_contents(cells[name]), attribute))
        self.first = self.get()

    def get(self) -> list[Any]:
        return [
            _contents(holder) if name == "cell_contents" else getattr(holder, name, UNBOUND)
            for holder, name in self.places
        ]

    def set(self, values: list[Any]) -> None:
        for (holder, name), old, new in zip(self.places, self.get(), values, strict=True):
            if new is not old:
                delattr(holder, name) if new is UNBOUND else setattr(holder, name, new)

    def after(self, body: Body, values: list[Any], *args: Any) -> list[Any]:
        """The state that `body` makes of `values`, whose lists and dicts it gets copies of."""
        self.set(map_leaves(lambda leaf: leaf, values))
        body(*args)
        return self.get()


def if_(test: Any, then: Body, otherwise: Body, places: Sequence[str]) -> None:
    if not _is_captured(test):
        return then() if test else otherwise()
    state = _State(places, then, otherwise)
    bodies = [functools.partial(state.after, body, state.first) for body in (then, otherwise)]
    state.set(branch(test, *bodies))


def check(test: Any, fail: Body, otherwise: Body, places: Sequence[str]) -> None:
    """An `if` that ends in `raise`. The program raises that error when it runs."""
    if not _is_captured(test):
        return fail() if test else otherwise()
    graph = current_graph("raise")
    try:
        graph.block(fail)
    except Exception as raised:
        error = raised.with_traceback(None)

    def raise_if(given: list[Tensor]) -> None:
        if given[0]:
            raise copy.copy(error)

    graph.call("raise", raise_if, [truth(test)])
    otherwise()


def choose(test: Any, then: Body, otherwise: Body) -> Any:
    if _is_captured(test):
        return branch(test, then, otherwise)
    return then() if test else otherwise()


def _logical(first: Any, second: Body, is_and: bool) -> Any:
    if not _is_captured(first):
        return second() if bool(first) == is_and else first
    known = truth(first).reshape([])
    bodies = [lambda: truth(_as_truth(second())).reshape([]), lambda: known]
    return branch(known, *(bodies if is_and else reversed(bodies)))


def _as_truth(value: Any) -> Any:
    return value if isinstance(value, Tensor) else bool(value)


and_ = functools.partial(_logical, is_and=True)
or_ = functools.partial(_logical, is_and=False)


def not_(value: Any) -> Any:
    return proa.logical_not(truth(value)) if _is_captured(value) else not value


def result(read: Body) -> Any:
    try:
        value = read()
    except NameError:
        return None
    return checked(value) if _core.open_graph() is not None else value


def while_(test: Body, stops: Body, body: Body, places: Sequence[str]) -> None:
    def goes_on() -> Any:
        return and_(not_(stops()), test)

    while not _is_captured(condition := goes_on()):
        if not condition:
            return
        body()
    state = _State(places, test, body)

    def holds(values: list[Any]) -> Any:
        state.set(values)
        return _as_truth(goes_on())

    state.set(loop(holds, functools.partial(state.after, body), state.first))


class _Steps:
    """What a loop goes through, when their count is a tensor."""

    def __init__(self, count: Any, item: Callable[[Any], Any]) -> None:
        self.count, self.item = count, item

    @staticmethod
    def of(items: Any) -> _Steps | None:
        if isinstance(items, Variable) and _is_captured(count := _len(items)):
            return _Steps(count, items.__getitem__)
        return items if isinstance(items, _Steps) else None

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"{user_line()}: only a for statement can loop a tensor's number of times")


def for_(items: Any, stops: Body, body: Body, places: Sequence[str]) -> None:
    steps = _Steps.of(items)
    for number, item in enumerate(items if steps is None else ()):
        if not _is_captured(stops()):
            body(item)
            if stops() is True:
                return
        elif isinstance(items, range):
            rest = items[number:]
            steps = _Steps(len(rest), lambda index, rest=rest: rest.start + index * rest.step)  # type: ignore[misc]
            break
        else:
            state = _State(places, body)
            turn = functools.partial(state.after, body, state.first, item)
            state.set(branch(stops(), state.get, turn))
    if steps is None:
        return
    state = _State(places, body)

    def holds(values: list[Any]) -> Any:
        state.set(values[1:])
        return (values[0] < steps.count) & as_variable(not_(stops()))

    def take_step(values: list[Any]) -> list[Any]:
        return [values[0] + 1, *state.after(body, values[1:], steps.item(values[0]))]

    state.set(loop(holds, take_step, [as_variable(0), *state.first])[1:])


# Built-in functions, for when a variable is among their arguments.


def _len(x: Any) -> Any:
    if isinstance(x, TensorArray):
        return x.length().reshape([])
    if isinstance(x, _Steps):
        return x.count
    is_free = isinstance(x, Variable) and _core.declared_shape(x)[:1] == [-1]
    return proa.shape(x)[0] if is_free else len(x)


def _range(*bounds: Any) -> _Steps:
    given = [x.reshape([]).astype("int64") if isinstance(x, Tensor) else x for x in bounds]
    start, stop, step = (0, *given, 1) if len(given) == 1 else (*given, 1)[:3]
    return _Steps(proa.clip(-as_variable((start - stop) // step), 0), lambda n: start + n * step)


def _enumerate(items: Any, start: int = 0) -> Any:
    steps = _Steps.of(items)
    if steps is None:
        return enumerate(items, start)
    return _Steps(steps.count, lambda index: (index + start, steps.item(index)))


def _reversed(items: Any) -> Any:
    steps = _Steps.of(items)
    if steps is None:
        return reversed(items)
    return _Steps(steps.count, lambda index: steps.item(steps.count - 1 - index))


def _zip(*sequences: Any, **options: Any) -> Any:
    each = [_Steps.of(items) for items in sequences]
    if not any(each):
        return zip(*sequences, **options)  # noqa: B905
    parts = [s or _Steps(len(x), x.__getitem__) for s, x in zip(each, sequences, strict=True)]
    count = functools.reduce(proa.minimum, [as_variable(part.count) for part in parts])
    return _Steps(count, lambda index: tuple(part.item(index) for part in parts))


def _print(*values: Any, **options: Any) -> None:
    places = [n for n, x in enumerate(values) if type(x) is Variable]

    def show(given: list[Tensor]) -> None:
        known = dict(zip(places, given, strict=True))
        print(*(known.get(n, value) for n, value in enumerate(values)), **options)

    current_graph("print").call("print", show, [values[n] for n in places])


def _extreme(plain: Body, pairwise: Body) -> Body:
    def extreme(*values: Any, **options: Any) -> Any:
        if len(values) == 1 or options:
            return plain(*values, **options)
        return functools.reduce(pairwise, map(as_variable, values))

    return extreme


_FOR_VARIABLES: dict[Any, Body] = {
    len: _len,
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    print: _print,
    bool: lambda x: truth(x).reshape([]),
    int: lambda x: x.reshape([]).astype("int64"),
    float: lambda x: x.reshape([]).astype(x.dtype if x.is_floating_point() else "float32"),
    max: _extreme(max, proa.maximum),
    min: _extreme(min, proa.minimum),
}


def _either(plain: Body, *args: Any, **kwargs: Any) -> Any:
    has_variable = any(_is_captured(arg) or isinstance(arg, _Steps) for arg in args)
    return (_FOR_VARIABLES[plain] if has_variable else plain)(*args, **kwargs)


def callee(function: Any) -> Any:
    is_builtin = getattr(function, "__module__", None) == builtins.__name__
    if is_builtin and any(function is plain for plain in _FOR_VARIABLES):
        return functools.partial(_either, function)
    return converted(function)

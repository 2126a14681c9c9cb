"""Checks and conversions of the arguments that layers are built from."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import proa
from proa import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type[Any])

# One integer for all axes, or one for each.
Sizes: TypeAlias = int | Sequence[int]
Padding: TypeAlias = str | Sizes | Sequence[Sequence[int]]


def aliases(**keywords: str) -> Callable[[Function], Function]:
    """Lets a function take PyTorch's keywords too: `@aliases(dim="axis")`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def renaming(*args: Any, **kwargs: Any) -> Any:
            for alias in keywords.keys() & kwargs.keys():
                if keywords[alias] in kwargs:
                    raise ValueError(
                        f"{function.__qualname__}: got both {keywords[alias]} and its alias {alias}"
                    )
                kwargs[keywords[alias]] = kwargs.pop(alias)
            return function(*args, **kwargs)

        return cast(Function, renaming)

    return decorate


def refuses(*keywords: str) -> Callable[[Function], Function]:
    """Turns away PyTorch's keywords, where its layer of the same name means something else."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def checking(layer: object, *args: Any, **kwargs: Any) -> Any:
            if given := sorted(kwargs.keys() & keywords):
                name = type(layer).__name__
                raise TypeError(
                    f"{name}: unexpected keyword argument {given[0]!r}, "
                    f"which belongs to paddle.compat.nn.{name}"
                )
            return function(layer, *args, **kwargs)

        return cast(Function, checking)

    return decorate


def default_format(data_format: str) -> Callable[[Class], Class]:
    """Gives a layer the `__init__` that it inherits, with another default for `data_format`."""

    def decorate(cls: Class) -> Class:
        inherited = cls.__init__
        signature = inspect.signature(inherited)
        position = list(signature.parameters).index("data_format")

        @functools.wraps(inherited)
        def initialize(*args: Any, **kwargs: Any) -> None:
            if len(args) <= position:
                kwargs.setdefault("data_format", data_format)
            inherited(*args, **kwargs)

        own = dict(signature.parameters)
        own["data_format"] = own["data_format"].replace(default=data_format)
        vars(initialize)["__signature__"] = signature.replace(parameters=[*own.values()])
        cls.__init__ = initialize
        return cls

    return decorate


def refusal(layer: object, name: str, expected: str, value: Any) -> ValueError:
    return ValueError(f"{type(layer).__name__}: {name} must be {expected}, got {value!r}")


def check_choice(layer: object, name: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise refusal(layer, name, f"one of {list(choices)}", value)


def check_positive(layer: object, **values: int) -> None:
    for name, value in values.items():
        if value <= 0:
            raise refusal(layer, name, "positive", value)


def check_rank(layer: object, x: Tensor, *ranks: int) -> None:
    if x.ndim not in ranks:
        raise refusal(layer, "the input's rank", " or ".join(map(str, ranks)), x.ndim)


def per_axis(layer: object, name: str, value: Any, axes: int) -> list[int]:
    """`value` as one integer for each axis."""
    items = list(value) if isinstance(value, Iterable) else [value] * axes
    if len(items) != axes or not all(hasattr(item, "__index__") for item in items):
        raise refusal(layer, name, f"an integer, or {axes} of them", value)
    return [operator.index(item) for item in items]


def size_of(x: Tensor, axis: int) -> Any:
    """`x.shape[axis]`, or a variable for it if a static program leaves it free."""
    size = x.shape[axis]
    return proa.shape(x)[axis] if isinstance(size, int) and size < 0 else size

"""Layers that hold lists and dicts of other layers, or of parameters."""

from __future__ import annotations

import operator
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypeVar

from proa.nn.layer.arguments import aliases
from proa.nn.layer.layers import Layer
from proa.nn.layer.registry import Registry
from proa.nn.parameter import Parameter

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]

Self = TypeVar("Self", bound="_LayerSequence")


def _name_at(owner: Layer, members: Registry, index: int) -> str:
    position = operator.index(index)
    if not -len(members) <= position < len(members):
        raise IndexError(
            f"{type(owner).__name__}: index {position} is out of range for {len(members)} items"
        )
    return list(members)[position]


def _pairs(items: Any) -> Iterable[tuple[str, Any]]:
    return items.items() if hasattr(items, "items") else items


class _LayerSequence(Layer):
    """Sublayers in order, named by their positions unless they were given names."""

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._sub_layers.values())

    def _name_of(self, key: int | str) -> str:
        return key if isinstance(key, str) else _name_at(self, self._sub_layers, key)

    def __setitem__(self, key: int | str, layer: Layer | None) -> None:
        # Model code also appends by assigning to the position after the last.
        self.add_sublayer(str(key) if key == len(self) else self._name_of(key), layer)

    @aliases(module="sublayer")
    def append(self: Self, sublayer: Layer | None) -> Self:
        number = len(self)
        while str(number) in self._sub_layers:
            number += 1
        self.add_sublayer(str(number), sublayer)
        return self

    @aliases(modules="sublayers")
    def extend(self: Self, sublayers: Iterable[Layer | None]) -> Self:
        for layer in list(sublayers):
            self.append(layer)
        return self

    def _renumber(self, layers: list[Any]) -> None:
        self._sub_layers.clear()
        self.extend(layers)

    @aliases(module="sublayer")
    def insert(self: Self, index: int, sublayer: Layer | None) -> Self:
        if index != len(self):
            self._name_of(index)
        *layers, added = self.append(sublayer)
        layers.insert(index, added)
        self._renumber(layers)
        return self


class Sequential(_LayerSequence):
    """Calls its layers one after another. Takes layers, (name, layer) pairs, or a dict.

    >>> model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    >>> model(paddle.ones([3, 4])).shape, len(model)
    (paddle.Size([3, 2]), 3)
    """

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            layers = tuple(layers[0].items())
        for each in layers:
            if not isinstance(each, list | tuple):
                self.append(each)
            elif len(each) == 2 and isinstance(each[0], str):
                self.add_sublayer(*each)
            else:
                raise TypeError(f"Sequential: expected a layer or (name, layer), got {each!r}")

    def __getitem__(self, key: int | str | slice) -> Any:
        if isinstance(key, slice):
            return type(self)(*list(self)[key])
        return self._sub_layers[self._name_of(key)]

    def __delitem__(self, key: int | str) -> None:
        del self._sub_layers[self._name_of(key)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class LayerList(_LayerSequence):
    """A list whose items count as sublayers.

    >>> blocks = nn.LayerList([nn.Linear(2, 2, bias_attr=False) for _ in range(2)])
    >>> list(blocks.state_dict())
    ['0.weight', '1.weight']
    """

    @aliases(modules="sublayers")
    def __init__(self, sublayers: Iterable[Layer | None] | None = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.extend(sublayers)

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return self._sub_layers[self._name_of(index)]

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def pop(self, key: int | slice) -> Any:
        popped = self[key]
        del self[key]
        return popped

    def __iadd__(self, modules: Iterable[Layer]) -> LayerList:
        return self.extend(modules)

    def __add__(self, other: Iterable[Layer]) -> LayerList:
        return LayerList([*self, *other])


class LayerDict(Layer):
    """A dict whose values count as sublayers."""

    @aliases(modules="sublayers")
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        if sublayers is not None:
            self.update(sublayers)

    def __getitem__(self, key: str) -> Any:
        return self._sub_layers[key]

    def __setitem__(self, key: str, sublayer: Layer | None) -> None:
        self.add_sublayer(key, sublayer)

    def __delitem__(self, key: str) -> None:
        del self._sub_layers[key]

    def __len__(self) -> int:
        return len(self._sub_layers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._sub_layers)

    def __contains__(self, key: str) -> bool:
        return key in self._sub_layers

    def clear(self) -> None:
        self._sub_layers.clear()

    def pop(self, key: str) -> Any:
        return self._sub_layers.pop(key)

    def keys(self) -> KeysView[str]:
        return self._sub_layers.keys()

    def items(self) -> ItemsView[str, Any]:
        return self._sub_layers.items()

    def values(self) -> ValuesView[Any]:
        return self._sub_layers.values()

    def update(self, sublayers: Any) -> None:
        for key, layer in _pairs(sublayers):
            self[key] = layer


class ParameterList(Layer):
    """A list whose items count as parameters."""

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in () if parameters is None else parameters:
            self.append(parameter)

    def __getitem__(self, idx: int) -> Parameter:
        return self._parameters[_name_at(self, self._parameters, idx)]

    def __setitem__(self, idx: int, param: Parameter) -> None:
        self.add_parameter(_name_at(self, self._parameters, idx), param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._parameters.values())

    def append(self, parameter: Parameter) -> ParameterList:
        self.add_parameter(str(len(self)), parameter)
        return self


class ParameterDict(Layer):
    """A dict whose values count as parameters."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Parameter:
        return self._parameters[key]

    def __setitem__(self, key: str, param: Parameter) -> None:
        self.add_parameter(key, param)

    def __len__(self) -> int:
        return len(self._parameters)

    def __iter__(self) -> Iterator[str]:
        return iter(self._parameters)

    def keys(self) -> KeysView[str]:
        return self._parameters.keys()

    def items(self) -> ItemsView[str, Parameter]:
        return self._parameters.items()

    def values(self) -> ValuesView[Parameter]:
        return self._parameters.values()

    def update(self, parameters: Any) -> None:
        for key, parameter in _pairs(parameters):
            self[key] = parameter

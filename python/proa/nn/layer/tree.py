"""The half of `Layer` that holds parameters, buffers and sublayers, and walks over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from proa import Tensor, _core
from proa.nn.layer.arguments import aliases
from proa.nn.layer.registry import Registry
from proa.nn.parameter import Parameter

Self = TypeVar("Self", bound="LayerTree")

_REGISTRIES = ("_parameters", "_buffers", "_sub_layers")


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class LayerTree:
    """Sorts what is assigned to its attributes into parameters, buffers and sublayers."""

    _parameters: Registry
    _buffers: Registry
    _sub_layers: Registry
    _non_persistable_buffer_names_set: set[str]

    def __init__(self) -> None:
        for name in _REGISTRIES:
            setattr(self, name, ())
        vars(self)["_non_persistable_buffer_names_set"] = set()

    # Attributes.

    def _registry_of(self, name: str) -> Registry | None:
        attributes = vars(self)
        for each in _REGISTRIES:
            if name in attributes.get(each, ()):
                return attributes[each]
        return None

    def __getattr__(self, name: str) -> Any:
        if (registry := self._registry_of(name)) is not None:
            return registry[name]
        # Raises the usual error, or the one from inside a property.
        return object.__getattribute__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = vars(self)
        if name in _REGISTRIES:
            entries = dict(value)
            if name in attributes:
                attributes[name].clear()
            attributes[name] = Registry(self, entries)
            return
        held = self._registry_of(name)
        is_plain = held is None and not isinstance(value, Tensor | LayerTree)
        if is_plain or isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
            return
        registry = self._registry_for(name, value, held)
        if (graph := _core.open_graph()) is not None and graph.writes(registry.get(name), value):
            return
        if registry is not held:
            if held is not None:
                del held[name]
            attributes.pop(name, None)
            if registry is self._buffers:
                self._non_persistable_buffer_names_set.add(name)
        registry[name] = value

    def _registry_for(self, name: str, value: Any, held: Registry | None) -> Registry:
        """Where `value` goes, given the registry that has `name` so far."""
        if "_parameters" not in vars(self):
            raise ValueError(
                f"{type(self).__name__}: call super().__init__() before setting {name}"
            )
        if value is None and held is not None:
            return held
        if isinstance(value, Parameter):
            return self._parameters
        if held is self._parameters:
            raise self._wrong_type(name, "a Parameter", value)
        if isinstance(value, LayerTree):
            return self._sub_layers
        if held is self._sub_layers:
            raise self._wrong_type(name, "a Layer", value)
        if not isinstance(value, Tensor):
            raise self._wrong_type(name, "a Tensor", value)
        return self._buffers

    def _wrong_type(self, name: str, expected: str, value: Any) -> TypeError:
        return TypeError(
            f"{type(self).__name__}: {name!r} must be {expected} or None, "
            f"got {type(value).__name__}"
        )

    def __delattr__(self, name: str) -> None:
        if (registry := self._registry_of(name)) is None:
            object.__delattr__(self, name)
        else:
            del registry[name]
            self._non_persistable_buffer_names_set.discard(name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = vars(self)
        attributes.update(state)
        for name in _REGISTRIES:
            attributes[name] = Registry(self, state.get(name, ()))

    # Adding members by name.

    def _check_new_name(self, name: str, registry: Registry) -> None:
        if not isinstance(name, str):
            raise TypeError(f"{type(self).__name__}: name must be a string, got {name!r}")
        if not name or "." in name:
            raise KeyError(f"{type(self).__name__}: name must be one word, got {name!r}")
        if name not in registry and hasattr(self, name):
            raise KeyError(f"{type(self).__name__}: the attribute {name!r} exists already")

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Adds `parameter` as an attribute, and returns it."""
        self._check_new_name(name, self._parameters)
        if not isinstance(parameter, Parameter | None):
            raise self._wrong_type(name, "a Parameter", parameter)
        self._parameters[name] = parameter
        return parameter

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self.add_parameter(name, param)

    @aliases(persistent="persistable")
    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Adds a tensor that is not trained. A persistable one is part of `state_dict`."""
        self._check_new_name(name, self._buffers)
        if not isinstance(tensor, Tensor | None) or isinstance(tensor, Parameter):
            raise self._wrong_type(name, "a plain Tensor", tensor)
        self._buffers[name] = tensor
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def add_sublayer(self, name: str, sublayer: LayerTree | None) -> Any:
        """Adds `sublayer` under a name that may hold dots, and returns it."""
        if not isinstance(sublayer, LayerTree | None):
            raise self._wrong_type(name, "a Layer", sublayer)
        self._sub_layers[name] = sublayer
        return sublayer

    def add_module(self, name: str, module: LayerTree | None) -> None:
        self.add_sublayer(name, module)

    register_module = add_module

    # Walks. Parents come first, and what is reachable twice is met once.

    def named_children(self) -> Iterator[tuple[str, Any]]:
        seen = {id(None)}
        for name, child in self._sub_layers.items():
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Any]:
        return (child for _, child in self.named_children())

    def named_sublayers(
        self,
        prefix: str = "",
        include_self: bool = False,
        layers_set: set[Any] | None = None,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen = set() if layers_set is None else layers_set
        pending = [(prefix, self)]
        while pending:
            path, layer = pending.pop()
            if layer is None or layer in seen:
                continue
            if remove_duplicate:
                seen.add(layer)
            if include_self or layer is not self:
                yield path, layer
            pending += [(_join(path, n), child) for n, child in reversed(layer._sub_layers.items())]

    def sublayers(self, include_self: bool = False) -> list[Any]:
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, memo: set[Any] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Any]]:
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def modules(self) -> Iterator[Any]:
        return (layer for _, layer in self.named_modules())

    def _named_tensors(
        self, registry: str, prefix: str, include_sublayers: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        seen = {id(None)}
        everyone = self.named_sublayers(prefix, True, remove_duplicate=remove_duplicate)
        for path, layer in everyone if include_sublayers else [(prefix, self)]:
            for name, tensor in list(getattr(layer, registry).items()):
                if id(tensor) not in seen:
                    if remove_duplicate:
                        seen.add(id(tensor))
                    yield _join(path, name), tensor

    @aliases(recurse="include_sublayers")
    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    @aliases(recurse="include_sublayers")
    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    @aliases(recurse="include_sublayers")
    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        return [each for _, each in self.named_parameters(include_sublayers=include_sublayers)]

    @aliases(recurse="include_sublayers")
    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        return [each for _, each in self.named_buffers(include_sublayers=include_sublayers)]

    def apply(self: Self, fn: Callable[[Any], object]) -> Self:
        """Calls `fn` on every layer of the tree, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Members by dotted path.

    def _member(self, registry: str, target: str) -> Any:
        path, _, name = target.rpartition(".")
        members = getattr(self.get_sublayer(path), registry)
        if name not in members:
            kind = registry.replace("_", "")
            raise AttributeError(f"{type(self).__name__}: {target!r} is none of its {kind}")
        return members[name]

    def get_sublayer(self, target: str) -> Any:
        return self._member("_sub_layers", target) if target else self

    def get_parameter(self, target: str) -> Parameter:
        return self._member("_parameters", target)

    def get_buffer(self, target: str) -> Tensor:
        return self._member("_buffers", target)

    @aliases(module="layer")
    def set_sublayer(self, target: str, layer: LayerTree, strict: bool = False) -> None:
        """Puts `layer` at a dotted path. With `strict`, one must be there already."""
        if not target or not isinstance(layer, LayerTree):
            raise ValueError(
                f"set_sublayer: needs a path and a Layer, got {target!r} and {layer!r}"
            )
        path, _, name = target.rpartition(".")
        parent = self.get_sublayer(path)
        if strict or hasattr(parent, name):
            self.get_sublayer(target)
        parent.add_sublayer(name, layer)

    get_submodule = get_sublayer
    set_submodule = set_sublayer

    @property
    def _modules(self) -> Registry:
        return self._sub_layers

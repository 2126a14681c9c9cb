"""The tables in which a layer keeps its parameters, buffers and sublayers."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from typing import Any

_ABSENT = object()


class Registry(OrderedDict[str, Any]):
    """A dict whose entries are also plain attributes of its owner.

    So `self.weight` costs no call of `__getattr__`, and is still right after a library has edited
    `layer._parameters` directly. An entry never hides a method or another attribute.
    """

    def __init__(self, owner: object, entries: Any = ()) -> None:
        # A strong reference would leave a dropped model's memory to the cycle collector.
        self._owner = weakref.ref(owner)
        super().__init__(entries)

    def _attributes_showing(self, name: str) -> dict[str, Any]:
        """The owner's attributes if this entry belongs among them, and otherwise a spare dict."""
        owner = self._owner()
        if owner is None or not isinstance(name, str) or hasattr(type(owner), name):
            return {}
        attributes = vars(owner)
        shown = attributes.get(name, _ABSENT)
        return attributes if shown is _ABSENT or shown is self.get(name, _ABSENT) else {}

    def __setitem__(self, name: str, value: Any) -> None:
        self._attributes_showing(name)[name] = value
        super().__setitem__(name, value)

    def __delitem__(self, name: str) -> None:
        self._attributes_showing(name).pop(name, None)
        super().__delitem__(name)

    # OrderedDict's own removals do not go through __delitem__.

    def pop(self, name: str, *default: Any) -> Any:
        self._attributes_showing(name).pop(name, None)
        return super().pop(name, *default)

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        if not self:
            raise KeyError("the registry is empty")
        name = next(reversed(self) if last else iter(self))
        return name, self.pop(name)

    def clear(self) -> None:
        for name in list(self):
            del self[name]

    # A copy belongs to no layer.

    def copy(self) -> OrderedDict[str, Any]:  # type: ignore[override]
        return OrderedDict(self)

    def __reduce__(self) -> Any:
        return self.copy().__reduce__()

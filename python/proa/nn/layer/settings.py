"""Layers that are declared by their settings."""

from __future__ import annotations

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

from proa.nn.layer.layers import Layer

__all__ = ["settings"]

if TYPE_CHECKING:
    from dataclasses import dataclass as settings
else:

    def settings(cls: type[Layer]) -> type[Layer]:
        """Gives a layer an `__init__` that takes and stores its annotated fields, in order."""
        store = dataclasses.dataclass(cls, eq=False, repr=False).__init__

        @functools.wraps(store)
        def initialize(self: Layer, *args: Any, **kwargs: Any) -> None:
            super(cls, self).__init__()
            store(self, *args, **kwargs)

        cls.__init__ = initialize
        # A default that stayed on the class would hide a parameter or a layer of its name.
        for name in vars(cls).keys() & cls.__dataclass_fields__.keys():
            delattr(cls, name)
        return cls

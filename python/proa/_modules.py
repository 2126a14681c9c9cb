"""Fills modules with the functions of the op table, and with names that load when first used."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from proa import _core

if TYPE_CHECKING:
    import inspect


def ops_under(prefix: str) -> dict[str, Any]:
    """The functions whose paths are `prefix.NAME`, by name."""
    return _BY_PREFIX.get(prefix, {})


def expose_ops(module_name: str, prefix: str | None = None) -> None:
    """Gives a module the ops that are declared under its name, or else under `prefix`."""
    own = module_name.partition(".")[2]
    vars(sys.modules[module_name]).update(ops_under(own if prefix is None else prefix))


def lazy_names(module_name: str, sources: dict[str, str] | None = None) -> Callable[[str], Any]:
    """A `__getattr__` that imports a submodule, or a name from the module that `sources` gives."""

    def load(name: str) -> Any:
        if sources and name in sources:
            value = getattr(importlib.import_module(sources[name]), name)
            setattr(sys.modules[module_name], name, value)
            return value
        submodule = f"{module_name}.{name}"
        try:
            if name.isidentifier() and not name.startswith("__"):
                return importlib.import_module(submodule)
        except ModuleNotFoundError as error:
            if error.name != submodule:
                raise
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    return load


def _signature(function: Any) -> inspect.Signature:
    """That of the overload with the most parameters, which is the one that Paddle documents."""
    from inspect import Parameter, Signature

    parameters = []
    for keywords, _, _, keyword_only, default in max(function.describe(), key=len):
        kind = Parameter.KEYWORD_ONLY if keyword_only else Parameter.POSITIONAL_OR_KEYWORD
        parameters.append(Parameter(keywords[0], kind, default=(*default, Parameter.empty)[0]))
    return Signature(parameters)


def _group_by_prefix() -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = {}
    for path, function in _core.functions.items():
        prefix, _, name = path.rpartition(".")
        groups.setdefault(prefix, {})[name] = function
        is_method = prefix == "Tensor"
        function.__module__ = "proa" if is_method or not prefix else f"proa.{prefix}"
        function.__qualname__ = path if is_method else name
    return groups


def _op_at(path: str) -> Any:
    return _core.functions[path]


_BY_PREFIX = _group_by_prefix()
_core.OpFunction.__signature__ = property(_signature)
_core.OpFunction.__reduce__ = lambda function: (_op_at, (function.path,))
_core.OpFunction.__repr__ = lambda function: f"<function {function.path}>"

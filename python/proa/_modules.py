"""Fills modules with the functions of the op table, and with names that load when first used."""

from __future__ import annotations

import importlib
import os
import sys
import time
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from proa import _core

if TYPE_CHECKING:
    import inspect

_TENSORS = 2  # In ops::ParameterKind.


def ops_under(prefix: str) -> dict[str, Any]:
    """The functions whose paths are `prefix.NAME`, by name."""
    return _BY_PREFIX.get(prefix, {})


def expose_ops(module_name: str, prefix: str | None = None) -> None:
    """Gives a module the ops that are declared under its name, or else under `prefix`."""
    own = module_name.partition(".")[2]
    ops = ops_under(own if prefix is None else prefix)
    vars(sys.modules[module_name]).update(ops, __all__=sorted(ops))


def add_families(package_name: str, *families: str) -> None:
    """Paddle spreads a package's functions over submodules. Here each of those has them all."""
    package = sys.modules[package_name]
    for family in families:
        module = ModuleType(f"{package_name}.{family}", package.__doc__)
        vars(module).update({k: v for k, v in vars(package).items() if callable(v)})
        module.__spec__ = ModuleSpec(module.__name__, None)
        sys.modules[module.__name__] = vars(package)[family] = module


def make_callable(module_name: str, function: Callable[..., Any]) -> None:
    """For a name that in Paddle is both a module and a function."""
    # `inspect` takes long to import, and whoever asks for a signature has it already.
    signature = property(lambda _: importlib.import_module("inspect").signature(function))
    members = {"__call__": staticmethod(function), "__signature__": signature}
    sys.modules[module_name].__class__ = type("CallableModule", (ModuleType,), members)


def lazy_names(module_name: str, sources: dict[str, str] | None = None) -> Callable[[str], Any]:
    """A `__getattr__` that imports a submodule, or a name from the module that `sources` gives."""
    module = sys.modules[module_name]
    vars(module)["__dir__"] = lambda: sorted({*vars(module), *(sources or ())})

    def load(name: str) -> Any:
        if sources and name in sources:
            value = getattr(importlib.import_module(sources[name]), name)
            setattr(module, name, value)
            return value
        submodule = f"{module_name}.{name}"
        try:
            if name.isidentifier() and not name.startswith("__"):
                return importlib.import_module(submodule)
        except ModuleNotFoundError as error:
            if error.name != submodule:
                raise
        return left_out_names(module_name)(name)

    return load


def left_out_names(module_name: str) -> Callable[[str], Any]:
    """A `__getattr__` for the names that Paddle has in this module and proa leaves out."""

    def load(name: str) -> Any:
        if not name.startswith("__"):
            left_out = importlib.import_module("proa._left_out")
            if (full_name := f"{module_name}.{name}") in left_out.ADVICE:
                return left_out.stand_in(full_name)
        raise AttributeError(f"module {module_name!r} has no attribute {name!r}")

    return load


def _is_loading(frame: FrameType) -> bool:
    """Whether proa's code is in the middle of an import, in the thread that is at `frame`."""
    while caller := frame.f_back:
        inner, outer = (str(each.f_globals.get("__name__")) for each in (frame, caller))
        if inner.startswith("importlib") and outer.startswith("proa."):
            return True
        frame = caller
    return False


def _let_loads_finish() -> None:
    """A child would wait for ever for a module that another thread was loading at the fork."""
    # The load may itself be waiting for this thread.
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        others = set(sys._current_frames().values()) - {sys._getframe()}
        if not any(map(_is_loading, others)):
            return
        time.sleep(0.001)


class _FilelessModules:
    """The last finder, which Python asks only about modules that have no file."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_own = name.startswith("proa.")
        return importlib.import_module("proa._paths").spec_of(name) if is_own else None


def _signature(function: Any) -> inspect.Signature:
    """That of the overload with the most parameters, which is the one that Paddle documents."""
    from inspect import Parameter, Signature

    parameters: list[Parameter] = []
    described = max(function.describe(), key=len)
    positional = sum(not keyword_only for *_, keyword_only, _ in described)
    for keywords, type_, variadic, keyword_only, default in described:
        kind: Any = Parameter.KEYWORD_ONLY if keyword_only else Parameter.POSITIONAL_OR_KEYWORD
        if variadic and type_ == _TENSORS and len(parameters) == positional - 1:
            kind = Parameter.VAR_POSITIONAL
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


os.register_at_fork(before=_let_loads_finish)
sys.meta_path.append(_FilelessModules())
_BY_PREFIX = _group_by_prefix()
_core.OpFunction.__signature__ = property(_signature)
_core.OpFunction.__reduce__ = lambda function: (_op_at, (function.path,))
_core.OpFunction.__repr__ = lambda function: f"<function {function.path}>"

"""Writes the type stubs of the op table's functions and of the class Tensor."""

from __future__ import annotations

import importlib
import inspect
import keyword
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proa import _core, _modules

_HEADER = """\
# Written by `python -m proa._stubs`.
import builtins as b
from collections.abc import Iterator
from typing import Any

from proa import _types
"""
# By ops::ParameterKind; any other kind takes many types.
_KINDS = {1: "Tensor", 8: "b.bool", 13: "b.str"}
_ATTRIBUTES = {
    "shape": "_types.Size",
    "dtype": "_types.dtype",
    "ndim": "b.int",
    "name": "b.str",
    "stop_gradient": "b.bool",
    "persistable": "b.bool",
    "strides": "b.list[b.int]",
}
_OPERATORS = (
    r"__(r?(add|sub|mul|truediv|floordiv|mod|pow|matmul|and|or|xor|[lr]shift)|[lg][te]|getitem)__"
)
_SLOTS = {
    "__bool__": "b.bool",
    "__int__": "b.int",
    "__index__": "b.int",
    "__float__": "b.float",
    "__len__": "b.int",
    "__iter__": "Iterator[Tensor]",
    "__neg__": "Tensor",
    "__pos__": "Tensor",
    "__abs__": "Tensor",
    "__invert__": "Tensor",
    "__hash__": "b.int",
}
_ANYTHING = "*args: Any, **kwargs: Any"


def _op_parameters(function: Any) -> str:
    """Those of an op that has one spelling; any others take anything."""
    first, *others = function.describe()
    if others or any(variadic or keyword.iskeyword(names[0]) for names, _, variadic, *_ in first):
        return f"x: Any, /, {_ANYTHING}" if function.path.startswith("Tensor.") else _ANYTHING
    parts: list[str] = []
    for names, kind, _, keyword_only, default in first:
        if keyword_only and "*" not in parts:
            parts.append("*")
        # The table does not say here which may be None, so any but the first may.
        annotation = _KINDS.get(kind, "Any") + " | None" * bool(parts)
        parts.append(f"{names[0]}: {annotation}" + " = ..." * len(default))
    return ", ".join(parts)


def _op_line(name: str, function: Any) -> str:
    """With its doc, which editors show."""
    result = function.result.replace("list", "b.list")
    return f"def {name}({_op_parameters(function)}) -> {result}: {function.__doc__!r}"


def _member(name: str, value: Any) -> str | None:
    if isinstance(value, _core.OpFunction):
        return _op_line(name, value)
    if re.fullmatch(_OPERATORS, name):
        return f"def {name}(self, other: Any, /) -> Tensor: ..."
    if name in ("__eq__", "__ne__"):
        return f"def {name}(self, other: b.object, /) -> Any: ..."
    if name in _SLOTS:
        return f"def {name}(self) -> {_SLOTS[name]}: ..."
    if name in ("__init__", "__setitem__"):
        return f"def {name}(self, {_ANYTHING}) -> None: ..."
    if name in vars(object) or name in ("__module__", "__dict__"):
        return None
    if inspect.isroutine(value):
        return f"def {name}(self, {_ANYTHING}) -> Any: ..."
    return f"{name}: {_ATTRIBUTES.get(name, 'Any')}"


def _core_lines() -> Iterator[str]:
    yield from (f"{name}: Any" for name in dir(_core) if name[0] != "_" and name != "Tensor")
    yield "class Tensor:"
    for name, value in sorted(vars(_core.Tensor).items()):
        if line := _member(name, value):
            yield f"    {line}"


def _op_lines(prefix: str, hidden: set[str]) -> Iterator[str]:
    functions = _modules.ops_under(prefix)
    names = sorted(set(functions) - hidden - set(keyword.kwlist))
    yield "from proa._core import Tensor"
    yield f"__all__ = {names}"
    for name in names:
        yield _op_line(name, functions[name])


def main() -> None:
    folder = Path(__file__).parent
    files = {folder.parent / "_core.pyi": _core_lines()}
    for prefix in {path.rpartition(".")[0] for path in _core.functions} - {"Tensor"}:
        module = importlib.import_module(f"proa.{prefix}".rstrip("."))
        # Where a Python function stands in front of an op, its own annotations count.
        hidden = {n for n, op in _modules.ops_under(prefix).items() if getattr(module, n) is not op}
        stem = prefix.lower().strip("_").replace(".", "_") or "top"
        files[folder / f"{stem}.pyi"] = _op_lines(prefix, hidden)
    for path, lines in files.items():
        path.write_text("\n".join([_HEADER, *lines, ""]))


if __name__ == "__main__":
    main()

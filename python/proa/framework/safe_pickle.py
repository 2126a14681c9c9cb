"""Reads a pickle of plain data and arrays, so that no file can run code or crash the process.

Limiting the globals is not enough: NumPy trusts the states that it is given, and the C unpickler
sizes its memo as the file says. So this builds on the unpickler written in Python, and everything
that reaches NumPy is checked first.
"""

from __future__ import annotations

import argparse
import collections
import math
import pickle
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from proa.framework import shard_records
from proa.framework.bounded_reader import BoundedReader
from proa.framework.random import GeneratorState

# Hashing a tuple recurses in C, with no check of depth, and visits shared items again each time.
_MOST_TUPLE_DEPTH = 100
_MOST_TUPLE_ITEMS = 100_000_000

_NDARRAY = object()


def _require(ok: bool, problem: str) -> None:
    if not ok:
        raise pickle.UnpicklingError(problem)


def _dtype(code: Any, align: Any = False, copy: Any = True) -> np.dtype:
    plain = isinstance(code, str) and re.fullmatch(r"[biufcSU]\d{1,8}", code) is not None
    _require(plain, "it holds an array of objects or records, which could run code")
    return np.dtype(code, copy=True)


def _array(data: Any, dtype: Any, shape: Any, order: Any = "C") -> np.ndarray:
    if isinstance(data, str):  # Python 2's bytes.
        data = data.encode("latin1")
    _require(
        isinstance(data, bytes | bytearray)
        and isinstance(dtype, np.dtype)
        and isinstance(shape, tuple)
        and len(shape) <= 32
        and all(isinstance(size, int) and 0 <= size < 2**63 for size in shape)
        and (dtype.itemsize > 0 or not shape)
        and math.prod(shape) * dtype.itemsize == len(data),
        "an array's shape and dtype do not fit its data",
    )
    return np.ndarray(shape, dtype, data, order=order)


def _dense_tensor(source: Any, names: Any) -> Any:
    """Paddle stores a DenseTensor as the call eval("data", {"data": array})."""
    is_lookup = isinstance(source, str) and source == "data" and isinstance(names, dict)
    _require(is_lookup and list(names) == ["data"], "it calls eval, which could run code")
    return names["data"]


def _tuple(items: Any) -> tuple[Any, ...]:
    _require(isinstance(items, tuple), "a tuple is made from something else")
    return items


def _of_list(kind: Callable[[Any], Any]) -> Callable[..., Any]:
    # An array of no bytes can still have 2 ** 60 rows to iterate over.
    def make(items: Any = ()) -> Any:
        _require(isinstance(items, list | tuple), "a container is made from something else")
        return kind(items)

    return make


_GLOBALS: dict[str, Any] = {
    "numpy.ndarray": _NDARRAY,
    "numpy.dtype": _dtype,
    "numpy._core.multiarray._reconstruct": lambda kind, shape, code: np.empty(0, np.int8),
    "numpy._core.multiarray.scalar": lambda dtype, data: _array(data, dtype, ())[()],
    "numpy._core.numeric._frombuffer": _array,
    "collections.OrderedDict": _of_list(collections.OrderedDict),
    "builtins.list": _of_list(list),
    "builtins.set": _of_list(set),
    "builtins.frozenset": _of_list(frozenset),
    "builtins.tuple": _tuple,
    "builtins.complex": lambda real, imag: complex(real, imag),
    "builtins.bytes": lambda: b"",
    "builtins.eval": _dense_tensor,
    "_codecs.encode": lambda text, encoding: str.encode(text, "latin1"),
    "proa.framework.random.GeneratorState": lambda seed, calls: GeneratorState(
        int(seed), int(calls)
    ),
    "argparse.Namespace": argparse.Namespace,
    "types.SimpleNamespace": types.SimpleNamespace,
    **{f"{at}.{kind.__name__}": kind for at in shard_records.HOMES for kind in shard_records.KINDS},
}


def _key(module: str, name: str) -> str:
    module = module.replace("numpy.core", "numpy._core").replace("__builtin__", "builtins")
    return f"{module}.{name}"


def _library_records() -> dict[str, type]:
    """Dataclasses that libraries save with `paddle.save`. No file can have one imported."""
    module = sys.modules.get("paddleformers.trainer.trainer_callback")
    return {f"{module.__name__}.TrainerState": module.TrainerState} if module else {}


def is_allowed(module: str, name: str) -> bool:
    return _key(module, name) in _GLOBALS or _key(module, name) in _library_records()


class _Unpickler(pickle._Unpickler):
    stack: list[Any]
    read: Callable[[int], bytes]

    def __init__(self, reader: BoundedReader) -> None:
        super().__init__(reader, encoding="latin1")
        #: For each tuple, by id: itself, its depth, and its items at all depths.
        self._tuples: dict[int, tuple[object, int, int]] = {}

    def find_class(self, module: str, name: str) -> Any:
        _require(
            is_allowed(module, name),
            f"it needs {module}.{name}, and a checkpoint may hold only plain data and arrays; "
            "if you trust the file, read it with pickle.load",
        )
        return (_GLOBALS | _library_records())[_key(module, name)]

    def _build(self) -> None:
        state = self.stack.pop()
        target = self.stack[-1]
        if isinstance(target, np.dtype):
            # Only the byte order is taken from the file. The rest follows from the dtype's code.
            target.__setstate__(target.newbyteorder(state[1]).__reduce__()[2])  # type: ignore[attr-defined]
        elif isinstance(target, np.ndarray) and target.size == 0 and isinstance(state, tuple):
            shape, dtype, fortran, data = state[-4:]
            checked = _array(data, dtype, shape)
            data = data if isinstance(data, bytes) else checked.tobytes()
            target.__setstate__((1, shape, dtype, bool(fortran), data))  # type: ignore[arg-type]
        else:
            has_fields = isinstance(
                target, argparse.Namespace | types.SimpleNamespace | collections.OrderedDict
            )
            has_fields |= isinstance(target, shard_records.KINDS)
            has_fields |= type(target) in _library_records().values()
            _require(has_fields and isinstance(state, dict), "it sets the state of an object")
            members = set(dir(type(target))) - set(getattr(target, "__dataclass_fields__", ()))
            _require(members.isdisjoint(state), "it replaces a method")
            vars(target).update(state)

    def _bytearray(self) -> None:
        self.stack.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    def _measure_tuple(self) -> None:
        made = self.stack[-1]
        inner = [self._tuples[id(item)] for item in made if id(item) in self._tuples]
        depth = 1 + max((depth for _, depth, _ in inner), default=0)
        items = len(made) + sum(items for _, _, items in inner)
        _require(
            depth <= _MOST_TUPLE_DEPTH and items <= _MOST_TUPLE_ITEMS, "its tuples nest too deeply"
        )
        self._tuples[id(made)] = made, depth, items


def _measuring(make_tuple: Callable[[Any], None]) -> Callable[[_Unpickler], None]:
    def load(unpickler: _Unpickler) -> None:
        make_tuple(unpickler)
        unpickler._measure_tuple()

    return load


def _only_on(
    kind: type, find: Callable[[Any], Any], step: Callable[[Any], None]
) -> Callable[[_Unpickler], None]:
    def load(unpickler: _Unpickler) -> None:
        _require(isinstance(find(unpickler), kind), f"it has no {kind.__name__} where one is due")
        step(unpickler)

    return load


class _Opcodes(dict[int, Callable[[Any], None]]):
    def __missing__(self, code: int) -> Any:
        raise pickle.UnpicklingError(f"it is damaged or is no checkpoint (pickle opcode {code})")


def _opcodes() -> _Opcodes:
    table = _Opcodes(pickle._Unpickler.dispatch)
    # Plain data needs none of these, and the first three get round `find_class`.
    for code in pickle.EXT1 + pickle.EXT2 + pickle.EXT4 + pickle.NEWOBJ_EX + pickle.READONLY_BUFFER:
        del table[code]
    # On an array these would iterate over it, or have NumPy explore the file's lists.
    for code in pickle.REDUCE + pickle.NEWOBJ:
        table[code] = _only_on(tuple, lambda at: at.stack[-1], table[code])
    for code in pickle.SETITEM:
        table[code] = _only_on(dict, lambda at: at.stack[-3], table[code])
    for code in pickle.SETITEMS:
        table[code] = _only_on(dict, lambda at: at.metastack[-1][-1], table[code])
    for code in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3:
        table[code] = _measuring(table[code])
    table[pickle.BUILD[0]] = _Unpickler._build
    table[pickle.BYTEARRAY8[0]] = _Unpickler._bytearray
    return table


_Unpickler.dispatch = _opcodes()


def load(reader: BoundedReader) -> Any:
    return _Unpickler(reader).load()

"""How tensors, and the containers that hold them, are laid out in a checkpoint."""

from __future__ import annotations

import dataclasses
import pickle
import types
import warnings
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np

import proa
from proa import Tensor, _core
from proa.framework import safe_pickle, tensor_record
from proa.framework.bounded_reader import BoundedReader
from proa.framework.random import GeneratorState
from proa.tensor.dense import DenseTensor

NAME_TABLE = "StructuredToParameterName@@"
PIECE_TABLE = "UnpackBigParamInfor@@"
#: Protocols 2 and 3 cannot hold 4 GiB in one object, so larger tensors than this go in pieces.
MOST_PIECE_BYTES = 2**30 - 1


def _contents(root: Any) -> Iterator[Any]:
    """`root` and all inside its dicts, lists and tuples, each container once."""
    seen, waiting = set(), [root]
    while waiting:
        item = waiting.pop()
        if not isinstance(item, dict | list | tuple):
            yield item
        elif id(item) not in seen:
            seen.add(id(item))
            waiting += item.values() if isinstance(item, dict) else item
            yield item


# Writing.


@dataclasses.dataclass
class _Elements:
    """Pickles as a tensor's array, which is made only when the pickler reaches it."""

    tensor: Tensor


class _Pickler(pickle.Pickler):
    #: A global in the pickle that `load` does not allow.
    unloadable: str | None = None

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _Elements):
            return obj.tensor.numpy().__reduce__()
        if isinstance(obj, Tensor):
            return tuple, ((obj.name, _Elements(obj)),)
        if isinstance(obj, DenseTensor):
            return eval, ("data", {"data": np.array(obj)})
        if isinstance(obj, GeneratorState):
            return GeneratorState, tuple(obj)
        if isinstance(obj, proa.Size):
            return list, (list(obj),)
        if isinstance(obj, proa.nn.Layer):
            raise ValueError(
                f"save: cannot save the layer {type(obj).__name__}; save its state_dict()"
            )
        if isinstance(obj, type | types.FunctionType) and not safe_pickle.is_allowed(
            obj.__module__, obj.__qualname__
        ):
            self.unloadable = f"{obj.__module__}.{obj.__qualname__}"
        return NotImplemented


def _is_state_dict(obj: Any) -> bool:
    def is_entry(value: Any) -> bool:
        if isinstance(value, dict):
            return not any(isinstance(item, Tensor | DenseTensor) for item in _contents(value))
        return isinstance(value, Tensor)

    return isinstance(obj, dict) and all(map(is_entry, obj.values()))


def _state_dict_layout(state: dict[Any, Any], protocol: int) -> dict[Any, Any]:
    layout, names, pieces = dict(state), {}, {}
    for key, value in state.items():
        if not isinstance(value, Tensor):
            continue
        layout[key], names[key] = _Elements(value), value.name
        most = MOST_PIECE_BYTES // value.element_size()
        if protocol < 4 and value.size > most:
            flat, starts = value.detach().flatten(), range(0, value.size, most)
            parts = {f"{key}@@.{i}": _Elements(flat[at : at + most]) for i, at in enumerate(starts)}
            pieces[key] = {"OriginShape": tuple(value.shape), "slices": list(parts)}
            del layout[key]
            layout |= parts
    return layout | {NAME_TABLE: names} | ({PIECE_TABLE: pieces} if pieces else {})


def write(obj: Any, file: BinaryIO, protocol: int, binary: bool) -> None:
    if binary:
        if not isinstance(obj, Tensor | DenseTensor):
            raise NotImplementedError(
                f"save: use_binary_format takes one tensor, got a {type(obj).__name__}"
            )
        dense = obj.get_tensor() if isinstance(obj, Tensor) else obj
        tensor_record.write(file, np.asarray(dense), dense.lod())
        return
    pickler = _Pickler(file, protocol)
    if _is_state_dict(obj):
        obj = _state_dict_layout(obj, protocol)
        pickler.fast = True  # Its memo would hold a copy of every tensor until the end.
    pickler.dump(np.array(obj) if isinstance(obj, DenseTensor) else obj)
    if pickler.unloadable:
        warnings.warn(
            f"save: load will refuse this file, since it holds a {pickler.unloadable}; "
            "save plain data instead",
            stacklevel=3,
        )


# Reading.


def _is_named_array(item: Any) -> bool:
    return (
        isinstance(item, tuple)
        and len(item) == 2
        and isinstance(item[0], str)
        and _is_array(item[1])
    )


def _is_array(item: Any) -> bool:
    """Whether `item` is an array that a tensor can stand for."""
    return isinstance(item, np.ndarray) and item.dtype.newbyteorder("<") in tensor_record.CODES


def _tensor(array: np.ndarray, name: str | None = None) -> Tensor:
    tensor = _core.tensor_from(array.astype(array.dtype.newbyteorder("="), copy=False), None)
    if name:
        tensor.name = name
    return tensor


def _replace(root: Any, wanted: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Converts what is `wanted`. It works in place, to free each array as its tensor is made."""
    done: dict[int, Any] = {}
    waiting: list[Any] = []

    def visit(item: Any) -> Any:
        if id(item) not in done:
            if wanted(item):
                done[id(item)] = convert(item)
            elif type(item) is tuple:  # safe_pickle limits their depth.
                done[id(item)] = tuple(map(visit, item))
            elif isinstance(item, dict | list):
                done[id(item)] = item
                waiting.append(item)
            else:
                return item
        return done[id(item)]

    root = visit(root)
    while waiting:
        container = waiting.pop()
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            container[key] = visit(container[key])
    return root


def _read_record(reader: BoundedReader, as_arrays: bool, whole: bool) -> Any:
    array, lod = tensor_record.read(reader)
    if whole and reader.remaining:
        raise ValueError("more follows its tensor; a .pdiparams file needs its model to be read")
    if as_arrays:
        return array.copy()
    tensor = _tensor(array)
    if lod:
        tensor.get_tensor().set_lod(lod)
    return tensor if proa.in_dynamic_mode() else tensor.get_tensor()


def read(file: BinaryIO, as_arrays: bool, keep_names: bool, whole: bool) -> Any:
    """`whole` says that the file holds one object, where a stream may hold several."""
    reader = BoundedReader(file)
    if reader.starts_with(tensor_record.VERSION):
        return _read_record(reader, as_arrays, whole)
    obj = safe_pickle.load(reader)
    if isinstance(obj, dict):
        for key, entry in obj.pop(PIECE_TABLE, {}).items():
            pieces = [obj.pop(piece) for piece in entry["slices"]]
            if not all(map(_is_array, pieces)):
                raise ValueError("a piece of one of its tensors is no array")
            obj[key] = np.concatenate(pieces).reshape(entry["OriginShape"])
        if NAME_TABLE in obj:
            names = obj[NAME_TABLE] if keep_names else obj.pop(NAME_TABLE)
            for key in () if as_arrays else obj:
                if _is_array(obj[key]):
                    obj[key] = _tensor(obj[key], names.get(key))
            return obj
    if any(map(_is_named_array, _contents(obj))):
        return _replace(
            obj, _is_named_array, lambda pair: pair[1] if as_arrays else _tensor(pair[1], pair[0])
        )
    return obj if as_arrays else _replace(obj, _is_array, _tensor)

"""`save` and `load`. The formats are Paddle's; see docs/checkpoints.md."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, BinaryIO

from proa._modules import lazy_names
from proa.framework.bounded_reader import reading
from proa.framework.settings import capturing
from proa.tensor.dense import DenseTensor

File = str | bytes | os.PathLike[str] | BinaryIO


def _refuse_others(caller: str, configs: dict[str, Any]) -> None:
    for key, value in configs.items():
        if key not in ("model_filename", "params_filename", "safetensors"):
            raise ValueError(f"{caller}: there is no option {key}")
        if value:
            raise NotImplementedError(f"{caller}: {key}={value!r} is not supported")


def _as_path(caller: str, path: Any, method: str) -> str | None:
    """None for a file object."""
    if isinstance(path, str | bytes | os.PathLike):
        return os.fsdecode(path)
    if not hasattr(path, method):
        raise ValueError(f"{caller}: path must be a path or a binary file, got {path!r}")
    return None


@capturing(None)
def save(obj: Any, path: File, protocol: int = 4, **configs: Any) -> None:
    """Writes a state dict, a tensor, or plain data with tensors inside, to a path or a file.

    A save that fails leaves what was at the path. `use_binary_format=True` writes one tensor as a
    binary record, with its LoD, instead of a pickle.

    >>> paddle.save(nn.Linear(2, 3).state_dict(), "linear.pdparams")
    >>> {name: list(value.shape) for name, value in paddle.load("linear.pdparams").items()}
    {'weight': [2, 3], 'bias': [3]}
    """
    from proa.framework import atomic_file, checkpoint

    binary = configs.pop("use_binary_format", False)
    protocol = configs.pop("pickle_protocol", None) or protocol
    _refuse_others("save", configs)
    if not isinstance(binary, bool):
        raise TypeError(f"save: use_binary_format must be a bool, got {binary!r}")
    if not isinstance(protocol, int) or not 2 <= protocol <= 4:
        raise ValueError(f"save: protocol must be 2, 3 or 4, got {protocol!r}")
    name = _as_path("save", path, "write")
    if name is None:
        checkpoint.write(obj, path, protocol, binary)  # type: ignore[arg-type]
        return
    if not os.path.basename(name):
        raise ValueError(f"save: path must end in a file's name, got {name!r}")
    with atomic_file.replacing(name) as file:
        checkpoint.write(obj, file, protocol, binary)


def load(path: File, **configs: Any) -> Any:
    """Reads what `save` wrote, in proa or in Paddle. It runs no code from the file.

    The prefix of an exported model gives that model's weights.

    `return_numpy=True` gives arrays instead of tensors. `keep_name_table=True` keeps a state dict's
    entry that maps its keys to the tensors' names.
    """
    from proa.framework import checkpoint

    as_arrays = configs.pop("return_numpy", False)
    keep_names = configs.pop("keep_name_table", False)
    _refuse_others("load", configs)
    name = _as_path("load", path, "read")
    if name is not None and (not os.path.exists(name) or os.path.isdir(name)):
        from proa.static.io import Loaded

        if not Loaded.program_at(name):
            raise ValueError(f"load: there is no file {name}")
        model = Loaded("load", name, {})
        return {model.keys[k]: x.numpy() if as_arrays else x for k, x in model.weights.items()}
    with reading("load", name or getattr(path, "name", "the file object")):
        if name is None:
            return checkpoint.read(path, as_arrays, keep_names, whole=False)  # type: ignore[arg-type]
        with open(name, "rb") as file:
            return checkpoint.read(file, as_arrays, keep_names, whole=True)


# What libraries build their own loaders from.

__getattr__ = lazy_names(__name__, {"EagerParamBase": "proa.base.framework"})


def _parse_every_object(
    obj: Any, condition_func: Callable[[Any], bool], convert_func: Callable[[Any], Any]
) -> Any:
    """`obj`, with `convert_func` of each part that `condition_func` picks."""
    if condition_func(obj):
        return convert_func(obj)
    if type(obj) not in (dict, OrderedDict, list, tuple, set):
        return obj
    parts = obj.values() if isinstance(obj, dict) else obj
    parsed = [_parse_every_object(part, condition_func, convert_func) for part in parts]
    return type(obj)(zip(obj, parsed, strict=True) if isinstance(obj, dict) else parsed)


def _transformed_from_lodtensor(obj: object) -> bool:
    import numpy

    return isinstance(obj, numpy.ndarray)


def _to_LodTensor(ndarray: Any) -> DenseTensor:
    dense = DenseTensor()
    dense.set(ndarray)
    return dense

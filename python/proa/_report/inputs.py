"""The tensors that a model is run on: read from files, or made up."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import proa

# A batch, and any other free size. Most image models take the first; text recognisers need 48.
_FREE_SIZES = ((1, 224), (2, 48))


class Input(NamedTuple):
    name: str
    tensor: proa.Tensor
    picked: bool
    """Whether proa chose any of its sizes."""


def _by_name(option: str, words: list[str], ports: list[Any]) -> dict[str, str]:
    names = [port.name for port in ports]
    found: dict[str, str] = {}
    for word in words:
        # Either side may hold an equals sign.
        name = max((name for name in names if word.startswith(f"{name}=")), key=len, default=None)
        if name is None and (len(names) != 1 or ("=" in word and option == "--shape")):
            raise ValueError(
                f"{option} {word!r} must start with NAME= for one of the inputs {names}"
            )
        value = word if name is None else word[len(name) + 1 :]
        name = names[0] if name is None else name
        if name in found:
            raise ValueError(f"{option} is given twice for the input {name!r}")
        found[name] = value
    return found


def _parsed_shape(word: str) -> list[int]:
    sizes = word.split(",") if word else []
    if not all(size.strip().isdecimal() and len(size) < 13 for size in sizes):
        raise ValueError(f"--shape must list sizes, as in 1,3,224,224, got {word!r}")
    return [int(size) for size in sizes]


def _loaded(path: str, port: Any) -> proa.Tensor:
    try:
        with open(path, "rb") as file:
            array = np.lib.format.read_array(file, allow_pickle=False)
        tensor = proa.to_tensor(array)
    except (ValueError, TypeError, MemoryError) as error:
        raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None
    if tensor.dtype != getattr(proa, port.dtype):
        raise ValueError(
            f"the input {port.name!r} takes {port.dtype}, and {path} has {array.dtype}"
        )
    return tensor


def _made_up(shape: list[int], port: Any) -> proa.Tensor:
    try:
        if "float" in port.dtype:
            return proa.rand(shape, "float32").astype(port.dtype)
        # 1 is valid as a token, a mask or a length.
        return proa.ones(shape, port.dtype)
    except (ValueError, MemoryError) as error:
        raise ValueError(f"cannot make the input {port.name!r} of shape {shape}: {error}") from None


def _picked_shape(declared: list[int], batch: int, free_size: int) -> list[int]:
    usual = {0: batch, 1: 3} if len(declared) == 4 else {0: batch}
    return [size if size >= 0 else usual.get(axis, free_size) for axis, size in enumerate(declared)]


class Feed:
    def __init__(self, ports: list[Any], shapes: list[str], files: list[str]) -> None:
        proa.seed(0)
        self._ports = ports
        self._given: dict[str, proa.Tensor] = {}
        shape_of, file_of = _by_name("--shape", shapes, ports), _by_name("--input", files, ports)
        for port in ports:
            name = port.name
            if name in shape_of and name in file_of:
                raise ValueError(f"the input {name!r} has both a --shape and an --input")
            if name in file_of:
                self._given[name] = _loaded(file_of[name], port)
            elif name in shape_of:
                self._given[name] = _made_up(_parsed_shape(shape_of[name]), port)
            elif port.shape is None:
                raise ValueError(f"the input {name!r} declares no shape: give one with --shape")
            elif all(size >= 0 for size in port.shape):
                self._given[name] = _made_up(port.shape, port)
            if port.shape and name in self._given and self._given[name].ndim != len(port.shape):
                got = list(self._given[name].shape)
                raise ValueError(f"the input {name!r} has the shape {port.shape}, got {got}")

    def choices(self) -> Iterator[list[Input]]:
        for sizes in _FREE_SIZES:
            yield [
                Input(port.name, self._given[port.name], False)
                if port.name in self._given
                else Input(port.name, _made_up(_picked_shape(port.shape, *sizes), port), True)
                for port in self._ports
            ]

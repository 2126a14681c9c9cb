"""The safetensors format: a header's length, that header in JSON, and the tensors' bytes."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping
from typing import BinaryIO

import numpy as np

from proa import Tensor
from proa._types import as_dtype, dtype_name, element_size
from proa.distributed.flex_checkpoint.metadata import LocalTensorMetadata

_DTYPES = {
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "BOOL": "bool",
    "U8": "uint8",
    "C64": "complex64",
    # Paddle's bfloat16 is NumPy's uint16, and some of its files say so.
    "U16": "bfloat16",
    "BF16": "bfloat16",
}
_CODES = {name: code for code, name in _DTYPES.items()}


class SafetensorsFile:
    """Maps a tensor's bytes when they are asked for, and for as long as they are in use."""

    def __init__(self, path: str) -> None:
        self._path, total = path, os.path.getsize(path)
        with open(path, "rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, total)))
        header.pop("__metadata__", None)
        self.parts: dict[str, LocalTensorMetadata] = {}
        self._starts: dict[str, int] = {}
        for key, entry in header.items():
            if entry["dtype"] not in _DTYPES:
                raise ValueError(f"{key} has the dtype {entry['dtype']}, which no tensor can have")
            name, shape = _DTYPES[entry["dtype"]], tuple(entry["shape"])
            start, stop = (8 + length + at for at in entry["data_offsets"])
            size = math.prod(shape) * element_size(as_dtype(name))
            if stop - start != size or not 8 + length <= start <= stop <= total:
                raise ValueError(f"the bytes of {key} do not fit its shape, or lie outside")
            self.parts[key] = LocalTensorMetadata((0,) * len(shape), shape, name, shape)
            self._starts[key] = start

    def __getitem__(self, key: str) -> np.ndarray:
        part = self.parts[key]
        kind = part.dtype.replace("bfloat16", "uint16")
        flat = np.memmap(self._path, kind, "r", self._starts[key], math.prod(part.local_shape))
        return np.asarray(flat).reshape(part.local_shape)


def write(tensors: Mapping[str, Tensor], file: BinaryIO) -> None:
    # With the widest elements first, each tensor is aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].element_size())
    header, at = {}, 0
    for key, tensor in ordered:
        if dtype_name(tensor.dtype) not in _CODES:
            raise ValueError(f"save_state_dict: safetensors has no {tensor.dtype}, for {key}")
        span = [at, at := at + tensor.size * tensor.element_size()]
        code = _CODES[dtype_name(tensor.dtype)]
        header[key] = {"dtype": code, "shape": list(tensor.shape), "data_offsets": span}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, tensor in ordered:
        file.write(tensor.numpy().tobytes())

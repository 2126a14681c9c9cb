"""Paddle's binary record of one tensor.

In order, little-endian: u32 0; u64 count of LoD levels, each a u64 count of bytes and that many
bytes of u64 offsets; u32 0; an i32 length and a protobuf of the dtype and sizes; the elements.
"""

import math
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from proa.framework.bounded_reader import BoundedReader

VERSION = bytes(4)

# bfloat16 is uint16 to NumPy.
_DTYPES = {
    0: "?", 1: "<i2", 2: "<i4", 3: "<i8", 4: "<f2", 5: "<f4", 6: "<f8",
    20: "u1", 21: "i1", 22: "<u2", 23: "<c8", 24: "<c16",
}  # fmt: skip
CODES = {np.dtype(dtype): code for code, dtype in _DTYPES.items()}
_DTYPE_TAG, _SIZE_TAG = 1 << 3, 2 << 3

Lod = list[list[int]]


def write(file: BinaryIO, array: np.ndarray, lod: Lod) -> None:
    numbers = [_DTYPE_TAG, CODES[array.dtype]]
    for size in array.shape:
        numbers += [_SIZE_TAG, size]
    description = b"".join(map(_varint, numbers))
    file.write(VERSION + struct.pack("<Q", len(lod)))
    for level in lod:
        file.write(struct.pack(f"<{1 + len(level)}Q", 8 * len(level), *level))
    file.write(VERSION + struct.pack("<i", len(description)) + description)
    file.write(np.ravel(array).view(np.uint8).data)


def read(reader: BoundedReader) -> tuple[np.ndarray, Lod]:
    def number(size: int) -> int:
        return int.from_bytes(reader.read(size), "little")

    reader.read(len(VERSION))
    lod = [np.frombuffer(reader.read(number(8)), "<u8").tolist() for _ in range(number(8))]
    if version := number(4):
        raise ValueError(f"its tensor record has the unknown version {version}")
    numbers = list(_varints(reader.read(number(4))))
    tags, values = numbers[::2], numbers[1::2]
    if (
        tags != [_DTYPE_TAG] + [_SIZE_TAG] * (len(values) - 1)
        or not values
        or values[0] not in _DTYPES
    ):
        raise ValueError("its tensor record has no valid dtype and shape")
    dtype, shape = np.dtype(_DTYPES[values[0]]), values[1:]
    return np.frombuffer(reader.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape), lod


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([group | 0x80 for group in groups[:-1]] + groups[-1:])


def _varints(data: bytes) -> Iterator[int]:
    if len(data) > 1024:
        raise ValueError(f"its tensor record claims {len(data)} bytes of dtype and shape")
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            yield number
            number = shift = 0

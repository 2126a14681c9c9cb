"""Tensors as lists of boxes in files, which can be cut, joined and turned before any is read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import proa
from proa import Tensor
from proa._types import as_dtype
from proa.distributed.flex_checkpoint.metadata import LocalTensorMetadata

Sizes = tuple[int, ...]


def _with(sizes: Sizes, axis: int, size: int) -> Sizes:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def box(offset: Sizes, shape: Sizes) -> tuple[slice, ...]:
    return tuple(slice(at, at + size) for at, size in zip(offset, shape, strict=True))


def _boxes_in(shape: Sizes, start: int, stop: int) -> Iterator[tuple[Sizes, Sizes]]:
    """The offsets and shapes of the boxes that make up a range of row-major positions."""
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    while start < stop:
        offset = tuple(start // stride % size for stride, size in zip(strides, shape, strict=True))
        axis = next(
            a for a, step in enumerate(strides) if not start % step and step <= stop - start
        )
        count = min(shape[axis] - offset[axis], (stop - start) // strides[axis])
        yield offset, (1,) * axis + (count, *shape[axis + 1 :])
        start += count * strides[axis]


def runs_of(part: LocalTensorMetadata) -> Iterator[tuple[slice | None, Sizes, Sizes]]:
    """Each box of a part: where it lies in it if that is flattened, its offset, and its shape."""
    if not part.is_flattened or part.flattened_range is None:
        yield None, tuple(part.global_offset), tuple(part.local_shape)
        return
    at = 0
    for offset, shape in _boxes_in(part.local_shape, *part.flattened_range):
        place = tuple(map(sum, zip(offset, part.global_offset, strict=True)))
        yield slice(at, at := at + math.prod(shape)), place, shape


def _check(key: str, part: LocalTensorMetadata) -> None:
    """A file may say anything."""
    lists = part.local_shape, part.global_offset, part.global_shape or part.local_shape
    span = (part.flattened_range if part.is_flattened else None) or (0, 0)
    if (
        not all(type(size) is int and size >= 0 for sizes in (*lists, span) for size in sizes)
        or len(set(map(len, lists))) > 1
        or span[1] > math.prod(part.local_shape)
    ):
        raise ValueError(f"the sizes of {key} make no sense: {part}")
    as_dtype(part.dtype)


class Piece(NamedTuple):
    """The box of `shape` at `offset` in a value, whose axis i is the stored axis `axes[i]`."""

    file: Any
    key: str
    run: slice | None
    stored_shape: Sizes
    start: Sizes
    axes: Sizes
    offset: Sizes
    shape: Sizes
    #: As stored, and then after each cast.
    dtypes: tuple[str, ...]

    def read(self, stored: Any) -> Tensor:
        """Takes it from a tensor, or from an array with the bits of one."""
        if self.run is not None:
            stored = stored.reshape([-1])[self.run].reshape(self.stored_shape)
        if tuple(stored.shape) != self.stored_shape:
            raise ValueError(f"{self.key} has shape {stored.shape}, not {self.stored_shape}")
        slices = dict(zip(self.axes, box(self.start, self.shape), strict=True))
        data = stored[(*(slices[axis] for axis in sorted(slices)), ...)]
        if not isinstance(data, Tensor):
            data = proa.to_tensor(data, place="cpu")
        if data.dtype != (kind := as_dtype(self.dtypes[0])):
            data = data.view(kind)
        for name in self.dtypes[1:]:
            data = data.astype(name)
        return data.transpose(list(self.axes))


class Value(NamedTuple):
    """A tensor that has not been read. `ranks` is the number of parts that it was saved in."""

    shape: Sizes
    pieces: list[Piece]
    ranks: int = 1

    @staticmethod
    def stored(key: str, parts: Sequence[tuple[LocalTensorMetadata, Any]]) -> Value:
        """From each of its parts, with the file that holds it."""
        pieces = []
        for part, file in parts:
            _check(key, part)
            for run, offset, shape in runs_of(part):
                start, axes = (0,) * len(shape), tuple(range(len(shape)))
                pieces += [Piece(file, key, run, shape, start, axes, offset, shape, (part.dtype,))]
        ends = [map(sum, zip(p.global_offset, p.local_shape, strict=True)) for p, _ in parts]
        whole = parts[0][0].global_shape or map(max, zip(*ends, strict=True))
        return Value(tuple(whole), pieces, len({part.global_offset for part, _ in parts}))

    def narrowed(self, axis: int, start: int, size: int) -> Value:
        pieces = []
        for piece in self.pieces:
            first = max(start, piece.offset[axis])
            count = min(start + size, piece.offset[axis] + piece.shape[axis]) - first
            if count > 0:
                skipped = piece.start[axis] + first - piece.offset[axis]
                moved = piece._replace(
                    start=_with(piece.start, axis, skipped),
                    offset=_with(piece.offset, axis, first - start),
                    shape=_with(piece.shape, axis, count),
                )
                pieces.append(moved)
        return Value(_with(self.shape, axis, size), pieces)

    def split(self, axis: int, shares: Sequence[int]) -> list[Value]:
        """Into parts whose sizes are in the proportions of `shares`."""
        unit, rest = divmod(self.shape[axis], sum(shares))
        if rest:
            raise ValueError(f"axis {axis} of shape {self.shape} is no multiple of {sum(shares)}")
        return [self.narrowed(axis, unit * sum(shares[:i]), unit * n) for i, n in enumerate(shares)]

    @staticmethod
    def joined(values: Sequence[Value], axis: int) -> Value:
        if len({_with(value.shape, axis, 0) for value in values}) > 1:
            raise ValueError(f"cannot join {[value.shape for value in values]} along axis {axis}")
        pieces, at = [], 0
        for value in values:
            for piece in value.pieces:
                offset = _with(piece.offset, axis, piece.offset[axis] + at)
                pieces.append(piece._replace(offset=offset))
            at += value.shape[axis]
        return Value(_with(values[0].shape, axis, at), pieces)

    def permuted(self, order: Sequence[int] = ()) -> Value:
        """With its axes in `order`, or else reversed."""
        order = order or range(len(self.shape))[::-1]
        if sorted(order) != list(range(len(self.shape))):
            raise ValueError(f"{order} is no order of the axes of shape {self.shape}")

        def turned(item: Any, *fields: str) -> Any:
            return item._replace(**{f: tuple(getattr(item, f)[a] for a in order) for f in fields})

        pieces = [turned(piece, "start", "axes", "offset", "shape") for piece in self.pieces]
        return turned(self, "shape")._replace(pieces=pieces)

    def cast(self, name: str) -> Value:
        as_dtype(name)
        return self._replace(pieces=[p._replace(dtypes=(*p.dtypes, name)) for p in self.pieces])

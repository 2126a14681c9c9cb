"""Descriptions of a model's inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import proa
from proa._types import as_dtype

__all__ = ["InputSpec"]


class InputSpec:
    """The shape, dtype and name of an input. A size of None or -1 is one that varies."""

    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: Any = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"InputSpec: shape must be a list or a tuple, got {shape!r}")
        if not all(size is None or isinstance(size, int | np.integer) for size in shape):
            raise ValueError(f"InputSpec: shape must hold integers or None, got {shape!r}")
        self.shape = tuple(-1 if size is None else max(int(size), -1) for size in shape)
        self.dtype = None if dtype is None else as_dtype(dtype)
        self.name = name
        self.stop_gradient = stop_gradient

    @classmethod
    def from_tensor(cls, tensor: proa.Tensor, name: str | None = None) -> InputSpec:
        if not isinstance(tensor, proa.Tensor):
            raise ValueError(f"InputSpec.from_tensor: needs a tensor, got {type(tensor).__name__}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: np.ndarray, name: str | None = None) -> InputSpec:
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> InputSpec:
        """Puts a size in front, in place."""
        sizes = batch_size if isinstance(batch_size, list | tuple) else [batch_size]
        if len(sizes) != 1 or not isinstance(sizes[0], int):
            error = TypeError if len(sizes) == 1 else ValueError
            raise error(f"InputSpec.batch: batch_size must be one integer, got {batch_size!r}")
        self.shape = (sizes[0], *self.shape)
        return self

    def unbatch(self) -> InputSpec:
        """Drops the first size, in place."""
        if not self.shape:
            raise ValueError("InputSpec.unbatch: the shape is empty")
        self.shape = self.shape[1:]
        return self

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(shape={self.shape}, dtype={self.dtype}, name={self.name}, "
            f"stop_gradient={self.stop_gradient})"
        )

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

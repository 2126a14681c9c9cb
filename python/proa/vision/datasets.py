"""MNIST and Fashion-MNIST, from idx files on this machine."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from proa.io import Dataset
from proa.vision.image import checked_backend

__all__ = ["MNIST", "FashionMNIST"]

FilePath = str | os.PathLike[str]


def _read_idx(path: Path, rank: int) -> np.ndarray:
    data = path.read_bytes()
    try:
        data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged: {error}") from error
    start = 4 + 4 * rank
    shape = [int.from_bytes(data[at : at + 4], "big") for at in range(4, start, 4)]
    if data[:4] != bytes([0, 0, 8, rank]) or len(data) != start + math.prod(shape):
        raise ValueError(f"{path} is not a whole idx file of bytes with {rank} axes")
    return np.frombuffer(data, np.uint8, offset=start).reshape(shape)


class MNIST(Dataset[tuple[Any, np.ndarray]]):
    """Pairs of a 28 x 28 image and an int64 label of shape [1].

    Without paths it reads the files that Paddle or a system package has left. It downloads nothing.
    The image is a PIL one, or with backend="cv2" a float32 array.
    """

    NAME = "mnist"

    def __init__(
        self,
        image_path: FilePath | None = None,
        label_path: FilePath | None = None,
        mode: str = "train",
        transform: Callable[[Any], Any] | None = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        me = type(self).__name__
        self.mode = mode.lower()
        if self.mode not in ("train", "test"):
            raise AssertionError(f"{me}: mode must be 'train' or 'test', got {mode!r}")
        self.backend = checked_backend(backend)
        if self.backend == "tensor":
            raise ValueError(f"{me}: backend must be 'pil' or 'cv2', got 'tensor'")
        self.transform = transform
        self.image_path = image_path or self._find("image_path", "images-idx3", download)
        self.label_path = label_path or self._find("label_path", "labels-idx1", download)
        images = _read_idx(Path(self.image_path), 3)
        self._image_shape = images.shape[1:]
        self.images = images.reshape(len(images), math.prod(self._image_shape))
        self.labels = _read_idx(Path(self.label_path), 1).astype(np.int64).reshape(-1, 1)
        if len(self.images) != len(self.labels):
            raise ValueError(
                f"{me}: {self.image_path} has {len(self.images)} images, "
                f"but {self.label_path} has {len(self.labels)} labels"
            )

    def _find(self, argument: str, kind: str, download: bool) -> Path:
        name = f"{'train' if self.mode == 'train' else 't10k'}-{kind}-ubyte.gz"
        folders = [Path.home() / ".cache/paddle/dataset", Path("/usr/share/datasets")]
        places = [folder / self.NAME / name for folder in folders]
        for place in places:
            if place.is_file():
                return place
        raise (FileNotFoundError if download else AssertionError)(
            f"{type(self).__name__}: proa downloads nothing; pass {argument}, "
            f"or put the file at {places[0]}"
        )

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        image: Any = self.images[idx].reshape(self._image_shape)
        if self.backend == "pil":
            from PIL import Image

            image = Image.fromarray(image.astype(np.uint8))
        else:
            image = image.astype(np.float32)
        return self.transform(image) if self.transform else image, self.labels[idx].copy()

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Pictures of ten kinds of clothing, in MNIST's format."""

    NAME = "fashion-mnist"

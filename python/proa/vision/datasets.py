"""Data sets of images, from files on this machine."""

from __future__ import annotations

import functools
import gzip
import io
import math
import os
import tarfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import proa
from proa._modules import left_out_names
from proa.framework import safe_pickle
from proa.framework.bounded_reader import BoundedReader
from proa.io import Dataset
from proa.vision.image import checked_backend

__all__ = ["MNIST", "Cifar10", "Cifar100", "DatasetFolder", "FashionMNIST", "ImageFolder"]
__getattr__ = left_out_names(__name__)

FilePath = str | os.PathLike[str]
Transform = Callable[[Any], Any] | None

IMG_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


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


class _Published(Dataset[tuple[Any, np.ndarray]]):
    def __init__(self, mode: str, transform: Transform, backend: str | None) -> None:
        me = type(self).__name__
        self.mode = mode.lower()
        if self.mode not in ("train", "test"):
            raise AssertionError(f"{me}: mode must be 'train' or 'test', got {mode!r}")
        self.backend = checked_backend(backend)
        if self.backend == "tensor":
            raise ValueError(f"{me}: backend must be 'pil' or 'cv2', got 'tensor'")
        self.transform = transform

    def _find(self, argument: str, name: str, download: bool) -> Path:
        places = [Path.home() / ".cache/paddle/dataset" / name, Path("/usr/share/datasets", name)]
        for place in places:
            if place.is_file():
                return place
        raise (FileNotFoundError if download else AssertionError)(
            f"{type(self).__name__}: proa downloads no data sets; pass {argument}, "
            f"or put the file at {places[0]}"
        )


class MNIST(_Published):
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
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        part = f"{self.NAME}/{'train' if self.mode == 'train' else 't10k'}"
        find = functools.partial(self._find, download=download)
        self.image_path = image_path or find("image_path", f"{part}-images-idx3-ubyte.gz")
        self.label_path = label_path or find("label_path", f"{part}-labels-idx1-ubyte.gz")
        images = _read_idx(Path(self.image_path), 3)
        self._image_shape = images.shape[1:]
        self.images = images.reshape(len(images), math.prod(self._image_shape))
        self.labels = _read_idx(Path(self.label_path), 1).astype(np.int64).reshape(-1, 1)
        if len(self.images) != len(self.labels):
            raise ValueError(
                f"{type(self).__name__}: {self.image_path} has {len(self.images)} images, "
                f"but {self.label_path} has {len(self.labels)} labels"
            )

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        image: Any = self.images[idx].reshape(self._image_shape)
        if self.backend == "pil":
            image = Image.fromarray(image.astype(np.uint8))
        else:
            image = image.astype(np.float32)
        return self.transform(image) if self.transform else image, self.labels[idx].copy()

    def __len__(self) -> int:
        return len(self.labels)


class FashionMNIST(MNIST):
    """Pictures of ten kinds of clothing, in MNIST's format."""

    NAME = "fashion-mnist"


def _cifar_samples(batch: dict[Any, Any]) -> list[tuple[np.ndarray, int]]:
    fields = {os.fsdecode(key): value for key, value in batch.items()}
    labels = fields["labels" if "labels" in fields else "fine_labels"]
    return list(zip(fields["data"].reshape(-1, 3 * 32 * 32), map(int, labels), strict=True))


class Cifar10(_Published):
    """Pairs of a 32 x 32 colour image and a 0-d int64 label, from the archive for Python.

    Without `data_file` it reads the one that Paddle has left. It downloads nothing, and runs no
    code from the archive. The image is a PIL one, or with backend="cv2" an array of floats.
    """

    _ARCHIVE, _TRAIN_PREFIX = "cifar/cifar-10-python.tar.gz", "data_batch"

    def __init__(
        self,
        data_file: FilePath | None = None,
        mode: str = "train",
        transform: Transform = None,
        download: bool = True,
        backend: str | None = None,
    ) -> None:
        super().__init__(mode, transform, backend)
        self.data_file = data_file or self._find("data_file", self._ARCHIVE, download)
        self.dtype = proa.get_default_dtype()
        prefix, batches = self._TRAIN_PREFIX if self.mode == "train" else "test", {}
        with open(self.data_file, "rb") as file:
            try:
                with tarfile.open(fileobj=file) as archive:
                    for member in archive:
                        if member.isfile() and os.path.basename(member.name).startswith(prefix):
                            content = archive.extractfile(member).read()  # type: ignore[union-attr]
                            batch = safe_pickle.load(BoundedReader(io.BytesIO(content)))
                            batches[member.name] = _cifar_samples(batch)
            except Exception as error:  # Damaged data can make the readers raise almost anything.
                raise ValueError(f"cannot read {self.data_file} as CIFAR: {error!r}") from error
        if not batches:
            raise ValueError(f"{type(self).__name__}: {self.data_file} has no file named {prefix}*")
        self.data = [sample for name in sorted(batches) for sample in batches[name]]

    def __getitem__(self, idx: int) -> tuple[Any, np.ndarray]:
        pixels, label = self.data[idx]
        image: Any = pixels.reshape(3, 32, 32).transpose(1, 2, 0).copy()
        image = Image.fromarray(image.astype(np.uint8)) if self.backend == "pil" else image
        image = self.transform(image) if self.transform else image
        return image if self.backend == "pil" else image.astype(self.dtype), np.array(
            label, "int64"
        )

    def __len__(self) -> int:
        return len(self.data)


class Cifar100(Cifar10):
    """CIFAR's pictures in a hundred classes."""

    _ARCHIVE, _TRAIN_PREFIX = "cifar/cifar-100-python.tar.gz", "train"


def default_loader(path: FilePath) -> Any:
    """An RGB image: a PIL one, or an array if the backend is "cv2"."""
    with Image.open(path) as image:
        rgb = image.convert("RGB")
    return np.array(rgb) if checked_backend(None) == "cv2" else rgb


class _Folder(Dataset[Any]):
    def __init__(
        self,
        root: FilePath,
        loader: Callable[[str], Any] | None = None,
        extensions: Sequence[str] | None = None,
        transform: Transform = None,
        is_valid_file: Callable[[str], bool] | None = None,
    ) -> None:
        self.root, self.loader, self.transform = root, loader or default_loader, transform
        self.extensions = extensions or (("",) if is_valid_file else IMG_EXTENSIONS)
        endings = tuple(each.lower() for each in self.extensions)

        def files_under(top: str) -> list[str]:
            folders = sorted(os.walk(top, followlinks=True))
            paths = [os.path.join(at, name) for at, _, names in folders for name in sorted(names)]
            valid = paths if is_valid_file is None else filter(is_valid_file, paths)
            return [path for path in valid if path.lower().endswith(endings)]

        self.samples = self._scan(os.path.expanduser(root), files_under)
        if not self.samples:
            raise RuntimeError(
                f"{type(self).__name__}: found no valid file under {root} "
                f"whose name ends in one of {endings}"
            )

    def _scan(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        return files_under(root)

    def _read(self, path: str) -> Any:
        sample = self.loader(path)
        return self.transform(sample) if self.transform else sample

    def __len__(self) -> int:
        return len(self.samples)


class ImageFolder(_Folder):
    """A list of one image for each file under `root` that has an extension and is valid."""

    def __getitem__(self, index: int) -> list[Any]:
        return [self._read(self.samples[index])]


class DatasetFolder(_Folder):
    """Pairs of an image and its class: the place of its folder among those in `root`, by name."""

    def _find_classes(self, dir: str) -> tuple[list[str], dict[str, int]]:
        classes = sorted(entry.name for entry in os.scandir(dir) if entry.is_dir())
        return classes, {name: index for index, name in enumerate(classes)}

    def _scan(self, root: str, files_under: Callable[[str], list[str]]) -> list[Any]:
        self.classes, self.class_to_idx = self._find_classes(root)
        samples = [
            (path, index)
            for name, index in sorted(self.class_to_idx.items())
            for path in files_under(os.path.join(root, name))
        ]
        self.targets = [index for _, index in samples]
        return samples

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, target = self.samples[index]
        return self._read(path), target

"""Reading images, and the kind of object that they are read as."""

import io
import os
from typing import Any

import numpy as np

import proa

_backend = "pil"


def checked_backend(backend: str | None) -> str:
    if backend not in (None, "pil", "cv2", "tensor"):
        raise ValueError(f"backend must be 'pil', 'cv2' or 'tensor', got {backend!r}")
    return backend or _backend


def get_image_backend() -> str:
    """The backend that is used where none is given."""
    return _backend


def set_image_backend(backend: str) -> None:
    """Chooses PIL images ("pil"), arrays ("cv2") or tensors ("tensor")."""
    global _backend
    _backend = checked_backend(backend)


def image_load(path: str | os.PathLike[str], backend: str | None = None) -> Any:
    """A PIL image, or with "cv2" OpenCV's array in BGR order."""
    match checked_backend(backend):
        case "pil":
            from PIL import Image

            return Image.open(path)
        case "cv2":
            import cv2  # type: ignore[import-not-found, unused-ignore]

            return cv2.imread(os.fspath(path))
    raise NotImplementedError("image_load: the backend 'tensor' cannot read files; use 'pil'")


def read_file(filename: str | os.PathLike[str], name: str | None = None) -> proa.Tensor:
    """A file's bytes, as a vector of uint8 on the CPU."""
    return proa.to_tensor(np.fromfile(filename, np.uint8), place="cpu")


def decode_jpeg(x: proa.Tensor, mode: str = "unchanged", name: str | None = None) -> proa.Tensor:
    """A JPEG file's bytes as uint8 [channels, height, width]: "unchanged", "gray" or "rgb"."""
    from PIL import Image

    modes = {"unchanged": None, "gray": "L", "rgb": "RGB"}
    if mode not in modes:
        raise ValueError(f"decode_jpeg: mode must be 'unchanged', 'gray' or 'rgb', got {mode!r}")
    if x.dtype != proa.uint8 or x.ndim != 1:
        raise ValueError(f"decode_jpeg: x must be a vector of uint8, got {x.dtype} {x.shape}")
    try:
        image = Image.open(io.BytesIO(x.numpy().tobytes()), formats=["JPEG"]).convert(modes[mode])
    except OSError as error:
        raise ValueError(f"decode_jpeg: x does not hold a whole JPEG file: {error}") from error
    return proa.to_tensor(np.atleast_3d(np.asarray(image)).transpose(2, 0, 1))

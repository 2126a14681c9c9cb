"""The kind of object that an image is read as."""

import os
from typing import Any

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

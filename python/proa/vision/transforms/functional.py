"""Functions of one image: a PIL one, an array with channels last, or a tensor with them first.

Each gives an image of the kind that it got, except `to_tensor` and `normalize`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import proa
from proa import Tensor

Picture = Any
Size = int | Sequence[int]

INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "area", "box", "lanczos", "hamming")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")


def _is_pil_image(img: object) -> bool:
    return isinstance(img, Image.Image)


def _is_tensor_image(img: object) -> bool:
    return isinstance(img, Tensor)


def _is_numpy_image(img: object) -> bool:
    return isinstance(img, np.ndarray) and img.ndim in (2, 3)


def image_size(caller: str, img: Picture) -> tuple[int, int]:
    """(height, width), after a check that `img` is an image."""
    if _is_pil_image(img):
        return img.height, img.width
    if _is_numpy_image(img):
        return img.shape[0], img.shape[1]
    if _is_tensor_image(img) and img.ndim in (3, 4):
        return img.shape[-2], img.shape[-1]
    shape = f" of shape {list(img.shape)}" if hasattr(img, "shape") else ""
    raise (RuntimeError if _is_tensor_image(img) else TypeError)(
        f"{caller}: img must be a PIL image, an array with 2 or 3 axes or a tensor with 3 or 4, "
        f"got a {type(img).__name__}{shape}"
    )


def check_choice(
    caller: str,
    name: str,
    value: str,
    choices: Sequence[str],
    error: type[Exception] = AssertionError,
) -> None:
    if value not in choices:
        raise error(f"{caller}: {name} must be one of {', '.join(choices)}, got {value!r}")


def pair(size: Size) -> tuple[int, int]:
    height, width = (size, size) if np.ndim(size) == 0 else size  # type: ignore[misc]
    return int(height), int(width)  # type: ignore[arg-type]


def to_tensor(pic: Picture, data_format: str = "CHW") -> Tensor:
    """A tensor with a channel axis. Bytes become float32 from 0 to 1; other dtypes stay."""
    image_size("to_tensor", pic)
    check_choice("to_tensor", "data_format", data_format, ("CHW", "HWC"), ValueError)
    if _is_tensor_image(pic):
        return pic if data_format == "CHW" else pic.moveaxis(-3, -1)
    if _is_pil_image(pic) and pic.mode in ("1", "I;16"):
        pic = pic.convert("L" if pic.mode == "1" else "I")
    array = np.atleast_3d(np.asarray(pic))
    tensor = proa.to_tensor(array.transpose(2, 0, 1) if data_format == "CHW" else array)
    return tensor.astype("float32") / 255 if array.dtype == np.uint8 else tensor


def normalize(
    img: Picture,
    mean: Sequence[float],
    std: Sequence[float],
    data_format: str = "CHW",
    to_rgb: bool = False,
) -> Picture:
    """(img - mean) / std for each channel; a PIL image gives an array. `to_rgb` reverses BGR."""
    check_choice("normalize", "data_format", data_format, ("CHW", "HWC"))
    shape, axis = ((-1, 1, 1), -3) if data_format == "CHW" else ((-1,), -1)
    centre, spread = (np.asarray(each, np.float32).reshape(shape) for each in (mean, std))
    if _is_tensor_image(img):
        img = img.flip(axis) if to_rgb else img
        img = img if img.is_floating_point() else img.astype("float32")
        return (img - centre) / spread
    array = np.asarray(img, np.float32) if _is_pil_image(img) else img
    return ((np.flip(array, axis) if to_rgb else array) - centre) / spread


def resize(img: Picture, size: Size, interpolation: str = "bilinear") -> Picture:
    """Resamples to (height, width), or so that the shorter side is `size`."""
    height, width = image_size("resize", img)
    if isinstance(size, int):
        shorter = max(min(height, width), 1)
        target = size * height // shorter, size * width // shorter
    elif np.shape(size) == (2,):
        target = pair(size)
    else:
        raise TypeError(f"resize: size must be an integer or two of them, got {size!r}")
    if min(target) <= 0:
        raise ValueError(f"resize: cannot make a {height} x {width} image of size {size}")
    if _is_pil_image(img):
        filters = [name for name in INTERPOLATIONS if name != "area"]
        check_choice("resize", "a PIL image's interpolation", interpolation, filters, ValueError)
        return img.resize(target[::-1], Image.Resampling[interpolation.upper()])
    return (_resize_tensor if _is_tensor_image(img) else _resize_array)(img, target, interpolation)


def _resize_tensor(img: Tensor, size: tuple[int, int], interpolation: str) -> Tensor:
    batch = img if img.ndim == 4 else img.unsqueeze(0)
    exact = img.is_floating_point()
    out = proa.nn.functional.interpolate(
        batch if exact else batch.astype("float32"), size, mode=interpolation
    )
    if not exact:
        limits = proa.iinfo(img.dtype)
        out = out.round().clip(limits.min, limits.max).astype(img.dtype)
    return out if img.ndim == 4 else out.squeeze(0)


@functools.cache
def _opencv() -> Any:
    try:
        import cv2  # type: ignore[import-not-found, unused-ignore]
    except ImportError:
        return None
    return cv2


def _resize_array(img: np.ndarray, size: tuple[int, int], interpolation: str) -> np.ndarray:
    """Paddle needs OpenCV here. Without it, bytes can round to a neighbour of Paddle's value."""
    flags = {"nearest": "NEAREST", "bilinear": "LINEAR", "bicubic": "CUBIC"}
    if cv2 := _opencv():
        flags |= {"area": "AREA", "lanczos": "LANCZOS4"}
    check_choice("resize", "an array's interpolation", interpolation, list(flags), ValueError)
    if cv2:
        out = cv2.resize(
            img, size[::-1], interpolation=getattr(cv2, f"INTER_{flags[interpolation]}")
        )
    else:
        planes = proa.to_tensor(np.atleast_3d(img), place="cpu").moveaxis(-1, 0)
        out = _resize_tensor(planes, size, interpolation).moveaxis(0, -1).numpy()
    return out.reshape(size + img.shape[2:])


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """The part whose top left corner is at (top, left)."""
    image_size("crop", img)
    if _is_pil_image(img):
        return img.crop((left, top, left + width, top + height))
    rows, columns = slice(top, top + height), slice(left, left + width)
    return img[..., rows, columns] if _is_tensor_image(img) else img[rows, columns]


def center_crop(img: Picture, output_size: Size) -> Picture:
    """The middle part. Where the image is too small, it is padded with zeros."""
    (height, width), (rows, columns) = image_size("center_crop", img), pair(output_size)
    top, left = round((height - rows) / 2), round((width - columns) / 2)
    if rows > height or columns > width:
        border = max(rows - height, columns - width)
        img, top, left = pad(img, border), top + border, left + border
    return crop(img, top, left, rows, columns)


def hflip(img: Picture) -> Picture:
    """Swaps left and right."""
    image_size("hflip", img)
    if _is_pil_image(img):
        return ImageOps.mirror(img)
    return img.flip(-1) if _is_tensor_image(img) else img[:, ::-1].copy()


def vflip(img: Picture) -> Picture:
    """Swaps top and bottom."""
    image_size("vflip", img)
    if _is_pil_image(img):
        return ImageOps.flip(img)
    return img.flip(-2) if _is_tensor_image(img) else img[::-1].copy()


def borders(caller: str, padding: Size) -> list[int]:
    """Left, top, right and bottom, from one, two or four numbers."""
    if not isinstance(padding, int | Sequence) or isinstance(padding, str):
        raise TypeError(f"{caller}: padding must be an integer or a list, got {padding!r}")
    if isinstance(padding, int):
        return [padding] * 4
    if len(padding) not in (2, 4):
        raise ValueError(f"{caller}: padding must have 2 or 4 numbers, got {padding!r}")
    return list(padding) * (4 // len(padding))


def pad(img: Picture, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Picture:
    """Adds a border: of `fill`, of the edge, or of a mirror image with or without the edge.

    `padding` is one width, or (left and right, top and bottom), or (left, top, right, bottom).
    """
    height, width = image_size("pad", img)
    left, top, right, bottom = borders("pad", padding)
    check_choice("pad", "padding_mode", padding_mode, PADDING_MODES)
    mode: Any = padding_mode
    if mode == "constant":
        if _is_pil_image(img):
            return ImageOps.expand(img, (left, top, right, bottom), fill)
        size = (top + height + bottom, left + width + right)
        rows, columns = slice(top, top + height), slice(left, left + width)
        if _is_tensor_image(img):
            colour = proa.to_tensor(fill, img.dtype, img.place).reshape([-1, 1, 1])
            canvas = colour.expand([*img.shape[:-2], *size])
            canvas[..., rows, columns] = img
        else:
            canvas = np.full(size + img.shape[2:], fill, img.dtype)
            canvas[rows, columns] = img
        return canvas
    from_rows = np.pad(np.arange(height), (top, bottom), mode)
    from_columns = np.pad(np.arange(width), (left, right), mode)
    if _is_tensor_image(img):
        return img[..., from_rows, :][..., from_columns]
    padded = np.asarray(img)[np.ix_(from_rows, from_columns)]
    if not _is_pil_image(img):
        return padded
    out = Image.fromarray(padded)
    if img.mode == "P":
        out.putpalette(img.getpalette())
    return out

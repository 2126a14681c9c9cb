"""Functions of one image: a PIL one, an array with channels last, or a tensor with them first.

Each gives an image of the kind that it got, except `to_tensor` and `normalize`.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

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
    """(img - mean) / std for each channel; a PIL image gives an array.

    `to_rgb` reverses the channels of an array or a PIL image. A tensor is taken to be RGB already.
    """
    check_choice("normalize", "data_format", data_format, ("CHW", "HWC"))
    shape, axis = ((-1, 1, 1), -3) if data_format == "CHW" else ((-1,), -1)
    centre, spread = (np.asarray(each, np.float32).reshape(shape) for each in (mean, std))
    if _is_tensor_image(img):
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
    if _is_numpy_image(img) and (flag := _opencv_flag("resize", interpolation)) is not None:
        out = _opencv().resize(img, target[::-1], interpolation=flag)
        return out.reshape(target + img.shape[2:])
    return _on_floats(img, lambda x: proa.nn.functional.interpolate(x, target, mode=interpolation))


def _on_floats(img: Picture, function: Callable[[Tensor], Tensor]) -> Picture:
    """Applies a function of a batch of floats to a tensor or an array. Integers are rounded."""
    if _is_numpy_image(img):
        tensor = proa.to_tensor(np.atleast_3d(img), place="cpu")
        planes = _on_floats(tensor.moveaxis(-1, 0), function)
        return (planes[0] if img.ndim == 2 else planes.moveaxis(0, -1)).numpy()
    batch = img if img.ndim == 4 else img.unsqueeze(0)
    exact = img.is_floating_point()
    out = function(batch if exact else batch.astype("float32"))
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


def _opencv_flag(caller: str, interpolation: str) -> int | None:
    """None without OpenCV. Paddle needs it for arrays; bytes may then round otherwise."""
    flags = {"nearest": "NEAREST", "bilinear": "LINEAR", "bicubic": "CUBIC"}
    if cv2 := _opencv():
        flags |= {"area": "AREA", "lanczos": "LANCZOS4"}
    check_choice(caller, "an array's interpolation", interpolation, list(flags), ValueError)
    return getattr(cv2, f"INTER_{flags[interpolation]}") if cv2 else None


def crop(img: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """The part whose top left corner is at (top, left)."""
    image_size("crop", img)
    if _is_pil_image(img):
        # Pillow refuses NumPy's numbers.
        return img.crop(np.array([left, top, left + width, top + height]).tolist())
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
    if _is_tensor_image(img) and min(left, top, right, bottom) < 0:
        img = img[
            ..., max(-top, 0) : height + min(bottom, 0), max(-left, 0) : width + min(right, 0)
        ]
        return pad(img, [max(side, 0) for side in (left, top, right, bottom)], fill, padding_mode)
    mode: Any = padding_mode
    if mode == "constant":
        if _is_pil_image(img):
            return ImageOps.expand(img, (left, top, right, bottom), fill)
        size = (top + height + bottom, left + width + right)
        rows, columns = slice(top, top + height), slice(left, left + width)
        if _is_tensor_image(img):
            colour = proa.to_tensor(fill, img.dtype, img.place).reshape([-1, 1, 1])
            canvas: Any = colour.expand([*img.shape[:-2], *size])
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


def erase(img: Picture, i: int, j: int, h: int, w: int, v: Any, inplace: bool = False) -> Picture:
    """Writes `v` over `h` rows from `i` and `w` columns from `j`. A PIL image is always copied."""
    image_size("erase", img)
    if _is_tensor_image(img):
        out = img if inplace else img.clone()
        out[..., i : i + h, j : j + w] = v
        return out
    out = img if inplace and _is_numpy_image(img) else np.array(img)
    out[i : i + h, j : j + w] = v
    return Image.fromarray(out) if _is_pil_image(img) else out


def _is_coloured(caller: str, img: Picture) -> bool:
    image_size(caller, img)
    if _is_pil_image(img):
        return img.mode not in ("1", "L", "I", "F")
    channels = img.shape[-3] if _is_tensor_image(img) else np.atleast_3d(img).shape[2]
    if channels not in (1, 3):
        raise ValueError(f"{caller}: img must have 1 or 3 channels, got shape {list(img.shape)}")
    return channels == 3


def _luma(caller: str, img: Picture) -> Picture:
    """One channel, of floats if `img` has three."""
    if not _is_coloured(caller, img):
        return img
    if _is_numpy_image(img):
        return img @ np.array([[0.299], [0.587], [0.114]])
    red, green, blue = (img if img.is_floating_point() else img.astype("float32")).chunk(3, -3)
    return 0.2989 * red + 0.587 * green + 0.114 * blue


def to_grayscale(img: Picture, num_output_channels: int = 1) -> Picture:
    """The brightness of an RGB image, in one channel or in three equal ones."""
    if num_output_channels not in (1, 3):
        raise ValueError(
            f"to_grayscale: num_output_channels must be 1 or 3, got {num_output_channels}"
        )
    if _is_pil_image(img):
        return img.convert("L").convert("L" if num_output_channels == 1 else "RGB")
    grey = _luma("to_grayscale", img)
    if _is_tensor_image(img):
        grey = grey if img.is_floating_point() else grey.astype("float32").round()
        return grey.astype(img.dtype).tile([num_output_channels, 1, 1])
    grey = grey if img.dtype.kind == "f" else np.rint(grey)
    return np.atleast_3d(grey).astype(img.dtype).repeat(num_output_channels, 2)


def _blend(caller: str, img: Picture, base: Any, factor: float) -> Picture:
    """Moves a tensor or an array `factor` times as far from `base`."""
    image_size(caller, img)
    if factor < 0:
        raise AssertionError(f"{caller}: the factor must not be negative, got {factor}")
    is_unit = _is_tensor_image(img) and img.is_floating_point()
    pixels = img if is_unit else img.astype("float64" if _is_numpy_image(img) else "float32")
    return (base + (pixels - base) * float(factor)).clip(0, 1 if is_unit else 255).astype(img.dtype)


def adjust_brightness(img: Picture, brightness_factor: float) -> Picture:
    """Multiplies the pixels. A tensor of floats stays within [0, 1], and others within [0, 255]."""
    if _is_pil_image(img):
        return ImageEnhance.Brightness(img).enhance(brightness_factor)
    return _blend("adjust_brightness", img, 0, brightness_factor)


def adjust_contrast(img: Picture, contrast_factor: float) -> Picture:
    """Scales the distance from the mean grey, for which an array takes 74, as in Paddle."""
    if _is_pil_image(img):
        return ImageEnhance.Contrast(img).enhance(contrast_factor)
    middle: Any = 74
    if _is_tensor_image(img):
        grey = _luma("adjust_contrast", img)
        grey = grey if grey.is_floating_point() else grey.astype("float32")
        middle = grey.mean([-3, -2, -1], keepdim=True)
    return _blend("adjust_contrast", img, middle, contrast_factor)


def adjust_saturation(img: Picture, saturation_factor: float) -> Picture:
    """Scales each pixel's distance from its grey. An array is taken as BGR, as in Paddle."""
    if _is_pil_image(img):
        return ImageEnhance.Color(img).enhance(saturation_factor)
    if not _is_coloured("adjust_saturation", img):
        return img
    grey = _luma("adjust_saturation", img[..., ::-1] if _is_numpy_image(img) else img)
    return _blend("adjust_saturation", img, grey, saturation_factor)


def _turn_hue(rgb: Tensor, turns: float) -> Tensor:
    red, green, blue = rgb.chunk(3, 1)
    high = rgb.max(1, keepdim=True)
    chroma = high - rgb.min(1, keepdim=True)
    rest = proa.where(high == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    sixths = proa.where(high == red, green - blue, rest) / proa.where(chroma > 0, chroma, 1.0)
    angles = proa.concat([sixths + (6 * turns + offset) for offset in (5, 3, 1)], 1) % 6
    return high - chroma * proa.minimum(angles, 4 - angles).clip(0, 1)


def adjust_hue(img: Picture, hue_factor: float) -> Picture:
    """Turns the colour wheel by up to half a turn. An array is taken as BGR, as in Paddle."""
    if not -0.5 <= hue_factor <= 0.5:
        raise (AssertionError if _is_tensor_image(img) else ValueError)(
            f"adjust_hue: hue_factor must be in [-0.5, 0.5], got {hue_factor}"
        )
    if not _is_coloured("adjust_hue", img):
        return img
    steps = int(hue_factor * 255)
    if _is_pil_image(img):
        hue, *others = img.convert("HSV").split()
        turned = hue.point([(level + steps) % 256 for level in range(256)])
        return Image.merge("HSV", [turned, *others]).convert(img.mode)
    # With red and blue swapped, the wheel runs the other way.
    turns = hue_factor if _is_tensor_image(img) else -steps / 256
    return _on_floats(img, lambda rgb: _turn_hue(rgb, turns))


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _turn(degrees: float) -> np.ndarray:
    """Clockwise on the screen, and exact at right angles."""
    cos, sin = (round(of(math.radians(degrees)), 15) for of in (math.cos, math.sin))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _pil_options(caller: str, img: Picture, interpolation: str, fill: Any) -> dict[str, Any]:
    check_choice(caller, "interpolation", interpolation, INTERPOLATIONS[:3], ValueError)
    if isinstance(fill, int | float) and len(img.getbands()) > 1:
        fill = [int(fill)] * len(img.getbands())
    colour = tuple(fill) if isinstance(fill, list) else fill
    return {"resample": Image.Resampling[interpolation.upper()], "fillcolor": colour}


def _warp(
    caller: str, img: Picture, source: np.ndarray, size: Sequence[int], mode: str, fill: Any
) -> Picture:
    """`source` maps each (x, y, 1) of the result to `img`. Pixels' corners are whole numbers."""
    (height, width), (rows, columns) = image_size(caller, img), size
    if _is_pil_image(img):
        method = Image.Transform.PERSPECTIVE if source[2, :2].any() else Image.Transform.AFFINE
        options = _pil_options(caller, img, mode, fill)
        return img.transform((columns, rows), method, source.ravel()[:8].tolist(), **options)
    source = source @ _shift(0.5, 0.5)
    if _is_numpy_image(img) and (flag := _opencv_flag(caller, mode)) is not None:
        cv2, source = _opencv(), _shift(-0.5, -0.5) @ source
        warp, used = (cv2.warpPerspective, 3) if source[2, :2].any() else (cv2.warpAffine, 2)
        flag, border = flag | cv2.WARP_INVERSE_MAP, np.resize(fill or 0, 4).tolist()
        out = warp(img, source[:used], (columns, rows), flags=flag, borderValue=border)
        return out.reshape(rows, columns, *img.shape[2:])
    check_choice(caller, "interpolation", mode, INTERPOLATIONS[:2], ValueError)
    to_grid = _shift(-1, -1) @ np.diag([2 / width, 2 / height, 1]) @ source

    def sample(batch: Tensor) -> Tensor:
        across, down, origin = proa.to_tensor(to_grid.T, "float32", batch.place)
        x, y = (proa.arange(n, dtype="float32", device=batch.place) for n in (columns, rows))
        points = x[:, None] * across + y[:, None, None] * down + origin
        grid = (points[..., :2] / points[..., 2:]).astype(batch.dtype)
        marked = proa.concat([batch, proa.ones_like(batch[:, :1])], 1)
        grids = grid.expand([batch.shape[0], rows, columns, 2])
        out = proa.nn.functional.grid_sample(marked, grids, mode, align_corners=False)
        pixels, inside = out[:, :-1], out[:, -1:]
        if fill is None:
            return pixels
        # Paddle fades a tensor's edge twice.
        pixels = pixels * inside if _is_tensor_image(img) else pixels
        colour = proa.to_tensor(fill, batch.dtype, batch.place).reshape([-1, 1, 1])
        return pixels + (1 - inside) * colour

    return _on_floats(img, sample)


def _as_opencv_reads(img: Picture, source: np.ndarray) -> np.ndarray:
    """In Paddle, the whole numbers of an array's coordinates are its pixels' middles."""
    return _shift(0.5, 0.5) @ source @ _shift(-0.5, -0.5) if _is_numpy_image(img) else source


def rotate(
    img: Picture,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = 0,
) -> Picture:
    """Turns anticlockwise by `angle` degrees about (x, y). `expand` makes room for the corners."""
    size = height, width = image_size("rotate", img)
    x, y = (width / 2, height / 2) if center is None else center
    if _is_pil_image(img):
        options = _pil_options("rotate", img, interpolation, fill)
        return img.rotate(angle, expand=expand, center=center and (x, y), **options)
    source = _shift(x, y) @ _turn(angle) @ _shift(-x, -y)
    if expand:
        corners = (source @ [[0, width, width, 0], [0, 0, height, height], [1] * 4])[:2]
        if _is_tensor_image(img):
            corners -= [[width / 2], [height / 2]]
        size = pair((np.ceil(corners.max(1)) - np.floor(corners.min(1)))[::-1])
        source = source @ _shift((width - size[1]) / 2, (height - size[0]) / 2)
    return _warp("rotate", img, _as_opencv_reads(img, source), size, interpolation, fill)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shears, turns clockwise and scales about (x, y), and then moves. Angles are in degrees."""
    size = height, width = image_size("affine", img)
    if np.shape(translate) != (2,) or np.shape(shear) not in ((), (1,), (2,)) or scale <= 0:
        raise ValueError(
            "affine: translate must be two numbers, shear one or two, and scale positive; "
            f"got {translate}, {shear} and {scale}"
        )
    along_x, along_y = np.tan(np.radians(np.resize(shear, 2) if np.ndim(shear) else [shear, 0]))
    unshear = np.array([[1 + along_x * along_y, along_x, 0], [along_y, 1, 0], [0, 0, 1]])
    undo = np.diag([1 / scale, 1 / scale, 1]) @ unshear @ _turn(-angle)
    x, y = (width / 2, height / 2) if center is None else center
    source = _shift(x, y) @ undo @ _shift(-x - translate[0], -y - translate[1])
    return _warp("affine", img, source, size, interpolation, fill)


def perspective(
    img: Picture,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: str = "nearest",
    fill: Any = 0,
) -> Picture:
    """The projection that takes four points (x, y) to four others."""
    if not np.shape(startpoints) == np.shape(endpoints) == (4, 2):
        raise ValueError(f"perspective: needs four (x, y) each, got {startpoints} and {endpoints}")
    equations = []
    for (u, v), (x, y) in zip(startpoints, endpoints, strict=True):
        equations += [[x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y]]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints), rcond=None)[0]
    source = _as_opencv_reads(img, np.append(solution, 1).reshape(3, 3))
    return _warp("perspective", img, source, image_size("perspective", img), interpolation, fill)

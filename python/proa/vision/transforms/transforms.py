"""Transforms as objects, to chain with Compose. Random ones draw as Paddle's do."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import proa
from proa.vision.transforms import functional as F
from proa.vision.transforms.functional import Picture, Size

Keys = Sequence[str] | None
Range = float | Sequence[float]


class Compose:
    """Applies `transforms` in order.

    >>> transforms = paddle.vision.transforms
    >>> prepare = transforms.Compose([transforms.Resize(16), transforms.ToTensor()])
    >>> prepare(np.zeros((32, 64, 3), "uint8")).shape
    paddle.Size([3, 16, 32])
    """

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return "".join([f"{type(self).__name__}(", *(f"\n    {t}" for t in self.transforms), "\n)"])


class BaseTransform:
    """Takes an image, or a tuple whose fields `keys` names.

    A subclass defines `_apply_image`, and `_apply_KEY` for any other field that it changes. What
    its `_get_params` draws from the whole tuple is in `params` meanwhile.
    """

    def __init__(self, keys: Keys = None) -> None:
        if keys is not None and not isinstance(keys, Sequence):
            raise ValueError(f"{type(self).__name__}: keys must be a list, got {keys!r}")
        self.keys = ("image",) if keys is None else keys
        self.params: Any = None

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def __call__(self, inputs: Any) -> Any:
        fields = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(fields)
        outputs = list(fields)
        for i, key in enumerate(self.keys[: len(fields)]):
            if apply := getattr(self, f"_apply_{key}", None):
                outputs[i] = apply(fields[i])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _undefined(self, field: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} cannot transform all of {self.keys}")

    # To pass these on unchanged would leave them out of step with the image.
    _apply_boxes = _apply_mask = _undefined

    def _apply_image(self, img: Picture) -> Picture:
        return self._undefined(img)


class ToTensor(BaseTransform):
    """Makes a tensor with a channel axis. Bytes become float32 from 0 to 1."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Picture) -> Picture:
        return F.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """(img - mean) / std for each channel. One number stands for three, as in Paddle."""

    def __init__(
        self,
        mean: Any = 0.0,
        std: Any = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([each] * 3 if np.ndim(each) == 0 else each for each in (mean, std))
        self.data_format = data_format
        self.to_rgb = to_rgb

    def _apply_image(self, img: Picture) -> Picture:
        return F.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    """Permutes the axes, by default to put channels first. A PIL image gives an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Picture) -> Picture:
        return (img if F._is_tensor_image(img) else np.atleast_3d(img)).transpose(self.order)


class Resize(BaseTransform):
    """Resamples to (height, width), or so that the shorter side is `size`."""

    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        if np.shape(size) not in ((), (2,)):
            raise AssertionError(f"Resize: size must be an integer or two of them, got {size!r}")
        self.size = size
        self.interpolation = interpolation

    def _apply_image(self, img: Picture) -> Picture:
        return F.resize(img, self.size, self.interpolation)


class Pad(BaseTransform):
    """Adds a border; see `pad`."""

    def __init__(
        self, padding: Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        F.borders("Pad", padding)
        F.check_choice("Pad", "padding_mode", padding_mode, F.PADDING_MODES)
        self.padding = padding
        self.fill = fill
        self.padding_mode = padding_mode

    def _apply_image(self, img: Picture) -> Picture:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class CenterCrop(BaseTransform):
    """Keeps the middle part."""

    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = F.pair(size)

    def _apply_image(self, img: Picture) -> Picture:
        return F.center_crop(img, self.size)


class RandomCrop(BaseTransform):
    """Keeps a part at a random place, after padding by `padding` and, if asked, up to `size`."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size = F.pair(size)
        self.padding = padding
        self.pad_if_needed = pad_if_needed
        self.fill = fill
        self.padding_mode = padding_mode

    def _apply_image(self, img: Picture) -> Picture:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        (height, width), (rows, columns) = F.image_size("RandomCrop", img), self.size
        if rows > height or columns > width:
            if not self.pad_if_needed:
                raise ValueError(
                    f"RandomCrop: size {self.size} is beyond the image's {(height, width)}"
                )
            lacking = max(columns - width, 0), max(rows - height, 0)
            img = F.pad(img, lacking, self.fill, self.padding_mode)
            height, width = F.image_size("RandomCrop", img)
        if (height, width) == self.size:
            return F.crop(img, 0, 0, rows, columns)
        return F.crop(
            img, random.randint(0, height - rows), random.randint(0, width - columns), rows, columns
        )


class RandomResizedCrop(BaseTransform):
    """Resizes a random part: `scale` bounds its share of the area, `ratio` its width / height."""

    _ATTEMPTS = 10

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if scale[0] > scale[1] or ratio[0] > ratio[1]:
            raise AssertionError(
                f"RandomResizedCrop: scale and ratio must be (least, most), got {scale} and {ratio}"
            )
        self.size = F.pair(size)
        self.scale = scale
        self.ratio = ratio
        self.interpolation = interpolation

    def _choose(self, height: int, width: int) -> tuple[int, int, int, int]:
        least, most = self.ratio
        for _ in range(self._ATTEMPTS):
            area = np.random.uniform(self.scale[0], self.scale[1]) * height * width
            ratio = math.exp(np.random.uniform(math.log(least), math.log(most)))
            rows, columns = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < rows <= height and 0 < columns <= width:
                return (
                    random.randint(0, height - rows),
                    random.randint(0, width - columns),
                    rows,
                    columns,
                )
        # The largest part in the middle that has an allowed ratio.
        rows, columns = min(height, round(width / least)), min(width, round(height * most))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def _apply_image(self, img: Picture) -> Picture:
        part = F.crop(img, *self._choose(*F.image_size("RandomResizedCrop", img)))
        return F.resize(part, self.size, self.interpolation)


class _ByChance(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        if not 0 <= prob <= 1:
            raise AssertionError(f"{type(self).__name__}: prob must be in [0, 1], got {prob}")
        self.prob = prob


class RandomHorizontalFlip(_ByChance):
    """Swaps left and right, with probability `prob`."""

    def _apply_image(self, img: Picture) -> Picture:
        return F.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(_ByChance):
    """Swaps top and bottom, with probability `prob`."""

    def _apply_image(self, img: Picture) -> Picture:
        return F.vflip(img) if random.random() < self.prob else img


class Grayscale(BaseTransform):
    """Keeps the brightness of an RGB image, in one channel or in three equal ones."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Picture) -> Picture:
        return F.to_grayscale(img, self.num_output_channels)


def _range(owner: object, name: str, value: Range, middle: float = 0) -> list[float]:
    """(least, most), from those or from how far each lies from `middle`."""
    given: Any = value
    bounds = [middle - given, middle + given] if np.ndim(given) == 0 else list(given)
    if len(bounds) != 2 or (np.ndim(given) == 0 and given < 0):
        raise ValueError(
            f"{type(owner).__name__}: {name} must be a number that is not negative, "
            f"or (least, most), got {value!r}"
        )
    return bounds


class _Jitter(BaseTransform):
    _adjust: Any
    _NEUTRAL, _LEAST, _MOST = 1.0, 0.0, math.inf

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        least, most = _range(self, "value", value, self._NEUTRAL)
        least = least if np.ndim(value) else max(least, self._LEAST)
        if not self._LEAST <= least <= most <= self._MOST:
            raise ValueError(
                f"{type(self).__name__}: value must give a range within "
                f"[{self._LEAST}, {self._MOST}], got {value!r}"
            )
        self.value = None if least == most == self._NEUTRAL else [least, most]

    def _apply_image(self, img: Picture) -> Picture:
        return type(self)._adjust(img, random.uniform(*self.value)) if self.value else img


class BrightnessTransform(_Jitter):
    """`adjust_brightness` by a factor within `value` of 1, or from the range `value`."""

    _adjust = F.adjust_brightness


class ContrastTransform(_Jitter):
    """`adjust_contrast` by a factor within `value` of 1, or from the range `value`."""

    _adjust = F.adjust_contrast


class SaturationTransform(_Jitter):
    """`adjust_saturation` by a factor within `value` of 1, or from the range `value`."""

    _adjust = F.adjust_saturation


class HueTransform(_Jitter):
    """`adjust_hue` by up to `value` either way, or by a factor from the range `value`."""

    _adjust = F.adjust_hue
    _NEUTRAL, _LEAST, _MOST = 0.0, -0.5, 0.5


class ColorJitter(BaseTransform):
    """The four transforms of colour, in a random order."""

    def __init__(
        self,
        brightness: Range | None = 0,
        contrast: Range | None = 0,
        saturation: Range | None = 0,
        hue: Range | None = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.brightness, self.contrast = brightness, contrast
        self.saturation, self.hue = saturation, hue

    def _apply_image(self, img: Picture) -> Picture:
        values = {
            BrightnessTransform: self.brightness,
            ContrastTransform: self.contrast,
            SaturationTransform: self.saturation,
            HueTransform: self.hue,
        }
        steps = [kind(value) for kind, value in values.items() if value is not None]
        random.shuffle(steps)
        return Compose(steps)(img)


class RandomRotation(BaseTransform):
    """`rotate` by up to `degrees` either way, or by an angle from the range `degrees`."""

    def __init__(
        self,
        degrees: Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees = _range(self, "degrees", degrees)
        self.interpolation, self.expand, self.center, self.fill = (
            interpolation,
            expand,
            center,
            fill,
        )

    def _apply_image(self, img: Picture) -> Picture:
        angle = random.uniform(*self.degrees)
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(BaseTransform):
    """`affine` with random arguments.

    `translate` bounds the move as shares of (width, height). `scale` is a range. `degrees` and
    `shear` are bounds or ranges, and a `shear` of four numbers has a second range, along y.
    """

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: Range | None = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        F.check_choice("RandomAffine", "interpolation", interpolation, F.INTERPOLATIONS[:3])
        if translate is not None and not (len(translate) == 2 and _are_shares(*translate)):
            raise ValueError(f"RandomAffine: translate must be two shares, got {translate}")
        if scale is not None and not (len(scale) == 2 and min(scale) > 0):
            raise ValueError(f"RandomAffine: scale must be two positive numbers, got {scale}")
        self.degrees = _range(self, "degrees", degrees)
        self.shear: Any = shear
        if shear is not None and np.shape(shear) != (4,):
            self.shear = _range(self, "shear", shear)
        self.translate, self.scale = translate, scale
        self.interpolation, self.fill, self.center = interpolation, fill or 0, center

    def _apply_image(self, img: Picture) -> Picture:
        angle, move, shear = random.uniform(*self.degrees), [0, 0], [0.0, 0.0]
        if self.translate is not None:
            limits = np.multiply(self.translate, F.image_size("RandomAffine", img)[::-1])
            move = [int(random.uniform(-limit, limit)) for limit in limits]
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        if self.shear is not None:
            for axis, bounds in enumerate(np.reshape(self.shear, (-1, 2))):
                shear[axis] = random.uniform(*bounds)
        return F.affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)


def _are_shares(*values: float) -> bool:
    return all(0 <= value <= 1 for value in values)


class RandomPerspective(_ByChance):
    """With probability `prob`, moves each corner in by up to `distortion_scale` of half a side."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        F.check_choice("RandomPerspective", "interpolation", interpolation, F.INTERPOLATIONS[:3])
        if not _are_shares(distortion_scale):
            raise AssertionError(
                f"RandomPerspective: distortion_scale must be in [0, 1], got {distortion_scale}"
            )
        self.distortion_scale, self.interpolation, self.fill = distortion_scale, interpolation, fill

    def get_params(self, width: int, height: int, distortion_scale: float) -> tuple[Any, Any]:
        """The corners, clockwise from the top left, and where they go."""

        def near(is_far: int, side: int) -> int:
            reach = int(distortion_scale * (side // 2)) + 1
            return int(random.uniform(side - reach, side) if is_far else random.uniform(0, reach))

        corners = (0, 0), (1, 0), (1, 1), (0, 1)
        starts = [[x * (width - 1), y * (height - 1)] for x, y in corners]
        return starts, [[near(x, width), near(y, height)] for x, y in corners]

    def _apply_image(self, img: Picture) -> Picture:
        height, width = F.image_size("RandomPerspective", img)
        if random.random() >= self.prob:
            return img
        starts, ends = self.get_params(width, height, self.distortion_scale)
        return F.perspective(img, starts, ends, self.interpolation, self.fill)


class RandomErasing(_ByChance):
    """With probability `prob`, fills a rectangle with `value`: a colour, or 'random' for noise.

    `scale` bounds its share of the area, and `ratio` its height / width.
    """

    _ATTEMPTS = 10

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(prob, keys)
        if not (0 <= scale[0] <= scale[1] <= 1 and 0 < ratio[0] <= ratio[1]):
            raise AssertionError(
                f"RandomErasing: scale and ratio must be (least, most), got {scale} and {ratio}"
            )
        if isinstance(value, str):
            F.check_choice("RandomErasing", "a value in words", value, ["random"], ValueError)
        self.scale, self.ratio, self.value, self.inplace = scale, ratio, value, inplace

    def _patch(self, img: Picture, rows: int, columns: int) -> Any:
        is_noise = isinstance(self.value, str)
        if not F._is_tensor_image(img):
            shape = rows, columns, *np.shape(img)[2:]
            return np.random.normal(size=shape) * 255 if is_noise else self.value
        if is_noise:
            return proa.randn([img.shape[-3], rows, columns], device=img.place).astype(img.dtype)
        return proa.to_tensor(self.value, img.dtype, img.place).reshape([-1, 1, 1])

    def _apply_image(self, img: Picture) -> Picture:
        height, width = F.image_size("RandomErasing", img)
        if random.random() >= self.prob:
            return img
        for _ in range(self._ATTEMPTS):
            area = np.random.uniform(self.scale[0], self.scale[1]) * height * width
            ratio = math.exp(np.random.uniform(*np.log(self.ratio)))
            rows, columns = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if rows < height and columns < width:
                patch = self._patch(img, rows, columns)
                top, left = (np.random.randint(n + 1) for n in (height - rows, width - columns))
                return F.erase(img, top, left, rows, columns, patch, self.inplace)
        return img

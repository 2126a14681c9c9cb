"""Transforms as objects, to chain with Compose. Random ones draw as Paddle's do."""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa.vision.transforms import functional as F
from proa.vision.transforms.functional import Picture, Size

Keys = Sequence[str] | None


class Compose:
    """Applies `transforms` in order."""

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

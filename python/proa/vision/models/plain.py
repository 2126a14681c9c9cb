"""Networks with no shortcuts: AlexNet, VGG and SqueezeNet."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor, nn
from proa.nn import functional as F

from ._parts import Classifier, InOrder, dropout, look_up, uniform, variant

__all__ = ["VGG", "AlexNet", "SqueezeNet", "alexnet", "squeezenet1_0", "squeezenet1_1"]
__all__ += ["make_layers", "vgg11", "vgg13", "vgg16", "vgg19"]


class AlexNet(nn.Layer):
    """Five convolutions and three linear layers, for images of 224 by 224 pixels."""

    def __init__(self, num_classes: int = 1000) -> None:
        super().__init__()
        self.num_classes = num_classes

        def drawn(fan_in: int) -> dict[str, Any]:
            return {"weight_attr": uniform(fan_in), "bias_attr": uniform(fan_in)}

        def conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Layer:
            padding = min(size // 2, 2)
            return nn.Conv2D(inputs, outputs, size, stride, padding, **drawn(inputs * size**2))

        def pooled(*sizes: int) -> nn.Layer:
            return InOrder(_conv=conv(*sizes), relu=nn.ReLU(), _pool=nn.MaxPool2D(3, 2))

        self._conv1, self._conv2 = pooled(3, 64, 11, 4), pooled(64, 192, 5)
        self._conv3, self._conv4 = conv(192, 384, 3), conv(384, 256, 3)
        self._conv5 = pooled(256, 256, 3)
        if num_classes > 0:
            width = 256 * 6 * 6
            self._drop1, self._fc6 = dropout(0.5), nn.Linear(width, 4096, **drawn(width))
            self._drop2, self._fc7 = dropout(0.5), nn.Linear(4096, 4096, **drawn(width))
            self._fc8 = nn.Linear(4096, num_classes, **drawn(width))

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv3(self._conv2(self._conv1(inputs))))
        x = self._conv5(F.relu(self._conv4(x)))
        if self.num_classes <= 0:
            return x
        x = F.relu(self._fc6(self._drop1(x.flatten(1))))
        return self._fc8(F.relu(self._fc7(self._drop2(x))))


class VGG(Classifier):
    """`features`, which gives 512 maps, a pool to 7 by 7, and three linear layers."""

    def __init__(self, features: nn.Layer, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.add(features=features)
        self.add_pool("avgpool", 7)
        if num_classes > 0:
            layers: list[nn.Layer] = []
            for inputs in 512 * 7 * 7, 4096:
                layers += [nn.Linear(inputs, 4096), nn.ReLU(), nn.Dropout()]
            self.add_head(classifier=nn.Sequential(*layers, nn.Linear(4096, num_classes)))


def make_layers(cfg: list[Any], batch_norm: bool = False) -> nn.Sequential:
    """VGG's features: a 3x3 convolution for each width in `cfg`, and a pool for each 'M'."""
    inputs = 3
    layers: list[nn.Layer] = []
    for width in cfg:
        if width == "M":
            layers.append(nn.MaxPool2D(2, 2))
            continue
        layers.append(nn.Conv2D(inputs, width, 3, padding=1))
        layers += [nn.BatchNorm2D(width), nn.ReLU()] if batch_norm else [nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers)


def _vgg(*counts: int, batch_norm: bool, **options: Any) -> VGG:
    stages = zip((64, 128, 256, 512, 512), counts, strict=True)
    cfg = [each for width, count in stages for each in [*[width] * count, "M"]]
    return VGG(make_layers(cfg, batch_norm), **options)


class Fire(nn.Layer):
    """Squeezes the channels, and expands them eightfold with 1x1 and 3x3 convolutions."""

    def __init__(self, inputs: int, squeezed: int) -> None:
        super().__init__()
        self._conv = InOrder(_conv=nn.Conv2D(inputs, squeezed, 1))
        self._conv_path1 = InOrder(_conv=nn.Conv2D(squeezed, 4 * squeezed, 1))
        self._conv_path2 = InOrder(_conv=nn.Conv2D(squeezed, 4 * squeezed, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = F.relu(self._conv(x))
        return F.relu(proa.concat([self._conv_path1(x), self._conv_path2(x)], 1))


class SqueezeNet(nn.Layer):
    """Eight fire modules. `version` is '1.0', or the lighter '1.1'."""

    def __init__(self, version: str, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__()
        # The stem's width, size and padding, and the modules that a pool precedes.
        versions = {"1.0": (96, 7, 0, (1, 4, 8)), "1.1": (64, 3, 1, (1, 3, 5))}
        width, size, padding, self._pooled = look_up(
            "SqueezeNet", "version", version, versions, AssertionError
        )
        self.version, self.num_classes, self.with_pool = version, num_classes, with_pool
        self._conv, self._pool = nn.Conv2D(3, width, size, 2, padding), nn.MaxPool2D(3, 2)
        for number, squeezed in enumerate((16, 16, 32, 32, 48, 48, 64, 64), 1):
            self.add_sublayer(f"_conv{number}", Fire(width, squeezed))
            width = 8 * squeezed
        if num_classes > 0:
            self._drop, self._conv9 = dropout(0.5), nn.Conv2D(width, num_classes, 1)
        self._avg_pool = nn.AdaptiveAvgPool2D(1)

    def forward(self, inputs: Tensor) -> Tensor:
        x = F.relu(self._conv(inputs))
        for number in range(1, 9):
            x = getattr(self, f"_conv{number}")(self._pool(x) if number in self._pooled else x)
        if self.num_classes > 0:
            x = self._conv9(self._drop(x))
        return self._avg_pool(F.relu(x)).flatten(1) if self.with_pool else x


alexnet = variant("alexnet", AlexNet)
vgg11 = variant("vgg11", _vgg, 1, 1, 2, 2, 2, second="batch_norm")
vgg13 = variant("vgg13", _vgg, 2, 2, 2, 2, 2, second="batch_norm")
vgg16 = variant("vgg16", _vgg, 2, 2, 3, 3, 3, second="batch_norm")
vgg19 = variant("vgg19", _vgg, 2, 2, 4, 4, 4, second="batch_norm")
squeezenet1_0 = variant("squeezenet1_0", SqueezeNet, "1.0")
squeezenet1_1 = variant("squeezenet1_1", SqueezeNet, "1.1")

"""Light networks of depthwise convolutions: the three MobileNets and ShuffleNet v2."""

from __future__ import annotations

import functools

import proa
from proa import Tensor, nn
from proa.nn import functional as F

from ._parts import Classifier, ConvNormActivation, InOrder, MakeLayer, conv, look_up, variant

__all__ = ["MobileNetV1", "MobileNetV2", "MobileNetV3Large", "MobileNetV3Small", "ShuffleNetV2"]
__all__ += ["mobilenet_v1", "mobilenet_v2", "mobilenet_v3_large", "mobilenet_v3_small"]
__all__ += ["shufflenet_v2_swish", "shufflenet_v2_x0_5", "shufflenet_v2_x0_25"]
__all__ += ["shufflenet_v2_x0_33", "shufflenet_v2_x1_0", "shufflenet_v2_x1_5", "shufflenet_v2_x2_0"]


def _eights(width: float) -> int:
    """The nearest multiple of 8, or the next if that would lose over a tenth."""
    nearest = max(int(width + 4) // 8 * 8, 8)
    return nearest + 8 * (nearest < 0.9 * width)


def _depthwise(width: int, stride: int, act: MakeLayer | None) -> nn.Layer:
    return ConvNormActivation(width, width, 3, stride, act, groups=width)


class InvertedResidual(InOrder):
    def __init__(self, has_shortcut: bool, **layers: nn.Layer | None) -> None:
        super().__init__(**layers)
        self.use_res_connect = has_shortcut

    def forward(self, x: Tensor) -> Tensor:
        out = super().forward(x)
        return x + out if self.use_res_connect else out


class MobileNetV1(Classifier):
    """Thirteen separable convolutions, whose widths `scale` multiplies."""

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        width = int(32 * scale)
        self.add(conv1=ConvNormActivation(3, width, 3, 2))
        blocks = [("2_1", 64, 1), ("2_2", 128, 2), ("3_1", 128, 1), ("3_2", 256, 2)]
        blocks += [("4_1", 256, 1), ("4_2", 512, 2), *((f"5_{n}", 512, 1) for n in range(1, 6))]
        for name, outputs, stride in [*blocks, ("5_6", 1024, 2), ("6", 1024, 1)]:
            inputs, width = width, int(outputs * scale)
            block = InOrder(
                _depthwise_conv=_depthwise(inputs, stride, nn.ReLU),
                _pointwise_conv=ConvNormActivation(inputs, width, 1),
            )
            self.add_named(f"conv{name}", block)
        self.add_pool("pool2d_avg")
        if num_classes > 0:
            self.add_head(fc=nn.Linear(width, num_classes))


class MobileNetV2(Classifier):
    """Seventeen inverted residual blocks, whose widths `scale` multiplies."""

    # A stage's expansion, width, blocks and stride.
    _STAGES = (
        *[(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)],
        *[(6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)],
    )

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        width, self.last_channel = _eights(32 * scale), _eights(1280 * max(scale, 1))
        features: list[nn.Layer] = [ConvNormActivation(3, width, 3, 2, nn.ReLU6)]
        for expansion, outputs, count, first_stride in self._STAGES:
            for stride in [first_stride] + [1] * (count - 1):
                inputs, hidden, width = width, width * expansion, _eights(outputs * scale)
                block = nn.Sequential(
                    *(
                        [ConvNormActivation(inputs, hidden, 1, 1, nn.ReLU6)]
                        if expansion > 1
                        else []
                    ),
                    _depthwise(hidden, stride, nn.ReLU6),
                    conv(hidden, width, 1),
                    nn.BatchNorm2D(width),
                )
                features.append(InvertedResidual(stride == 1 and inputs == width, conv=block))
        features.append(ConvNormActivation(width, self.last_channel, 1, 1, nn.ReLU6))
        self.add(features=nn.Sequential(*features))
        self.add_pool("pool2d_avg")
        if num_classes > 0:
            scores = nn.Linear(self.last_channel, num_classes)
            self.add_head(classifier=nn.Sequential(nn.Dropout(0.2), scores))


class SqueezeExcitation(InOrder):
    def __init__(self, width: int) -> None:
        squeezed = _eights(width // 4)
        super().__init__(
            avgpool=nn.AdaptiveAvgPool2D(1),
            fc1=nn.Conv2D(width, squeezed, 1),
            activation=nn.ReLU(),
            fc2=nn.Conv2D(squeezed, width, 1),
            scale_activation=nn.Hardsigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) * x


class MobileNetV3(Classifier):
    #: A block's kernel size, hidden width, width, stride, and whether it has squeeze-excitation.
    _BLOCKS: tuple[tuple[int, int, int, int, int], ...]
    #: How many of the blocks use ReLU. The others use hardswish.
    _RELU_BLOCKS: int
    _HEAD_WIDTH: int

    def __init__(self, scale: float = 1.0, num_classes: int = 1000, with_pool: bool = True) -> None:
        super().__init__(num_classes, with_pool)
        self.scale, self.last_channel = scale, _eights(self._HEAD_WIDTH * scale)
        norm = functools.partial(nn.BatchNorm2D, epsilon=0.001, momentum=0.99)
        unit = functools.partial(ConvNormActivation, norm=norm)
        width, blocks = _eights(16 * scale), []
        self.add(conv=unit(3, width, 3, 2, nn.Hardswish))
        for number, (size, hidden, outputs, stride, excites) in enumerate(self._BLOCKS):
            inputs, hidden, width = width, _eights(hidden * scale), _eights(outputs * scale)
            act = nn.ReLU if number < self._RELU_BLOCKS else nn.Hardswish
            block = InvertedResidual(
                stride == 1 and inputs == width,
                expand_conv=unit(inputs, hidden, 1, 1, act) if hidden != inputs else None,
                bottleneck_conv=unit(hidden, hidden, size, stride, act, groups=hidden),
                mid_se=SqueezeExcitation(hidden) if excites else None,
                linear_conv=unit(hidden, width, 1, 1, None),
            )
            blocks.append(block)
        self.add(blocks=nn.Sequential(*blocks))
        self.add(lastconv=unit(width, 6 * width, 1, 1, nn.Hardswish))
        self.add_pool("avgpool")
        if num_classes > 0:
            head = nn.Linear(6 * width, self.last_channel), nn.Hardswish(), nn.Dropout(0.2)
            self.add_head(
                classifier=nn.Sequential(*head, nn.Linear(self.last_channel, num_classes))
            )


class MobileNetV3Small(MobileNetV3):
    """MobileNet v3 of eleven blocks, whose widths `scale` multiplies."""

    _RELU_BLOCKS, _HEAD_WIDTH = 3, 1024
    _BLOCKS = (
        *[(3, 16, 16, 2, 1), (3, 72, 24, 2, 0), (3, 88, 24, 1, 0), (5, 96, 40, 2, 1)],
        *[(5, 240, 40, 1, 1), (5, 240, 40, 1, 1), (5, 120, 48, 1, 1), (5, 144, 48, 1, 1)],
        *[(5, 288, 96, 2, 1), (5, 576, 96, 1, 1), (5, 576, 96, 1, 1)],
    )


class MobileNetV3Large(MobileNetV3):
    """MobileNet v3 of fifteen blocks, whose widths `scale` multiplies."""

    _RELU_BLOCKS, _HEAD_WIDTH = 6, 1280
    _BLOCKS = (
        *[(3, 16, 16, 1, 0), (3, 64, 24, 2, 0), (3, 72, 24, 1, 0), (5, 72, 40, 2, 1)],
        *[(5, 120, 40, 1, 1), (5, 120, 40, 1, 1), (3, 240, 80, 2, 0), (3, 200, 80, 1, 0)],
        *[(3, 184, 80, 1, 0), (3, 184, 80, 1, 0), (3, 480, 112, 1, 1), (3, 672, 112, 1, 1)],
        *[(5, 672, 160, 2, 1), (5, 960, 160, 1, 1), (5, 960, 160, 1, 1)],
    )


class ShuffleUnit(InOrder):
    """Transforms half of the channels, and interleaves them with the others."""

    def __init__(self, half: int, act: MakeLayer | None) -> None:
        super().__init__(
            _conv_pw=ConvNormActivation(half, half, 1, 1, act),
            _conv_dw=_depthwise(half, 1, None),
            _conv_linear=ConvNormActivation(half, half, 1, 1, act),
        )

    def forward(self, x: Tensor) -> Tensor:
        kept, other = x.chunk(2, 1)
        return F.channel_shuffle(proa.concat([kept, super().forward(other)], 1), 2)


class HalvingShuffleUnit(nn.Layer):
    def __init__(self, inputs: int, half: int, act: MakeLayer | None) -> None:
        super().__init__()
        self._conv_dw_1 = _depthwise(inputs, 2, None)
        self._conv_linear_1 = ConvNormActivation(inputs, half, 1, 1, act)
        self._conv_pw_2 = ConvNormActivation(inputs, half, 1, 1, act)
        self._conv_dw_2 = _depthwise(half, 2, None)
        self._conv_linear_2 = ConvNormActivation(half, half, 1, 1, act)

    def forward(self, x: Tensor) -> Tensor:
        short = self._conv_linear_1(self._conv_dw_1(x))
        long = self._conv_linear_2(self._conv_dw_2(self._conv_pw_2(x)))
        return F.channel_shuffle(proa.concat([short, long], 1), 2)


# By scale: the widths of the three stages, and of the last convolution.
_SHUFFLE_WIDTHS = {
    0.25: (24, 48, 96, 512),
    0.33: (32, 64, 128, 512),
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (224, 488, 976, 2048),
}


class ShuffleNetV2(Classifier):
    """Three stages of shuffle units. `act` is 'relu', 'swish' or None."""

    def __init__(
        self,
        scale: float = 1.0,
        act: str | None = "relu",
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        self.scale = scale
        activations = {"relu": nn.ReLU, "swish": nn.Swish, None: None}
        activation = look_up("ShuffleNetV2", "act", act, activations, RuntimeError)
        *widths, last = look_up(
            "ShuffleNetV2", "scale", scale, _SHUFFLE_WIDTHS, NotImplementedError
        )
        inputs = 24
        self.add(_conv1=ConvNormActivation(3, inputs, 3, 2, activation))
        self.add(_max_pool=nn.MaxPool2D(3, 2, 1))
        for stage, count, width in zip((2, 3, 4), (4, 8, 4), widths, strict=True):
            self.add_named(f"{stage}_1", HalvingShuffleUnit(inputs, width // 2, activation))
            for number in range(2, count + 1):
                self.add_named(f"{stage}_{number}", ShuffleUnit(width // 2, activation))
            inputs = width
        self.add(_last_conv=ConvNormActivation(inputs, last, 1, 1, activation))
        self.add_pool("_pool2d_avg")
        if num_classes > 0:
            self.add_head(_fc=nn.Linear(last, num_classes))


mobilenet_v1 = variant("mobilenet_v1", MobileNetV1, second="scale")
mobilenet_v2 = variant("mobilenet_v2", MobileNetV2, second="scale")
mobilenet_v3_small = variant("mobilenet_v3_small", MobileNetV3Small, second="scale")
mobilenet_v3_large = variant("mobilenet_v3_large", MobileNetV3Large, second="scale")
shufflenet_v2_x0_25 = variant("shufflenet_v2_x0_25", ShuffleNetV2, 0.25)
shufflenet_v2_x0_33 = variant("shufflenet_v2_x0_33", ShuffleNetV2, 0.33)
shufflenet_v2_x0_5 = variant("shufflenet_v2_x0_5", ShuffleNetV2, 0.5)
shufflenet_v2_x1_0 = variant("shufflenet_v2_x1_0", ShuffleNetV2, 1.0)
shufflenet_v2_x1_5 = variant("shufflenet_v2_x1_5", ShuffleNetV2, 1.5)
shufflenet_v2_x2_0 = variant("shufflenet_v2_x2_0", ShuffleNetV2, 2.0)
shufflenet_v2_swish = variant("shufflenet_v2_swish", ShuffleNetV2, 1.0, "swish")

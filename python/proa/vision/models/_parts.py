"""What the classifiers share.

Layers are made in Paddle's order and under its names, since checkpoints are keyed by both.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import Tensor, nn
from proa.nn.layer.arguments import Sizes
from proa.nn.param_attr import ParamAttr

MakeLayer = Callable[..., nn.Layer]


class InOrder(nn.Layer):
    """Applies the layers that it is given in order, and none that a user attaches later."""

    def __init__(self, **layers: nn.Layer | None) -> None:
        super().__init__()
        self._order: list[str] = []
        self.add(**layers)

    def add(self, **layers: nn.Layer | None) -> None:
        for name, layer in layers.items():
            if layer is not None:
                self.add_named(name, layer)

    def add_named(self, name: str, layer: nn.Layer) -> None:
        self._order.append(name)
        self.add_sublayer(name, layer)

    def forward(self, x: Tensor) -> Tensor:
        for name in self._order:
            x = getattr(self, name)(x)
        return x


class Classifier(InOrder):
    """Layers in order, whose maps are flattened for the head. With no classes there is no head."""

    def __init__(self, num_classes: int, with_pool: bool) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.with_pool = with_pool
        self._head_start: str | None = None

    def add_pool(self, name: str, size: int = 1) -> None:
        if self.with_pool:
            self.add_named(name, nn.AdaptiveAvgPool2D(size))

    def add_head(self, **layers: nn.Layer) -> None:
        self._head_start = next(iter(layers))
        self.add(**layers)

    def forward(self, x: Tensor) -> Tensor:
        for name in self._order:
            x = getattr(self, name)(x.flatten(1) if name == self._head_start else x)
        return x


def conv(inputs: int, outputs: int, size: Sizes, stride: int = 1, **options: Any) -> nn.Conv2D:
    """By default it has no bias, and pads so that a stride of 1 keeps the size."""
    same = size // 2 if isinstance(size, int) else [each // 2 for each in size]
    options = {"padding": same, "bias_attr": False} | options
    return nn.Conv2D(inputs, outputs, size, stride, **options)


class ConvNormActivation(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Sizes,
        stride: int = 1,
        act: MakeLayer | None = nn.ReLU,
        norm: MakeLayer = nn.BatchNorm2D,
        **options: Any,
    ) -> None:
        layers = [conv(inputs, outputs, size, stride, **options), norm(outputs)]
        super().__init__(*layers, *([act()] if act else []))


def dropout(p: float) -> nn.Dropout:
    return nn.Dropout(p, mode="downscale_in_infer")


def uniform(fan_in: float) -> ParamAttr:
    return ParamAttr(initializer=nn.initializer.Uniform(-(fan_in**-0.5), fan_in**-0.5))


def look_up(
    owner: str, name: str, value: Any, table: dict[Any, Any], error: type[Exception]
) -> Any:
    if value not in table:
        raise error(f"{owner}: {name} must be one of {list(table)}, got {value!r}")
    return table[value]


def variant(
    name: str, make: MakeLayer, *fixed: Any, second: str | None = None, **settings: Any
) -> Callable[..., Any]:
    """The function `name`. `second` names the argument that follows `pretrained`, if one does."""

    def build(pretrained: bool = False, **kwargs: Any) -> nn.Layer:
        if pretrained:
            raise NotImplementedError(
                f"{name}: proa downloads no weights. Leave pretrained=False, and load a file with "
                f"model.set_state_dict(paddle.load('{name}.pdparams'))"
            )
        return make(*fixed, **kwargs | settings)

    def scaled(pretrained: bool = False, scale: float = 1.0, **kwargs: Any) -> nn.Layer:
        return build(pretrained, scale=scale, **kwargs)

    def normed(pretrained: bool = False, batch_norm: bool = False, **kwargs: Any) -> nn.Layer:
        return build(pretrained, batch_norm=batch_norm, **kwargs)

    function: Any = {None: build, "scale": scaled, "batch_norm": normed}[second]
    function.__name__ = function.__qualname__ = name
    function.__module__ = "proa.vision.models"
    function.__doc__ = f"A new {name}. Other arguments go to its class."
    return function

"""Networks in which each layer reads the maps of all before it in its block."""

from __future__ import annotations

import proa
from proa import Tensor, nn

from . import _parts
from ._parts import Classifier, InOrder, conv, look_up, uniform, variant

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201", "densenet264"]

# By depth: the channels that a layer adds, and the layers of each block.
_SIZES = {
    121: (32, (6, 12, 24, 16)),
    161: (48, (6, 12, 36, 24)),
    169: (32, (6, 12, 32, 32)),
    201: (32, (6, 12, 48, 32)),
    264: (32, (6, 12, 64, 48)),
}


def _norm_then_conv(inputs: int, outputs: int, size: int) -> nn.Layer:
    return InOrder(_batch_norm=nn.BatchNorm(inputs, "relu"), _conv=conv(inputs, outputs, size))


class DenseLayer(InOrder):
    def __init__(self, inputs: int, hidden: int, growth: int, dropout: float) -> None:
        super().__init__(
            bn_ac_func1=_norm_then_conv(inputs, hidden, 1),
            bn_ac_func2=_norm_then_conv(hidden, growth, 3),
            dropout_func=_parts.dropout(dropout) if dropout else None,
        )

    def forward(self, x: Tensor) -> Tensor:
        return proa.concat([x, super().forward(x)], 1)


class DenseNet(Classifier):
    """Four dense blocks. A layer's bottleneck is `bn_size` times as wide as what it adds."""

    def __init__(
        self,
        layers: int = 121,
        bn_size: int = 4,
        dropout: float = 0.0,
        num_classes: int = 1000,
        with_pool: bool = True,
    ) -> None:
        super().__init__(num_classes, with_pool)
        growth, counts = look_up("DenseNet", "layers", layers, _SIZES, AssertionError)
        width = 2 * growth
        stem = InOrder(_conv=conv(3, width, 7, 2), _batch_norm=nn.BatchNorm(width, "relu"))
        self.add(conv1_func=stem, pool2d_max=nn.MaxPool2D(3, 2, 1))
        for stage, count in enumerate(counts, 2):
            self.add_named(f"db_conv_{stage}", block := InOrder())
            for number in range(1, count + 1):
                layer = DenseLayer(width, bn_size * growth, growth, dropout)
                block.add_named(f"conv{stage}_{number}", layer)
                width += growth
            if stage <= len(counts):
                halve = _norm_then_conv(width, width // 2, 1)
                transition = InOrder(conv_ac_func=halve, pool2d_avg=nn.AvgPool2D(2, 2))
                self.add_named(f"tr_conv{stage}_blk", transition)
                width //= 2
        self.add(batch_norm=nn.BatchNorm(width, "relu"))
        self.add_pool("pool2d_avg")
        if num_classes > 0:
            self.add_head(out=nn.Linear(width, num_classes, uniform(width)))


densenet121 = variant("densenet121", DenseNet, 121)
densenet161 = variant("densenet161", DenseNet, 161)
densenet169 = variant("densenet169", DenseNet, 169)
densenet201 = variant("densenet201", DenseNet, 201)
densenet264 = variant("densenet264", DenseNet, 264)

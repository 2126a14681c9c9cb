"""A dense layer whose weight may lie either way."""

from __future__ import annotations

from proa import Tensor
from proa.incubate.nn import functional as F
from proa.nn import Layer
from proa.nn.param_attr import AttrLike


class FusedLinear(Layer):
    """`Linear`. With `transpose_weight`, the weight is [out, in]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        transpose_weight: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__()
        shape = [out_features, in_features] if transpose_weight else [in_features, out_features]
        self.weight = self.create_parameter(shape, weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.transpose_weight = transpose_weight
        self.name = name

    def forward(self, input: Tensor) -> Tensor:
        return F.fused_linear(input, self.weight, self.bias, self.transpose_weight)

"""Dropout, and then a residual."""

from __future__ import annotations

from proa import Tensor
from proa.incubate.nn import functional as F
from proa.nn import Layer
from proa.nn.layer.settings import settings


@settings
class FusedDropoutAdd(Layer):
    """dropout(x) + y."""

    p: float = 0.5
    mode: str = "upscale_in_train"
    name: str | None = None
    _shown = ("p", "mode", "name")

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.fused_dropout_add(x, y, self.p, self.training, self.mode)

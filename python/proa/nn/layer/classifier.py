"""Losses over very many classes, which hold the weights that score them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import refusal
from proa.nn.layer.container import LayerList, ParameterList
from proa.nn.layer.layers import Layer
from proa.nn.param_attr import AttrLike

__all__ = ["AdaptiveLogSoftmaxWithLoss", "HSigmoidLoss"]


class HSigmoidLoss(Layer):
    """`hsigmoid_loss`. If the tree `is_custom`, `num_classes` counts its inner nodes."""

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        is_custom: bool = False,
        is_sparse: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype())
        if num_classes < 2 and not is_custom:
            raise refusal(self, "num_classes", "at least 2", num_classes)
        self._num_classes = num_classes
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = self.create_parameter([nodes, feature_size], weight_attr)
        self.bias = self.create_parameter([nodes, 1], bias_attr, is_bias=True)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        return F.hsigmoid_loss(
            input, label, self._num_classes, self.weight, self.bias, path_table, path_code
        )


class AdaptiveLogSoftmaxWithLoss(Layer):
    """`adaptive_log_softmax_with_loss`. Each cluster is `div_value` times narrower."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        div_value: float = 4.0,
        head_bias: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype())
        self.in_features, self.n_classes, self.div_value = in_features, n_classes, div_value
        self.cutoffs = [*cutoffs, n_classes]
        if not cutoffs or any(a >= b for a, b in itertools.pairwise([0, *self.cutoffs])):
            raise refusal(self, "cutoffs", f"rising, from 1 to {n_classes - 1}", cutoffs)
        self.shortlist_size, self.n_clusters = cutoffs[0], len(cutoffs)
        self.head_size = self.shortlist_size + self.n_clusters
        self.head_weight = self.create_parameter([in_features, self.head_size], weight_attr)
        self.head_bias = self.create_parameter(
            [self.head_size], bias_attr if head_bias else False, is_bias=True
        )
        self.tail_weights = LayerList()
        for depth, (low, high) in enumerate(itertools.pairwise(self.cutoffs), 1):
            width = int(in_features // div_value**depth)
            shapes = [in_features, width], [width, high - low]
            self.tail_weights.append(
                ParameterList([self.create_parameter(shape, weight_attr) for shape in shapes])
            )

    def forward(self, input: Tensor, label: Tensor) -> tuple[Tensor, Tensor]:
        return F.adaptive_log_softmax_with_loss(
            input, label, self.head_weight, self.tail_weights, self.cutoffs, self.head_bias
        )

    def log_prob(self, input: Tensor) -> Tensor:
        """The log-probability of every class."""
        head = F.log_softmax(F.linear(input, self.head_weight, self.head_bias))
        parts = head.split([self.shortlist_size] + [1] * self.n_clusters, -1)
        for cluster, (narrow, widen) in enumerate(self.tail_weights, 1):
            parts[cluster] = parts[cluster] + F.log_softmax(input @ narrow @ widen)
        return proa.concat(parts, -1)

    def predict(self, input: Tensor) -> Tensor:
        """The likeliest class."""
        return self.log_prob(input).argmax(-1)

"""Loss functions as layers."""

from __future__ import annotations

from collections.abc import Callable

from proa import Tensor
from proa.nn import functional as F
from proa.nn.layer.arguments import aliases, check_choice
from proa.nn.layer.layers import Layer
from proa.nn.layer.settings import settings

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CosineEmbeddingLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HingeEmbeddingLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "RNNTLoss",
    "SmoothL1Loss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


_REDUCTIONS = ("mean", "sum", "none")


class _Loss(Layer):
    reduction: str

    def __post_init__(self) -> None:
        check_choice(self, "reduction", self.reduction, _REDUCTIONS)


@settings
class CrossEntropyLoss(_Loss):
    """The cross entropy between labels and the softmax of logits."""

    weight: Tensor | None = None
    ignore_index: int = -100
    reduction: str = "mean"
    soft_label: bool = False
    axis: int = -1
    use_softmax: bool = True
    label_smoothing: float = 0.0
    name: str | None = None

    @aliases(target="label")
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.cross_entropy(
            input,
            label,
            self.weight,
            self.ignore_index,
            self.reduction,
            self.soft_label,
            self.axis,
            self.use_softmax,
            self.label_smoothing,
        )


class NLLLoss(Layer):
    """Minus the log-probability of each label."""

    def __init__(
        self,
        weight: Tensor | None = None,
        ignore_index: int = -100,
        reduction: str = "mean",
        name: str | None = None,
    ) -> None:
        super().__init__()
        check_choice(self, "reduction", reduction, _REDUCTIONS)
        self._weight = weight
        self._ignore_index = ignore_index
        self._reduction = reduction
        self._name = name

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.nll_loss(input, label, self._weight, self._ignore_index, self._reduction)


@settings
class MSELoss(_Loss):
    """The squared error."""

    reduction: str = "mean"

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.mse_loss(input, label, self.reduction)


@settings
class L1Loss(_Loss):
    """The absolute error."""

    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.l1_loss(input, label, self.reduction)


@settings
class SmoothL1Loss(_Loss):
    """Quadratic in errors below `delta`, and linear in larger ones."""

    reduction: str = "mean"
    delta: float = 1.0
    is_huber: bool = True
    name: str | None = None

    @aliases(target="label")
    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.smooth_l1_loss(input, label, self.reduction, self.delta, self.is_huber)


class KLDivLoss(Layer):
    """The Kullback-Leibler divergence of labels from log-probabilities."""

    def __init__(self, reduction: str = "mean", log_target: bool = False) -> None:
        super().__init__()
        check_choice(self, "reduction", reduction, (*_REDUCTIONS, "batchmean"))
        self.reduction = reduction
        self.log_target = log_target

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.kl_div(input, label, self.reduction, self.log_target)


@settings
class BCELoss(_Loss):
    """The binary cross entropy of probabilities."""

    weight: Tensor | None = None
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy(input, label, self.weight, self.reduction)


@settings
class BCEWithLogitsLoss(_Loss):
    """The binary cross entropy of logits."""

    weight: Tensor | None = None
    reduction: str = "mean"
    pos_weight: Tensor | None = None
    name: str | None = None

    def forward(self, logit: Tensor, label: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            logit, label, self.weight, self.reduction, self.pos_weight
        )


@settings
class MarginRankingLoss(_Loss):
    """max(0, margin - label * (input - other))."""

    margin: float = 0.0
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, other: Tensor, label: Tensor) -> Tensor:
        return F.margin_ranking_loss(input, other, label, self.margin, self.reduction)


@settings
class CTCLoss(_Loss):
    """Connectionist temporal classification."""

    blank: int = 0
    reduction: str = "mean"
    zero_infinity: bool = False

    def forward(
        self,
        log_probs: Tensor,
        labels: Tensor,
        input_lengths: Tensor,
        label_lengths: Tensor,
        norm_by_times: bool = False,
    ) -> Tensor:
        return F.ctc_loss(
            log_probs,
            labels,
            input_lengths,
            label_lengths,
            self.blank,
            self.reduction,
            norm_by_times,
            self.zero_infinity,
        )


@settings
class RNNTLoss(_Loss):
    """The transducer's loss."""

    blank: int = 0
    fastemit_lambda: float = 0.001
    reduction: str = "mean"
    name: str | None = None

    def forward(
        self, input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor
    ) -> Tensor:
        return F.rnnt_loss(
            input,
            label,
            input_lengths,
            label_lengths,
            self.blank,
            self.fastemit_lambda,
            self.reduction,
        )


@settings
class PoissonNLLLoss(_Loss):
    """Minus the log-likelihood of counts."""

    log_input: bool = True
    full: bool = False  # type: ignore[assignment]
    epsilon: float = 1e-8
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.poisson_nll_loss(
            input, label, self.log_input, self.full, self.epsilon, self.reduction
        )


@settings
class GaussianNLLLoss(_Loss):
    """Minus the log-likelihood of normal labels."""

    full: bool = False  # type: ignore[assignment]
    epsilon: float = 1e-6
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor, variance: Tensor) -> Tensor:
        return F.gaussian_nll_loss(input, label, variance, self.full, self.epsilon, self.reduction)


@settings
class SoftMarginLoss(_Loss):
    """log(1 + exp(-label * input))."""

    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.soft_margin_loss(input, label, self.reduction)


@settings
class MultiLabelSoftMarginLoss(_Loss):
    """The binary cross entropy of logits, averaged over the classes."""

    weight: Tensor | None = None
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_soft_margin_loss(input, label, self.weight, self.reduction)


@settings
class MultiMarginLoss(_Loss):
    """The hinge loss of the label's score against each other one."""

    p: int = 1
    margin: float = 1.0
    weight: Tensor | None = None
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_margin_loss(input, label, self.p, self.margin, self.weight, self.reduction)


@settings
class MultiLabelMarginLoss(_Loss):
    """The hinge loss of several labels' scores against each other one."""

    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.multi_label_margin_loss(input, label, self.reduction)


@settings
class HingeEmbeddingLoss(_Loss):
    """A distance where the label is 1, and what it lacks of `margin` where it is -1."""

    margin: float = 1.0
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input, label, self.margin, self.reduction)


@settings
class CosineEmbeddingLoss(_Loss):
    """Turns rows together where the label is 1, and apart where it is -1."""

    margin: float = 0
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input1: Tensor, input2: Tensor, label: Tensor) -> Tensor:
        return F.cosine_embedding_loss(input1, input2, label, self.margin, self.reduction)


@settings
class TripletMarginLoss(_Loss):
    """Wants the positive nearer than the negative, by `margin`."""

    margin: float = 1.0
    p: float = 2.0
    epsilon: float = 1e-6
    swap: bool = False
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_loss(
            input, positive, negative, self.margin, self.p, self.epsilon, self.swap, self.reduction
        )


@settings
class TripletMarginWithDistanceLoss(_Loss):
    """`TripletMarginLoss`, by any distance."""

    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None
    margin: float = 1.0
    swap: bool = False
    reduction: str = "mean"
    name: str | None = None

    def forward(self, input: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            input,
            positive,
            negative,
            self.distance_function,
            self.margin,
            self.swap,
            self.reduction,
        )

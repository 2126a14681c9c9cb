"""Layers that normalize over the batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import proa
from proa import Tensor
from proa.nn import functional as F
from proa.nn.initializer import Constant
from proa.nn.layer.arguments import check_rank, default_format, refusal
from proa.nn.layer.layers import Layer
from proa.nn.param_attr import AttrLike, ParamAttr

__all__ = ["BatchNorm", "BatchNorm1D", "BatchNorm2D", "BatchNorm3D", "SyncBatchNorm"]


class _BatchStatistics(Layer):
    """A scale and a shift for each channel, and the running mean and variance."""

    def _create_parameters(
        self,
        channels: int,
        weight_attr: AttrLike,
        bias_attr: AttrLike,
        mean_name: str | None,
        variance_name: str | None,
        dtype: Any,
    ) -> None:
        # Half precision cannot hold a running average.
        self._dtype = "float32" if dtype in ("float16", "bfloat16") else dtype
        self.weight = self.create_parameter(
            [channels], weight_attr, self._dtype, False, Constant(1.0)
        )
        self.bias = self.create_parameter([channels], bias_attr, self._dtype, True)
        self._mean = self._create_frozen(channels, 0.0, mean_name)
        self._variance = self._create_frozen(channels, 1.0, variance_name)

    def _create_frozen(
        self, channels: int, value: float, name: str | None = None, is_bias: bool = False
    ) -> Any:
        attr = ParamAttr(name, Constant(value), trainable=False)
        return self.create_parameter([channels], attr, self._dtype, is_bias)


class _BatchNormBase(_BatchStatistics):
    """Normalizes each channel: by the batch while training, and otherwise by running averages."""

    _shown = ("_num_features", "_momentum", "_epsilon")
    _ranks: ClassVar[Sequence[int]] = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        self._num_features = num_features
        self._momentum = momentum
        self._epsilon = epsilon
        self._weight_attr = weight_attr
        self._bias_attr = bias_attr
        self._data_format = data_format
        self._use_global_stats = use_global_stats
        self._name = name
        mean_name, variance_name = (f"{name}_mean", f"{name}_variance") if name else (None, None)
        self._create_parameters(
            num_features, weight_attr, bias_attr, mean_name, variance_name, proa.get_default_dtype()
        )

    def forward(self, input: Tensor) -> Tensor:
        check_rank(self, input, *self._ranks)
        return F.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            self.training,
            self._momentum,
            self._epsilon,
            self._data_format,
            self._use_global_stats,
        )

    def extra_repr(self) -> str:
        layout = "" if self._data_format == "NCHW" else f", data_format={self._data_format}"
        name = "" if self._name is None else f", name={self._name}"
        return super().extra_repr() + layout + name


@default_format("NCL")
class BatchNorm1D(_BatchNormBase):
    """Batch normalization of vectors or sequences."""

    _ranks = (2, 3)


class BatchNorm2D(_BatchNormBase):
    """Batch normalization of images.

    >>> norm = nn.BatchNorm2D(1, momentum=0.75)
    >>> _ = norm(paddle.full([2, 1, 2, 2], 8.0))
    >>> norm.state_dict()["_mean"].tolist()
    [2.0]
    """

    _ranks = (4,)


@default_format("NCDHW")
class BatchNorm3D(_BatchNormBase):
    """Batch normalization of volumes."""

    _ranks = (5,)


class SyncBatchNorm(_BatchNormBase):
    """Batch normalization over the batches of all ranks, which may differ in size."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name
        )
        # Its checkpoints hold both, even when they are switched off.
        if weight_attr is False:
            self.weight = self._create_frozen(num_features, 1.0)
        if bias_attr is False:
            self.bias = self._create_frozen(num_features, 0.0, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        by_batch = self.training if self._use_global_stats is None else not self._use_global_stats
        if not (by_batch and proa.distributed.is_initialized()):
            return super().forward(input)
        from proa.distributed.batch_norm import normalize_across_ranks

        check_rank(self, input, *self._ranks)
        return normalize_across_ranks(self, input)

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """`layer`, with a SyncBatchNorm on the same parameters in place of each batch norm."""
        if not isinstance(layer, _BatchNormBase):
            for name, child in list(layer.named_children()):
                layer.add_sublayer(name, cls.convert_sync_batchnorm(child))
            return layer
        converted = cls(
            layer._num_features,
            layer._momentum,
            layer._epsilon,
            layer.weight is not None,
            layer.bias is not None,
            layer._data_format,
        )
        converted._parameters.update(layer.named_parameters())
        converted._use_global_stats = layer._use_global_stats
        return converted.train(layer.training)


class BatchNorm(_BatchStatistics):
    """The older batch normalization, of any rank, followed by the activation named `act`.

    With `is_test` it starts in evaluation mode. `in_place` and `do_model_average_for_mean_and_var`
    concern static graphs only.
    """

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        dtype: Any = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: str | None = None,
        moving_variance_name: str | None = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        super().__init__()
        if act is not None and not hasattr(F, act):
            raise refusal(self, "act", "the name of an activation", act)
        self._act = act
        self._is_test = is_test
        self.training = not is_test
        self._momentum = momentum
        self._epsilon = epsilon
        self._param_attr = param_attr
        self._bias_attr = bias_attr
        self._data_layout = data_layout
        self._in_place = in_place
        self._use_global_stats = use_global_stats
        self._trainable_statistics = trainable_statistics
        self._create_parameters(
            num_channels, param_attr, bias_attr, moving_mean_name, moving_variance_name, dtype
        )
        self._mean.do_model_average = do_model_average_for_mean_and_var
        self._variance.do_model_average = do_model_average_for_mean_and_var

    def forward(self, input: Tensor) -> Tensor:
        by_batch = (self.training or self._trainable_statistics) and not self._use_global_stats
        output = F.batch_norm(
            input,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            by_batch,
            self._momentum,
            self._epsilon,
            self._data_layout,
        )
        return output if self._act is None else getattr(F, self._act)(output)

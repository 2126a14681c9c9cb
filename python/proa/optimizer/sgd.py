"""Plain gradient descent, with and without momentum."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from proa import _C_ops
from proa.optimizer.optimizer import Optimizer

if TYPE_CHECKING:
    from proa import Tensor
    from proa.nn.clip import ClipGradBase
    from proa.optimizer.optimizer import Decay, Parameters, Rate


class SGD(Optimizer):
    """param -= rate * grad."""

    _op = staticmethod(_C_ops.sgd_step)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._multi_precision = multi_precision

    def _leaves_idle_rows(self) -> bool:
        return True


class Momentum(Optimizer):
    """velocity = momentum * velocity + grad, and param -= rate * velocity."""

    _op = staticmethod(_C_ops.momentum_step)
    _momentum: float
    _use_nesterov: bool
    _rescale_grad: float

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if momentum is None:
            raise ValueError("Momentum: momentum must be a number, got None")
        self._configure(
            momentum=momentum, use_nesterov=bool(use_nesterov), rescale_grad=rescale_grad
        )
        self._multi_precision = multi_precision

    def _set_group_regularizer(self, param: Tensor, group: dict[str, Any]) -> None:
        # In Paddle a group's None turns decay off for Momentum, and for no other optimizer.
        is_off = group.get("weight_decay", 0.0) is None
        super()._set_group_regularizer(param, {"weight_decay": 0.0} if is_off else group)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [self._add_wide("velocity", owner)]

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._momentum, self._rescale_grad, self._use_nesterov]


class ASGD(Optimizer):
    """Steps against the mean of the last `batch_num` gradients, all of which it keeps."""

    _op = staticmethod(_C_ops.asgd_step)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        if batch_num is None or batch_num < 1:
            raise ValueError(f"ASGD: batch_num must be at least 1, got {batch_num}")
        self._n, self._multi_precision = batch_num, multi_precision

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        total = self._add_wide("d", owner)
        self._add_wide("y", owner, shape=[self._n, *param.shape])
        return [total, self._add_accumulator("m", owner, "int64", shape=[1])]

    def _options(self, param: Tensor) -> Sequence[Any]:
        history, count = (self._get_accumulator_master(name, param) for name in "ym")
        return [history[int(count) % self._n], self._n]

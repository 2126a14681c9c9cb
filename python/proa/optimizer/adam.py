"""Adam and its relatives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import proa
from proa import _C_ops
from proa.optimizer.optimizer import Optimizer

if TYPE_CHECKING:
    from proa import Tensor
    from proa.nn.clip import ClipGradBase
    from proa.optimizer.optimizer import Decay, Parameters, Rate


class _WithMoments(Optimizer):
    """Keeps averages of the gradient and of its size, which fade by beta1 and beta2."""

    _beta1: float | Tensor
    _beta2: float | Tensor
    _epsilon: float | Tensor

    _moment1_acc_str = "moment1"
    _moment2_acc_str = "moment2"
    _beta1_pow_acc_str = "beta1_pow_acc"
    _beta2_pow_acc_str = "beta2_pow_acc"

    def _configure_moments(
        self, beta1: float | Tensor, beta2: float | Tensor, epsilon: float | Tensor
    ) -> None:
        self._check_range(below=1, beta1=beta1, beta2=beta2)
        self._check_range(epsilon=epsilon)
        self._configure(beta1=beta1, beta2=beta2, epsilon=epsilon)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [
            self._add_wide(self._moment1_acc_str, owner),
            self._add_wide(self._moment2_acc_str, owner),
            self._add_wide(self._beta1_pow_acc_str, owner, float(self._beta1), [1]),
            self._add_wide(self._beta2_pow_acc_str, owner, float(self._beta2), [1]),
        ]

    def _products_and_moments(self, owner: Tensor, *names: str) -> Sequence[Tensor | None]:
        products = [self._add_wide(name, owner, 1.0) for name in names]
        return [*products, self._add_wide("moment1", owner), self._add_wide("moment2", owner)]


class Adam(_WithMoments):
    """Divides the average gradient by the root of its average square.

    With `amsgrad` the divisor never shrinks. With `lazy_mode`, the table of a sparse embedding
    changes only in the rows that have a gradient.

    >>> x = paddle.create_parameter([], "float32", default_initializer=nn.initializer.Constant())
    >>> adam = paddle.optimizer.Adam(learning_rate=0.1, parameters=[x])
    >>> for _ in range(200):
    ...     ((x - 3) ** 2).backward()
    ...     adam.step()
    ...     adam.clear_grad()
    >>> round(x.item(), 2)
    3.0
    """

    _op = staticmethod(_C_ops.adam_step)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)
        self._configure(lazy_mode=lazy_mode)
        self._multi_precision = multi_precision
        self._amsgrad = amsgrad

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        moments = super()._new_state(param, owner)
        return [*moments, self._add_wide("moment2_max", owner) if self._amsgrad else None]

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._beta1, self._beta2, self._epsilon, None]


class AdamW(_WithMoments):
    """Adam, after shrinking each parameter by rate * weight_decay of itself.

    `apply_decay_param_fun` takes a parameter's name and says whether it shrinks. `lr_ratio` takes
    a parameter and gives a factor for its rate.
    """

    _op = staticmethod(_C_ops.adam_step)
    _weight_decay: float | Tensor

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: float | Tensor = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: ClipGradBase | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(weight_decay, int | float | proa.Tensor):
            raise TypeError(f"AdamW: weight_decay must be a number, got {weight_decay!r}")
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)
        self._configure(weight_decay=weight_decay, lazy_mode=lazy_mode)
        self._use_lowprecision_moment = use_lowprecision_moment
        self._lr_ratio = lr_ratio
        self._apply_decay_param_fun = apply_decay_param_fun
        self._multi_precision = multi_precision
        self._amsgrad = amsgrad

    def _set_group_regularizer(self, param: Tensor, group: dict[str, Any]) -> None:
        """A group's weight_decay is AdamW's own, and no penalty on the gradient."""

    def _rate_of(self, param: Tensor) -> float:
        rate = super()._rate_of(param)
        return rate if self._lr_ratio is None else rate * self._lr_ratio(param)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        if self._use_lowprecision_moment:
            for name in [self._moment1_acc_str, self._moment2_acc_str]:
                self._add_accumulator(name, owner, param.dtype)
        moments = super()._new_state(param, owner)
        return [*moments, self._add_wide("moment2_max", owner) if self._amsgrad else None]

    def _options(self, param: Tensor) -> Sequence[Any]:
        chooses = self._apply_decay_param_fun
        shrink = self._weight_decay if chooses is None or chooses(param.name) else None
        return [self._beta1, self._beta2, self._epsilon, shrink]


class Adamax(_WithMoments):
    """Adam with a fading maximum of the gradient in place of its root mean square."""

    _op = staticmethod(_C_ops.adamax_step)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float | Tensor = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [
            self._add_wide("moment", owner),
            self._add_wide("inf_norm", owner),
            self._add_wide(self._beta1_pow_acc_str, owner, float(self._beta1), [1]),
        ]

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._beta1, self._beta2, self._epsilon]


class Lamb(_WithMoments):
    """AdamW with each parameter's update scaled to that parameter's norm.

    A parameter that does not decay is scaled only under `always_adapt`.
    """

    _op = staticmethod(_C_ops.lamb_step)
    _lamb_weight_decay: float
    _exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: ClipGradBase | None = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)
        self._configure(
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
        )
        self._multi_precision = multi_precision
        self.always_adapt = always_adapt

    def _options(self, param: Tensor) -> Sequence[Any]:
        excludes = self._exclude_from_weight_decay_fn
        shrink = 0.0 if excludes and excludes(param) else self._lamb_weight_decay
        adapt = bool(self.always_adapt or shrink > 0)
        return [self._beta1, self._beta2, self._epsilon, shrink, adapt]


class NAdam(_WithMoments):
    """Adam with Nesterov's momentum, which nears `beta1` at the pace of `momentum_decay`."""

    _op = staticmethod(_C_ops.nadam_step)
    _momentum_decay: float

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)
        self._check_range(learning_rate=self.get_lr(), momentum_decay=momentum_decay)
        self._configure(momentum_decay=momentum_decay)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return self._products_and_moments(owner, "momentum_decay_pow", "beta2_pow", "mu_product")

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._beta1, self._beta2, self._epsilon, self._momentum_decay]


class RAdam(_WithMoments):
    """Adam that starts with plain momentum, until the average square can be trusted."""

    _op = staticmethod(_C_ops.radam_step)

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float | Tensor = 0.9,
        beta2: float | Tensor = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._configure_moments(beta1, beta2, epsilon)
        self._check_range(learning_rate=self.get_lr())

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return self._products_and_moments(owner, "beta1_pow", "beta2_pow", "rho")

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._beta1, self._beta2, self._epsilon]

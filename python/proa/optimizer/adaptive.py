"""Optimizers that divide a gradient by the size of those before it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from proa import _C_ops
from proa.optimizer.optimizer import Optimizer

if TYPE_CHECKING:
    from proa import Tensor
    from proa.nn.clip import ClipGradBase
    from proa.optimizer.optimizer import Decay, Parameters, Rate


class Adagrad(Optimizer):
    """Divides each gradient by the root of the sum of its squares so far."""

    _op = staticmethod(_C_ops.adagrad_step)
    _epsilon: float
    _initial_accumulator_value: float

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._check_range(epsilon=epsilon)
        self._configure(epsilon=epsilon, initial_accumulator_value=initial_accumulator_value)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [self._add_wide("moment", owner, self._initial_accumulator_value)]

    def _leaves_idle_rows(self) -> bool:
        return True

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._epsilon]


class Adadelta(Optimizer):
    """Scales each gradient by the size of recent updates over that of recent gradients."""

    _op = staticmethod(_C_ops.adadelta_step)
    _epsilon: float
    _rho: float

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._check_range(epsilon=epsilon, rho=rho)
        self._configure(epsilon=epsilon, rho=rho)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [
            self._add_wide(name, owner) for name in ("_avg_squared_grad", "_avg_squared_update")
        ]

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._rho, self._epsilon]


class RMSProp(Optimizer):
    """Divides each gradient by its recent root mean square, or if `centered` by its deviation."""

    _op = staticmethod(_C_ops.rmsprop_step)
    _rho: float
    _epsilon: float
    _momentum: float
    _centered: bool

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name)
        self._check_range(rho=rho, epsilon=epsilon, momentum=momentum)
        self._configure(rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        names = ("momentum", "mean_square", "mean_grad")
        velocity, mean_square, mean_grad = (self._add_wide(name, owner) for name in names)
        return velocity, mean_square, mean_grad if self._centered else None

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [self._rho, self._epsilon, self._momentum]


class Rprop(Optimizer):
    """Moves each element by a rate of its own, against the sign of its gradient.

    The rate is multiplied by etas[1] while the sign holds, and by etas[0] when it turns.
    """

    _op = staticmethod(_C_ops.rprop_step)

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: ClipGradBase | None = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name)
        if callable(learning_rate):
            raise TypeError("Rprop: learning_rate must be a number, and not a schedule")
        if not 0 < learning_rate_range[0] <= learning_rate <= learning_rate_range[1]:
            raise ValueError(
                f"Rprop: {learning_rate=} must be in a positive {learning_rate_range=}"
            )
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop: etas must be one in (0, 1) and one above 1, got {etas}")
        self._initial_learning_rate, self._multi_precision = learning_rate, multi_precision
        self._learning_rate_range, self._etas = learning_rate_range, etas

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        return [
            self._add_wide("prevs", owner),
            self._add_wide("learning_rates", owner, self._initial_learning_rate),
        ]

    def _options(self, param: Tensor) -> Sequence[Any]:
        return [*self._learning_rate_range, *self._etas]

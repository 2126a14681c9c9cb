"""Schedules that fall and rise again."""

import math
from collections.abc import Callable
from typing import Any

from proa.optimizer.lr.scheduler import LRScheduler


def _cosine(start: float, end: float, done: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * done)) / 2


def _linear(start: float, end: float, done: float) -> float:
    return start + (end - start) * done


class CosineAnnealingDecay(LRScheduler):
    """Follows a cosine down to `eta_min` over `T_max` epochs, and then up again."""

    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._check_type(int, "an integer", T_max=T_max)
        self._check_type(int | float, "a number", eta_min=eta_min)
        self._check_count(AssertionError, T_max=T_max)
        self.T_max = T_max
        self.eta_min = float(eta_min)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down over `T_0` epochs, then starts again over `T_mult` times as many."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._check_count(ValueError, T_0=T_0, T_mult=T_mult)
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def step(self, epoch: Any = None) -> None:
        """Moves to the next epoch, or to `epoch`, which may have a fraction."""
        self._check(epoch is None or epoch >= 0, "at least 0", epoch=epoch)
        super().step(epoch)
        self.last_epoch = math.floor(self.last_epoch)

    def get_lr(self) -> float:
        self.T_cur, self.T_i = self.last_epoch, self.T_0
        while self.T_mult > 1 and self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self.T_cur %= self.T_i
        return _cosine(self.base_lr, self.eta_min, self.T_cur / self.T_i)


class OneCycleLR(LRScheduler):
    """Rises to `max_learning_rate` over `phase_pct` of the steps, then falls to the end.

    With `three_phase` it first returns to where it began, in as many steps as it rose.
    """

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 0.0001,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._check_type(
            int | float,
            "a number",
            max_learning_rate=max_learning_rate,
            divide_factor=divide_factor,
            end_learning_rate=end_learning_rate,
            phase_pct=phase_pct,
        )
        self._check(
            min(max_learning_rate, end_learning_rate) >= 0,
            "at least 0",
            max_learning_rate=max_learning_rate,
            end_learning_rate=end_learning_rate,
        )
        self._check_type(int, "an integer", total_steps=total_steps)
        self._check_count(ValueError, total_steps=total_steps)
        self._check(0 <= phase_pct <= 1, "in [0, 1]", phase_pct=phase_pct)
        self._check(not three_phase or phase_pct < 0.5, "below 0.5", phase_pct=phase_pct)
        curves = {"cos": _cosine, "linear": _linear}
        self._check(anneal_strategy in curves, "cos or linear", anneal_strategy=anneal_strategy)
        self.anneal_func = curves[anneal_strategy]
        self.total_steps = total_steps
        first = max_learning_rate / divide_factor
        peak = phase_pct * total_steps - 1
        # The (step, rate) points that the curve joins.
        self._corners = [(0.0, first), (peak, max_learning_rate)]
        self._corners += [(2 * peak, first)] if three_phase else []
        self._corners += [(total_steps - 1, end_learning_rate)]
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        step = self.last_epoch
        self._check(step <= self.total_steps, f"at most {self.total_steps}", step=step)
        last = len(self._corners) - 1
        phase = next((i for i in range(1, last) if step <= self._corners[i][0]), last)
        (start, start_rate), (end, end_rate) = self._corners[phase - 1 : phase + 1]
        done = (step - start) / (end - start) if end != start else 1.0
        return self.anneal_func(start_rate, end_rate, done)


class CyclicLR(LRScheduler):
    """Rises and falls in lines between two rates.

    The height stays ("triangular"), halves with each cycle ("triangular2"), is multiplied by
    `exp_gamma` at each step ("exp_range"), or is `scale_fn` of the cycle or of the iteration.
    """

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        step_size_down = step_size_up if step_size_down is None else step_size_down
        self._check_type(
            int | float, "a number", max_learning_rate=max_learning_rate, exp_gamma=exp_gamma
        )
        self._check(max_learning_rate >= 0, "at least 0", max_learning_rate=max_learning_rate)
        self._check_type(
            int, "an integer", step_size_up=step_size_up, step_size_down=step_size_down
        )
        self._check_count(ValueError, step_size_up=step_size_up, step_size_down=step_size_down)
        modes = ("triangular", "triangular2", "exp_range")
        self._check(scale_fn is not None or mode in modes, f"one of {modes}", mode=mode)
        self._check(
            scale_mode in ("cycle", "iterations"), "cycle or iterations", scale_mode=scale_mode
        )
        self.max_lr = float(max_learning_rate)
        self.step_size_up = step_size_up
        self.cycle_size = step_size_up + step_size_down
        self.mode = mode
        self.gamma = exp_gamma
        self.scale_fn = scale_fn
        self.scale_mode = scale_mode
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles, place = divmod(self.last_epoch, self.cycle_size)
        rising = place / self.step_size_up
        falling = (self.cycle_size - place) / (self.cycle_size - self.step_size_up)
        if self.scale_fn is not None:
            scale = self.scale_fn(cycles + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode == "exp_range":
            scale = self.gamma**self.last_epoch
        else:
            scale = 0.5**cycles if self.mode == "triangular2" else 1.0
        return _linear(self.base_lr, self.max_lr, min(rising, falling) * scale)

"""Scales a loss up, so that its small gradients survive in float16."""

from __future__ import annotations

import enum
import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import proa
from proa import _C_ops, _core
from proa._core import Tensor
from proa.amp.auto_cast import state, takes_effect
from proa.framework.settings import capturing, casting

_SAVED = (
    *("incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf"),
    *("incr_count", "decr_count", "use_dynamic_loss_scaling"),
)


class OptimizerState(enum.Enum):
    """How far an optimizer has come since the scaler's last update."""

    INIT = 0
    UNSCALED = 1
    STEPPED = 2


def _getter(name: str) -> Callable[[Any], Any]:
    return lambda self: getattr(self, f"_{name}")


class GradScaler:
    """Multiplies the loss by a scale, divides the gradients by it, and skips steps that overflow.

    A dynamic scale grows by `incr_ratio` after `incr_every_n_steps` good steps in a row, and
    shrinks by `decr_ratio` after `decr_every_n_nan_or_inf` bad ones.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        self._enable = enable and takes_effect("GradScaler")
        self._use_dynamic_loss_scaling = self._enable and use_dynamic_loss_scaling
        self.set_init_loss_scaling(init_loss_scaling if self._enable else 1.0)
        self.set_incr_ratio(incr_ratio)
        self.set_decr_ratio(decr_ratio)
        self.set_incr_every_n_steps(incr_every_n_steps)
        self.set_decr_every_n_nan_or_inf(decr_every_n_nan_or_inf)
        self._incr_count = self._decr_count = 0
        #: For each optimizer since the last update: its progress, and whether it overflowed.
        self._progress: dict[Any, tuple[OptimizerState, bool]] = {}
        self._cache_found_inf = False

    is_enable = _getter("enable")
    is_use_dynamic_loss_scaling = _getter("use_dynamic_loss_scaling")
    get_init_loss_scaling = _getter("init_loss_scaling")
    get_incr_ratio = _getter("incr_ratio")
    get_decr_ratio = _getter("decr_ratio")
    get_incr_every_n_steps = _getter("incr_every_n_steps")
    get_decr_every_n_nan_or_inf = _getter("decr_every_n_nan_or_inf")

    @capturing(None)
    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Sets the scale itself too."""
        self._init_loss_scaling = new_init_loss_scaling
        self._scale = proa.full([1], new_init_loss_scaling, "float32")

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        if self._enable and not new_incr_ratio > 1:
            raise AssertionError(f"GradScaler: incr_ratio must be above 1, got {new_incr_ratio}")
        self._incr_ratio = new_incr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        if self._enable and not new_decr_ratio < 1:
            raise AssertionError(f"GradScaler: decr_ratio must be below 1, got {new_decr_ratio}")
        self._decr_ratio = new_decr_ratio

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        self._incr_every_n_steps = new_incr_every_n_steps

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf

    def scale(self, var: Tensor) -> Tensor:
        """`var` times the scale. Unless float16 is in use, a dynamic scaler turns itself off."""
        if not isinstance(var, Tensor):
            raise TypeError(f"GradScaler.scale: var must be a tensor, got {type(var).__name__}")
        if self._use_dynamic_loss_scaling and state.last_dtype != "float16":
            warnings.warn(f"GradScaler is off: {state.last_dtype} needs no scaling", stacklevel=2)
            self._enable = self._use_dynamic_loss_scaling = False
            self.set_init_loss_scaling(1.0)
        with casting(None):
            return var * self._scale if self._enable else var

    def unscale_(self, optimizer: Any) -> None:
        """Divides the gradients by the scale, for those who read or clip them before `step`."""
        if self._enable:
            self._unscale(optimizer, [x.grad for x in optimizer._all_parameters()])

    @proa.no_grad()
    def _unscale(self, optimizer: Any, grads: list[Any]) -> None:
        if optimizer in self._progress:
            raise RuntimeError("unscale_() or step() has already been called since update()")
        by_device: dict[str, tuple[Tensor, Tensor]] = {}
        for grad in grads:
            if grad is not None:
                if (device := _core.device_of(grad).name) not in by_device:
                    by_device[device] = (
                        proa.zeros([1], "bool", device=device),
                        self._scale.to(device),
                    )
                _C_ops.unscale(grad, *by_device[device])
        overflowed = any(found for found, _ in by_device.values())
        agreed = getattr(optimizer, "_on_any_rank", bool)(overflowed)
        self._progress[optimizer] = OptimizerState.UNSCALED, agreed

    def _unless_overflowed(
        self, optimizer: Any, step: Callable[[], Any], parameters: Any = None
    ) -> Any:
        if not self._enable:
            return step()
        if optimizer not in self._progress:
            self._unscale(optimizer, [x.grad for x in parameters or optimizer._all_parameters()])
        progress, self._cache_found_inf = self._progress[optimizer]
        if progress is OptimizerState.STEPPED:
            raise RuntimeError("step() has already been called since the last update()")
        result = None if self._cache_found_inf else step()
        self._progress[optimizer] = OptimizerState.STEPPED, self._cache_found_inf
        if not self._use_dynamic_loss_scaling:
            del self._progress[optimizer]
        return result

    def step(self, optimizer: Any) -> None:
        """Unscales the gradients, and has the optimizer step if they are all finite."""
        self._unless_overflowed(optimizer, optimizer.step)

    def minimize(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """`step` through the optimizer's `minimize`, and then `update`."""
        if self._enable and not proa.in_dynamic_mode():
            pairs = optimizer.backward(*args, **kwargs)
            proa.static.backward.append_step(optimizer, pairs, self._apply_gradients)
            return [], pairs
        step = functools.partial(optimizer.minimize, *args, **kwargs)
        result = self._unless_overflowed(optimizer, step, kwargs.get("parameters"))
        self.update()
        return result or (None, None)

    def _apply_gradients(self, optimizer: Any, pairs: list[tuple[Tensor, Tensor]]) -> None:
        """What a static program does each time that it runs."""
        pairs = [(param, grad.detach().clone()) for param, grad in pairs]
        self._unscale(optimizer, [grad for _, grad in pairs])
        self._unless_overflowed(optimizer, lambda: optimizer.apply_gradients(pairs))
        self.update()

    def update(self) -> None:
        """Ends a step, and adjusts a dynamic scale."""
        overflowed = any(found for _, found in self._progress.values())
        self._progress.clear()
        if not self._use_dynamic_loss_scaling:
            return
        self._incr_count = 0 if overflowed else self._incr_count + 1
        self._decr_count = self._decr_count + 1 if overflowed else 0
        if overflowed and self._decr_count >= self._decr_every_n_nan_or_inf:
            print(f"Found inf or nan, current scale is: {float(self._scale)}")
            self._scale.scale_(self._decr_ratio)
            self._decr_count = 0
        elif not overflowed and self._incr_count >= self._incr_every_n_steps:
            self._scale.scale_(self._incr_ratio)
            self._incr_count = 0

    def state_dict(self) -> dict[str, Any]:
        """The scale, the settings and the counts; or nothing, if the scaler is off."""
        saved = {name: getattr(self, f"_{name}") for name in _SAVED}
        return {"scale": self._scale.numpy(), **saved} if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict()`."""
        if not self._enable:
            return
        if missing := {"scale", *_SAVED} - set(state_dict):
            raise RuntimeError(f"GradScaler: the state lacks {sorted(missing)}; was it disabled?")
        self.set_init_loss_scaling(float(state_dict["scale"][0]))
        vars(self).update({f"_{name}": state_dict[name] for name in _SAVED})

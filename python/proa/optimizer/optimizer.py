"""The base of all optimizers: parameter groups, rates, clipping and regularization."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import proa
from proa import _core
from proa.nn.clip import ClipGradBase
from proa.optimizer.lr import LambdaDecay, LRScheduler
from proa.optimizer.rows import looked_up_rows, nonzero_rows, update_rows
from proa.optimizer.state import Accumulators, is_half
from proa.regularizer import L2Decay, WeightDecayRegularizer

if TYPE_CHECKING:
    from proa import Tensor

    Pairs = list[tuple[Tensor, Tensor]]
    Parameters = Iterable[Tensor] | Iterable[dict[str, Any]] | None
    Rate = float | LRScheduler
    Decay = float | WeightDecayRegularizer | None


def _as_regularizer(weight_decay: Decay) -> WeightDecayRegularizer | None:
    if isinstance(weight_decay, int | float):
        return L2Decay(float(weight_decay))
    if weight_decay is not None and not callable(weight_decay):
        raise TypeError(f"weight_decay must be a number or a regularizer, got {weight_decay!r}")
    return weight_decay


def _with_gradients(params: Iterable[Tensor]) -> Pairs:
    return [(p, grad) for p in params if not p.stop_gradient and (grad := p.grad) is not None]


class Optimizer(Accumulators):
    """Updates `parameters` from their gradients at each `step`.

    `parameters` holds tensors, or groups: dicts with tensors under "params", a factor for the rate
    under "learning_rate", and any other of the optimizer's settings.

    proa's optimizers define `_op`, `_new_state` and `_options`. A subclass may instead define
    Paddle's `_create_accumulators` and `_append_optimize_op`, or simply `step`.
    """

    #: One of the updates in src/ops/optimizer.cpp.
    _op: ClassVar[Any] = None
    _lazy_mode = False

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        me = type(self).__name__
        if parameters is None and proa.in_dynamic_mode():
            raise AttributeError(f"{me}: parameters is None; pass model.parameters()")
        if isinstance(parameters, proa.Tensor | dict):
            raise TypeError(
                f"{me}: parameters must be a list of tensors or of dicts, "
                f"got a {type(parameters).__name__}"
            )
        if not isinstance(learning_rate, float | LRScheduler):
            raise (ValueError if learning_rate is None else TypeError)(
                f"{me}: learning_rate must be a float or an LRScheduler, got {learning_rate!r}"
            )
        if grad_clip is not None and not isinstance(grad_clip, ClipGradBase):
            raise TypeError(f"{me}: grad_clip must be one of nn.ClipGradBy..., got {grad_clip!r}")
        self._name = name
        self._learning_rate = learning_rate
        self._grad_clip = grad_clip
        self.regularization = _as_regularizer(weight_decay)
        self._settings: dict[str, Any] = {}
        self._states: dict[Tensor, tuple[Tensor | None, Sequence[Tensor | None]]] = {}
        self._devices: dict[Tensor, str] = {}
        self._parameter_list: list[Any] = [] if parameters is None else list(parameters)
        self._param_groups = self._parameter_list
        if self._has_groups():
            self._param_groups = []
            for group in self._parameter_list:
                self._add_param_group(dict(group))
        for param in self._all_parameters():
            if not isinstance(param, proa.Tensor):
                raise TypeError(f"{me}: parameters must be tensors, got a {type(param).__name__}")

    # Parameter groups.

    def _has_groups(self) -> bool:
        return bool(self._param_groups) and isinstance(self._param_groups[0], dict)

    def _all_parameters(self) -> list[Tensor]:
        if not self._has_groups():
            return self._param_groups
        return [param for group in self._param_groups for param in group["params"]]

    def _add_param_group(self, param_group: dict[str, Any]) -> None:
        params = param_group["params"]
        if isinstance(params, set):
            raise TypeError("a group's params must have an order, got a set")
        params = param_group["params"] = (
            [params] if isinstance(params, proa.Tensor) else list(params)
        )
        if not set(params).isdisjoint(self._all_parameters()):
            raise ValueError("some parameters are in more than one group")
        param_group.setdefault("grad_clip", self._grad_clip)
        for param in params:
            # A group's settings replace those of a ParamAttr.
            param.optimize_attr = {"learning_rate": param_group.get("learning_rate", 1.0)}
            self._set_group_regularizer(param, param_group)
        self._param_groups.append(param_group)

    def _set_group_regularizer(self, param: Any, group: dict[str, Any]) -> None:
        param.regularizer = _as_regularizer(group.get("weight_decay"))

    def _configure(self, **settings: Any) -> None:
        """Keeps each setting, which a group may replace, as an attribute with a leading _."""
        self._settings |= settings
        for key, value in settings.items():
            setattr(self, f"_{key}", value)

    def _update_param_group(self, parameters: dict[str, Any]) -> Any:
        for key, default in self._settings.items():
            setattr(self, f"_{key}", parameters.get(key, default))
        return parameters["params"]

    def _check_range(self, below: float = float("inf"), **settings: Any) -> None:
        for key, value in settings.items():
            if value is None or not 0 <= value < below:
                raise ValueError(
                    f"{type(self).__name__}: {key} must be in [0, {below}), got {value}"
                )

    # Learning rates.

    def get_lr(self) -> float:
        """The learning rate of the next step."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        """Replaces a fixed learning rate."""
        if not isinstance(value, int | float):
            raise TypeError(f"set_lr: value must be a float, got {type(value).__name__}")
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("set_lr: the rate comes from a scheduler; use set_lr_scheduler")
        self._learning_rate = float(value)

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Takes the learning rate from `scheduler` from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"set_lr_scheduler: needs an LRScheduler, got {scheduler!r}")
        self._learning_rate = scheduler

    def _rate_of(self, param: Tensor) -> float:
        own = getattr(param, "optimize_attr", None)
        return self.get_lr() * own["learning_rate"] if own else self.get_lr()

    def _global_learning_rate(self, program: object = None) -> Tensor:
        return proa.to_tensor(float(self.get_lr()))

    def _create_param_lr(self, param_and_grad: tuple[Tensor, Tensor]) -> Tensor:
        return proa.to_tensor(
            float(self._rate_of(param_and_grad[0])), place=param_and_grad[0].device
        )

    # Steps.

    def _forget_state(self) -> None:
        for state in self._states, self._devices, self._accumulators, self._master_weights:
            state.clear()

    def step(self) -> None:
        """Updates each parameter that has a gradient."""
        if not proa.in_dynamic_mode():
            raise NotImplementedError("step: a program cannot hold this call; use minimize")
        params = self._all_parameters()
        if self._leaves_idle_rows() and not (self._grad_clip or self._has_groups()):
            params = [p for p in params if not (_core.is_table(p) and self._step_in_rows(p))]
        self._step_with(_with_gradients(params))

    def _step_in_rows(self, param: Tensor) -> bool:
        """Updates a table without making its whole gradient, if that gives the same result."""
        is_plain = type(self)._append_optimize_op is Optimizer._append_optimize_op
        has_penalty = getattr(param, "regularizer", None) or self.regularization
        if param.stop_gradient or has_penalty or not is_plain:
            return False
        with proa.no_grad():
            if rows := looked_up_rows(param):
                update_rows(self._op, param, rows, *self._arguments(param, None))
        return rows is not None

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Fills the gradients with zeros, or else drops them."""
        for param in self._all_parameters():
            if not param.stop_gradient:
                param.clear_gradient(set_to_zero)

    clear_gradients = clear_grad

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drops the gradients, or else fills them with zeros."""
        self.clear_grad(not set_to_none)

    def backward(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
        callbacks: object = None,
    ) -> Pairs:
        """The (parameter, gradient) pairs that `loss.backward()` has left, or a program's."""
        if not proa.in_dynamic_mode():
            chosen = list(parameters or self._all_parameters())
            return proa.static.append_backward(loss, chosen, no_grad_set)
        left_out = {item if isinstance(item, str) else item.name for item in no_grad_set or ()}
        pairs = _with_gradients(parameters or self._all_parameters())
        return [(param, grad) for param, grad in pairs if param.name not in left_out]

    def apply_gradients(self, params_grads: Pairs) -> list[Any]:
        """Takes one step with the given (parameter, gradient) pairs."""
        pairs = [pair for pair in params_grads if pair[1] is not None]
        if proa.in_dynamic_mode():
            self._step_with(pairs)
        else:
            proa.static.backward.append_step(self, pairs)
        return []

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Iterable[Tensor] | None = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """Like `step`, it follows `loss.backward()`; it can leave some parameters out."""
        if not isinstance(loss, proa.Tensor):
            raise AssertionError(f"minimize: loss must be a tensor, got {type(loss).__name__}")
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(pairs), pairs

    def _step_with(self, pairs: Pairs) -> None:
        if not self._has_groups():
            self._apply_optimize(None, None, pairs)
            return
        grads = dict(pairs)
        for group in self._param_groups:
            chosen = [(param, grads[param]) for param in group["params"] if param in grads]
            self._apply_optimize(None, None, group | {"params": chosen})

    def _apply_optimize(
        self,
        loss: Tensor | None,
        startup_program: object,
        params_grads: Pairs | dict[str, Any],
        param_group_idx: int = 0,
    ) -> None:
        if isinstance(params_grads, dict):
            self._update_param_group(params_grads)
            pairs, clip = params_grads["params"], params_grads.get("grad_clip")
        else:
            pairs, clip = params_grads, self._grad_clip
        with proa.no_grad():
            if clip is not None:
                pairs = clip(pairs)
            if type(self)._append_optimize_op is Optimizer._append_optimize_op:
                for param, grad in pairs:
                    self._regularize_and_update(param, grad)
            else:
                pairs = self.append_regularization_ops(pairs, self.regularization)
                self._create_accumulators(None, [param for param, _ in pairs])
                for pair in pairs:
                    self._append_optimize_op(None, pair)
            self._finish_update(None, pairs)

    def _regularize_and_update(self, param: Tensor, grad: Tensor) -> None:
        regularizer = getattr(param, "regularizer", None) or self.regularization
        decay = None
        if type(regularizer) is L2Decay:
            decay = regularizer._coeff or None  # The update applies it in the same pass.
        elif regularizer is not None:
            grad = grad + regularizer(param, grad, None)
        self._update(param, grad, decay)

    def _update(self, param: Tensor, grad: Tensor, decay: float | None) -> None:
        if self._op is None:
            raise NotImplementedError(f"{type(self).__name__} does not define _append_optimize_op")
        if self._lazy_mode and _core.is_table(param):
            update_rows(self._op, param, nonzero_rows(grad), *self._arguments(param, decay))
        else:
            self._op(param, grad, *self._arguments(param, decay))

    def _arguments(self, param: Tensor, decay: float | None) -> Sequence[Any]:
        master, state = self._state_of(param)
        return master, self._rate_of(param), decay, *state, *self._options(param)

    def append_regularization_ops(
        self, parameters_and_grads: Pairs, regularization: WeightDecayRegularizer | None = None
    ) -> Pairs:
        """Adds to each gradient its parameter's own penalty, or else `regularization`."""
        pairs = []
        for param, grad in parameters_and_grads:
            regularizer = getattr(param, "regularizer", None) or regularization
            if regularizer is not None and grad is not None:
                grad = grad + regularizer(param, grad, None)
            pairs.append((param, grad))
        return pairs

    # What a subclass defines.

    def _new_state(self, param: Tensor, owner: Tensor) -> Sequence[Tensor | None]:
        """Makes the accumulators of `param`, in the name of `owner`: it, or its master weight."""
        return ()

    def _leaves_idle_rows(self) -> bool:
        """Whether a row of a table stays as it is, with its state, while its gradient is zero."""
        return self._lazy_mode

    def _options(self, param: Tensor) -> Sequence[Any]:
        """The arguments of `_op` that follow the state."""
        return ()

    def _create_accumulators(self, block: object, parameters: Iterable[Tensor]) -> None:
        for param in parameters:
            self._state_of(param)

    def _append_optimize_op(self, block: object, param_and_grad: tuple[Tensor, Tensor]) -> None:
        self._update(*param_and_grad, None)

    def _finish_update(self, block: object, parameters_and_grads: Pairs) -> None:
        pass

    # State.

    def _make_state(self, params: list[Tensor]) -> None:
        """What their first step would make. Its first values follow from each group's settings."""
        wanted = set(params)
        for group in self._param_groups if self._has_groups() else [{"params": params}]:
            own = self._update_param_group(group)
            self._create_accumulators(None, [param for param in own if param in wanted])

    def _state_of(self, param: Tensor) -> tuple[Tensor | None, Sequence[Tensor | None]]:
        device = _core.device_of(param).name
        if self._devices.get(param) != device:
            if any(param.name in kind for kind in self._accumulators.values()) and any(
                other.name == param.name and other is not param for other in self._states
            ):
                raise ValueError(
                    f"{type(self).__name__}: two parameters are named {param.name}, "
                    "and state is kept by name"
                )
            needs_master = self._multi_precision and is_half(param)
            master = self._create_master_weight(param) if needs_master else None
            self._states[param] = (
                master,
                self._new_state(param, param if master is None else master),
            )
            self._devices[param] = device
        return self._states[param]

    def _add_wide(
        self, name: str, owner: Tensor, fill_value: float = 0.0, shape: Sequence[int] | None = None
    ) -> Tensor:
        """An accumulator that is float32 even for a half parameter."""
        dtype = proa.float32 if is_half(owner) else owner.dtype
        return self._add_accumulator(name, owner, dtype, fill_value, shape)

    def state_dict(self) -> dict[str, Any]:
        """The accumulators themselves by name, and the state of the scheduler."""
        state = self._saved_state()
        if isinstance(self._learning_rate, LRScheduler):
            state["LR_Scheduler"] = self._learning_rate.state_dict()
        return state

    def sharded_state_dict(self, model_sharded_state_dict: Mapping[str, Any]) -> dict[str, Any]:
        """The accumulators under the keys of the model's `sharded_state_dict()`, split as it is.

        Those that a first step would make are made now, so that a checkpoint can fill them.
        """
        from proa.distributed.flex_checkpoint.sharded_weight import sharded_like

        params = [param for param in self._all_parameters() if not param.stop_gradient]
        self._make_state(params)
        # A shared parameter goes by the first of its keys.
        keys = {w.local_tensor: k for k, w in sorted(model_sharded_state_dict.items())[::-1]}
        state = {}
        for param in params:
            if param not in keys:
                raise ValueError(f"sharded_state_dict: the model's state lacks {param.name}")
            owner = self._master_weights.get(param.name, param)
            kinds = {kind: each.get(owner.name) for kind, each in self._accumulators.items()}
            for kind, tensor in {**kinds, "w": self._master_weights.get(param.name)}.items():
                if tensor is not None:
                    key, weight = f"{keys[param]}.{kind}_0", model_sharded_state_dict[keys[param]]
                    state[key] = sharded_like(key, tensor, None if "_pow" in kind else weight)
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict()`, of which it takes a copy."""
        rate = self._learning_rate
        schedule = state_dict.get("LR_Scheduler")
        if isinstance(rate, LRScheduler) and not isinstance(rate, LambdaDecay) and schedule is None:
            raise AssertionError("set_state_dict: the state has no LR_Scheduler for the scheduler")
        self._load_state(state_dict, self._all_parameters())
        if isinstance(rate, LRScheduler) and schedule is not None:
            rate.set_state_dict(schedule)

    load_state_dict = set_state_dict

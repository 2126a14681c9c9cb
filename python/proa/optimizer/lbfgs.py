"""Limited-memory BFGS, and its line search (Nocedal and Wright, algorithms 7.4, 3.5 and 3.6)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import proa
from proa.optimizer.optimizer import Optimizer

if TYPE_CHECKING:
    from proa import Tensor
    from proa.nn.clip import ClipGradBase
    from proa.optimizer.optimizer import Decay, Parameters

_DECREASE, _CURVATURE, _MOST_TRIALS, _LEAST_BRACKET = 1e-4, 0.9, 25, 1e-9


class _Trial(NamedTuple):
    """What was found `length` along the direction."""

    length: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: _Trial, b: _Trial, least: float, most: float) -> float:
    """Where the cubic through two trials is lowest, within bounds; or else their middle."""
    a, b = sorted((a, b), key=lambda trial: trial.length)
    width = b.length - a.length
    bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
    square = bend * bend - a.slope * b.slope
    if not 0 <= square < math.inf or not (divisor := b.slope - a.slope + 2 * math.sqrt(square)):
        return (least + most) / 2
    return min(max(b.length - width * (b.slope + math.sqrt(square) - bend) / divisor, least), most)


def _strong_wolfe(
    try_length: Callable[[float], _Trial], start: _Trial, length: float, reach: float
) -> _Trial:
    """A trial that is low and flat enough. `reach` is the direction's largest element."""

    def is_high(trial: _Trial) -> bool:
        return not trial.loss <= start.loss + _DECREASE * trial.length * start.slope

    def is_flat(trial: _Trial) -> bool:
        return abs(trial.slope) <= -_CURVATURE * start.slope

    last, new = start, try_length(length)
    for turn in range(_MOST_TRIALS):
        if is_high(new) or (turn > 1 and new.loss >= last.loss):
            break
        if is_flat(new):
            return new
        if new.slope >= 0:
            break
        least = new.length + 0.01 * (new.length - last.length)
        last, new = new, try_length(_cubic_minimum(last, new, least, 10 * new.length))
    else:
        return min(start, new, key=lambda trial: trial.loss)

    low, high = (new, last) if new.loss < last.loss else (last, new)
    was_near_end = False
    for _ in range(turn, _MOST_TRIALS):
        left, right = sorted((low.length, high.length))
        if (right - left) * reach < _LEAST_BRACKET:
            break
        length, margin = _cubic_minimum(low, high, left, right), (right - left) / 10
        is_near_end = not left + margin <= length <= right - margin
        # Trials that keep to one end would hardly narrow the bracket.
        if is_near_end and (was_near_end or length in (left, right)):
            length, is_near_end = min(max(length, left + margin), right - margin), False
        was_near_end, new = is_near_end, try_length(length)
        if is_high(new) or new.loss >= low.loss:
            low, high = (new, low) if new.loss < low.loss else (low, new)
        elif is_flat(new):
            return new
        else:
            low, high = new, low if new.slope * (high.length - low.length) >= 0 else high
    return low


class LBFGS(Optimizer):
    """Takes quasi-Newton steps, with curvature from the last `history_size` of them.

    `line_search_fn` is None, for steps of `learning_rate`, or "strong_wolfe".
    """

    def __init__(
        self,
        learning_rate: float = 1.0,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: ClipGradBase | None = None,
        name: str | None = None,
    ) -> None:
        if weight_decay or grad_clip:
            raise NotImplementedError("LBFGS: takes no weight_decay or grad_clip; add to the loss")
        super().__init__(1.0, parameters, name=name)
        self.learning_rate, self.line_search_fn = learning_rate, line_search_fn
        self.max_iter, self.history_size = max_iter, history_size
        self.max_eval = max_iter * 5 // 4 if max_eval is None else max_eval
        self.tolerance_grad, self.tolerance_change = tolerance_grad, tolerance_change
        self.state: dict[str, Any] = {}

    def _flat(self, part: Callable[[Tensor], Tensor | None]) -> Tensor:
        parts = ((part(param), param) for param in self._all_parameters())
        return proa.concat([(proa.zeros_like(p) if x is None else x).flatten() for x, p in parts])

    def _move_to(self, position: Tensor) -> None:
        params = self._all_parameters()
        for param, part in zip(params, position.split([p.size for p in params]), strict=True):
            proa.assign(part.reshape(param.shape), param)

    def _evaluate(self, closure: Callable[[], Tensor]) -> tuple[Tensor, Tensor]:
        self.state["func_evals"] += 1
        with proa.enable_grad():
            loss = closure()
        return loss, self._flat(lambda param: param.grad)

    def _direction(self, grad: Tensor) -> Tensor:
        """Learns from the last step, and multiplies -grad by the inverse Hessian's estimate."""
        state = self.state
        if "d" not in state:
            state.update(
                old_yk=[], old_sk=[], ro=[], H_diag=proa.ones([], grad.dtype, device=grad.place)
            )
            return -grad
        change, step = grad - state["prev_flat_grad"], state["d"] * state["alpha"]
        if (curvature := change.dot(step)) > 1e-10:
            for key, value in ("old_yk", change), ("old_sk", step), ("ro", 1 / curvature):
                state[key] = [*state[key], value][-self.history_size :]
            state["H_diag"] = curvature / change.dot(change)
        history = list(zip(state["old_yk"], state["old_sk"], state["ro"], strict=True))
        direction, shares = -grad, []
        for change, step, inverse in reversed(history):
            shares.append(step.dot(direction) * inverse)
            direction = direction - change * shares[-1]
        direction = direction * state["H_diag"]
        for change, step, inverse in history:
            direction = direction + step * (shares.pop() - change.dot(direction) * inverse)
        return direction

    def _advance(self, closure: Callable[[], Tensor], start: _Trial, is_last: bool) -> _Trial:
        """Moves along the state's direction. Where no more is needed, it gives `start` again."""
        origin, direction = self._flat(lambda param: param), self.state["d"]

        def try_length(length: float) -> _Trial:
            self._move_to(origin + direction * length)
            loss, grad = self._evaluate(closure)
            return _Trial(length, float(loss), float(grad.dot(direction)), grad)

        found, length = start, self.state["alpha"]
        if self.line_search_fn is not None:
            found = _strong_wolfe(try_length, start, length, float(direction.abs().max()))
            length = self.state["alpha"] = found.length
        elif not is_last:
            return try_length(length)
        self._move_to(origin + direction * length)
        return found

    @proa.no_grad()
    def step(self, closure: Callable[[], Tensor]) -> Tensor:
        """Up to `max_iter` steps. `closure` clears the gradients, runs backward and gives the loss.

        Returns the first loss.
        """
        if self.line_search_fn not in (None, "strong_wolfe"):
            raise RuntimeError(
                f"LBFGS: the one line search is 'strong_wolfe', got {self.line_search_fn!r}"
            )
        state = self.state
        most_evaluations = state.setdefault("func_evals", 0) + self.max_eval
        state.setdefault("n_iter", 0)
        first, grad = self._evaluate(closure)
        loss = float(first)
        for remaining in reversed(range(self.max_iter)):
            if grad.abs().max() <= self.tolerance_grad:
                break
            state["n_iter"] += 1
            direction, length = self._direction(grad), float(self.learning_rate)
            if state["n_iter"] == 1:
                length /= max(1.0, float(grad.abs().sum()))
            state.update(d=direction, alpha=length, prev_flat_grad=grad, prev_loss=loss)
            start = _Trial(0.0, loss, float(grad.dot(direction)), grad)
            if start.slope > -self.tolerance_change:
                break
            _, loss, _, grad = self._advance(closure, start, remaining == 0)
            if (
                (direction * state["alpha"]).abs().max() <= self.tolerance_change
                or abs(loss - start.loss) < self.tolerance_change
                or state["func_evals"] >= most_evaluations
            ):
                break
        return first

    def minimize(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises, since the method needs a closure."""
        raise NotImplementedError("LBFGS: has no minimize; call step(closure)")

    def state_dict(self) -> dict[str, Any]:
        """The counts and the history, under "state"."""
        return {"state": dict(self.state)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continues from a `state_dict()`."""
        self.state = dict(state_dict["state"])

    load_state_dict = set_state_dict

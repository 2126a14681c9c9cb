"""What a transform takes or gives: how many axes make one event, and which values are allowed."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import proa
from proa import Tensor
from proa.distribution import constraint as sets


class Variable:
    def __init__(
        self,
        is_discrete: bool = False,
        event_rank: int = 0,
        constraint: Callable[[Tensor], Tensor] | None = None,
    ) -> None:
        self.is_discrete, self.event_rank = is_discrete, event_rank
        self.constraint = constraint or sets.real


class Real(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, sets.real)


class Positive(Variable):
    def __init__(self, event_rank: int = 0) -> None:
        super().__init__(False, event_rank, sets.positive)


class Independent(Variable):
    """`base`, with more axes to an event."""

    def __init__(self, base: Variable, reinterpreted_batch_rank: int) -> None:
        axes = list(range(-reinterpreted_batch_rank, 0))

        def allows(value: Tensor) -> Tensor:
            return base.constraint(value).all(axes) if axes else base.constraint(value)

        super().__init__(base.is_discrete, base.event_rank + len(axes), allows)


class Stack(Variable):
    """One of `vars` for each place along `axis`."""

    def __init__(self, vars: Sequence[Variable], axis: int = 0) -> None:
        def allows(value: Tensor) -> Tensor:
            pairs = zip(vars, value.unbind(axis), strict=True)
            return proa.stack([each.constraint(part) for each, part in pairs], axis)

        rank = max(each.event_rank for each in vars)
        super().__init__(any(each.is_discrete for each in vars), rank + (-rank <= axis < 0), allows)


real, positive = Real(), Positive()

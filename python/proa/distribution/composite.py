"""Distributions that are made from another."""

from __future__ import annotations

from collections.abc import Sequence

from proa import Tensor
from proa.distribution.continuous import Normal
from proa.distribution.distribution import Data, Distribution, Shape, check_type, require, sum_last
from proa.distribution.transform import ChainTransform, ExpTransform, Transform


class Independent(Distribution):
    """`base`, with the last `reinterpreted_batch_rank` axes of its batch as part of one event."""

    def __init__(self, base: Distribution, reinterpreted_batch_rank: int) -> None:
        check_type(self, "base", base, Distribution)
        rank, batch = reinterpreted_batch_rank, base.batch_shape
        fits = 0 < rank <= len(batch)
        require(self, fits, f"reinterpreted_batch_rank must be from 1 to {len(batch)}, got {rank}")
        self._base, self._reinterpreted_batch_rank = base, rank
        super().__init__(batch[:-rank], batch[-rank:] + base.event_shape)

    @property
    def mean(self) -> Tensor:
        return self._base.mean

    @property
    def variance(self) -> Tensor:
        return self._base.variance

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._base.sample(shape)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._base.rsample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self._base.log_prob(value), self._reinterpreted_batch_rank)

    def entropy(self) -> Tensor:
        return sum_last(self._base.entropy(), self._reinterpreted_batch_rank)


class TransformedDistribution(Distribution):
    """That of a draw from `base`, after each of `transforms` in turn."""

    def __init__(self, base: Distribution, transforms: Sequence[Transform]) -> None:
        check_type(self, "base", base, Distribution)
        self._base, self._transforms, self._chain = base, transforms, ChainTransform(transforms)
        shape, needed = base._extend_shape(()), self._chain._domain.event_rank
        require(self, len(shape) >= needed, f"base needs {needed} axes, and has {len(shape)}")
        shape = tuple(self._chain.forward_shape(shape))
        rank = self._chain._codomain.event_rank + max(len(base.event_shape) - needed, 0)
        super().__init__(shape[: len(shape) - rank], shape[len(shape) - rank :])

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.sample(shape))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self._chain.forward(self._base.rsample(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        rank, stretches = len(self.event_shape), []
        for step in reversed(self._transforms):
            value = step.inverse(value)
            rank -= step._added_rank()
            stretches.append(step._log_det_of_events(value, rank))
        plain = sum_last(self._base.log_prob(value), rank - len(self._base.event_shape))
        return plain - sum(stretches)


class LogNormal(TransformedDistribution):
    """That of exp(x), for x from Normal(loc, scale)."""

    _base: Normal
    probs = Distribution.prob

    def __init__(self, loc: Data, scale: Data) -> None:
        super().__init__(Normal(loc, scale), [ExpTransform()])
        self.loc, self.scale = self._base.loc, self._base.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self._base.variance / 2).exp()

    @property
    def variance(self) -> Tensor:
        return self._base.variance.expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self._base.entropy() + self.loc

    def _kl(self, other: LogNormal) -> Tensor:
        return self._base.kl_divergence(other._base)

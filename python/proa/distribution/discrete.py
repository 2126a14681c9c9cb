"""Distributions of counts and of categories."""

from __future__ import annotations

import math

import proa
from proa import Tensor
from proa.distribution.distribution import (
    Data,
    Distribution,
    ExponentialFamily,
    Shape,
    open_uniform,
    repeated,
    require,
    xlogy,
)
from proa.nn import functional as F

__all__ = ["Bernoulli", "Binomial", "Categorical", "Geometric", "Multinomial", "Poisson"]


def _weighted(log_chance: Tensor, terms: Tensor) -> Tensor:
    """Each term times its chance. What cannot happen adds nothing, whatever its term is."""
    return log_chance.exp() * proa.where(log_chance == -math.inf, 0.0, terms)


def _counts_under(limit: Tensor) -> Tensor:
    """0, 1 and so on up to the largest limit, along an axis before those of `limit`."""
    counts = proa.arange(limit.detach().max().astype("int64"), device=limit.place)
    return counts.astype(limit.dtype).reshape([-1] + [1] * limit.ndim)


def _relative(x: Tensor, y: Tensor) -> Tensor:
    """x * log(x / y)."""
    return xlogy(x, x) - xlogy(x, y)


class Bernoulli(ExponentialFamily):
    """1 with the chance `probs`, which is kept just within 0 and 1; otherwise 0."""

    def __init__(self, probs: Data, name: str | None = None) -> None:
        self.name = name or "Bernoulli"
        [given] = self._bind(probs)
        eps = proa.finfo(given.dtype).eps
        self.probs = given.clip(eps, 1 - eps)
        self.logits = self.probs.logit()

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        return proa.bernoulli(repeated(self.probs.detach(), shape))

    def rsample(self, shape: Shape = (), temperature: float = 1.0) -> Tensor:
        """The logits of relaxed draws: their sigmoids near 0 or 1 as `temperature` falls."""
        return (open_uniform(repeated(self.probs, shape)).logit() + self.logits) / temperature

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return value * self.probs.log() + (1 - value) * (-self.probs).log1p()

    def cdf(self, value: Tensor) -> Tensor:
        return proa.where(value < 0, 0.0, proa.where(value < 1, 1 - self.probs, 1.0))

    def entropy(self) -> Tensor:
        return -self.log_prob(self.probs)

    def _kl(self, other: Bernoulli) -> Tensor:
        return -self.entropy() - other.log_prob(self.probs)


class Geometric(Distribution):
    """The failures before a success, whose chance is `probs`."""

    def __init__(self, probs: Data) -> None:
        [self.probs] = self._bind(probs)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return (open_uniform(repeated(self.probs, shape)).log() / (-self.probs).log1p()).floor()

    def log_pmf(self, k: Data) -> Tensor:
        k = self._value(k)
        return (
            k * (-proa.where((k == 0) & (self.probs == 1), 0.0, self.probs)).log1p()
            + self.probs.log()
        )

    def log_prob(self, value: Tensor) -> Tensor:
        return self.log_pmf(value)

    def pmf(self, k: Data) -> Tensor:
        return self.prob(k)

    def cdf(self, k: Data) -> Tensor:
        return -((self._value(k) + 1) * (-self.probs).log1p()).expm1()

    def entropy(self) -> Tensor:
        return -self.log_pmf(self.mean)

    def _kl(self, other: Geometric) -> Tensor:
        return -self.entropy() - other.log_pmf(self.mean)


class Poisson(Distribution):
    """The count of events that come at `rate`. A number makes a batch of one."""

    def __init__(self, rate: Data) -> None:
        [self.rate] = self._bind([rate] if isinstance(rate, float | int) else rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    def sample(self, shape: Shape = ()) -> Tensor:
        return proa.poisson(repeated(self.rate.detach(), shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return xlogy(value, self.rate) - self.rate - (value + 1).lgamma()

    def entropy(self) -> Tensor:
        wide = Poisson(self.rate.astype("float64"))
        reach = 9 * wide.rate.detach().sqrt() + 12
        counts = (wide.rate.detach() - reach).clip(min=0).floor() + _counts_under(2 * reach)
        log_chance = wide.log_prob(counts)
        return -_weighted(log_chance, log_chance).sum(0).astype(self.dtype)

    def _kl(self, other: Poisson) -> Tensor:
        return _relative(self.rate, other.rate) - self.rate + other.rate


class Binomial(Distribution):
    """The successes in `total_count` trials, each with the chance `probs`."""

    def __init__(self, total_count: Data, probs: Data) -> None:
        self.probs, count = self._bind(probs, total_count)
        self.total_count = count.astype(self.dtype)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        count, chance = repeated(self.total_count, shape), repeated(self.probs, shape)
        return proa.binomial(count, chance).astype(self.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        n, given = self.total_count, self._value(value)
        possible = (given >= 0) & (given <= n)
        k = proa.where(possible, given, 0.0)
        ways = (n + 1).lgamma() - (k + 1).lgamma() - (n - k + 1).lgamma()
        chance = xlogy(k, self.probs) + xlogy(n - k, 1 - self.probs)
        return proa.where(possible, ways + chance, -math.inf)

    def entropy(self) -> Tensor:
        log_chance = self.log_prob(_counts_under(self.total_count + 1))
        return -_weighted(log_chance, log_chance).sum(0)

    def _kl(self, other: Binomial) -> Tensor:
        counts = _counts_under(proa.broadcast_tensors([self.total_count, other.probs])[0] + 1)
        log_chance = self.log_prob(counts)
        return _weighted(log_chance, log_chance - other.log_prob(counts)).sum(0)


class Categorical(Distribution):
    """A place along the last axis of `logits`.

    As in Paddle, `sample`, `entropy` and `kl_divergence` take the softmax of `logits`; `probs`
    and `log_prob` divide them by their sum.
    """

    def __init__(self, logits: Data, name: str | None = None) -> None:
        self.name = name or "Categorical"
        [self.logits] = self._bind(logits, event_rank=1)
        self._event_shape = ()

    def sample(self, shape: Shape = ()) -> Tensor:
        rows = F.softmax(self.logits.detach()).unsqueeze(0).flatten(0, -2)
        drawn = proa.multinomial(rows, math.prod(shape), replacement=True)
        return drawn.t().reshape(self._extend_shape(shape))

    def probs(self, value: Tensor) -> Tensor:
        """The shares of the categories `value`. A vector names them for every row."""
        shares = self.logits / self.logits.sum(-1, keepdim=True)
        if shares.ndim == 1 or value.ndim == 1:
            return shares[..., value]
        return shares.take_along_axis(value, -1)

    def log_prob(self, value: Tensor) -> Tensor:
        return self.probs(value).log()

    def entropy(self) -> Tensor:
        log_chance = F.log_softmax(self.logits)
        return -_weighted(log_chance, log_chance).sum(-1)

    def _kl(self, other: Categorical) -> Tensor:
        log_chance = F.log_softmax(self.logits)
        return _weighted(log_chance, log_chance - F.log_softmax(other.logits)).sum(-1, keepdim=True)


class Multinomial(Distribution):
    """How often each category comes in `total_count` draws, in proportion to `probs`."""

    def __init__(self, total_count: int, probs: Tensor) -> None:
        is_count = isinstance(total_count, int) and total_count > 0
        require(self, is_count, f"total_count must be a positive int, got {total_count!r}")
        [weights] = self._bind(probs, event_rank=1)
        self.total_count, self.probs = total_count, weights / weights.sum(-1, keepdim=True)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, shape: Shape = ()) -> Tensor:
        drawn = Categorical(self.probs.log()).sample([self.total_count, *shape]).moveaxis(0, -1)
        none = proa.zeros_like(repeated(self.probs, shape))
        return none.put_along_axis(drawn, 1.0, -1, "add", broadcast=False)

    def log_prob(self, value: Tensor) -> Tensor:
        k = self._value(value)
        return (k.sum(-1) + 1).lgamma() + (xlogy(k, self.probs) - (k + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs)
        counts = _counts_under(each.total_count + 1)
        orders = (each.prob(counts) * (counts + 1).lgamma()).sum(0)
        return (orders - xlogy(self.mean, self.probs)).sum(-1) - math.lgamma(self.total_count + 1)

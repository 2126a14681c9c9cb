"""Distributions of one real number."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NoReturn

import proa
from proa import Tensor, _C_ops
from proa.distribution.distribution import (
    Data,
    Distribution,
    ExponentialFamily,
    Shape,
    check_positive,
    open_uniform,
    repeated,
    require,
    xlogy,
)
from proa.distribution.multivariate import Dirichlet

__all__ = [
    "Beta",
    "Cauchy",
    "Chi2",
    "ContinuousBernoulli",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Laplace",
    "Normal",
    "StudentT",
    "Uniform",
]

_EULER = 0.5772156649015329


class Uniform(Distribution):
    """Uniform between `low` and `high`."""

    probs = Distribution.prob

    def __init__(self, low: Data, high: Data, name: str | None = None) -> None:
        self.name = name or "Uniform"
        self.low, self.high = self._bind(low, high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Draws, with gradients. A `seed` other than 0 gives the same ones on every call."""
        share = proa.empty_like(repeated(self.low, shape)).uniform_(0, 1, seed)
        return self.low + share * (self.high - self.low)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.sample(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return proa.where((self.low < value) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _kl(self, other: Uniform) -> Tensor:
        covered = (other.low <= self.low) & (self.high <= other.high)
        return proa.where(covered, other.entropy() - self.entropy(), math.inf)


class _LocationScale(Distribution):
    """That of loc + scale * z. A subclass describes z."""

    _MEAN = 0.0
    _VARIANCE: float
    _ENTROPY: float

    def __init__(self, loc: Data, scale: Data) -> None:
        self.loc, self.scale = self._bind(loc, scale)

    def _draw(self, like: Tensor) -> Tensor:
        raise NotImplementedError

    def _log_density(self, z: Tensor) -> Tensor:
        raise NotImplementedError

    def _standard(self, value: Data) -> Tensor:
        return (self._value(value) - self.loc) / self.scale

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * self._MEAN if self._MEAN else self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * self._VARIANCE

    @property
    def stddev(self) -> Tensor:
        return self.variance.sqrt()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.loc + self.scale * self._draw(repeated(self.loc, shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return self._log_density(self._standard(value)) - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + self._ENTROPY


class Normal(_LocationScale):
    """Normal, with the standard deviation `scale`. It is circular if `loc` is complex.

    >>> normal = paddle.distribution.Normal(loc=0.0, scale=2.0)
    >>> normal.sample([5]).shape, round(normal.log_prob(paddle.to_tensor(0.0)).item(), 4)
    (paddle.Size([5]), -1.6121)
    """

    _VARIANCE = 1.0
    probs = Distribution.prob

    def __init__(self, loc: Data, scale: Data, name: str | None = None) -> None:
        super().__init__(loc, scale)
        self.name = name or "Normal"
        self._parts = 2 if self.loc.is_complex() else 1

    def _draw(self, like: Tensor) -> Tensor:
        return proa.randn_like(like)

    def sample(self, shape: Shape = (), seed: int = 0) -> Tensor:
        """Draws, with gradients. A `seed` other than 0 gives the same ones on every call."""
        if not seed:
            return self.rsample(shape)
        like = repeated(self.loc, shape)
        noise = _C_ops.gaussian(proa.shape(like), 0, 1, seed, like.dtype, like.place)
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        return (1 - z.conj() * z) * (self._parts / 2) - self.entropy()

    def entropy(self) -> Tensor:
        return (self.scale.log() + math.log(2 * math.pi * math.e / self._parts) / 2) * self._parts

    def _kl(self, other: Normal) -> Tensor:
        require(self, self._parts == other._parts, "other must be complex just if this one is")
        ratio, z = self.scale / other.scale, (self.loc - other.loc) / other.scale
        return ((ratio.square() + z.conj() * z - 1) / 2 - ratio.log()) * self._parts


class Laplace(_LocationScale):
    """A density that falls from `loc` as exp(-distance / scale)."""

    _VARIANCE, _ENTROPY = 2.0, 1 + math.log(2)

    def _draw(self, like: Tensor) -> Tensor:
        return self._quantile(open_uniform(like))

    def _quantile(self, share: Tensor) -> Tensor:
        below = share < 0.5
        tail = (2 * proa.where(below, share, 1 - share)).log()
        return proa.where(below, tail, -tail)

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    def cdf(self, value: Data) -> Tensor:
        z = self._standard(value)
        tail = proa.where(z < 0, z, -z).exp() / 2
        return proa.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Data) -> Tensor:
        return self.loc + self.scale * self._quantile(self._value(value))

    def _kl(self, other: Laplace) -> Tensor:
        ratio, gap = self.scale / other.scale, (self.loc - other.loc).abs()
        return ratio * (-gap / self.scale).exp() + gap / other.scale - ratio.log() - 1


class Gumbel(_LocationScale):
    """The limit of the largest of many draws, with its mode at `loc`."""

    _MEAN, _VARIANCE, _ENTROPY = _EULER, math.pi**2 / 6, 1 + _EULER

    def _draw(self, like: Tensor) -> Tensor:
        return -(-open_uniform(like).log()).log()

    def _log_density(self, z: Tensor) -> Tensor:
        return -z - (-z).exp()

    def cdf(self, value: Tensor) -> Tensor:
        return (-(-self._standard(value)).exp()).exp()


class Cauchy(_LocationScale):
    """A density in proportion to 1 / (1 + ((x - loc) / scale)^2). It has no moments."""

    _ENTROPY = math.log(4 * math.pi)

    def __init__(self, loc: Data, scale: Data, name: str | None = None) -> None:
        super().__init__(loc, scale)
        self.name = name or "Cauchy"

    @property
    def mean(self) -> NoReturn:
        raise ValueError("Cauchy: the distribution has no mean, variance or stddev")

    variance = mean

    def sample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return super().sample(shape)

    def rsample(self, shape: Shape = (), name: str | None = None) -> Tensor:
        return super().rsample(shape)

    def _draw(self, like: Tensor) -> Tensor:
        return ((open_uniform(like) - 0.5) * math.pi).tan()

    def _log_density(self, z: Tensor) -> Tensor:
        return -z.square().log1p() - math.log(math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        return self._standard(value).atan() / math.pi + 0.5

    def _kl(self, other: Cauchy) -> Tensor:
        gap = (self.scale - other.scale).square() + (self.loc - other.loc).square()
        return (gap / (4 * self.scale * other.scale)).log1p()


class StudentT(_LocationScale):
    """Student's t, with `df` degrees of freedom. A moment that does not exist is NaN."""

    def __init__(self, df: Data, loc: Data, scale: Data, name: str | None = None) -> None:
        self.name = name or "StudentT"
        self.df, self.loc, self.scale = self._bind(df, loc, scale)
        check_positive(self, df=self.df, scale=self.scale)

    @property
    def mean(self) -> Tensor:
        return proa.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        ratio = self.df / proa.where(self.df > 2, self.df - 2, 1.0)
        finite = proa.where(self.df > 2, self.scale.square() * ratio, math.inf)
        return proa.where(self.df > 1, finite, math.nan)

    def _draw(self, like: Tensor) -> Tensor:
        half = self.df.expand_as(like) / 2
        return proa.randn_like(like) * Gamma(half, half).rsample().rsqrt()

    def _log_density(self, z: Tensor) -> Tensor:
        return self._log_peak() - (self.df + 1) / 2 * (z.square() / self.df).log1p()

    def _log_peak(self) -> Tensor:
        return ((self.df + 1) / 2).lgamma() - (self.df / 2).lgamma() - (self.df * math.pi).log() / 2

    def entropy(self) -> Tensor:
        upper = (self.df + 1) / 2
        spread = upper * (upper.digamma() - (self.df / 2).digamma())
        return self.scale.log() + spread - self._log_peak()


class Exponential(ExponentialFamily):
    """The wait for an event that comes at `rate`."""

    def __init__(self, rate: Data) -> None:
        [self.rate] = self._bind(rate)

    @property
    def mean(self) -> Tensor:
        return 1 / self.rate

    @property
    def variance(self) -> Tensor:
        return 1 / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(open_uniform(repeated(self.rate, shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self.rate * self._value(value)

    def cdf(self, value: Data) -> Tensor:
        return -(-self.rate * self._value(value)).expm1()

    def icdf(self, value: Data) -> Tensor:
        return -(-self._value(value)).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()

    def _kl(self, other: Exponential) -> Tensor:
        ratio = other.rate / self.rate
        return ratio - ratio.log() - 1


class Gamma(ExponentialFamily):
    """A density in proportion to x^(concentration - 1) * exp(-rate * x)."""

    def __init__(self, concentration: Data, rate: Data) -> None:
        self.concentration, self.rate = self._bind(concentration, rate)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate.square()

    def rsample(self, shape: Shape = ()) -> Tensor:
        a = repeated(self.concentration, shape)
        draw = proa.standard_gamma(a.detach()).clip(min=proa.finfo(a.dtype).tiny)
        if proa.is_grad_enabled() and not a.stop_gradient:
            draw = draw + (a - a.detach()) * _quantile_slope(a.detach(), draw)
        return draw / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        a, scaled = self.concentration, self.rate * self._value(value)
        return xlogy(a - 1, scaled) - scaled + self.rate.log() - a.lgamma()

    def entropy(self) -> Tensor:
        a = self.concentration
        return a - self.rate.log() + a.lgamma() + (1 - a) * a.digamma()

    def _kl(self, other: Gamma) -> Tensor:
        a, b, ratio = self.concentration, other.concentration, other.rate / self.rate
        return (a - b) * a.digamma() - a.lgamma() + b.lgamma() - b * ratio.log() + a * (ratio - 1)


def _quantile_slope(concentration: Tensor, draw: Tensor) -> Tensor:
    """How a standard gamma draw moves with its concentration, if its quantile is to stay."""
    a, x = concentration.astype("float64"), draw.astype("float64")
    step = 1e-5 * proa.minimum(a, a.sqrt())
    fall = (proa.gammainc(a - step, x) - proa.gammainc(a + step, x)) / (2 * step)
    return (fall / Gamma(a, 1.0).prob(x)).astype(draw.dtype)


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    def __init__(self, df: Data) -> None:
        [self.df] = self._bind(df)
        check_positive(self, df=self.df)
        super().__init__(self.df / 2, 0.5)


class Beta(ExponentialFamily):
    """A density in proportion to x^(alpha - 1) * (1 - x)^(beta - 1)."""

    def __init__(self, alpha: Data, beta: Data) -> None:
        self.alpha, self.beta = self._bind(alpha, beta)

    @property
    def _dirichlet(self) -> Dirichlet:
        return Dirichlet(proa.stack([self.alpha, self.beta], -1))

    @property
    def mean(self) -> Tensor:
        return self._dirichlet.mean[..., 0]

    @property
    def variance(self) -> Tensor:
        return self._dirichlet.variance[..., 0]

    def sample(self, shape: Shape = ()) -> Tensor:
        return self._dirichlet.sample(shape)[..., 0]

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._value(value)
        return self._dirichlet.log_prob(proa.stack([value, 1 - value], -1))

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    def _kl(self, other: Beta) -> Tensor:
        return self._dirichlet._kl(other._dirichlet)


class ContinuousBernoulli(Distribution):
    """A density on [0, 1] in proportion to probs^x * (1 - probs)^(1 - x).

    The formulas are 0 / 0 at a half, so between `lims` they give way to series.
    """

    def __init__(self, probs: Data, lims: Sequence[float] = (0.499, 0.501)) -> None:
        [given] = self._bind([probs] if isinstance(probs, float | int) else probs)
        eps = proa.finfo(given.dtype).eps
        self.probs, self.lims = given.clip(eps, 1 - eps), self._value(lims)
        self._near = (self.probs > self.lims[0]) & (self.probs <= self.lims[1])
        # The density is in proportion to exp(slope * x).
        self._slope = self.probs.astype("float64").logit()
        self._far = proa.where(self._near, 1.0, self._slope)

    def _either(self, series: Tensor, formula: Tensor) -> Tensor:
        return proa.where(self._near, series, formula).astype(self.dtype)

    @property
    def mean(self) -> Tensor:
        s, far = self._slope, self._far
        return self._either(0.5 + s / 12 - s**3 / 720, -1 / (-far).expm1() - 1 / far)

    @property
    def variance(self) -> Tensor:
        s, far = self._slope, self._far
        return self._either(1 / 12 - s**2 / 240, 1 / far**2 + 1 / (far.expm1() * (-far).expm1()))

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.icdf(proa.rand_like(repeated(self.probs, shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        x, s, far = self._value(value).astype("float64"), self._slope, self._far
        series = s * (x - 0.5) - s**2 / 24 + s**4 / 2880
        return self._either(series, far * x + (far / far.expm1()).log())

    def cdf(self, value: Tensor) -> Tensor:
        x, s, far = self._value(value).astype("float64").clip(0, 1), self._slope, self._far
        return self._either(x - s * x * (1 - x) / 2, (far * x).expm1() / far.expm1())

    def icdf(self, value: Tensor) -> Tensor:
        x, s, far = self._value(value).astype("float64"), self._slope, self._far
        return self._either(x + s * x * (1 - x) / 2, (x * far.expm1()).log1p() / far)

    # The density's logarithm is affine, so its mean is its value at the mean.
    def entropy(self) -> Tensor:
        return -self.log_prob(self.mean)

    def _kl(self, other: ContinuousBernoulli) -> Tensor:
        return -self.entropy() - other.log_prob(self.mean)

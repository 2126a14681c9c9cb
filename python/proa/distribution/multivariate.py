"""Distributions of real vectors and matrices."""

from __future__ import annotations

import math

import proa
from proa import Tensor, _C_ops, linalg
from proa.distribution.distribution import (
    Data,
    Distribution,
    ExponentialFamily,
    Shape,
    as_tensors,
    check_positive,
    repeated,
    require,
    xlogy,
)
from proa.distribution.transform import pad_last


class Dirichlet(ExponentialFamily):
    """Shares that add up to 1, with a density in proportion to prod(x^(concentration - 1))."""

    def __init__(self, concentration: Tensor) -> None:
        [self.concentration] = self._bind(concentration, event_rank=1)

    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    def _log_beta(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total().digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total()

    @property
    def variance(self) -> Tensor:
        total = self._total()
        return self.mean * (total - self.concentration) / (total * (total + 1))

    def sample(self, shape: Shape = ()) -> Tensor:
        return _C_ops.dirichlet(repeated(self.concentration.detach(), shape))

    def log_prob(self, value: Tensor) -> Tensor:
        return xlogy(self.concentration - 1, self._value(value)).sum(-1) - self._log_beta()

    def entropy(self) -> Tensor:
        return self._log_beta() - ((self.concentration - 1) * self._mean_log()).sum(-1)

    def _kl(self, other: Dirichlet) -> Tensor:
        gap = self.concentration - other.concentration
        return (gap * self._mean_log()).sum(-1) + other._log_beta() - self._log_beta()


def _lower_inverse(lower: Tensor) -> Tensor:
    return linalg.triangular_solve(lower, proa.ones_like(lower).tril().triu(), upper=False)


def _times(matrix: Tensor, vectors: Tensor) -> Tensor:
    return proa.matmul(vectors.unsqueeze(-2), matrix, transpose_y=True).squeeze(-2)


class MultivariateNormal(Distribution):
    """Normal vectors, given their covariance, its inverse or its lower Cholesky factor."""

    def __init__(
        self,
        loc: Data,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
    ) -> None:
        forms = covariance_matrix, precision_matrix, scale_tril
        given = [form for form in forms if form is not None]
        wanted = "exactly one of covariance_matrix, precision_matrix and scale_tril"
        require(self, len(given) == 1, f"needs {wanted}, got {len(given)}")
        loc, matrix = as_tensors(loc, given[0])
        require(self, matrix.ndim >= 2, f"the matrix needs 2 axes, got shape {matrix.shape}")
        self._factor = matrix = matrix.astype(loc.dtype)
        if covariance_matrix is not None:
            self._factor = linalg.cholesky(matrix)
        elif precision_matrix is not None:
            # With both axes reversed, an upper factor is a lower one.
            self._factor = _lower_inverse(linalg.cholesky(matrix.flip([-2, -1])).flip([-2, -1]).mT)
        self.loc, _ = self._bind(loc, matrix[..., 0], event_rank=1)
        whole = proa.broadcast_tensors([matrix, self.loc.unsqueeze(-1)])[0]
        self.covariance_matrix, self.precision_matrix, self.scale_tril = (
            None if form is None else whole for form in forms
        )

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand_as(self.loc)

    def rsample(self, shape: Shape = ()) -> Tensor:
        return self.loc + _times(self._factor, proa.randn_like(repeated(self.loc, shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        z = _times(_lower_inverse(self._factor), self._value(value) - self.loc)
        return (1 - z.square()).sum(-1) / 2 - self.entropy()

    def entropy(self) -> Tensor:
        scales = self._factor.diagonal(0, -2, -1).expand_as(self.loc)
        return (scales.log() + math.log(2 * math.pi * math.e) / 2).sum(-1)

    def _kl(self, other: MultivariateNormal) -> Tensor:
        spread = (_lower_inverse(other._factor) @ self._factor).square().sum([-2, -1])
        return spread / 2 - other.log_prob(self.loc) - self.entropy()


class LKJCholesky(Distribution):
    """Lower Cholesky factors of correlation matrices, weighted by det^(concentration - 1).

    Both of the `sample_method`s name this one distribution, and draw it by partial correlations.
    """

    def __init__(
        self, dim: int = 2, concentration: Data = 1.0, sample_method: str = "onion"
    ) -> None:
        require(self, isinstance(dim, int) and dim >= 2, f"dim must be an int over 1, got {dim!r}")
        known = sample_method in ("onion", "cvine")
        require(self, known, f"sample_method must be 'onion' or 'cvine', got {sample_method!r}")
        [self.concentration] = self._bind(concentration)
        check_positive(self, concentration=self.concentration)
        self.dim, self.sample_method, self._event_shape = dim, sample_method, (dim, dim)

    def _by_column(self) -> Tensor:
        """Each column's partial correlations follow Beta(b, b) on [-1, 1]. These are the b."""
        return self.concentration.unsqueeze(-1) + self._value([*range(self.dim - 1)][::-1]) / 2

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        b = self._by_column().unsqueeze([-2, -1]).tile([self.dim, 1, 2])
        up, down = Dirichlet(b).sample(sample_shape).unbind(-1)
        below = proa.ones_like(up).tril(-1)
        # 4 * up * down is 1 - correlation^2, with no cancellation.
        left = (4 * up * down * below + (1 - below)).sqrt().cumprod(-1)
        partial = pad_last((up - down) * below + (1 - below).tril(), 0, 1)
        return (partial * pad_last(left, 1, 0)).tril()

    def log_prob(self, value: Tensor) -> Tensor:
        b, scales = self._by_column(), self._value(value).diagonal(0, -2, -1)[..., 1:]
        rows = self._value([*range(1, self.dim)][::-1])
        log_beta = b.lgamma() - (b + 0.5).lgamma() + math.log(math.pi) / 2
        return ((2 * b - 2) * scales.log() - rows * log_beta).sum(-1)

"""Probability distributions, their transforms and their divergences."""

from proa._modules import add_families
from proa.distribution import constraint, transform, variable
from proa.distribution.composite import Independent, LogNormal, TransformedDistribution
from proa.distribution.continuous import *
from proa.distribution.discrete import *
from proa.distribution.distribution import Distribution, ExponentialFamily
from proa.distribution.kl import kl_divergence, register_kl
from proa.distribution.multivariate import Dirichlet, LKJCholesky, MultivariateNormal
from proa.distribution.transform import *

__all__ = ["kl_divergence", "register_kl"]
__all__ += [name for name in dir() if name[0].isupper()]

add_families(
    __name__,
    *("bernoulli", "beta", "binomial", "categorical", "cauchy", "chi2", "continuous_bernoulli"),
    *("dirichlet", "exponential", "exponential_family", "gamma", "geometric", "gumbel"),
    *("independent", "laplace", "lkj_cholesky", "lognormal", "multinomial", "multivariate_normal"),
    *("normal", "poisson", "student_t", "transformed_distribution", "uniform"),
)

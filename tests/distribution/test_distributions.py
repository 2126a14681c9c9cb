"""Each distribution against SciPy, and the rules that all of them share."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import proa
from proa import distribution as D

COV, COV2 = np.array([[2.0, 0.6], [0.6, 1.0]]), np.array([[1.0, -0.2], [-0.2, 3.0]])


def t(x, grad=False):
    return proa.to_tensor(np.asarray(x, "float64"), stop_gradient=not grad)


def close(actual, expected, tol=1e-7):
    np.testing.assert_allclose(actual.numpy(), expected, rtol=tol, atol=tol)


def continuous_bernoulli(p):
    slope = math.log((1 - p) / p)
    return stats.truncexpon(slope, scale=1 / slope)


# The class, its parameters, those of another for the divergence, and SciPy's twin.
SCALARS = [
    (D.Normal, (1, 2), (0, 3), stats.norm),
    (D.Uniform, (1, 3), (0, 4), lambda low, high: stats.uniform(low, high - low)),
    (D.Laplace, (1, 2), (0, 3), stats.laplace),
    (D.Gumbel, (1, 2), None, stats.gumbel_r),
    (D.Cauchy, (1, 2), (0, 3), stats.cauchy),
    (D.StudentT, (5, 1, 2), None, stats.t),
    (D.LogNormal, (0.5, 0.4), (0, 1), lambda loc, scale: stats.lognorm(scale, 0, math.exp(loc))),
    (D.Exponential, (2,), (3,), lambda rate: stats.expon(0, 1 / rate)),
    (D.Gamma, (2.5, 2), (1, 3), lambda a, rate: stats.gamma(a, 0, 1 / rate)),
    (D.Chi2, (3,), (5,), stats.chi2),
    (D.Beta, (2, 3), (1.5, 1), stats.beta),
    (D.ContinuousBernoulli, (0.3,), (0.1,), continuous_bernoulli),
    (D.ContinuousBernoulli, (0.4995,), (0.1,), continuous_bernoulli),
    (D.Bernoulli, (0.3,), (0.6,), stats.bernoulli),
    (D.Geometric, (0.3,), (0.6,), lambda p: stats.geom(p, -1)),
    (D.Poisson, (3.5,), (2,), stats.poisson),
    (D.Binomial, (9, 0.3), (12, 0.6), stats.binom),
]
scalars = pytest.mark.parametrize(
    ("cls", "own", "other", "twin"), SCALARS, ids=[row[0].__name__ for row in SCALARS]
)


def log_density(twin):
    return twin.logpdf if hasattr(twin.dist, "pdf") else twin.logpmf


@scalars
def test_values(cls, own, other, twin):
    p, ref = cls(*(t([x, x]) for x in own)), twin(*own)
    shares = np.array([[0.05], [0.4], [0.9]]).repeat(2, 1)
    x = ref.ppf(shares)
    assert (p.batch_shape, p.event_shape) == ((2,), ())
    close(p.log_prob(t(x)), log_density(ref)(x))
    close(p.entropy(), ref.entropy())
    if cls is not D.Cauchy:
        close(p.mean, ref.mean())
        close(p.variance, ref.var())
    if hasattr(p, "cdf"):
        close(p.cdf(t(x)), ref.cdf(x), 1e-6)
    if hasattr(p, "icdf"):
        close(p.icdf(t(shares)), x, 1e-6)
    if other:
        a, b = log_density(ref), log_density(twin(*other))
        if hasattr(ref.dist, "pdf"):
            expected = integrate.quad(lambda u: a(ref.ppf(u)) - b(ref.ppf(u)), 0, 1, epsabs=1e-7)[0]
        else:
            k = np.arange(min(ref.support()[1], 99) + 1)
            expected = np.sum(ref.pmf(k) * (a(k) - b(k)))
        close(D.kl_divergence(p, cls(*map(t, other))), expected, 1e-6)


@scalars
def test_samples(cls, own, other, twin):
    proa.seed(1)
    drawn, ref = cls(*(t([x, x]) for x in own)).sample([2000]).numpy(), twin(*own)
    assert drawn.shape == (2000, 2)
    points = ref.ppf(np.linspace(0.05, 0.95, 19))
    assert np.abs((drawn.reshape(-1, 1) <= points).mean(0) - ref.cdf(points)).max() < 0.03


@scalars
def test_in_a_program_with_a_free_batch(cls, own, other, twin):
    def use(*parameters):
        p = cls(*parameters)
        return (
            p.log_prob(proa.ones_like(parameters[0]) * twin(*own).median()),
            p.entropy(),
            p.sample([4]),
        )

    specs = [proa.static.InputSpec([None], "float64") for _ in own]
    given = [t([x, x]) for x in own]
    log_prob, entropy, drawn = proa.jit.to_static(use, specs, full_graph=True)(*given)
    close(log_prob, use(*given)[0].numpy())
    close(entropy, twin(*own).entropy())
    assert drawn.shape == [4, 2]


def test_vectors():
    proa.seed(2)
    x, loc, alpha, chances = [0.2, 0.8], np.array([1.0, -1.0]), [2.0, 3.0], [0.25, 0.75]
    normal = stats.multivariate_normal(loc, COV)
    for p, ref, value, variance in [
        (D.MultivariateNormal(t(loc), t(COV)), normal, x, np.diag(COV)),
        (D.MultivariateNormal(t(loc), None, t(np.linalg.inv(COV))), normal, x, np.diag(COV)),
        (
            D.MultivariateNormal(t(loc), scale_tril=t(np.linalg.cholesky(COV))),
            normal,
            x,
            np.diag(COV),
        ),
        (D.Dirichlet(t(alpha)), stats.dirichlet(alpha), x, stats.dirichlet(alpha).var()),
        (D.Multinomial(4, t(chances)), stats.multinomial(4, chances), [1, 3], [0.75, 0.75]),
    ]:
        close(p.log_prob(t(value)), (getattr(ref, "logpdf", None) or ref.logpmf)(value))
        close(p.entropy(), ref.entropy())
        close(p.variance, variance)
        drawn = p.sample([4000])
        close(drawn.mean(0), p.mean.numpy(), 0.06)
        close(drawn.var(0), variance, 0.06)
    q, inverse = D.MultivariateNormal(t([[0, 0]] * 3), t(COV2)), np.linalg.inv(COV2)
    expected = (
        np.trace(inverse @ COV) + loc @ inverse @ loc - 2 - np.log(np.linalg.det(inverse @ COV))
    )
    close(D.kl_divergence(D.MultivariateNormal(t(loc), t(COV)), q), [expected / 2] * 3)


def test_categorical_reads_its_logits_in_both_of_paddles_ways():
    proa.seed(3)
    logits = np.array([[1.0, 2.0, 1.0], [3.0, 0.5, 0.5]])
    p, soft = D.Categorical(logits), np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    close(p.probs(proa.to_tensor([1, 0])), logits[:, [1, 0]] / 4)
    close(p.log_prob(proa.to_tensor([[1], [0]])), np.log([[0.5], [0.75]]))
    close(p.entropy(), stats.entropy(soft, axis=1))
    close(p.kl_divergence(D.Categorical(t([0, 0, 0]))), math.log(3) - p.entropy().numpy()[:, None])
    close((p.sample([3000]) == 0).astype("float64").mean(0), soft[:, 0], 0.03)
    close(D.Categorical(t([0, -math.inf])).entropy(), 0)


def test_lkj():
    proa.seed(4)
    factors = D.LKJCholesky(4, t(1.5)).sample([4000]).numpy()
    moments = ((factors @ factors.swapaxes(1, 2)) ** 2).mean(0)
    np.testing.assert_allclose(moments, np.where(np.eye(4), 1, 1 / 6), atol=0.012)
    # The correlation matrices of size 3 fill a volume of pi^2 / 2.
    close(D.LKJCholesky(3, t(1)).prob(t(np.eye(3))), 2 / math.pi**2)
    close(D.LKJCholesky(2, t(3)).prob(t([[1, 0], [0.6, 0.8]])), stats.beta(3, 3, -1, 2).pdf(0.6))


def test_edges_of_the_support():
    close(D.Poisson(t(0)).log_prob(t([0, 1])), [0, -math.inf])
    close(D.Binomial(3, t(1)).log_prob(t([2, 3, 4])), [-math.inf, 0, -math.inf])
    close(D.Binomial(t([2, 5]), t(0.5)).entropy(), [stats.binom(n, 0.5).entropy() for n in (2, 5)])
    close(D.Gumbel(t(0), t(1)).log_prob(t(-8)), 8 - math.exp(8))
    close(D.Dirichlet(t([1e-4, 1e-4])).sample([50]).sum(-1), 1)
    assert D.Beta(1.0, 2.0).sample([1]).shape == [1]


def test_gradients_pass_through_draws():
    proa.seed(5)
    a, rate = t([0.5, 4], grad=True), t([2, 2], grad=True)
    D.Gamma(a, rate).rsample([4000]).mean(0).sum().backward()
    close(a.grad, 0.5, 0.03)
    close(rate.grad, [-0.125, -1], 0.03)


def test_parameters_of_any_form():
    loc = proa.zeros([3], "float64")
    p = D.Normal(loc, 2)
    assert p.loc is loc and p.scale.dtype == proa.float64
    assert D.Normal([[0], [1]], [1, 2, 3]).batch_shape == (2, 3)
    assert p.sample([2], seed=7).equal_all(p.sample([2], seed=7))
    close(D.Normal(1j, 2.0).prob(proa.to_tensor(1 + 1j)), math.exp(-0.25) / (4 * math.pi), 1e-6)
    with pytest.raises(ValueError, match="Chi2: df must be positive, got -1"):
        D.Chi2(-1.0)
    with pytest.raises(TypeError, match="other must be a Normal"):
        p.kl_divergence(D.Laplace(0, 1))


def test_a_subclass_gets_entropy_and_divergence():
    class Wait(D.ExponentialFamily):
        _mean_carrier_measure = 0

        def __init__(self, rate):
            super().__init__(rate.shape)
            self.rate = rate

        @property
        def _natural_parameters(self):
            return (-self.rate,)

        def _log_normalizer(self, x):
            return -(-x).log()

    rate = t([2, 3], grad=True)
    close(Wait(rate).entropy(), 1 - np.log([2, 3]))
    divergence = D.kl_divergence(Wait(rate), Wait(t([1, 1])))
    close(divergence, np.log([2, 3]) - np.array([1 / 2, 2 / 3]))
    close(proa.grad(divergence.sum(), rate)[0], [1 / 2 - 1 / 4, 1 / 3 - 1 / 9])
    with pytest.raises(NotImplementedError, match="register_kl"):
        D.kl_divergence(Wait(rate), D.Normal(0, 1))
    D.register_kl(Wait, D.Distribution)(lambda p, q: p.rate)
    assert D.kl_divergence(Wait(rate), D.Normal(0, 1)) is rate


TRANSFORMS = {
    "affine": lambda: D.AffineTransform(t(1), t(-2)),
    "power": lambda: D.PowerTransform(t(3)),
    "exp": D.ExpTransform,
    "sigmoid": D.SigmoidTransform,
    "tanh": D.TanhTransform,
    "sticks": D.StickBreakingTransform,
    "stack": lambda: D.StackTransform([D.ExpTransform(), D.AffineTransform(t(1), t(2))], -1),
    "independent": lambda: D.IndependentTransform(D.AffineTransform(t(1), t(2)), 1),
    "chain": lambda: D.ChainTransform(
        [D.AffineTransform(t(1), t(2)), D.StickBreakingTransform(), D.ReshapeTransform([3], [3, 1])]
    ),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms(name):
    f, x = TRANSFORMS[name](), np.array([0.3, 0.9])
    y = f(t(x))
    close(f.inverse(y), x)
    assert y.shape == f.forward_shape((2,)) and tuple(f.inverse_shape(y.shape)) == (2,)
    slopes = [
        (f(t(x + step)) - f(t(x - step))).numpy().ravel()[:2] / 2e-6 for step in np.eye(2) * 1e-6
    ]
    log_det = np.linalg.slogdet(slopes)[1]
    base = D.Independent(D.Normal(t([0, 0]), 1), 1)
    close(f(base).log_prob(y), stats.norm.logpdf(x).sum() - log_det)
    close(f.inverse_log_det_jacobian(y), -f.forward_log_det_jacobian(t(x)).numpy())
    assert f(base).sample([3]).shape == [3, *f(base).event_shape]

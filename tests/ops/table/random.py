"""Tensors drawn from distributions. The seed is fixed, so no check can fail by chance."""

import numpy as np
from harness import FLOATS, Case, Op, Raises, T
from scipy import stats

MANY = [50, 100]
NEGATIVE = Raises(ValueError, "negative size", Case([-1]))
NO_INTEGERS = Raises(RuntimeError, "int64", Case(T(2, dtype="int64")))
UNLIKELY = 1e-3


def follows(distribution, shape=MANY):
    def check(out, *args, **kwargs):
        out = out[0] if isinstance(out, list) else out
        assert list(out.shape) == shape
        low, high = distribution.support()
        assert low <= out.min() and out.max() < high
        assert stats.kstest(out.ravel(), distribution.cdf).pvalue > UNLIKELY

    return check


def has_counts(*weights):
    """The values 0, 1, ... come in proportion to `weights`."""

    def check(out, *args, **kwargs):
        out = out[0] if isinstance(out, list) else out
        counts, shares = (
            np.bincount(out.astype(int).ravel(), minlength=len(weights)),
            np.array(weights),
        )
        assert not counts[shares == 0].any()
        expected = shares[shares > 0] / shares.sum() * out.size
        assert stats.chisquare(counts[shares > 0], expected).pvalue > UNLIKELY

    return check


def complex_normal(out, *args, **kwargs):
    for part in (out.real, out.imag, (out.real + out.imag) / 2**0.5):
        follows(stats.norm(0, 0.5**0.5))(part)


def is_permutation(out, n, dtype=None):
    np.testing.assert_array_equal(np.sort(out), np.arange(n))


def without_replacement(out, x, num_samples):
    has_counts(1, 2, 0, 5)(out[:, 0])
    np.testing.assert_array_equal(np.sort(out), [[0, 1, 3]] * len(out))


def spans_int64(out, *args):
    follows(stats.uniform(-(2.0**63), 2.0**64))(out.astype(float))


def draw(name, check, cases, errors, dtypes=("float32",), **options):
    return Op(name, None, cases, errors, dtypes, check=check, random=True, grad=0, **options)


def in_each_float(*args):
    return [Case(*args, dtype=dtype) for dtype in FLOATS]


def counts_follow(distribution):
    def check(out, *args):
        edges = np.unique(distribution.ppf(np.linspace(0.02, 0.98, 20)))
        has_counts(*np.diff([0, *distribution.cdf(edges), 1]))(np.searchsorted(edges, out))

    return check


def all_of(number):
    return T.of(np.full(MANY, number))


def nucleus(*shares):
    def check(out, x, *args, **kwargs):
        has_counts(*shares)(out[1])
        np.testing.assert_array_equal(out[0], np.take_along_axis(x, out[1], 1))
        for top in out[3:]:
            np.testing.assert_array_equal(top, [[2, 0]] * len(x))

    return check


CHANCES, TOP = T.of([[0.25, 0.125, 0.5, 0.125]] * 2000), T.of([0.625] * 2000)
WEIGHTS = T.of([[1, 2, 0, 5]] * 2000)

ROWS = [
    draw(
        "rand", follows(stats.uniform()), [Case(*MANY), *in_each_float(MANY)], [NEGATIVE], kernels=1
    ),
    draw("rand_like", follows(stats.uniform()), [Case(T(*MANY))], [NO_INTEGERS], FLOATS),
    draw(
        "uniform",
        follows(stats.uniform(-2, 5)),
        [Case(MANY, min=-2, max=3), Case(MANY, "float64", -2, 3, 11)],
        [NEGATIVE, Raises(RuntimeError, "int32", Case([2], "int32"))],
    ),
    draw(
        "Tensor.uniform_",
        follows(stats.uniform(-2, 5)),
        [Case(T(*MANY), -2, 3)],
        [NO_INTEGERS],
        FLOATS,
        updates=[0],
    ),
    draw(
        "randn",
        follows(stats.norm()),
        [*in_each_float(MANY), Case(MANY, "complex64").using(check=complex_normal)],
        [NEGATIVE],
        kernels=1,
    ),
    draw("randn_like", follows(stats.norm()), [Case(T(*MANY))], [NO_INTEGERS], FLOATS),
    draw(
        "normal",
        follows(stats.norm(1, 2)),
        [
            Case(1, 2, MANY),
            Case(T.of(np.ones(MANY)), T.of([2] * 100)).using(dtypes=["float64"], grad=2),
        ],
        [Raises(ValueError, "shape is needed", Case())],
    ),
    draw(
        "normal_",
        follows(stats.norm(1, 2)),
        [Case(T(*MANY), 1, 2)],
        [NO_INTEGERS],
        FLOATS,
        updates=[0],
    ),
    draw(
        "_C_ops.truncated_gaussian_random",
        follows(stats.truncnorm(-1, 1.5, 1, 2)),
        [
            Case(MANY, 1, 2, 0, -1, 4, "float32"),
            Case(MANY, 0, 0.02, 0, -2, 2, "float64").using(check=follows(stats.norm(0, 0.02))),
            Case(MANY, 0, 1, 0, 4, 9, "float64").using(check=follows(stats.truncnorm(4, 9))),
        ],
        [Raises(ValueError, "a is 2", Case([2], 0, 1, 0, 2, 1, "float32"))],
    ),
    draw(
        "randint",
        has_counts(0, 0, 1, 1, 1),
        [
            Case(2, 5, MANY),
            Case(3, shape=MANY, dtype="int32").using(check=has_counts(1, 1, 1)),
            Case(-(2**63), 2**63 - 1, MANY).using(check=spans_int64),
        ],
        [
            Raises(ValueError, "above low", Case(3, 3)),
            Raises(ValueError, "does not fit int32", Case(0, 2**40, dtype="int32")),
        ],
    ),
    draw(
        "randint_like",
        has_counts(0, 1, 1),
        [Case(T(*MANY), 1, 3)],
        [Raises(ValueError, "above low", Case(T(2)))],
        ("float32", "int32"),
    ),
    draw(
        "randperm",
        is_permutation,
        [Case(100), Case(0), Case(1), Case(9, "float32")],
        [Raises(ValueError, "negative", Case(-1))],
    ),
    draw(
        "bernoulli",
        has_counts(3, 1),
        [
            Case(T.of(np.full(MANY, 0.25))),
            Case(T(*MANY), 0.75).using(check=has_counts(1, 3)),
            Case(T.of([0, 1] * 50)).using(check=np.testing.assert_array_equal),
        ],
        [Raises(IndexError, "got 1.5", Case(T.of([1.5]))), NO_INTEGERS],
        FLOATS,
    ),
    draw("bernoulli_", has_counts(3, 1), [Case(T(*MANY), 0.25)], [NO_INTEGERS], updates=[0]),
    draw(
        "Tensor.exponential_",
        follows(stats.expon(0, 0.5)),
        [Case(T(*MANY), 2)],
        [NO_INTEGERS, Raises(ValueError, "lam", Case(T(2), 0))],
        FLOATS,
        updates=[0],
    ),
    draw(
        "multinomial",
        has_counts(1, 2, 0, 5),
        [
            Case(WEIGHTS),
            Case(WEIGHTS, 3, True),
            Case(T.of([1, 2, 0, 5]), 5000, True),
            Case(WEIGHTS, 3).using(check=without_replacement),
        ],
        [
            Raises(ValueError, "got -1", Case(T.of([1, -1]))),
            Raises(ValueError, "1 positive weights, and needs 2", Case(T.of([0, 1, 0]), 2)),
            Raises(ValueError, "needs 4 categories", Case(T.of([1, 1]), 4)),
            Raises(ValueError, "num_samples", Case(T.of([1, 1]), 0)),
        ],
        FLOATS,
    ),
    draw(
        "log_normal",
        follows(stats.lognorm(2, scale=np.e)),
        [Case(shape=MANY)],
        [Raises(ValueError, "shape is needed", Case())],
    ),
    draw(
        "log_normal_",
        follows(stats.lognorm(0.5)),
        [Case(T(*MANY), 0, 0.5)],
        [NO_INTEGERS],
        updates=[0],
    ),
    draw(
        "cauchy_", follows(stats.cauchy(1, 2)), [Case(T(*MANY), 1, 2)], [NO_INTEGERS], updates=[0]
    ),
    draw(
        "geometric_",
        lambda out, *args: counts_follow(stats.geom(0.2))(np.ceil(out[0])),
        [Case(T(*MANY), 0.2)],
        [Raises(ValueError, "probs", Case(T(2), 0))],
        updates=[0],
    ),
    draw(
        "standard_gamma",
        follows(stats.gamma(1)),
        [Case(all_of(a)).using(check=follows(stats.gamma(a))) for a in (1, 0.2, 7.5, 1e6)],
        [NO_INTEGERS, Raises(ValueError, "got -1", Case(T.of([-1])))],
    ),
    draw(
        "_C_ops.dirichlet",
        lambda shares, alpha: follows(stats.beta(0.5, 2))(shares[:, 0].reshape(MANY)),
        [Case(T.of([[0.5, 2]] * 5000))],
        [Raises(ValueError, "got 0", Case(T.of([0, 1])))],
        dtypes=("float32", "float64"),
    ),
    draw(
        "poisson",
        counts_follow(stats.poisson(3)),
        [Case(all_of(m)).using(check=counts_follow(stats.poisson(m))) for m in (3, 9.9, 10, 1e6)],
        [NO_INTEGERS, Raises(ValueError, "got -1", Case(T.of([-1])))],
    ),
    draw(
        "binomial",
        counts_follow(stats.binom(9, 0.25)),
        [
            Case(np.full(MANY, n), T.of(p)).using(check=counts_follow(stats.binom(n, p)))
            for n, p in [(9, 0.25), (20, 0.5), (90, 0.875), (10**12, 0.25)]
        ],
        [Raises(ValueError, "prob must", Case(T.of([1]), T.of([2])))],
    ),
    draw(
        "top_p_sampling",
        nucleus(1, 0, 4, 0),
        [
            Case(CHANCES, TOP),
            Case(CHANCES, TOP, None, np.arange(2000), k=2, return_top=True),
            Case(CHANCES, TOP, seed=3, mode="non-truncated").using(check=nucleus(1, 0, 2, 0)),
            Case(CHANCES, T.of([1] * 2000), T.of([0.2] * 2000)).using(check=nucleus(1, 0, 2, 0)),
        ],
        [Raises(ValueError, "ps must have 2", Case(T(2, 3), T(3)))],
    ),
    draw(
        "_C_ops.top_p_sampling",
        nucleus(1, 0, 4, 0),
        [Case(CHANCES, TOP, k=2)],
        [Raises(ValueError, "k must", Case(T(2, 3), T(2), k=4))],
    ),
]

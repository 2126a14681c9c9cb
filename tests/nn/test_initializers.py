"""The initializers, and the layers' defaults."""

import math

import numpy as np
import pytest

import proa as paddle
from proa import nn
from proa.nn import initializer as init


def values(initializer, *shape, dtype="float32"):
    return paddle.create_parameter(shape, dtype, default_initializer=initializer).numpy()


def assert_spread(sample, deviation, uniform):
    assert abs(sample.mean()) < 0.05 * deviation
    assert sample.std() == pytest.approx(deviation, rel=0.03)
    assert (np.abs(sample).max() < 1.74 * deviation) == uniform


@pytest.mark.parametrize(
    ("initializer", "shape", "variance", "uniform"),
    [
        (init.Uniform(-3, 3), (100, 200), 3, True),
        (init.Normal(0, 0.5), (100, 200), 0.25, False),
        (init.TruncatedNormal(std=0.02), (100, 200), 0.02**2, False),
        (init.XavierUniform(gain=2), (100, 200), 8 / 300, True),
        (init.XavierNormal(fan_in=50), (100, 20, 10), 2 / 1050, False),
        (init.KaimingUniform(), (100, 200), 2 / 100, True),
        (init.KaimingNormal(), (100, 20, 10), 2 / 200, False),
        (init.KaimingNormal(None, 1, "leaky_relu", "fan_out"), (100, 200), 1 / 200, False),
    ],
)
def test_random_initializers(initializer, shape, variance, uniform):
    assert_spread(values(initializer, *shape), math.sqrt(variance), uniform)
    assert values(initializer, 0, 0).shape == (0, 0)
    assert values(initializer, dtype="float16").shape == ()


def test_layer_defaults():
    assert_spread(nn.Linear(100, 200).weight.numpy(), math.sqrt(2 / 300), True)
    assert_spread(nn.Conv2D(64, 64, 3, groups=2).weight.numpy(), math.sqrt(2 / 576), False)
    assert_spread(nn.Conv1DTranspose(50, 100, 4).weight.numpy(), math.sqrt(2 / 600), True)
    assert_spread(nn.LSTMCell(50, 100).weight_ih.numpy(), math.sqrt(1 / 300), True)


def test_truncation_is_at_absolute_bounds():
    sample = values(init.TruncatedNormal(1, 2, 0.5, 1.5), 1000)
    assert 0.5 <= sample.min() < 0.52 and 1.48 < sample.max() <= 1.5


@pytest.mark.parametrize("shape", [(5, 5), (3, 2, 4), (9, 4), (1, 3), (0, 3)])
def test_orthogonal(shape):
    matrix = values(init.Orthogonal(2), *shape).reshape(shape[0], math.prod(shape[1:]))
    gram = matrix @ matrix.T if len(matrix) <= matrix.shape[1] else matrix.T @ matrix
    np.testing.assert_allclose(gram, 4 * np.eye(len(gram)), atol=1e-5)


def test_fixed_initializers():
    assert values(init.Constant(2**40 + 1), 1, dtype="int64").tolist() == [2**40 + 1]
    assert values(init.Assign([0.1, 2]), 2, dtype="float64").tolist() == [0.1, 2]
    assert values(init.Assign([2**60 + 1]), 1, dtype="int64").tolist() == [2**60 + 1]
    assert values(init.Assign(np.ones((1, 2))), 2).tolist() == [[1, 1]]
    for tent in ([0.25, 0.75, 0.75, 0.25], [0.5, 1, 0.5]):
        kernel = values(init.Bilinear(), 2, 1, len(tent), len(tent))
        np.testing.assert_array_equal(kernel[1, 0], np.outer(tent, tent))
    x = paddle.rand([1, 4, 5])
    conv = nn.Conv1D(4, 4, 3, padding=1, groups=2, weight_attr=init.Dirac(2))
    assert conv(x).tolist() == x.tolist()


def test_the_global_initializer_yields_only_to_a_param_attr():
    init.set_global_initializer(init.Constant(3), init.Constant(4))
    try:
        net = nn.Sequential(nn.BatchNorm1D(1), nn.Linear(1, 1, init.Constant(5)))
    finally:
        init.set_global_initializer(None)
    assert [each.item() for each in net.parameters()] == [3, 4, 0, 1, 5, 4]


def test_initializers_write_in_place():
    weight = nn.Linear(2, 2).weight
    nn.init.eye_(weight)
    nn.init.constant_(weight.detach()[0], 7)
    assert weight.tolist() == [[7, 7], [0, 1]] and not weight.stop_gradient


def test_bad_settings_are_named():
    with pytest.raises(ValueError, match="'gelu'"):
        init.calculate_gain("gelu")
    with pytest.raises(ValueError, match=r"Orthogonal: needs .* got \[3\]"):
        values(init.Orthogonal(), 3)
    with pytest.raises(ValueError, match="2 groups do not divide 3"):
        values(init.Dirac(2), 3, 1, 1)

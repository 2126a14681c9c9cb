"""The generator's numbers are independent: along a tensor, between calls and between seeds."""

import numpy as np
import pytest
from scipy import stats

import proa as paddle

COUNT = 1 << 18


def draw(seed=None):
    if seed is not None:
        paddle.seed(seed)
    return paddle.rand([COUNT]).numpy().astype("float64")


def assert_independent(a, b):
    cells = np.histogram2d(a, b, bins=64, range=[[0, 1], [0, 1]])[0]
    assert stats.chisquare(cells.ravel()).pvalue > 1e-4


@pytest.mark.parametrize("lag", [1, 2, 3, 16, 768, 65536])
def test_neighbours(lag):
    numbers = draw(0)
    assert_independent(numbers[lag:], numbers[:-lag])


def test_successive_calls_and_seeds():
    assert_independent(draw(1), draw())
    assert_independent(draw(1), draw(2))


def test_low_bits():
    numbers = draw(3)
    assert_independent(numbers, numbers * 2**18 % 1)


def test_float64_uses_its_whole_fraction():
    paddle.seed(4)
    numbers = paddle.rand([COUNT], "float64").numpy()
    assert_independent(numbers, numbers * 2**26 % 1)
    assert_independent(numbers, numbers * 2**47 % 1)


def test_numbers_follow_position_and_not_shape():
    flat = draw(5)
    paddle.seed(5)
    np.testing.assert_array_equal(paddle.rand([4, 1, COUNT // 4]).numpy().ravel(), flat)


def test_an_ops_own_seed_repeats():
    first, again, other = (paddle.uniform([9], seed=seed).tolist() for seed in (3, 3, 4))
    assert first == again != other


def test_neighbours_are_drawn_by_weight():
    paddle.seed(0)
    row, bounds, weights = map(paddle.to_tensor, ([0, 1, 2], [0, 3], [1.0, 2.0, 5.0]))
    nodes = paddle.zeros([4000], "int64")
    drawn, _ = paddle.geometric.weighted_sample_neighbors(row, bounds, weights, nodes, 1)
    np.testing.assert_allclose(np.bincount(drawn.numpy()) / 4000, [1 / 8, 2 / 8, 5 / 8], atol=0.03)

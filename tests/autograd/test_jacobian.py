"""Jacobians and Hessians, against their closed forms."""

import numpy as np
import pytest

import proa as paddle
from proa.autograd import hessian, jacobian

W = np.arange(6.0).reshape(3, 2)


def leaf(values):
    return paddle.to_tensor(np.array(values, "float64"), stop_gradient=False)


@pytest.mark.parametrize("index", [(), -1, (slice(None), 1), (slice(1, 1),), (1, slice(0, 9, 2))])
@pytest.mark.parametrize("batch_axis", [None, 0])
def test_jacobian_is_indexed_as_an_array(index, batch_axis):
    values = np.arange(1.0, 7).reshape(2, 3)[0 if batch_axis is None else ...]
    x, expected = leaf(values), 2 * values[..., None, :] * W.T
    found = jacobian((x * x) @ leaf(W), x, batch_axis)
    assert found.shape == list(expected.shape)
    np.testing.assert_array_equal(found[index].numpy(), expected[index], strict=True)
    np.testing.assert_array_equal((found + found).numpy(), 2 * expected)


def test_only_the_rows_asked_for_are_computed():
    x, passes = leaf([1, 2, 3]), []
    y = x * x
    y.register_hook(passes.append)
    found = jacobian(y, x)
    assert (found[1].tolist(), found[1, 1].item(), len(passes)) == ([0, 4, 0], 4, 1)


def test_hessian_of_a_list():
    x, y, unused = leaf([1, 2]), leaf(3), leaf([0])
    blocks = hessian((x * x * y).sum(), [x, y, unused])
    assert [block.tolist() for block in blocks[0]] == [[[6, 0], [0, 6]], [2, 4], [[0], [0]]]
    assert blocks[1][1].item() == blocks[2][2].item() == 0
    with pytest.raises(ValueError, match="one number"):
        hessian(x, x)

"""What the rows of table/saved.py do not show about `_C_ops`."""

import pathlib
import sys

import numpy as np
import pytest

import proa
from proa import _C_ops

sys.path.append(str(pathlib.Path(__file__).parents[1] / "oracle"))
from saved_calls import CALLS


def test_each_op_that_the_oracle_compares_exists():
    assert [name for name in CALLS if not hasattr(_C_ops, name)] == []


def test_assign_value():
    x = proa.zeros([1])
    assert _C_ops.assign_value_(x, [2, 2], proa.int64, [1, 2, 3, 2**60 + 1], proa.CPUPlace()) is x
    assert (x.dtype, x.tolist()) == (proa.int64, [[1, 2], [3, 2**60 + 1]])


def test_argmax_takes_the_arguments_of_the_function_too():
    places = _C_ops.argmax(proa.to_tensor([[1, 5], [7, 2]]), None, False, proa.int32)
    assert (places.dtype, places.item()) == (proa.int32, 2)


@pytest.mark.parametrize("own", ["attribute", "tensor"])
def test_dropout_with_its_own_seed_repeats(own):
    def draw(seed):
        tensor = proa.to_tensor([seed], "int32") if own == "tensor" else None
        fixed = own == "attribute"
        x = proa.ones([200])
        return _C_ops.dropout(
            x, tensor, 0.5, False, "upscale_in_train", seed * fixed, fixed
        ).numpy()

    np.testing.assert_array_equal(draw(3), draw(3))
    assert not np.array_equal(draw(3), draw(4))


def test_slice_from_minus_one_to_zero_is_the_last_place():
    x = proa.arange(6).reshape([3, 2])
    assert _C_ops.slice(x, [0], [-1], [0], [-1], [0]).tolist() == [4, 5]
    assert _C_ops.slice(x, [0], [-1], [0], [-1], []).shape == [0, 2]

"""The older and the borrowed ways to say what proa already does."""

import importlib

import numpy as np
import pytest

import proa as paddle
from proa.base.core import VarDesc
from proa.common_ops_import import convert_dtype


def test_var_types_stand_for_dtypes():
    x = paddle.ones([2], VarDesc.VarType.INT32)
    assert x.dtype == paddle.int32 != VarDesc.VarType.INT32
    assert x.astype(VarDesc.VarType.BF16).dtype == paddle.bfloat16
    given = VarDesc.VarType.FP16, paddle.bfloat16, np.int8
    assert list(map(convert_dtype, given)) == ["float16", "uint16", "int8"]


def test_constructors_of_one_dtype():
    assert paddle.LongTensor([1.5]).tolist() == [1]
    assert paddle.DoubleTensor(np.ones(2, "int8")).dtype == paddle.float64
    assert (paddle.HalfTensor(2, 3).shape, paddle.HalfTensor().dtype) == ([2, 3], paddle.float16)


@pytest.mark.parametrize("name", ["atleast_1d", "atleast_2d", "atleast_3d"])
def test_at_least(name):
    arrays = [np.ones([2, 3, 4, 5][:rank]) for rank in range(5)]
    shapes = [array.shape for array in getattr(np, name)(*arrays)]
    assert [x.shape for x in getattr(paddle, name)(*arrays)] == shapes
    assert [getattr(paddle.to_tensor(array), name)().shape for array in arrays] == shapes


@pytest.mark.parametrize("path", ["tensor.math.inner", "nn.functional.activation.relu"])
def test_functions_import_from_their_family(path):
    module, name = path.rsplit(".", 1)
    assert getattr(importlib.import_module(f"proa.{module}"), name).__name__ == name


@pytest.mark.parametrize("error", [TypeError, ValueError])
def test_an_argument_of_the_wrong_type_is_either_error(error):
    with pytest.raises(error, match="axis must be an integer"):
        paddle.fft.fft(paddle.ones([2, 2]), axis=(0, 1))
    with pytest.raises(error, match="x must be a tensor"):
        paddle.fft.fft(np.ones(2))


def test_out_may_be_a_leaf():
    x, out = paddle.ones([2]).requires_grad_(), paddle.empty([2, 2]).requires_grad_()
    paddle.outer(x.detach(), x.detach(), out=out)
    assert out.is_leaf and not out.stop_gradient and out.tolist() == [[1, 1], [1, 1]]
    paddle.outer(x, x, out=out)
    out.sum().backward()
    assert x.grad.tolist() == [4, 4]


@pytest.mark.parametrize("stop_gradient", [True, False])
def test_inplace_version_counts_each_change(stop_gradient):
    x = paddle.to_tensor(np.ones((2, 3)), stop_gradient=stop_gradient) * 1
    assert x.inplace_version == 0
    x.reshape_([6])
    x.exp_()
    x[0] = 2
    x[1:].zero_()
    x.cast_("int32")
    assert x.inplace_version == x.detach().inplace_version == 5
    assert x.clone().inplace_version == 0


def test_data_parallel_in_one_process():
    layer = paddle.nn.Linear(2, 1)
    model = paddle.DataParallel(layer)
    with model.no_sync():
        model(paddle.ones([3, 2])).sum().backward()
    assert layer.bias.grad.tolist() == [3] and len(model.parameters()) == 2
    assert model.set_state_dict(layer.state_dict()) == ([], [])
    assert list(model.state_dict()) == ["weight", "bias"]


def test_empty_rows_print():
    assert str(paddle.zeros([2, 0])).endswith("[[],\n        []])")
    assert str(paddle.zeros([2**40, 0])).endswith(" [])")


def test_hooks_see_gradients_that_are_not_stopped():
    x, seen = paddle.ones([1]).requires_grad_(), []
    x.register_hook(lambda gradient: seen.append(gradient.stop_gradient))
    assert paddle.grad(x * 2, x)[0].stop_gradient
    assert seen == [False]


def test_layers_take_the_keywords_of_pytorch():
    x, nn = paddle.ones([1, 1, 2, 2]), paddle.nn
    layers = nn.LayerList([nn.Conv2D(1, 1, 1), nn.ZeroPad2D(0), nn.AdaptiveAvgPool2D(2)])
    layers.append(module=nn.Hardshrink(lambd=2.0))
    assert [layer(input=x).shape for layer in layers] == [x.shape] * 4
    assert nn.SmoothL1Loss()(x, target=x * 3).item() == 1.5

"""`nn.utils`."""

import copy
import math

import numpy as np
import pytest

import proa as paddle
from proa import nn


@pytest.mark.parametrize(("dim", "axes"), [(0, (1, 2)), (-2, (0, 2)), (None, None), (-1, None)])
def test_weight_norm_trains_length_and_direction(dim, axes):
    layer, x = nn.Conv1D(2, 3, 4), paddle.randn([1, 2, 5])
    weight, output = layer.weight.numpy(), layer(x).numpy()
    layer = copy.deepcopy(nn.utils.weight_norm(layer, dim=dim))
    assert list(layer.state_dict()) == ["bias", "weight_v", "weight_g"]
    np.testing.assert_allclose(layer.weight_g.numpy(), np.sqrt((weight**2).sum(axes)), 1e-5)

    layer.weight_g.set_value(layer.weight_g * 2)
    np.testing.assert_allclose(layer(x).numpy(), 2 * output, atol=1e-5)
    layer(x).sum().backward()
    along_v = (layer.weight_v.grad * layer.weight_v).numpy().sum(axes)
    np.testing.assert_allclose(along_v, 0, atol=1e-4)

    nn.utils.remove_weight_norm(layer)
    assert list(layer.state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(layer(x).numpy(), 2 * output, atol=1e-5)
    with pytest.raises(ValueError, match="no weight norm on 'weight'"):
        nn.utils.remove_weight_norm(layer)


def test_spectral_norm_reaches_one_and_rests_in_eval():
    layer, x = nn.utils.spectral_norm(nn.Linear(3, 4), n_power_iterations=50), paddle.ones([1, 3])
    assert list(layer.state_dict()) == ["bias", "weight_orig", "weight_u", "weight_v"]
    u = layer.weight_u.tolist()
    layer.eval()(x)
    assert layer.weight_u.tolist() == u and len(u) == 4
    layer.train()(x).sum().backward()
    assert np.linalg.norm(layer.weight.numpy(), 2) == pytest.approx(1, 1e-3)
    assert (layer.weight_orig.grad * layer.weight_orig).sum().item() == pytest.approx(0, abs=1e-5)
    scaled = nn.SpectralNorm([3, 4], power_iters=50)(layer.weight_orig)
    np.testing.assert_allclose(scaled.numpy(), layer.weight.numpy(), 1e-3)


def with_gradients(*gradients):
    parameters = [paddle.create_parameter([len(each)], "float32") for each in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        (parameter * paddle.to_tensor(gradient)).sum().backward()
    return parameters


@pytest.mark.parametrize(("norm_type", "norm"), [(1, 19), (2, 13), (math.inf, 12)])
def test_clip_grad_norm(norm_type, norm):
    parameters = [*with_gradients([3.0, -4.0], [12.0]), nn.Linear(1, 1).bias]
    assert nn.utils.clip_grad_norm_(parameters, 100, norm_type).item() == pytest.approx(norm)
    assert parameters[0].grad.tolist() == [3, -4]
    nn.utils.clip_grad_norm_(iter(parameters), 1, norm_type)
    assert parameters[0].grad.tolist() == pytest.approx([3 / norm, -4 / norm])


def test_clip_grad_norm_can_refuse_nan():
    with pytest.raises(RuntimeError, match="norm is nan"):
        nn.utils.clip_grad_norm_(with_gradients([math.nan]), 1, error_if_nonfinite=True)


def test_clip_grad_value():
    (parameter,) = with_gradients([3.0, -4.0, 1.0])
    nn.utils.clip_grad_value_(parameter, 2)
    assert parameter.grad.tolist() == [2, -2, 1]


def test_parameters_as_a_vector():
    layer = nn.Linear(2, 2)
    nn.utils.vector_to_parameters(paddle.arange(6.0), layer.parameters())
    assert layer.weight.tolist() == [[0, 1], [2, 3]]
    assert nn.utils.parameters_to_vector(layer.parameters()).tolist() == list(range(6))
    with pytest.raises(ValueError, match=r"shape \[6\], got \[5\]"):
        nn.utils.vector_to_parameters(paddle.arange(5.0), layer.parameters())

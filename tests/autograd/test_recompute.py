"""Recomputation gives the same gradients, in less memory."""

import gc
import random

import numpy as np
import pytest
from proa.distributed.fleet.utils import recompute
from proa.incubate.distributed.fleet import recompute_sequential

import proa as paddle
from proa import _core, nn
from proa.distributed.fleet.random import get_rng_state_tracker

both_modes = pytest.mark.parametrize("reentrant", [True, False])


class Block(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6, 6), nn.Linear(6, 6)

    def forward(self, x, pair, *, gain=1.0, shift=None):
        x = nn.functional.dropout(self.first(x).tanh(), 0.3) * random.random() * np.random.rand()
        with get_rng_state_tracker().rng_state("own"):
            x = nn.functional.dropout(x, 0.3)
        x = self.second(x * pair[0] + pair[1]) * gain + shift
        return x, None, {"best": x.argmax(-1), "unused": x.exp()}


def gradients(call, needs_gradient=True):
    for seed in paddle.seed, random.seed, np.random.seed:
        seed(0)
    get_rng_state_tracker().reset()
    get_rng_state_tracker().add("own", 1)
    block = Block()
    x, factor, shift = (paddle.randn([4, 6]).requires_grad_(needs_gradient) for _ in range(3))
    with paddle.amp.auto_cast(dtype="bfloat16"):
        out, nothing, others = call(block, x, (factor, paddle.ones([6])), gain=2.0, shift=shift)
    assert nothing is None and others["best"].stop_gradient
    paddle.rand([1])
    out.astype("float32").sin().sum().backward()
    get_rng_state_tracker().reset()
    found = [t.grad for t in [x, factor, shift, *block.parameters()] if t.grad is not None]
    return [g.tolist() for g in found], paddle.rand([1]).item(), random.random()


@pytest.fixture
def amp_on_cpu():
    before = paddle.get_flags("FLAGS_amp_on_cpu")
    paddle.set_flags({"FLAGS_amp_on_cpu": True})
    yield
    paddle.set_flags(before)


@both_modes
@pytest.mark.parametrize("needs_gradient", [True, False])
def test_random_numbers_and_casts_are_the_same_again(reentrant, needs_gradient, amp_on_cpu):
    def call(*args, **kwargs):
        return recompute(*args, **kwargs, use_reentrant=reentrant)

    plain = gradients(lambda block, *args, **kwargs: block(*args, **kwargs), needs_gradient)
    assert len(plain[0]) == (7 if needs_gradient else 4)
    assert gradients(call, needs_gradient) == plain


@both_modes
def test_an_argument_may_be_written_to(reentrant):
    x = paddle.to_tensor([1.0, 2.0]).requires_grad_()
    y = x * 1
    out = recompute(lambda y: y.scale_(3).square(), y, use_reentrant=reentrant).sum()
    y.zero_()
    out.backward(retain_graph=True)
    out.backward()
    assert x.grad.tolist() == [36, 72]


@both_modes
@pytest.mark.cpu_only("it counts the host's memory")
def test_only_the_arguments_are_kept(reentrant):
    layers = nn.Sequential(*(nn.Tanh() for _ in range(16)))
    x = paddle.rand([1 << 16]).requires_grad_()
    gc.collect()
    before = _core.counts()["live_bytes"]
    out = recompute_sequential({"segments": 8}, layers, x, use_reentrant=reentrant)
    # Seven parts' results, and the two that the last part keeps.
    assert _core.counts()["live_bytes"] - before < 10 * 4 << 16
    out.sum().backward()
    np.testing.assert_allclose(x.grad, paddle.grad(layers(x).sum(), x)[0], rtol=1e-6)


def test_second_gradients_need_the_other_mode():
    x = paddle.to_tensor(2.0).requires_grad_()
    (slope,) = paddle.grad(recompute(lambda x: x**3, x, use_reentrant=False), x, create_graph=True)
    assert paddle.grad(slope, x)[0].item() == 12
    with pytest.raises(RuntimeError, match="use_reentrant=False"):
        paddle.grad(recompute(lambda x: x**3, x), x, create_graph=True)


def test_a_function_that_changes_is_refused():
    steps = [lambda x: x.exp().exp(), paddle.exp]
    x = paddle.ones([2]).requires_grad_()
    with pytest.raises(RuntimeError, match="the same each time"):
        recompute(lambda x: steps.pop()(x), x, use_reentrant=False).backward()
    with pytest.raises(ValueError, match="segments must be from 1 to 1"):
        recompute_sequential({"segments": 2}, [paddle.exp], x)

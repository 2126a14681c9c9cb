"""Decoding, losses over many classes, and layers that are declared by their settings."""

import copy
import inspect
import itertools

import numpy as np
import pytest

import proa as paddle
from proa import nn
from proa.incubate.nn import functional as fused
from proa.nn import functional as F


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), atol=2e-5)


class Search(nn.Layer):
    """Wide enough to hold every sequence of two steps."""

    def __init__(self):
        super().__init__()
        self.embed, self.cell, self.score = nn.Embedding(3, 4), nn.GRUCell(4, 4), nn.Linear(4, 3)

    def forward(self, state):
        decoder = nn.BeamSearchDecoder(self.cell, 0, 2, 7, self.embed, self.score)
        ids, final, lengths = nn.dynamic_decode(decoder, state, 1, return_length=True)
        return ids, final.log_probs, lengths

    def log_prob(self, state, words):
        total = 0
        for before, word in itertools.pairwise([0, *words]):
            out, state = self.cell(self.embed(paddle.to_tensor([before])), state)
            total += float(F.log_softmax(self.score(out))[0, word]) * (before != 2)
        return total


@pytest.mark.parametrize("static", [False, True])
def test_beam_search_ranks_every_sequence(static):
    model, state = Search(), paddle.randn([2, 4])
    spec = [paddle.static.InputSpec([None, 4])]
    search = paddle.jit.to_static(model.forward, spec, full_graph=True) if static else model
    ids, scores, lengths = search(state)
    sequences = [*itertools.product(range(2), range(3)), (2, 2)]
    want = sorted(((model.log_prob(state[1:], words), words) for words in sequences), reverse=True)
    assert [tuple(words) for words in ids[1].T.tolist()] == [words for _, words in want]
    assert_close(scores[1], [score for score, _ in want])
    assert lengths[1].tolist() == [1 if words[0] == 2 else 2 for _, words in want]


def test_a_decoder_of_ones_own_keeps_finished_states():
    class Countdown(nn.decode.Decoder):
        def initialize(self, inits):
            return inits, inits, inits[:, 0] <= 0

        def step(self, time, inputs, states, by):
            return states, states - by, inputs, states[:, 0] <= by

    start = paddle.to_tensor([[1.0], [3.0]])
    outputs, states, lengths = nn.dynamic_decode(
        Countdown(), start, None, True, True, return_length=True, by=1
    )
    assert outputs[..., 0].tolist() == [[1, 3], [1, 2], [1, 1]]
    assert (states.tolist(), lengths.tolist()) == ([[1], [1]], [0, 2])


def test_the_adaptive_softmax_agrees_with_its_full_form():
    layer, x = (
        nn.AdaptiveLogSoftmaxWithLoss(8, 9, [2, 5, 7], div_value=2, head_bias=True),
        paddle.randn([4, 8]),
    )
    label, logs = paddle.to_tensor([3, 1, 8, 4]), layer.log_prob(x)
    out, loss = layer(x, label)
    assert_close(logs.exp().sum(1), 1)
    assert_close(out, logs.numpy()[range(4), label])
    assert_close(loss, -out.mean())
    assert layer.predict(x).tolist() == logs.argmax(1).tolist()
    loss.backward()
    assert len(layer.parameters()) == 8 and layer.tail_weights[0][1].grad.any()
    with pytest.raises((ValueError, IndexError)):
        layer(x, label + 1)


def test_gradients_that_an_option_scales():
    def gradient(loss, *shape):
        x = paddle.linspace(-1, 1, np.prod(shape)).reshape(shape).requires_grad_()
        return paddle.grad(loss(x), x)[0]

    text = [paddle.to_tensor(each, "int32") for each in ([[1]], [3], [1])]
    plain, normed = (
        gradient(lambda x, n=n: nn.CTCLoss()(x, *text, n), 3, 1, 2) for n in (False, True)
    )
    assert_close(normed, plain / 3)
    plain, eager = (
        gradient(lambda x, n=n: nn.RNNTLoss(0, n)(x, *text), 1, 3, 2, 2) for n in (0, 0.5)
    )
    assert_close(eager, plain * paddle.to_tensor([1, 1.5]))


def test_a_layer_of_settings_is_like_any_other():
    distance = nn.PairwiseDistance(1, eps=0)
    layer = copy.deepcopy(nn.TripletMarginWithDistanceLoss(distance, swap=True, reduction="none"))
    assert len(layer.sublayers()) == 1 and layer in {layer}
    assert layer(*paddle.to_tensor([[[0.0, 0]], [[2, 2]], [[3, 3]]])).tolist() == [3]
    assert list(inspect.signature(nn.CTCLoss).parameters) == ["blank", "reduction", "zero_infinity"]
    with pytest.raises(ValueError, match="CTCLoss: reduction"):
        nn.CTCLoss(reduction="all")


def test_lazy_guard_puts_off_initializers():
    with paddle.LazyGuard():
        layer = nn.Linear(2, 3)
    assert not layer.weight._is_initialized() and not layer.bias._is_initialized()
    layer.weight.initialize()
    layer.bias.set_value(paddle.ones([3]))
    assert all(each._is_initialized() and each.all() for each in layer.parameters())
    assert nn.Linear(2, 3).weight._is_initialized()


def test_lazy_guard_allocates_nothing():
    before = paddle._core.counts()["live_bytes"]
    with paddle.LazyGuard():
        layer = nn.Linear(1 << 20, 1 << 20).to(dtype="bfloat16")
    assert layer.weight.dtype == paddle.bfloat16 and not layer.weight._is_initialized()
    assert paddle._core.counts()["live_bytes"] <= before
    layer.bias.data = paddle.ones([1 << 20], "bfloat16")
    assert layer.bias._is_initialized()


def test_fused_norms():
    (x, residual), (weight, shift, bias) = paddle.randn([2, 2, 3, 4]), paddle.randn([3, 4])
    total = (x + bias + 2 * residual).numpy()
    mean, inverse = total.mean(-1, keepdims=True), (total.var(-1, keepdims=True) + 0.1) ** -0.5
    want = (
        (total - mean) * inverse * weight.numpy() + shift.numpy(),
        total,
        mean.ravel(),
        inverse.ravel(),
    )
    for pair in zip(
        fused.fused_layer_norm(x, weight, shift, 0.1, 2, 2, bias, residual), want, strict=True
    ):
        assert_close(*pair)
    normed = x * (x.square().mean(-1, True) + 0.1).rsqrt() * weight + shift
    assert_close(fused.fused_rms_norm(x, weight, shift, 0.1, -1)[0], normed)
    levels, _ = fused.fused_rms_norm(x, weight, shift, 0.1, 2, None, None, 0.5, 1, 127, -127)
    assert levels.dtype == paddle.int8
    assert_close(levels, (normed * 63.5).round().clip(-127, 127))

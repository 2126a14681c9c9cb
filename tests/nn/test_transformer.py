"""Attention and the Transformer."""

import numpy as np
import pytest
from scipy.special import softmax

import proa as paddle
from proa import nn


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), atol=2e-5)


@pytest.mark.parametrize("mask_dtype", ["bool", "int64", "float32"])
@pytest.mark.parametrize("need_weights", [False, True])
def test_attention(mask_dtype, need_weights):
    layer = nn.MultiHeadAttention(6, 2, kdim=4, vdim=5, need_weights=need_weights)
    query, key, value = paddle.randn([2, 3, 6]), paddle.randn([2, 7, 4]), paddle.randn([2, 7, 5])
    seen = np.tri(3, 7, 2, bool)
    amounts = np.where(seen, 0, -np.inf)
    mask = paddle.to_tensor(amounts if mask_dtype == "float32" else seen, mask_dtype)
    result = layer(query, key, value, mask)

    q, k, v = (
        (x.numpy() @ projection.weight.numpy()).reshape(2, -1, 2, 3)
        for x, projection in zip((query, key, value), layer.children(), strict=False)
    )
    weights = softmax(np.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(3) + amounts, -1)
    mixed = np.einsum("bhqk,bkhd->bqhd", weights, v).reshape(2, 3, 6)
    assert_close(result[0] if need_weights else result, mixed @ layer.out_proj.weight.numpy())
    if need_weights:
        assert_close(result[1], weights)


@pytest.mark.parametrize("normalize_before", [False, True])
def test_encoder_layer(normalize_before):
    layer = nn.TransformerEncoderLayer(6, 2, 8, 0.0, "tanh", normalize_before=normalize_before)
    expected = x = paddle.randn([2, 3, 6])
    feed_forward = nn.Sequential(layer.linear1, nn.Tanh(), layer.linear2)
    for block, norm in [(layer.self_attn, layer.norm1), (feed_forward, layer.norm2)]:
        if normalize_before:
            expected = expected + block(norm(expected))
        else:
            expected = norm(expected + block(expected))
    assert_close(layer(x), expected)


def test_decoding_step_by_step_equals_a_causal_mask():
    model = nn.Transformer(6, 2, 1, 2, 8).eval()
    source, target = paddle.randn([2, 5, 6]), paddle.randn([2, 3, 6])
    whole = model(source, target, tgt_mask=model.generate_square_subsequent_mask(3))
    memory = model.encoder(source)
    cache = model.decoder.gen_cache(memory)
    for t in range(3):
        output, cache = model.decoder(target[:, t : t + 1], memory, cache=cache)
        assert_close(output, whole[:, t : t + 1])
    growing, static = cache[1]
    assert (growing.k.shape, static.k.shape) == ([2, 2, 3, 3], [2, 2, 5, 3])


def test_a_stack_gives_each_layer_fresh_parameters():
    first = nn.TransformerEncoderLayer(6, 2, 8, bias_attr=[False, True], layer_norm_eps=0.5)
    second = nn.TransformerEncoder(first, 2).layers[1]
    assert second.linear1.weight.name == "linear_10.w_0"
    assert second.linear1.weight.tolist() != first.linear1.weight.tolist()
    assert second.self_attn.q_proj.bias is None and second.linear1.bias is not None
    assert second.norm2._epsilon == 0.5


def test_attention_drops_weights_only_while_training():
    layer, x = nn.MultiHeadAttention(4, 2, dropout=1.0), paddle.randn([1, 3, 4])
    assert not layer(x).numpy().any() and layer.eval()(x).numpy().all()


@pytest.mark.parametrize("shape", [[0, 3, 4], [2, 0, 4]])
def test_attention_keeps_an_empty_shape(shape):
    assert nn.MultiHeadAttention(4, 2)(paddle.ones(shape)).shape == shape


def test_heads_must_divide_the_width():
    with pytest.raises(AssertionError, match="got 5 and 2"):
        nn.MultiHeadAttention(5, 2)

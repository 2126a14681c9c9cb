"""Attention under each kind of mask, against one plain reference."""

import numpy as np
import pytest
from scipy.special import logsumexp

import proa as paddle
from proa.nn import functional as F
from proa.nn.attention import SDPBackend, sdpa_kernel
from proa.nn.functional.flash_attention import flash_attention, flash_attn_unpadded

ROW, COLUMN = np.indices((6, 6))


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), atol=2e-5)


def ints(values):
    return paddle.to_tensor(np.array(values, "int32"))


def attention(q, k, v, seen, scale=0.5, softcap=None):
    """The result, the weights and the log-sum-exp, for [steps, heads, features]."""
    k, v = (np.repeat(x.numpy(), q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.einsum("qhf,khf->hqk", q.numpy(), k) * scale
    scores = np.where(seen, np.tanh(scores / softcap) * softcap if softcap else scores, -np.inf)
    weights = np.exp(scores) / np.maximum(np.exp(scores).sum(-1, keepdims=True), 1e-30)
    return np.einsum("hqk,khf->qhf", weights, v), weights, logsumexp(scores, -1)


@pytest.fixture
def qkv():
    return [paddle.randn([6, heads, 4]) for heads in (4, 2, 2)]


def packed(q, k, v):
    return paddle.concat([q.reshape([6, 2, 2, 4]), k[:, None], v[:, None]], 1)


def test_flash_attention(qkv):
    want, weights, _ = attention(*qkv, ROW >= COLUMN)
    with sdpa_kernel(SDPBackend.MATH):
        out, nothing = flash_attention(*(x[None] for x in qkv), 0.5, True, training=False)
    assert nothing is None
    assert_close(out[0], want)
    out, softmax = F.flash_attn_qkvpacked(packed(*qkv)[None], causal=True, return_softmax=True)
    assert_close(out[0], want)
    assert_close(softmax[0], weights)
    with pytest.raises(NotImplementedError, match="rng_name"):
        flash_attention(*(x[None] for x in qkv), 0.5, rng_name="local")


def test_sequences_of_varying_length(qkv):
    ends = ints([0, 4, 6]), ints([0, 2, 6]), 4, 4
    together, level = (ROW < 4) == (COLUMN < 2), np.where(ROW < 4, ROW - 2, ROW)
    out, _ = flash_attn_unpadded(*qkv, *ends, 0.3, causal=True)
    assert_close(out, attention(*qkv, together & (level >= COLUMN), 0.3)[0])

    out, lse = F.flash_attention_v3_varlen(*qkv, *ends, window_size=(1, 2), softcap=2.0)
    want = attention(*qkv, together & (level - 1 <= COLUMN) & (level + 2 >= COLUMN), softcap=2)
    assert_close(out, want[0])
    assert_close(lse, want[2])

    out, _ = F.flash_attn_varlen_qkvpacked(packed(*qkv), *[ints([0, 2, 5])] * 2, 3, 3, 0.5)
    assert_close(out, attention(*qkv, (ROW // 3 == COLUMN // 3) & (ROW != 2) & (COLUMN != 2))[0])


def test_a_query_that_sees_nothing_has_no_gradient(qkv):
    qkv[0].stop_gradient = False
    ends = ints([0, 4, 6]), ints([0, 2, 6]), 4, 4
    F.flash_attention_v3_varlen(*qkv, *ends, causal=True, softcap=2.0)[0].sum().backward()
    assert qkv[0].grad.isfinite().all() and not qkv[0].grad[:2].any()


@pytest.mark.parametrize(
    ("edges", "options", "seen"),
    [
        ([4], {"causal": True}, (ROW >= COLUMN) & (ROW < 4)),
        ([2, 4], {"causal": True}, (ROW >= COLUMN) & (ROW // 2 != 1)),
        ([5, 1], {}, (ROW >= 1) & (ROW < 5)),
        ([4, 5, 0, 2], {}, (ROW != 4) & (ROW >= 2)),
        ([6, 0], {"block_mask": [[[[0]]]]}, ROW < 0),
        (None, {"window_size": (1, 2)}, (ROW - COLUMN <= 1) & (COLUMN - ROW <= 2)),
    ],
)
def test_flashmask_attention(qkv, edges, options, seen):
    ranges = edges and ints(np.tile(edges, (1, 2, 6, 1)))
    options = {k: ints(v) if k == "block_mask" else v for k, v in options.items()}
    out, lse = F.flashmask_attention(
        *(x[None] for x in qkv), ranges, return_softmax_lse=True, **options
    )
    assert_close(out[0], attention(*qkv, seen)[0])
    assert_close(lse[0], attention(*qkv, seen)[2])


@pytest.mark.parametrize("seed", range(6))
def test_random_masks_and_their_gradients(seed):
    """At sizes that reach each way to the gradients, against a dense mask."""
    random = np.random.default_rng(seed)
    paddle.seed(seed)
    queries, keys = [(40, 70), (300, 300), (530, 600)][seed % 3]
    heads, left = random.choice([1, 2, 4]), int(random.choice([-1, 200]))
    starts = random.integers(0, queries + 1, (2, heads, keys, 1))
    blocks = random.random((1, heads, -(-queries // 128), -(-keys // 128))) < 0.8
    rows, columns = np.indices((queries, keys))
    lag = rows + keys - queries - columns
    seen = (rows < starts.swapaxes(2, 3)) & blocks[:, :, rows // 128, columns // 128]
    seen = np.repeat(seen & (lag >= 0) & ((lag <= left) | (left < 0)), 4 // heads, 1)
    shapes = [2, queries, 4, 8], [2, keys, 2, 8], [2, keys, 2, 8 - seed // 3]
    qkv = [paddle.randn(shape).requires_grad_() for shape in shapes]

    options = {"window_size": (left, 0), "block_mask": ints(blocks)}
    got = F.flashmask_attention(*qkv, ints(starts), causal=True, **options)
    q, k, v = (x.repeat_interleave(4 // x.shape[2], 2).transpose(1, 2) for x in qkv)
    seen = paddle.to_tensor(seen)
    weights = F.softmax((q @ k.mT / 8**0.5).masked_fill(~seen, -1e9)) * seen.astype("float32")
    want = (weights @ v).transpose(1, 2)
    assert_close(got, want)
    for pair in zip(*(paddle.grad(out.sin().sum(), qkv) for out in (got, want)), strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("steps", [6, 300])
def test_the_gradient_of_a_softcap(steps):
    qkv = [paddle.randn([steps, 1, 4]).requires_grad_() for _ in range(3)]
    ends = [ints([0, steps])] * 2
    got, _ = F.flash_attention_v3_varlen(*qkv, *ends, steps, steps, softcap=2.0)
    q, k, v = (x[:, 0] for x in qkv)
    want = F.softmax(2 * (q @ k.T / 4).tanh()) @ v
    for pair in zip(*(paddle.grad(out.sin().sum(), qkv) for out in (got, want)), strict=True):
        assert_close(*pair)


def test_sparse_attention():
    qkv = [paddle.randn([3, 1, 4]) for _ in range(3)]
    pattern = ints([[[0, 2, 2, 5]]]), ints([[[0, 2, 0, 1, 2, 0]]])
    masks = paddle.to_tensor([[0.0, 1, 1]]), 1 - paddle.eye(3)
    for given, seen in [
        ((), [[1, 0, 1], [0, 0, 0], [1, 1, 1]]),
        (masks, np.fliplr(np.eye(3))[[0, 2, 1]] * [0, 1, 1]),
    ]:
        out = F.sparse_attention(*(x.swapaxes(0, 1)[None] for x in qkv), *pattern, *given)
        assert_close(out[0].swapaxes(0, 1), attention(*qkv, seen)[0])


def test_simple_layers_with_pytorchs_arguments():
    layers, x = paddle.compat.nn, paddle.arange(4.0).reshape([1, 1, 2, 2])
    assert layers.AvgPool1d(2, padding=1)(x[0]).tolist() == [[[0, 0.5], [1, 1.5]]]
    assert layers.AvgPool2d(2, divisor_override=3)(x).item() == 2
    assert layers.Unfold(1, stride=2)(x).tolist() == [[[0]]]
    assert_close(layers.Softmax()(x), np.ones(x.shape))


@pytest.mark.parametrize("need_weights", [False, True])
def test_multihead_attention_with_pytorchs_layout(need_weights):
    layer = paddle.compat.nn.MultiheadAttention(8, 2, kdim=3, add_bias_kv=True, add_zero_attn=True)
    q, k, v = (paddle.randn([6, 1, width]) for width in (8, 3, 8))
    out, weights = layer(q, k, v, paddle.to_tensor(COLUMN[:1] == 1), need_weights, is_causal=True)
    parts = [
        q[:, 0] @ layer.q_proj_weight.T,
        paddle.concat([k[:, 0] @ layer.k_proj_weight.T, layer.bias_k[0], paddle.zeros([1, 8])]),
        paddle.concat([v[:, 0] @ layer.v_proj_weight.T, layer.bias_v[0], paddle.zeros([1, 8])]),
    ]
    seen = np.pad((ROW >= COLUMN) & (COLUMN != 1), [(0, 0), (0, 2)], constant_values=True)
    want = attention(*(x.reshape([-1, 2, 4]) for x in parts), seen)
    dense = layer.out_proj
    assert_close(out[:, 0], want[0].reshape(6, 8) @ dense.weight.numpy().T + dense.bias.numpy())
    assert weights is None if not need_weights else np.allclose(weights, want[1].mean(0), atol=1e-5)

"""Dense layers, embeddings, dropout, distances and attention."""

import numpy as np
from harness import Case, Op, Raises, T
from scipy import special

IDS = np.array([[0, 4, 2], [2, 2, 1]])
SELU_FLOOR = -1.0507009873554805 * 1.6732632423543772


def embedding(ids, weight, padding_idx=None, sparse=False):
    padding = -1 if padding_idx is None else padding_idx % len(weight)
    return np.where(((ids == padding) | (ids == -1))[..., None], 0, weight[ids])


def renormed_embedding(ids, weight, max_norm, norm_type):
    norms = np.linalg.norm(weight, norm_type, axis=1, keepdims=True)
    weight = weight.copy()
    weight[ids] = (weight * np.minimum(1, max_norm / (norms + 1e-7)))[ids]
    return weight[ids], weight


def one_hot(ids, count=-1):
    return (ids[..., None] == np.arange(ids.max() + 1 if count < 0 else count)).astype("float32")


def sequence_mask(lengths, maxlen=None, dtype="int64"):
    return (np.arange(maxlen or lengths.max()) < lengths[..., None]).astype(dtype)


def label_smooth(label, prior=None, epsilon=0.1):
    return (1 - epsilon) * label + epsilon * (1 / label.shape[-1] if prior is None else prior)


def check_dropout(out, x, p=0.5, axis=None, training=True, mode="upscale_in_train"):
    upscale = mode == "upscale_in_train"
    if not training or out.size == 0:
        np.testing.assert_allclose(out, x if upscale else x * (1 - p), rtol=1e-2)
        return
    kept = out != 0
    np.testing.assert_allclose(out[kept] * (1 - p if upscale else 1), x[kept], rtol=2e-2)
    if axis is not None:
        shared = tuple(set(range(x.ndim)) - set(np.atleast_1d(axis)))
        assert (kept.all(shared) == kept.any(shared)).all()
        kept = kept.all(shared)
    assert abs(kept.sum() - (1 - p) * kept.size) <= 4 * np.sqrt(p * (1 - p) * kept.size)


def channel_dropout(name, first, last):
    def check(out, x, p=0.5, training=True, data_format=first):
        check_dropout(out, x, p, [0, data_format.index("C")], training)

    space = [2] * (len(first) - 2)
    return Op(
        f"nn.functional.{name}",
        check=check,
        random=True,
        cases=[
            Case(T(9, 11, *space, low=1), 0.3),
            Case(T(9, *space, 11), data_format=last),
            Case(T(2, 3, *space), training=False),
        ],
        errors=[Raises(ValueError, "axes", Case(T(2, 3, 4)))],
    )


def check_alpha_dropout(out, x, p, training=True):
    scale = ((1 - p) * (1 + p * SELU_FLOOR**2)) ** -0.5 if training else 1
    shift = -scale * p * SELU_FLOOR if training else 0
    kept = np.isclose(out, x * scale + shift, rtol=2e-2, atol=2e-2)
    np.testing.assert_allclose(out[~kept], SELU_FLOOR * scale + shift, atol=2e-2)
    assert abs(kept.mean() - (1 - p * training)) < 0.06


def normalize(x, p=2, axis=1, epsilon=1e-12):
    return x / np.maximum(np.linalg.norm(x, p, axis, keepdims=True), epsilon)


def cosine_similarity(a, b, axis=1, eps=1e-8):
    a, b = np.broadcast_arrays(a, b)
    lengths = np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis)
    return (a * b).sum(axis) / np.maximum(lengths, eps)


def attention(q, k, v, mask=None, dropout_p=0, is_causal=False, training=True, scale=None):
    k, v = (np.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = np.einsum("...shd,...thd->...hst", q, k) * (scale or q.shape[-1] ** -0.5)
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[-2:]), scores, -np.inf)
    return np.einsum("...hst,...thd->...shd", special.softmax(scores, -1), v)


def multi_head_attention(q, k, v, mask, heads, features):
    out = attention(*(x.reshape(*x.shape[:2], heads, features) for x in (q, k, v)), mask)
    return out.reshape(*out.shape[:2], heads * features)


def check_attention_dropout(out, q, k, v, dropout_p):
    """With one key, each query gets the value or nothing."""
    check_dropout(out, np.broadcast_to(v, out.shape), dropout_p, [0, 1, 2])


def rope(q, k=None, v=None, sin=None, cos=None, position_ids=None, **options):
    neighbours = options.get("use_neox_rotary_style", True)
    order = (1, 0, 2, 3) if options.get("time_major") else (0, 1, 2, 3)
    steps, width = q.shape[order[1]], q.shape[3]
    positions = np.arange(steps)[None] if position_ids is None else position_ids
    if sin is None:
        rates = options.get("rotary_emb_base", 10000.0) ** (-np.arange(0, width, 2) / width)
        angles = positions[..., None] * (np.repeat(rates, 2) if neighbours else np.tile(rates, 2))
        sin, cos = np.sin(angles), np.cos(angles)
    else:
        sin, cos = (table.reshape(-1, width)[positions] for table in (sin, cos))
    first, second = np.s_[..., : width // 2], np.s_[..., width // 2 :]
    if neighbours:
        first, second = np.s_[..., ::2], np.s_[..., 1::2]

    def rotated(x):
        x = x.transpose(order)
        turned = np.empty_like(x)
        turned[first], turned[second] = -x[second], x[first]
        return (x * cos[:, :, None] + turned * sin[:, :, None]).transpose(order)

    return [rotated(x) for x in (q, k, v) if x is not None]


QKV = T(2, 3, 4, 5), T(2, 6, 4, 5), T(2, 6, 4, 7)
Q = T(2, 3, 4, 6)

ROWS = [
    Op(
        "nn.functional.linear",
        lambda x, weight, bias=0: x @ weight + bias,
        cases=[
            Case(T(2, 3, 4), T(4, 5), T(5)),
            Case(T(4), T(4, 5)),
            Case(T(3, 4), T(4, 5), T(3, 5)),
        ],
        errors=[
            Raises(ValueError, "a row for each feature", Case(T(3, 4), T(5, 2))),
            Raises(ValueError, "same dtype", Case(T(3, 4), T(4, 2, dtype="float64"))),
        ],
        kernels=1,
    ),
    Op(
        "nn.functional.bilinear",
        lambda a, b, weight, bias=0: np.einsum("na,oab,nb->no", a, weight, b) + bias,
        cases=[Case(T(2, 3), T(2, 4), T(5, 3, 4), T(1, 5)), Case(T(1, 3), T(1, 4), T(5, 3, 4))],
        errors=[Raises(ValueError, r"\[o, a, b\]", Case(T(2, 3), T(2, 4), T(5, 4, 3)))],
    ),
    Op(
        "nn.functional.embedding",
        embedding,
        cases=[
            Case(IDS, T(5, 7)),
            Case(IDS.astype("int32"), T(5, 7), -3),
            Case(np.array([1, -1]), T(5, 7), 0, sparse=True).using(grad=0),
            Case(np.array(3), T(5, 7)),
            Case(np.zeros((0, 2), "int64"), T(5, 7)),
            Case(IDS, T(5, 7), max_norm=5.5, norm_type=1.0).using(
                reference=renormed_embedding, updates=[1], grad=0
            ),
        ],
        errors=[
            Raises(ValueError, "holds 4", Case(IDS, T(4, 7))),
            Raises(ValueError, "holds -2", Case(np.array([1, -2]), T(4, 7))),
            Raises(ValueError, "holds 4294967296", Case(np.array([1 << 32]), T(4, 7))),
            Raises(ValueError, "padding_idx", Case(IDS, T(5, 7), 5)),
        ],
    ),
    Op(
        "nn.functional.one_hot",
        one_hot,
        dtypes=["float32"],
        cases=[Case(IDS, 19), Case(IDS.astype("int32")), Case(np.array(1), 2)],
        errors=[
            Raises(ValueError, "holds 4", Case(IDS, 4)),
            Raises(ValueError, "holds -1", Case(np.array([-1]), 4)),
            Raises(RuntimeError, "integer", Case(T(2), 4)),
        ],
    ),
    Op(
        "nn.functional.sequence_mask",
        sequence_mask,
        dtypes=["float32"],
        cases=[Case(IDS), Case(IDS, 3, "bool"), Case(np.array([1.5, -1]), 4, dtype="float32")],
        errors=[Raises(RuntimeError, "real", Case(T(2, dtype="complex64")))],
    ),
    Op(
        "nn.functional.label_smooth",
        label_smooth,
        cases=[Case(T(3, 5)), Case(T(2, 3, 5), T(1, 5), 0.25)],
        errors=[
            Raises(ValueError, "epsilon", Case(T(3, 5), epsilon=1.5)),
            Raises(ValueError, "prior_dist", Case(T(3, 5), T(1, 4))),
        ],
    ),
    Op(
        "nn.functional.dropout",
        check=check_dropout,
        random=True,
        cases=[
            Case(T(40, 50, low=1), 0.3),
            Case(T(40, 3, 50), 0.6, [0, 2], mode="downscale_in_infer"),
            Case(T(4, 5), 0.25, training=False, mode="downscale_in_infer"),
            Case(T(4, 5), 0.25, training=False),
            Case(T(400, 5), axis=0),
            Case(T(4, 5), 0),
            Case(T(4, 5), 1.0),
        ],
        errors=[
            Raises(ValueError, "p must be from 0 to 1, got 1.5", Case(T(3), 1.5)),
            Raises(ValueError, "mode", Case(T(3), mode="other")),
            Raises(ValueError, "axis", Case(T(3), axis=1)),
        ],
    ),
    channel_dropout("dropout2d", "NCHW", "NHWC"),
    channel_dropout("dropout3d", "NCDHW", "NDHWC"),
    Op(
        "nn.functional.alpha_dropout",
        check=check_alpha_dropout,
        random=True,
        cases=[Case(T(40, 50), 0.3), Case(T(4, 5), 0.3, False)],
        errors=[Raises(ValueError, "p must be", Case(T(3), -0.1))],
    ),
    Op(
        "nn.functional.normalize",
        normalize,
        cases=[
            Case(T(3, 19)),
            Case(T(3, 4, 5), 1, 0),
            Case(T(3, 4), 2.5, -1, 1.7),
            Case(T(3, 4), np.inf),
            Case(T.of([[0, 0]]), epsilon=0.5).using(grad=1),
        ],
        errors=[Raises(ValueError, "axis", Case(T(3)))],
        kernels=1,
    ),
    Op(
        "nn.functional.cosine_similarity",
        cosine_similarity,
        cases=[
            Case(T(3, 19), T(3, 19)),
            Case(T(3, 1, 5), T(4, 5), -1),
            Case(T(3, 1), T(3, 4), eps=1.5),
        ],
        errors=[Raises(ValueError, "broadcast", Case(T(3, 4), T(3, 5)))],
    ),
    Op(
        "_C_ops.multi_head_attention",
        multi_head_attention,
        cases=[
            Case(T(2, 3, 8), T(2, 5, 8), T(2, 5, 8), None, 2, 4),
            Case(T(2, 3, 6), T(1, 5, 6), T(1, 5, 6), T(2, 1, 1, 5), 3, 2),
        ],
        errors=[
            Raises(ValueError, "2 heads of 3", Case(*[T(2, 3, 8)] * 3, None, 2, 3)),
            Raises(ValueError, "dropout_p", Case(*[T(2, 3, 8)] * 3, None, 2, 4, 1.5, True)),
        ],
    ),
    Op(
        "nn.functional.scaled_dot_product_attention",
        attention,
        cases=[
            Case(*QKV),
            Case(*QKV, T(2, 1, 3, 6), scale=0.3),
            Case(T(2, 3, 4, 5), T(2, 6, 2, 5), T(2, 6, 2, 7), is_causal=True),
            Case(*QKV, np.arange(18).reshape(3, 6) % 4 > 0, 0.5, training=False),
            Case(T(3, 4, 5), T(6, 1, 5), T(6, 1, 5)),
            Case(T(2, 50, 4, 5), T(2, 1, 4, 5), T(2, 1, 4, 3), dropout_p=0.25).using(
                check=check_attention_dropout, random=True
            ),
        ],
        errors=[
            Raises(ValueError, "heads", Case(T(2, 3, 4, 5), T(2, 6, 3, 5), T(2, 6, 3, 7))),
            Raises(ValueError, "steps of value", Case(*QKV[:2], T(2, 5, 4, 7))),
            Raises(ValueError, "attn_mask", Case(*QKV, T(2, 2, 4, 3, 6))),
        ],
    ),
    Op(
        "incubate.nn.functional.fused_rotary_position_embedding",
        rope,
        cases=[
            Case(T(2, 3, 4, 38), T(2, 3, 2, 38), rotary_emb_base=50.0),
            Case(Q, None, T(2, 3, 1, 6), T(1, 3, 1, 6), T(1, 3, 1, 6), use_neox_rotary_style=False),
            Case(T(3, 2, 4, 6), sin=T(5, 6), cos=T(5, 6), position_ids=IDS, time_major=True),
            Case(Q, position_ids=IDS * 30000, use_neox_rotary_style=False),
            Case(Q, Q, Q, T(9, 6), T(9, 6)),
            Case(T(1, 1, 1, 2)),
        ],
        errors=[
            Raises(ValueError, "even last size", Case(T(1, 2, 3, 5))),
            Raises(ValueError, "together", Case(Q, sin=T(3, 6))),
            Raises(ValueError, "cover 3 steps", Case(Q, sin=T(2, 6), cos=T(2, 6))),
            Raises(IndexError, "holds 4", Case(Q, sin=T(4, 6), cos=T(4, 6), position_ids=IDS)),
            Raises(ValueError, "number of heads", Case(Q, T(2, 4, 4, 6))),
            Raises(ValueError, "rotary_emb_base", Case(Q, rotary_emb_base=0.0)),
        ],
    ),
]

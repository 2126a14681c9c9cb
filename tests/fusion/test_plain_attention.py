"""Attention that a model spells out does not store its scores, and no bit changes."""

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import _core

pytestmark = pytest.mark.usefixtures("fusion")


def on_cpu(x):
    return x.place.is_cpu_place()


def attend(q, k, v):
    length, group = q.shape[2], q.shape[1] // k.shape[1]
    mask = paddle.where(paddle.arange(k.shape[2]) <= paddle.arange(length)[:, None], 0.0, -1e4)
    scores = paddle.matmul(q, k.repeat_interleave(group, 1).transpose([0, 1, 3, 2])) / 8
    weights = F.softmax(scores + mask.astype(q.dtype), dtype="float32").astype(q.dtype)
    weights = F.dropout(weights, 0.1, training=False)
    mixed = paddle.matmul(weights, v.repeat_interleave(group, 1))
    return mixed.transpose([0, 2, 1, 3]).contiguous(), weights


def outcome(function, mode):
    """The results' bits, and the most memory that was taken on the way."""
    paddle.set_flags({"FLAGS_fusion": mode})
    _core.default_device().empty_pool()
    _core.default_device().reset_peaks()
    before = _core.counts()["live_bytes"]
    results = _core.in_window(function, (), {})
    assert _core.counts()["pending"] == 0
    peak = _core.counts()["peak_live_bytes"] - before
    return [x.astype("float32").numpy() for x in results], peak


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("kv_heads", "length"), [(12, 600), (4, 700), (1, 650)])
def test_scores_are_not_stored(dtype, kv_heads, length):
    q = paddle.randn([1, 12, length, 64]).astype(dtype)
    k, v = paddle.randn([2, 1, kv_heads, length, 64]).astype(dtype)
    k, v = k.clone(), v.clone()
    got, peak = outcome(lambda: attend(q, k, v)[:1], 2)
    np.testing.assert_array_equal(got, outcome(lambda: attend(q, k, v)[:1], 0)[0])
    assert peak < 12 * length * length * 4 or not on_cpu(q)


def test_weights_that_are_returned_are_computed():
    q, k, v = paddle.randn([3, 2, 2, 100, 32])
    got, want = (outcome(lambda: attend(q, k, v), mode)[0] for mode in (2, 0))
    for x, y in zip(got, want, strict=True):
        np.testing.assert_array_equal(x, y)


def test_the_last_block_of_a_long_sequence_sums_as_the_others_do():
    # In blocks of 65, one query would be left.
    q, k, v = paddle.randn([1, 1, 65 * 66 + 1, 32]), *paddle.randn([2, 1, 1, 40, 32])
    got, want = (outcome(lambda: attend(q, k, v)[:1], mode)[0] for mode in (2, 0))
    np.testing.assert_array_equal(got, want)


def test_scores_are_not_stored_in_a_program_that_gains_nothing_by_waiting():
    paddle.set_flags({"FLAGS_fusion": 1})
    x = paddle.randn([4096])
    for _ in range(6000):
        _core.in_window(paddle.neg, (x,), {})
    q, k, v = paddle.randn([3, 1, 12, 600, 64])
    for _ in range(3):
        assert outcome(lambda: attend(q, k, v)[:1], 1)[1] < 12 * 600 * 600 * 4 or not on_cpu(q)

"""What makes a training step fast and small, by counts of kernels, compiles and bytes."""

import gc
import subprocess
import sys

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import _core, nn


def count(name):
    return _core.counts()[name]


def kernels(function):
    function()
    before = count("kernels")
    function()
    return count("kernels") - before


def trainable(*shapes, dtype="float32"):
    return [paddle.randn(shape, dtype).requires_grad_() for shape in shapes]


def peak_bytes(function):
    cpu = _core.device_of(paddle.ones([1]))
    gc.collect()
    cpu.empty_pool()  # An arena takes any idle block, however large.
    cpu.reset_peaks()
    before = count("live_bytes")
    function()
    return count("peak_live_bytes") - before


def spelled_out(q, k, v, mask, is_causal):
    k, v = (x.repeat_interleave(q.shape[2] // x.shape[2], 2) for x in (k, v))
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    scores = q @ k.transpose([0, 1, 3, 2]) / q.shape[-1] ** 0.5
    if mask is not None:
        scores = paddle.where(mask, scores, -1e30) if mask.dtype == paddle.bool else scores + mask
    if is_causal:
        scores = paddle.where(paddle.ones(scores.shape[-2:]).tril() > 0, scores, -1e30)
    return (F.softmax(scores) @ v).transpose([0, 2, 1, 3])


@pytest.mark.parametrize(
    ("queries", "keys", "width", "mask", "is_causal"),
    [
        (230, 301, 5, None, True),
        (1, 300, 5, "bool", False),
        (200, 260, 5, "bias", True),
        (30, 260, 8, "bool", False),
        (30, 260, 8, "bias", True),
        (9, 20, 5, "bias", False),
        (515, 400, 8, "bias", True),
    ],
)
@pytest.mark.parametrize("group", [1, 2])
def test_attention_has_the_gradients_of_its_formula(queries, keys, width, mask, is_causal, group):
    paddle.seed(0)
    shapes = [2, queries, 2 * group, 8], [2, keys, 2, 8], [2, keys, 2, width]
    inputs = trainable(*shapes, dtype="float64")
    if mask == "bias":
        inputs += trainable([2 * group if is_causal else 1, queries, keys], dtype="float64")
    given = inputs[3] if mask == "bias" else paddle.rand([2, 1, 1, keys]) > 0.3 if mask else None

    def derivatives(out):
        first = paddle.grad(out.sin().sum(), inputs, create_graph=mask == "bias")
        return first + (paddle.grad(first[0].square().sum(), inputs) if mask == "bias" else [])

    got = derivatives(F.scaled_dot_product_attention(*inputs[:3], given, is_causal=is_causal))
    for a, b in zip(got, derivatives(spelled_out(*inputs[:3], given, is_causal)), strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), atol=1e-10)


@pytest.mark.parametrize("length", [20, 270, 1030])
def test_attention_drops_the_same_weights_forward_and_backward(length):
    layer, (x,) = nn.MultiHeadAttention(8, 2, dropout=0.3), trainable([2, length, 8])

    def gradient(need_weights):
        paddle.seed(1)
        layer.need_weights = need_weights
        out = layer(x)[0] if need_weights else layer(x)
        return paddle.grad(out.sin().sum(), x)[0].numpy()

    np.testing.assert_allclose(gradient(False), gradient(True), atol=1e-4)


@pytest.mark.parametrize("dropout", [0.0, 0.1])
@pytest.mark.parametrize(("batch", "length"), [(1, 2048), (16, 512)])
@pytest.mark.cpu_only("it counts the host's memory")
def test_training_attention_takes_memory_in_proportion_to_the_length(batch, length, dropout):
    layer = nn.MultiHeadAttention(16, 2, dropout)
    for attend in (
        lambda x: layer(x.flatten(2)),
        lambda x: F.scaled_dot_product_attention(x, x, x, None, dropout, is_causal=True),
    ):
        (x,) = trainable([batch, length, 2, 8])
        scores = batch * 2 * length * length * 4
        assert peak_bytes(lambda: attend(x).sum().backward()) < scores / 4  # noqa: B023


def ends_of_four(x):
    return (paddle.arange(5) * (x.shape[1] // 4)).astype("int32")


def starts_of_next(x):
    return ends_of_four(x)[1:].repeat_interleave(x.shape[1] // 4).reshape([1, 1, -1, 1])


@pytest.mark.parametrize(
    "attend",
    [
        lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True),
        lambda *qkv: F.scaled_dot_product_attention(*qkv, qkv[1][..., 0, 0].detach() > -1),
        lambda q, k, v: F.flashmask_attention(
            q,
            k,
            v,
            starts_of_next(k),
            causal=True,
        ),
        lambda *qkv: F.flash_attention_v3_varlen(
            *(x[0] for x in qkv), *[ends_of_four(qkv[0])] * 2, 2048, 2048, softcap=5.0
        )[0],
    ],
    ids=["causal", "padded", "ranges", "varlen"],
)
@pytest.mark.cpu_only("it counts the host's memory")
def test_attention_over_8192_tokens_takes_memory_in_proportion_to_the_length(attend):
    def peak(length):
        qkv = trainable([1, length, 2, 8], *[[1, length, 1, 8]] * 2)
        return peak_bytes(lambda: attend(*qkv).sum().backward())

    threads = paddle.get_num_threads()
    paddle.set_num_threads(1)  # Each holds a block of scores.
    try:
        half, whole = peak(4096), peak(8192)
    finally:
        paddle.set_num_threads(threads)
    # One byte for each query and key would be 64 MiB.
    assert whole < 2.5 * half and whole < 32 << 20


@pytest.mark.cpu_only("epilogues")
def test_the_gradient_of_an_activation_is_part_of_the_next_convolution(fusion):
    x, weight = trainable([8, 16, 16, 16], [16, 16, 1, 1])
    norm, x = nn.BatchNorm2D(16), F.conv2d(x, weight).detach().requires_grad_()

    def backward_kernels(activation):
        y = F.conv2d(activation(norm(x)), weight)
        seed = y.detach()
        return kernels(lambda: paddle.grad(y, [x, weight], seed, retain_graph=True))

    # The one more works out a gain for each channel.
    assert backward_kernels(F.hardswish) == backward_kernels(lambda x: x) + 1


def test_a_step_is_one_pass_and_other_parameters_compile_nothing():
    def counts(sizes):
        xs = trainable(*([size] for size in sizes))
        optimizer = paddle.optimizer.Momentum(0.1, parameters=xs, weight_decay=0.01)
        for x in xs:
            x.square().sum().backward()
        compiles = count("compiles")
        passes = kernels(optimizer.step), kernels(optimizer.clear_grad)
        return *passes, count("compiles") - compiles

    counts([5, 1999, 70_000])
    assert counts(range(2000, 2200)) == (200, 0, 0)


def test_a_cleared_leaf_takes_its_next_gradient_without_a_pass():
    layer, x = nn.Linear(30, 20), paddle.randn([9, 30])
    y = layer(x).sum()

    def into_leaves():
        y.backward(retain_graph=True)
        layer.clear_gradients()

    alone = kernels(lambda: paddle.grad(y, layer.parameters(), retain_graph=True))
    assert kernels(into_leaves) == alone


@pytest.mark.cpu_only("packed parameters")
def test_a_parameter_is_not_packed_again_for_every_step():
    layer, x = nn.Linear(200, 200), paddle.randn([9, 200])

    @paddle.no_grad()
    def is_packed(uses):
        layer.weight.scale_(0.99)
        results = [layer(x) for _ in range(uses)]
        assert all(paddle.equal_all(y, results[0]) for y in results)
        return count("packed_bytes") > before

    gc.collect()
    before = count("packed_bytes")
    assert [is_packed(1) for _ in range(40)] == [True] * 32 + [False] * 8
    assert [is_packed(20), is_packed(20)] == [False, True]


def test_calls_stop_waiting_while_paths_keep_changing_and_wait_again_after():
    code = """
import random, proa as paddle
from proa import _core
x, draw = paddle.ones([64, 64]), random.Random(0)
functions = [paddle.abs, paddle.floor, paddle.ceil, paddle.square, paddle.sign]
def waits(path):
    y = x
    for function in path:
        y = function(y)
    return _core.counts()["pending"], y
def windows(paths):
    return sum([_core.in_window(waits, (path,), {})[0] for path in paths][-1000:])
print(windows(draw.choices(functions, k=8) for _ in range(3000)), windows([functions] * 3000))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    changing, steady = map(int, done.stdout.split())
    assert changing < 40
    assert steady == 1000


def test_a_step_of_a_sparse_table_takes_memory_for_its_rows_alone():
    table = nn.Embedding(100_000, 16, sparse=True)
    sgd = paddle.optimizer.SGD(0.1, table.parameters())

    def step():
        table(paddle.arange(50)).sum().backward()
        sgd.step()
        sgd.clear_grad()

    assert max(peak_bytes(step) for _ in range(3)) < 100_000


def test_the_gradient_of_a_maximum_does_not_search_again():
    (x,) = trainable([3, 400, 32])

    def backward(keepdim):
        y = x.max(1, keepdim)
        grad = paddle.ones_like(y)
        return kernels(lambda: paddle.grad(y, x, grad, retain_graph=True))

    assert backward(keepdim=False) == backward(keepdim=True)

"""What the op table cannot say about nn.functional: kinks, ties, and what must not compile."""

import numpy as np
import pytest
from harness import paddle
from hypothesis import given, settings
from hypothesis import strategies as st
from table import nn_resample, nn_window

F = paddle.nn.functional
seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)


def gradient(function, values):
    x = paddle.to_tensor(np.array(values, "float32"), stop_gradient=False)
    function(x).sum().backward()
    return x.grad.numpy()


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


@pytest.mark.parametrize(
    ("function", "kinks", "slopes"),
    [
        (F.relu, [0], [0]),
        (F.relu6, [0, 6], [0, 0]),
        (F.leaky_relu, [0], [1]),
        (lambda x: F.prelu(x, paddle.to_tensor([0.25])), [0], [0.25]),
        (lambda x: F.elu(x, 2.0), [0], [2]),
        (F.hardswish, [-np.inf, -3, 3, np.inf], [0, 0, 1, 1]),
        (lambda x: F.gelu(x, True), [-1e30, 1e30], [0, 1]),
        (lambda x: F.hardsigmoid(x, 0.25), [-2, 2], [0, 0]),
        (F.hardtanh, [-1, 1], [0, 0]),
        (F.hardshrink, [-0.5, 0.5], [1, 1]),
        (F.softshrink, [-0.5, 0.5], [0, 0]),
        (F.thresholded_relu, [1], [0]),
        (lambda x: F.dropout(x, 1.0), [1], [0]),
        (lambda x: F.binary_cross_entropy(x, paddle.ones([2])), [0, 1], [-0.5e12, 0]),
    ],
)
def test_gradient_at_kinks_and_extremes(function, kinks, slopes):
    np.testing.assert_allclose(gradient(function, kinks), slopes, rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "slopes"),
    [
        (lambda x: F.max_pool2d(x, 2, 1), [[1, 1, 0], [0, 0, 0]]),
        (lambda x: F.max_pool2d(x, 3, 2, 1, return_mask=True)[0], [[1, 1, 0], [0, 0, 0]]),
        (lambda x: F.adaptive_max_pool2d(x, [1, 2]), [[1, 1, 0], [0, 0, 0]]),
        (lambda x: F.adaptive_max_pool2d(x, 1), [[1, 0, 0], [0, 0, 0]]),
        (lambda x: F.maxout(x, 3, -1), [[1, 0, 0], [1, 0, 0]]),
    ],
)
def test_the_first_of_equal_maxima_takes_the_gradient(function, slopes):
    assert gradient(function, np.ones((1, 1, 2, 3)))[0, 0].tolist() == slopes


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [1, 0, 3]),
        ({"padding_idx": 0}, [0, 0, 3]),
        ({"scale_grad_by_freq": True}, [1, 0, 1]),
        ({"max_norm": 0.5}, [1, 0, 3]),
    ],
)
def test_embedding_gradient(options, rows):
    ids = paddle.to_tensor([2, 0, 2, 2])
    grad = gradient(lambda table: F.embedding(ids, table, **options), np.ones((3, 2)))
    np.testing.assert_allclose(grad, np.transpose([rows, rows]), rtol=1e-6)


def test_hard_gumbel_softmax_has_the_soft_gradient():
    def slopes(hard):
        paddle.seed(3)
        return gradient(lambda x: F.gumbel_softmax(x, hard=hard)[:, 0], noise(4, 5))

    np.testing.assert_allclose(slopes(True), slopes(False), atol=1e-6)


def test_an_ignored_row_of_nan_touches_nothing():
    labels = paddle.to_tensor([-100, 1])
    grad = gradient(lambda x: F.cross_entropy(x, labels), [[np.nan, 0], [0, 0]])
    assert grad.tolist() == [[0, 0], [0.5, -0.5]]


def test_dropout_in_place():
    x = paddle.ones([100])
    assert F.dropout(x, inplace=True) is x
    assert set(x.tolist()) == {0, 2}


def test_new_sizes_and_rates_compile_nothing(variants):
    def step(batch, height, width, rate):
        x = paddle.to_tensor(noise(batch, 3, height, width), stop_gradient=False)
        y = F.conv2d(x, paddle.to_tensor(noise(9, 3, 3, 3)), padding=1)
        y = F.batch_norm(y, paddle.zeros([9]), paddle.ones([9]), training=True, momentum=rate)
        y = F.dropout(F.max_pool2d(F.relu(y), 3, 2, 1), rate)
        y = F.interpolate(F.pad(y, [batch, 0, 0, batch]), [width, height], mode="bilinear")
        logits = F.adaptive_avg_pool2d(y, 2).flatten(1)
        F.cross_entropy(logits, paddle.to_tensor(np.arange(batch))).backward()

    step(4, 20, 26, 0.5)
    before = paddle._core.counts()["compiles"]
    step(7, 31, 17, 0.25)
    assert paddle._core.counts()["compiles"] <= before + variants


@seeded
@given(st.integers(2, 40), st.integers(2, 40), st.integers(1, 20), st.booleans())
def test_pooling_at_any_size(height, width, channels, ceil_mode):
    data = noise(2, channels, height, width)
    x = paddle.to_tensor(data)
    for function, reference in [
        (F.max_pool2d, nn_window.max_pool),
        (F.avg_pool2d, nn_window.avg_pool),
    ]:
        want = reference(data, 3, 2, 1, ceil_mode=ceil_mode)
        np.testing.assert_allclose(function(x, 3, 2, 1, ceil_mode=ceil_mode), want, atol=1e-5)


@seeded
@given(st.lists(st.integers(2, 40), min_size=4, max_size=4), st.sampled_from([3, 17]))
def test_resizing_between_any_sizes(sizes, channels):
    data = noise(2, channels, *sizes[:2])
    for mode in ("nearest", "bilinear", "bicubic", "area"):
        got = F.interpolate(paddle.to_tensor(data), sizes[2:], mode=mode)
        np.testing.assert_allclose(
            got, nn_resample.interpolate(data, sizes[2:], None, mode), atol=1e-4
        )


@pytest.mark.parametrize(
    "name, options",
    [
        ("kl_div", {}),
        ("log_loss", {}),
        ("binary_cross_entropy", {}),
        ("binary_cross_entropy_with_logits", {}),
        ("cross_entropy", {"soft_label": True}),
    ],
)
def test_no_gradient_reaches_a_target_distribution(name, options):
    student, teacher = (paddle.full([2, 2], p).requires_grad_() for p in (0.3, 0.5))
    getattr(paddle.nn.functional, name)(student, teacher, **options).backward()
    assert student.grad is not None and teacher.grad is None


@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "padding"),
    [([2, 3, 9, 11], 5, 1, 2), ([1, 2, 17, 12], [9, 4], [2, 1], 1), ([1, 2, 5, 6, 7], 4, 1, 1)],
)
@pytest.mark.parametrize("ceil_mode", [False, True])
def test_max_pooling_axis_by_axis_has_the_same_winners(shape, kernel, stride, padding, ceil_mode):
    pool = F.max_pool2d if len(shape) == 4 else F.max_pool3d
    ties = np.random.default_rng(0).integers(-9, 0, shape).astype("float32")
    x = paddle.to_tensor(ties, stop_gradient=False)
    by_axes = pool(x, kernel, stride, padding, ceil_mode=ceil_mode)
    whole, _ = pool(x, kernel, stride, padding, ceil_mode=ceil_mode, return_mask=True)
    np.testing.assert_array_equal(by_axes.numpy(), whole.numpy())
    weights = paddle.arange(whole.numel(), dtype="float32").reshape(whole.shape)
    got, wanted = (paddle.grad(y, x, weights)[0].numpy() for y in (by_axes, whole))
    np.testing.assert_array_equal(got, wanted)

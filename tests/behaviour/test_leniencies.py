"""What Paddle does beyond its documents, and programs rely on."""

import numpy as np
import pytest

import proa as paddle

F = paddle.nn.functional


@pytest.mark.parametrize(
    "left, right, result",
    [
        ("float32", "float64", "float32"),
        ("float64", "float32", "float64"),
        ("float32", "int64", "float32"),
        ("int64", "float32", "float32"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_the_matmul_operator_casts(left, right, result):
    out = paddle.to_tensor([[1, 2]], left) @ paddle.to_tensor([3, 4], right)
    assert (out.dtype, out.tolist()) == (getattr(paddle, result), [11])


def test_an_array_in_a_matrix_product_follows_the_tensor():
    x = paddle.ones([2, 2]).requires_grad_()
    for out in (x @ np.eye(2), np.eye(2) @ x):
        assert (out.dtype, out.stop_gradient) == (paddle.float32, False)


def test_the_parts_of_a_complex_tensor_are_views():
    z = paddle.to_tensor([1 + 2j, 3 + 4j])
    z.real()[0], z.imag()[1] = 5, 6
    assert z.tolist() == [5 + 2j, 3 + 6j]


def test_one_tensor_by_keyword_stands_for_a_list():
    assert paddle.add_n(inputs=paddle.to_tensor([1, 2])).tolist() == [1, 2]


def test_a_real_layer_takes_complex_input():
    out = F.linear(paddle.to_tensor([[1j, 2]]), paddle.ones([2, 1]), paddle.ones([1]))
    assert out.tolist() == [[3 + 1j]]


def test_a_wider_operand_widens_a_loss():
    x, wide = paddle.full([2, 3], 0.5), paddle.ones([3], "float64")
    losses = [
        F.binary_cross_entropy(x, x, wide),
        F.binary_cross_entropy_with_logits(x, x, wide),
        F.multi_label_soft_margin_loss(x, x, wide),
        F.multi_margin_loss(x, paddle.to_tensor([0, 1]), weight=wide),
        F.triplet_margin_loss(x, x, x * wide),
        F.margin_ranking_loss(x, x, wide),
    ]
    assert {loss.dtype for loss in losses} == {paddle.float64}


def test_integers_are_transformed_in_the_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        assert paddle.fft.fft(paddle.arange(4)).dtype == paddle.complex128
    finally:
        paddle.set_default_dtype("float32")


def test_soft_labels_take_a_negative_ignore_index():
    label = paddle.full([3, 2], 0.5)
    loss = F.cross_entropy(label, label, ignore_index=-1, soft_label=True)
    assert loss.item() == pytest.approx(np.log(2))


def test_a_truncated_quotient_needs_no_gradient():
    x = paddle.ones([2]).requires_grad_()
    assert paddle.divide(x, x, rounding_mode="trunc").stop_gradient


def test_images_with_no_pixels_leave_a_norms_weight_alone():
    weight = paddle.ones([3]).requires_grad_()
    F.instance_norm(paddle.ones([2, 3, 0, 4]), weight=weight).backward()
    assert weight.grad.tolist() == [0, 0, 0]


def test_antialiased_bytes_are_rounded():
    x = paddle.to_tensor([[[[0, 1, 1, 1]]]], "uint8")
    assert F.interpolate(x, [1, 1], mode="bilinear", antialias=True).item() == 1


def test_is_test_starts_the_old_batch_norm_in_evaluation():
    layer = paddle.nn.BatchNorm(2, is_test=True, epsilon=0.0)
    assert layer(paddle.full([3, 2], 7.0)).tolist() == [[7, 7]] * 3


def test_transforms_of_tensors():
    image, transforms = paddle.arange(12.0).reshape([3, 2, 2]), paddle.vision.transforms
    assert transforms.normalize(image, [0], [1], to_rgb=True).tolist() == image.tolist()
    assert transforms.pad(image, [-1, 0, 1, 0])[0].tolist() == [[1, 0], [3, 0]]


def test_what_paddle_refuses():
    with pytest.raises(TypeError, match="not both"):
        paddle.view(paddle.ones([4]), [2, 2], dtype="int32")
    with pytest.raises(ValueError, match="-6"):
        paddle.audio.functional.create_dct(3, -6)

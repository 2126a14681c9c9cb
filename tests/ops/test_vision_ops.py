"""`paddle.vision.ops` over the detection ops, and those on random and awkward inputs."""

import numpy as np
import pytest
from PIL import Image
from table import detection

import proa as paddle
from proa import _C_ops
from proa.vision import ops


def tensors(*arrays):
    return [paddle.to_tensor(array) for array in arrays]


def random_boxes(random, *shape):
    low, size = random.random((2, *shape, 2)) * 20
    return np.concatenate([low, low + size], -1)


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result.numpy(), wanted, 1e-9, 1e-9, strict=False)
        assert list(result.shape) == list(np.shape(wanted))


def test_suppression_of_random_boxes_compiles_once(variants):
    for seed in range(8):
        random = np.random.default_rng(seed)
        batch, classes, count = random.integers(2, [4, 5, 50])
        boxes, scores = random_boxes(random, batch, count), random.random((batch, classes, count))
        settings = None, 0.3, 30, 25, 0.4, True, 1.0, 0
        results = _C_ops.multiclass_nms3(*tensors(boxes, scores), *settings)
        assert_same(results, detection.multiclass_nms(boxes, scores, *settings))
        rows, counts, places = ops.matrix_nms(
            *tensors(boxes, scores), 0.3, 0.2, 30, 25, return_index=True
        )
        expected = detection.matrix_nms(boxes, scores, 0.3, 30, 25, 0.2, False, 2, 0, True)
        assert_same([rows, places, counts], expected)
        if seed == 0:
            compiles = paddle._core.counts()["compiles"]
    assert paddle._core.counts()["compiles"] <= compiles + variants


def test_boxes_that_are_not_numbers_harm_no_others():
    boxes = paddle.to_tensor([[np.nan] * 4, [0, 0, 2, 2], [0, 0, 2, 2.0]])
    assert ops.nms(boxes).tolist() == [0, 1]
    pooled = ops.roi_align(paddle.ones([1, 1, 3, 3]), boxes, paddle.to_tensor([3]), 1)
    assert pooled.flatten().tolist() == [0, 1, 1]


def test_a_box_under_a_pixel_has_its_own_gradient():
    x = paddle.ones([1, 1, 2, 2])
    x.stop_gradient = False
    ops.RoIAlign(1)(x, paddle.to_tensor([[0, 0, 0.5, 0.5]]), paddle.to_tensor([1])).backward()
    assert x.grad.flatten().tolist() == [1, 0, 0, 0]


def test_deformable_layer_without_offsets_is_a_convolution():
    layer = ops.DeformConv2D(4, 6, 3, 2, 1, groups=2, bias_attr=paddle.nn.initializer.Normal())
    x = paddle.randn([2, 4, 5, 5])
    expected = paddle.nn.functional.conv2d(x, layer.weight, layer.bias, 2, 1, groups=2)
    np.testing.assert_allclose(layer(x, paddle.zeros([2, 18, 3, 3])), expected, atol=1e-5)


def test_functions_order_their_arguments_as_paddle_does():
    random = np.random.default_rng(0)
    x, anchors, sizes = random.random((1, 12, 2, 3)), random_boxes(random, 18), np.array([[30, 40]])
    head = x, sizes.astype("int32")
    expected = detection.yolo_box(*head, [4, 6], 6, 0.6, 8, False, 1.5, True, 0.25)
    assert_same(
        ops.yolo_box(*tensors(*head), [4, 6], 6, 0.6, 8, False, None, 1.5, True, 0.25), expected
    )

    expected = detection.prior_box(
        x, x, [2], [], [2], [0.1, 0.1, 0.2, 0.2], True, False, 4, 3, 0.5, False
    )
    assert_same(ops.prior_box(*tensors(x, x), 2, None, 2, flip=True, steps=(4, 3)), expected)
    with pytest.raises(ValueError, match="steps"):
        ops.prior_box(*tensors(x, x), 2, steps=[1])

    priors = paddle.to_tensor(anchors)
    codes = ops.box_coder(priors, [1, 2, 3, 4], priors[:2])
    again = ops.box_coder(
        priors, paddle.arange(1, 5, dtype="float64").expand([18, 4]), codes, "decode_center_size"
    )
    assert_same([again[:, 5]], [anchors[:2]])

    inputs = x[:, :3], x, sizes * 1.0, anchors, np.ones_like(anchors)
    rois, worth, counts = ops.generate_proposals(*tensors(*inputs), 15, 9, return_rois_num=True)
    assert_same([rois, worth, counts], detection.generate_proposals(*inputs, 15, 9, 0.5, 0.1, 1, 0))
    levels, restore, _ = ops.distribute_fpn_proposals(rois, 2, 4, 3, 10, rois_num=counts)
    assert_same([paddle.concat(levels)[restore.flatten()]], [rois.numpy()])


def test_a_jpeg_file_is_decoded(tmp_path):
    Image.new("RGB", (5, 3), (200, 100, 50)).save(tmp_path / "a.jpg", quality=100)
    data = ops.read_file(tmp_path / "a.jpg")
    colour = np.broadcast_to([[[200]], [[100]], [[50]]], (3, 3, 5))
    np.testing.assert_allclose(ops.decode_jpeg(data).numpy(), colour, atol=2)
    assert ops.decode_jpeg(data, "gray").shape == [1, 3, 5]
    with pytest.raises(ValueError, match="whole JPEG"):
        ops.decode_jpeg(data[:-20])

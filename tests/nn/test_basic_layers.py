"""Layers over one function each: every setting must reach it."""

import inspect

import numpy as np
import pytest

import proa as paddle
from proa import nn
from proa.nn import functional as F

SEQUENCE, IMAGE, VOLUME = (2, 4, 6), (2, 4, 6, 6), (2, 4, 4, 4, 4)
WINDOW = {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
PATCHES = {"kernel_sizes": 2, "dilations": 2, "paddings": 1, "strides": 3}

# A layer's name, its inputs' shapes, and settings that its function takes by the same names.
ROWS = [
    *[
        (name, [IMAGE], {})
        for name in (
            "ReLU",
            "ReLU6",
            "Sigmoid",
            "LogSigmoid",
            "Tanh",
            "Tanhshrink",
            "Swish",
            "Mish",
            "Silu",
            "Hardsigmoid",
            "Hardswish",
            "Softsign",
        )
    ],
    ("LeakyReLU", [IMAGE], {"negative_slope": 0.3}),
    ("ELU", [IMAGE], {"alpha": 0.3}),
    ("CELU", [IMAGE], {"alpha": 0.3}),
    ("SELU", [IMAGE], {"scale": 2.0, "alpha": 0.3}),
    ("GELU", [IMAGE], {"approximate": True}),
    ("Hardtanh", [IMAGE], {"min": -0.2, "max": 0.3}),
    ("Hardshrink", [IMAGE], {"threshold": 0.3}),
    ("Softshrink", [IMAGE], {"threshold": 0.3}),
    ("Softplus", [IMAGE], {"beta": 2, "threshold": 1}),
    ("ThresholdedReLU", [IMAGE], {"threshold": 0.3, "value": 2.0}),
    ("GLU", [IMAGE], {"axis": 1}),
    ("Maxout", [IMAGE], {"groups": 2, "axis": 3}),
    ("Softmax", [IMAGE], {"axis": 1}),
    ("LogSoftmax", [IMAGE], {"axis": 1}),
    ("Dropout", [IMAGE], {"p": 0.3, "axis": 1, "mode": "downscale_in_infer"}),
    ("Dropout2D", [IMAGE], {"p": 0.3, "data_format": "NHWC"}),
    ("Dropout3D", [VOLUME], {"p": 0.3, "data_format": "NDHWC"}),
    ("AlphaDropout", [IMAGE], {"p": 0.3}),
    ("MaxPool1D", [SEQUENCE], WINDOW),
    ("MaxPool2D", [IMAGE], WINDOW | {"data_format": "NHWC"}),
    ("MaxPool3D", [VOLUME], WINDOW),
    ("AvgPool1D", [SEQUENCE], WINDOW | {"exclusive": False}),
    ("AvgPool2D", [IMAGE], WINDOW | {"exclusive": False, "data_format": "NHWC"}),
    ("AvgPool3D", [VOLUME], WINDOW | {"divisor_override": 2}),
    ("AdaptiveAvgPool1D", [SEQUENCE], {"output_size": 2}),
    ("AdaptiveAvgPool2D", [IMAGE], {"output_size": 2, "data_format": "NHWC"}),
    ("AdaptiveAvgPool3D", [VOLUME], {"output_size": 2}),
    ("AdaptiveMaxPool1D", [SEQUENCE], {"output_size": 2}),
    ("AdaptiveMaxPool2D", [IMAGE], {"output_size": 2}),
    ("AdaptiveMaxPool3D", [VOLUME], {"output_size": 2}),
    ("Upsample", [IMAGE], {"size": [3, 7], "mode": "bilinear", "align_mode": 1}),
    ("PixelShuffle", [IMAGE], {"upscale_factor": 2}),
    ("PixelUnshuffle", [IMAGE], {"downscale_factor": 2, "data_format": "NHWC"}),
    ("Unfold", [IMAGE], PATCHES),
    ("Fold", [(2, 4, 4)], PATCHES | {"output_sizes": [6, 6]}),
    ("LocalResponseNorm", [IMAGE], {"size": 3, "alpha": 0.1, "beta": 0.5, "k": 2.0}),
    ("CosineSimilarity", [SEQUENCE] * 2, {"axis": 2, "eps": 9.0}),
    ("MSELoss", [SEQUENCE] * 2, {"reduction": "sum"}),
    ("L1Loss", [SEQUENCE] * 2, {"reduction": "none"}),
    ("SmoothL1Loss", [SEQUENCE] * 2, {"delta": 0.3, "is_huber": False}),
    ("MarginRankingLoss", [SEQUENCE] * 3, {"margin": 0.3, "reduction": "sum"}),
]
FUNCTIONS = {name.replace("_", ""): function for name, function in vars(F).items()}


def assert_close(actual, expected):
    np.testing.assert_allclose(np.asarray(actual), np.asarray(expected), 1e-4, 1e-5)


@pytest.mark.parametrize(("name", "shapes", "settings"), ROWS, ids=[row[0] for row in ROWS])
def test_layer_equals_its_function(name, shapes, settings):
    inputs = [paddle.randn(shape) for shape in shapes]
    layer = getattr(nn, name)(**settings)
    paddle.seed(1)
    actual = layer(*inputs)
    paddle.seed(1)
    assert_close(actual, FUNCTIONS[name.lower()](*inputs, **settings))
    assert repr(layer).startswith(f"{name}(")


def test_losses_with_weights():
    x, p, weight = paddle.randn([3, 4]), paddle.rand([3, 4]), paddle.rand([4])
    labels = paddle.to_tensor([0, 1, 3])
    classes = {"weight": weight, "ignore_index": 1, "reduction": "sum"}
    for layer, function, inputs, settings in [
        (nn.CrossEntropyLoss, F.cross_entropy, (x, labels), classes),
        (nn.CrossEntropyLoss, F.cross_entropy, (x, labels), {"label_smoothing": 0.1}),
        (nn.NLLLoss, F.nll_loss, (x, labels), classes),
        (nn.KLDivLoss, F.kl_div, (x, p), {"reduction": "batchmean", "log_target": True}),
        (nn.BCELoss, F.binary_cross_entropy, (p, p), {"weight": weight}),
        (nn.BCEWithLogitsLoss, F.binary_cross_entropy_with_logits, (x, p), {"pos_weight": weight}),
    ]:
        assert_close(layer(**settings)(*inputs), function(*inputs, **settings))


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        ("Zero", "constant"),
        ("Reflection", "reflect"),
        ("Replication", "edge"),
        ("Circular", "wrap"),
    ],
)
def test_padding_starts_from_the_last_axis(kind, mode):
    x = paddle.randn(IMAGE)
    expected = np.pad(x.numpy(), [(0, 0), (0, 0), (0, 3), (1, 2)], mode)
    assert_close(getattr(nn, f"{kind}Pad2D")([1, 2, 0, 3])(x), expected)


@pytest.mark.parametrize("shape", [SEQUENCE, IMAGE, VOLUME])
def test_convolutions(shape):
    x, n = paddle.randn(shape), len(shape) - 2
    settings = {"stride": 3, "dilation": 1, "groups": 2}
    bias = nn.initializer.Normal()
    conv = getattr(nn, f"Conv{n}D")(
        4, 6, 2, padding=1, padding_mode="reflect", bias_attr=bias, **settings
    )
    padded = F.pad(x, [1, 1] * n, "reflect")
    assert_close(conv(x), getattr(F, f"conv{n}d")(padded, conv.weight, conv.bias, **settings))

    back = getattr(nn, f"Conv{n}DTranspose")(4, 6, 2, output_padding=1, **settings)
    expected = getattr(F, f"conv{n}d_transpose")(x, back.weight, output_padding=1, **settings)
    assert_close(back(x), expected)
    sizes = [size + 1 for size in expected.shape[2:]]
    assert back(x, output_size=sizes).shape == [2, 6, *sizes]


def normalized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("kind", [nn.BatchNorm, nn.BatchNorm2D, nn.SyncBatchNorm])
def test_batch_norm_tracks_the_biased_variance(kind):
    norm, x = kind(4, momentum=0.75), paddle.randn(IMAGE)
    assert_close(norm(x), normalized(x.numpy(), (0, 2, 3)))
    mean, variance = 0.25 * x.numpy().mean((0, 2, 3)), 0.75 + 0.25 * x.numpy().var((0, 2, 3))
    expected = (x.numpy() - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    assert_close(norm.eval()(x), expected)
    assert_close(norm._mean, mean)
    assert_close(norm._variance, variance)


def test_global_statistics_stay_fixed_in_training():
    x = paddle.randn(IMAGE)
    assert_close(nn.BatchNorm2D(4, use_global_stats=True)(x), x)
    assert_close(nn.BatchNorm(4, "relu", use_global_stats=True)(x), F.relu(x))


def test_sync_conversion_keeps_the_parameters():
    net = nn.Sequential(nn.Sequential(nn.BatchNorm2D(2)), nn.ReLU()).eval()
    before = net.state_dict()
    net = nn.SyncBatchNorm.convert_sync_batchnorm(net)
    assert isinstance(net[0][0], nn.SyncBatchNorm) and not net[0][0].training
    assert all(net.state_dict()[key] is before[key] for key in before)


def test_norms_of_one_sample():
    x = paddle.randn(IMAGE)
    assert_close(nn.LayerNorm([6, 6])(x), normalized(x.numpy(), (2, 3)))
    assert_close(nn.InstanceNorm2D(4)(x), normalized(x.numpy(), (2, 3)))
    groups = normalized(x.numpy().reshape(2, 2, -1), 2).reshape(IMAGE)
    assert_close(nn.GroupNorm(2, 4, affine=False)(x), groups)
    assert nn.LayerNorm([6, 6], bias=False).state_dict()["weight"].shape == [36]


def test_the_padding_row_of_an_embedding_stays_zero():
    table = nn.Embedding(3, 2, padding_idx=-1)
    table(paddle.to_tensor([0, 2, 0])).sum().backward()
    assert table.weight[2].tolist() == [0, 0]
    assert table.weight.grad.tolist() == [[2, 2], [0, 0], [0, 0]]


def test_idle_dropout_copies_only_outside_training():
    x = paddle.ones([2])
    assert nn.Dropout(0)(x) is x
    nn.Dropout().eval()(x).zero_()
    nn.functional.dropout(x, training=False).zero_()
    assert nn.Dropout(0.25, mode="downscale_in_infer").eval()(x).tolist() == [0.75, 0.75]


def test_pytorch_keywords_leave_the_signature_visible():
    assert nn.LayerNorm(2, eps=0.5)._epsilon == 0.5
    assert list(inspect.signature(nn.LayerNorm).parameters)[:2] == ["normalized_shape", "epsilon"]
    assert nn.Conv2d(1, 1, 1, bias=False).bias is None
    with pytest.raises(TypeError, match=r"'bias'.*paddle\.compat"):
        nn.Linear(1, 1, bias=False)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: nn.Conv2D(3, 4, 3, groups=2),
            "Conv2D: groups must be a divisor of 3 and 4, got 2",
        ),
        (lambda: nn.Conv2D(3, 4, [3, 3, 3]), "Conv2D: kernel_size"),
        (lambda: nn.Conv1D(3, 4, 3, padding_mode="x"), "Conv1D: padding_mode"),
        (lambda: nn.BatchNorm2D(3)(paddle.ones([2, 3])), "rank must be 4, got 2"),
        (lambda: nn.BatchNorm(3, act="x"), "BatchNorm: act"),
        (lambda: nn.Embedding(3, 2, 3), "Embedding: padding_idx"),
        (lambda: nn.MSELoss("x"), "MSELoss: reduction"),
        (lambda: nn.GLU(axis=1, dim=1), "both axis and its alias dim"),
    ],
)
def test_bad_settings_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()

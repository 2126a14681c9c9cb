"""The image classifiers."""

import hashlib

import pytest

import proa as paddle
from proa.vision import models


@pytest.mark.parametrize(
    ("name", "published"),
    [("LeNet", 61_610), ("resnet18", 11_689_512), ("resnext50_32x4d", 25_028_904)],
)
def test_parameter_counts(name, published):
    parameters = getattr(models, name)().parameters()
    assert sum(each.size for each in parameters if each.trainable) == published


@pytest.mark.parametrize(
    ("name", "options", "digest"),  # From Paddle 3.3.1.
    [
        ("vgg11", {"batch_norm": True, "num_classes": 0}, "b2958acce484"),
        ("squeezenet1_0", {}, "ba8f446b2e1e"),
        ("densenet121", {"dropout": 0.1}, "71a7d58746ae"),
        ("googlenet", {}, "654fa427b804"),
        ("inception_v3", {}, "80e60db9ad14"),
        ("mobilenet_v1", {"scale": 0.33}, "bd67e6a406f9"),
        ("mobilenet_v2", {"scale": 0.5}, "ab0ef49bbf7b"),
        ("mobilenet_v3_small", {}, "e1fa5a377cc1"),
        ("mobilenet_v3_large", {"scale": 0.75}, "b991c04668cf"),
        ("shufflenet_v2_swish", {}, "1cf965bea0e6"),
    ],
)
def test_checkpoints_have_paddles_keys_names_and_shapes(name, options, digest):
    state = getattr(models, name)(**options).state_dict()
    listed = [(key, value.name, list(value.shape)) for key, value in state.items()]
    assert hashlib.sha256(repr(listed).encode()).hexdigest()[:12] == digest


def test_a_head_can_be_replaced_and_an_added_layer_is_not_applied():
    model = models.shufflenet_v2_x0_25().eval()
    model._fc, model.unused = paddle.nn.Linear(512, 3), paddle.nn.Linear(1, 1)
    assert model(paddle.rand([1, 3, 32, 32])).shape == [1, 3]


def test_a_shortcut_is_named_before_its_block():
    state = models.resnet18().state_dict()
    assert state["layer2.0.downsample.0.weight"].name == "conv2d_5.w_0"
    assert state["layer2.0.bn1._variance"].name == "batch_norm2d_6.w_2"


def test_lenet_learns_a_batch():
    model, x, labels = models.LeNet(4), paddle.randn([4, 1, 28, 28]), paddle.arange(4)
    optimizer = paddle.optimizer.Adam(parameters=model.parameters())
    for _ in range(10):
        paddle.nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
    assert model(x).argmax(1).tolist() == [0, 1, 2, 3]


def test_a_resnet_without_a_head_gives_feature_maps():
    model = models.resnet18(num_classes=0, with_pool=False).eval()
    assert model(paddle.rand([1, 3, 64, 32])).shape == [1, 512, 2, 1]


def test_pretrained_weights_are_refused():
    with pytest.raises(NotImplementedError, match="set_state_dict"):
        models.resnet50(pretrained=True)

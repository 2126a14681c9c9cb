"""The image classifiers."""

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

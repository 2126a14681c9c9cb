"""Contractions on the CPU read and write narrow numbers, with no kernel to convert them."""

import subprocess
import sys

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import _core, inference, nn
from proa.nn import quant

pytestmark = pytest.mark.cpu_only("counts the CPU's kernels")


@pytest.fixture(autouse=True)
def seeded():
    paddle.seed(0)


def kernels(function):
    function()
    before = _core.counts()["kernels"]
    function()
    return _core.counts()["kernels"] - before


def exact(x):
    return x.astype("float64").numpy()


def assert_close(got, wanted, share):
    np.testing.assert_allclose(exact(got), wanted, rtol=0, atol=share * np.abs(wanted).max())


@paddle.no_grad()
def test_a_parameter_is_packed_anew_when_its_values_need_other_bits():
    layer, x = nn.Linear(200, 100, bias_attr=False), paddle.eye(200)
    for dtype in ["bfloat16", "bfloat16", "float32", "float16", "bfloat16", "float32"]:
        layer.weight.set_value(paddle.randn([200, 100]).astype(dtype).astype("float32"))
        assert paddle.equal_all(layer(x), layer.weight)
        assert paddle.equal_all(layer(x[7]), layer.weight[7])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("rows", [1, 9, 130])
def test_a_half_linear_layer_is_one_kernel_and_its_sums_are_wide(dtype, rows):
    layer = nn.Linear(1300, 70, bias_attr=nn.initializer.Normal()).astype(dtype)
    x = paddle.randn([1, rows, 1300]).astype(dtype)
    for mode in (paddle.enable_grad, paddle.no_grad):
        with mode():
            assert kernels(lambda: layer(x)) == 1
            assert_close(layer(x), exact(x) @ exact(layer.weight) + exact(layer.bias), 2**-8)


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("is_conv", [False, True])
def test_mixed_precision_agrees_with_float64_on_rounded_operands(level, is_conv):
    op = (lambda x, w: F.conv2d(x, w, padding=1, stride=2)) if is_conv else F.linear
    shapes = ([3, 40, 9, 9], [50, 40, 3, 3]) if is_conv else ([33, 130], [130, 140])
    x, w = (paddle.randn(shape) for shape in shapes)
    w = nn.Parameter(w.astype("bfloat16") if level == "O2" else w)
    wide = [t.detach().astype("bfloat16").astype("float64").requires_grad_() for t in (x, w)]
    wanted = op(*wide)
    seed = paddle.randn(wanted.shape).astype("bfloat16")
    with paddle.amp.auto_cast(level=level, dtype="bfloat16"):
        y = op(x.requires_grad_(), w)
        with paddle.no_grad():
            assert_close(op(x, w), exact(wanted), 2**-8)
            assert is_conv or kernels(lambda: op(x, w)) == 1
    assert y.dtype == paddle.bfloat16
    pairs = zip(
        [y, *paddle.grad(y, [x, w], seed)],
        [wanted, *paddle.grad(wanted, wide, seed.astype("float64"))],
        strict=True,
    )
    for got, right in pairs:
        assert_close(got, exact(right), 2**-8)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("groups", "size"), [(1, 4), (1, 32), (64, 32)])
def test_each_method_of_convolution_stores_halves(dtype, groups, size):
    layer = nn.Conv2D(64, 64, 3, padding=1, groups=groups, bias_attr=False).astype(dtype)
    x = paddle.randn([4, 64, size, size]).astype(dtype)
    wanted = F.conv2d(x.astype("float64"), layer.weight.astype("float64"), None, 1, 1, 1, groups)
    for mode in (paddle.enable_grad, paddle.no_grad):
        with mode():
            assert_close(layer(x), exact(wanted), 2**-8)


@pytest.mark.parametrize("bits", ["int8", "int4"])
@pytest.mark.parametrize("group", [-1, 64, 128])
@pytest.mark.parametrize(("dtype", "share"), [("float32", 1e-5), ("bfloat16", 2**-8)])
def test_a_quantized_layer_is_one_kernel(bits, group, dtype, share):
    algo, bias = f"weight_only_{bits}", paddle.randn([112]).astype(dtype)
    weight, scale = quant.weight_quantize(paddle.randn([768, 112]).astype(dtype), algo, 80, group)

    def layer(x):
        return quant.weight_only_linear(x, weight, bias, scale, bits, 80, group)

    for rows in (1, 50):
        matrix = exact(quant.weight_dequantize(weight, scale, algo, "float32", group))
        x = paddle.randn([1, rows, 768]).astype(dtype)
        assert_close(layer(x), exact(x) @ matrix + exact(bias), share)
        assert kernels(lambda x=x: layer(x)) == 1
        weight.set_value(weight.flip(0))


def test_a_saved_quantized_layer_keeps_its_levels(tmp_path):
    class Quantized(nn.Layer):
        def __init__(self):
            super().__init__()
            levels = paddle.randint(-127, 128, [3, 64, 40]).astype("int8")
            self.register_buffer("levels", levels)
            self.register_buffer("scales", paddle.rand([3, 1, 40]))

        def forward(self, x):
            return x @ (self.levels.astype("float32") * self.scales).reshape([192, 40])

    layer, x = Quantized(), paddle.randn([5, 192])
    paddle.jit.save(layer, str(tmp_path / "m"), [paddle.static.InputSpec([None, 192])])
    predictor = inference.create_predictor(inference.Config(tmp_path, "m"))
    assert_close(predictor.run([x])[0], exact(layer(x)), 1e-5)


def test_a_predictor_that_may_use_bfloat16_is_near_float32(tmp_path):
    net = nn.Sequential(
        *(nn.Conv2D(3, 64, 3), nn.ReLU(), nn.Conv2D(64, 48, 1), nn.BatchNorm2D(48), nn.ReLU()),
        *(
            nn.Conv2D(48, 64, 3, 2),
            nn.Conv2D(64, 64, 3, groups=64),
            nn.Flatten(2),
            nn.Linear(36, 40),
        ),
    )
    net.eval()
    paddle.jit.save(net, str(tmp_path / "m"), [paddle.static.InputSpec([None, 3, 20, 20])])
    config, x = inference.Config(tmp_path, "m"), paddle.randn([2, 3, 20, 20])
    config.enable_mkldnn_bfloat16()
    predictor = inference.create_predictor(config)
    got = predictor.run([x])[0]
    assert got.dtype == paddle.float32
    assert_close(got, exact(net(x)), 2**-6)
    wide = inference.create_predictor(inference.Config(tmp_path, "m"))
    assert kernels(lambda: predictor.run([x])) == kernels(lambda: wide.run([x]))
    config.set_bfloat16_op({"pool2d"})
    assert inference.create_predictor(config).run([x])[0].equal_all(wide.run([x])[0])


def test_levels_that_are_made_anew_for_each_call_stop_being_packed():
    # In a process of its own, since this lasts.
    code = """if True:
        import proa as paddle
        levels, scale = paddle.nn.quant.weight_quantize(paddle.randn([256, 128]))
        for _ in range(40):
            fresh = levels + 0
            paddle.nn.quant.weight_only_linear(paddle.ones([1, 256]), fresh, weight_scale=scale)
            print(paddle._core.counts()["packed_bytes"])
    """
    packed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert (packed[0], packed[-1]) == (str(256 * 128), "0")

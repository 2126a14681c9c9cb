"""Mixed precision. The CPU runs float16 under FLAGS_amp_on_cpu, and other devices as they are."""

import csv
import threading

import numpy as np
import pytest

import proa as paddle
from proa import _core, amp, nn
from proa.amp import debugging
from proa.nn import functional as F

HALF, FULL = paddle.float16, paddle.float32


@pytest.fixture(autouse=True)
def enabled():
    paddle.seed(0)
    paddle.set_flags({"FLAGS_amp_on_cpu": paddle.get_device() == "cpu"})
    yield
    paddle.set_flags({"FLAGS_amp_on_cpu": False})
    debugging.disable_tensor_checker()


def leaf(*shape, dtype="float32"):
    return paddle.rand(shape).astype(dtype).requires_grad_()


@pytest.mark.cpu_only("is about the CPU's default")
def test_float16_is_off_on_the_cpu_by_default():
    paddle.set_flags({"FLAGS_amp_on_cpu": False})
    layer = amp.decorate(nn.Linear(2, 2), level="O2")
    with pytest.warns(UserWarning, match="no effect"), amp.auto_cast():
        assert layer(leaf(2, 2)).dtype == layer.weight.dtype == FULL
        assert (paddle.is_autocast_enabled(), paddle.get_autocast_dtype()) == (False, "float16")
    with pytest.warns(UserWarning, match="no effect"):
        assert amp.GradScaler().state_dict() == {}


@pytest.mark.cpu_only("is about the CPU's default")
@pytest.mark.parametrize("level", ["O1", "O2"])
def test_bfloat16_needs_no_flag_on_the_cpu(level):
    paddle.set_flags({"FLAGS_amp_on_cpu": False})
    layer = amp.decorate(nn.Linear(2, 2), level=level, dtype="bfloat16")
    with amp.auto_cast(level=level, dtype="bfloat16"):
        assert layer(leaf(2, 2)).dtype == paddle.bfloat16
    assert layer.weight.dtype == (FULL if level == "O1" else paddle.bfloat16)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"level": "O1"}, "h f h f f f h"),
        ({"level": "O2"}, "h h h f f f h"),
        ({"level": "O2", "use_promote": False}, "h h h h h f h"),
        ({"level": "OD"}, "h f f f f f f"),
        ({"custom_white_list": ["elementwise_add", "exp"]}, "h h h h f f h"),
        ({"custom_black_list": {"matmul_v2", "silu"}}, "f f f f f f h"),
    ],
)
def test_levels_and_lists(options, expected):
    full, half, row = leaf(2, 2), leaf(2, 2, dtype="float16"), paddle.ones([2])
    with amp.auto_cast(**options):
        results = [full @ full, half.exp(), F.silu(half), half + full, F.relu(full)]
        results += [F.embedding(row.astype("int64"), half), F.batch_norm(half, row, row, row, row)]
        assert half.T.dtype == half.clone().dtype == paddle.zeros_like(half).dtype == HALF
        assert (full.astype("float64") @ full.astype("float64")).dtype == paddle.float64
        assert paddle.linalg.inv(half).dtype == FULL
    assert [x.dtype for x in results] == [{"h": HALF, "f": FULL}[x] for x in expected.split()]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_values_and_gradients_are_those_of_written_casts(dtype):
    x, w = leaf(3, 4), leaf(4, 2)
    with paddle.autocast("cuda", getattr(paddle, dtype)):
        assert amp.get_autocast_dtype() == dtype
        loss = (x @ w).exp().sum()
    written = (x.astype(dtype) @ w.astype(dtype)).astype("float32").exp().sum()
    assert loss.item() == written.item()
    for got, expected in zip(paddle.grad(loss, [x, w]), paddle.grad(written, [x, w]), strict=True):
        assert (got.dtype, got.tolist()) == (FULL, expected.tolist())


def test_a_cast_is_no_kernel_of_its_own():
    half = paddle.ones([8], "float16")
    with amp.auto_cast():
        before = _core.counts()["kernels"]
        assert half.exp().dtype == FULL
        assert _core.counts()["kernels"] == before + 1


def test_writes_in_place_keep_their_tensors():
    x, norm = paddle.full([2, 2], 1.0001), nn.BatchNorm1D(2)
    with amp.auto_cast(level="O2", use_promote=False):
        x[0] = x[1]
        assert F.silu(x, inplace=True) is x.add_(x)
        assert norm(x).dtype == HALF
    assert x.dtype == norm._mean.dtype == FULL
    np.testing.assert_allclose(x.numpy(), 2.0002 / (1 + np.exp(-1.0001)), rtol=1e-6)
    assert norm._mean.min() > 0.1


def test_the_mode_nests_and_stays_in_its_thread():
    seen = []
    with amp.auto_cast():
        with pytest.raises(KeyError), amp.auto_cast(False):
            seen.append(amp.is_autocast_enabled())
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(amp.is_autocast_enabled()))
        thread.start()
        thread.join()
        assert amp.is_autocast_enabled()
    assert seen == [False, False]
    with pytest.raises(ValueError, match="exp"), amp.auto_cast(True, ["exp"], ["exp"]):
        pass


def test_programs_and_files_hold_the_casts(tmp_path):
    class Double(paddle.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x @ paddle.eye(2) * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    def inner(x):
        with amp.auto_cast():
            return Double.apply(x)

    layer, x = nn.Sequential(nn.Linear(4, 2), nn.Softmax()), leaf(3, 4)
    captured = paddle.jit.to_static(lambda x: layer(x), full_graph=True)
    plain = captured(x).tolist()
    with amp.auto_cast():
        mixed = layer(x).tolist()
        assert captured(x).tolist() == mixed != plain
        paddle.jit.save(layer, str(tmp_path / "m"), [paddle.static.InputSpec([None, 4])])
    assert captured(x).tolist() == plain
    loaded = paddle.jit.load(str(tmp_path / "m"))(x).numpy()
    np.testing.assert_allclose(loaded, mixed, atol=1e-3)
    assert loaded.tolist() != plain
    assert paddle.jit.to_static(inner, full_graph=True)(leaf(2, 2)).dtype == HALF


def test_decorate():
    model = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2), nn.BatchNorm1D(2), nn.Linear(2, 2))
    opt = paddle.optimizer.AdamW(parameters=model.parameters())
    options = {"save_dtype": "float32", "excluded_layers": model[3]}
    assert amp.decorate(model, opt, "O2", **options) == (model, opt)
    assert [layer.weight.dtype for layer in model] == [HALF, FULL, FULL, FULL]
    assert {x.dtype for x in model.state_dict().values()} == {FULL}
    with amp.auto_cast(level="O2"):
        model(leaf(3, 2)).sum().backward()
        opt.step()
    assert len(opt.state_dict()["master_weights"]) == 2


@pytest.mark.parametrize("norm", [nn.SyncBatchNorm, paddle.sparse.nn.BatchNorm])
def test_decorate_leaves_every_batch_norm_in_float32(norm):
    layer = amp.decorate(norm(2), level="O2", dtype="bfloat16")
    assert {x.dtype for x in layer.parameters()} == {FULL}


def test_master_gradients_add_up_in_float32():
    layer = amp.decorate(nn.Linear(1, 1), level="O2", master_grad=True)
    for value in 4096, 1, 1:
        layer(paddle.full([1, 1], value, "float16")).backward()
    assert (layer.weight.grad.dtype, layer.weight.grad.item()) == (FULL, 4098)


def test_scaler_skips_shrinks_and_grows():
    w = leaf(1)
    start, opt = w.item(), paddle.optimizer.SGD(1.0, [w])
    scaler, scales = amp.GradScaler(init_loss_scaling=2.0**17, incr_every_n_steps=2), []
    for _ in range(5):
        with amp.auto_cast():
            loss = w @ paddle.ones([1])
        scaler.scale(loss).backward()
        scaler.step(opt)
        with pytest.raises(RuntimeError, match="already"):
            scaler.step(opt)
        scaler.update()
        opt.clear_grad()
        scales.append(np.log2(scaler.state_dict()["scale"].item()))
    assert scales == [16, 15, 15, 16, 15]
    assert w.item() == pytest.approx(start - 2)
    twin = amp.GradScaler()
    twin.load_state_dict(scaler.state_dict())
    assert twin.state_dict() == scaler.state_dict()
    with amp.auto_cast(dtype="bfloat16"), pytest.warns(UserWarning, match="bfloat16"):
        assert twin.scale(loss) is loss


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_model_trains_and_saves_its_scale(level, tmp_path):
    def prepared(scale):
        model = paddle.Model(nn.Linear(4, 2))
        opt = paddle.optimizer.Adam(0.1, parameters=model.parameters())
        model.prepare(
            opt, nn.CrossEntropyLoss(), None, {"level": level, "init_loss_scaling": scale}
        )
        return model

    model, x, label = prepared(8.0), paddle.eye(4), paddle.arange(4) % 2
    losses = [model.train_batch(x, label)[0].item() for _ in range(20)]
    assert model.eval_batch(x, label)[0].item() < losses[0] / 4
    model.save(str(tmp_path / "m"))
    (twin := prepared(1.0)).load(str(tmp_path / "m"), reset_optimizer=True)
    assert twin._scaler.get_init_loss_scaling() == 8


def test_check_numerics(capsys):
    x = paddle.to_tensor([1, 0, np.nan, np.inf, 3])
    counts, values = debugging.check_numerics(x, "a", "b", debugging.DebugMode.CHECK_NAN_INF)
    assert counts.tolist() == [1, 1, 1]
    np.testing.assert_equal(values.numpy(), [np.inf, 0, np.nan])
    assert "op=a, tensor=b, dtype=fp32], numel=5, num_nan=1" in capsys.readouterr().out
    with pytest.raises(RuntimeError, match="num_inf=1"):
        debugging.check_numerics(x, "a", "b")


def test_checker_finds_a_gradient_and_skips_listed_ops():
    debugging.enable_tensor_checker(debugging.TensorCheckerConfig(True, skipped_op_list=["log"]))
    x = paddle.zeros([1]).requires_grad_()
    assert x.log().item() == -np.inf
    with pytest.raises(RuntimeError, match="op=sqrt_grad"):
        x.sqrt().backward()


def test_logs_are_compared(tmp_path):
    x, folders = paddle.full([1, 1], 300.0), [str(tmp_path / name) for name in "ab"]
    for mixed, folder in enumerate(folders):
        config = debugging.TensorCheckerConfig(True, debugging.DebugMode.CHECK_ALL, folder)
        debugging.enable_tensor_checker(config)
        with amp.auto_cast(mixed):
            x @ x
    debugging.compare_accuracy(*folders, str(tmp_path / "out.csv"))
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (row["op"], float(row["max"]), row["another_num_inf"]) == ("matmul", 90000, "1")


def test_layer_check_covers_forward_and_backward_only():
    class Root(nn.Layer):
        forward = debugging.check_layer_numerics(lambda self, x: x.sqrt())

    with pytest.raises(RuntimeError, match="NAN"):
        Root()(-paddle.ones([1]))
    with pytest.raises(RuntimeError, match="gradient of sqrt"):
        Root()(paddle.zeros([1])).backward()
    x = paddle.zeros([1]).requires_grad_()
    Root()(x.sqrt() + 1).backward()
    assert x.grad.item() == np.inf


def test_operator_stats(capsys):
    x = leaf(2, 2)
    with debugging.collect_operator_stats(), amp.auto_cast():
        x @ x + x
    rows = [line.replace("|", "").split() for line in capsys.readouterr().out.splitlines()[2:4]]
    assert rows == [["elementwise_add", *"0010"], ["matmul_v2", *"1000"]]


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_a_static_program_scales_its_loss_as_eager_code_does(level):
    data = [np.full([2, 3], value, "float32") for value in (1, 1e5, 2)]

    def start():
        layer = nn.Linear(3, 1, paddle.ParamAttr(initializer=nn.initializer.Constant(0.5)))
        optimizer = paddle.optimizer.SGD(0.125, layer.parameters())
        return *amp.decorate(layer, optimizer, level), amp.GradScaler(init_loss_scaling=64)

    def scaled_loss(x):
        with amp.auto_cast(level=level):
            return scaler.scale(layer(x).astype("float32").mean())

    layer, optimizer, scaler = start()
    for x in data:
        (loss := scaled_loss(paddle.to_tensor(x))).backward()
        scaler.minimize(optimizer, loss)
        optimizer.clear_grad()
    wanted = layer.weight.numpy()
    paddle.enable_static()
    try:
        with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
            layer, optimizer, scaler = start()
            scaler.minimize(optimizer, scaled_loss(paddle.static.data("x", [None, 3])))
            with pytest.raises(RuntimeError, match="must come before"):
                amp.decorate(layer, level="O2")
            for x in data:
                paddle.static.Executor().run(feed={"x": x})
    finally:
        paddle.disable_static()
    np.testing.assert_array_equal(layer.weight.numpy(), wanted, strict=True)
    assert (wanted.tolist(), scaler.state_dict()["scale"].item()) == ([[0.125]] * 3, 32)


def test_fleets_wrappers_gather_gradients_in_float32():
    from proa.distributed.fleet.utils import mix_precision_utils as mixed

    layer = paddle.nn.Linear(1, 1, bias_attr=False).to(dtype="bfloat16")
    mixed.MixPrecisionLayer(layer, "bfloat16")
    optimizer = mixed.MixPrecisionOptimizer(paddle.optimizer.SGD(1.0, layer.parameters()))
    for value in 256, 1:
        layer(paddle.full([1], value, "bfloat16")).backward()
    assert layer.weight.grad.item() == 257
    optimizer.step()
    assert layer.weight.item() < -250

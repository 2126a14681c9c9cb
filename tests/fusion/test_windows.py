"""What windows promise, packed parameters, and the flags for debugging."""

import os
import subprocess
import sys
import threading
import traceback

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import nn

pytestmark = pytest.mark.usefixtures("fusion")


class Calls(nn.Layer):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def count(name):
    return paddle._core.counts()[name]


def kernels(function, *arguments):
    function(*arguments)
    before = count("kernels")
    function(*arguments)
    return count("kernels") - before


def run_python(code, **environment):
    command = [sys.executable, "-c", "import proa as paddle\n" + code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("heads", [1, 3])
def test_a_cache_grows_from_a_pending_result(heads):
    def grow(cache):
        for step in range(4):
            cache = paddle.concat([cache, (added + step).exp()], 2)
        return cache

    x, added = paddle.rand([1, heads, 64, 32]), paddle.rand([1, heads, 1, 32])
    np.testing.assert_array_equal(Calls(grow)(x).numpy(), grow(x).numpy())


def test_elementwise_calls_share_the_kernel_of_a_product():
    x, layer = paddle.randn([40, 30]), nn.Sequential(nn.Linear(30, 30), nn.GELU())
    residual = Calls(lambda x: layer(x) * x + x)
    # On an accelerator the product has a kernel to itself.
    apart = not x.place.is_cpu_place()
    with paddle.no_grad():
        assert kernels(residual, x) == 1 + apart
        paddle.set_flags({"FLAGS_fusion": 0})
        assert kernels(residual, x) == 4 + apart


@pytest.mark.parametrize("mode", [0, 2])
def test_an_activation_does_not_keep_the_result_of_a_norm(mode):
    paddle.set_flags({"FLAGS_fusion": mode})
    x, norm = paddle.randn([16, 16, 16, 16]), nn.BatchNorm2D(16)
    x.stop_gradient = False

    def run(between):
        paddle._core.device_of(x).empty_pool()  # An idle block may be twice as large as asked for.
        before = count("live_bytes")
        y = Calls(lambda: F.hardswish(between(norm(x))))()
        kept = (count("live_bytes") - before) // (4 * x.size)
        (first,) = paddle.grad(y, x, create_graph=True)
        return kept, first, *paddle.grad(first.square().sum(), [x, norm.weight, norm.bias])

    def overwritten(y):
        with paddle.no_grad():
            y.set_value(y * 2)
        return y

    remade, kept = run(lambda y: y), run(paddle.clone)
    assert remade[0] < kept[0]
    assert all(map(paddle.equal_all, remade[1:], kept[1:]))
    assert paddle.equal_all(run(overwritten)[1], run(lambda y: overwritten(y.clone()))[1])


def test_backward_is_a_window():
    x = paddle.randn([40, 30])
    x.stop_gradient = False
    y = x.tanh().sin().exp()
    assert kernels(lambda: paddle.grad(y, x, retain_graph=True)) == 1


def test_a_chain_is_compiled_only_once_it_has_repaid_that():
    paddle.set_flags({"FLAGS_fusion": 1})
    x, layer = paddle.randn([256, 256]), Calls(lambda x: x.cos().atan().sinh())
    assert kernels(layer, x) == 3
    assert any(kernels(layer, x) == 1 for _ in range(5000))


def test_layers_of_one_shape_share_the_cost_of_fusing():
    paddle.set_flags({"FLAGS_fusion": 1})
    layers = [nn.Sequential(nn.Linear(384, 384), nn.Softsign()) for _ in range(24)]
    model, x = nn.Sequential(*layers), paddle.randn([256, 384])
    with paddle.no_grad():
        for _ in range(12):
            model(x)
        assert kernels(model, x) == 24 or not x.place.is_cpu_place()


def test_nothing_is_pending_after_a_return_or_an_exception():
    kept = []

    def body(x):
        kept.append(x * 2 + 1)
        assert count("pending") == 1
        raise KeyError("midway")

    with pytest.raises(KeyError):
        Calls(body)(paddle.ones([4]))
    assert count("pending") == 0
    assert kept[0].tolist() == [3] * 4


def test_an_error_names_the_op_and_is_raised_at_its_line():
    def body(ids):
        rows = F.embedding(ids * 2 + 1, paddle.ones([5, 3]))
        return rows + 1

    with pytest.raises((ValueError, IndexError), match="embedding") as caught:
        Calls(body)(paddle.to_tensor([1, 4]))
    assert "F.embedding" in traceback.extract_tb(caught.tb)[-1].line


@pytest.mark.cpu_only("it limits the host's memory")
def test_results_that_got_no_memory_raise_when_read():
    done = run_python(
        """
import resource
x, kept = paddle.ones([10000, 1]), []
def body():
    kept.append((x + x.T).exp())
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (200 << 20), -1))
for action in (lambda: paddle._core.in_window(body, (), {}), lambda: kept[0][0, 0].item()):
    try:
        action()
    except (MemoryError, RuntimeError) as error:
        print(repr(error))
print(paddle._core.counts()["pending"], (x + 1).sum().item())
"""
    )
    first, second, third = done.stdout.splitlines()
    assert first.startswith("MemoryError('add, exp: out of memory")
    assert "has no value" in second
    assert third == "0 20000.0"


def test_memory_stays_flat_while_sizes_and_paths_change(variants):
    rng, linear = np.random.default_rng(0), nn.Linear(16, 16)

    def body(x):
        for choice in rng.integers(3, size=2):
            x = [F.relu, paddle.tanh, linear][choice](x)
        return x

    def live_after(steps):
        for _ in range(steps):
            Calls(body)(paddle.ones([int(rng.integers(2, 900)), 16])).sum().backward()
        return (count("live_bytes"), count("traces")), count("compiles")

    (early, compiles), (late, more_compiles) = live_after(200), live_after(600)
    assert early == late
    assert more_compiles <= compiles + variants


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_read_what_another_thread_has_pending():
    x, latest, stop = paddle.ones([300, 300]), [paddle.full([300, 300], 601.0)], threading.Event()

    def body():
        latest[0] = x @ x * 2 + 1

    def produce():
        while not stop.is_set():
            Calls(body)()
            paddle.device.synchronize()

    Calls(body)()
    producer = threading.Thread(target=produce)
    producer.start()
    try:
        for _ in range(10):
            assert (latest[0].numpy() == 601).all() and (latest[0] - 1).min().item() == 600
            if not x.place.is_cpu_place():
                continue
            if (child := os.fork()) == 0:
                os._exit(int(latest[0][0, 0].item() != 601))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        producer.join()


@pytest.mark.cpu_only("only the CPU packs parameters")
@pytest.mark.parametrize(
    ("make", "shape"),
    [(lambda: nn.Linear(200, 200), [9, 200]), (lambda: nn.Conv2D(64, 64, 3), [2, 64, 20, 20])],
)
def test_a_packed_parameter_follows_every_write(make, shape):
    layer, x = make(), paddle.randn(shape)
    weight, optimizer = layer.weight, paddle.optimizer.SGD(1e-4, layer.parameters())
    for write in (
        lambda: None,
        lambda: (layer(x).sum().backward(), optimizer.step()),
        lambda: weight.set_value(weight * 2),
        lambda: weight.detach()[3].zero_(),
        lambda: weight.detach().scale_(-1),
        lambda: np.from_dlpack(weight.detach()).fill(0.01),
    ):
        write()
        with paddle.no_grad():
            first, second = layer(x), layer(x)
        assert paddle.equal_all(first, second)
        np.testing.assert_allclose(first, layer(x).numpy(), atol=2e-3, rtol=1e-3)


@paddle.no_grad()
def test_a_pending_product_keeps_the_weight_that_it_was_given():
    layer, x = nn.Linear(200, 200), paddle.randn([9, 200])
    expected = layer(x)

    def body():
        before = layer(x)
        layer.weight.set_value(paddle.zeros([200, 200]))
        return before, layer(x)

    before, after = Calls(body)()
    assert paddle.equal_all(before, expected)
    assert not after.numpy().any()


def test_the_flags_come_from_the_environment():
    done = run_python(
        "print(*paddle.get_flags(['FLAGS_fusion', 'FLAGS_check_nan_inf']).values())\n"
        "paddle.set_flags({'FLAGS_check_nan_inf': False})\n"
        "paddle.nn.Sequential(paddle.nn.Linear(4, 4), paddle.nn.ReLU())(paddle.ones([4, 4]))",
        FLAGS_fusion="2",
        FLAGS_check_nan_inf="true",
        PROA_LOG_FUSION="1",
    )
    assert done.stdout == "2 True\n"
    assert "linear, relu" in done.stderr
    with pytest.raises(ValueError, match=r"FLAGS_fusion must be .* got 3"):
        paddle.set_flags({"FLAGS_fusion": 3})


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_number_check_names_the_first_op_and_its_line(dtype):
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    x = paddle.to_tensor([0.0, 1.0], dtype, stop_gradient=False)
    layer, line = Calls(lambda x: (x - 1).log().exp()), sys._getframe().f_lineno
    with pytest.raises(RuntimeError, match=rf"^log: .*num_nan=1, num_inf=1.*windows.py:{line}$"):
        layer(x)
    root, line = x.sqrt(), sys._getframe().f_lineno
    with pytest.raises(RuntimeError, match=rf"^the gradient of sqrt: .*windows.py:{line}$"):
        (root * 2).sum().backward()
    with pytest.raises(RuntimeError, match=r"^reciprocal_: "):
        x.detach().reciprocal_()


def test_the_number_check_lets_masks_through():
    paddle.set_flags({"FLAGS_check_nan_inf": True})
    x = paddle.randn([2, 3, 8])
    mask = paddle.full([3, 3], -np.inf).triu(1)
    nn.MultiHeadAttention(8, 2)(x, attn_mask=mask).sum().backward()
    assert F.softmax(x.masked_fill(x == x.min(), -np.inf)).min() == 0
    assert "nan" in str(paddle.to_tensor(np.full([300, 300], np.nan), "float32").T)

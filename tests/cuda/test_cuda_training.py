"""proa gives the CPU's numbers through the CUDA plugin, on a GPU or under `scripts/cuda fake`."""

import contextlib

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import nn

pytestmark = pytest.mark.skipif(not proa.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(autouse=True)
def cpu_by_default():
    with proa.device.device_guard("cpu"):
        yield


def losses(device, stream=None):
    """The second convolution and the first product are large enough for the libraries."""
    proa.seed(0)
    model = nn.Sequential(
        nn.Conv2D(3, 16, 3, padding=1),
        nn.BatchNorm2D(16),
        nn.Tanh(),
        nn.Conv2D(16, 16, 3, padding=1),
        nn.AvgPool2D(2),
        nn.Flatten(),
        nn.Linear(256, 40),
        nn.LayerNorm(40),
    )
    x, labels = proa.randn([8, 3, 8, 8]), proa.randint(0, 40, [8])
    with proa.device.stream_guard(stream) if stream else contextlib.nullcontext():
        model, x, labels = model.to(device), x.to(device), labels.to(device)
        optimizer = proa.optimizer.Momentum(0.002, parameters=model.parameters())
        found = []
        for _ in range(10):  # enough for its plans to be recorded and replayed
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            found.append(loss.detach())
        return [loss.item() for loss in found]


@pytest.mark.parametrize("has_stream", [False, True])
def test_training(has_stream):
    stream = proa.device.Stream("gpu:0") if has_stream else None
    np.testing.assert_allclose(losses("gpu:0", stream), losses("cpu"), rtol=2e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_halves_round_as_on_the_cpu(dtype):
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, "uint32")
    bits[::2] &= 0xFFFFF000  # ties
    x = proa.to_tensor(bits.view("float32"))
    on_gpu, on_cpu = (t.astype(dtype).astype("float32").numpy() for t in (x.cuda(), x))
    np.testing.assert_array_equal(on_gpu, on_cpu)


def test_arithmetic_is_not_fused_or_flushed():
    a, b, c = (proa.to_tensor(v) for v in np.random.default_rng(0).random((3, 999), "float32"))
    work = proa.jit.to_static(lambda a, b, c: ((a * b + c).sqrt() / a) * 1e-40)
    np.testing.assert_array_equal(work(a.cuda(), b.cuda(), c.cuda()).numpy(), work(a, b, c).numpy())


def test_products_and_transforms_of_views():
    x = proa.to_tensor(np.random.default_rng(0).standard_normal((2, 65, 67), "float32"))
    for work in (lambda x: x[:, 1:, 1:] @ x[0, :, 1:].T, lambda x: proa.fft.fft(x[0, 1:])):
        np.testing.assert_allclose(work(x.cuda()).numpy(), work(x).numpy(), atol=1e-3)


def test_the_libraries_take_bfloat16():
    random = np.random.default_rng(0)
    x, w = (
        proa.to_tensor(random.integers(-1, 2, shape)).astype("bfloat16")
        for shape in ([2, 16, 16, 16], [16, 16, 3, 3])
    )
    for work in (lambda x, w: F.conv2d(x, w, padding=1), lambda x, w: x.flatten(1, 2) @ x[0, 0]):
        exact = work(x.astype("float32"), w.astype("float32")).round()
        assert (work(x.cuda(), w.cuda()).cpu().astype("float32") == exact).all()


def test_a_new_tensor_is_ready_for_every_stream():
    for _ in range(2):
        x = proa.to_tensor([1.0, 2.0], place="gpu:0")
        with proa.device.stream_guard(proa.device.Stream("gpu:0")):
            assert x.tolist() == [1, 2]


def test_running_out_of_memory_raises_and_work_goes_on():
    total = proa.device.cuda.get_device_properties(0).total_memory
    one = proa.ones([1]).cuda()
    with pytest.raises(MemoryError, match="gpu:0"):
        (one.expand([total // 4 + 1]) + 1)[0].item()
    assert (one + 1).item() == 2

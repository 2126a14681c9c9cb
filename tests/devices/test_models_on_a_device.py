"""Layers, optimizers, loaders, checkpoints and programs on an accelerator, against the CPU."""

import copy
import ctypes

import numpy as np
import pytest
from accelerator import build_plugin, library_of
from accelerator import place as place
from numpy.testing import assert_allclose, assert_array_equal

import proa as paddle
from proa import nn

CPU = paddle.CPUPlace()
X = np.linspace(-1, 1, 12, dtype="float32").reshape(4, 3)


def places(tensors):
    return {x.place for x in tensors}


def trainee():
    paddle.seed(0)
    with paddle.utils.unique_name.guard():
        net = nn.Linear(3, 3)
    clip = nn.ClipGradByGlobalNorm(0.5)
    return net, paddle.optimizer.AdamW(0.1, parameters=net.parameters(), grad_clip=clip)


def step(net, optimizer):
    net(paddle.to_tensor(X, place=net.weight.place)).square().mean().backward()
    optimizer.step()
    optimizer.clear_grad()


def weight_after(steps):
    net, optimizer = trainee()
    for _ in range(steps):
        step(net, optimizer)
    return net.weight


def test_a_layer_moves_with_its_gradients_and_buffers(place):
    net = nn.BatchNorm1D(3)
    weight = net.weight
    net(paddle.to_tensor(X)).sum().backward()
    gradient = net.bias.grad.numpy()
    assert net.to(place) is net and net.weight is weight and not weight.stop_gradient
    assert places([*net.state_dict().values(), net.bias.grad]) == {place}
    assert_array_equal(net.bias.grad, gradient)
    assert places(copy.deepcopy(net).parameters()) == {place}
    assert places(net.cpu().parameters()) == {CPU}
    for kind, sizes in [(nn.LayerNorm, [3]), (nn.Conv1D, [1, 3, 1]), (nn.Embedding, [1, 3])]:
        assert places(kind(*sizes, device=place).parameters()) == {place}


def test_an_optimizers_state_follows_its_parameters(place):
    net, optimizer = trainee()
    for where in (place, CPU, place):
        net.to(where)
        step(net, optimizer)
        assert places(optimizer.state_dict().values()) == {where}
    assert_allclose(net.weight, weight_after(3), atol=1e-5)


# Another plugin's table, with its copies to and from the host counted.
COUNTING = """
#include <dlfcn.h>
#include "proa/device_plugin.h"
int copies;
static ProaPlugin real, table;
static ProaStatus up(ProaDevice* d, ProaStream* s, ProaAddress to, const void* from, int64_t n) {
  return ++copies, real.upload(d, s, to, from, n);
}
static ProaStatus down(ProaDevice* d, ProaStream* s, void* to, ProaAddress from, int64_t n) {
  return ++copies, real.download(d, s, to, from, n);
}
const ProaPlugin* proa_device_plugin(void) {
  const ProaPlugin* (*entry)(void) = dlsym(dlopen("LIBRARY", RTLD_NOW), "proa_device_plugin");
  table = real = *entry();
  table.upload = up, table.download = down;
  return &table;
}
"""


def test_a_training_step_copies_only_its_batch_and_backwards_first_gradient(
    place, tmp_path, monkeypatch
):
    library = build_plugin(tmp_path, "counting", COUNTING.replace("LIBRARY", library_of(place)))
    copies = ctypes.c_int.in_dll(ctypes.CDLL(library), "copies")
    monkeypatch.setenv("PROA_PLUGIN_PATH", str(tmp_path))
    net, optimizer = trainee()
    step(net.to("counting"), optimizer)
    before = copies.value
    step(net, optimizer)
    assert copies.value == before + 2


def test_checkpoints_move_between_devices(place, tmp_path):
    for first, second in [(place, CPU), (CPU, place)]:
        paddle.set_device(first)
        net, optimizer = trainee()
        step(net, optimizer)
        paddle.save({"net": net.state_dict(), "optimizer": optimizer.state_dict()}, tmp_path / "a")
        paddle.set_device(second)
        net, optimizer = trainee()
        saved = paddle.load(tmp_path / "a")
        net.set_state_dict(saved["net"])
        optimizer.set_state_dict(saved["optimizer"])
        step(net, optimizer)
        assert places([*saved["net"].values(), *optimizer.state_dict().values()]) == {second}
        assert_allclose(net.weight, weight_after(2), atol=1e-5)


def test_layers_make_their_tensors_beside_the_input(place):
    paddle.set_device(place)
    x, lengths = paddle.to_tensor(X[None], place=CPU), paddle.to_tensor([2], place=CPU)
    with paddle.device.device_guard(CPU):
        layers = nn.LSTM(3, 2), nn.RNN(nn.GRUCell(3, 2))
        attention = nn.MultiHeadAttention(3, 1)
    results = [layer(x, sequence_length=lengths) for layer in layers], attention.gen_cache(x)
    assert places(paddle.utils.flatten(results)) == {CPU}


@pytest.mark.parametrize("workers", [0, 2])
def test_batches_arrive_on_the_device(place, workers):
    class Rows(paddle.io.Dataset):
        def __len__(self):
            return len(X)

        def __getitem__(self, row):
            assert not workers or paddle.get_device() == "cpu"
            return X[row], paddle.to_tensor(row)

    for default, given, expected in [(CPU, place, place), (place, None, place), (place, CPU, CPU)]:
        paddle.set_device(default)
        batches = list(paddle.io.DataLoader(Rows(), None, given, batch_size=2, num_workers=workers))
        assert places(paddle.utils.flatten(batches)) == {expected}
        assert_array_equal(np.concatenate([rows for rows, _ in batches]), X)


def test_an_executor_runs_on_its_place(place):
    def train(default, where):
        paddle.set_device(default)
        paddle.seed(0)
        paddle.enable_static()
        try:
            with paddle.static.program_guard(paddle.static.Program(), paddle.static.Program()):
                net = nn.Linear(3, 3)
                loss = net(paddle.static.data("x", [None, 3])).square().mean()
                paddle.optimizer.SGD(0.1).minimize(loss)
                fetches, executor = [loss, paddle.ones([1])], paddle.static.Executor(where)
                executor.run(paddle.static.default_startup_program())
                for _ in range(2):
                    results = executor.run(None, {"x": X}, fetches, return_numpy=False)
        finally:
            paddle.disable_static()
        assert {net.weight.place, *(x._place() for x in results)} == {where}
        return np.array(results[0])

    assert_allclose(train(CPU, place), train(place, CPU), atol=1e-5)


class Writer(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 3)

    def forward(self, x):
        rows = paddle.zeros([2, 3], device=x.place)
        rows[0] = self.linear(x.to(self.linear.weight.place))[0]
        return rows + paddle.to_tensor([1.0, 2.0, 3.0], place=x.place)


def test_to_static_and_saved_models(place, tmp_path):
    net, x = Writer(), paddle.to_tensor(X)
    expected = net(x).numpy()
    static = paddle.jit.to_static(net, full_graph=True)
    for where in (CPU, place):
        result = static.to(where)(x.to(where))
        result.sum().backward()
        assert places([result, net.linear.weight.grad]) == {where}
        assert_allclose(result, expected, atol=1e-5)
    paddle.jit.save(static, str(tmp_path / "m"))
    for where in (CPU, place):
        paddle.set_device(where)
        loaded = paddle.jit.load(str(tmp_path / "m"))
        result = loaded(x.to(where))
        assert places([result, *loaded.parameters()]) == {where}
        assert_allclose(result, expected, atol=1e-5)

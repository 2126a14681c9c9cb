"""Recurrent networks, against a NumPy loop over each sequence alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.special import expit

import proa as paddle
from proa import nn
from proa.utils import flatten


def step(cell, x, states):
    w = {name: each.numpy() for name, each in cell.named_parameters()}
    a, b = w["weight_ih"] @ x + w["bias_ih"], w["weight_hh"] @ states[0] + w["bias_hh"]
    if isinstance(cell, nn.SimpleRNNCell):
        return [np.tanh(a + b) if cell.activation == "tanh" else np.maximum(a + b, 0)]
    if isinstance(cell, nn.GRUCell):
        reset, update, _ = np.split(expit(a + b), 3)
        candidate = np.tanh(np.split(a, 3)[2] + reset * np.split(b, 3)[2])
        return [update * states[0] + (1 - update) * candidate]
    i, f, g, o = np.split(a + b, 4)
    c = expit(f) * states[1] + expit(i) * np.tanh(g)
    return [expit(o) * np.tanh(c) @ w.get("weight_ho", np.eye(len(c))), c]


def run(net, sequence, initial):
    """The outputs and last states of one sequence. `initial` has a stack for each kind of state."""
    finals = []
    for level in net:
        halves = []
        for cell, way in zip(level.children(), (1, -1), strict=False):
            states, outputs = [each[len(finals)] for each in initial], []
            for x in sequence[::way]:
                states = step(cell, x, states)
                outputs.append(states[0])
            halves.append(np.reshape(outputs[::way], (len(sequence), len(states[0]))))
            finals.append(states)
        sequence = np.concatenate(halves, 1)
    return sequence, [np.stack(each) for each in zip(*finals, strict=True)]


KINDS = [
    (nn.SimpleRNN, {}),
    (nn.SimpleRNN, {"activation": "relu"}),
    (nn.GRU, {}),
    (nn.LSTM, {}),
    (nn.LSTM, {"proj_size": 2}),
]


@pytest.mark.parametrize(("kind", "settings"), KINDS)
@pytest.mark.parametrize(
    ("direction", "time_major", "lengths"),
    [("forward", False, None), ("bidirect", False, [4, 2, 0]), ("bidirect", True, [1, 4, 3])],
)
def test_values(kind, settings, direction, time_major, lengths):
    net = kind(5, 6, 2, direction, time_major, **settings)
    x = paddle.randn([3, 4, 5])
    sizes = [settings.get("proj_size", 6), 6][: net.state_components]
    initial = [paddle.randn([2 * net.num_directions, 3, size]) for size in sizes]
    outputs, states = net(
        x.transpose([1, 0, 2]) if time_major else x,
        initial if kind is nn.LSTM else initial[0],
        lengths and paddle.to_tensor(lengths, "int32"),
    )
    outputs = outputs.numpy().swapaxes(0, 1) if time_major else outputs.numpy()
    for i, length in enumerate(lengths or [4] * 3):
        expected, finals = run(net, x.numpy()[i, :length], [each.numpy()[:, i] for each in initial])
        np.testing.assert_allclose(outputs[i, :length], expected, atol=1e-5)
        assert not outputs[i, length:].any()
        for state, final in zip(flatten(states), finals, strict=True):
            np.testing.assert_allclose(state.numpy()[:, i], final, atol=1e-5)


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM])
def test_gradients_match_differences(kind):
    net = kind(2, 3, direction="bidirect").double()
    x, lengths = paddle.randn([2, 3, 2], "float64"), paddle.to_tensor([3, 2])
    x.stop_gradient = False

    def loss():
        return sum(each.sin().sum() for each in flatten(net(x, sequence_length=lengths)))

    before = loss()
    before.backward()
    expected = 0
    for each in [x, *net.parameters()]:
        nudge = 1e-7 * paddle.randn_like(each)
        expected += (each.grad * nudge).sum().item()
        each.set_value(each + nudge)
    assert (loss() - before).item() == pytest.approx(expected, rel=1e-4)


def test_each_weight_has_two_keys():
    net = nn.LSTM(2, 3, 2, "bidirect", proj_size=2)
    state = net.state_dict()
    assert state["bias_hh_l1_reverse"] is state["1.cell_bw.bias_hh"]
    assert state["weight_hh_l1"].name == "lstm_cell_2.w_1"
    assert (len(state), len(net.parameters())) == (36, 20)


def test_no_steps_leave_the_states_as_they_were():
    initial = paddle.randn([1, 2, 3])
    outputs, state = nn.GRU(4, 3)(paddle.zeros([2, 0, 4]), initial)
    assert outputs.shape == [2, 0, 3] and state.tolist() == initial.tolist()


def test_dropout_acts_between_layers_while_training():
    net, x = nn.GRU(2, 3, 2, dropout=1.0), paddle.randn([1, 4, 2])
    assert net(x)[0].tolist() == net(-x)[0].tolist()
    assert net.eval()(x)[0].tolist() != net(-x)[0].tolist()


def test_a_custom_cell_may_nest_its_inputs_and_states():
    class Summer(nn.RNNCellBase):
        state_shape = ((1,), [(1,)])

        def forward(self, inputs, states, factor):
            total = states[0] + factor * inputs["x"]
            return {"total": total}, (total, [states[1][0] + 1])

    x = paddle.to_tensor([[[1.0], [2.0], [4.0]]])
    rnn = nn.RNN(Summer(), is_reverse=True)
    outputs, (total, [count]) = rnn({"x": x}, sequence_length=paddle.to_tensor([2]), factor=10)
    assert outputs["total"].flatten().tolist()[:2] == [30, 20]
    assert (total.item(), count.item()) == (30, 2)


def test_hooks_on_a_cell_see_every_step():
    rnn, x, calls = nn.RNN(nn.GRUCell(2, 3)), paddle.randn([2, 4, 2]), []
    plain = rnn(x)[0]
    rnn.cell.register_forward_pre_hook(lambda cell, inputs: calls.append(inputs[0].shape))
    np.testing.assert_allclose(rnn(x)[0].numpy(), plain.numpy(), atol=1e-6)
    assert calls == [[2, 2]] * 4


def test_a_new_length_or_batch_compiles_nothing():
    net = nn.LSTM(4, 8)

    def compiles_after(*sizes):
        net(paddle.randn([*sizes, 4]))[0].sum().backward()
        return paddle._core.counts()["compiles"]

    compiles_after(3, 5)
    assert compiles_after(3, 5) == compiles_after(6, 9)


def test_bad_shapes_are_named():
    net, x = nn.LSTM(2, 3), paddle.ones([1, 4, 2])
    with pytest.raises(ValueError, match="LSTM: initial_states must be 2 of shape"):
        net(x, paddle.ones([1, 1, 3]))
    with pytest.raises(ValueError, match="2 features"):
        net(paddle.ones([1, 4, 5]))
    with pytest.raises(ValueError, match="sequence_length"):
        net(x, sequence_length=paddle.to_tensor([1, 2]))


def test_a_sequence_takes_as_many_kernels_whatever_its_length():
    net = nn.GRU(4, 8)

    def kernels(steps):
        x, before = paddle.randn([2, steps, 4]), paddle._core.counts()["kernels"]
        net(x)[0].sum().backward()
        net.clear_gradients()
        return paddle._core.counts()["kernels"] - before

    assert kernels(3) == kernels(300)


def test_threads_share_a_plan_but_not_their_weights():
    nets, x = [nn.LSTM(8, 64) for _ in range(3)], paddle.randn([5, 200, 8])
    alone = [net(x)[0].numpy() for net in nets]
    with ThreadPoolExecutor(3) as pool:
        together = pool.map(lambda net: net(x)[0].numpy(), nets * 10)
    for got, expected in zip(together, alone * 10, strict=True):
        np.testing.assert_array_equal(got, expected)
    assert not np.array_equal(alone[0], alone[1])


@pytest.mark.parametrize("is_reverse", [False, True])
def test_a_standard_cell_in_an_rnn_is_as_if_called_for_each_step(is_reverse):
    rnn, x = nn.RNN(nn.LSTMCell(3, 4), is_reverse), paddle.randn([2, 5, 3])
    stepwise = rnn(x, sequence_length=paddle.to_tensor([5, 5]))
    for got, expected in zip(flatten(rnn(x)), flatten(stepwise), strict=True):
        np.testing.assert_allclose(got.numpy(), expected.numpy(), atol=1e-6)

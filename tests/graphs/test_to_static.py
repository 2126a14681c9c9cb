"""to_static(full_graph=True) against the same Python run eagerly."""

import copy
import dataclasses
import importlib.util
import random

import numpy as np
import pytest

import proa as paddle
from proa import nn
from proa.static import InputSpec

ROWS = [InputSpec([None, 3])]
FUNCTIONS = []


def compared(function):
    FUNCTIONS.append(function)
    return function


def full(function, input_spec=ROWS):
    return paddle.jit.to_static(function, input_spec, full_graph=True)


def sample(seed, rows, grad=False):
    data = np.random.default_rng(seed).standard_normal((rows, 3)).astype("float32")
    return paddle.to_tensor(data, stop_gradient=not grad)


def assert_same(got, want):
    for a, b in zip(paddle.utils.flatten(got), paddle.utils.flatten(want), strict=True):
        np.testing.assert_allclose(np.asarray(a), np.asarray(b), rtol=1e-5, atol=1e-6, strict=False)
        assert np.shape(a) == np.shape(b)


@compared
def nested_branches(x):
    if x.sum() > 0:
        y = x * 2
    elif x.shape[0] > 2 and not x.max() > 2 or x.min() < -9:  # noqa: RUF021
        y, only_here = x + 1, 3
        y = y * only_here
    else:
        y = x[:1]
    return y, 1 if x.mean() > 0 else 2.5


@compared
def early_returns(x):
    if x.sum() > 1:
        return x, {"kind": 0}
    for row in x:
        if row.sum() > 0:
            return row.unsqueeze(0), {"kind": 1}
    return -x, {"kind": 2}


@compared
def breaks_and_continues(x):
    total, turns = 0, 0
    for i in range(x.shape[0]):
        if x[i, 0] < 0:
            continue
        if x[i, 1] > 1:
            break
        total += x[i].sum()
    else:
        turns = -1
    for _ in range(50):
        x = x * 2
        if x.abs().sum() > 40:
            break
    return total + x, turns


@compared
def endless_loop(x):
    while True:
        x = x * 3
        if x.abs().sum() > 50:
            return x


@compared
def growing_tensor(x):
    y = x[:1]
    while len(y) < 2 * len(x):
        y = paddle.concat([y, y[-1:] + y.shape[0]])
    return y


@compared
def growing_list(x):
    rows = []
    for number, (a, b) in enumerate(zip(x, reversed(x), strict=True)):
        rows.append(a * b + number)
    if len(rows) > 2:
        rows.pop(0)
    return paddle.stack(rows), paddle.concat(rows[-2:]), rows[-1]


@compared
def python_loop_with_a_break(x):
    for factor in (2, 3, 5):
        if x.abs().sum() > 9:
            break
        x = x * factor
    return x


@compared
def numbers_from_sizes(x):
    rows = x.shape[0]
    half = max(int(rows * 0.5), 1)
    return x[:half] / float(rows), paddle.to_tensor([rows, 7]), paddle.topk(x, half, axis=0)[0]


@compared
def writes_in_place(x):
    y = paddle.to_tensor([[1.0, 2.0, 3.0]])
    y[0].add_(x.sum(0))
    y[:, 1] *= 2
    state = {"y": y}
    if x.sum() > 0:
        state["y"] = y.reshape_([3]).unsqueeze(0) * 2
    return state["y"]


def halved_until_small(x):
    while x.abs().max() > 0.5:
        x = x / 2
    return x


@compared
def helpers_and_closures(x):
    count = 0

    def step(y):
        nonlocal count
        count += 1
        return halved_until_small(y) if y.sum() > 0 else y

    with paddle.no_grad():
        fixed = x * 2
    return [step(x * k) for k in (1, -1)], count, x * fixed * x.detach()


class Doubling(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2


@compared
def own_gradients(x):
    y = Doubling.apply(x)
    y.register_hook(lambda gradient: gradient + 1)
    return y * paddle.grad((y**3).sum(), y, create_graph=True)[0]


def outputs_and_gradient(function, x):
    outputs = function(x)
    floats = [y for y in paddle.utils.flatten(outputs) if paddle.is_tensor(y)]
    sum(y.astype("float32").sum() for y in floats).backward()
    return outputs, x.grad if x.grad is not None else 0 * x


@pytest.mark.parametrize("function", FUNCTIONS)
def test_one_capture_agrees_with_eager(function):
    compiled = full(function)
    for seed in range(12):
        rows = 1 + seed % 5
        got = outputs_and_gradient(compiled, sample(seed, rows, True))
        assert_same(got, outputs_and_gradient(function, sample(seed, rows, True)))
    assert len(compiled._traced) == 1


def random_block(rng, depth, in_loop):
    def test():
        return rng.choice(["x.sum() > 0", "y.max() > 1", "n > 1", "x.shape[0] > 2", "flag"])

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.choice(["assign"] * 2 + ["if", "if", "for", "while", "jump"][: 5 * (depth < 3)])
        if kind == "assign":
            lines.append(rng.choice(["x = x * 0.5 - 0.3", "y = y + x", "n += 1", "x, y = y, x"]))
        elif kind == "jump":
            jump = rng.choice(["return x - y, n", *["break", "continue"] * in_loop])
            lines += [f"if {test()}:", f" {jump}"]
        else:
            count = rng.choice(["2", "len(x)"])
            lines += {
                "if": [f"if {test()} {rng.choice(['and', 'or', 'and not'])} {test()}:"],
                "for": [f"for i in range({count}):", " y = y - i"],
                "while": [f"k{depth} = 0", f"while k{depth} < {count}:", f" k{depth} += 1"],
            }[kind]
            lines += [f" {line}" for line in random_block(rng, depth + 1, in_loop or kind != "if")]
            if rng.random() < 0.3:
                lines += ["else:", *(f" {line}" for line in random_block(rng, depth + 1, in_loop))]
    return lines


@pytest.mark.parametrize("seed", range(40))
def test_random_control_flow(seed, tmp_path):
    body = ["y, n = x + 1, 0", *random_block(random.Random(seed), 0, False), "return x + y, n"]
    (path := tmp_path / "made.py").write_text("\n ".join(["def made(x, flag):", *body]))
    spec = importlib.util.spec_from_file_location("made", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    compiled = full(module.made)
    for rows in (1, 2, 3, 4):
        x = sample(rows + seed, rows)
        assert_same(compiled(x, seed % 2), module.made(x, seed % 2))


class Base(nn.Layer):
    def forward(self, x):
        return x if x.sum() > 0 else -x


class Net(Base):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout(0.3), Base())
        self.register_buffer("calls", paddle.zeros([]))
        self.__gain = 2

    def forward(self, x):
        if x.sum() > 0:
            self.calls += 1
            x = super().forward(x) * self.__gain
        return self.body(x).square().mean()


def test_training_follows_eager_step_for_step():
    plain = Net()
    runs = []
    for net in (full(copy.deepcopy(plain)), plain):
        paddle.seed(1)
        optimizer = paddle.optimizer.Momentum(0.1, parameters=net.parameters())
        for step in range(6):
            net(sample(step, 4 + step)).backward()
            optimizer.step()
            optimizer.clear_grad()
        runs.append([net.eval()(sample(9, 2)), *net.state_dict().values()])
    assert_same(*runs)
    assert plain.calls > 0


def test_decorated_methods_belong_to_their_instance():
    class Scaled(nn.Layer):
        def __init__(self, value):
            super().__init__()
            self.factor = paddle.full([], value)

        @paddle.jit.to_static(full_graph=True)
        def forward(self, x, offset=0):
            return x * self.factor + offset

    x, two, three = sample(0, 2), Scaled(2.0), Scaled(3.0)
    assert_same(
        [two(x), three(x, offset=1), copy.deepcopy(two)(x, 2)], [x * 2, x * 3 + 1, x * 2 + 2]
    )


@pytest.mark.parametrize(
    "layer", [lambda: nn.LSTM(3, 4), lambda: nn.BiRNN(nn.GRUCell(3, 4), nn.LSTMCell(3, 4))]
)
def test_recurrent_layers_with_lengths(layer):
    layer = layer()
    compiled = full(lambda x, n: layer(x, None, n), [InputSpec([None, None, 3]), InputSpec([None])])
    for lengths in ([1], [4, 2]):
        x, n = paddle.randn([len(lengths), lengths[0], 3]), paddle.to_tensor(lengths)
        assert_same(compiled(x, n), layer(x, None, n))


def test_an_input_may_change_its_type_in_place():
    def function(x, y):
        paddle.assign(x.astype("int32"), y)
        return x.reshape_([-1]) * 2, y + 1

    given, plain = ([sample(0, 2), sample(1, 5)] for _ in range(2))
    assert_same([full(function, ROWS * 2)(*given), given], [function(*plain), plain])


def test_nested_specs_and_results():
    @dataclasses.dataclass
    class Result:
        total: object
        note: str

    def function(pair, named):
        return Result(pair[0] + pair[1] + named["z"], "kept")

    compiled = full(function, [ROWS * 2, {"z": ROWS[0]}])
    for rows in (1, 4):
        x = sample(rows, rows)
        result = compiled([x, x.numpy()], named={"z": x})
        assert_same(result.total, 3 * x)
    assert result.note == "kept" and len(compiled._traced) == 1


def test_checks_on_tensors_raise_when_the_program_runs():
    def function(x):
        assert x.shape[0] < 4, "too many rows"
        if x.shape[0] == 2:
            raise KeyError("two rows")
        return x

    compiled = full(function)
    assert_same(compiled(sample(0, 3)), sample(0, 3))
    with pytest.raises(AssertionError, match="too many rows"):
        compiled(sample(0, 4))
    with pytest.raises(KeyError, match="two rows"):
        compiled(sample(0, 2))


def test_errors_name_the_line():
    def mixed(x):
        return x if x.sum() > 0 else "text"

    def late(x):
        return x.reshape([2, 3])

    for function, message in [(mixed, "no variable can hold"), (late, "does not fit")]:
        line = function.__code__.co_firstlineno + 1
        with pytest.raises((TypeError, ValueError), match=f"to_static.py:{line}: .*{message}"):
            full(function)(sample(0, 3))
    with pytest.raises(TypeError, match=r"to_static\.py:\d+: a Python condition"):
        full(paddle.jit.not_to_static(mixed))(sample(0, 3))
    assert paddle.in_dynamic_mode()


def test_it_can_be_switched_off():
    modes = []
    compiled = full(lambda x: modes.append(paddle.in_dynamic_mode()))
    for enabled in (False, True, True):
        paddle.jit.enable_to_static(enabled)
        compiled(sample(0, 1))
    assert modes == [True, False]


def test_conversions_and_captures_are_logged_when_asked(capsys):
    def flip(x):
        assert paddle.nn.layer.layers.in_declarative_mode()
        return x if x.sum() > 0 else -x

    function = paddle.jit.to_static(flip, full_graph=True)
    try:
        paddle.jit.set_code_level(also_to_stdout=True)
        paddle.jit.set_verbosity(2)
        function(paddle.ones([2]))
    finally:
        paddle.jit.set_code_level(None)
        paddle.jit.set_verbosity(None)
    out, err = capsys.readouterr()
    assert "choose(" in function.code and function.code in out and "captured" not in out
    assert function.code in err and "flip for {'x': Variable(shape=[2]" in err and "sum" in err
    function(paddle.ones([3]))
    assert capsys.readouterr() == ("", "")


def test_a_concrete_program_runs_on_an_executor():
    layer, x = paddle.nn.Linear(3, 2), paddle.ones([5, 3])
    paddle.jit.to_static(layer, [paddle.static.InputSpec([None, 3], name="rows")])
    concrete = layer.forward.concrete_program
    assert set(map(id, concrete.parameters)) == set(map(id, layer.parameters()))
    assert "linear" in [op.type for op in concrete.main_program.global_block().ops]
    assert [(v.name, v.shape) for v in concrete.inputs] == [("rows", [-1, 3])]
    (y,) = paddle.static.Executor().run(concrete.main_program, {"rows": x}, concrete.outputs)
    np.testing.assert_allclose(y, layer(x).numpy(), 1e-6)

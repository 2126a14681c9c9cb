"""jit.save, jit.load and static's saving and loading."""

import copy
import json
import os
import pathlib

import numpy as np
import pytest

import proa as paddle
from proa import nn
from proa.static import InputSpec

MODELS = pathlib.Path(__file__).parents[1] / "models"
ROWS = [InputSpec([None, 4], "float32", "x")]


@pytest.fixture
def prefix(tmp_path):
    paddle.seed(0)
    return str(tmp_path / "model")


def predict(prefix, *inputs):
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    return paddle.inference.create_predictor(config).run(list(inputs))


def kinds(prefix):
    program = json.loads(pathlib.Path(f"{prefix}.json").read_text())["program"]
    return {op["#"].rpartition(".")[2] for op in program["regions"][0]["blocks"][0]["ops"]}


def assert_close(got, want):
    got, want = ([x] if isinstance(x, paddle.Tensor) else x for x in (got, want))
    for a, b in zip(got, want, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-5, atol=1e-5)


def test_a_network_is_saved_in_eval_mode_as_the_ops_that_paddle_saves(prefix):
    layer = nn.Sequential(
        nn.Conv2D(3, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.AdaptiveAvgPool2D(1),
        nn.Flatten(), nn.Dropout(), nn.Linear(4, 2),
    )  # fmt: skip
    layer[2].eval()
    paddle.jit.save(layer, prefix, [InputSpec([None, 3, None, None])])
    assert [part.training for part in layer][:3] == [True, True, False]
    assert kinds(prefix) - {"p", "data", "fetch", "full_int_array"} == {
        "conv2d", "reshape", "add", "batch_norm_", "relu", "pool2d", "flatten", "matmul",
    }  # fmt: skip
    layer.eval()
    for x in paddle.randn([1, 3, 6, 6]), paddle.randn([2, 3, 9, 7]):
        assert_close(predict(prefix, x), layer(x))
        assert_close(paddle.jit.load(prefix)(x), layer(x))


def flow(x):
    y = x * 2 if x.shape[0] > 2 else x.tanh()
    rows = []
    while y.abs().sum() < 100:
        y = y * 1.5
        rows.append(y.sum(0))
    return y, paddle.stack(rows), rows[-1]


def sizes(x):
    n = x.shape[0]
    y = x.clone()
    y[n - 1, 1:] = 7
    return x[-n // 2 :], x[n - 1, None], y, paddle.arange(n).flip(0), x.reshape([2, n * 2])


def twice(x):
    y = x + paddle.to_tensor([1.0, float("inf"), -0.0, 4.0])
    return x, y, y


@pytest.mark.parametrize("function", [flow, sizes, twice])
def test_a_function_serves_every_size_and_can_be_saved_again(function, prefix):
    paddle.jit.save(function, prefix, ROWS)
    paddle.jit.save(paddle.jit.load(prefix), f"{prefix}_again")
    for rows in 1, 2, 5:
        x = paddle.randn([rows, 4])
        for saved in prefix, f"{prefix}_again":
            assert_close(predict(saved, x), function(x))
            assert_close(paddle.jit.load(saved)(x), function(x))


def test_two_free_sizes_broadcast_when_one_is_1(prefix):
    paddle.jit.save(
        lambda a, b: paddle.where(a > b, a, b).lerp(b, 0.25), prefix, [InputSpec([None, 4])] * 2
    )
    assert "if" not in kinds(prefix)
    for first, second in (3, 3), (1, 3), (3, 1):
        a, b = paddle.randn([first, 4]), paddle.randn([second, 4])
        assert_close(predict(prefix, a, b), paddle.where(a > b, a, b).lerp(b, 0.25))


def test_a_bad_index_still_raises(prefix):
    paddle.jit.save(lambda x, i: x[i, i], prefix, [*ROWS, InputSpec([None], "int64")])
    with pytest.raises((AssertionError, ValueError), match="assert"):
        predict(prefix, paddle.ones([4, 4]), paddle.to_tensor([4]))


def test_a_loaded_model_trains_as_the_layer_does_and_inside_another(prefix):
    layer = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1D(3), nn.Tanh())
    paddle.jit.save(layer, prefix, ROWS)
    loaded, x = paddle.jit.load(prefix), paddle.randn([5, 4])
    untouched = copy.deepcopy(loaded)
    layer.eval()
    before = layer(x)
    loaded.train()
    for model in layer, loaded:
        model(x).square().mean().backward()
        paddle.optimizer.SGD(0.5, model.parameters()).step()
    assert_close(loaded(x), layer(x))
    assert_close(untouched(x), before)
    outer = nn.Sequential(loaded, nn.Linear(3, 2))
    paddle.jit.save(outer, prefix, ROWS)
    assert_close(predict(prefix, x), outer(x))
    assert len(paddle.load(prefix)) == len(outer.state_dict()) == 8


@pytest.mark.parametrize(
    "name", ["network", "old_network", "loop", "old_loop", "recurrent", "arrays"]
)
def test_paddles_files_load_and_are_saved_again(name, prefix):
    loaded = paddle.jit.load(MODELS / name)
    inputs = [
        paddle.rand([3 if n < 0 else n for n in x.shape]).astype(x.dtype)
        for x in loaded._input_spec()
    ]
    paddle.jit.save(loaded, prefix)
    assert_close(predict(prefix, *inputs), loaded(*inputs))


class Total(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", paddle.zeros([4]))

    def forward(self, x):
        before = self.total + 0
        self.total.add_(x.sum(0))
        return before


def test_a_predictor_keeps_what_the_model_writes_to_a_buffer(prefix):
    layer = Total()
    paddle.jit.save(layer, prefix, ROWS)
    config = paddle.inference.Config(f"{prefix}.json", f"{prefix}.pdiparams")
    predictor = paddle.inference.create_predictor(config)
    for x in paddle.randn([3, 2, 4]):
        assert_close(predictor.run([x]), layer(x))


class Two(nn.Layer):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 2)

    def forward(self, a, b):
        return self.linear(a), b + 1

    @paddle.jit.to_static(input_spec=ROWS)
    def doubled(self, x):
        return self.linear(x) * 2


def test_options_choose_inputs_outputs_and_methods(prefix):
    layer, x = Two(), paddle.randn([3, 4])
    paddle.jit.save(layer, prefix, [x, x], output_spec=[1], input_names_after_prune=["b"])
    loaded = paddle.jit.load(prefix)
    assert_close([loaded(x), loaded.doubled(x)], [x + 1, layer.doubled(x)])
    paddle.jit.save(layer, f"{prefix}_part", skip_forward=True)
    assert not os.path.exists(f"{prefix}_part.json")
    assert_close(paddle.jit.load(f"{prefix}_part").doubled(x), layer.doubled(x))
    with pytest.raises(ValueError, match="not among the inputs"):
        paddle.jit.save(layer, prefix, [x, x], input_names_after_prune=["b"])
    with pytest.raises(NotImplementedError, match="combine_params"):
        paddle.jit.save(layer, prefix, [x, x], combine_params=True)


def through_a_view(x):
    y = x + 1
    y[0].add_(x[0])
    return y


@pytest.mark.parametrize(
    ("function", "pattern"),
    [
        (through_a_view, "through a view"),
        (lambda x: nn.functional.temporal_shift(x[None, :, None], 1), "each value of a free size"),
        (lambda x: paddle.unique(x.T, axis=0), r"unique at test_export.py:\d+"),
        (lambda x: x.var(x.argmax()), r"var at test_export.py:\d+.*must be fixed"),
    ],
)
def test_what_files_cannot_hold_is_refused_and_the_old_files_stay(function, pattern, prefix):
    paddle.jit.save(nn.Linear(4, 2), prefix, ROWS)
    folder = pathlib.Path(prefix).parent
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(NotImplementedError, match=pattern):
        paddle.jit.save(function, prefix, ROWS)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def test_a_static_program_is_saved_without_its_training(prefix):
    static, feed = paddle.static, {"x": np.arange(8, dtype="float32").reshape(2, 4)}
    paddle.enable_static()
    try:
        main, executor = static.Program(), static.Executor()
        with static.program_guard(main, static.Program()):
            x = static.data("x", [None, 4])
            y = nn.functional.dropout(static.nn.fc(x, 3))
            paddle.optimizer.SGD(0.1).minimize(y.mean())
        static.save(main, prefix)
        static.save_inference_model(prefix, x, y, executor, program=main)
        executor.run(main, feed)
        static.load(main, prefix)
        program, names, fetches = static.load_inference_model(prefix, executor)
        assert names == ["x"]
        want = executor.run(main.clone(for_test=True), feed, [y])
        np.testing.assert_allclose(executor.run(program, feed, fetches), want, rtol=1e-6)
    finally:
        paddle.disable_static()


def test_a_loaded_model_gives_its_program(prefix):
    layer = nn.Linear(3, 2)
    paddle.jit.save(layer, prefix, [InputSpec([None, 3], name="rows")])
    program = paddle.jit.load(prefix).program()
    assert program.var("rows").shape == [-1, 3] and "matmul" in str(program)
    assert sorted(p.shape for p in program.all_parameters()) == [[2], [3, 2]]


@pytest.mark.parametrize(("precision", "dtype"), [("Half", "float16"), ("Bfloat16", "bfloat16")])
def test_a_model_is_converted_to_narrow_weights(prefix, precision, dtype):
    layer, x, inference = nn.Linear(4, 64), paddle.rand([3, 4]), paddle.inference
    paddle.jit.save(layer, prefix, ROWS)
    old, new = ([f"{name}.json", f"{name}.pdiparams"] for name in (prefix, f"{prefix}_narrow"))
    options = getattr(inference.PrecisionType, precision), inference.PlaceType.GPU
    inference.convert_to_mixed_precision(*old, *new, *options)
    assert pathlib.Path(old[1]).stat().st_size - pathlib.Path(new[1]).stat().st_size == 2 * 4 * 64
    wanted = x @ layer.weight.astype(dtype).astype("float32") + layer.bias
    assert_close(paddle.jit.load(f"{prefix}_narrow")(x), wanted)
    inference.convert_to_mixed_precision(*old, *new, *options, keep_io_types=False)
    assert paddle.jit.load(f"{prefix}_narrow")(x.astype(dtype)).dtype == getattr(paddle, dtype)

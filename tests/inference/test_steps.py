"""Common layers of exported models: their answers, and how few kernels they take."""

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F
from proa import _core, nn


class Layers(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lines = nn.LayerList([nn.Conv1D(8, 8, 3, padding=1) for _ in range(2)])
        self.norm, self.image = nn.BatchNorm1D(8), nn.Conv2D(8, 8, 1)
        self.first, self.second = nn.Linear(8, 8), nn.Linear(8, 8)


def residual_of_lines(self, x):
    x = F.relu(self.norm(self.lines[0](x)))
    return (x + self.lines[1](x)).transpose([0, 2, 1])


def residual_across_a_transpose(self, x):
    x = F.relu(self.image(x))
    x = x + self.first(x.transpose([0, 2, 3, 1])).transpose([0, 3, 1, 2])
    return x.transpose([0, 2, 3, 1])


def heads_side_by_side(self, x):
    heads = x.transpose([0, 2, 1, 3])
    mixed = F.softmax(heads @ heads.transpose([0, 1, 3, 2])) @ heads
    return self.second(mixed.transpose([0, 2, 1, 3]).flatten(2))


def saved(forward, shape, folder):
    paddle.seed(0)
    model = type("Model", (Layers,), {"forward": forward})()
    model.eval()
    paddle.jit.save(model, f"{folder}/model", [paddle.static.InputSpec(shape, "float32", "x")])
    x = paddle.randn(shape)
    return x.numpy(), model(x).numpy()


@pytest.mark.parametrize(
    ("forward", "shape", "kernels"),
    [
        # The first two have a copy of the input, to channels last.
        (residual_of_lines, [1, 8, 30], 3),
        (residual_across_a_transpose, [1, 8, 5, 6], 3),
        (heads_side_by_side, [1, 30, 2, 4], 4),
    ],
)
def test_moves_between_layers_cost_no_kernel(tmp_path, forward, shape, kernels):
    x, wanted = saved(forward, shape, tmp_path)
    config = paddle.inference.Config(f"{tmp_path}/model.json", f"{tmp_path}/model.pdiparams")
    predictor = paddle.inference.create_predictor(config)
    predictor.get_input_handle("x").copy_from_cpu(x)
    predictor.run()
    before = _core.counts()["kernels"]
    predictor.run()
    assert _core.counts()["kernels"] - before == kernels
    got = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_axes_that_a_file_holds_as_tensors_are_known_to_a_static_program(tmp_path):
    x, wanted = saved(residual_of_lines, [2, 8, 30], tmp_path)
    paddle.enable_static()
    try:
        executor = paddle.static.Executor()
        program, _, fetches = paddle.static.load_inference_model(f"{tmp_path}/model", executor)
        assert list(fetches[0].shape) == [2, 30, 8]
        assert not any("full_int_array" in op.name() for op in program.global_block().ops)
        np.testing.assert_allclose(executor.run(program, {"x": x}, fetches)[0], wanted, atol=1e-5)
    finally:
        paddle.disable_static()

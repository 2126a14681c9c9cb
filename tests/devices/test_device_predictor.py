"""Predictors on an accelerator. TEST_DEVICE runs tests/models and tests/inference there too."""

import gc
from pathlib import Path

import numpy as np
import pytest
from accelerator import NAME, run_python
from accelerator import place as place

import proa as paddle
from proa import inference
from proa.static import InputSpec

MODELS = Path(__file__).parents[1] / "inference" / "models"
KIND, _, INDEX = NAME.partition(":")
X = np.float32([[1, 2], [3, 4]])
PRODUCT = X @ np.arange(6, dtype="float32").reshape(2, 3)


def load(name, kind=KIND, folder=MODELS):
    config = inference.Config(folder, name)
    config.enable_custom_device(kind, int(INDEX or 0))
    return inference.create_predictor(config)


def answer(predictor, *arrays):
    for name, array in zip(predictor.get_input_names(), arrays, strict=False):
        predictor.get_input_handle(name).copy_from_cpu(array)
    predictor.run()
    return predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()


def test_tensors_from_anywhere_give_tensors_there(place):
    x, shift = paddle.to_tensor(X, place=place), paddle.ones([3])
    for predictor, where in ((load("affine"), place), (load("affine", "cpu"), shift.place)):
        y, flat = predictor.run([x, shift])
        assert y.place == flat.place == where
        assert np.array_equal(y.numpy(), PRODUCT + 1)
        assert flat.tolist() == [1, 2, 3, 4]


def test_each_run_reads_what_is_shared(place):
    predictor = load("affine")
    x, shift = paddle.to_tensor(X, place=place), paddle.zeros([3])
    predictor.get_input_handle("x").share_external_data(x)
    predictor.get_input_handle("shift").share_external_data(shift)
    assert np.array_equal(answer(predictor), PRODUCT)
    x.scale_(2)
    shift.fill_(5)
    assert np.array_equal(answer(predictor), 2 * PRODUCT + 5)
    x.zero_()
    flat = predictor.get_output_handle(predictor.get_output_names()[1])
    assert flat.copy_to_cpu().tolist() == [2, 4, 6, 8]


def test_state_and_seeds(place):
    total = load("total")
    assert [answer(total, X[0]).tolist() for _ in range(2)] == [[2, 4], [4, 8]]

    def noise(kind):
        paddle.seed(3)
        predictor = load("noise", kind)
        return [answer(predictor, X[0]).tolist() for _ in range(4)]

    assert noise(KIND) == noise("cpu")


def test_plans_and_clones_hold_one_copy_of_the_weights(place, tmp_path):
    paddle.seed(0)
    layer = paddle.nn.Conv2D(64, 64, 5, bias_attr=False)
    paddle.jit.save(layer, str(tmp_path / "conv"), [InputSpec([None, 64, 5, 5])])
    gc.collect()
    before = paddle.device.memory_allocated(place)
    first = load("conv", folder=tmp_path)
    predictors = [first, first.clone()]
    # A batch of one has a plan of its own.
    for batch, predictor in enumerate(predictors, 1):
        x = paddle.rand([batch, 64, 5, 5])
        np.testing.assert_allclose(answer(predictor, x.numpy()), layer(x).numpy(), atol=1e-5)
    held = paddle.device.memory_allocated(place) - before
    assert 1 <= held / layer.weight.numpy().nbytes < 1.5


def test_a_device_that_is_not_there_says_why(place):
    config = inference.Config()
    with pytest.raises(RuntimeError, match="no plugin for the device 'npu'"):
        config.enable_custom_device("npu")
    with pytest.raises(RuntimeError, match=f"no device '{KIND}:99'"):
        config.enable_custom_device(KIND, 99)


def test_the_gpu_is_used_if_there_is_one():
    said = run_python("""
config = paddle.inference.Config()
config.enable_use_gpu(256, 0, paddle.inference.PrecisionType.Half)
print(config.use_gpu(), end=" ")
config.disable_gpu()
print(config.use_gpu())""")
    has_gpu = paddle.device.cuda.device_count() > 0
    assert said.startswith(f"{has_gpu} False")
    assert ("the model runs on the CPU: " in said and "'gpu'" in said) != has_gpu

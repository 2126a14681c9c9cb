"""Sizes and counts that take minutes and 10 GB. scripts/fuzz runs them, with PROA_TEST_SWEEP=1."""

import os
import random
import resource
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa as paddle

pytestmark = pytest.mark.skipif(os.environ.get("PROA_TEST_SWEEP") != "1", reason="takes minutes")

ROWS, COLUMNS = 2**16 + 3, 2**15
LAST = ROWS * COLUMNS - 1


def test_a_tensor_of_more_than_2_to_the_31_elements():
    x = paddle.ones([ROWS, COLUMNS], "int8")
    x[-1, -1] = 5
    flat = x.flatten()
    assert x.sum(dtype="int64").item() == LAST + 5
    assert (flat.argmax().item(), (flat > 1).nonzero().item()) == (LAST, LAST)
    assert (x + x)[-1, -2:].tolist() == [2, 10]
    assert x.t().contiguous()[-1, -2:].tolist() == [1, 5]
    assert (x.max(0)[-2:].tolist(), x.max(1)[-2:].tolist()) == ([1, 5], [1, 5])
    assert flat[paddle.to_tensor([LAST, 7])].tolist() == [5, 1]
    assert paddle.concat([x, x[-1:]])[-2:, -1].tolist() == [5, 5]
    assert flat.flip(0)[0].item() == 5
    flat[paddle.to_tensor([LAST - 1])] = 3
    assert x.numpy()[-1, -3:].tolist() == [1, 3, 5]


def test_a_product_with_more_than_2_to_the_31_elements():
    rows = paddle.arange(ROWS, dtype="float32").unsqueeze(1).tile([1, 2])
    product = rows @ paddle.ones([2, COLUMNS])
    assert product[-1, -1].item() == 2 * (ROWS - 1)
    assert (product @ paddle.ones([COLUMNS, 2]))[-1, 0].item() == pytest.approx(
        2 * (ROWS - 1) * COLUMNS, rel=1e-4
    )


def resident_mb():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize() / 2**20


def test_memory_stays_flat_over_100_000_requests_on_8_threads(tmp_path):
    nn = paddle.nn
    model = nn.Sequential(nn.Conv2D(3, 8, 3, 2), nn.Hardswish(), nn.Conv2D(8, 4, 1))
    paddle.jit.save(model, f"{tmp_path}/model", [paddle.static.InputSpec([None, 3, None, None])])
    config = paddle.inference.Config(f"{tmp_path}/model.json", f"{tmp_path}/model.pdiparams")
    predictor = paddle.inference.create_predictor(config)
    source = predictor.get_input_handle(predictor.get_input_names()[0])
    result = predictor.get_output_handle(predictor.get_output_names()[0])
    answer = model(paddle.ones([1, 3, 3, 3])).numpy()

    def serve(seed):
        draw = random.Random(seed).randint
        for _ in range(1250):
            batch, height, width = draw(1, 4), draw(1, 40), draw(1, 40)
            source.copy_from_cpu(np.ones((batch, 3, 2 * height + 1, 2 * width + 1), "float32"))
            predictor.run()
            got = result.copy_to_cpu()
            assert got.shape == (batch, 4, height, width)
            assert abs(got - answer).max() < 1e-5

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(serve, range(16)))
        before = resident_mb()
        list(pool.map(serve, range(16, 80)))
        assert resident_mb() - before < 10

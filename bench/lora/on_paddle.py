"""The step of examples/llm/finetune.py."""

import pathlib
import sys

import paddle
import tuning

import measure
from train import common

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2] / "examples/llm"))
import llama

options = measure.options()
model, _ = llama.load(tuning.HUB_NAME, options.case)
adapters = llama.add_adapters(model, tuning.RANK)
for key, factor in adapters.items():
    if key.endswith(".down"):
        factor.set_value(tuning.first_factor(key.removesuffix(".down"), factor.shape[0]))
optimizer = paddle.optimizer.AdamW(tuning.RATE, parameters=list(adapters.values()))


def step(ids: paddle.Tensor, labels: paddle.Tensor) -> float:
    loss = model.loss(ids, labels)
    loss.backward()
    optimizer.step()
    optimizer.clear_grad()
    return loss.item()


common.time_steps(step, tuning.batch, paddle.to_tensor, options.seconds)

"""Exports the models of inference with real Paddle, so that no measured process has to."""

import paddle

# isort: split
import catalogue
import on_paddle

import measure

folder = measure.FILES / "models"
for name, case in catalogue.CASES.items():
    if not case.loss and not (folder / f"{name}.json").exists():
        inputs = enumerate(case.batch())
        specs = [paddle.static.InputSpec(x.shape, x.dtype, f"x{i}") for i, x in inputs]
        paddle.jit.save(on_paddle.built(name), str(folder / name), specs)

"""Writes the published weights as Paddle wants them, and the Paddle model's prefill as ONNX."""

import generation
import numpy as np
from generation import FOLDER

import predictors

if not (FOLDER / "prefill.onnx").exists():
    import on_paddle

    FOLDER.mkdir(parents=True, exist_ok=True)
    np.savez(
        FOLDER / "paddle.npz",
        **{
            name.removeprefix("model."): np.ascontiguousarray(w.T) if "proj" in name else w
            for name, w in generation.published_weights().items()
        },
    )
    predictors.export(on_paddle.load("float32"), [1, 128], "int64", FOLDER / "prefill")
    predictors.convert(FOLDER / "prefill")
    for file in FOLDER.glob("prefill.pd*params"):  # a gigabyte that nothing reads again
        file.unlink()

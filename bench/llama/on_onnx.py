"""The prefill alone, on ONNX Runtime or OpenVINO. The model also returns its KV cache."""

import generation
import numpy as np

import measure
import predictors

options = measure.options()
run = predictors.on_onnx(generation.FOLDER / "prefill.onnx", options)
generation.report(lambda tokens, _: run(np.array([tokens])), options)

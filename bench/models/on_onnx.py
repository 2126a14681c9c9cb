"""The models of inference on ONNX Runtime or OpenVINO."""

import numpy as np

import measure
import predictors

options = measure.options()
stem = measure.FILES / "models" / options.case
run = predictors.on_onnx(stem.with_suffix(".onnx"), options)
inputs = list(np.load(stem.with_suffix(".npz")).values())
measure.report(lambda: run(*inputs), lambda: measure.fingerprint(run(*inputs)), options.seconds)

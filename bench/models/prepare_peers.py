"""Exports the models of inference from PyTorch, with their inputs, for the ONNX engines."""

import numpy as np
import on_torch
import torch

# isort: split
import catalogue

import measure

folder = measure.FILES / "models"
folder.mkdir(parents=True, exist_ok=True)
for name, case in catalogue.CASES.items():
    if not case.loss and not (folder / f"{name}.npz").exists():
        inputs = case.batch()
        model, tensors = on_torch.built(name).eval(), tuple(map(torch.tensor, inputs))
        torch.onnx.export(model, tensors, folder / f"{name}.onnx", opset_version=17, dynamo=False)
        np.savez(folder / f"{name}.npz", *inputs)

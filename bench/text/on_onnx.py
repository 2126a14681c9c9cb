"""MiniLM's published ONNX file, on ONNX Runtime or OpenVINO. Both run it faster than an export."""

import pathlib

import numpy as np
import sentences
from huggingface_hub import hf_hub_download

import measure
import predictors

options = measure.options()
model = pathlib.Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
bert = predictors.on_onnx(model, options)


def embed(ids: np.ndarray) -> np.ndarray:
    mean = bert(ids, np.ones_like(ids), np.zeros_like(ids)).mean(axis=1)
    return mean / np.linalg.norm(mean)


sentences.report(embed, options)

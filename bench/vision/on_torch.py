"""torchvision's classifiers with the Paddle models' weights, channels last."""

import pickle

import torch
import torchvision
from torch.fx.experimental.optimization import fuse

import measure
import predictors

options = measure.options()
name = options.case.removesuffix("-eager")
model = torchvision.models.get_model(name).eval()

# Both libraries list their weights in the same order. Paddle's Linear holds the transpose.
saved = pickle.loads((measure.FILES / "vision" / f"{name}.pdparams").read_bytes())
arrays = [array for array in saved.values() if not isinstance(array, dict)]
tensors = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
for tensor, array in zip(tensors, arrays, strict=True):
    tensor.copy_(torch.from_numpy(array.T if array.ndim == 2 else array))

# `fuse` folds each batch norm into its convolution.
run = predictors.on_torch(fuse(model).to(memory_format=torch.channels_last), options)
predictors.report(run, predictors.images((1, 3, 224, 224)), options)

"""Exports each model with real Paddle, and converts it to ONNX."""

from paddle.vision import models

import measure
import predictors

for name in ["resnet18", "resnet50", "mobilenet_v3_large"]:
    stem = measure.FILES / "vision" / name
    predictors.export_seeded(getattr(models, name), (1, 3, 224, 224), stem)

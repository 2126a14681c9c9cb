"""Each case's model, inputs and loss, and the weights that all engines give it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import images
import numpy as np
import others
from library import F, ctc_loss, nn

import measure


def normal(*shape: int, dtype: str = "float32") -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def below(limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(limit, size=shape)


class Case(NamedTuple):
    build: Callable
    batch: Callable[[], tuple[np.ndarray, ...]]
    #: Takes the model and a batch. A case that has none is one of inference.
    loss: Callable | None = None
    optimizer: str = "Adam"


def classify(model, *batch):
    return F.cross_entropy(model(*batch[:-1]), batch[-1])


def segment(model, x, labels):
    return F.cross_entropy(model(x).permute(0, 2, 3, 1).flatten(0, 2), labels)


def transcribe(model, frames, *rest):
    return ctc_loss(model(frames).transpose(0, 1), *rest)


def click(model, numbers, ids, clicked):
    return F.binary_cross_entropy_with_logits(model(numbers, ids), clicked)


CASES = {
    "detector": Case(images.Detector, lambda: (normal(1, 3, 416, 416),)),
    "unet": Case(images.UNet, lambda: (normal(1, 3, 200, 264),)),
    "vit": Case(images.VisionTransformer, lambda: (normal(1, 3, 224, 224),)),
    "convnext": Case(images.convnext, lambda: (normal(8, 3, 160, 160),)),
    "denoiser": Case(images.Denoiser, lambda: (normal(2, 3, 48, 48), normal(2))),
    "upscaler": Case(images.upscaler, lambda: (normal(1, 3, 180, 320),)),
    "crnn": Case(images.LineReader, lambda: (normal(6, 1, 32, 200),)),
    "conformer": Case(others.Conformer, lambda: (normal(1, 500, 80),)),
    "vocoder": Case(others.Vocoder, lambda: (normal(1, 1, 16000),)),
    "unet-train": Case(
        images.UNet, lambda: (normal(4, 3, 64, 64), below(19, 4 * 64 * 64)), segment
    ),
    "vit-train": Case(
        lambda: images.VisionTransformer(64, 4, depth=4),
        lambda: (normal(16, 3, 32, 32), below(100, 16)),
        classify,
    ),
    "conformer-train": Case(
        lambda: others.Conformer(3),
        lambda: (normal(8, 300, 80), 1 + below(28, 8, 20), np.full(8, 74), 10 + below(11, 8)),
        transcribe,
    ),
    "autoencoder-train": Case(
        images.Autoencoder,
        lambda: (normal(64, 3, 32, 32), normal(64, 50)),
        lambda model, *batch: model(*batch),
    ),
    "translator-train": Case(
        others.Translator,
        lambda: (below(3001, 24, 30), below(3001, 24, 25), below(3001, 24 * 25)),
        classify,
    ),
    "recommender-train": Case(
        others.Recommender,
        lambda: (normal(256, 13), below(200_000, 256, 8), below(2, 256, 1).astype("float32")),
        click,
        "SGD",
    ),
    "graph-train": Case(
        others.GraphNetwork,
        lambda: (normal(10_000, 100), *below(10_000, 2, 80_000), below(47, 10_000)),
        classify,
    ),
    "pointnet-train": Case(others.PointNet, lambda: (normal(16, 3, 1000), below(40, 16)), classify),
    "fourier-train": Case(
        others.FourierOperator,
        lambda: (normal(20, 256, 2, dtype="float64"), normal(20, 256, 1, dtype="float64")),
        lambda model, x, y: F.mse_loss(model(x), y),
    ),
}


def seeded(model, assign: Callable, transposes_linear: bool):
    """Draws each matrix and filter by its name, which the two libraries agree on."""
    linear = {id(layer.weight) for layer in model.modules() if isinstance(layer, nn.Linear)}
    for name, parameter in model.named_parameters():
        turned = transposes_linear and id(parameter) in linear
        shape = tuple(parameter.shape)[:: -1 if turned else 1]
        if len(shape) > 1:
            draws = np.random.default_rng(list(name.encode())).standard_normal(shape, "float32")
            draws /= math.sqrt(math.prod(shape[1:]))
            assign(parameter, draws.T.copy() if turned else draws)
        elif "bias" in name:
            assign(parameter, np.full(shape, 0.01, "float32"))
    return model


def time_training(model, case: Case, optimizer, to_tensor: Callable, clear: Callable, seconds):
    batch = [to_tensor(array) for array in case.batch()]

    def step() -> float:
        loss = case.loss(model, *batch)
        loss.backward()
        optimizer.step()
        clear()
        return loss.item()

    measure.report(step, lambda: [step() for _ in range(3)], seconds)

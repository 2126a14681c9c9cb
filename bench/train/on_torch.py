"""The same steps on PyTorch: fused optimizers, channels-last images, and optionally compiled."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW

import measure
from train import common


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(True), nn.Linear(256, 128), nn.ReLU(True), nn.Linear(128, 10)
    )


def conv_norm(
    inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def cnn() -> nn.Module:
    return nn.Sequential(
        conv_norm(1, 32, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        conv_norm(32, 64, 3),
        nn.ReLU(True),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(True),
        nn.Linear(128, 10),
    )


def resnet18() -> nn.Module:
    return torchvision.models.resnet18(num_classes=10)


def mobilenet() -> nn.Module:
    layers = [conv_norm(3, 16, 3, 2), nn.Hardswish()]
    for inputs, outputs, kernel, stride, excite in common.BLOCKS:
        layers += [conv_norm(inputs, inputs, kernel, stride, inputs), nn.Hardswish()]
        if excite:
            layers += [
                torchvision.ops.SqueezeExcitation(
                    inputs, inputs // 4, scale_activation=nn.Hardsigmoid
                )
            ]
        layers += [conv_norm(inputs, outputs, 1), nn.Hardswish()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 10))


class Lstm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(common.LSTM_WORDS, 128)
        self.lstm = nn.LSTM(128, 256, num_layers=2)
        self.head = nn.Linear(256, 10)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.words(ids.T))[0].mean(0))


class EncoderLayer(nn.Module):
    """nn.TransformerEncoderLayer without its copies to and from sequence-first order."""

    def __init__(self, width: int) -> None:
        super().__init__()
        inner = 4 * width
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed = nn.Sequential(nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width))
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (t.transpose(1, 2) for t in self.qkv(x).unflatten(2, (3, -1, 64)).unbind(2))
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        x = self.norm1(x + self.out(mixed))
        return self.norm2(x + self.feed(x))


class Transformer(nn.Module):
    def __init__(self, sizes: common.Encoder = common.TRANSFORMER) -> None:
        super().__init__()
        words, length, width, layers, classes = sizes
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(length, width)
        self.encoder = nn.Sequential(*(EncoderLayer(width) for _ in range(layers)))
        self.head = nn.Linear(width, classes)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.encoder(self.words(ids) + self.places.weight)).flatten(0, 1)


def pinn() -> nn.Module:
    layers = [nn.Linear(2, 64), nn.Tanh()]
    for _ in range(3):
        layers += [nn.Linear(64, 64), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(64, 1))


def classify(model: nn.Module, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(model(x), labels)


def poisson(model: nn.Module, x: Tensor, y: Tensor, source: Tensor) -> Tensor:
    # torch.compile cannot follow create_graph=True, but it can follow torch.func.
    slopes = torch.func.grad(lambda x, y: model(torch.cat([x, y], 1)).sum(), (0, 1))
    pull = torch.func.vjp(slopes, x, y)[1]
    one, zero = torch.ones_like(x), torch.zeros_like(x)
    return F.mse_loss(pull((one, zero))[0] + pull((zero, one))[1], source)


def adam(parameters: list[Tensor]) -> Adam:
    return Adam(parameters, 1e-3, fused=True)


def momentum(parameters: list[Tensor]) -> SGD:
    return SGD(parameters, 1e-3, 0.9, weight_decay=1e-4, fused=True)


def clipped_adamw(parameters: list[Tensor]) -> AdamW:
    def clip(*_: object) -> None:
        nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)

    optimizer = AdamW(parameters, 1e-3, fused=True)
    optimizer.register_step_pre_hook(clip)
    return optimizer


CASES = {
    "mlp": (mlp, classify, adam),
    "cnn": (cnn, classify, adam),
    "resnet18": (resnet18, classify, momentum),
    "mobilenet": (mobilenet, classify, momentum),
    "lstm": (Lstm, classify, adam),
    "transformer": (Transformer, classify, clipped_adamw),
    "pinn": (pinn, poisson, adam),
}


def to_tensor(array: np.ndarray) -> Tensor:
    tensor = torch.tensor(array)
    return tensor.to(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def seeded(model: nn.Module) -> nn.Module:
    for name, p in model.named_parameters():
        if p.ndim > 1:
            p.data = to_tensor(common.weight(*p.shape)).to(p.device)
        elif "bias" in name:
            p.data.zero_()
    return model


def trainer(
    build: Callable, loss_of: Callable, optimize: Callable, mode: str
) -> Callable[..., float]:
    model = seeded(build())
    optimizer = optimize(list(model.parameters()))
    if mode == "compile":
        loss_of = torch.compile(loss_of, dynamic=False)

    def step(*batch: Tensor) -> float:
        loss = loss_of(model, *batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


if __name__ == "__main__":
    args = measure.options()
    common.time_steps(
        trainer(*CASES[args.case], args.mode), common.BATCH[args.case], to_tensor, args.seconds
    )

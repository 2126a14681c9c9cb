"""Training steps as an ordinary eager Paddle program."""

from collections.abc import Callable

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn
from paddle.optimizer import Adam, AdamW, Momentum

import measure
from train import common


def mlp() -> nn.Layer:
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
    )


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> nn.Layer:
    conv = nn.Conv2D(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias_attr=False)
    return nn.Sequential(conv, nn.BatchNorm2D(outputs))


def cnn() -> nn.Layer:
    return nn.Sequential(
        conv_norm(1, 32, 3),
        nn.ReLU(),
        nn.MaxPool2D(2),
        conv_norm(32, 64, 3),
        nn.ReLU(),
        nn.MaxPool2D(2),
        nn.Flatten(),
        nn.Linear(64 * 7 * 7, 128),
        nn.ReLU(),
        nn.Linear(128, 10),
    )


def resnet18() -> nn.Layer:
    return paddle.vision.models.resnet18(num_classes=10)


class SqueezeExcite(nn.Layer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.AdaptiveAvgPool2D(1),
            nn.Conv2D(width, width // 4, 1),
            nn.ReLU(),
            nn.Conv2D(width // 4, width, 1),
            nn.Hardsigmoid(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


def mobilenet() -> nn.Layer:
    layers = [conv_norm(3, 16, 3, 2), nn.Hardswish()]
    for inputs, outputs, kernel, stride, excite in common.BLOCKS:
        layers += [conv_norm(inputs, inputs, kernel, stride, inputs), nn.Hardswish()]
        layers += [SqueezeExcite(inputs)] if excite else []
        layers += [conv_norm(inputs, outputs, 1), nn.Hardswish()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Linear(512, 10))


class Lstm(nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(common.LSTM_WORDS, 128)
        self.lstm = nn.LSTM(128, 256, num_layers=2)
        self.head = nn.Linear(256, 10)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.lstm(self.words(ids))[0].mean(axis=1))


class Transformer(nn.Layer):
    def __init__(self, sizes: common.Encoder = common.TRANSFORMER) -> None:
        super().__init__()
        words, length, width, layers, classes = sizes
        self.words = nn.Embedding(words, width)
        self.places = nn.Embedding(length, width)
        layer = nn.TransformerEncoderLayer(width, width // 64, 4 * width, 0.0, "gelu")
        self.encoder = nn.TransformerEncoder(layer, layers)
        self.head = nn.Linear(width, classes)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.words(ids) + self.places(paddle.arange(ids.shape[1]))
        return self.head(self.encoder(x)).flatten(0, 1)


def pinn() -> nn.Layer:
    layers = [nn.Linear(2, 64), nn.Tanh()]
    for _ in range(3):
        layers += [nn.Linear(64, 64), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(64, 1))


def classify(model: nn.Layer, x: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(model(x), labels)


def poisson(model: nn.Layer, x: Tensor, y: Tensor, source: Tensor) -> Tensor:
    x, y = x.detach(), y.detach()
    x.stop_gradient = y.stop_gradient = False
    u = model(paddle.concat([x, y], axis=1))
    u_x, u_y = paddle.grad(u, [x, y], create_graph=True)
    (u_xx,) = paddle.grad(u_x, x, create_graph=True)
    (u_yy,) = paddle.grad(u_y, y, create_graph=True)
    return F.mse_loss(u_xx + u_yy, source)


def adam(parameters: list[Tensor]) -> Adam:
    return Adam(1e-3, parameters=parameters)


def momentum(parameters: list[Tensor]) -> Momentum:
    return Momentum(1e-3, 0.9, parameters=parameters, weight_decay=1e-4)


def clipped_adamw(parameters: list[Tensor]) -> AdamW:
    return AdamW(1e-3, parameters=parameters, grad_clip=nn.ClipGradByGlobalNorm(1.0))


CASES = {
    "mlp": (mlp, classify, adam),
    "cnn": (cnn, classify, adam),
    "resnet18": (resnet18, classify, momentum),
    "mobilenet": (mobilenet, classify, momentum),
    "lstm": (Lstm, classify, adam),
    "transformer": (Transformer, classify, clipped_adamw),
    "pinn": (pinn, poisson, adam),
}


def seeded(model: nn.Layer) -> nn.Layer:
    transposed = {id(each.weight) for each in model.sublayers() if isinstance(each, nn.Linear)}
    for name, p in model.named_parameters():
        if id(p) in transposed:
            p.set_value(common.weight(*p.shape[::-1]).T.copy())
        elif p.ndim > 1:
            p.set_value(common.weight(*p.shape))
        elif "bias" in name:
            p.set_value(paddle.zeros_like(p))
    return model


def trainer(build: Callable, loss_of: Callable, optimize: Callable) -> Callable[..., float]:
    model = seeded(build())
    optimizer = optimize(model.parameters())

    def step(*batch: Tensor) -> float:
        loss = loss_of(model, *batch)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss.item()

    return step


if __name__ == "__main__":
    args = measure.options()
    common.time_steps(
        trainer(*CASES[args.case]), common.BATCH[args.case], paddle.to_tensor, args.seconds
    )

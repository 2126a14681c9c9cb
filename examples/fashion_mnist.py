"""Trains a small convolutional network on Fashion-MNIST, saves it, and scores the saved copy.

It is an ordinary Paddle script. Start it with `proa run examples/fashion_mnist.py`.
"""

import argparse
import gzip
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.io import DataLoader, Dataset
from tqdm import tqdm


class FashionMNIST(Dataset):
    def __init__(self, folder: Path, part: str) -> None:
        images = gzip.decompress((folder / f"{part}-images-idx3-ubyte.gz").read_bytes())
        labels = gzip.decompress((folder / f"{part}-labels-idx1-ubyte.gz").read_bytes())
        self.images = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 1, 28, 28)
        self.labels = np.frombuffer(labels, np.uint8, offset=8).astype("int64")

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int64]:
        return self.images[index].astype("float32") / 127.5 - 1, self.labels[index]


def convolve_and_halve(inputs: int, outputs: int) -> nn.Layer:
    return nn.Sequential(
        nn.Conv2D(inputs, outputs, 3, padding=1),
        nn.BatchNorm2D(outputs),
        nn.ReLU(),
        nn.MaxPool2D(2),
    )


def network() -> nn.Layer:
    return nn.Sequential(
        convolve_and_halve(1, 16),
        convolve_and_halve(16, 32),
        nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128),
        nn.ReLU(),
        nn.Dropout(0.25),
        nn.Linear(128, 10),
    )


def train(model: nn.Layer, loader: DataLoader, epochs: int) -> None:
    schedule = paddle.optimizer.lr.CosineAnnealingDecay(2e-3, T_max=epochs * len(loader))
    optimizer = paddle.optimizer.Adam(schedule, parameters=model.parameters())
    model.train()
    for epoch in range(epochs):
        progress = tqdm(loader, desc=f"epoch {epoch + 1} of {epochs}", unit=" batches")
        for images, labels in progress:
            loss = nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


@paddle.no_grad()
def accuracy(model: nn.Layer, loader: DataLoader) -> float:
    model.eval()
    metric = paddle.metric.Accuracy()
    for images, labels in loader:
        metric.update(metric.compute(model(images), labels))
    return metric.accumulate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the four idx files",
    )
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    start = time.perf_counter()
    try:
        training, testing = FashionMNIST(args.data, "train"), FashionMNIST(args.data, "t10k")
    except FileNotFoundError as error:
        sys.exit(
            f"{error.filename} is missing. Install the data with\n"
            "    sudo apt-get install dataset-fashion-mnist\nor name its folder with --data."
        )
    paddle.seed(args.seed)
    np.random.seed(args.seed)  # The samplers shuffle with NumPy.

    model = network()
    train(model, DataLoader(training, batch_size=128, shuffle=True, num_workers=2), args.epochs)

    saved = network()
    with tempfile.TemporaryDirectory() as folder:
        paddle.save(model.state_dict(), f"{folder}/network.pdparams")
        saved.set_state_dict(paddle.load(f"{folder}/network.pdparams"))
    score = accuracy(saved, DataLoader(testing, batch_size=256, num_workers=2))
    seconds = time.perf_counter() - start
    print(f"accuracy {score:.2%} on {len(testing)} unseen images, in {seconds:.1f} seconds")


if __name__ == "__main__":
    main()

"""Optimizers, and in `lr` the schedules of their learning rates."""

from proa.optimizer import lr
from proa.optimizer.adam import Adam, Adamax, AdamW, Lamb
from proa.optimizer.adaptive import Adadelta, Adagrad, RMSProp
from proa.optimizer.optimizer import Optimizer
from proa.optimizer.sgd import SGD, Momentum

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "Optimizer",
    "RMSProp",
    "lr",
]

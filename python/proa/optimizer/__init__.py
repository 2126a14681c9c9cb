"""Optimizers, and in `lr` the schedules of their learning rates."""

from proa.optimizer import lr
from proa.optimizer.adam import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from proa.optimizer.adaptive import Adadelta, Adagrad, RMSProp, Rprop
from proa.optimizer.lbfgs import LBFGS
from proa.optimizer.optimizer import Optimizer
from proa.optimizer.sgd import ASGD, SGD, Momentum

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
]

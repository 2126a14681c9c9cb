"""Image classifiers."""

from .lenet import LeNet as LeNet
from .resnet import *

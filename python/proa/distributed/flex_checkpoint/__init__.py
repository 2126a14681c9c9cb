"""Checkpoints that several ranks write, and any number read. See docs/parallel-training.md."""

from proa._modules import lazy_names

__getattr__ = lazy_names(__name__)

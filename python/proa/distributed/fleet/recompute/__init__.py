"""Activation recomputation."""

from .recompute import recompute, recompute_sequential

"""What Paddle has not yet given a lasting name."""

from proa._modules import lazy_names

__getattr__ = lazy_names(__name__)

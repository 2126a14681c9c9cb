"""Groups of ranks, and the calls that they make together."""

from proa._modules import lazy_names

__getattr__ = lazy_names(__name__)

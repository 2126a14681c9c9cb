"""What `Model` calls as it trains, evaluates and predicts."""

from proa.hapi.callbacks import *  # noqa: F403
from proa.hapi.callbacks import __all__ as __all__

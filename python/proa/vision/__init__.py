"""Models, datasets and transforms for images. Each loads when first used."""

from importlib import import_module
from typing import Any

from proa._modules import lazy_names

_submodule = lazy_names(__name__)


def __getattr__(name: str) -> Any:
    """Paddle repeats here what the submodules offer."""
    try:
        return _submodule(name)
    except AttributeError:
        for part in () if name.startswith("_") else ("image", "transforms", "datasets", "models"):
            if hasattr(module := import_module(f"{__name__}.{part}"), name):
                return getattr(module, name)
        raise

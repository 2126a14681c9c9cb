"""Sound: WAV files, windows, and spectral features."""

from proa._modules import lazy_names
from proa.audio import backends, features, functional
from proa.audio.backends import info, load, save

__all__ = ["backends", "features", "functional", "info", "load", "save"]
__getattr__ = lazy_names(__name__)

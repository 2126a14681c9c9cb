"""Functions and layers as programs. See docs/graphs.md."""

from proa._modules import lazy_names
from proa.jit.api import set_code_level, set_verbosity
from proa.jit.convert import ignore_module, not_to_static
from proa.jit.io import TranslatedLayer, load, save
from proa.jit.static_function import enable_to_static, to_static

__getattr__ = lazy_names(__name__)

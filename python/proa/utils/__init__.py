"""Helpers for names, imports, versions, downloads, nested values and DLPack."""

from proa._modules import lazy_names

from . import dlpack, unique_name
from .lazy_import import try_import
from .nest import flatten, map_structure, pack_sequence_as

_OF_VERSIONS = ["deprecated", "require_version", "run_check"]

__all__ = ["dlpack", "flatten", "map_structure", "pack_sequence_as", "try_import", "unique_name"]
__all__ += _OF_VERSIONS
__getattr__ = lazy_names(__name__, dict.fromkeys(_OF_VERSIONS, "proa.utils.versions"))

"""Helpers for names, imports, nested values and DLPack."""

from . import dlpack, unique_name
from .lazy_import import try_import
from .nest import flatten, map_structure, pack_sequence_as

__all__ = ["dlpack", "flatten", "map_structure", "pack_sequence_as", "try_import", "unique_name"]

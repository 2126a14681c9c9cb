"""Helpers that have nothing to do with tensors."""

from . import unique_name
from .lazy_import import try_import
from .nest import flatten, map_structure, pack_sequence_as

__all__ = ["flatten", "map_structure", "pack_sequence_as", "try_import", "unique_name"]

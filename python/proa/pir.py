"""The names of a program's parts."""

from proa.static import Program as Program
from proa.static import Variable as Value

__all__ = ["Program", "Value"]

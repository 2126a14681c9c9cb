"""Gives way to proa.

It is a module and not a package, so it overwrites no file of PaddlePaddle's, whose package Python
prefers if both are in one folder.
"""

import importlib.machinery
import os
import sys

from proa_launcher.alias import install_here

for folder in sys.path:
    other = importlib.machinery.PathFinder.find_spec("paddle", [folder])
    # A folder with no __init__.py has no origin. An uninstalled PaddlePaddle may leave one.
    if other and other.origin and not os.path.samefile(other.origin, __file__):
        raise ImportError(
            f"proa-paddle would hide {other.origin}. Uninstall one of the two, or start the "
            "program with `proa run`"
        )

del sys.modules["paddle"]
install_here()
importlib.import_module("paddle")

"""Imports of optional packages."""

import importlib
from types import ModuleType


def try_import(module_name: str, err_msg: str | None = None) -> ModuleType:
    """Imports a module, or raises an ImportError that says what to install."""
    try:
        return importlib.import_module(module_name)
    except ImportError as error:
        package = module_name.partition(".")[0]
        package = "opencv-python" if package == "cv2" else package
        advice = f"cannot import {module_name}: install it with `pip install {package}`"
        raise ImportError(err_msg or advice) from error

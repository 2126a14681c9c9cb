"""Tells proa where the CUDA plugin is, and the plugin where NVIDIA's packages are."""

import os
from importlib.util import find_spec
from pathlib import Path


def library() -> str:
    nvidia = find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    folders = [f"{root}/{package}/lib" for root in roots for package in ("cu13", "cudnn")]
    os.environ.setdefault("PROA_CUDA_LIBRARY_PATH", ":".join(folders))
    return str(Path(__file__).with_name("libproa_gpu.so"))

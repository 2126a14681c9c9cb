"""Tells proa where the OpenCL plugin is."""

from pathlib import Path


def library() -> str:
    return str(Path(__file__).with_name("libproa_opencl.so"))

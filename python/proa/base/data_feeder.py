"""Dtypes by NumPy's names."""

from proa._types import dtype_name


def convert_dtype(dtype: object) -> str:
    """The name of the NumPy dtype that holds such elements: "uint16" for bfloat16."""
    return dtype_name(dtype).replace("bfloat16", "uint16")

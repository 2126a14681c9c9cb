"""Dtypes by NumPy's names."""

from proa._modules import lazy_names
from proa._types import dtype_name

_CHECKS = ["check_dtype", "check_type", "check_variable_and_dtype"]
__getattr__ = lazy_names(__name__, dict.fromkeys(_CHECKS, "proa.common_ops_import"))


def convert_dtype(dtype: object) -> str:
    """The name of the NumPy dtype that holds such elements: "uint16" for bfloat16."""
    return dtype_name(dtype).replace("bfloat16", "uint16")

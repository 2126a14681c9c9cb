"""Helpers for writing ops, where libraries import them from."""

from proa.base.data_feeder import check_dtype, check_type, check_variable_and_dtype, convert_dtype
from proa.base.framework import convert_np_dtype_to_dtype_
from proa.base.layer_helper import LayerHelper

__all__ = [
    "LayerHelper",
    "check_dtype",
    "check_type",
    "check_variable_and_dtype",
    "convert_dtype",
    "convert_np_dtype_to_dtype_",
]

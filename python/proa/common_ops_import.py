"""The conversions of dtypes, where libraries import them from."""

from proa.base.data_feeder import convert_dtype
from proa.base.framework import convert_np_dtype_to_dtype_

__all__ = ["convert_dtype", "convert_np_dtype_to_dtype_"]

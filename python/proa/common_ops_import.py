"""Helpers for writing ops, where libraries import them from."""

from collections.abc import Container
from typing import Any

from proa import Tensor, in_dynamic_mode
from proa.base.data_feeder import convert_dtype
from proa.base.framework import convert_np_dtype_to_dtype_
from proa.base.layer_helper import LayerHelper
from proa.static import Variable

__all__ = [
    "LayerHelper",
    "check_dtype",
    "check_type",
    "check_variable_and_dtype",
    "convert_dtype",
    "convert_np_dtype_to_dtype_",
]


def check_type(
    input: object, input_name: str, expected_type: Any, op_name: str, extra_message: str = ""
) -> None:
    """Outside eager mode, raises unless `input` is such. Any tensor serves as a variable."""
    kind = Variable if isinstance(input, Tensor) else type(input)
    if not (
        in_dynamic_mode() or isinstance(input, expected_type) or issubclass(kind, expected_type)
    ):
        raise TypeError(
            f"{op_name}: {input_name} must be {expected_type}, got {kind}. {extra_message}"
        )


def check_dtype(
    input_dtype: object,
    input_name: str,
    expected_dtype: Container[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Outside eager mode, raises unless `expected_dtype` has the dtype's name."""
    if not in_dynamic_mode() and (name := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(
            f"{op_name}: {input_name} must be of {expected_dtype}, got {name}. {extra_message}"
        )


def check_variable_and_dtype(
    input: Any,
    input_name: str,
    expected_dtype: Container[str],
    op_name: str,
    extra_message: str = "",
) -> None:
    """Outside eager mode, raises unless `input` is a tensor of one of those dtypes."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(input.dtype, input_name, expected_dtype, op_name, extra_message)


def check_shape(
    shape: Any,
    op_name: str,
    expected_shape_type: Any = (list, tuple, Variable),
    expected_element_type: Any = (int, Variable),
    expected_tensor_dtype: Container[str] | None = ("int32", "int64"),
) -> None:
    """Outside eager mode, raises unless `shape` and its items have such types and dtypes."""
    check_type(shape, "shape", expected_shape_type, op_name)
    for item in shape if isinstance(shape, (list, tuple)) else [shape]:
        if item is not shape and expected_element_type is not None:
            check_type(item, "each of shape", expected_element_type, op_name)
        if isinstance(item, Tensor) and expected_tensor_dtype is not None:
            check_dtype(item.dtype, "shape", expected_tensor_dtype, op_name)

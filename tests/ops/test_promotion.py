"""The dtype of an elementwise result."""

import numpy as np
import pytest

import proa as paddle


def ones(dtype, *shape):
    return paddle.to_tensor(np.ones(shape, dtype))


def both_orders(a, b):
    return {str((a * b).dtype), str((b * a).dtype)}


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [
        ("float16", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("int64", "complex64", "complex64"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_tensors_mix_among_floats_or_with_complex(a, b, result):
    assert both_orders(ones(a, 2), ones(b, 2)) == {f"paddle.{result}"}


def test_the_two_half_dtypes_give_float32():
    half = ones("float16", 2)
    assert both_orders(half, half.astype("bfloat16")) == {"paddle.float32"}


@pytest.mark.parametrize(
    ("a", "b"), [("int32", "int64"), ("int64", "float32"), ("bool", "float32")]
)
def test_other_tensors_do_not_mix(a, b):
    with pytest.raises(TypeError, match=f"{a} and {b}"):
        ones(a, 2) + ones(b, 2)


@pytest.mark.parametrize(
    ("tensor", "zero_d", "result"),
    [
        ("float32", "float64", "float32"),
        ("int32", "int64", "int32"),
        ("int64", "float64", "float64"),
        ("bool", "int32", "int32"),
        ("float64", "complex64", "complex128"),
    ],
)
def test_a_zero_d_tensor_counts_only_by_its_kind(tensor, zero_d, result):
    assert both_orders(ones(tensor, 2), ones(zero_d)) == {f"paddle.{result}"}


@pytest.mark.parametrize(
    ("a", "b", "result"),
    [("uint8", "int8", "int16"), ("int32", "int64", "int64"), ("int64", "float32", "float32")],
)
def test_two_zero_d_tensors_always_mix(a, b, result):
    assert both_orders(ones(a), ones(b)) == {f"paddle.{result}"}


@pytest.mark.parametrize(
    ("tensor", "number", "result"),
    [
        ("bool", True, "bool"),
        ("bool", 2, "int64"),
        ("uint8", 2, "uint8"),
        ("int64", 2.5, "float32"),
        ("float16", 2.5, "float16"),
        ("float32", 1j, "complex64"),
        ("float64", 1j, "complex128"),
    ],
)
@pytest.mark.parametrize("shape", [(), (2,)])
def test_a_number_has_no_width(tensor, number, result, shape):
    assert both_orders(ones(tensor, *shape), number) == {f"paddle.{result}"}


def test_only_floats_made_from_numbers_alone_take_the_default_dtype():
    paddle.set_default_dtype("float64")
    try:
        assert paddle.where(ones("bool", 2), 1, 0.5).dtype == paddle.float64
        assert (ones("int64", 2) / 2).dtype == (ones("int64", 2) * 0.5).dtype == paddle.float32
    finally:
        paddle.set_default_dtype("float32")

"""DenseTensor and places, as programs reach them through `base`."""

import numpy as np
import pytest

import proa as paddle
from proa import base
from proa.base import core

CPU = base.CPUPlace()
ROWS = np.arange(10.0).reshape(5, 2)


def test_lod_may_come_before_the_data():
    dense = core.DenseTensor([[2, 3]])
    assert not dense._is_initialized()
    dense.set(ROWS, CPU)
    assert dense.lod() == [[0, 2, 5]] and dense.has_valid_recursive_sequence_lengths()
    dense.set([1.5, 2.5], CPU)
    assert dense._dtype() == core.VarDesc.VarType.FP64
    assert not dense.has_valid_recursive_sequence_lengths()


def test_set_reaches_the_aliases():
    x = paddle.zeros([5, 2], "float64")
    row = x[1]
    x.get_tensor().set(ROWS, x.place)
    assert row.tolist() == [2, 3]


def test_dims_and_allocation():
    dense = base.Tensor()
    dense._set_dims([2, 3])
    dense._alloc_int(CPU)
    np.testing.assert_array_equal(np.array(dense), np.zeros((2, 3), "int32"), strict=True)
    dense.set(ROWS, CPU)
    dense._set_dims([10])
    np.testing.assert_array_equal(np.array(dense), ROWS.ravel())
    dense._clear()
    assert dense._ptr() == 0 and not dense._is_initialized()


def test_parts_and_copies():
    dense, copy = base.create_lod_tensor(ROWS, [[2, 3]], CPU), core.DenseTensor()
    copy._copy_from(dense, CPU)
    part = dense[-1, ::-1]
    dense._slice(3, 5).set(np.zeros((2, 2)), CPU)
    assert np.array(part).tolist() == [[9, 8]]
    np.testing.assert_array_equal(np.array(copy), ROWS)
    assert not np.array(dense)[3:].any()


def test_making_sequences():
    dense = base.create_lod_tensor([[1, 2], [3]], [[2, 1]], CPU)
    assert str(dense).splitlines() == [
        "  - lod: {{0, 2, 3}}",
        "  - shape: [3, 1]",
        "  - layout: NCHW",
        "  - place: Place(cpu)",
        "  - dtype: int64",
        "  - data: [1 2 3]",
    ]
    drawn = base.create_random_int_lodtensor([[2, 3]], [2], CPU, 7, 7)
    assert np.array(drawn).tolist() == [[7, 7]] * 5
    with pytest.raises(AssertionError, match="lengths"):
        base.create_lod_tensor([[1, 2], [3]], [[1, 2]], CPU)
    with pytest.raises(TypeError, match="array or a list"):
        base.create_lod_tensor(3, [[1]], CPU)


def test_lod_survives_what_keeps_the_rows():
    x = paddle.to_tensor(base.create_lod_tensor(ROWS, [[2, 3]], CPU))
    for y in (x.reshape([5, 1, 2]), x @ x.T, x.clone().reshape_([5, 2, 1])):
        assert y.get_tensor().lod() == [[0, 2, 5]]
    assert x.reshape([10]).get_tensor().lod() == []


def test_places():
    with base.dygraph.guard(CPU):
        assert paddle.ones([1])._copy_to(CPU).place == CPU
    assert base.cpu_places(2) == [CPU, CPU]
    assert isinstance(paddle.set_device("cpu"), paddle.CPUPlace)
    for make in (paddle.XPUPlace, paddle.IPUPlace, lambda: paddle.CustomPlace("npu")):
        with pytest.raises(ValueError, match="device"):
            make()

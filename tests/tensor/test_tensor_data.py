"""Data on its way into and out of tensors."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import proa as paddle

each = pytest.mark.parametrize
NUMPY_DTYPES = "bool uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"


def exact(x, want):
    np.testing.assert_array_equal(x.numpy(), np.asarray(want), strict=True)


@each(
    "data, dtype",
    [
        (True, "bool"),
        (3, "int64"),
        (2.5, "float32"),
        (1j, "complex64"),
        ([], "float32"),
        ([[], []], "float32"),
        ([True, 2], "int64"),
        (((1, 2.5), [3, 4]), "float32"),
        ([2**63 - 1, -(2**63)], "int64"),
        ([np.ones(2), np.zeros(2)], "float32"),
        ([np.int32(1), np.int32(2)], "int64"),
        ([np.uint8(1)], "uint8"),
        (np.float64(0.1), "float64"),
        (np.int32(7), "int32"),
        (np.zeros((2, 0, 3), "int8"), "int8"),
    ],
)
def test_to_tensor_chooses_the_dtype(data, dtype):
    exact(paddle.to_tensor(data), np.array(data, dtype))


def test_lists_of_tensors_keep_their_dtype():
    row = paddle.to_tensor([1, 2], "int32")
    exact(paddle.to_tensor([row, row]), np.array([[1, 2], [1, 2]], "int32"))
    exact(paddle.to_tensor([row[0], 0.5]), np.array([1, 0.5], "float32"))


def test_default_dtype_reaches_python_floats_and_traces():
    paddle.set_default_dtype("float64")
    try:
        assert paddle.get_default_dtype() == "float64"
        exact(paddle.to_tensor(0.1), 0.1)
        assert paddle.ones([2]).dtype == paddle.float64
    finally:
        paddle.set_default_dtype(paddle.float32)
    assert paddle.ones([2]).dtype == paddle.float32
    with pytest.raises(TypeError, match="int32"):
        paddle.set_default_dtype("int32")


def nested(depth):
    data = [0]
    for _ in range(depth):
        data = [data]
    return data


@each(
    "data, error",
    [
        ([[1, 2], [3]], ValueError),
        ([1, [2]], ValueError),
        ([[1], 2], ValueError),
        ([[], 2], ValueError),
        (nested(100_000), ValueError),
        (np.zeros([1] * 10), ValueError),
        (2**63, ValueError),
        (np.ones(2, "uint32"), ValueError),
        (np.array([None]), ValueError),
        (["a"], ValueError),
        ("a", TypeError),
        (None, TypeError),
    ],
    ids=lambda value: "",
)
def test_to_tensor_refuses(data, error):
    with pytest.raises(error, match="to_tensor"):
        paddle.to_tensor(data)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data(), st.sampled_from(NUMPY_DTYPES.split()), st.booleans())
def test_any_array_goes_in_and_comes_out(data, dtype, swapped):
    whole = data.draw(arrays.arrays(dtype, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)))
    order = data.draw(st.permutations(range(whole.ndim)))
    whole = whole.transpose(order)
    want = np.asarray(whole[data.draw(arrays.basic_indices(whole.shape))])
    given = want.astype(want.dtype.newbyteorder()) if swapped else want
    for x in (paddle.to_tensor(given), paddle.from_numpy(given)):
        exact(x, want)
        np.testing.assert_equal(x.tolist(), want.tolist())


@each("count", [3, 3000])
def test_to_tensor_converts(count):
    data = np.linspace(-100, 100, count)
    exact(paddle.to_tensor(data, "int16"), data.astype("int16"))
    exact(paddle.to_tensor(data.tolist(), np.float16), data.astype("float16"))


def test_bfloat16_travels_as_bits():
    x = paddle.to_tensor([1.0, -2.5], "bfloat16")
    exact(x, np.array([0x3F80, 0xC020], "uint16"))
    assert x.tolist() == paddle.to_tensor(x.numpy()).tolist() == [1.0, -2.5]


def test_large_strided_tensor_comes_out():
    data = np.arange(300 * 400, dtype="float32").reshape(300, 400)
    exact(paddle.to_tensor(data).T, data.T)


def test_copies_are_independent():
    data = np.ones(3, "float32")
    x = paddle.to_tensor(data)
    others = [paddle.to_tensor(x), x.clone(), copy.deepcopy(x), copy.copy(x), x.cast("float32")]
    out = x.numpy()
    data[0] = 5
    x[1] = 7
    exact(x, np.array([1, 7, 1], "float32"))
    assert out.tolist() == [1, 1, 1]
    for other in others:
        assert other.tolist() == [1, 1, 1]
        other[2] = 9
    assert x.tolist() == [1, 7, 1]


def test_numbers_from_one_element():
    x = paddle.to_tensor([[2.75]])
    assert (float(x), int(x), bool(x), complex(x), x.item()) == (2.75, 2, True, 2.75, 2.75)
    assert "abc"[paddle.to_tensor(1)] == "b"
    assert int(paddle.to_tensor(2**63 - 1)) == 2**63 - 1
    grid = paddle.arange(6).reshape([2, 3]).T
    assert (grid.item(1), grid.item(2, 1), grid.item(-1)) == (3, 5, 5)
    for convert in (float, int, bool):
        with pytest.raises(AssertionError, match=r"\[3, 2\]"):
            convert(grid)
    for index in [(), (6,), (0, 2), (0, 0, 0)]:
        with pytest.raises(ValueError, match="item"):
            grid.item(*index)


@each("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_parameters_survive_copying(duplicate):
    weight = paddle.base.framework.EagerParamBase([2, 3], "bfloat16", name="w", need_clip=False)
    weight.set_value(paddle.arange(6).reshape([2, 3]).astype("bfloat16"))
    weight.itself = weight
    twin = duplicate(weight)
    assert type(twin) is type(weight) and twin.itself is twin and twin.name.startswith("w")
    assert (twin.trainable, twin.persistable, twin.need_clip) == (True, True, False)
    assert (twin.dtype, twin.tolist()) == (paddle.bfloat16, [[0, 1, 2], [3, 4, 5]])


class TestDLPack:
    @each("dtype", NUMPY_DTYPES.split())
    def test_memory_is_shared_both_ways(self, dtype):
        data = np.zeros((3, 4), dtype)
        x = paddle.from_dlpack(data[::-1, 1::2])
        back = np.from_dlpack(x)
        data[0, 1] = 1
        x[0, 1] = 1
        assert data[2, 3] == back[2, 0] == x[2, 0].item() == 1

    def test_exported_memory_stays_shared_through_every_write(self):
        x = paddle.zeros([4])
        earlier = x.clone()
        seen = np.from_dlpack(x)
        later = x.clone()
        x.add_(paddle.ones([4]))
        assert seen.tolist() == [1] * 4
        x.set_value(np.full(4, 2, "float32"))
        assert seen.tolist() == [2] * 4 and x.data_ptr() == seen.ctypes.data
        assert earlier.tolist() == later.tolist() == [0] * 4

    def test_foreign_write_cannot_change_a_gradient(self):
        data = np.array([3.0])
        weight = paddle.to_tensor(np.ones(1), stop_gradient=False)
        loss = weight * paddle.from_numpy(data)
        data[0] = 100
        loss.backward()
        assert weight.grad.item() == 3

    def test_two_imports_of_one_array_overlap(self):
        data = np.arange(600.0)
        paddle.from_numpy(data)[1:] = paddle.from_numpy(data[:-1])
        assert data.tolist() == [0, *range(599)]

    def test_each_side_keeps_the_memory_alive(self):
        data = np.arange(4.0)
        alive = weakref.ref(data)
        x = paddle.from_dlpack(data)
        del data
        seen = np.from_dlpack(x[1:])
        del x
        assert alive() is not None and seen.tolist() == [1, 2, 3]
        del seen
        gc.collect()
        assert alive() is None

    def test_capsule_is_used_once(self):
        x = paddle.to_tensor([1.0, 2.0], "bfloat16")
        capsule = paddle.utils.dlpack.to_dlpack(x)
        assert paddle.utils.dlpack.from_dlpack(capsule).tolist() == [1, 2]
        with pytest.raises(TypeError, match="from_dlpack"):
            paddle.from_dlpack(capsule)

    def test_read_only_memory_is_copied(self):
        data = np.frombuffer(bytes(8), "float32")
        paddle.from_dlpack(data).fill_(1)
        assert data.tolist() == [0, 0]
        with pytest.raises(BufferError):
            paddle.from_dlpack(data, copy=False)

    def test_export_needs_detaching(self):
        with pytest.raises(BufferError, match="detach"):
            np.from_dlpack(paddle.to_tensor([1.0], stop_gradient=False))


@pytest.mark.parametrize("count", [1, 1000])
def test_large_unsigned_integers_stay_positive(count):
    assert paddle.to_tensor(np.full(count, 2**63, "uint64"), "float64").min().item() == 2.0**63

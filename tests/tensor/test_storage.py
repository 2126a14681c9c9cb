"""What aliases what, whatever order the axes have in memory."""

import numpy as np
import pytest

import proa as paddle
import proa.nn.functional as F


def kernels_of(call):
    before = paddle._core.counts()["kernels"]
    call()
    return paddle._core.counts()["kernels"] - before


def random_view(rng, x, want):
    """One view of both the tensor and the array, or both as they are."""
    choice = rng.integers(4)
    if choice == 0:
        order = rng.permutation(want.ndim).tolist()
        return x.transpose(order), want.transpose(order)
    if choice == 1:
        steps = [slice(None), slice(1, None), slice(None, None, -1), slice(None, None, 2), 0]
        index = (slice(None), *(steps[rng.integers(5)] for _ in want.shape[1:]))
        return (x[index], want[index]) if want.size else (x, want)
    if choice == 2 and want.flags.c_contiguous:
        return x.reshape([-1]), want.reshape(-1)
    return (x.diagonal(), np.einsum("ii...->...i", want)) if want.shape[:2] == (3, 3) else (x, want)


@pytest.mark.parametrize("seed", range(40))
def test_axis_order_is_invisible(seed):
    rng = np.random.default_rng(seed)
    data = rng.standard_normal((3, 3, 4))
    order = rng.permutation(3).tolist()
    # The copy shares the buffer, whose axes are therefore in another order than its own.
    whole = paddle.to_tensor(data).transpose(order).clone()
    expected = data.transpose(order).copy()
    assert whole.is_contiguous()
    x, want = whole, expected
    for _ in range(3):
        x, want = random_view(rng, x, want)
    x.add_(paddle.to_tensor(1.0))
    want += 1
    np.testing.assert_array_equal(x.numpy(), want)
    np.testing.assert_array_equal(whole.numpy(), expected)


def test_contiguous_is_row_major_in_memory():
    x = paddle.arange(6).reshape([2, 3]).T.contiguous()
    assert kernels_of(x.data_ptr) == 0
    assert np.from_dlpack(x).flags.c_contiguous and x.tolist() == [[0, 3], [1, 4], [2, 5]]


def test_views_and_copies_run_no_kernel():
    x = paddle.ones([4, 6])
    assert kernels_of(lambda: (x.T[1:], x.reshape([2, -1]), x.unbind(), x.clone(), x.detach())) == 0


def test_weight_takes_its_order_once_and_keeps_it():
    data = np.random.default_rng(0).standard_normal((8, 4, 3, 3)).astype("float32")
    weight = paddle.base.framework.EagerParamBase(paddle.to_tensor(data))
    row, x = weight.detach()[1], F.conv2d(paddle.ones([2, 4, 5, 5]), paddle.ones([4, 4, 1, 1]))
    want = F.conv2d(x, paddle.to_tensor(data)).numpy()
    plain = paddle.to_tensor(data)
    with_reordering = kernels_of(lambda: F.conv2d(x, plain))
    F.conv2d(x, weight)
    weight.set_value(2 * data)
    assert kernels_of(lambda: F.conv2d(x, weight)) < with_reordering
    np.testing.assert_array_equal(F.conv2d(x, weight).numpy(), 2 * want)
    np.testing.assert_array_equal(row.numpy(), 2 * data[1])
    assert weight.strides == [36, 9, 3, 1]


def test_source_that_overlaps_its_target():
    x = paddle.arange(400.0).reshape([20, 20])
    want = x.numpy()
    x.add_(x.T)
    x[1:] = x[:-1]
    x[::-1].copy_(x)
    want = want + want.T
    want[1:] = want[:-1].copy()
    np.testing.assert_array_equal(x.numpy(), want[::-1])


def test_target_that_overlaps_itself():
    x = paddle.zeros([6])
    with pytest.raises(ValueError, match=r"setitem: .* share memory"):
        x.unfold(0, 3, 1)[0] = 5
    x.unfold(0, 3, 1).add_(paddle.ones([4, 3]))
    x.unfold(0, 2, 3)[0] = 0
    x[3:].unfold(0, 2, 1).fill_(2)
    assert x.tolist() == [0, 0, 1, 2, 2, 2]


def test_failed_write_changes_nothing():
    x = paddle.to_tensor([4, 6])
    with pytest.raises(ZeroDivisionError):
        x.floor_divide_(paddle.to_tensor([2, 0]))
    assert x.tolist() == [4, 6]


def test_write_of_another_type_rebinds():
    x = paddle.ones([2])
    view = x[:]
    x.add_(paddle.ones([2], "float64"))
    assert (x.dtype, x.tolist(), view.tolist()) == (paddle.float64, [2, 2], [1, 1])


def test_set_value_and_data():
    x = paddle.zeros([2, 2])
    x[1].set_value(np.ones(2, "float32"))
    x[0].fill_(3)
    x[:, 0].zero_()
    assert x.tolist() == [[0, 3], [0, 1]]
    for bad in (np.ones(3, "float32"), np.ones((2, 2))):
        with pytest.raises(AssertionError, match="set_value"):
            x.set_value(bad)
    x.data = other = paddle.arange(3)
    other[0] = 7
    assert x.tolist() == [7, 1, 2]


def test_view_as_another_dtype():
    data = np.arange(8, dtype="float32").reshape(2, 4)
    x = paddle.to_tensor(data.T.copy()).T.clone()
    for dtype in ("int32", "uint8", "complex64"):
        np.testing.assert_array_equal(x.view(dtype).numpy(), data.view(dtype))
    x.view("int32").zero_()
    assert not x.any()
    for call in (lambda: x.T.view("uint8"), lambda: x[:, :3].view("int64"), lambda: x.T.view([8])):
        with pytest.raises(ValueError, match="view"):
            call()


def test_as_strided_stays_inside_the_storage():
    x = paddle.arange(6, dtype="int32")
    assert x[3:].as_strided([2, 2], [1, 2], 4).tolist() == [[1, 3], [2, 4]]
    for shape, strides, offset in [
        ([7], [1], 0),
        ([2], [-1], 0),
        ([1], [1], 2),
        ([1], [1], 24),
        ([-1], [1], 0),
        ([3], [2**62], 0),
        ([2, 2], [1], 0),
    ]:
        with pytest.raises(ValueError):
            x.as_strided(shape, strides, offset)

"""x[index] and x[index] = value against NumPy, for every kind of index."""

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import proa as paddle

seeded = settings(max_examples=150, deadline=None, derandomize=True, database=None)


@st.composite
def shapes_and_indices(draw):
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 3, 4, 5]), max_size=4))
    bounds = st.none() | st.integers(-7, 7)
    index, axis = [], 0
    for _ in range(draw(st.integers(0, 4))):
        kinds = ["new", "bool"] if any(item is ... for item in index) else ["new", "bool", "..."]
        if axis < len(shape):
            kinds += ["slice", "slice", "mask"] + ["int", "tensor", "tensor"] * (shape[axis] > 0)
        kind = draw(st.sampled_from(kinds[::-1]))
        if kind == "...":
            index.append(...)
            axis = draw(st.integers(axis, len(shape)))
            continue
        if kind == "new":
            index.append(None)
            continue
        if kind == "bool":
            index.append(draw(st.booleans()))
            continue
        places = st.integers(-shape[axis], max(shape[axis] - 1, 0))
        if kind == "slice":
            step = draw(st.sampled_from([None, 1, 2, 3, -1, -2]))
            index.append(slice(draw(bounds), draw(bounds), step))
        elif kind == "int":
            index.append(draw(places))
        elif kind == "tensor":
            own = draw(st.sampled_from([(), (1,), (2,), (3, 1), (3, 2)]))
            index.append(draw(arrays.arrays("int64", own, elements=places, fill=st.nothing())))
        else:
            own = shape[axis : axis + draw(st.integers(1, 2))]
            index.append(draw(arrays.arrays("bool", tuple(own), fill=st.nothing())))
            axis += len(own) - 1
        axis += 1
    return shape, tuple(index)


def as_tensors(index):
    return tuple(paddle.to_tensor(i) if isinstance(i, np.ndarray) else i for i in index)


def numbered(shape, first=0):
    return np.arange(first, first + np.prod(shape, dtype=int), dtype="float64").reshape(shape)


def leaf(array):
    return paddle.to_tensor(array, stop_gradient=False)


def exact(tensor, want):
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(want), strict=True)


def integers_first(data, index):
    """The view that the integers of `index` leave, and the rest of it, with `...` spelled out."""

    def axes_of(item):
        if isinstance(item, np.ndarray) and item.dtype == bool:
            return item.ndim
        return int(item is not None and item is not ... and not isinstance(item, bool))

    spare = [slice(None)] * (data.ndim - sum(map(axes_of, index)))
    integers, rest = [], []
    for item in (each for part in index for each in (spare if part is ... else [part])):
        if type(item) is int or (isinstance(item, np.ndarray) and item.ndim == 0):
            integers.append(int(item))
        else:
            is_mask = isinstance(item, np.ndarray) and item.dtype == bool
            if is_mask and item.shape != data.shape[len(integers) :][: item.ndim]:
                raise IndexError("NumPy lets an empty mask fit any axis")
            integers += [slice(None)] * axes_of(item)
            rest.append(item)
    return data[(*integers, ...)], tuple(rest)


def picked_from(data, index):
    view, rest = integers_first(data, index)
    return view[rest]


def test_integers_do_not_move_the_picked_axis():
    x, index = paddle.zeros([3, 4, 5]), paddle.to_tensor([0, 1])
    assert x[1, :, index].shape == x[1][:, index].shape == [4, 2]


def numpy_accepts(data, index):
    try:
        picked_from(data, index)
    except IndexError:
        return False
    return True


@seeded
@given(shapes_and_indices())
def test_getitem_follows_numpy(case):
    shape, index = case
    data = numbered(shape)
    x = leaf(data)
    if not numpy_accepts(data, index):
        with pytest.raises((IndexError, ValueError)):
            x[as_tensors(index)]
        return
    picked, weight = x[as_tensors(index)], numbered(np.shape(picked_from(data, index)), 1)
    exact(picked, picked_from(data, index))

    picked.backward(paddle.to_tensor(weight))
    sources = np.ravel(picked_from(data, index)).astype(int)
    exact(x.grad, np.bincount(sources, weight.ravel(), data.size).astype(float).reshape(shape))


@seeded
@given(shapes_and_indices(), st.data())
def test_setitem_follows_numpy(case, more):
    shape, index = case
    data = numbered(shape)
    assume(numpy_accepts(data, index))
    target = np.shape(picked_from(data, index))
    kept = target[more.draw(st.integers(0, len(target))) :]
    new = numbered([more.draw(st.sampled_from([size, 1])) for size in kept], data.size)
    x, value = leaf(data), leaf(new)
    out, want = x * 1, data.copy()
    view, rest = integers_first(want, index)
    out[as_tensors(index)], view[rest] = value, new
    exact(out, want)

    # Each element of the result is the number of the element that it came from.
    weight = numbered(shape, 1)
    out.backward(paddle.to_tensor(weight))
    slopes = np.bincount(want.ravel().astype(int), weight.ravel(), data.size + new.size)
    exact(x.grad, slopes[: data.size].astype(float).reshape(shape))
    exact(value.grad, slopes[data.size :].astype(float).reshape(new.shape))


@pytest.mark.parametrize(
    "target, source",
    [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]), (np.s_[::-1], ...), ([1, 2, 3], np.s_[:3])],
)
def test_a_source_may_overlap_its_target(target, source):
    want = numbered([40])
    x = paddle.to_tensor(want)
    x[target], want[target] = x[source], want[source].copy()
    exact(x, want)


def test_a_bad_index_writes_nothing():
    x = paddle.zeros([3], "float64")
    with pytest.raises(IndexError):
        x[[0, 3]] = 1
    exact(x, np.zeros(3))


def test_views_and_copies():
    x = paddle.zeros([4, 4], "float64")
    views = [x[::-1, None], x[paddle.to_tensor(0)], x.T, x.diagonal(), x.T.diagonal()]
    views += [x.unbind(1)[0], x.unfold(0, 2, 2)[0], x.reshape([2, 8]), x.narrow(0, 0, 1)]
    copies = [x[[0]], x[x == 0], x.expand([4, 4]), x.split(1)[0], x.unstack()[0], x.flip(0)]
    x[0, 0] = 1
    assert [float(view.sum()) for view in views] == [1] * len(views)
    assert [float(copy.sum()) for copy in copies] == [0] * len(copies)


def test_changing_bounds_compile_nothing():
    x, row = paddle.zeros([20, 30]), paddle.ones([30])

    def use(i):
        x[i] = row
        x[2:5, i : i + 3] = i
        return x[i : i + 4, :-i].clone(), x.roll([i, -i], [0, 1])

    use(2)
    before = paddle._core.counts()["compiles"]
    for i in range(3, 15):
        use(i)
    assert paddle._core.counts()["compiles"] == before

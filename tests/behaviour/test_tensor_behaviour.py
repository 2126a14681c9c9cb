"""Casts, empty tensors, in-place reshape, places and LoD."""

import os

import numpy as np
import pytest
from arrays import DTYPES, INEXACT, INTEGERS, close, converted, exact, noise, tensor
from modes import GRAPH_MODES, build, static_mode

import proa as paddle

each = pytest.mark.parametrize


def dense(x):
    return x.value().get_tensor()


def with_lod(array, lod):
    holder = paddle.base.core.DenseTensor()
    holder.set(array, paddle.CPUPlace())
    holder.set_lod(lod)
    return holder


class TestTensor:
    """LoD is a list of levels, each the offsets at which the sequences along axis 0 start."""

    SAMPLE = np.array([0, 1, 2.75, 0.5, 100.3, 127, 3j, 7 - 2j, -1, -2.75, -100.7, 0])

    @each("source", DTYPES)
    def test_cast_to_every_dtype(self, source):
        for target in DTYPES:
            # A negative float has no defined unsigned value.
            sample = self.SAMPLE[:8] if "uint8" in (source, target) else self.SAMPLE
            data = converted(sample.reshape(2, -1), source)
            x = tensor(data, source)
            dtype = getattr(paddle, target)
            for out in (paddle.cast(x, target), x.astype(dtype), x.T.cast(target).T):
                assert out.dtype == dtype
                exact(out, converted(data, target))

    def test_narrowing_integers_wraps(self):
        data = np.array([300, -129, 2**31, 2**40 + 5, -(2**63), 2**63 - 1])
        for target in INTEGERS:
            exact(paddle.cast(tensor(data), target), data.astype(target))

    @each("source", INEXACT)
    def test_cast_gradient_is_cast_back(self, source):
        for target in INEXACT:
            x = tensor(converted(self.SAMPLE, source), source, grad=True)
            incoming = converted(noise(40, self.SAMPLE.shape, "complex64"), target)
            paddle.cast(x, target).backward(tensor(incoming, target))
            assert x.grad.dtype == getattr(paddle, source)
            exact(x.grad, converted(incoming, source))

    def test_cast_copies_and_astype_need_not(self):
        x = paddle.ones([3])
        copy = paddle.cast(x, "float32")
        assert x.astype("float32") is x
        x[0] = 5.5
        exact(copy, np.ones(3, "float32"))
        assert x.cast_("int32") is x
        exact(x, np.array([5, 1, 1], "int32"))
        with pytest.raises((TypeError, ValueError), match="float33"):
            paddle.cast(x, "float33")

    @each("dtype", DTYPES)
    def test_zero_bytes(self, dtype, tmp_path):
        want = converted(np.zeros((2, 0, 3)), dtype)
        x = paddle.cast(paddle.zeros([2, 0, 3]), dtype)
        assert (x.size, x.dtype) == (0, getattr(paddle, dtype))
        paddle.save({"x": x}, str(tmp_path / "empty.pdparams"))
        for same in (
            x,
            x.clone(),
            x.cpu(),
            x.to("cpu"),
            paddle.load(str(tmp_path / "empty.pdparams"))["x"],
        ):
            exact(same, want)
        exact(x.transpose([1, 2, 0]), want.transpose(1, 2, 0))
        exact(x.reshape([-1, 3]), want.reshape(0, 3))

    def test_zero_bytes_have_a_gradient(self):
        x = tensor(np.zeros((0, 3), "float32"), grad=True)
        paddle.cast(x, "float64").reshape([-1]).sum().backward()
        exact(x.grad, np.zeros((0, 3), "float32"))

    def test_reshape_in_place(self):
        """A 0 in the new shape copies that axis. Views keep their own shape and share the data."""
        data = noise(41, (2, 6))
        x = tensor(data)
        row, flat = x[1], x.reshape([12])
        assert x.reshape_([0, -1, 2]) is x
        exact(x, data.reshape(2, 3, 2))
        x[1, 0, 1] = data[1, 1] = 9.0
        exact(row, data[1])
        exact(flat, data.ravel())
        for bad in ([5, 2], [-1, -1], [-1, 5]):
            with pytest.raises(ValueError):
                x.reshape_(bad)
        exact(x, data.reshape(2, 3, 2))

    def test_reshape_in_place_of_a_strided_view(self):
        data = noise(42, (2, 3))
        base = tensor(data)
        exact(base.T.reshape_([6]), data.T.ravel())
        exact(base, data)

    def test_reshape_in_place_leaves_a_detached_twin_alone(self):
        """Paddle 3.3.1 reshapes both, though detach is documented to share only the data."""
        x = paddle.ones([6])
        twin = x.detach()
        twin.reshape_([2, 3])
        assert x.shape == [6]

    def test_reshape_in_place_with_autograd(self):
        data, weight = noise(43, (6,)), noise(44, (2, 3))
        with pytest.raises(ValueError):
            tensor(data, grad=True).reshape_([2, 3])
        x = tensor(data, grad=True)
        h = x * 2
        h.reshape_([2, 3])
        (h * tensor(weight)).sum().backward()
        close(x.grad, 2 * weight.ravel())

    def test_places(self):
        data = noise(45, (2, 3))
        x, here = tensor(data), paddle.get_device()
        assert here.startswith(os.environ["PROA_DEVICE"])
        for y in (
            x,
            x + 1,
            x.astype("int32"),
            x.reshape([6]),
            x[:0],
            x.cpu().to(here),
            paddle.to_tensor(data, place=x.place),
            paddle.zeros([2]),
        ):
            assert str(y.place) == f"Place({here})" and y.place == x.place
        for y in (
            x.cpu(),
            x.to("cpu"),
            x.to(paddle.CPUPlace()),
            x.cpu().reshape_([2, 3]),
            paddle.to_tensor(data, place=paddle.CPUPlace()),
        ):
            assert y.place.is_cpu_place() and y.place == paddle.CPUPlace()
            exact(y, data)
        with pytest.raises(ValueError):
            x.to("abacus")

    def test_to_converts_and_passes_gradients(self):
        data = noise(46, (4,))
        x = tensor(data, grad=True)
        for y in (
            x.to("float64"),
            x.to("cpu", "float64"),
            x.to(dtype=paddle.float64),
            x.to(paddle.ones([1], "float64")),
        ):
            exact(y, data.astype("float64"))
        exact(x, data)
        (x.to("float64").cpu().to(x.place) * 3).sum().backward()
        exact(x.grad, np.full(4, 3, "float32"))
        assert x.grad.place == x.place

    def test_dense_tensor_is_the_tensors_own_data(self):
        old, new = noise(47, (5, 2)), np.arange(3)
        x = tensor(old)
        assert dense(x).shape() == x.get_tensor().shape() == [5, 2] and dense(x).lod() == []
        exact(np.array(dense(x)), old)
        dense(x).set(new, paddle.CPUPlace())
        exact(x, new)
        exact(paddle.to_tensor(with_lod(old, [[0, 5]])), old)

    def test_lod_is_set_checked_and_passed_on(self):
        """3.3.1 has a setter for lengths, and no recursive_sequence_lengths to read them."""
        x = tensor(noise(48, (5, 2)))
        dense(x).set_recursive_sequence_lengths([[2, 1], [1, 0, 4]])
        assert dense(x).lod() == [[0, 2, 3], [0, 1, 1, 5]]
        dense(x).set_lod([[0, 2, 5]])
        for bad in ([[0, 2, 4]], [[0, 3, 2, 5]], [[1, 5]], [[0, 3], [0, 2, 5]]):
            with pytest.raises(ValueError):
                dense(x).set_lod(bad)
        with pytest.raises(ValueError):
            dense(x).set_recursive_sequence_lengths([[1, 1]])
        for y in (x, x.clone(), x.detach(), x.astype("float64"), x + x, paddle.tanh(x)):
            assert dense(y).lod() == [[0, 2, 5]]


@each("mode", GRAPH_MODES)
def test_casts_in_a_graph(mode):
    targets = ["bool", "int8", "int64", "float16", "float64", "complex64"]

    def casts(x):
        return [paddle.cast(x, target) for target in targets]

    run = build(mode, casts, ([None], "float32"))
    for data in (converted(TestTensor.SAMPLE, "float32"), np.zeros(0, "float32")):
        for got, target in zip(run(data), targets, strict=True):
            exact(got, data.astype(target))


def test_lod_survives_a_binary_file_and_the_executor(tmp_path):
    """Only a load in static mode gives the LoD back: in eager mode 3.3.1 drops it."""
    data, lod = noise(49, (3, 2)), [[0, 1, 3]]
    # Without a scope of its own, Paddle attaches this LoD to what later programs fetch.
    with static_mode(), paddle.static.scope_guard(paddle.static.Scope()):
        paddle.save(with_lod(data, lod), tmp_path / "ragged.bin", use_binary_format=True)
        loaded, program = paddle.load(tmp_path / "ragged.bin"), paddle.static.Program()
        assert loaded.lod() == lod
        with paddle.static.program_guard(program):
            wide = paddle.cast(paddle.static.data("x", [None, 2], lod_level=1), "float64")
        executor = paddle.static.Executor()
        (out,) = executor.run(program, {"x": loaded}, [wide], return_numpy=False)
    assert out.lod() == lod
    exact(np.array(out), data.astype("float64"))
    exact(paddle.load(tmp_path / "ragged.bin"), data)

"""Tensor as a Python class, the functions of the op table, and the process's settings."""

import gc
import inspect
import pickle
import weakref

import numpy as np
import pytest

import proa as paddle

each = pytest.mark.parametrize


def test_shape_and_size():
    x = paddle.zeros([2, 3])
    assert x.shape == [2, 3] == x.size() and x.shape == (2, 3) and x.shape != (2,)
    assert repr((1,) + x.shape[:1] + [4]) == "paddle.Size([1, 2, 4])"
    assert (x.size, x.size(-1), x.ndim, len(x), x.shape.numel()) == (6, 3, 2, 2, 6)
    assert (x.T.strides, x[1].offset, x.unsqueeze(1).strides) == ([1, 3], 12, [3, 3, 1])
    assert [row.shape for row in x] == [row.shape for row in reversed(x)] == [[3], [3]]
    with pytest.raises(AssertionError):
        len(x[0, 0])


def test_dtypes():
    assert (str(paddle.float32), repr(paddle.float32)) == (
        "paddle.float32",
        "<DataType.FLOAT32: 10>",
    )
    assert paddle.float32 not in ("float32", np.float32)
    x = paddle.ones([1])
    for spelling in (paddle.int16, "int16", np.int16, np.dtype(">i2")):
        assert x.astype(spelling).dtype is paddle.int16
    assert (x.long().dtype, x.half().element_size(), x.bool().itemsize) == (paddle.int64, 2, 1)
    assert x.float() is x.astype(dtype="float32") is x.cpu() is x.contiguous() is x
    with pytest.raises(TypeError, match="float33"):
        x.astype("float33")


def test_limits():
    for name in ("float16", "float32", "float64"):
        for field in ("min", "max", "eps", "tiny", "bits"):
            assert getattr(paddle.finfo(name), field) == getattr(np.finfo(name), field)
    for name in ("uint8", "int8", "int16", "int32", "int64"):
        ours, theirs = paddle.iinfo(name), np.iinfo(name)
        assert (ours.min, ours.max, ours.bits) == (theirs.min, theirs.max, theirs.bits)


def test_it_can_be_patched_and_subclassed(monkeypatch):
    class Tagged(paddle.Tensor):
        def tag(self):
            return "tagged"

    x = Tagged([1, 2])
    assert x.tag() == "tagged" and (x + x).tolist() == [2.0, 4.0] and x.add_(x) is x
    monkeypatch.setattr(paddle.Tensor, "__add__", lambda a, b: "patched")
    assert x + x == paddle.ones([1]) + 1 == "patched"


def test_constructor():
    assert paddle.Tensor().shape == [0] and paddle.Tensor(2, 3).shape == [2, 3]
    assert paddle.Tensor(np.ones(2)).dtype == paddle.float64
    assert paddle.tensor([1.0], requires_grad=True).stop_gradient is False


def test_attributes_die_with_the_tensor():
    x = paddle.ones([1])
    x.itself, x.name = x, "named"
    alive = weakref.ref(x)
    assert {x: 1}[x] == 1
    del x
    gc.collect()
    assert alive() is None
    fresh = paddle.ones([1])
    assert not vars(fresh) and fresh.name.startswith("generated_tensor_")


def test_operators():
    x, ones = paddle.to_tensor([1.0, 2.0]), np.ones(2, "float32")
    for got in (ones + x, x + ones, np.float32(1) + x, 1 + x, x - np.int64(-1)):
        assert (got.dtype, got.tolist()) == (paddle.float32, [2, 3])
    assert (2**x).tolist() == [2, 4] and (x**2).tolist() == [1, 4] and (x @ ones).item() == 3
    assert (x == None) is False and (x != None) is True  # noqa: E711
    assert (1.5 < x).tolist() == [False, True]  # noqa: SIM300
    kept = x
    x += 1
    assert kept.tolist() == [1, 2]
    for bad in (None, [1, 2], "a"):
        with pytest.raises(TypeError):
            x + bad
    with pytest.raises(ValueError, match="int64"):
        x + 2**63


class TestFunctions:
    def test_every_declaration_has_a_signature_and_a_doc(self):
        for path, function in paddle._core.functions.items():
            assert function.__doc__, path
            assert inspect.signature(function) is not None
            assert pickle.loads(pickle.dumps(function)) is function

    def test_signature(self):
        assert str(inspect.signature(paddle.reshape)) == "(x, shape, name=None)"
        assert str(inspect.signature(paddle.ones([1]).reshape_)) == "(shape, name=None)"

    def test_spellings_of_arguments(self):
        x = paddle.ones([2, 3])
        three = paddle.to_tensor(3)
        for shape in ([3, 2], (three, -1), np.array([3, 2]), paddle.to_tensor([3, 2]), x.T.shape):
            assert x.reshape(shape).shape == paddle.reshape(input=x, shape=shape).shape == [3, 2]
        assert x.reshape(three, 2).shape == paddle.zeros(3, 2).shape == [3, 2]
        assert x.sum(**{"".join(["ax", "is"]): np.int8(0)}).shape == [3]

    @each(
        "call, error, words",
        [
            (lambda x: x.reshape([2], colour=1), TypeError, "reshape.*colour"),
            (lambda x: x.reshape(), TypeError, "reshape.*shape"),
            (lambda x: x.reshape([2], shape=[2]), TypeError, "several values for 'shape'"),
            (lambda x: x.reshape(["a"]), TypeError, "reshape: shape must be a list of integers"),
            (lambda x: x.flatten(0, 0, None, 1), TypeError, "too many"),
            (lambda x: x.sort(dim=0), TypeError, "paddle.compat"),
            (lambda x: paddle.exp([1.0]), ValueError, "exp: x must be a tensor"),
            (lambda x: x.add_(paddle.ones([3, 2])), ValueError, r"^add_: .*\[3, 2\]"),
            (paddle.stack, ValueError, "stack: x must be a list of tensors"),
            (lambda x: x.reshape_([3]), ValueError, "^reshape_: "),
            (lambda x: x.reshape([2] + [1] * 9), ValueError, "10 axes"),
            (lambda x: paddle.zeros([2**40, 2**40]), ValueError, "^zeros: "),
            (lambda x: paddle.zeros([2**50]), MemoryError, "^zeros: "),
            (lambda x: paddle.zeros([2], device="gpu:99"), ValueError, "gpu"),
            (lambda x: x["a"], IndexError, "str"),
        ],
    )
    def test_errors(self, call, error, words):
        with pytest.raises(error, match=words):
            call(paddle.ones([2]))

    def test_out(self):
        grid, x = paddle.zeros([2, 2]), paddle.to_tensor([1.0, 2.0])
        column = grid[:, 1]
        assert paddle.add(x, x, out=column) is column
        assert grid.tolist() == [[0, 2], [0, 4]]
        assert paddle.add(x, x, out=paddle.zeros([5], "int32")).tolist() == [2, 4]


@each(
    "data, text",
    [
        (3, "3"),
        ([0.1, 1.0], "[0.10000000, 1.        ]"),
        ([1, 200], "[1  , 200]"),
        ([1.5, -2.0], "[1.50000000, -2.       ]"),
        ([1.0, -2.5], "[ 1.        , -2.50000000]"),
        ([True, False], "[True , False]"),
        ([1 + 2j, -1.5 - 1j], "[ (1.00000000+2.00000000j), (-1.50000000-1.00000000j)]"),
        ([[[1], [2]], [[3], [4]]], "[[[1],\n         [2]],\n\n        [[3],\n         [4]]]"),
        (np.arange(1001), "[0   , 1   , 2   , ..., 998 , 999 , 1000]"),
        (np.zeros((0, 3)), "[]"),
    ],
)
def test_printing(data, text):
    x = paddle.to_tensor(data)
    assert repr(x) == (
        f"Tensor(shape={list(x.shape)}, dtype={x.dtype.name.lower()}, place=Place(cpu), "
        f"stop_gradient=True,\n       {text})"
    )


def test_print_options_and_format():
    x = paddle.to_tensor([1.2345])
    assert f"{x[0]:.2f} {paddle.to_tensor(2)}" == "1.23 2"
    paddle.set_printoptions(precision=2, sci_mode=True)
    try:
        assert str(x).endswith("[1.23e+00])")
    finally:
        paddle.set_printoptions(precision=8, sci_mode=False)


def test_generator_state():
    paddle.seed(7)
    first = paddle.rand([4]).tolist()
    state = pickle.loads(pickle.dumps(paddle.get_rng_state()))
    second = paddle.rand([4]).tolist()
    paddle.set_rng_state(state)
    assert paddle.rand([4]).tolist() == second != first
    paddle.seed(7)
    assert paddle.rand([4]).tolist() == first


def test_devices_and_flags():
    assert paddle.set_device("cpu") == paddle.CPUPlace() == paddle.ones([1]).place != "cpu"
    paddle.set_flags({"FLAGS_cudnn_deterministic": True})
    assert paddle.get_flags("FLAGS_cudnn_deterministic") == {"FLAGS_cudnn_deterministic": True}
    with pytest.raises(NotImplementedError, match="FLAGS_enable_pir_api"):
        paddle.set_flags({"FLAGS_enable_pir_api": False})


def test_lod_is_checked_and_passed_on():
    x = paddle.ones([5, 2])
    x.get_tensor().set_recursive_sequence_lengths([[2, 3]])
    for y in (x, x.clone(), x.detach(), x + x):
        assert y.get_tensor().lod() == [[0, 2, 5]]
    with pytest.raises(ValueError, match="LoD"):
        x.get_tensor().set_lod([[0, 4]])

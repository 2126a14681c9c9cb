"""One case of the op table, made concrete: its data, its call, and the judging of its results."""

import contextlib
import copy
import dataclasses
import functools
import math
import re
import warnings

import numpy as np
from harness import COMPLEX, INEXACT, INTEGERS, ON_PADDLE, T, paddle

LAYOUTS = ("plain", "strided", "permuted", "broadcast")
TOLERANCES = {"bfloat16": 1.6e-2, "float16": 2e-3, "float32": 2e-5, "complex64": 4e-5}
FINEST_TOLERANCE = 1e-10
USER_ERRORS = (ValueError, IndexError, TypeError, RuntimeError, ZeroDivisionError, AssertionError)


def is_own_fault(error):
    """Whether it comes from proa or its device, and not from the arguments."""
    return re.search(r"internal error|:\d+ cannot ", str(error))


def mapped(function, kinds, tree):
    """`tree`, with `function` applied to each leaf that is one of `kinds`."""
    if isinstance(tree, kinds):
        return function(tree)
    if isinstance(tree, dict):
        return {key: mapped(function, kinds, item) for key, item in tree.items()}
    if isinstance(tree, (list, tuple)):
        items = [mapped(function, kinds, item) for item in tree]
        return items if isinstance(tree, list) else tuple(items)
    return tree


def flattened(tree):
    if isinstance(tree, (list, tuple)):
        return [leaf for item in tree for leaf in flattened(item)]
    return [] if tree is None else [tree]


def dtype_of(tensor):
    return str(tensor.dtype).removeprefix("paddle.")


def widened(array):
    kind = array.dtype.kind
    return array.astype({"f": "float64", "c": "complex128"}.get(kind, array.dtype))


def to_array(tensor):
    array = tensor.numpy()
    if dtype_of(tensor) == "bfloat16":
        array = (array.astype("uint32") << 16).view("float32")
    return widened(np.asarray(array))


def stored(array, dtype):
    """The array that `to_tensor` turns into `dtype`. For bfloat16 that is its bits."""
    if dtype != "bfloat16":
        return np.array(array if dtype in COMPLEX else np.real(array), order="C").astype(dtype)
    return np.asarray(stored(array, "float32").view("uint32") >> 16).astype("uint16")


def draw(spec, dtype, rng):
    if spec.values is not None:
        return spec.values if dtype in COMPLEX else spec.values.real
    if dtype == "bool":
        return rng.random(spec.shape) < 0.5
    if dtype in INTEGERS:
        low = math.ceil(spec.low) if spec.low is not None else 0 if dtype == "uint8" else -9
        low = max(low, np.iinfo(dtype).min)
        high = 10 if spec.high is None else math.ceil(spec.high)
        return rng.integers(low, max(high, low + 1), spec.shape)
    if spec.low is None and spec.high is None:
        real = rng.standard_normal(spec.shape)
    else:
        low = spec.low or 0
        real = rng.uniform(low, low + 3 if spec.high is None else spec.high, spec.shape)
    return real + 1j * rng.standard_normal(spec.shape) if dtype in COMPLEX else real


@dataclasses.dataclass(eq=False)
class Input:
    data: np.ndarray
    layout: str
    grad: bool

    def tensor(self):
        data, axes = self.data, list(range(self.data.ndim))
        if self.layout == "plain" or data.ndim == 0 or data.size == 0:
            return paddle.to_tensor(data)
        if self.layout == "permuted":
            return paddle.transpose(paddle.to_tensor(data.T.copy()), axes[::-1])
        if self.layout == "broadcast":
            strides = [0] + [math.prod(data.shape[axis + 1 :]) for axis in axes[1:]]
            return paddle.as_strided(paddle.to_tensor(data[:1]), list(data.shape), strides)
        spaced = np.zeros([2 * size + 1 for size in data.shape], data.dtype)
        odd = (slice(1, None, 2),) * data.ndim
        spaced[odd] = data
        return paddle.to_tensor(spaced)[odd]

    def array(self):
        return to_array(paddle.to_tensor(self.data))


class Trial:
    def __init__(self, op, case, dtype=None, layout="plain", reshape=None):
        """`reshape` maps the shape of each random tensor to the one to use."""
        self.op, self.case, self.layout = op.adjusted(case), case, layout
        self.dtype = dtype or self.op.dtypes[0]
        self.inputs = []
        rng = np.random.default_rng(0)

        def make(spec):
            if isinstance(spec, np.ndarray):
                spec = T.of(spec, str(spec.dtype), grad=False)
            if reshape and spec.values is None:
                spec = copy.copy(spec)
                spec.shape = reshape(spec.shape)
            own_dtype = spec.dtype or self.dtype
            data, own_layout = stored(draw(spec, own_dtype, rng), own_dtype), layout
            if layout == "broadcast":
                if spec.dtype or spec.values is not None or self.op.updates:
                    own_layout = "plain"
                elif data.ndim:
                    data[1:] = data[:1]
            self.inputs.append(Input(data, own_layout, spec.grad and own_dtype in INEXACT))
            return self.inputs[-1]

        self.arguments = mapped(make, (T, np.ndarray), (case.args, case.kwargs))

    @contextlib.contextmanager
    def named(self):
        """Says which trial it was, if the block fails."""
        try:
            yield
        except Exception as error:
            if ON_PADDLE and "(NotFound) The kernel" in str(error):
                return
            shapes = [item.data.shape for item in self.inputs]
            where = f"{self.op.name}: {self.case} in {self.dtype}, {self.layout}, shapes {shapes}"
            raise AssertionError(f"{where}\n{type(error).__name__}: {error}") from error

    def tensors(self):
        return [item.tensor() for item in self.inputs]

    def filled(self, values):
        """The case's args and kwargs, with one of `values` for each input."""
        return mapped(lambda item: values[self.inputs.index(item)], Input, self.arguments)

    def updated(self, args, kwargs):
        return flattened(
            [kwargs.get(k) if isinstance(k, str) else args[k] for k in self.op.updates]
        )

    def run(self, tensors, function=None, seed=1):
        """The op's results, then the arguments that it updated."""
        function = function or self.op.call or resolve(self.op.name)
        args, kwargs = self.filled(tensors)
        if self.op.random and seed is not None:
            paddle.seed(seed)
        return flattened(function(*args, **kwargs)) + self.updated(args, kwargs)

    def run_in_program(self, is_free):
        """`run`, as a static program. A float input has the free sizes that `is_free` picks."""
        tensors, static = self.tensors(), paddle.static
        paddle.enable_static()
        try:
            with static.program_guard(program := static.Program()):
                shapes = [
                    [None if item.grad and is_free() else size for size in item.data.shape]
                    for item in self.inputs
                ]
                inputs = [static.data(f"x{n}", shapes[n], x.dtype) for n, x in enumerate(tensors)]
                variables = self.run(inputs)
            feed = {variable.name: x for variable, x in zip(inputs, tensors, strict=True)}
            fetched = static.Executor().run(program, feed, variables, return_numpy=False)
        finally:
            paddle.disable_static()
        outs = [paddle.to_tensor(dense) for dense in fetched]
        for variable, out in zip(variables, outs, strict=True):
            declared = [m if n < 0 else n for n, m in zip(variable.shape, out.shape, strict=True)]
            assert (variable.dtype, declared) == (out.dtype, out.shape), f"declared {variable}"
        return outs

    def expected(self):
        args, kwargs = self.filled([item.array() for item in self.inputs])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [np.asarray(want) for want in flattened(self.op.reference(*args, **kwargs))]

    def expected_dtype(self, want):
        if want.dtype.kind not in "fc":
            return str(want.dtype)
        asked = self.case.kwargs.get("dtype")
        result = self.op.result or (asked if asked in INEXACT else None)
        if result:
            return result(self.dtype) if callable(result) else result
        double = self.dtype in ("float64", "complex128")
        if want.dtype.kind == "c":
            return "complex128" if double else "complex64"
        if self.dtype in ("float16", "bfloat16"):
            return self.dtype
        return "float64" if double else "float32"

    def judge(self, outs):
        assert {str(out.place) for out in outs} <= {f"Place({paddle.get_device()})"}
        if self.op.check:
            args, kwargs = self.filled([item.array() for item in self.inputs])
            arrays = [to_array(out) for out in outs]
            self.op.check(arrays[0] if len(arrays) == 1 else arrays, *args, **kwargs)
            return
        wants = self.expected()
        assert len(outs) == len(wants)
        for out, want in zip(outs, wants, strict=True):
            assert (tuple(out.shape), dtype_of(out)) == (want.shape, self.expected_dtype(want))
            if want.dtype.kind in "fc":
                tol = self.op.tol * max(tolerance(self.dtype), tolerance(dtype_of(out)))
                np.testing.assert_allclose(to_array(out), want, rtol=tol, atol=tol)
            else:
                np.testing.assert_array_equal(to_array(out), want)

    def check_values(self):
        with self.named():
            tensors = self.tensors()
            self.judge(self.run(tensors))
            written = self.updated(*self.filled(tensors))
            for tensor, item in zip(tensors, self.inputs, strict=True):
                if not any(tensor is other for other in written):
                    np.testing.assert_array_equal(to_array(tensor), item.array(), "input changed")


def tolerance(dtype):
    return TOLERANCES.get(dtype, FINEST_TOLERANCE)


def resolve(path):
    return functools.reduce(getattr, path.split("."), paddle)

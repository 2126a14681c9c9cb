"""The words that the op table's rows are written in.

Each file of table/ holds one family's `ROWS`, and test_op_table.py runs them:

    Op("nn.functional.glu", reference=glu, kernels=1,
       cases=[Case(T(4, 6)), Case(T(2, 3, 5), axis=0), Case(T(0, 4)).using(grad=0)],
       errors=[Raises(ValueError, "even size", Case(T(4, 5)))])

Every case runs in the row's first dtype, and has its gradients checked. The first case also runs in
each other dtype, in each layout, with empty and 0-d tensors, as a method and in place.

PROA_TEST_SWEEP=1 crosses every case with every dtype and layout.
PROA_TEST_PADDLE=1 runs the rows on real Paddle, to check the references.
"""

import dataclasses
import importlib
import os
from collections.abc import Callable, Sequence

import numpy as np

ON_PADDLE = os.environ.get("PROA_TEST_PADDLE") == "1"
SWEEP = os.environ.get("PROA_TEST_SWEEP") == "1"
paddle = importlib.import_module("paddle" if ON_PADDLE else "proa")

BOOL = ("bool",)
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
WIDE_FLOATS = ("float32", "float64")
FLOATS = (*WIDE_FLOATS, "float16", "bfloat16")
COMPLEX = ("complex64", "complex128")
INEXACT = FLOATS + COMPLEX
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ALL = NUMBERS + BOOL


class T:
    """A random tensor: standard normal, or small integers, or uniform in [low, high).

    It takes the dtype under test unless it names its own. `grad=False` keeps it out of gradient
    checks. A NumPy array among a case's arguments is a fixed tensor, with no gradient.
    """

    def __init__(self, *shape, dtype=None, low=None, high=None, grad=True):
        self.shape, self.dtype, self.low, self.high, self.grad = shape, dtype, low, high, grad
        self.values = None

    @classmethod
    def of(cls, values, dtype=None, grad=True):
        """A tensor that holds `values`, or in a real dtype their real parts."""
        tensor = cls(*np.shape(values), dtype=dtype, grad=grad)
        tensor.values = np.asarray(values)
        return tensor

    def __repr__(self):
        return f"T{self.shape}" if self.values is None else f"T.of({self.values.tolist()})"


class Case:
    """The arguments of one call. Tensors may stand inside lists and tuples."""

    def __init__(self, /, *args, **kwargs):
        self.args, self.kwargs, self.overrides = args, kwargs, {}

    def using(self, **overrides):
        """Replaces fields of the Op for this case: dtypes, grad, result, reference and so on."""
        self.overrides = overrides
        return self

    def __repr__(self):
        words = [*map(repr, self.args), *(f"{k}={v!r}" for k, v in self.kwargs.items())]
        return f"Case({', '.join(words)})"


@dataclasses.dataclass
class Raises:
    """`case`, in the row's first dtype, raises `error` with a message that matches `pattern`."""

    error: type[Exception]
    pattern: str
    case: Case


@dataclasses.dataclass
class Op:
    #: The first path of the op's declaration.
    name: str
    #: Takes a case's arguments, with arrays for tensors and floats widened to 64 bits. Returns an
    #: array, or a tuple or list of them, followed by the new value of each of `updates`.
    reference: Callable | None = None
    cases: Sequence[Case] = ()
    #: None states that no arguments of the right types can make the op fail.
    errors: Sequence[Raises] | None = ()
    dtypes: Sequence[str] = FLOATS
    #: The highest order of gradient to check against differences. Use 0 at a kink or a NaN.
    grad: int = 2
    #: The dtype of float and complex results, or a function from the dtype under test to it. By
    #: default it is the case's `dtype=`, or has the precision under test (float32 for integers).
    #: Integer and bool results have the reference's dtype.
    result: str | Callable[[str], str] | None = None
    #: Multiplies the tolerances.
    tol: float = 1
    #: The most kernels that the first case may launch.
    kernels: int | None = None
    #: Whether the first case must work with all tensors empty, or all 0-d. Otherwise it may raise.
    any_shape: bool = False
    #: The positions or keywords of the arguments that the op writes to.
    updates: Sequence[int | str] = ()
    #: In place of a reference: takes the result (a list if several), then the arguments, all as
    #: arrays, and asserts what must hold.
    check: Callable | None = None
    #: Whether the first case follows `paddle.seed`, and differs from call to call.
    random: bool = False
    #: How to call the op, if not by its name: `lambda x, index: x[index]`.
    call: Callable | None = None

    def adjusted(self, case):
        return dataclasses.replace(self, **case.overrides)

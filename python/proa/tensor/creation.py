"""Tensors from Python's and NumPy's data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import _core
from proa._core import Tensor
from proa._types import as_dtype
from proa.device.place import HOST, device_of, placed
from proa.tensor._extend import method
from proa.tensor.dense import DenseTensor


def to_tensor(
    data: Any, dtype: object = None, place: object = None, stop_gradient: bool = True
) -> Tensor:
    """A new leaf tensor with a copy of `data`: a number, nested lists, an array or a tensor.

    An array or a tensor keeps its dtype. Python's floats take the default one, and its integers
    int64.

    >>> x = paddle.to_tensor([[1.5, 2], [3, 4]], stop_gradient=False)
    >>> x.shape, x.dtype
    (paddle.Size([2, 2]), <DataType.FLOAT32: 10>)
    """
    chosen = None if dtype is None else as_dtype(dtype)
    if isinstance(data, DenseTensor):
        data = data._tensor
    if isinstance(data, Tensor):
        tensor = placed(data.detach().clone().astype(chosen or data.dtype), place)
    elif (graph := _core.open_graph()) is not None:
        tensor = placed(graph.literal(data, chosen), place)
    elif place is None:
        tensor = _core.tensor_from(data, chosen)
    else:
        tensor = placed(_core.tensor_from(data, chosen, HOST), place)
    if not stop_gradient:
        tensor.stop_gradient = False
    return tensor


def as_tensor(
    data: Any,
    dtype: object = None,
    device: object = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`to_tensor`, with PyTorch's names for the arguments."""
    if not pin_memory:
        return to_tensor(data, dtype, device, not requires_grad)
    return placed(to_tensor(data, dtype, HOST), device, pin=True).requires_grad_(requires_grad)


def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares the array's memory; a copy if that is read-only or oddly laid out."""
    import numpy

    if not isinstance(ndarray, numpy.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, got {type(ndarray).__name__}")
    whole_strides = all(stride % ndarray.itemsize == 0 for stride in ndarray.strides)
    if ndarray.dtype.isnative and ndarray.dtype.char in "?bBhilqefdFD" and whole_strides:
        return _core.imported(ndarray)[0]
    return to_tensor(ndarray, place=HOST)


@method
def __init__(
    self: Tensor,
    *args: Any,
    value: Any = None,
    place: object = None,
    dtype: object = None,
    name: str | None = None,
    persistable: bool = False,
    zero_copy: bool = False,
    stop_gradient: bool | None = None,
) -> None:
    """`Tensor(array)` copies, `Tensor(tensor)` shares, and `Tensor(2, 3)` holds zeros.

    Lists give float32.
    """
    if args and all(isinstance(size, int) for size in args):
        value = _core.zeros(args, as_dtype(dtype or "float32"), device_of(place))
    elif len(args) > 2:
        raise TypeError(f"Tensor() takes sizes, or data and a place, got {len(args)} arguments")
    elif args:
        value, place = (*args, place)[:2]
    if value is None or isinstance(value, (list, tuple)):
        value = to_tensor(value or [], dtype or "float32", place)
    elif not isinstance(value, Tensor):
        value = from_numpy(value) if zero_copy else to_tensor(value, place=place)
    self.data = value.to(place, as_dtype(dtype or value.dtype))
    self.persistable = persistable
    self.stop_gradient = value.stop_gradient if stop_gradient is None else stop_gradient
    if name is not None:
        self.name = name


def _constructor(dtype: str) -> Callable[..., Tensor]:
    def construct(*args: Any, **keywords: Any) -> Tensor:
        if len(args) == 1 and not isinstance(args[0], int):
            return to_tensor(args[0], dtype, **keywords)
        return Tensor(*args, dtype=dtype, **keywords)

    construct.__doc__ = f"A {dtype} tensor: a copy of the data given, or zeros of the sizes given."
    return construct


BoolTensor = _constructor("bool")
ByteTensor = _constructor("uint8")
CharTensor = _constructor("int8")
ShortTensor = _constructor("int16")
IntTensor = _constructor("int32")
LongTensor = _constructor("int64")
HalfTensor = _constructor("float16")
BFloat16Tensor = _constructor("bfloat16")
FloatTensor = _constructor("float32")
DoubleTensor = _constructor("float64")

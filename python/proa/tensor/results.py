"""Names for the results of the ops that return several."""

from typing import NamedTuple

from proa import _core
from proa._core import Tensor


class ValuesIndices(NamedTuple):
    values: Tensor
    indices: Tensor


class MinMaxRetType(ValuesIndices):
    __slots__ = ()


class MedianRetType(ValuesIndices):
    __slots__ = ()


class SortRetType(ValuesIndices):
    __slots__ = ()


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


_core.functions["compat.slogdet"].result_type = SlogdetResult
for _name in ("kthvalue", "median", "topk"):
    for _path in (_name, f"Tensor.{_name}"):
        _core.functions[_path].result_type = ValuesIndices
for _name, _type in [
    ("max", MinMaxRetType),
    ("min", MinMaxRetType),
    ("median", MedianRetType),
    ("nanmedian", MedianRetType),
    ("sort", SortRetType),
]:
    _core.functions[f"compat.{_name}"].result_type = _type

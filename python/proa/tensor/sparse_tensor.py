"""Sparse tensors, and the methods that make them from dense ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import proa
from proa import _C_ops, _core, _types
from proa._core import Tensor
from proa.device.place import placed
from proa.tensor._extend import method
from proa.tensor.attributes import LeftOutError, TensorSize
from proa.tensor.printing import elements_text

_MOST_ELEMENTS = 2**62
_FIELDS = "places", "values", "shape", "csr", "coalesced", "index_dtype"
# What a sparse tensor answers as its values do, and the methods that only convert its values.
_SHARED = frozenset(
    """clear_grad clear_gradient device dtype element_size grad_fn is_complex is_cuda is_dist
    is_floating_point is_integer is_leaf is_selected_rows layout name persistable place
    requires_grad retain_grad retain_grads stop_gradient""".split()  # noqa: SIM905
)
_CONVERSIONS = frozenset(("astype", "cast", "clone", "cpu", "cuda", "detach", "to"))


def spread(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """`count` rows of zeros, with each of `values` added to its row."""
    return proa.scatter_nd(rows.unsqueeze(1), values, [count, *values.shape[1:]])


def count_of(x: Tensor) -> Any:
    """`len`, or a variable for it where only a program's run can tell."""
    return proa.shape(x)[0] if _core.declared_shape(x)[0] < 0 else len(x)


class SparseTensor:
    """Values, and the place of each: its row-major position within the sparse axes of a shape.

    The values' other axes are the shape's last. Values with one place count as their sum. CSR is
    the same, with the places in order of rows.

    It is a Tensor to `isinstance` and not to the bindings, so no dense op can misread it.
    """

    __slots__ = "__weakref__", "_coalesced", "_csr", "_index_dtype", "_places", "_shape", "_values"
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(
        self,
        places: Tensor,
        values: Tensor,
        shape: Sequence[int],
        csr: bool = False,
        coalesced: bool = False,
        index_dtype: _types.dtype = _types.dtype.INT64,
    ) -> None:
        shape = list(shape)
        if math.prod(shape) >= _MOST_ELEMENTS:
            raise ValueError(f"a sparse shape must have under 2**62 elements, got {shape}")
        if csr and len(shape) not in (2, 3):
            raise ValueError(f"a CSR tensor must have 2 or 3 axes, got shape {shape}")
        self._places, self._values, self._shape = places, values, shape
        self._csr, self._coalesced, self._index_dtype = csr, coalesced, index_dtype

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Tensor

    def __getattr__(self, name: str) -> Any:
        if name in _SHARED:
            return getattr(self._values, name)
        if name in _CONVERSIONS:
            return functools.partial(self._converted, getattr(self._values, name))
        raise LeftOutError(f"a sparse tensor has no {name}; see paddle.sparse, or call to_dense()")

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self._values if name in _SHARED else self, name, value)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a sparse tensor does not stand for its elements; call to_dense()")

    __array__ = __bool__ = __eq__ = __getitem__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseTensor, tuple(getattr(self, f"_{name}") for name in _FIELDS)

    def __repr__(self) -> str:
        names = ("crows", "cols", "values") if self._csr else ("indices", "values")
        parts = [
            f"Tensor(shape={self._shape}, dtype={self.dtype}, place={self.place}, "
            f"stop_gradient={self.stop_gradient}"
        ]
        for name in names:
            label = f"{' ' * len('Tensor(')}{name}="
            parts.append(label + elements_text(getattr(self, name)(), len(label)))
        return ", \n".join(parts) + ")"

    # What it is.

    @property
    def shape(self) -> _types.Size:
        return _types.Size(self._shape)

    @property
    def ndim(self) -> int:
        return len(self._shape)

    def dim(self) -> int:
        return self.ndim

    @property
    def size(self) -> TensorSize:
        return TensorSize.of(self.shape, math.prod(self._shape))

    def __len__(self) -> int:
        return self._shape[0]

    def is_dense(self) -> bool:
        return False

    def is_sparse(self) -> bool:
        return True

    def is_sparse_coo(self) -> bool:
        return not self._csr

    def is_sparse_csr(self) -> bool:
        return self._csr

    def is_coalesced(self) -> bool:
        """Whether its indices are known to be distinct and in order."""
        return self._coalesced

    def is_same_shape(self, y: Tensor) -> bool:
        return self._shape == list(y.shape)

    def sparse_dim(self) -> int:
        """The number of axes that it indexes. CSR's batch does not count."""
        return 2 if self._csr else len(self._sparse_shape)

    def dense_dim(self) -> int:
        """The number of axes that each stored value has."""
        return self._values.ndim - 1

    def nnz(self) -> int:
        """The number of stored values."""
        return count_of(self._places)

    # Its parts.

    def values(self) -> Tensor:
        """The stored values themselves, with their history."""
        return self._values

    def indices(self) -> Tensor:
        """A COO tensor's indices, as a new tensor of [sparse_dim, nnz]."""
        return self._as_index("indices", False, self._indices())

    def crows(self) -> Tensor:
        """Where each row of a CSR tensor starts among its matrix's values, and the last ends."""
        self._check_format("crows", True)
        return self._as_index("crows", True, _C_ops.csr_crows(self._places, self._shape))

    def cols(self) -> Tensor:
        """The column of each value of a CSR tensor."""
        return self._as_index("cols", True, self._indices()[-1])

    @property
    def grad(self) -> SparseTensor | None:
        """The gradient of its values, at its own indices."""
        return None if self._values.grad is None else self._with(self._values.grad)

    def backward(self, grad_tensor: Any = None, retain_graph: bool = False) -> None:
        """As `Tensor.backward`. `grad_tensor` is dense or sparse."""
        seed = None if grad_tensor is None else self._read("backward: grad_tensor", grad_tensor)
        self._values.backward(seed, retain_graph)

    # Other forms.

    def to_dense(self) -> Tensor:
        """All its elements, with zeros where it stores none."""
        count = math.prod(self._sparse_shape)
        return spread(self._values, self._places, count).reshape(self._shape)

    def to_sparse_coo(self, sparse_dim: int) -> SparseTensor:
        """It as COO, with the sparse axes that it has whatever `sparse_dim` is, as in Paddle."""
        return self._with(self._values.clone(), csr=False) if self._csr else self

    def to_sparse_csr(self) -> SparseTensor:
        if self._csr:
            return self
        x = self._split(self.ndim)
        return x._with(x._values, csr=True).coalesce()

    def coalesce(self, name: str | None = None) -> SparseTensor:
        """It with its indices in order, and the values of equal ones summed."""
        places, rows = self._places.unique(return_inverse=True)
        return self._with(
            spread(self._values, rows, count_of(places)), places=places, coalesced=True
        )

    # What `proa.sparse` is written in.

    @property
    def _sparse_shape(self) -> list[int]:
        return self._shape[: self.ndim - self.dense_dim()]

    def _indices(self) -> Tensor:
        return _C_ops.coo_indices(self._places, self._sparse_shape)

    def _places_within(self, axes: list[int]) -> Tensor:
        """The place of each value if the sparse axes were only these."""
        return _C_ops.coo_places(self._indices()[axes], [self._shape[axis] for axis in axes])

    def _check_format(self, where: str, csr: bool) -> None:
        if csr != self._csr:
            raise TypeError(f"{where}: the tensor must be {'CSR' if csr else 'COO'}")

    def _as_index(self, where: str, csr: bool, index: Tensor) -> Tensor:
        self._check_format(where, csr)
        most = proa.iinfo(self._index_dtype).max
        fits = _core.is_symbolic(index) or index.size == 0 or index.max().item() <= most
        return index.astype(self._index_dtype) if fits else index

    def _with(self, values: Tensor, **changes: Any) -> SparseTensor:
        """It with other values, and with any other arguments of the constructor changed."""
        fields = {name: getattr(self, f"_{name}") for name in _FIELDS}
        fields.update(changes, values=values)
        return SparseTensor(**fields)

    def _moved(self, places: Tensor, values: Tensor, shape: Sequence[int]) -> SparseTensor:
        """A tensor of its format, from places in any order."""
        result = self._with(values, places=places, shape=shape, coalesced=False)
        return result.coalesce() if self._csr else result

    def _converted(self, convert: Callable[..., Tensor], *args: Any, **kwargs: Any) -> SparseTensor:
        values = convert(*args, **kwargs)
        return self._with(values, places=placed(self._places, values.device))

    def _sorted(self) -> SparseTensor:
        return self if self._coalesced else self.coalesce()

    def _distinct(self) -> SparseTensor:
        """It with one value for each place. They keep their order if that was so already."""
        merged = self._sorted()
        is_known = not _core.is_symbolic(merged._places)
        return self if is_known and merged.nnz() == self.nnz() else merged

    def _split(self, sparse_dim: int) -> SparseTensor:
        """The same elements, with `sparse_dim` sparse axes."""
        if sparse_dim == len(self._sparse_shape):
            return self
        width, block = math.prod(self._values.shape[1:]), self._shape[sparse_dim:]
        within = proa.arange(width, device=self.device)
        places = (self._places.unsqueeze(1) * width + within).flatten()
        if not block:
            return self._with(self._values.flatten(), places=places)
        width = max(math.prod(block), 1)
        blocks, rows = (places // width).unique(return_inverse=True)
        values = spread(
            self._values.flatten(), rows * width + places % width, count_of(blocks) * width
        )
        return self._with(values.reshape([count_of(blocks), *block]), places=blocks, coalesced=True)

    def _union(self, other: SparseTensor) -> tuple[Tensor, Tensor, Tensor]:
        """The places of either in order, where its own are among those, and the other's values."""
        other = other._split(len(self._sparse_shape))
        places, rows = proa.concat([self._places, other._places]).unique(return_inverse=True)
        return (
            places,
            rows[: self.nnz()],
            spread(other._values, rows[self.nnz() :], count_of(places)),
        )

    def _read(self, where: str, source: Any) -> Tensor:
        """What a dense or sparse tensor of its shape holds at its places."""
        if not isinstance(source, Tensor) or not self.is_same_shape(source):
            raise ValueError(f"{where} must be a tensor of shape {self._shape}, got {source!r}")
        if isinstance(source, SparseTensor):
            _, rows, values = self._union(source)
            return values.index_select(rows)
        return source.flatten(0, len(self._sparse_shape) - 1).index_select(self._places)


def map_parts(function: Callable[[Any], Any], x: Any) -> Any:
    """`function` of `x`, or a sparse tensor with that of each of its two dense ones."""
    if not isinstance(x, SparseTensor):
        return function(x)
    return x._with(function(x._values), places=function(x._places))


def checked_sparse(where: str, x: object) -> SparseTensor:
    if not isinstance(x, SparseTensor):
        given = "a dense one" if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"{where} must be a sparse tensor, got {given}")
    return x


@method
def to_sparse_coo(self: Tensor, sparse_dim: int) -> SparseTensor:
    """Those of its slices, along the first `sparse_dim` axes, that are not all zero."""
    if not 1 <= sparse_dim <= self.ndim:
        raise ValueError(f"to_sparse_coo: sparse_dim must be 1 to {self.ndim}, got {sparse_dim}")
    slices = self.flatten(0, sparse_dim - 1)
    places = slices.astype("bool").unsqueeze(-1).flatten(1).any(1).nonzero().flatten()
    return SparseTensor(places, slices.index_select(places), self.shape, coalesced=True)


@method
def to_sparse_csr(self: Tensor) -> SparseTensor:
    """The elements of a matrix, or of a stack of them, that are not zero."""
    x = to_sparse_coo(self, self.ndim)
    return SparseTensor(x._places, x._values, x._shape, csr=True, coalesced=True)


@method
def is_same_shape(self: Tensor, y: Tensor) -> bool:
    """Whether `y` has its shape."""
    return self.shape == y.shape


@method
def sparse_dim(self: Tensor) -> int:
    """The number of axes that a sparse tensor indexes."""
    return 0


@method
def dense_dim(self: Tensor) -> int:
    """The number of axes that a sparse tensor does not index."""
    return self.ndim


def _for_sparse_only(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def checked(self: Tensor, *args: Any, **kwargs: Any) -> Any:
        return function(checked_sparse(f"{function.__name__}: self", self), *args, **kwargs)

    return checked


for _name in ("coalesce", "cols", "crows", "indices", "is_coalesced", "nnz", "to_dense", "values"):
    method(_for_sparse_only(getattr(SparseTensor, _name)))

"""Dense layers and reshapes. Programs import dropout, padding and resizing from here too."""

from __future__ import annotations

from typing import Any

import proa
from proa import Tensor
from proa.framework.settings import capturing
from proa.nn import functional as F
from proa.nn.layer.arguments import Sizes, aliases, check_positive, refusal, refuses
from proa.nn.layer.dropout import Dropout as Dropout
from proa.nn.layer.layers import Layer
from proa.nn.layer.padding import Pad2D as Pad2D
from proa.nn.layer.settings import settings
from proa.nn.layer.vision import Upsample as Upsample
from proa.nn.param_attr import AttrLike
from proa.nn.parameter import Parameter

__all__ = [
    "Bilinear",
    "CosineSimilarity",
    "Embedding",
    "Flatten",
    "Identity",
    "Linear",
    "PairwiseDistance",
    "Unflatten",
]


class Identity(Layer):
    """Returns its input. It stands in for a layer, so it takes any arguments."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """input @ weight + bias. The weight is [in, out].

    >>> nn.Linear(3, 5)(paddle.ones([2, 7, 3])).shape
    paddle.Size([2, 7, 5])
    """

    _shown = ("_dtype", "name")

    @refuses("bias", "device", "dtype")
    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype())
        self._weight_attr = weight_attr
        self._bias_attr = bias_attr
        self.name = name
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, {super().extra_repr()}"


class Bilinear(Layer):
    """Output i is x1 @ weight[i] @ x2 + bias[0, i]."""

    _shown = ("_in1_features", "_in2_features", "_out_features", "_dtype", "_name")

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        bias_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=proa.get_default_dtype())
        self._in1_features = in1_features
        self._in2_features = in2_features
        self._out_features = out_features
        self._weight_attr = weight_attr
        self._bias_attr = bias_attr
        self._name = name
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.bilinear(x1, x2, self.weight, self.bias)


class Embedding(Layer):
    """Looks up a row of `weight` for each id. The row `padding_idx` is zero, and is not trained.

    >>> nn.Embedding(100, 16)(paddle.to_tensor([[5, 7, 99]])).shape
    paddle.Size([1, 3, 16])
    """

    _shown = ("_sparse", "_scale_grad_by_freq", "_name")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        *,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        device: Any = None,
        dtype: Any = None,
        weight_attr: AttrLike = None,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype=dtype or proa.get_default_dtype())
        check_positive(self, num_embeddings=num_embeddings, embedding_dim=embedding_dim)
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise refusal(self, "padding_idx", f"one of the {num_embeddings} rows", padding_idx)
        self._num_embeddings = num_embeddings
        self._embedding_dim = embedding_dim
        self._size = [num_embeddings, embedding_dim]
        self._padding_idx = padding_idx
        self._max_norm = max_norm
        self._norm_type = norm_type
        self._scale_grad_by_freq = scale_grad_by_freq
        self._sparse = sparse
        self._weight_attr = weight_attr
        self._name = name

        if _weight is None:
            self.weight = self.create_parameter(self._size, weight_attr, dtype, device=device)
            if padding_idx is not None:
                with proa.no_grad(), capturing(None):
                    self.weight[padding_idx] = 0
        elif _weight.shape == self._size:
            self.weight = _weight if isinstance(_weight, Parameter) else Parameter(_weight)
        else:
            raise refusal(self, "the shape of _weight", str(self._size), list(_weight.shape))
        if _freeze:
            self.weight.stop_gradient = True

    @aliases(input="x")
    def forward(self, x: Tensor) -> Tensor:
        return F.embedding(
            x,
            self.weight,
            self._padding_idx,
            self._max_norm,
            self._norm_type,
            self._sparse,
            self._scale_grad_by_freq,
        )

    def extra_repr(self) -> str:
        padding = "" if self._padding_idx is None else f"padding_idx={self._padding_idx}, "
        return f"{self._num_embeddings}, {self._embedding_dim}, {padding}{super().extra_repr()}"


@settings
class Flatten(Layer):
    """Merges the axes from `start_axis` to `stop_axis`."""

    start_axis: int = 1
    stop_axis: int = -1

    def forward(self, input: Tensor) -> Tensor:
        return proa.flatten(input, self.start_axis, self.stop_axis)


@settings
class Unflatten(Layer):
    """Splits `axis` into `shape`."""

    _shown = ("axis", "shape", "name")

    axis: int
    shape: Sizes | Tensor
    name: str | None = None

    def forward(self, input: Tensor) -> Tensor:
        return proa.unflatten(input, self.axis, self.shape)


class CosineSimilarity(Layer):
    """The cosine of the angle between vectors along `axis`."""

    _shown = ("_axis", "_eps")

    @aliases(dim="axis")
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self._axis = axis
        self._eps = eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self._axis, self._eps)


@settings
class PairwiseDistance(Layer):
    """The `p`-norm of x - y + epsilon along the last axis."""

    p: float = 2.0
    epsilon: float = 1e-6
    keepdim: bool = False
    name: str | None = None
    _shown = ("p",)

    @aliases(x1="x", x2="y")
    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        return F.pairwise_distance(x, y, self.p, self.epsilon, self.keepdim)


PairwiseDistance.__init__ = aliases(eps="epsilon")(PairwiseDistance.__init__)  # type: ignore[method-assign]

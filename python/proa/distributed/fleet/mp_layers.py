"""Layers whose weights are split between the ranks of a tensor-parallel group."""

from __future__ import annotations

import contextlib
from typing import Any

import proa
from proa import Tensor, distributed
from proa.distributed.fleet.mp_ops import exchanged, gathered, kept, own_part, summed
from proa.distributed.fleet.random import get_rng_state_tracker
from proa.distributed.fleet.topology import model_group
from proa.distributed.flex_checkpoint.sharded_weight import shard_weight
from proa.nn import Layer
from proa.nn import functional as F
from proa.nn.param_attr import AttrLike


class _SplitLayer(Layer):
    def __init__(self, mp_group: Any, name: str | None) -> None:
        super().__init__()
        self.model_parallel_group = group = model_group(mp_group)
        self.rank: int = group.rank if group else 0
        self.world_size: int = group.nranks if group else 1
        self.is_mp, self._name = group is not None, name

    def _split(self, shape: list[int], axis: int, attr: AttrLike, is_bias: bool = False) -> Any:
        """This rank's part of a parameter of `shape`."""
        if shape[axis] % self.world_size:
            raise AssertionError(
                f"{type(self).__name__}: {self.world_size} ranks cannot share "
                f"a size of {shape[axis]}"
            )
        shape[axis] //= self.world_size
        with get_rng_state_tracker().rng_state() if self.is_mp else contextlib.nullcontext():
            part = self.create_parameter(shape, attr, is_bias=is_bias)
        if self.is_mp:
            part.is_distributed, part.split_axis = True, axis
        return part

    def _local(self, indices: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each index among this rank's `count`, and whether it is one of those."""
        if ((indices < 0) | (indices >= count * self.world_size)).any():
            raise ValueError(
                f"{type(self).__name__}: indices must be in [0, {count * self.world_size}), "
                f"got {int(indices.min())} to {int(indices.max())}"
            )
        local = indices - self.rank * count
        return local.clip(0, count - 1), (local >= 0) & (local < count)

    def sharded_state_dict(self, structured_name_prefix: str = "") -> dict[str, Any]:
        state = super().sharded_state_dict(structured_name_prefix)
        for name, part in self._parameters.items():
            if (axis := getattr(part, "split_axis", None)) is not None:
                key = structured_name_prefix + name
                state[key] = shard_weight(key, part, axis, self.model_parallel_group)
        return state


class VocabParallelEmbedding(_SplitLayer):
    """An embedding of which each rank holds some rows."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        weight_attr: AttrLike = None,
        mp_group: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.num_embeddings = self.origin_num_embeddings = num_embeddings
        self.weight = self._split([num_embeddings, embedding_dim], 0, weight_attr)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_mp:
            return F.embedding(x, self.weight)
        local, is_here = self._local(x, self.weight.shape[0])
        rows = F.embedding(local, self.weight).masked_fill(~is_here.unsqueeze(-1), 0.0)
        return exchanged(rows, summed, kept, self.model_parallel_group)


class ColumnParallelLinear(_SplitLayer):
    """A linear layer of which each rank computes some outputs, and keeps them unless it gathers."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        has_bias: bool | None = None,
        gather_output: bool = True,
        fuse_matmul_bias: bool = False,
        mp_group: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.gather_output, self.fuse_matmul_bias = gather_output, fuse_matmul_bias
        self.weight = self._split([in_features, out_features], 1, weight_attr)
        self.bias = self._split([out_features], 0, None, True) if has_bias else None
        self.output_size_per_partition = self.weight.shape[1]

    def _shared(self, x: Tensor) -> Tensor:
        return exchanged(x, kept, summed, self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        y = F.linear(self._shared(x), self.weight, self.bias)
        return (
            exchanged(y, gathered, own_part, self.model_parallel_group) if self.gather_output else y
        )


class RowParallelLinear(_SplitLayer):
    """A linear layer of which each rank takes some inputs. Their products are summed."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: AttrLike = None,
        has_bias: bool = True,
        input_is_parallel: bool = False,
        fuse_matmul_bias: bool = False,
        mp_group: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(mp_group, name)
        self.in_features, self.out_features = in_features, out_features
        self.input_is_parallel, self.fuse_matmul_bias = input_is_parallel, fuse_matmul_bias
        self.weight = self._split([in_features, out_features], 0, weight_attr)
        self.bias = self.create_parameter([out_features], is_bias=True) if has_bias else None
        self.input_size_per_partition = self.weight.shape[0]

    def _total(self, y: Tensor) -> Tensor:
        return exchanged(y, summed, kept, self.model_parallel_group)

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_mp:
            return F.linear(x, self.weight, self.bias)
        if not self.input_is_parallel:
            x = exchanged(x, own_part, gathered, self.model_parallel_group)
        y = self._total(F.linear(x, self.weight))
        return y if self.bias is None else y + self.bias.astype(y.dtype)


class ParallelCrossEntropy(_SplitLayer):
    """Each label's loss, in a last axis of 1, from logits of which each rank has some classes."""

    def __init__(
        self, mp_group: Any = None, name: str | None = None, ignore_index: int = -100
    ) -> None:
        super().__init__(mp_group, name)
        self.ignore_index = ignore_index

    def forward(self, input: Tensor, label: Tensor) -> Tensor:
        label = label.reshape([*input.shape[:-1], 1])
        if not self.is_mp:
            return F.cross_entropy(input, label, ignore_index=self.ignore_index, reduction="none")
        group, is_ignored = self.model_parallel_group, label == self.ignore_index
        local, is_here = self._local(label.masked_fill(is_ignored, 0), input.shape[-1])
        logits = input if input.dtype == proa.float64 else input.astype("float32")
        top = logits.detach().max(-1, keepdim=True)
        distributed.all_reduce(top, distributed.ReduceOp.MAX, group)
        picked = (logits.take_along_axis(local, -1) - top).masked_fill(~is_here, 0.0)
        both = proa.stack([(logits - top).exp().sum(-1, keepdim=True), picked])
        total, picked = exchanged(both, summed, kept, group)
        return (total.log() - picked).masked_fill(is_ignored, 0.0).astype(input.dtype)

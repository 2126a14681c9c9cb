"""Tensor parallelism with the activations between the layers split along their first axis."""

from __future__ import annotations

import functools
from typing import Any

from proa import Tensor
from proa.distributed.fleet import mp_layers, mp_ops
from proa.distributed.fleet.mp_ops import Exchange, exchanged, gathered, own_part, own_part_of_sum
from proa.distributed.fleet.topology import model_group
from proa.nn import Layer


def _op(name: str, there: Exchange, back: Exchange, doc: str) -> Any:
    def apply(input: Tensor, axis: int = 0) -> Tensor:
        return exchanged(input, there, back, model_group(), axis)

    return type(name, (), {"apply": staticmethod(apply), "__doc__": doc, "__module__": __name__})


ScatterOp = _op("ScatterOp", own_part, gathered, "This rank's part of what all hold.")
GatherOp = _op("GatherOp", gathered, own_part, "The parts joined, for all to use alike.")
AllGatherOp = _op("AllGatherOp", gathered, own_part_of_sum, "The parts joined, for a split layer.")
ReduceScatterOp = _op("ReduceScatterOp", own_part_of_sum, gathered, "This rank's part of the sum.")
scatter, all_gather, reduce_scatter = ScatterOp.apply, GatherOp.apply, ReduceScatterOp.apply


def mark_as_sequence_parallel_parameter(parameter: Any) -> None:
    """Says that each rank applies it to only a part of the sequence."""
    parameter.sequence_parallel = True


def is_sequence_parallel_parameter(parameter: Any) -> bool:
    return getattr(parameter, "sequence_parallel", False)


def register_sequence_parallel_allreduce_hooks(
    model: Layer, accumulation_steps: int, fuse_sequence_parallel_allreduce: bool
) -> None:
    """Sums each gradient of the marked parameters over the group, as it is computed."""
    for parameter in model.parameters() if (group := model_group()) else ():
        if is_sequence_parallel_parameter(parameter) and not parameter.stop_gradient:
            parameter.register_hook(functools.partial(mp_ops.summed, group=group, axis=0))


class ColumnSequenceParallelLinear(mp_layers.ColumnParallelLinear):
    """Takes this rank's part of the sequence, and gives some outputs for all of it."""

    def _shared(self, x: Tensor) -> Tensor:
        if self.gather_output and self.is_mp:
            raise AssertionError(f"{type(self).__name__}: gather_output must be False")
        return exchanged(x, gathered, own_part_of_sum, self.model_parallel_group, 0)


class RowSequenceParallelLinear(mp_layers.RowParallelLinear):
    """Takes some inputs for the whole sequence, and gives all outputs for this rank's part."""

    @functools.wraps(mp_layers.RowParallelLinear.__init__)  # type: ignore[misc]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.is_mp and self.bias is not None:
            mark_as_sequence_parallel_parameter(self.bias)

    def _total(self, y: Tensor) -> Tensor:
        return exchanged(y, own_part_of_sum, gathered, self.model_parallel_group, 0)

"""The ranks as a grid, with an axis for each kind of parallelism and a group along each axis."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any, cast

from proa import distributed

#: By their names in a strategy.
AXES = {
    "dp": "data",
    "pp": "pipe",
    "sharding": "sharding",
    "sep": "sep",
    "cp": "context",
    "mp": "model",
}
_QUESTIONS = ("rank", "world_size", "group", "group_src_rank")

_HYBRID_PARALLEL_GROUP: Any = None


class ParallelMode:
    """What `get_parallel_mode` of a `HybridCommunicateGroup` gives."""

    DATA_PARALLEL, TENSOR_PARALLEL, PIPELINE_PARALLEL, SHARDING_PARALLEL, SEGMENT_PARALLEL = range(
        5
    )


class CommunicateTopology:
    """A grid with the named axes and the sizes `dims`, whose ranks count in row-major order."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = tuple(AXES.values()),
        dims: Sequence[int] = (1,) * len(AXES),
    ) -> None:
        self._dims = dict(zip(hybrid_group_names, dims, strict=True))
        self.coordinate = cast(Any, collections.namedtuple("Coordinate", hybrid_group_names))
        self._points = [self.coordinate(*at) for at in itertools.product(*map(range, dims))]

    def get_hybrid_group_names(self) -> list[str]:
        return list(self._dims)

    def get_dim(self, axis_name: str) -> int:
        return self._dims.get(axis_name, 1)

    get_dim_size = get_dim

    def world_size(self) -> int:
        return len(self._points)

    def get_rank(self, **args: int) -> int:
        return self._points.index(self.coordinate(**args))

    def get_coord(self, rank: int) -> Any:
        return self._points[rank]

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        return [rank for rank, at in enumerate(self._points) if getattr(at, axis_name) == index]

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """The sets of ranks that differ only along these axes."""
        groups: dict[Any, list[int]] = collections.defaultdict(list)
        for rank, at in enumerate(self._points):
            groups[tuple(i for axis, i in at._asdict().items() if axis not in fused_axis)] += [rank]
        return list(groups.values())

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        return self.get_fused_ranks([axis_name])

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        return self._points.index(self._points[global_rank]._replace(**kwargs))


class HybridCommunicateGroup:
    """This rank's place in a topology.

    For each axis, such as `model`, it has `get_model_parallel_rank()`, and likewise `_world_size`,
    `_group` and `_group_src_rank`.
    """

    stage_id, is_first_stage, is_last_stage = 0, True, True

    def __init__(self, topology: CommunicateTopology, hybrid_configs: object = None) -> None:
        global _HYBRID_PARALLEL_GROUP
        self.nranks, self.global_rank = distributed.get_world_size(), distributed.get_rank()
        self._topo, sizes = topology, topology._dims
        if topology.world_size() != self.nranks:
            raise AssertionError(f"fleet: the degrees {sizes} do not make {self.nranks} ranks")
        if any(
            size > 1 for axis, size in sizes.items() if axis not in ("data", "sharding", "model")
        ):
            raise NotImplementedError(f"fleet: only data, sharding and model can be split: {sizes}")
        made = functools.cache(lambda ranks: distributed.new_group(list(ranks)))

        def along(*axes: str) -> Any:
            # Every rank takes part in making every group.
            groups = [made(tuple(ranks)) for ranks in topology.get_fused_ranks(axes)]
            return next(group for group in groups if self.global_rank in group.ranks)

        self._groups = {axis: along(axis) for axis in AXES.values()}
        self._check_group = along("sharding", "model")
        self._replica_group = along("data", "sharding")
        _HYBRID_PARALLEL_GROUP = self

    def __getattr__(self, name: str) -> Any:
        axis, _, what = name.removeprefix("get_").partition("_parallel_")
        # Libraries take a `context` axis as the sign of a class with expert parallelism.
        if axis not in AXES.values() or axis == "context" or what not in _QUESTIONS:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        group = self._groups[axis]
        answers = {"rank": group.rank, "world_size": group.nranks, "group": group}
        return lambda: answers.get(what, group.ranks[0])

    def get_parallel_mode(self) -> int:
        if self._topo.get_dim("model") > 1:
            return ParallelMode.TENSOR_PARALLEL
        is_sharded = self._topo.get_dim("sharding") > 1
        return ParallelMode.SHARDING_PARALLEL if is_sharded else ParallelMode.DATA_PARALLEL

    def topology(self) -> CommunicateTopology:
        return self._topo

    def get_global_rank(self) -> int:
        return self.global_rank

    def get_stage_id(self) -> int:
        return self.stage_id

    def get_check_parallel_group(self) -> Any:
        """The ranks that hold one copy of the model and of its optimizer's state between them."""
        return self._check_group


def model_group(given: Any = None) -> Any:
    """`given`, or else fleet's tensor-parallel group; None if that is this rank alone."""
    if given is None and _HYBRID_PARALLEL_GROUP is not None:
        given = _HYBRID_PARALLEL_GROUP.get_model_parallel_group()
    if given is None and distributed.get_world_size() > 1:
        raise RuntimeError("tensor parallelism needs a group: pass one, or call fleet.init first")
    return None if given is None or given.nranks == 1 else given

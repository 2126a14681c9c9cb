"""Optimizers whose steps are those of the whole model on the data of all ranks."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import proa
from proa import Tensor, distributed
from proa.distributed.buckets import broadcast_all, coalesced, on_any_rank
from proa.distributed.fleet.topology import ParallelMode
from proa.nn.clip import ClipGradByGlobalNorm


def obtain_optimizer_parameters_list(optimizer: Any) -> list[Tensor]:
    return list(optimizer._all_parameters())


def unwrap_optimizer(optimizer: Any, optimizer_instances: Any = ()) -> Any:
    while isinstance(optimizer, optimizer_instances):
        optimizer = optimizer._inner_opt
    return optimizer


def _with_gradients(parameters: Iterable[Tensor], group: Any) -> list[Tensor]:
    """Those that have a gradient on any rank. Where they have none, they get zeros."""
    trained = [each for each in parameters if not each.stop_gradient]
    used = on_any_rank([each.grad is not None for each in trained], group)
    chosen = [each for each, is_used in zip(trained, used, strict=True) if is_used]
    for each in chosen:
        if each.grad is None:
            each.grad = proa.zeros_like(each)
    return chosen


def fused_allreduce_gradients_with_group(
    parameter_list: Iterable[Tensor],
    group: Any,
    bucket_size: int = 2**27,
    scale: float | None = None,
) -> None:
    """Replaces each gradient by `scale` times its sum over the group, or else by its mean."""
    count = distributed.get_world_size(group)

    def reduce(flat: Tensor) -> None:
        flat.scale_(1 / count if scale is None else scale)
        if count > 1:
            distributed.all_reduce(flat, group=group)

    if count > 1 or scale is not None:
        grads: list[Any] = [each.grad for each in _with_gradients(parameter_list, group)]
        coalesced(grads, reduce, bucket_size)


def fused_allreduce_gradients(parameter_list: Iterable[Tensor], hcg: Any) -> None:
    """Averages the gradients over `hcg`'s data-parallel group, or else over all ranks."""
    fused_allreduce_gradients_with_group(parameter_list, hcg and hcg.get_data_parallel_group())


class HybridParallelClipGrad(ClipGradByGlobalNorm):
    """Clips by the norm of the whole model's gradient, of which this rank has a part."""

    def __init__(self, clip: ClipGradByGlobalNorm, hcg: Any) -> None:
        super().__init__(clip.clip_norm, clip.group_name, clip.auto_skip_clip)
        self._clip, self._hcg = clip, hcg

    def _squares(self, params_grads: list[tuple[Tensor, Tensor]]) -> float:
        sums = []
        for is_split in True, False:
            own = [x for x in params_grads if getattr(x[0], "is_distributed", False) == is_split]
            # A rank that has no such gradient cannot know the dtype of the others' sums.
            sums.append(proa.to_tensor(super()._squares(own), "float64").reshape([]))
        self._global_norm(*sums)
        return float(sums[0] + sums[1])

    def _global_norm(self, split: Tensor, whole: Tensor) -> None:
        """Turns this rank's sums of squares into the model's. Trainers wrap it, to log the norm."""
        if self._hcg.get_model_parallel_rank() > 0:
            whole.zero_()  # The group's first rank has the same.
        group = self._hcg.get_check_parallel_group()
        coalesced([split, whole], lambda flat: distributed.all_reduce(flat, group=group))


class _Wrapped:
    def __init__(self, optimizer: Any, hcg: Any) -> None:
        vars(self).update(_inner_opt=optimizer, _hcg=hcg)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) and hasattr(self._inner_opt, name):
            setattr(self._inner_opt, name, value)
        else:
            vars(self)[name] = value

    def __getattr__(self, name: str) -> Any:
        if name == "_inner_opt":  # While it is being copied.
            raise AttributeError(name)
        return getattr(self._inner_opt, name)

    def minimize(self, loss: Tensor, *, parameters: None = None) -> tuple[list[Any], list[Any]]:
        """Like `step`, it follows `loss.backward()`."""
        if parameters is not None:
            raise NotImplementedError("minimize: a distributed optimizer steps all its parameters")
        self.step()
        return [], self.backward(loss)


class DygraphShardingOptimizer(_Wrapped):
    """Each parameter has one rank of the sharding group, which keeps its state and updates it."""

    def __init__(self, optimizer: Any, hcg: Any) -> None:
        super().__init__(optimizer, hcg)
        if isinstance(optimizer, proa.optimizer.LBFGS):
            raise NotImplementedError("LBFGS's state joins all parameters, and cannot be sharded")
        self._group = hcg.get_sharding_parallel_group()
        vars(self)["_parameter_list"] = list(optimizer._all_parameters())
        self._sharding_rank, sizes = self._group.rank, [0] * self._group.nranks
        self._rank2params: list[list[Tensor]] = [[] for _ in sizes]
        for each in sorted(self._parameter_list, key=lambda each: -each.size):
            self._rank2params[owner := sizes.index(min(sizes))].append(each)
            sizes[owner] += 0 if each.stop_gradient else each.size
        groups, own = optimizer._param_groups, set(self._rank2params[self._sharding_rank])
        for held in [group["params"] for group in groups] if optimizer._has_groups() else [groups]:
            held[:] = [each for each in held if each in own]

    def _all_parameters(self) -> list[Tensor]:
        return self._parameter_list

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes this rank's share, of a state that may hold the others' too."""
        own = set(self._inner_opt._all_parameters())
        others = tuple(f"{each.name}_" for each in self._parameter_list if each not in own)

        def share(state: Mapping[str, Any]) -> dict[str, Any]:
            return {key: x for key, x in state.items() if not f"{key}_".startswith(others)}

        masters = share(state_dict.get("master_weights", {}))
        self._inner_opt.set_state_dict(share(state_dict) | {"master_weights": masters})

    clear_grad = proa.optimizer.Optimizer.clear_grad
    clear_gradients = clear_grad
    zero_grad = proa.optimizer.Optimizer.zero_grad

    def _shares(self, chosen: Iterable[Tensor]) -> Iterator[tuple[int, list[Tensor]]]:
        wanted = set(chosen)
        for owner, share in zip(self._group.ranks, self._rank2params, strict=True):
            yield owner, [each for each in share if each in wanted]

    def reduce_gradients(self, parameter_list: Iterable[Tensor], hcg: Any) -> None:
        """Gives each parameter's rank the mean of the group's gradients."""

        def reduce(owner: int, flat: Tensor) -> None:
            distributed.reduce(flat.scale_(1 / self._group.nranks), owner, group=self._group)

        for owner, share in self._shares(_with_gradients(parameter_list, hcg._replica_group)):
            grads: list[Any] = [each.grad for each in share]
            coalesced(grads, functools.partial(reduce, owner), write=owner == hcg.global_rank)

    def step(self) -> None:
        """After `reduce_gradients`, updates this rank's parameters and sends them to the others."""
        self._inner_opt.step()
        for owner, share in self._shares(p for p in self._parameter_list if p.grad is not None):
            broadcast_all(share, owner, self._group)


class HybridParallelOptimizer(_Wrapped):
    """What `fleet.distributed_optimizer` returns. It has the attributes of `optimizer`."""

    def __init__(self, optimizer: Any, hcg: Any, strategy: object = None) -> None:
        def whole(clip: Any) -> Any:
            is_partial = isinstance(clip, ClipGradByGlobalNorm) and hcg._check_group.nranks > 1
            return HybridParallelClipGrad(clip, hcg) if is_partial else clip

        optimizer._grad_clip = whole(optimizer._grad_clip)
        for group in optimizer._param_groups if optimizer._has_groups() else ():
            group["grad_clip"] = whole(group["grad_clip"])
        is_sharded = hcg.get_sharding_parallel_world_size() > 1
        super().__init__(DygraphShardingOptimizer(optimizer, hcg) if is_sharded else optimizer, hcg)
        self._sharding_enable = is_sharded
        self._dp_enable = hcg.get_parallel_mode() != ParallelMode.DATA_PARALLEL

    def _on_any_rank(self, overflowed: bool) -> bool:
        """Asked by a `GradScaler`. Gradients that `DataParallel` has averaged are alike on all."""
        return on_any_rank([overflowed], None)[0] if self._dp_enable else overflowed

    def step(self) -> None:
        """Averages the gradients, unless `DataParallel` has, and updates the parameters."""
        own = self._all_parameters()
        if self._sharding_enable:
            self._inner_opt.reduce_gradients(own, self._hcg)
            own = self._rank2params[self._sharding_rank]
        if self._dp_enable:
            fused_allreduce_gradients(own, self._hcg)
        self._step()

    def _step(self, parameters_list: object = None) -> None:
        """For a trainer that has averaged the gradients itself."""
        self._inner_opt.step()

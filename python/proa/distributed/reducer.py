"""Averaging gradients over the ranks while the backward pass that makes them goes on.

The ranks share a plan: the buckets, in the order in which their gradients came in earlier passes,
and how often each gradient comes. A bucket is sent once it and those before it are complete, and
the last when the pass ends. So every rank sends the same messages, whatever its own pass does.
The last also says whether any rank's pass fell short of the plan or went beyond it. After one that
went beyond, as the first always does, the ranks make a new plan and average again. That is sound
because averaging is linear, and leaves alone what is averaged already.
"""

from __future__ import annotations

import copy
import functools
import itertools
import weakref
from collections.abc import Mapping
from typing import Any

import proa
from proa import Tensor, _core, distributed
from proa.autograd import engine
from proa.distributed.buckets import in_buckets, on_any_rank, views_of

#: From this many bytes, copying a gradient to a bucket and back costs more than its own message.
_ALONE = 2**20
#: For gradients that are not row-major, as a convolution's: their axes as they lie in memory.
_Orders = dict[Tensor, list[int]]


def _gradient_or_self(param: Tensor) -> Tensor:
    """What its gradient is like, which for a half parameter may be float32."""
    return param if (grad := param.grad) is None else grad


class _Bucket:
    """Small gradients, copied into one message with room for `flags`; or one, sent as it is."""

    def __init__(self, params: list[Tensor], orders: _Orders, like: Tensor, flags: int = 0) -> None:
        self.params, self._like = params, (like.dtype, like.place)
        self._orders = [orders.get(param) for param in params]
        self._message: Tensor | None = None
        self._views: list[Tensor] = []
        if len(params) != 1 or flags:
            count = sum(param.size for param in params)
            self._message = proa.zeros([count + flags], like.dtype, device=like.place)
            self._views = views_of(self._message, self._turned(params))
            self.flags = self._message[count:]

    def _turned(self, tensors: list[Any]) -> list[Tensor]:
        pairs = zip(tensors, self._orders, strict=True)
        return [x.transpose(order) if order else x for x, order in pairs]

    def send(self, group: Any, zeroed: list[Tensor]) -> None:
        """Adds to `zeroed` the parameters that had no gradient."""
        for param in self.params:
            if param.grad is None:
                param.grad = proa.zeros(param.shape, self._like[0], device=self._like[1])
                zeroed.append(param)
        grads = self._turned([param.grad for param in self.params])
        for view, grad in zip(self._views, grads, strict=False):
            view.set_value(grad)
        message = grads[0] if self._message is None else self._message
        task = distributed.all_reduce(message, distributed.ReduceOp.AVG, group, sync_op=False)
        self._flight = task, grads

    def wait(self) -> list[Tensor]:
        task, grads = vars(self).pop("_flight")
        task.wait()
        return grads

    def receive(self) -> None:
        for grad, view in zip(self.wait(), self._views, strict=False):
            grad.set_value(view)


def _hook(reducer: weakref.ref[Reducer], param: weakref.ref[Tensor], grad: Tensor) -> None:
    if (alive := reducer()) is not None:
        alive.arrive(param())  # type: ignore[arg-type]


class Reducer:
    """Averages the gradients of `params` in each backward pass while it `is_on`.

    `limits` are the bytes of the last bucket and of the others.
    """

    def __init__(
        self, params: Mapping[str, Tensor], group: Any, limits: list[float], may_differ: bool
    ) -> None:
        self._params, self._group, self._limits = params, group, limits
        self._may_differ, self.is_on = may_differ, False
        self._unhooked = list(params.values())
        #: The plan: each parameter's number of gradients in a pass, in the order of their last.
        self._expected: dict[Tensor, int] = {}
        self._orders: _Orders = {}
        self._dtypes: list[Any] | None = None
        self._used: set[Tensor] = set()
        self._pass: object = None
        self._sent: list[_Bucket] = []

    def __deepcopy__(self, memo: dict[int, Any]) -> Reducer:
        params = copy.deepcopy(self._params, memo)
        return Reducer(params, self._group, self._limits, self._may_differ)

    def prepare(self, is_on: bool) -> None:
        """Before a forward pass. A parameter may have become trainable since the last."""
        self.is_on = is_on
        if trained := [param for param in self._unhooked if not param.stop_gradient]:
            self._unhooked = [param for param in self._unhooked if param.stop_gradient]
            for param in trained:
                hook = functools.partial(_hook, weakref.ref(self), weakref.ref(param))
                weakref.finalize(self, param.register_hook(hook).remove)

    def _make_buckets(self) -> None:
        likes = {_gradient_or_self(param): param for param in reversed(self._expected)}
        small = dict.fromkeys(x for x in likes if x.size * x.element_size() < _ALONE)
        limits = itertools.chain(self._limits, itertools.repeat(self._limits[-1]))
        last, *others = in_buckets(small, limits) or [[]]
        order = {like: -index for index, like in enumerate(likes)}
        others += [[like] for like in likes if like not in small]
        others.sort(key=lambda bucket: order[bucket[0]])
        self._buckets = [
            _Bucket([likes[x] for x in each], self._orders, each[0]) for each in others
        ]
        like = last[0] if last else next(iter(self._params.values())).detach().float()
        self._buckets.append(_Bucket([likes[x] for x in last], self._orders, like, flags=2))
        self._bucket_of = {p: i for i, bucket in enumerate(self._buckets) for p in bucket.params}
        self._counts = [sum(map(self._expected.__getitem__, b.params)) for b in self._buckets]
        self._dtypes = [_gradient_or_self(param).dtype for param in self._expected]

    def _begin(self, finishers: list[Any]) -> None:
        while self._sent:  # By a pass that raised.
            self._sent.pop().wait()
        if self._dtypes != [_gradient_or_self(param).dtype for param in self._expected]:
            self._make_buckets()
        self._pass, self._waiting, self._next = finishers, self._counts.copy(), 0
        self._arrived: dict[Tensor, int] = {}
        self._zeroed: list[Tensor] = []
        self._is_beyond = False
        finishers.append(self._finish)

    def _send_next(self) -> None:
        self._sent.append(bucket := self._buckets[self._next])
        self._next += 1
        bucket.send(self._group, self._zeroed)

    def _receive(self) -> None:
        while self._sent:
            self._sent.pop(0).receive()

    def arrive(self, param: Tensor) -> None:
        """A gradient is about to be added to `param.grad`; those that came before have been."""
        if (finishers := engine.finishers()) is None:
            return
        self._used.add(param)
        if not self.is_on:
            return
        if finishers is not self._pass:
            self._begin(finishers)
        while self._next < len(self._buckets) - 1 and not self._waiting[self._next]:
            self._send_next()
        count = self._arrived[param] = self._arrived.pop(param, 0) + 1
        if count <= self._expected.get(param, 0):
            self._waiting[self._bucket_of[param]] -= 1
        else:
            self._is_beyond = True
            self._receive()

    def _exchange(self) -> None:
        while self._next < len(self._buckets):
            self._send_next()
        self._receive()

    @proa.no_grad()
    def _finish(self) -> None:
        used, self._used, flags = self._used, set(), self._buckets[-1].flags
        is_short = not used.issuperset(self._expected)
        is_beyond = self._is_beyond or not self._expected.keys() >= used
        if is_short or is_beyond:
            flags.set_value(proa.to_tensor([is_short, is_beyond]).astype(flags.dtype))
        self._exchange()
        is_short, is_beyond = flags.tolist()
        if is_short or is_beyond:
            flags.zero_()
            anywhere = self._used_anywhere(used)
            if is_beyond:
                self._plan_again(used)
                self._exchange()
            for param in set(self._zeroed) - anywhere:
                param.grad = None

    def _used_anywhere(self, used: set[Tensor]) -> set[Tensor]:
        here = [param in used for param in self._params.values()]
        flags = on_any_rank(here + [not each for each in here], self._group)
        some, not_all = flags[: len(here)], flags[len(here) :]
        mixed = [name for name, *both in zip(self._params, some, not_all, strict=True) if all(both)]
        if mixed and not self._may_differ:
            raise RuntimeError(
                f"DataParallel: only some ranks computed a gradient for {', '.join(mixed)}; "
                "if that is meant, pass find_unused_parameters=True"
            )
        return set(itertools.compress(self._params.values(), some))

    def _plan_again(self, used: set[Tensor]) -> None:
        """A plan only grows, so a model that takes many paths soon needs no new one."""
        counts = self._arrived | dict.fromkeys(used - self._arrived.keys(), 1)
        names = {param: name for name, param in self._params.items()}
        everyone: list[Any] = []
        mine = [(names[p], n, _core.memory_order(_gradient_or_self(p))) for p, n in counts.items()]
        distributed.all_gather_object(everyone, mine, self._group)
        plan: dict[Tensor, int] = {}
        for name, count, order in itertools.chain.from_iterable(everyone):
            param = self._params[name]
            if order != sorted(order):
                self._orders[param] = order
            plan[param] = max(count, plan.get(param, 0), self._expected.get(param, 0))
        self._expected = plan | {p: n for p, n in self._expected.items() if p not in plan}
        self._make_buckets()
        self._next = 0

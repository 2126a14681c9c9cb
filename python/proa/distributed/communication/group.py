"""Groups of ranks: joining the job, making and ending groups, and starting a call in one."""

from __future__ import annotations

import collections
import ctypes
import datetime
import functools
import itertools
import operator
import os
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from proa import _core
from proa.distributed.backend import Alone, Backend, Block, Steps
from proa.distributed.control import DistributedError, listed
from proa.distributed.environment import ParallelEnv
from proa.distributed.job import Job, Lanes, Task

if TYPE_CHECKING:
    from proa import Tensor

_TEXT_BYTES = 256
# The tags of MPI's messages. Each is for data, and the next two for what its ends say of it.
AMONG_ALL, BETWEEN_TWO, _NEW_GROUP = 0, 3, 6
#: Texts, each with the place in the group that it is for or about.
Texts = list[tuple[int, str]]

_job: Job | None = None
_groups: dict[int, Group] = {}
_ids = itertools.count(1)


def block_of(memory: Any) -> Block:
    """Of an object of ctypes."""
    return ctypes.addressof(memory), ctypes.sizeof(memory)


class Group:
    """Some of the job's ranks. `rank` is this process's place among them, or -1."""

    def __init__(
        self,
        rank_in_group: int,
        id: int,
        ranks: Sequence[int],
        pg: Any = None,
        name: str | None = None,
    ) -> None:
        self.rank, self.id, self.ranks, self.name = rank_in_group, id, list(ranks), name
        self.nranks = len(self.ranks)
        self.world_size = self.nranks if rank_in_group >= 0 else -1
        self._host: Any = Alone() if self.nranks == 1 else pg
        self._gpu: Any = None
        self._lanes: Lanes = {str(id): self.ranks}
        self._timeout = _job.timeout if _job else 0.0

    @property
    def backend(self) -> str:
        """The library that moves the tensors of the device for which the group was made."""
        return "NCCL" if self._gpu else "MPI"

    def is_member(self) -> bool:
        return self.rank >= 0

    def get_group_rank(self, rank: int) -> int:
        """The place here of a rank of the job, or -1."""
        return self.ranks.index(rank) if self.is_member() and rank in self.ranks else -1

    def get_global_rank(self, rank: int) -> int:
        """The rank in the job of a place here, or -1 if this process is no member."""
        return self.ranks[rank] if self.is_member() else -1

    def __repr__(self) -> str:
        ranks = ", ".join(map(str, self.ranks))
        return (
            f"rank: {self.rank}, nranks: {self.nranks}, id: {self.id}, ranks: {ranks}; "
            f"name: {self.name}"
        )

    def _place_of(self, caller: str, argument: str, rank: int) -> int:
        if rank not in self.ranks:
            raise ValueError(f"{caller}: {argument} must be one of {self.ranks}, got {rank!r}")
        return self.ranks.index(rank)

    def _peer_of(self, caller: str, rank: int) -> int:
        if rank == self.ranks[self.rank]:
            raise ValueError(f"{caller}: rank {rank} cannot be its own peer")
        return self._place_of(caller, "the peer", rank)

    def _start(
        self,
        name: str,
        steps: Callable[[Task], Iterator[list[Any]]],
        waits: bool = True,
        lanes: Lanes | None = None,
    ) -> Task:
        if self._host is None:
            raise RuntimeError(f"{name}: group {self.id} is destroyed, or is not from new_group")
        if self.nranks > 1 and _core.open_graph() is not None:
            raise NotImplementedError(f"{name}: a static graph cannot hold it; run this eagerly")
        task = Task(name, self._lanes if lanes is None else lanes, self._timeout)
        if _job and self.nranks > 1:
            _job.begin(task, steps(task), waits)
        else:
            list(steps(task))
        return task

    def _collective(self, call: str, steps: Steps, waits: bool = True) -> Task:
        """Takes the steps once all ranks are there and have described their `call` alike."""

        def checked(task: Task) -> Iterator[list[Any]]:
            if self.nranks > 1 and not (yield from self._host.agree(zlib.crc32(call.encode()))):
                yield from self._name_the_difference(call)
            task.has_met = True
            yield from steps

        return self._start(f"{call} of group {self.id}" if self.id else call, checked, waits)

    def _name_the_difference(self, call: str) -> Steps:
        texts = [(place, call) for place in range(self.nranks)]
        requests, answers = self._swap(texts, AMONG_ALL + 1, AMONG_ALL + 1)
        yield requests
        callers = collections.defaultdict(list)
        for rank, text in zip(self.ranks, answers, strict=True):
            callers[text].append(rank)
        fewest_first = sorted(callers.items(), key=lambda item: len(item[1]))
        parts = [f"{listed('rank', ranks)} called {text}" for text, ranks in fewest_first]
        raise DistributedError(", but ".join(parts[:8]))

    def _swap(self, texts: Texts, tag: int, their_tag: int) -> tuple[list[Any], Iterator[str]]:
        """Sends each text to its place, which sends one back. Read those after the requests."""
        new = functools.partial(ctypes.create_string_buffer, size=_TEXT_BYTES)
        pairs = [(place, new(text.encode()[: _TEXT_BYTES - 1]), new(b"")) for place, text in texts]
        steps = itertools.chain(
            self._host.exchange([], [(place, block_of(to)) for place, _, to in pairs], their_tag),
            self._host.exchange([(place, block_of(text)) for place, text, _ in pairs], [], tag),
        )
        answers = (answer.value.decode(errors="replace") for _, _, answer in pairs)
        return [request for requests in steps for request in requests], answers

    def _compare_pieces(self, sent: Texts, expected: Texts, tag: int = AMONG_ALL) -> Steps:
        """Waits for the other end of each piece, and checks that the two describe it alike."""
        if self.nranks == 1:
            return
        to_receivers, they_expect = self._swap(sent, tag + 1, tag + 2)
        to_senders, they_send = self._swap(expected, tag + 2, tag + 1)
        yield to_receivers + to_senders
        ends = [(self.rank, text, place, next(they_expect)) for place, text in sent]
        ends += [(place, next(they_send), self.rank, text) for place, text in expected]
        for sender, given, receiver, wanted in ends:
            if given != wanted:
                raise DistributedError(
                    f"rank {self.ranks[sender]} sends {given}, "
                    f"but rank {self.ranks[receiver]} expects {wanted}"
                )

    def _between_two(self, sent: Texts, expected: Texts, steps: Steps, waits: bool = True) -> Task:
        """Takes the steps once the peers are there. Calls keep their order in each direction."""
        pairs = [(self.rank, place) for place, _ in sent] + [(p, self.rank) for p, _ in expected]
        lanes = {f"{self.id}:{a}>{b}": [self.ranks[a], self.ranks[b]] for a, b in pairs}
        names = [f"send({text}, dst={self.ranks[place]})" for place, text in sent]
        names += [f"recv({text}, src={self.ranks[place]})" for place, text in expected]

        def checked(task: Task) -> Iterator[list[Any]]:
            yield from self._compare_pieces(sent, expected, BETWEEN_TWO)
            task.has_met = True
            yield from steps

        return self._start(" and ".join(names), checked, waits, lanes)

    def _connect_gpus(self, backend: str | None) -> None:
        """It takes all members, so it cannot wait for the first call, which may be a `send`."""
        device = _core.default_device()
        if device.kind == "gpu" and (backend or "auto").lower() in ("auto", "nccl"):
            from proa.distributed.nccl import Nccl

            self._gpu = Nccl(self, device)

    def _backend_for(self, device: _core.Device) -> Backend:
        """NCCL for the memory of the group's GPU. Every other device goes through the host."""
        return self._gpu if self._gpu and self._gpu.device.name == device.name else self._host


def init_parallel_env(nccl_config: object = None) -> Group | None:
    """Joins the other processes of the job, and returns the group of them all."""
    global _job
    if nccl_config is not None:
        raise NotImplementedError("init_parallel_env: set NCCL's variables instead of nccl_config")
    env = ParallelEnv()
    if env.nranks < 2:
        warnings.warn("init_parallel_env: there is one process, so nothing to join", stacklevel=2)
        return None
    if _job is None:
        if (device := _core.default_device()).kind == "gpu" and device.index == 0:
            index = env.device_id or env._rank_on_host * (env._launcher != "PADDLE")
            _core.set_default_device(_core.open_device("gpu", index % _core.device_count("gpu")))
        _job = Job(env)
    if 0 not in _groups:
        _groups[0] = Group(_job.rank, 0, range(_job.size), _job.world, "_default_pg")
        _groups[0]._connect_gpus(os.environ.get("PADDLE_DISTRI_BACKEND"))
    return _groups[0]


def _get_global_group() -> Group:
    if 0 in _groups:
        return _groups[0]
    if ParallelEnv().nranks > 1:
        raise RuntimeError("The global group is not initialized; call init_parallel_env first")
    return Group(0, 0, [0], name="_default_pg")


def member_of(caller: str, group: Group | None) -> Group | None:
    """The group that a call is for; or, with a warning, none if this process is not in it."""
    if group is None:
        return _get_global_group()
    if not isinstance(group, Group):
        raise TypeError(f"{caller}: group must be a Group or None, got {group!r}")
    if group.rank < 0:
        warnings.warn(f"{caller}: rank {get_rank()} is not in group {group.name}", stacklevel=4)
        return None
    return group


def new_group(
    ranks: Sequence[int] | None = None,
    backend: str | None = None,
    timeout: datetime.timedelta | None = None,
    nccl_comm_init_option: int = 0,
    nccl_config: object = None,
) -> Group:
    """A group of these ranks, in rising order. All ranks call it, and in the same order.

    If the default device is a GPU, NCCL moves its tensors, unless `backend` is gloo or mpi.
    """
    world = _get_global_group()
    members = sorted(map(operator.index, world.ranks if ranks is None else ranks))
    if not members or len(set(members) & set(world.ranks)) != len(members):
        raise ValueError(f"new_group: ranks must be distinct and below {world.nranks}, got {ranks}")
    if (backend or "auto").lower() not in ("auto", "gloo", "mpi", "nccl"):
        raise ValueError(f"new_group: backend must be gloo, mpi or nccl, got {backend!r}")
    if nccl_config is not None:
        raise NotImplementedError("new_group: set NCCL's variables instead of nccl_config")
    number = next(_ids)
    place = members.index(world.rank) if world.rank in members else -1
    group = _groups[number] = Group(place, number, members, name=f"_default_pg{number}")
    if timeout is not None:
        group._timeout = timeout.total_seconds()
    call = f"new_group({members})"

    def steps(task: Task) -> Iterator[list[Any]]:
        mine = f"group {number}, {zlib.crc32(call.encode()):08x} {call}"
        requests, theirs = world._swap([(rank, mine) for rank in members], _NEW_GROUP, _NEW_GROUP)
        yield requests
        for rank, text in zip(members, theirs, strict=True):
            if not mine.startswith(text):
                raise DistributedError(f"rank {rank} made {text}, but rank {world.rank} {mine}")
        group._host = world._host.subgroup(members, _NEW_GROUP)

    if place >= 0 and len(members) > 1:
        world._start(call, steps, lanes=group._lanes)
        group._connect_gpus(backend or os.environ.get("PADDLE_DISTRI_BACKEND"))
    return group


def destroy_process_group(group: Group | None = None) -> None:
    """Ends a group, or all of them, once the calls in flight are done."""
    if _job:
        _job.wait_for_all()
    for number in list(_groups) if group is None or group.id == 0 else [group.id]:
        if (ended := _groups.pop(number, None)) is None:
            raise ValueError(f"destroy_process_group: there is no group {number}")
        if _job and number and ended.rank >= 0 and ended.nranks > 1:
            with _job.lock:
                ended._host.communicator.Free()
        ended._host = ended._gpu = None


def get_group(id: int = 0) -> Group | None:
    """The group with this id. The job's has 0."""
    if id not in _groups:
        warnings.warn(f"get_group: group {id} is not initialized", stacklevel=2)
    return _groups.get(id)


def get_backend(group: Group | None = None) -> str:
    """NCCL if the group moves a GPU's tensors with that, and otherwise MPI."""
    if (joined := member_of("get_backend", group)) is None:
        raise RuntimeError(f"get_backend: this process is not in the group ({group})")
    return joined.backend


def get_rank(group: Group | None = None) -> int:
    """This process's number in the group, from 0, or -1 if it is no member."""
    return (group or _groups.get(0) or ParallelEnv()).rank


def get_world_size(group: Group | None = None) -> int:
    """The number of processes in the group, or -1 if this one is no member."""
    return (group or _groups.get(0) or ParallelEnv()).world_size


def is_initialized() -> bool:
    """Whether this process has joined others. A single process never does, as in Paddle."""
    return 0 in _groups


def is_available() -> bool:
    """Whether this module can be used."""
    return True


def barrier(group: Group | None = None) -> None:
    """Returns once every rank of the group has called it."""
    if (group := group or _get_global_group()).is_member():
        group._collective("barrier()", ())


def wait(tensor: Tensor, group: Group | None = None, use_calc_stream: bool = True) -> None:
    """Returns once the group's collectives so far are done, those on `tensor` among them."""
    if (group := group or _get_global_group()).is_member() and _job:
        _job.wait_for_all(str(group.id))
    if (device := _core.device_of(tensor)).kind != "cpu":
        device.synchronize()

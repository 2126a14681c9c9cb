"""Streams of random numbers that differ between the ranks of a tensor-parallel group."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

import proa
from proa.distributed.fleet.topology import model_group
from proa.framework.random import GeneratorState

MODEL_PARALLEL_RNG = "model_parallel_rng"


class RNGStatesTracker:
    """Named states of the generator, each of which can stand in for the usual one."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.states_: dict[str, list[GeneratorState]] = {}
        self.seeds_: set[int] = set()

    def add(self, name: str, seed: int) -> None:
        if seed in self.seeds_ or name in self.states_:
            raise ValueError(f"RNGStatesTracker: the name {name!r} or the seed {seed} is in use")
        self.seeds_.add(seed)
        self.states_[name] = [GeneratorState(int(seed) % 2**64, 0)]

    def get_states_tracker(self) -> dict[str, list[GeneratorState]]:
        return dict(self.states_)

    def set_states_tracker(self, states: Mapping[str, list[GeneratorState]]) -> None:
        if unknown := states.keys() - self.states_.keys():
            raise ValueError(f"RNGStatesTracker: there is no state {unknown.pop()!r}")
        self.states_.update(states)

    @contextlib.contextmanager
    def rng_state(self, name: str = MODEL_PARALLEL_RNG) -> Iterator[None]:
        """Within it, random ops draw from the state `name`."""
        if name not in self.states_:
            raise ValueError(f"RNGStatesTracker: there is no state {name!r}")
        usual = proa.get_rng_state()
        proa.set_rng_state(self.states_[name])
        try:
            yield
        finally:
            self.states_[name] = proa.get_rng_state()
            proa.set_rng_state(usual)


RNG_STATE_TRACKER = RNGStatesTracker()


def get_rng_state_tracker() -> RNGStatesTracker:
    """The one tracker, from which the parallel layers draw their first weights."""
    return RNG_STATE_TRACKER


def model_parallel_random_seed(seed: int | None = None) -> None:
    """Seeds the generator alike on the group's ranks, and the tracker differently on each."""
    group = model_group()
    chosen: list[Any] = [np.random.randint(10000) if seed is None else seed]
    if group and seed is None:
        proa.distributed.broadcast_object_list(chosen, group.ranks[0], group)
    RNG_STATE_TRACKER.reset()
    RNG_STATE_TRACKER.add(MODEL_PARALLEL_RNG, chosen[0] + 1 + (group.rank if group else 0))
    proa.seed(chosen[0])

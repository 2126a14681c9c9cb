"""The generator that every random op draws from."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import NamedTuple

from proa import _core
from proa.device.place import place_of


class GeneratorState(NamedTuple):
    """All that decides the numbers to come."""

    seed: int
    calls: int

    def current_seed(self) -> int:
        return self.seed


class Generator:
    """A handle to the process's one generator."""

    def manual_seed(self, seed: int) -> Generator:
        _core.set_generator_state(operator.index(seed) % 2**64, 0)
        return self

    def initial_seed(self) -> int:
        return self.get_state().seed

    def get_state(self) -> GeneratorState:
        return GeneratorState(*_core.generator_state())

    def set_state(self, state: GeneratorState) -> None:
        if not isinstance(state, GeneratorState):
            raise TypeError(f"expected a state from get_rng_state(), got {state!r}")
        _core.set_generator_state(*state)


def seed(seed: int) -> Generator:
    """Starts the random numbers again from `seed`."""
    return Generator().manual_seed(int(seed))


def get_rng_state(device: str | None = None) -> list[GeneratorState]:
    """The state of each of the device's generators."""
    place_of(device)
    return [Generator().get_state()]


def set_rng_state(state_list: Sequence[GeneratorState], device: str | None = None) -> None:
    """Goes back to what `get_rng_state` returned."""
    place_of(device)
    if len(state_list) != 1:
        raise ValueError(f"set_rng_state: the CPU has one generator, got {len(state_list)} states")
    Generator().set_state(state_list[0])


def get_cuda_rng_state() -> list[GeneratorState]:
    """The state of each GPU's generator, of which there are none."""
    return []


def set_cuda_rng_state(state_list: Sequence[GeneratorState]) -> None:
    if state_list:
        raise ValueError(f"set_cuda_rng_state: there is no GPU, got {len(state_list)} states")

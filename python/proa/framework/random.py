"""The generator that every random op draws from."""

from __future__ import annotations

import operator
import os
from collections.abc import Sequence
from typing import NamedTuple

from proa import _core
from proa.device import plugins
from proa.device.place import device_of


class GeneratorState(NamedTuple):
    """All that decides the numbers to come."""

    seed: int
    calls: int

    def current_seed(self) -> int:
        return self.seed


class Generator:
    """A handle to the process's one generator, which every device draws from."""

    def __init__(self, device: object = None) -> None:
        if device is not None:
            device_of(device)

    def seed(self) -> int:
        """Starts again from a seed that the system makes up, and returns it."""
        return self.manual_seed(int.from_bytes(os.urandom(7), "little")).initial_seed()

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
    """Starts the random numbers again from `seed`.

    >>> _ = paddle.seed(7)
    >>> first = paddle.rand([3]).tolist()
    >>> _ = paddle.seed(7)
    >>> paddle.rand([3]).tolist() == first
    True
    """
    return Generator().manual_seed(int(seed))


def _manual_program_seed(seed: int) -> None:
    """Programs draw from the one generator."""
    Generator().manual_seed(seed)


def get_rng_state(device: str | None = None) -> list[GeneratorState]:
    """The generator's state, once for each device of that kind, since all of them share it."""
    return [Generator().get_state()] * plugins.count(device_of(device).kind)


def set_rng_state(state_list: Sequence[GeneratorState], device: str | None = None) -> None:
    """Goes back to what `get_rng_state` returned."""
    device_of(device)
    if len(set(state_list)) != 1:
        raise ValueError(f"set_rng_state: all devices share one generator, got {state_list}")
    Generator().set_state(state_list[0])


def get_cuda_rng_state() -> list[GeneratorState]:
    """The generator's state, once for each GPU."""
    return [Generator().get_state()] * plugins.count("gpu")


def set_cuda_rng_state(state_list: Sequence[GeneratorState]) -> None:
    """Restores what `get_cuda_rng_state` gave."""
    if state_list:
        set_rng_state(state_list, "gpu")

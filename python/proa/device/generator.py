"""A device's random numbers. All devices draw from the process's one generator."""

from __future__ import annotations

from proa.device.place import place_of
from proa.framework.random import Generator, GeneratorState


def get_rng_state(device: object = None) -> GeneratorState:
    place_of(device)
    return Generator().get_state()


def set_rng_state(new_state: GeneratorState, device: object = None) -> None:
    place_of(device)
    Generator().set_state(new_state)


def manual_seed(seed: int) -> None:
    Generator().manual_seed(int(seed))


manual_seed_all = manual_seed

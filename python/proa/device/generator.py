"""A device's random numbers. All devices draw from the process's one generator."""

from __future__ import annotations

from proa.device.place import place_of
from proa.framework.random import Generator, GeneratorState


def get_rng_state(device: object = None) -> GeneratorState:
    """The generator's state, which all devices share."""
    place_of(device)
    return Generator().get_state()


def set_rng_state(new_state: GeneratorState, device: object = None) -> None:
    """Restores what `get_rng_state` gave."""
    place_of(device)
    Generator().set_state(new_state)


def manual_seed(seed: int) -> None:
    """Seeds the generator, which all devices share."""
    Generator().manual_seed(int(seed))


manual_seed_all = manual_seed

"""The generator, under the names that `torch.random` has for it."""

from proa.framework.random import Generator


def initial_seed() -> int:
    """The seed that the random numbers last started from."""
    return Generator().initial_seed()
